//! Compares a branch's baseline and gate settings with those of another commit, so that a pull
//! request cannot quietly grade itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Baseline;
use super::update::lowered;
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

/// The rules to run under, and what a reviewer should know. Loosened settings are reported, and
/// take effect only once they are merged.
pub(crate) fn review(theirs: &Rules, ours: &Rules, reference: &str) -> (Rules, Vec<Remark>) {
    let mut remarks = Vec::new();
    let mut remark = |fails: bool, text: String| remarks.push(Remark { text, fails });
    let mut rules = ours.clone();
    if let Some(before) = &theirs.baseline {
        rules.baseline = Some(review_lines(before, ours, reference, &mut remark));
    }
    tighten(&mut rules, theirs, &mut |name, was, now| {
        remark(
            false,
            format!("{name} was loosened from {was} to {now}; this run keeps {was}"),
        )
    });
    for (id, was) in &theirs.cases {
        let Some(now) = ours.cases.get(id) else {
            if !theirs
                .baseline
                .as_ref()
                .is_some_and(|baseline| baseline.cases.contains_key(id))
            {
                remark(
                    false,
                    format!("{id} was removed; the baseline at {reference} did not cover it"),
                );
            }
            continue;
        };
        if now.critical < was.critical {
            remark(false, format!("{id} dropped a `critical` flag"));
        }
        if let Some(floor) = now.floor.filter(|_| was.floor.is_none()) {
            remark(
                false,
                format!(
                    "{id} gained a min_pass_rate of {floor}, which is all that holds it if it is edited"
                ),
            );
        }
        if let Some(floor) = was
            .floor
            .filter(|&floor| now.floor.is_none_or(|now| now < floor))
        {
            remark(
                false,
                format!("{id} lowered or dropped its min_pass_rate of {floor}"),
            );
        }
    }
    remarks.sort_by_key(|remark| !remark.fails);
    (rules, remarks)
}

/// Edited cases that were not recorded again, since weakening a check is the quietest way to green.
pub(crate) fn edits(
    cases: &[Arc<Case>],
    theirs: &Rules,
    ours: &Rules,
    reference: &str,
) -> Option<Remark> {
    let differs = |rules: &Rules, case: &Case| {
        let line = rules
            .baseline
            .as_ref()
            .and_then(|baseline| baseline.cases.get(&case.id));
        line.is_some_and(|line| !line.covers(&case.input_hash, &case.grading_hash))
    };
    let ids: Vec<_> = cases
        .iter()
        .filter(|case| differs(theirs, case) && differs(ours, case))
        .map(|case| &case.id)
        .collect();
    let text = format!(
        "edited since the baseline at {reference}: {}",
        list(&ids, 10)
    );
    (!ids.is_empty()).then_some(Remark { text, fails: false })
}

fn review_lines(
    before: &Baseline,
    ours: &Rules,
    reference: &str,
    remark: &mut impl FnMut(bool, String),
) -> Baseline {
    let mut baseline = ours.baseline.clone().unwrap_or_default();
    let lowered: BTreeSet<_> = lowered(before, &baseline).into_iter().collect();
    for (id, was) in &before.cases {
        if !ours.cases.contains_key(id) {
            match baseline.removed.get(id) {
                Some(reason) => remark(false, format!("{id} was removed: {}", reason.text)),
                None => remark(
                    true,
                    format!(
                        "{id} was removed or skipped since {reference}, with no reason in the baseline"
                    ),
                ),
            }
            continue;
        }
        let Some(now) = baseline.cases.get(id) else {
            baseline.adopt(id, before);
            continue;
        };
        let moved = format!("{id} was lowered from {} to {}", was.tally(), now.tally());
        let same_case = (&now.input, &now.grading, &now.judge, &now.user)
            == (&was.input, &was.grading, &was.judge, &was.user);
        match now.reason.as_ref().filter(|_| now.reason != was.reason) {
            Some(reason) => remark(false, format!("{moved}: {}", reason.text)),
            None if lowered.contains(id) => {
                remark(true, format!("{moved} since {reference}, with no reason"))
            }
            None if !same_case => remark(
                false,
                format!(
                    "{id} was edited and recorded again ({} to {})",
                    was.tally(),
                    now.tally()
                ),
            ),
            // Otherwise small losses could be recorded one pull request at a time.
            None => baseline.adopt(id, before),
        }
    }
    baseline
}

fn tighten(rules: &mut Rules, theirs: &Rules, loosened: &mut impl FnMut(&str, String, String)) {
    fn keep<T: PartialOrd + Copy + ToString>(
        name: &str,
        ours: &mut T,
        theirs: T,
        looser: fn(&T, &T) -> bool,
        loosened: &mut impl FnMut(&str, String, String),
    ) {
        if looser(ours, &theirs) {
            loosened(name, theirs.to_string(), ours.to_string());
            *ours = theirs;
        }
    }
    let policy = &mut rules.policy;
    let was = &theirs.policy;
    // A lower false-alarm rate demands more evidence, and so lets more through.
    keep(
        "gate.false_alarms",
        &mut policy.false_alarms,
        was.false_alarms,
        f64::lt,
        loosened,
    );
    keep("gate.drop", &mut policy.drop, was.drop, f64::gt, loosened);
    keep(
        "gate.min_trials",
        &mut policy.min_trials,
        was.min_trials,
        u32::lt,
        loosened,
    );
    keep(
        "gate.max_trials",
        &mut policy.max_trials,
        was.max_trials,
        u32::lt,
        loosened,
    );
    keep(
        "judge.require_calibration",
        &mut rules.require_calibration,
        theirs.require_calibration,
        bool::lt,
        loosened,
    );
    for (measure, &most) in &was.max_growth {
        let ours = policy.max_growth.entry(*measure).or_insert(f64::INFINITY);
        keep(
            &format!("gate.max_growth.{}", measure.name()),
            ours,
            most,
            f64::gt,
            loosened,
        );
    }
    if let Trials::Exactly(now) = rules.trials
        && now
            < if let Trials::Exactly(was) = theirs.trials {
                was
            } else {
                RECORDING_TRIALS
            }
    {
        loosened("trials", theirs.trials.to_string(), now.to_string());
        rules.trials = theirs.trials;
    }
}
