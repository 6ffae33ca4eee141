//! What a team's own gate can catch, and at what cost, by playing it against their own baseline.

use fastrand::Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::simulate::{Plausible, Scenario, Score, record};
use super::{Gate, GatedCase};
use crate::domain::spec::policy::{Policy, Trials};
use crate::stats::{Tally, mean};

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

/// A scenario, and the fall that it is played with.
#[derive(Clone, Copy)]
struct Harm {
    scenario: Scenario,
    drop: f64,
}

const HARMS: usize = 8;

fn harms(drop: f64) -> [Harm; HARMS] {
    let harm = |scenario, drop| Harm { scenario, drop };
    [
        harm(Scenario::Unchanged, drop),
        harm(Scenario::OneBreaks, drop),
        harm(Scenario::FiveHalve, drop),
        harm(Scenario::Scaled, drop),
        harm(Scenario::Shifted, drop),
        harm(Scenario::Masked, drop),
        harm(Scenario::OneHalves, drop),
        harm(Scenario::Scaled, drop / 2.0),
    ]
}

/// One harm in one run, against the team's own baseline and against a larger one.
#[derive(Clone, Copy, Default)]
struct Scores {
    own: Score,
    larger: Score,
}

struct Simulation<'a> {
    entries: &'a [GatedCase],
    baseline: &'a [Tally],
    policy: &'a Policy,
    trials: Trials,
    plausible: Plausible,
    larger_baseline: u32,
    harms: [Harm; HARMS],
}

impl Simulation<'_> {
    fn play_chunk(&self, index: u32) -> Vec<[Scores; HARMS]> {
        let mut rng = Rng::with_seed(index.into());
        let gate = Gate::new(
            self.entries.to_vec(),
            self.baseline,
            self.policy,
            self.trials,
        );
        (0..CHUNK)
            .map(|run| self.play_run(run, &gate, &mut rng))
            .collect()
    }

    fn play_run(&self, run: u32, gate: &Gate, rng: &mut Rng) -> [Scores; HARMS] {
        let rates = self.plausible.draw(rng);
        // A new baseline means a new gate, which is most of the work, so half as many are played.
        let larger = run.is_multiple_of(2).then(|| self.larger_gate(&rates, rng));
        let mut played = [Scores::default(); HARMS];
        for (scores, Harm { scenario, drop }) in played.iter_mut().zip(self.harms) {
            scores.own = Score::play(gate, &rates, scenario, drop, rng);
            if let Some(larger) = &larger {
                scores.larger = Score::play(larger, &rates, scenario, drop, rng);
            }
        }
        played
    }

    fn larger_gate(&self, rates: &[f64], rng: &mut Rng) -> Gate {
        let recorded = record(rates, Trials::Exactly(self.larger_baseline), rng);
        let mut entries = self.entries.to_vec();
        for (entry, &tally) in entries.iter_mut().zip(&recorded) {
            entry.baseline = Some(tally);
        }
        Gate::new(entries, &recorded, self.policy, self.trials)
    }
}

/// Two and a half times the usual trials of a case, rounded up to a multiple of ten.
fn larger_baseline(baseline: &[Tally]) -> u32 {
    let typical = mean(baseline.iter().map(|tally| f64::from(tally.trials()))).unwrap_or(0.0);
    ((typical * 0.25).ceil() * 10.0) as u32
}

impl Power {
    /// Every entry has a baseline. Each simulated run draws true rates that could lie behind it.
    pub(crate) fn of(entries: &[GatedCase], policy: &Policy, trials: Trials, runs: u32) -> Self {
        let baseline: Vec<Tally> = entries.iter().filter_map(|entry| entry.baseline).collect();
        let simulation = Simulation {
            entries,
            baseline: &baseline,
            policy,
            trials,
            plausible: Plausible::behind(&baseline),
            larger_baseline: larger_baseline(&baseline),
            harms: harms(policy.drop),
        };
        let played: Vec<_> = (0..runs.div_ceil(CHUNK))
            .into_par_iter()
            .flat_map_iter(|index| simulation.play_chunk(index))
            .collect();
        let mut scenarios = Vec::new();
        for (at, harm) in simulation.harms.iter().enumerate() {
            let own: Score = played.iter().map(|run| run[at].own).sum();
            let larger: Score = played.iter().map(|run| run[at].larger).sum();
            scenarios.push(Row {
                scenario: harm.scenario,
                drop: harm.drop,
                red: own.per_run(own.red),
                calls: own.per_run(own.calls as f64),
                rounds: own.per_run(own.rounds),
                red_with_larger_baseline: larger.per_run(larger.red),
            });
        }
        Self {
            version: 1,
            cases: entries.len(),
            runs: played.len() as u32,
            false_alarms: scenarios[0].red,
            larger_baseline: simulation.larger_baseline,
            cost_per_call_usd: None,
            uncovered: Vec::new(),
            weak: Vec::new(),
            scenarios,
        }
    }
}
