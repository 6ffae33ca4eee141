//! Puts new lines into a baseline, without letting that become the easy way to green.

use super::{Baseline, Reason};
use crate::domain::spec::policy::RECORDING_TRIALS;
use crate::gate::clearly_fell;
use crate::stats::{Tally, exact};

/// What a recording changed.
pub(crate) struct Written {
    pub old: Baseline,
    /// The lines that were written.
    pub fresh: Baseline,
    pub whole: Baseline,
    pub dropped: Vec<String>,
    pub file: String,
}

/// How unlikely many small falls must be, taken together, to need a reason.
const JOINT_LEVEL: f64 = 0.01;

/// A line that differs from the one that it replaces.
struct Rewritten<'a> {
    id: &'a str,
    before: Tally,
    now: Tally,
    fell_alone: bool,
}

/// Too few trials to show a fall must not be a way around giving a reason, so a thinner line counts
/// at the old one's size.
fn as_thick(before: Tally, now: Tally) -> Tally {
    let trials = now.trials().max(before.trials().min(RECORDING_TRIALS));
    let passed = (now.rate() * f64::from(trials)).round() as u32;
    Tally::new(passed, trials - passed)
}

/// The cases of `new` that are clearly worse than in `old`, edited or not.
pub(crate) fn lowered(old: &Baseline, new: &Baseline) -> Vec<String> {
    let mut lines = Vec::new();
    for (id, line) in &new.cases {
        let Some(old_line) = old.cases.get(id).filter(|old_line| *old_line != line) else {
            continue;
        };
        let before = old_line.tally();
        let now = line.tally();
        lines.push(Rewritten {
            id,
            before,
            now,
            fell_alone: clearly_fell(before, as_thick(before, now)),
        });
    }
    // Many small falls are a fall too, once the plain ones are set aside.
    let rest: Vec<_> = lines
        .iter()
        .filter(|line| !line.fell_alone)
        .map(|line| (line.before, line.now))
        .collect();
    let fell_together = exact::within(exact::any_fall(&rest), JOINT_LEVEL);
    lines
        .iter()
        .filter(|line| line.fell_alone || (fell_together && line.now.fell_from(line.before)))
        .map(|line| line.id.to_owned())
        .collect()
}

/// `old` with the lines of `fresh` and without the `dropped` cases, or the cases that need a
/// reason.
pub(crate) fn apply(
    old: &Baseline,
    fresh: &Baseline,
    dropped: &[String],
    reason: Option<&Reason>,
) -> Result<Baseline, Vec<String>> {
    let lowered = lowered(old, fresh);
    if reason.is_none() && !(lowered.is_empty() && dropped.is_empty()) {
        return Err([lowered, dropped.to_vec()].concat());
    }
    let mut new = Baseline {
        removed: old.removed.clone(),
        ..Baseline::default()
    };
    for id in old.cases.keys() {
        if !fresh.cases.contains_key(id) && !dropped.contains(id) {
            new.adopt(id, old);
        }
    }
    for id in fresh.cases.keys() {
        new.adopt(id, fresh);
        new.removed.remove(id);
    }
    for (id, line) in &mut new.cases {
        if !fresh.cases.contains_key(id) {
            continue;
        }
        // An earlier reason stays until the case recovers or is edited, or recording twice in one
        // branch would lose it.
        let before = old.cases.get(id).filter(|before| {
            before.covers(&line.input, &line.grading) && !clearly_fell(line.tally(), before.tally())
        });
        line.reason = if lowered.binary_search(id).is_ok() {
            reason.cloned()
        } else {
            before.and_then(|before| before.reason.clone())
        };
    }
    if let Some(reason) = reason {
        for id in dropped {
            new.removed.insert(id.clone(), reason.clone());
        }
    }
    Ok(new)
}
