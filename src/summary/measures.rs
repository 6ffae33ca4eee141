//! Cost, time, tokens, steps and tools, against the baseline.

use std::collections::BTreeMap;

use serde::Serialize;

use super::ledger::Ledger;
use crate::baseline::{Provenance, ToolUse};
use crate::event::Header;
use crate::gate::Gate;
use crate::spec::policy::Measure;
use crate::stats::spread::Spread;
use crate::stats::{Tally, mean, permutation};

#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    pub now: Option<Spread>,
    pub baseline: Option<Spread>,
    /// The change in the mean over the compared cases, as a share.
    pub growth: Option<f64>,
    pub max_growth: Option<f64>,
    /// It grew past `max_growth` by more than noise explains.
    pub over_limit: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolChange {
    pub now: Option<ToolUse>,
    pub baseline: Option<ToolUse>,
}

pub fn per_trial(ledger: &Ledger, gate: &Gate) -> BTreeMap<Measure, Measured> {
    let header = &ledger.header;
    // Later trials go to the cases that fail, which are often the slow ones, so only the first round is typical.
    let first_round = gate.wanted(&vec![Tally::default(); header.cases.len()], 0);
    let measured = |measure: Measure| {
        let typical: Vec<_> =
            ledger.cases.iter().zip(&first_round).map(|(case, &most)| case.values(measure, most)).collect();
        let before: Vec<_> = header
            .cases
            .iter()
            .map(|case| header.covering(case).and_then(|line| line.measures.get(&measure)))
            .collect();
        let pairs: Vec<(&[f64], &[f64])> = before
            .iter()
            .zip(&typical)
            .filter_map(|(before, now)| Some((&(*before)?[..], &now[..])))
            .filter(|(a, b)| !a.is_empty() && !b.is_empty())
            .collect();
        let total = |values: &mut dyn Iterator<Item = &[f64]>| {
            values.filter_map(|values| mean(values.iter().copied())).sum::<f64>()
        };
        let (was, is) = (total(&mut pairs.iter().map(|pair| pair.0)), total(&mut pairs.iter().map(|pair| pair.1)));

        let max_growth = header.policy.max_growth.get(&measure).copied();
        // The extra half percent covers the rounding of a baseline's stored values.
        let factor = max_growth.map(|most| (1.0 + most) * 1.005).filter(|factor| is > was * factor);
        let worst = ledger.cases.iter().flat_map(|case| case.values(measure, u32::MAX)).fold(0.0, f64::max);
        let measured = Measured {
            now: Spread::of(typical.concat()).map(|spread| Spread { worst, ..spread }),
            baseline: Spread::of(before.iter().flatten().flat_map(|values| values.iter().copied()).collect()),
            growth: (was > 0.0).then(|| is / was - 1.0),
            max_growth,
            over_limit: factor.is_some_and(|factor| permutation::growth_beyond(&pairs, factor) <= gate.growth_level()),
        };
        (measured.now.is_some() || max_growth.is_some()).then_some((measure, measured))
    };
    Measure::ALL.into_iter().filter_map(measured).collect()
}

pub fn per_tool(header: &Header, now: &Provenance) -> BTreeMap<String, ToolChange> {
    // Figures for tools are kept by run, so the run that saw most calls speaks for the baseline.
    let calls = |run: &&Provenance| run.tool_use.values().map(|tool| tool.calls).sum::<u64>();
    let before = super::source_runs(header).into_iter().max_by_key(calls).map(|run| &run.tool_use);
    let names = now.tool_use.keys().chain(before.into_iter().flat_map(BTreeMap::keys));
    let change = |name: &String| ToolChange {
        now: now.tool_use.get(name).cloned(),
        baseline: before.and_then(|tools| tools.get(name)).cloned(),
    };
    names.map(|name| (name.clone(), change(name))).collect()
}
