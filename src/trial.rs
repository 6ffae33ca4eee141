//! One graded attempt at a case.

use serde::{Deserialize, Serialize};

use crate::diagnostic::Place;
use crate::transcript::{Transcript, Usage, is_default};

/// "The agent was wrong" and "we could not tell" stay apart, from here to the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Errored,
    /// Last, because a trial with a failure and an error is known to have failed.
    Failed,
}

impl Outcome {
    pub fn of(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }

    pub fn name(self) -> &'static str {
        ["passed", "errored", "failed"][self as usize]
    }
}

/// Why the agent gave no ordinary answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// It crashed, or replied with something unreadable.
    Crashed,
    /// It was stopped at a limit.
    Limit,
    /// It finished, and turned out to have gone over a limit.
    Over,
    /// Its provider or endpoint was down, which says nothing about the answer it would have given.
    Unavailable,
    /// Something of the suite's broke: a mock, a workspace, the simulated user.
    Harness,
    /// Every further trial would meet the same, as with a bad key.
    Fatal,
}

impl FaultKind {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: message.into() }
    }

    pub fn outcome(self) -> Outcome {
        if matches!(self, Self::Crashed | Self::Limit | Self::Over) { Outcome::Failed } else { Outcome::Errored }
    }
}

/// What came of calling the agent, before any grading.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub transcript: Transcript,
    pub fault: Option<Fault>,
    /// Keys that the agent was seen to use, for redaction.
    pub secrets: Vec<String>,
}

impl From<Fault> for Attempt {
    fn from(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }
}

impl From<Transcript> for Attempt {
    fn from(transcript: Transcript) -> Self {
        Self { transcript, ..Self::default() }
    }
}

/// Why a check did not pass. The texts are whole, and are cut only after redaction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mismatch {
    /// Empty for a check that errored, whose reason is in `actual`.
    pub expected: String,
    pub actual: String,
    /// The expected and actual texts, where a line diff of them helps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<[String; 2]>,
}

impl Mismatch {
    pub fn new(expected: impl Into<String>, actual: impl Into<String>) -> Self {
        Self { expected: expected.into(), actual: actual.into(), diff: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    /// The check's kind, such as `contains`.
    pub check: String,
    /// A hash of the check as written.
    pub key: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "is_default")]
    pub critical: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<Mismatch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictOrigin {
    Asked,
    Cached,
    Recorded,
}

/// The judge's answer on one criterion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub criterion: String,
    pub question: String,
    /// The output was compared with the case's `expected`, in both orders.
    #[serde(default, skip_serializing_if = "is_default")]
    pub comparison: bool,
    pub outcome: Outcome,
    /// The judge's reason, or why there is no verdict.
    pub reason: String,
    pub origin: VerdictOrigin,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub case: String,
    /// From 1, in the order that the case's trials were started.
    pub trial: u32,
    pub outcome: Outcome,
    pub run: String,
    pub started: String,
    pub ended: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    pub checks: Vec<CheckResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<Verdict>,
    /// One entry for each call to the judge or the simulated user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grading_usage: Vec<Usage>,
    pub transcript: Transcript,
}

impl Trial {
    /// Sets `outcome` from the fault, the checks and the verdicts.
    pub fn settle(&mut self) {
        let parts =
            self.checks.iter().map(|check| check.outcome).chain(self.verdicts.iter().map(|verdict| verdict.outcome));
        self.outcome =
            parts.chain(self.fault.iter().map(|fault| fault.kind.outcome())).max().unwrap_or(Outcome::Passed);
    }

    pub fn broke_critical_check(&self) -> bool {
        self.checks.iter().any(|check| check.critical && check.outcome == Outcome::Failed)
    }

    pub fn fault_kind(&self) -> Option<FaultKind> {
        self.fault.as_ref().map(|fault| fault.kind)
    }

    /// What is known of its cost, grading included.
    pub fn spent(&self) -> f64 {
        self.grading_usage.iter().chain([&self.transcript.usage]).filter_map(|usage| usage.cost_usd).sum()
    }
}
