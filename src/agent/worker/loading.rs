//! A command or a server whose program never loaded. Only its trials can show that.

use std::cell::{Cell, OnceCell};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::no_start::{Explainer, NOT_THE_USERS};
use super::process::NoStart;
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Config;
use crate::domain::spec::agent::AgentKind;
use crate::domain::trial::{Attempt, FaultKind};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static PYTHON_ERROR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(ModuleNotFound|Import|Syntax|Indentation|Tab)Error: "));
static PYTHON_FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"File "(.+)", line \d+(?:, in (.+))?"#));
static OTHER_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?mx) ^\S*python[\d.]*(\.exe)?:\ (No\ module\ named|Error\ while\ finding\ module)
        | ^npm\ (error|ERR!)\ Missing\ script | ERR_PNPM_NO_SCRIPT
        | ^Error(\ \[ERR_MODULE_NOT_FOUND\])?:\ Cannot\ find\ (module|package)
        # JSON.parse raises this too, but not from inside Node's loader.
        | ^SyntaxError.*\n\s+at\ .*node:(internal/modules|internal/vm|vm)",
    )
});

/// An import inside one of the user's functions, or code that is evaluated, may depend on the input.
fn is_about_loading(log: &str) -> bool {
    let last = log.rsplit("Traceback (most recent").next().unwrap_or(log);
    let is_loading = PYTHON_FRAME.captures_iter(last).all(|frame| {
        match frame.get(2).map(|function| function.as_str().trim()) {
            None => !frame[1].starts_with('<'),
            Some("<module>") => true,
            Some(_) => NOT_THE_USERS.iter().any(|sign| frame[1].contains(sign)),
        }
    });
    OTHER_ERROR.is_match(log)
        || (PYTHON_ERROR.is_match(last) && PYTHON_FRAME.is_match(last) && is_loading)
}

pub(crate) struct Loading {
    explainer: Explainer,
    has_loaded: Cell<bool>,
    first_failure: OnceCell<NoStart>,
}

impl Loading {
    /// None for the kinds of agent that have no program, or that say when they are up.
    pub(crate) fn of(config: &Config) -> Option<Self> {
        let program = match &config.agent.kind {
            AgentKind::Command { program, .. } => program,
            AgentKind::Http(endpoint) => endpoint.serve.as_ref()?,
            _ => return None,
        };
        Some(Self {
            explainer: Explainer::new(config, program, &program.span),
            has_loaded: Cell::new(false),
            first_failure: OnceCell::new(),
        })
    }

    pub(crate) fn see(&self, attempt: &Attempt, workspace: Option<&Path>) {
        let log = &attempt.transcript.log;
        // Code in the workspace may be the agent's own work.
        let is_its_work = workspace
            .and_then(|folder| folder.file_name()?.to_str())
            .is_some_and(|name| log.contains(name));
        match &attempt.fault {
            Some(fault) if fault.kind == FaultKind::Unavailable => {}
            Some(fault)
                if fault.kind == FaultKind::Crashed && !is_its_work && is_about_loading(log) =>
            {
                self.first_failure.get_or_init(|| NoStart {
                    fault: FaultKind::Crashed.because("the agent failed to load"),
                    log: log.clone(),
                    help: None,
                });
            }
            _ => self.has_loaded.set(true),
        }
    }

    /// Asked after the last trial, since any one of them may show that the program does load.
    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        match self.first_failure.get() {
            Some(failed) if !self.has_loaded.get() => Err(self.explainer.explain(failed)),
            Some(_) | None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_loading_is_told_from_one_that_an_input_caused() {
        for (log, expected) in [
            (
                "File \"a.py\", line 1, in <module>\nModuleNotFoundError: x",
                true,
            ),
            ("File \"a.py\", line 1\nSyntaxError: x", true),
            ("/bin/python3: No module named a", true),
            ("npm error Missing script: \"agent\"", true),
            (
                "SyntaxError: x\n    at wrapSafe (node:internal/modules/cjs/loader:1:1)",
                true,
            ),
            (
                "File \"a.py\", line 1, in answer\nModuleNotFoundError: x",
                false,
            ),
            ("File \"<string>\", line 1\nSyntaxError: x", false),
            ("File \"a.py\", line 1, in <module>\nKeyError: x", false),
            ("SyntaxError: x\n    at JSON.parse (<anonymous>)", false),
        ] {
            assert_eq!(is_about_loading(log), expected, "{log}");
        }
    }
}
