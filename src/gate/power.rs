//! What a team's own gate can catch, and at what cost, by playing it against their own baseline.

use fastrand::Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::simulate::{Plausible, Scenario, Score, record};
use super::{Gate, GatedCase};
use crate::domain::spec::policy::{Policy, Trials};
use crate::stats::Tally;

/// Runs are played in chunks that share a gate, and so its cached likelihoods.
const CHUNK: u32 = 50;

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub scenario: Scenario,
    pub drop: f64,
    /// The share of runs that go red.
    pub red: f64,
    pub calls: f64,
    pub rounds: f64,
    /// The same share, with a baseline of [`Power::larger_baseline`] trials a case.
    pub red_with_larger_baseline: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Power {
    pub version: u32,
    pub cases: usize,
    pub runs: u32,
    pub false_alarms: f64,
    pub larger_baseline: u32,
    /// What the baseline's trials cost on average, where that is known.
    pub cost_per_call_usd: Option<f64>,
    /// Cases that the baseline does not cover, and cases that pass too rarely to show a break.
    pub uncovered: Vec<String>,
    pub weak: Vec<String>,
    /// The first is the unchanged agent.
    pub scenarios: Vec<Row>,
}

impl Power {
    /// Every entry has a baseline. Each simulated run draws true rates that could lie behind it.
    pub(crate) fn of(entries: &[GatedCase], policy: &Policy, trials: Trials, runs: u32) -> Self {
        let baseline: Vec<Tally> = entries.iter().filter_map(|entry| entry.baseline).collect();
        let plausible = Plausible::behind(&baseline);
        let typical = crate::stats::mean(baseline.iter().map(|tally| f64::from(tally.trials())))
            .unwrap_or(0.0);
        let larger_baseline = ((typical * 0.25).ceil() * 10.0) as u32;
        let drop = policy.drop;
        let scenarios = [
            (Scenario::Unchanged, drop),
            (Scenario::OneBreaks, drop),
            (Scenario::FiveHalve, drop),
            (Scenario::Scaled, drop),
            (Scenario::Shifted, drop),
            (Scenario::Masked, drop),
            (Scenario::OneHalves, drop),
            (Scenario::Scaled, drop / 2.0),
        ];
        let chunk = |index: u32| {
            let mut rng = Rng::with_seed(index.into());
            let gate = Gate::new(entries.to_vec(), &baseline, policy, trials);
            let play = |run: u32| {
                let rates = plausible.draw(&mut rng);
                // A new baseline means a new gate, which is most of the work, so half as many are played.
                let larger = run.is_multiple_of(2).then(|| {
                    let recorded = record(&rates, Trials::Exactly(larger_baseline), &mut rng);
                    let entries = entries
                        .iter()
                        .zip(&recorded)
                        .map(|(entry, &tally)| GatedCase {
                            baseline: Some(tally),
                            ..*entry
                        });
                    Gate::new(entries.collect(), &recorded, policy, trials)
                });
                scenarios.map(|(scenario, drop)| {
                    [Some(&gate), larger.as_ref()].map(|gate| {
                        gate.map(|gate| Score::play(gate, &rates, scenario, drop, &mut rng))
                            .unwrap_or_default()
                    })
                })
            };
            (0..CHUNK).map(play).collect::<Vec<_>>()
        };
        let played: Vec<_> = (0..runs.div_ceil(CHUNK))
            .into_par_iter()
            .flat_map_iter(chunk)
            .collect();
        let row = |(at, (scenario, drop)): (usize, (Scenario, f64))| {
            let [own, larger]: [Score; 2] =
                [0, 1].map(|side| played.iter().map(|run| run[at][side]).sum());
            let red = own.per_run(own.red);
            let calls = own.per_run(own.calls as f64);
            let rounds = own.per_run(own.rounds);
            Row {
                scenario,
                drop,
                red,
                calls,
                rounds,
                red_with_larger_baseline: larger.per_run(larger.red),
            }
        };
        let scenarios: Vec<_> = scenarios.into_iter().enumerate().map(row).collect();
        let (uncovered, weak) = Default::default();
        Self {
            version: 1,
            cases: entries.len(),
            runs: played.len() as u32,
            false_alarms: scenarios[0].red,
            larger_baseline,
            cost_per_call_usd: None,
            uncovered,
            weak,
            scenarios,
        }
    }
}
