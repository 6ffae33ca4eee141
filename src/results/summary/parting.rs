//! Where a failing trial's tool calls leave those that the baseline keeps of a passing one.

use std::fmt;

use serde::Serialize;

use crate::base::text::list;
use crate::base::tool_name;
use crate::domain::trial::Trial;

/// A longer trial would swamp its line, and two such trials seldom go the same way.
const MOST_CALLS: usize = 200;
const NAMED: usize = 8;

/// The names of the tools that one trial called, in order.
#[derive(Clone, Debug)]
pub(crate) struct Calls {
    pub trial: u32,
    pub names: Vec<String>,
}

impl Calls {
    /// None if they were not seen.
    pub(crate) fn of(trial: &Trial) -> Option<Self> {
        let calls = trial.transcript.tool_calls.as_ref()?;
        (calls.len() <= MOST_CALLS).then(|| Self {
            trial: trial.trial,
            names: calls.iter().map(|call| call.name.clone()).collect(),
        })
    }

    /// Trials end in any order, and the one that was started first is kept.
    pub(super) fn keep_earliest(kept: &mut Option<Self>, trial: &Trial) {
        if kept.as_ref().is_none_or(|kept| trial.trial < kept.trial)
            && let Some(calls) = Self::of(trial)
        {
            *kept = Some(calls);
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Parting {
    pub trial: u32,
    /// Counted from 1.
    pub step: usize,
    /// None if the trial made no further call.
    pub called: Option<String>,
    pub baseline_calls: Vec<String>,
}

impl Parting {
    /// None if both called the same tools.
    pub(crate) fn between(failing: &Calls, passing: &[String]) -> Option<Self> {
        let pairs = failing.names.iter().zip(passing);
        let alike = pairs.take_while(|(a, b)| tool_name::same(a, b)).count();
        (alike < failing.names.len().max(passing.len())).then(|| Self {
            trial: failing.trial,
            step: alike + 1,
            called: failing.names.get(alike).cloned(),
            baseline_calls: passing.to_vec(),
        })
    }
}

fn deed(name: Option<&String>) -> String {
    name.map_or("made no further call".into(), |name| {
        format!("called {name}")
    })
}

impl fmt::Display for Parting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "trial {} parts from the baseline's passing trial at step {}: it {}, where that one {}",
            self.trial,
            self.step,
            deed(self.called.as_ref()),
            deed(self.baseline_calls.get(self.step - 1))
        )?;
        if self.baseline_calls.len() > 1 {
            write!(f, " (its calls: {})", list(&self.baseline_calls, NAMED))?;
        }
        Ok(())
    }
}
