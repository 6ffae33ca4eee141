//! Cost, time, tokens, steps and tools, against the baseline.

use std::collections::BTreeMap;

use serde::Serialize;

use super::ledger::Ledger;
use crate::domain::spec::policy::Measure;
use crate::gate::Gate;
use crate::results::baseline::{Provenance, ToolUse};
use crate::results::event::{CaseHeader, Header};
use crate::stats::spread::Spread;
use crate::stats::{Tally, mean, permutation};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Measured {
    pub now: Option<Spread>,
    pub baseline: Option<Spread>,
    /// The change in the mean over the compared cases, as a share.
    pub growth: Option<f64>,
    pub max_growth: Option<f64>,
    /// It grew past `max_growth` by more than noise explains.
    pub over_limit: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ToolChange {
    pub now: Option<ToolUse>,
    pub baseline: Option<ToolUse>,
}

/// The extra half percent covers the rounding of a baseline's stored values.
const ROUNDING: f64 = 1.005;

pub(crate) fn per_trial(ledger: &Ledger, gate: &Gate) -> BTreeMap<Measure, Measured> {
    // Later trials go to the cases that fail, which are often the slow ones, so only the first
    // round is typical.
    let first_round = gate.wanted(&vec![Tally::default(); ledger.cases.len()], 0);
    let all = Measure::ALL
        .into_iter()
        .map(|measure| (measure, measured(measure, ledger, &first_round, gate)));
    all.filter(|(_, measured)| measured.now.is_some() || measured.max_growth.is_some())
        .collect()
}

/// The case's values in the baseline, if that covers it.
fn recorded<'a>(header: &'a Header, case: &CaseHeader, measure: Measure) -> &'a [f64] {
    header
        .covering(case)
        .and_then(|line| line.measures.get(&measure))
        .map_or(&[], Vec::as_slice)
}

fn sum_of_means<'a>(cases: impl Iterator<Item = &'a [f64]>) -> f64 {
    cases
        .filter_map(|values| mean(values.iter().copied()))
        .sum()
}

fn measured(measure: Measure, ledger: &Ledger, first_round: &[u32], gate: &Gate) -> Measured {
    let header = &ledger.header;
    let before: Vec<&[f64]> = header
        .cases
        .iter()
        .map(|case| recorded(header, case, measure))
        .collect();
    let typical: Vec<Vec<f64>> = ledger
        .cases
        .iter()
        .zip(first_round)
        .map(|(case, &most)| case.values(measure, most))
        .collect();
    let mut pairs: Vec<(&[f64], &[f64])> = before
        .iter()
        .copied()
        .zip(typical.iter().map(Vec::as_slice))
        .collect();
    pairs.retain(|(before, now)| !before.is_empty() && !now.is_empty());
    let total_before = sum_of_means(pairs.iter().map(|(before, _)| *before));
    let total_now = sum_of_means(pairs.iter().map(|(_, now)| *now));

    let max_growth = header.policy.max_growth.get(&measure).copied();
    let allowed_factor = max_growth.map(|most| (1.0 + most) * ROUNDING);
    let over_limit = allowed_factor.is_some_and(|factor| {
        total_now > total_before * factor
            && permutation::growth_beyond(&pairs, factor) <= gate.growth_level()
    });
    let worst = ledger
        .cases
        .iter()
        .flat_map(|case| case.values(measure, u32::MAX))
        .fold(0.0, f64::max);
    Measured {
        now: Spread::of(typical.concat()).map(|spread| Spread { worst, ..spread }),
        baseline: Spread::of(before.concat()),
        growth: (total_before > 0.0).then(|| total_now / total_before - 1.0),
        max_growth,
        over_limit,
    }
}

pub(crate) fn per_tool(header: &Header, now: &Provenance) -> BTreeMap<String, ToolChange> {
    // Figures for tools are kept by run, so the run that saw most calls speaks for the baseline.
    let calls = |run: &&Provenance| run.tool_use.values().map(|tool| tool.calls).sum::<u64>();
    let before = super::source_runs(header)
        .into_iter()
        .max_by_key(calls)
        .map(|run| &run.tool_use);
    let names = now
        .tool_use
        .keys()
        .chain(before.into_iter().flat_map(BTreeMap::keys));
    let change = |name: &String| ToolChange {
        now: now.tool_use.get(name).cloned(),
        baseline: before.and_then(|tools| tools.get(name)).cloned(),
    };
    names.map(|name| (name.clone(), change(name))).collect()
}
