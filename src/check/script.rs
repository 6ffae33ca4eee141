//! What a `script` check's exit says. The script itself is run elsewhere.

use super::finding::{Basis, Finding, Tested, Truth, Unknown};
use crate::domain::spec::agent::Program;
use crate::domain::trial::Mismatch;
use crate::wire::failure::Raised;

#[derive(Clone, Debug)]
pub struct ScriptExit {
    answer: Truth,
    printed: String,
}

pub struct ScriptRun<'a> {
    pub program: &'a Program,
    /// `Err` says why the script gave no verdict.
    pub exit: Result<ScriptExit, String>,
    /// What it says of an agent that did nothing, where a trial that was cut short needs to know.
    pub on_idle: Option<ScriptExit>,
}

/// Exceptions that come before a script has looked at the transcript.
const CANNOT_LOAD: [&str; 4] = [
    "ModuleNotFoundError",
    "ImportError",
    "SyntaxError",
    "IndentationError",
];
const CANNOT_LOAD_WORDS: [&str; 5] = [
    "Cannot find module '",
    "Cannot find package '",
    ": No module named ",
    "(LoadError)",
    "Could not find or load main class",
];
const CRASH_WORDS: [&str; 3] = ["Exception in thread ", "Error)\n", "command not found"];

impl ScriptExit {
    /// Interpreters exit with 1 on an uncaught exception, which is also how a script fails a trial.
    /// `in_workspace` says that what it cannot load may be the agent's own code.
    pub fn read(passed: bool, printed: String, in_workspace: bool) -> Result<Self, String> {
        if passed {
            return Ok(Self {
                answer: Truth::Holds,
                printed,
            });
        }
        let raised = Raised::printed(&printed).into_iter().next();
        let is_assertion = raised
            .as_ref()
            .is_some_and(|raised| raised.is_named(&["AssertionError"]));
        // Node raises SyntaxError for bad JSON too, and that may be the agent's.
        let is_bad_json = raised
            .as_ref()
            .is_some_and(|raised| raised.message.contains("JSON"));
        let cannot_load = raised
            .as_ref()
            .is_some_and(|raised| raised.is_named(&CANNOT_LOAD) && !is_bad_json)
            || CANNOT_LOAD_WORDS.iter().any(|sign| printed.contains(sign));
        let crashed = raised.is_some()
            || CRASH_WORDS
                .iter()
                .any(|sign| format!("{printed}\n").contains(sign));
        match (is_assertion, cannot_load && !in_workspace) {
            (false, true) => Err(format!("the script could not be loaded: {printed}")),
            (false, false) if crashed || cannot_load => Ok(Self {
                answer: Truth::Crashed,
                printed,
            }),
            _ => Ok(Self {
                answer: Truth::Violated,
                printed,
            }),
        }
    }
}

pub(super) fn test<'a>(program: &'a Program, runs: &'a [ScriptRun]) -> Tested<'a> {
    let run = runs.iter().find(|run| run.program.words == program.words);
    let run = run.ok_or_else(|| Unknown::Unseen("the script was not run".into()))?;
    let exit = run
        .exit
        .as_ref()
        .map_err(|why| Unknown::Unseen(why.clone()))?;
    let is_its_doing = run
        .on_idle
        .as_ref()
        .is_some_and(|idle| idle.answer != exit.answer && exit.answer != Truth::Crashed);
    let account = move || {
        let code = u8::from(exit.answer != Truth::Holds);
        let actual = if exit.printed.is_empty() {
            format!("exit {code}")
        } else {
            exit.printed.clone()
        };
        Mismatch::new(format!("`{}` to pass", program.words.join(" ")), actual)
    };
    Ok(Finding {
        answer: exit.answer,
        basis: if is_its_doing {
            Basis::Act
        } else {
            Basis::Absence
        },
        account: Box::new(account),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_died_is_told_from_one_that_failed_the_trial() {
        let python = |last: &str| {
            format!("Traceback (most recent call last):\n  File \"c.py\", line 1\n    f()\n{last}")
        };
        let table = [
            ("wrong total".to_owned(), Some(Truth::Violated)),
            (python("AssertionError: wrong total"), Some(Truth::Violated)),
            (python("KeyError: 'total'"), Some(Truth::Crashed)),
            (
                python("ModuleNotFoundError: No module named 'pandas'"),
                None,
            ),
            (
                "File \"c.py\", line 1\n    def\n       ^\nSyntaxError: invalid syntax".into(),
                None,
            ),
            (
                "  throw err;\n  ^\n\nError: Cannot find module 'zod'\n\nNode.js v24.1.0".into(),
                None,
            ),
        ];
        for (printed, expected) in table {
            assert_eq!(
                ScriptExit::read(false, printed.clone(), false)
                    .ok()
                    .map(|exit| exit.answer),
                expected,
                "{printed}"
            );
        }
        assert_eq!(
            ScriptExit::read(false, python("SyntaxError: invalid syntax"), true)
                .unwrap()
                .answer,
            Truth::Crashed
        );
    }
}
