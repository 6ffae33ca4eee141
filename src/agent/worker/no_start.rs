//! Why an agent cannot start: the cause, the user's own line and the fix.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::process::NoStart;
use super::shim;
use crate::base::diagnostic::{Diagnostic, SourceFile, Span};
use crate::domain::redact::Redactor;
use crate::domain::spec::Config;
use crate::domain::spec::agent::Program;
use crate::domain::trial::FaultKind;
use crate::io::files;

const LAST_LINES: usize = 8;
pub(super) const NOT_THE_USERS: [&str; 7] = [
    "site-packages",
    "dist-packages",
    "node_modules",
    "/lib/python",
    "\\Lib\\",
    "<",
    shim::FOLDER_PREFIX,
];

static PYTHON_FRAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"File "(.+)", line (\d+)"#).expect("the pattern is valid"));
static NODE_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|[ (])(?:file://)?((?:/|[A-Z]:\\).*?\.[cm]?[jt]sx?)(?:\?[^:\s]*)?:(\d+)")
        .expect("the pattern is valid")
});

/// The innermost line of a traceback that is in no library.
fn own_line(log: &str) -> Option<(String, usize)> {
    // Python prints the innermost frame last, and Node first.
    let mut frames: Vec<_> = PYTHON_FRAME.captures_iter(log).collect();
    frames.reverse();
    frames.extend(NODE_FRAME.captures_iter(log));
    let own = frames
        .iter()
        .find(|frame| !NOT_THE_USERS.iter().any(|sign| frame[1].contains(sign)))?;
    let path = percent_encoding::percent_decode_str(&own[1]).decode_utf8_lossy();
    Some((path.into_owned(), own[2].parse().ok()?))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    PythonPackage,
    NodePackage,
    PackageScript,
    /// Only a compiler knows a path alias, or that an imported name is a type.
    NeedsCompiler,
    Syntax,
    Exit,
    Other,
}

fn cause_of(said: &str) -> Cause {
    let has = |words| said.contains(words);
    if has("ModuleNotFoundError") || has(": No module named") {
        Cause::PythonPackage
    } else if has("Missing script") {
        Cause::PackageScript
    } else if has("Cannot find package '@/") || (has("provide an export named") && has(".ts")) {
        Cause::NeedsCompiler
    } else if has("Cannot find package") || has("Cannot find module") {
        Cause::NodePackage
    } else if has("SyntaxError") || has("IndentationError") {
        Cause::Syntax
    } else if has("SystemExit") || has("process.exit was called") {
        Cause::Exit
    } else {
        Cause::Other
    }
}

/// Whether it would fail in the same way in any folder.
pub(super) fn is_about_the_code(failed: &NoStart) -> bool {
    failed.help.is_some() || !matches!(cause_of(&failed.fault.message), Cause::Exit | Cause::Other)
}

/// Words a failure to start.
pub(super) struct Explainer {
    root: PathBuf,
    redactor: Redactor,
    program: String,
    /// The config's line, for when no line of the agent is known.
    span: Span,
}

impl Explainer {
    pub(super) fn new(config: &Config, program: &Program, span: &Span) -> Self {
        Self {
            root: config.root.clone(),
            redactor: config.redactor.clone(),
            program: files::name_from(&config.root, program.words[0].as_ref()),
            span: span.clone(),
        }
    }

    pub(super) fn explain(&self, failed: &NoStart) -> Diagnostic {
        let log = self.redactor.hide(&failed.log);
        let said = self.redactor.hide(&failed.fault.message);
        let mut message = format!(
            "the agent cannot start: {}",
            said.trim_start_matches("the agent ")
        );
        let own = own_line(&failed.log).filter(|_| failed.help.is_none());
        let span = own.and_then(|(path, line)| self.quote(&path, line));
        // An exit code says nothing, and nor does `SystemExit: 2`.
        if said.starts_with("the agent ") || cause_of(&said) == Cause::Exit {
            let lines: Vec<_> = log
                .lines()
                .filter(|line| !line.starts_with("  ") && !line.is_empty())
                .collect();
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                message += &format!("\n{line}");
            }
        }
        let help = failed.help.clone().unwrap_or_else(|| self.fix(failed));
        span.as_ref()
            .unwrap_or(&self.span)
            .error(message)
            .help(self.redactor.hide(&help))
    }

    fn fix(&self, failed: &NoStart) -> String {
        if failed.fault.kind == FaultKind::Fatal {
            return "set the key in the environment, or in .env beside agent-eval.yaml".into();
        }
        match cause_of(&format!("{}\n{}", failed.fault.message, failed.log)) {
            Cause::PythonPackage => format!(
                "install it for `{}`, which ran the agent, or name a Python that has it (for a function, in `interpreter`)",
                self.program
            ),
            Cause::NodePackage => "run `npm install`, or correct the import. A path alias needs `npm install --save-dev tsx`".into(),
            Cause::NeedsCompiler => "run `npm install --save-dev tsx`, which knows types and path aliases, or correct the import".into(),
            Cause::PackageScript => "add that script to package.json, or correct its name".into(),
            Cause::Syntax => "correct that line".into(),
            Cause::Exit => "give it what it asks for in `env` or .env, or have that code run only when the file is the main program".into(),
            Cause::Other => "this happened before any request was read; mend it, or give the agent what it lacks in `env` or .env".into(),
        }
    }

    fn quote(&self, path: &str, line: usize) -> Option<Span> {
        let path = self.root.join(path);
        let name = files::name_from(&self.root, &path);
        let source = files::read(&path, &name).ok()?;
        let before = line.checked_sub(1)?;
        let text = self.redactor.hide(source.text.lines().nth(before)?);
        let indent = text.len() - text.trim_start().len();
        let shown = SourceFile::new(name, "\n".repeat(before) + &text);
        Some(shown.span(before + indent, text.trim().len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_shown_is_the_users_innermost() {
        let table = [
            (
                "  File \"/p/a.py\", line 1, in x\n  File \"/p/b.py\", line 7\n  File \"/p/.venv/lib/python3.11/site-packages/c.py\", line 9",
                Some(("/p/b.py", 7)),
            ),
            (
                "    at f (/p/node_modules/x/i.js:3:1)\n    at file:///my%20p/a.mjs:4:9\n    at /p/b.js:1:1",
                Some(("/my p/a.mjs", 4)),
            ),
            ("file:///p/a.ts:2\nlet = ;\n", Some(("/p/a.ts", 2))),
            ("    at run (node:internal/main.js:3:1)", None),
        ];
        for (log, expected) in table {
            assert_eq!(
                own_line(log),
                expected.map(|(path, line)| (path.to_owned(), line))
            );
        }
    }
}
