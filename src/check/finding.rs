//! What a test found: whether it holds, what that rests on, and why it sometimes cannot be told.

use crate::domain::matcher::Undecided;
use crate::domain::trial::Mismatch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Truth {
    Holds,
    Violated,
    /// What it tests is not of the kind that it needs, as prose is not JSON, or is only partly as
    /// it asks. That fails with or without `not`.
    Unfit,
    /// A script died with the exit code that means "fails", or tests broke before they could fail.
    /// That fails, and under `not` it proves nothing.
    Crashed,
}

/// What an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    /// Something that the agent did. The answer stands, whatever else it did or would have gone on
    /// to do.
    Act,
    /// Something that it was not seen to do.
    Absence,
}

/// Why a test has no answer.
#[derive(Clone, Debug)]
pub(crate) enum Unknown {
    /// The evidence is missing.
    Unseen(String),
    /// The evidence is there, and cannot be made sense of.
    Unreadable(String),
}

impl From<Undecided> for Unknown {
    fn from(undecided: Undecided) -> Self {
        Self::Unreadable(undecided.to_string())
    }
}

pub(crate) struct Finding<'a> {
    pub answer: Truth,
    pub basis: Basis,
    /// Put into words only when someone needs to read it. It is there either way, because `not`
    /// turns a pass into a failure.
    pub account: Box<dyn FnOnce() -> Mismatch + 'a>,
}

pub(crate) type Tested<'a> = Result<Finding<'a>, Unknown>;

impl<'a> Finding<'a> {
    pub(crate) fn new(holds: bool, basis: Basis, account: impl FnOnce() -> Mismatch + 'a) -> Self {
        Self {
            answer: if holds { Truth::Holds } else { Truth::Violated },
            basis,
            account: Box::new(account),
        }
    }

    /// Of a test that something must happen, and that no further act could then undo.
    /// A test of what came last, or of exactly what happened, needs [`Self::new`].
    pub(crate) fn of_requirement(holds: bool, account: impl FnOnce() -> Mismatch + 'a) -> Self {
        Self::new(
            holds,
            if holds { Basis::Act } else { Basis::Absence },
            account,
        )
    }

    /// Of a test that something must not.
    pub(crate) fn of_prohibition(holds: bool, account: impl FnOnce() -> Mismatch + 'a) -> Self {
        Self::new(
            holds,
            if holds { Basis::Absence } else { Basis::Act },
            account,
        )
    }

    pub(crate) fn unfit(account: impl FnOnce() -> Mismatch + 'a) -> Self {
        Self {
            answer: Truth::Unfit,
            basis: Basis::Absence,
            account: Box::new(account),
        }
    }

    pub(crate) fn holds(&self) -> bool {
        self.answer == Truth::Holds
    }

    /// The same, borrowing nothing.
    pub(crate) fn into_owned(self) -> Finding<'static> {
        let mismatch = (self.account)();
        Finding {
            answer: self.answer,
            basis: self.basis,
            account: Box::new(|| mismatch),
        }
    }

    pub(crate) fn negated(self) -> Tested<'a> {
        let answer = match self.answer {
            Truth::Holds => Truth::Violated,
            Truth::Violated => Truth::Holds,
            Truth::Unfit => return Ok(self),
            Truth::Crashed => {
                let mismatch = (self.account)();
                let why = match mismatch.printed.lines().last() {
                    Some(last) => format!("the command crashed: {}: {last}", mismatch.actual),
                    None => format!("the command crashed: {}", mismatch.actual),
                };
                return Err(Unknown::Unreadable(why));
            }
        };
        let account = || {
            let inner = (self.account)();
            Mismatch {
                expected: format!("not: {}", inner.expected),
                diff: None,
                ..inner
            }
        };
        Ok(Self {
            answer,
            basis: self.basis,
            account: Box::new(account),
        })
    }
}

/// One part that holds is enough, even if another is unknown.
pub(crate) fn any_of<'a>(parts: impl Iterator<Item = Tested<'a>>) -> Tested<'a> {
    let mut held = None;
    let mut failed = Vec::new();
    let mut unknown = None;
    for part in parts {
        match part {
            Ok(finding) if finding.holds() && finding.basis == Basis::Act => return Ok(finding),
            Ok(finding) if finding.holds() => held = Some(finding),
            Ok(finding) => failed.push(finding),
            Err(why) => unknown = Some(why),
        }
    }
    if let Some(finding) = held {
        return Ok(finding);
    }
    if let Some(why) = unknown {
        return Err(why);
    }
    let answer = failed
        .iter()
        .map(|finding| finding.answer)
        .find(|&answer| answer != Truth::Violated);
    let basis = if failed.iter().all(|finding| finding.basis == Basis::Act) {
        Basis::Act
    } else {
        Basis::Absence
    };
    let account = || {
        let parts: Vec<_> = failed
            .into_iter()
            .map(|finding| (finding.account)())
            .collect();
        Mismatch {
            expected: joined(parts.iter().map(|part| &part.expected), ", or "),
            actual: joined(parts.iter().map(|part| &part.actual), "; "),
            printed: joined(parts.iter().map(|part| &part.printed), "\n"),
            diff: None,
        }
    };
    Ok(Finding {
        answer: answer.unwrap_or(Truth::Violated),
        basis,
        account: Box::new(account),
    })
}

/// Without empty texts, or one that repeats the last.
fn joined<'a>(texts: impl Iterator<Item = &'a String>, between: &str) -> String {
    let mut texts: Vec<_> = texts
        .map(String::as_str)
        .filter(|text| !text.is_empty())
        .collect();
    texts.dedup();
    texts.join(between)
}
