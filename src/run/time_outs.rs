//! Holds back trials that timed out in a crowd, until reruns have shown whose fault that was.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::queueing::{Crowd, Culprit};
use crate::domain::trial::{Fault, FaultKind, Outcome, Rerun, Trial};

struct Held {
    case: usize,
    trial: Trial,
    again: Option<Trial>,
}

pub(crate) struct TimeOuts {
    /// When the latest trials were answered, and in how many seconds.
    recent: VecDeque<(Instant, f64)>,
    most_recent: usize,
    crowd: Crowd,
    held: Vec<Held>,
    /// Reruns have shown that the agent times out alone too, so there are no more of them.
    is_agents_own: bool,
}

/// What to run while trials are held.
pub(crate) struct NextRerun {
    pub case: usize,
    pub number: u32,
    pub after: Duration,
}

pub(crate) struct Settled {
    /// One for each trial that was held, with its case.
    pub trials: Vec<(usize, Trial)>,
    pub concurrency: Option<usize>,
    /// The provider answered none of them, even alone.
    pub stall: Option<String>,
}

impl TimeOuts {
    pub(crate) fn new(concurrency: usize) -> Self {
        Self {
            recent: VecDeque::new(),
            most_recent: 4 * concurrency,
            crowd: Crowd::default(),
            held: Vec::new(),
            is_agents_own: false,
        }
    }

    pub(crate) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Gives `trial` back unless it is held. `running` is how many others are under way.
    pub(crate) fn offer(
        &mut self,
        case: usize,
        trial: Trial,
        limit: Duration,
        running: usize,
    ) -> Option<Trial> {
        if !trial.timed_out() {
            let seconds = trial.transcript.seconds.filter(|_| trial.fault.is_none());
            self.recent
                .extend(seconds.map(|seconds| (Instant::now(), seconds)));
            self.recent
                .drain(..self.recent.len().saturating_sub(self.most_recent));
            self.crowd
                .answered
                .extend(seconds.filter(|_| !self.held.is_empty()));
            return Some(trial);
        }
        if !self.is_holding() {
            let beside = self
                .recent
                .iter()
                .filter(|(ended, _)| ended.elapsed() <= limit + Duration::from_secs(2));
            let answered = beside.map(|(_, seconds)| *seconds).collect();
            self.crowd = Crowd {
                limit: limit.as_secs_f64(),
                answered,
                unanswered: running + 1,
            };
        }
        if self.is_agents_own
            || trial.did_wrong()
            || !(self.is_holding() || self.crowd.may_be_a_queue())
        {
            return Some(trial);
        }
        self.held.push(Held {
            case,
            trial,
            again: None,
        });
        None
    }

    fn reruns(&self) -> impl Iterator<Item = &Trial> {
        self.held.iter().filter_map(|held| held.again.as_ref())
    }

    /// For when nothing else is running. None once the cause can be settled.
    pub(crate) fn next_rerun(&mut self) -> Option<NextRerun> {
        self.crowd.unanswered = self.held.len();
        if !self.crowd.may_be_a_queue() || self.reruns().any(Trial::timed_out) {
            return None;
        }
        let after = if self.reruns().next().is_none() {
            self.crowd.backlog()
        } else {
            Duration::ZERO
        };
        let held = self.held.iter().find(|held| held.again.is_none())?;
        Some(NextRerun {
            case: held.case,
            number: held.trial.trial,
            after,
        })
    }

    pub(crate) fn add_rerun(&mut self, again: Trial) {
        if let Some(held) = self.held.iter_mut().find(|held| held.again.is_none()) {
            held.again = Some(again);
        }
    }

    pub(crate) fn settle(&mut self) -> Settled {
        let alone: Vec<f64> = self
            .reruns()
            .filter_map(|again| again.transcript.seconds)
            .collect();
        let timed_out_alone = self.reruns().any(Trial::timed_out);
        self.is_agents_own = timed_out_alone;
        let cause = if self.is_agents_own || alone.is_empty() {
            Culprit::Agent
        } else {
            self.crowd.cause(&alone)
        };
        let is_stall = |trial: &Trial| trial.fault_kind() == Some(FaultKind::Unanswered);
        let stalled_alone = self
            .reruns()
            .find(|again| is_stall(again))
            .and_then(|again| again.fault.as_ref());
        let stall = stalled_alone
            .filter(|_| self.crowd.answered.is_empty())
            .map(|fault| fault.message.clone());
        let concurrency = (cause != Culprit::Agent).then(|| self.crowd.fitting_concurrency(&alone));
        self.recent.clear();
        let trials = self
            .held
            .drain(..)
            .map(|held| (held.case, resolve(held.trial, held.again, cause)))
            .collect();
        Settled {
            trials,
            concurrency,
            stall,
        }
    }
}

/// The one attempt that counts. The other's cost still does, and so does anything wrong that it
/// did.
fn resolve(first: Trial, again: Option<Trial>, cause: Culprit) -> Trial {
    let Some(again) = again else { return first };
    if cause == Culprit::Queue || again.did_wrong() {
        return Trial {
            rerun: Some(Rerun {
                queued: cause == Culprit::Queue,
                usage: first.transcript.usage,
            }),
            ..again
        };
    }
    let mut trial = Trial {
        rerun: Some(Rerun {
            queued: false,
            usage: again.transcript.usage,
        }),
        ..first
    };
    if cause == Culprit::Unsure {
        let why = "it timed out beside other trials and not alone, \
            so they may have queued at one server; try a lower -j";
        trial.fault = Some(Fault {
            timed_out: true,
            ..FaultKind::Unanswered.because(why)
        });
        trial.checks.clear();
        trial.outcome = Outcome::Errored;
    }
    trial
}
