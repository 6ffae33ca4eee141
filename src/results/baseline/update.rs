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

/// The cases of `new` that are clearly worse than in `old`, edited or not.
pub(crate) fn lowered(old: &Baseline, new: &Baseline) -> Vec<String> {
    let changed = |(id, line): (&String, &super::Line)| {
        let before = old.cases.get(id).filter(|before| *before != line)?;
        Some((id.clone(), (before.tally(), line.tally())))
    };
    let (ids, pairs): (Vec<_>, Vec<_>) = new.cases.iter().filter_map(changed).unzip();
    // Too few trials to show a fall must not be a way around this, so a thinner line counts at the old one's size.
    let as_thick = |before: Tally, now: Tally| {
        let trials = now.trials().max(before.trials().min(RECORDING_TRIALS));
        let passed = (now.rate() * f64::from(trials)).round() as u32;
        Tally::new(passed, trials - passed)
    };
    let alone: Vec<bool> = pairs
        .iter()
        .map(|&(before, now)| clearly_fell(before, as_thick(before, now)))
        .collect();
    // Many small falls are a fall too, once the plain ones are set aside.
    let rest: Vec<_> = pairs
        .iter()
        .zip(&alone)
        .filter(|(_, alone)| !**alone)
        .map(|(pair, _)| *pair)
        .collect();
    let together = exact::within(exact::any_fall(&rest), 0.01);
    let worse =
        |&index: &usize| alone[index] || (together && pairs[index].1.fell_from(pairs[index].0));
    (0..ids.len())
        .filter(worse)
        .map(|index| ids[index].clone())
        .collect()
}

/// `old` with the lines of `fresh` and without the `dropped` cases, or the cases that need a reason.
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
    for id in old
        .cases
        .keys()
        .filter(|id| !fresh.cases.contains_key(*id) && !dropped.contains(id))
    {
        new.adopt(id, old);
    }
    for id in fresh.cases.keys() {
        new.adopt(id, fresh);
        new.removed.remove(id);
    }
    for (id, line) in new
        .cases
        .iter_mut()
        .filter(|(id, _)| fresh.cases.contains_key(*id))
    {
        // An earlier reason stays until the case recovers or is edited, or recording twice in one branch would lose it.
        let before = old.cases.get(id).filter(|before| {
            before.covers(&line.input, &line.grading) && !clearly_fell(line.tally(), before.tally())
        });
        line.reason = if lowered.binary_search(id).is_ok() {
            reason.cloned()
        } else {
            before.and_then(|before| before.reason.clone())
        };
    }
    new.removed.extend(
        dropped
            .iter()
            .filter_map(|id| Some((id.clone(), reason?.clone()))),
    );
    Ok(new)
}
