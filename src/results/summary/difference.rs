//! Two runs side by side, paired by case.

use std::collections::BTreeMap;

use serde::Serialize;

use super::ledger::Ledger;
use crate::domain::spec::policy::Measure;
use crate::gate::clearly_fell;
use crate::results::event::Pinned;
use crate::stats::interval::{Estimate, paired_difference};
use crate::stats::{Tally, mean};

#[derive(Debug, Serialize)]
pub(crate) struct Moved {
    pub id: String,
    pub before: Tally,
    pub after: Tally,
    /// More than chance explains.
    pub clear: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Difference {
    pub version: u32,
    pub runs: [String; 2],
    pub cases: usize,
    /// Each run's pass rate over the shared cases, from the trials that all of them got.
    pub pass_rates: [f64; 2],
    pub difference: Estimate,
    pub moved: Vec<Moved>,
    /// Cases in only one run, edited in between, or with no graded trial.
    pub unpaired: Vec<String>,
    pub changes: Vec<String>,
    /// Each run's mean for a trial.
    pub measures: BTreeMap<Measure, [f64; 2]>,
}

impl Difference {
    pub(crate) fn between(before: &Ledger, after: &Ledger) -> Result<Self, String> {
        for pinned in [Pinned::Judge, Pinned::User] {
            if let Some(change) = after
                .pins
                .get(&pinned)
                .zip(before.pins.get(&pinned))
                .and_then(|(now, was)| now.change_from(was))
            {
                return Err(format!(
                    "the two runs do not share a {}: {change}",
                    pinned.name()
                ));
            }
        }
        let mut pairs = BTreeMap::new();
        for (old, trials) in before.header.cases.iter().zip(&before.cases) {
            let same = |&index: &usize| {
                (
                    &after.header.cases[index].input,
                    &after.header.cases[index].grading,
                ) == (&old.input, &old.grading)
            };
            let pair = after
                .index_of(&old.id)
                .filter(same)
                .map(|index| [trials, &after.cases[index]]);
            pairs.extend(
                pair.filter(|pair| pair.iter().all(|side| side.tally().trials() > 0))
                    .map(|pair| (&old.id, pair)),
            );
        }
        let common = [0, 1].map(|side| {
            pairs
                .values()
                .map(|pair| pair[side].tally().trials())
                .min()
                .unwrap_or(0)
        });
        let rate = |pair: &[&super::ledger::CaseLedger; 2], side: usize| {
            pair[side].first(common[side]).rate()
        };
        let changes: Vec<_> = pairs
            .values()
            .map(|pair| rate(pair, 1) - rate(pair, 0))
            .collect();
        let difference = paired_difference(&changes).ok_or("the two runs share no graded case")?;

        let moved = |(id, pair): (&&String, &[&super::ledger::CaseLedger; 2])| {
            let [before, after] = pair.map(|side| side.tally());
            (before.rate() != after.rate()).then(|| Moved {
                id: (*id).clone(),
                before,
                after,
                clear: clearly_fell(before, after) || clearly_fell(after, before),
            })
        };
        let mut moved: Vec<_> = pairs.iter().filter_map(moved).collect();
        moved.sort_by(|a, b| {
            b.clear.cmp(&a.clear).then(
                (a.after.rate() - a.before.rate()).total_cmp(&(b.after.rate() - b.before.rate())),
            )
        });
        let measure = |measure| {
            let side = |side: usize| {
                mean(
                    pairs
                        .values()
                        .flat_map(|pair| pair[side].values(measure, common[side])),
                )
            };
            Some((measure, [side(0)?, side(1)?]))
        };
        let ids = before
            .header
            .cases
            .iter()
            .chain(&after.header.cases)
            .map(|case| &case.id);
        Ok(Self {
            version: 1,
            runs: [before, after].map(|run| run.header.run.clone()),
            cases: pairs.len(),
            pass_rates: [0, 1]
                .map(|side| mean(pairs.values().map(|pair| rate(pair, side))).unwrap_or(0.0)),
            difference,
            moved,
            unpaired: ids
                .filter(|id| !pairs.contains_key(id))
                .cloned()
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
            changes: after.provenance().changes_from(&before.provenance()),
            measures: Measure::ALL.into_iter().filter_map(measure).collect(),
        })
    }
}
