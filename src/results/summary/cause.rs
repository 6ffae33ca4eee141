//! Why trials did not pass.

use serde::Serialize;

use crate::base::diagnostic::Place;
use crate::base::text::clip;
use crate::domain::trial::{CheckResult, Fault, FaultKind, Mismatch, Outcome, Trial, Verdict};

const QUOTED_CHARACTERS: usize = 600;
const LOG_LINES: usize = 12;

/// One reason that trials of a case did not pass, told by the earliest of them.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Cause {
    /// A check's kind, a criterion, or what happened to the agent.
    pub title: String,
    pub outcome: Outcome,
    pub critical: bool,
    pub trials: u32,
    pub first_trial: u32,
    pub place: Option<Place>,
    #[serde(flatten)]
    pub mismatch: Mismatch,
    /// The end of the agent's stderr, where it did not answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
    #[serde(skip)]
    key: String,
}

impl Cause {
    fn new(trial: &Trial, title: &str, outcome: Outcome, mismatch: Mismatch) -> Self {
        Self {
            title: title.into(),
            outcome,
            critical: false,
            trials: 1,
            first_trial: trial.trial,
            place: None,
            mismatch: Mismatch {
                expected: clip(&mismatch.expected, QUOTED_CHARACTERS).into(),
                actual: clip(&mismatch.actual, QUOTED_CHARACTERS).into(),
                ..mismatch
            },
            log: String::new(),
            key: title.into(),
        }
    }

    /// Counts it with an earlier one that is the same, if there is one.
    pub(crate) fn add_to(self, causes: &mut Vec<Self>) {
        match causes
            .iter_mut()
            .find(|known| known.key == self.key && known.outcome == self.outcome)
        {
            Some(known) if self.first_trial < known.first_trial => {
                *known = Self {
                    trials: known.trials + 1,
                    ..self
                }
            }
            Some(known) => known.trials += 1,
            None => causes.push(self),
        }
    }
}

fn of_fault(trial: &Trial, fault: &Fault) -> Cause {
    let title = match fault.kind {
        FaultKind::Crashed => "the agent failed",
        FaultKind::Limit | FaultKind::Over => "limit",
        FaultKind::Unavailable | FaultKind::Fatal => "unavailable",
        FaultKind::Unanswered => "no answer",
        FaultKind::Refused => "refused",
        FaultKind::Harness => "the suite broke",
        FaultKind::Unmocked => "not mocked",
    };
    let lines: Vec<_> = trial.transcript.log.trim_end().lines().collect();
    let last: Vec<_> = lines[lines.len().saturating_sub(LOG_LINES)..]
        .iter()
        .map(|line| clip(line, 200))
        .collect();
    Cause {
        log: last.join("\n"),
        ..Cause::new(
            trial,
            title,
            fault.kind.outcome(),
            Mismatch::new("", &fault.message),
        )
    }
}

fn of_check(trial: &Trial, check: &CheckResult) -> Option<Cause> {
    Some(Cause {
        critical: check.critical,
        place: check.place.clone(),
        key: check.key.clone(),
        ..Cause::new(trial, &check.check, check.outcome, check.mismatch.clone()?)
    })
}

fn of_verdict(trial: &Trial, verdict: &Verdict) -> Option<Cause> {
    let mismatch = match verdict.outcome {
        Outcome::Passed => return None,
        Outcome::Failed => Mismatch::new(
            format!("yes to: {}", verdict.question),
            format!("no: {}", verdict.reason),
        ),
        Outcome::Errored => Mismatch::new("", &verdict.reason),
    };
    Some(Cause {
        place: Some(verdict.place.clone()),
        key: verdict.criterion.clone(),
        ..Cause::new(
            trial,
            &format!("judge: {}", verdict.criterion),
            verdict.outcome,
            mismatch,
        )
    })
}

/// The trial's fault and its checks, without the judge's verdicts.
pub(crate) fn before_the_judge(trial: &Trial) -> impl Iterator<Item = Cause> {
    let fault = trial.fault.iter().map(|fault| of_fault(trial, fault));
    fault.chain(
        trial
            .checks
            .iter()
            .filter_map(|check| of_check(trial, check)),
    )
}

pub(crate) fn causes(trial: &Trial) -> Vec<Cause> {
    before_the_judge(trial)
        .chain(
            trial
                .verdicts
                .iter()
                .filter_map(|verdict| of_verdict(trial, verdict)),
        )
        .collect()
}
