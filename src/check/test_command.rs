//! What the end of a `tests` check's command says. The command itself is run elsewhere.

use super::finding::{Basis, Finding, Tested, Truth, Unknown};
use crate::domain::spec::check::Tests;
use crate::domain::trial::Mismatch;

/// What a shell gives for a program that it cannot run, and from there on for a signal.
const SHELLS_OWN_CODES: i32 = 126;

#[derive(Clone, Debug, PartialEq)]
pub enum TestsEnd {
    Exited(i32),
    /// It gave no exit code, for this reason.
    Broke(String),
    OutOfTime,
}

#[derive(Clone, Debug)]
pub struct TestsExit {
    pub end: TestsEnd,
    /// The end of its output.
    pub printed: String,
}

pub struct TestsRun<'a> {
    pub tests: &'a Tests,
    /// `Err` says why the command could not be tried.
    pub exit: Result<TestsExit, String>,
}

/// Every end but exit 0 fails. Only one that shows a test to have failed can satisfy a `not`.
fn answer(words: &[String], exit: &TestsExit) -> Truth {
    // Its other codes mean that it collected no test, or could not.
    let is_pytest = words.iter().any(|word| word.contains("pytest"));
    match exit.end {
        TestsEnd::Exited(0) => Truth::Holds,
        TestsEnd::Exited(1) if exit.printed.contains(": No module named ") => Truth::Crashed,
        TestsEnd::Exited(2..) if is_pytest => Truth::Crashed,
        TestsEnd::Exited(1..SHELLS_OWN_CODES) => Truth::Violated,
        TestsEnd::Exited(_) | TestsEnd::Broke(_) => Truth::Crashed,
        TestsEnd::OutOfTime => Truth::Unfit,
    }
}

pub(super) fn test<'a>(tests: &'a Tests, runs: &'a [TestsRun]) -> Tested<'a> {
    // Two checks may share a command and differ in their files.
    let run = runs.iter().find(|run| std::ptr::eq(run.tests, tests));
    let run = run.ok_or_else(|| Unknown::Unseen("the tests were not run".into()))?;
    let exit = run
        .exit
        .as_ref()
        .map_err(|why| Unknown::Unseen(why.clone()))?;
    let words = &tests.program.words;
    let account = move || {
        let actual = match &exit.end {
            TestsEnd::Exited(code) => format!("exit {code}"),
            TestsEnd::Broke(why) => why.clone(),
            TestsEnd::OutOfTime => format!(
                "it ran out of time, and was stopped after {}",
                humantime::format_duration(tests.time)
            ),
        };
        Mismatch {
            printed: exit.printed.clone(),
            ..Mismatch::new(format!("`{}` to pass", words.join(" ")), actual)
        }
    };
    Ok(Finding {
        answer: answer(words, exit),
        // The tests may have ended the same way before the agent began.
        basis: Basis::Absence,
        account: Box::new(account),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_test_that_ran_and_failed_can_satisfy_a_not() {
        let no_pytest = "/usr/bin/python: No module named pytest";
        let table = [
            ("pytest", TestsEnd::Exited(0), "", Truth::Holds),
            ("pytest", TestsEnd::Exited(1), "", Truth::Violated),
            ("pytest", TestsEnd::Exited(5), "", Truth::Crashed),
            ("python", TestsEnd::Exited(1), no_pytest, Truth::Crashed),
            ("make", TestsEnd::Exited(2), "", Truth::Violated),
            ("cargo", TestsEnd::Exited(101), "", Truth::Violated),
            ("sh", TestsEnd::Exited(127), "", Truth::Crashed),
            ("sh", TestsEnd::Broke(String::new()), "", Truth::Crashed),
            ("sh", TestsEnd::OutOfTime, "", Truth::Unfit),
        ];
        for (program, end, printed, expected) in table {
            let exit = TestsExit {
                end,
                printed: printed.into(),
            };
            assert_eq!(answer(&[program.into()], &exit), expected, "{exit:?}");
        }
    }
}
