//! Compares a branch's baseline and gate settings with those of another commit, so that a pull
//! request cannot quietly grade itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::update::lowered;
use super::{Baseline, Line};
use crate::base::text::list;
use crate::domain::spec::case::Case;
use crate::domain::spec::policy::{Policy, RECORDING_TRIALS, Strictness, Trials};

/// Everything that decides a verdict, on one side.
#[derive(Clone, Debug)]
pub struct Rules {
    pub baseline: Option<Baseline>,
    pub policy: Policy,
    pub trials: Trials,
    pub require_calibration: bool,
    pub cases: BTreeMap<String, Strictness>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Remark {
    pub text: String,
    /// This alone fails the gate.
    pub fails: bool,
}

impl Remark {
    fn note(text: String) -> Self {
        Self { text, fails: false }
    }

    fn refusal(text: String) -> Self {
        Self { text, fails: true }
    }
}

impl Rules {
    fn line(&self, id: &str) -> Option<&Line> {
        self.baseline.as_ref()?.cases.get(id)
    }

    fn has_stale_line(&self, case: &Case) -> bool {
        self.line(&case.id)
            .is_some_and(|line| !line.covers(&case.input_hash, &case.grading_hash))
    }
}

/// The rules to run under, and what a reviewer should know. Loosened settings are reported, and
/// take effect only once they are merged.
pub(crate) fn review(theirs: &Rules, ours: &Rules, reference: &str) -> (Rules, Vec<Remark>) {
    let mut remarks = Vec::new();
    let mut rules = ours.clone();
    if let Some(before) = &theirs.baseline {
        rules.baseline = Some(review_lines(before, ours, reference, &mut remarks));
    }
    tighten(&mut rules, theirs, &mut remarks);
    for (id, was) in &theirs.cases {
        match ours.cases.get(id) {
            Some(now) => review_strictness(id, was, now, &mut remarks),
            None if theirs.line(id).is_none() => remarks.push(Remark::note(format!(
                "{id} was removed; the baseline at {reference} did not cover it"
            ))),
            None => {}
        }
    }
    remarks.sort_by_key(|remark| !remark.fails);
    (rules, remarks)
}

fn review_strictness(id: &str, was: &Strictness, now: &Strictness, remarks: &mut Vec<Remark>) {
    if now.critical < was.critical {
        remarks.push(Remark::note(format!("{id} dropped a `critical` flag")));
    }
    if was.floor.is_none()
        && let Some(floor) = now.floor
    {
        remarks.push(Remark::note(format!(
            "{id} gained a min_pass_rate of {floor}, which is all that holds it if it is edited"
        )));
    }
    if let Some(floor) = was.floor
        && now.floor.is_none_or(|now| now < floor)
    {
        remarks.push(Remark::note(format!(
            "{id} lowered or dropped its min_pass_rate of {floor}"
        )));
    }
}

/// Edited cases that were not recorded again, since weakening a check is the quietest way to green.
pub(crate) fn edits(
    cases: &[Arc<Case>],
    theirs: &Rules,
    ours: &Rules,
    reference: &str,
) -> Option<Remark> {
    let ids: Vec<_> = cases
        .iter()
        .filter(|case| theirs.has_stale_line(case) && ours.has_stale_line(case))
        .map(|case| &case.id)
        .collect();
    let text = format!(
        "edited since the baseline at {reference}: {}",
        list(&ids, 10)
    );
    (!ids.is_empty()).then_some(Remark::note(text))
}

fn review_lines(
    before: &Baseline,
    ours: &Rules,
    reference: &str,
    remarks: &mut Vec<Remark>,
) -> Baseline {
    let mut baseline = ours.baseline.clone().unwrap_or_default();
    let lowered: BTreeSet<_> = lowered(before, &baseline).into_iter().collect();
    for (id, was) in &before.cases {
        if !ours.cases.contains_key(id) {
            remarks.push(match baseline.removed.get(id) {
                Some(reason) => Remark::note(format!("{id} was removed: {}", reason.text)),
                None => Remark::refusal(format!(
                    "{id} was removed or skipped since {reference}, with no reason in the baseline"
                )),
            });
            continue;
        }
        let Some(now) = baseline.cases.get(id) else {
            baseline.adopt(id, before);
            continue;
        };
        let moved = format!("{id} was lowered from {} to {}", was.tally(), now.tally());
        let is_same_case =
            now.covers(&was.input, &was.grading) && now.judge == was.judge && now.user == was.user;
        if let Some(reason) = &now.reason
            && now.reason != was.reason
        {
            remarks.push(Remark::note(format!("{moved}: {}", reason.text)));
        } else if lowered.contains(id) {
            remarks.push(Remark::refusal(format!(
                "{moved} since {reference}, with no reason"
            )));
        } else if !is_same_case {
            remarks.push(Remark::note(format!(
                "{id} was edited and recorded again ({} to {})",
                was.tally(),
                now.tally()
            )));
        } else {
            // Otherwise small losses could be recorded one pull request at a time.
            baseline.adopt(id, before);
        }
    }
    baseline
}

fn loosened(name: &str, was: impl Display, now: impl Display) -> Remark {
    Remark::note(format!(
        "{name} was loosened from {was} to {now}; this run keeps {was}"
    ))
}

/// Puts back their value of a setting, if ours is looser.
fn keep<T: Copy + Display>(
    name: &str,
    ours: &mut T,
    theirs: T,
    is_looser: fn(&T, &T) -> bool,
) -> Option<Remark> {
    if !is_looser(ours, &theirs) {
        return None;
    }
    let remark = loosened(name, theirs, *ours);
    *ours = theirs;
    Some(remark)
}

fn tighten(rules: &mut Rules, theirs: &Rules, remarks: &mut Vec<Remark>) {
    let now = &mut rules.policy;
    let was = &theirs.policy;
    let mut drop = now.drop_for(rules.cases.len());
    let drop_kept = keep(
        "gate.drop",
        &mut drop,
        was.drop_for(rules.cases.len()),
        f64::gt,
    );
    if drop_kept.is_some() {
        now.drop = was.drop;
    }
    let kept = [
        // A lower false-alarm rate demands more evidence, and so lets more through.
        keep(
            "gate.false_alarms",
            &mut now.false_alarms,
            was.false_alarms,
            f64::lt,
        ),
        drop_kept,
        keep(
            "gate.min_trials",
            &mut now.min_trials,
            was.min_trials,
            u32::lt,
        ),
        keep(
            "gate.max_trials",
            &mut now.max_trials,
            was.max_trials,
            u32::lt,
        ),
        keep(
            "judge.require_calibration",
            &mut rules.require_calibration,
            theirs.require_calibration,
            bool::lt,
        ),
    ];
    remarks.extend(kept.into_iter().flatten());
    for (measure, &most) in &was.max_growth {
        let name = format!("gate.max_growth.{}", measure.name());
        let ours = now.max_growth.entry(*measure).or_insert(f64::INFINITY);
        remarks.extend(keep(&name, ours, most, f64::gt));
    }
    let fewest_trials = match theirs.trials {
        Trials::Exactly(count) => count,
        Trials::Auto | Trials::Recording => RECORDING_TRIALS,
    };
    if let Trials::Exactly(count) = rules.trials
        && count < fewest_trials
    {
        remarks.push(loosened("trials", theirs.trials, count));
        rules.trials = theirs.trials;
    }
}
