//! What a team's own gate can catch, and at what cost, by playing it against their own baseline.

use fastrand::Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::scenario::Scenario;
use super::simulate::{Plausible, Score, record};
use super::{Gate, GatedCase};
use crate::domain::spec::policy::{Policy, Trials, usual_max_trials};
use crate::stats::{Tally, mean};

/// Runs are played in chunks that share a gate, and so its cached likelihoods.
const CHUNK: u32 = 50;

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub scenario: Scenario,
    pub drop: f64,
    /// The share of runs that go red, and that call the agent better.
    pub red: f64,
    pub better: f64,
    pub calls: f64,
    /// The same with [`Power::more_trials`].
    pub red_with_more_trials: f64,
    pub calls_with_more_trials: f64,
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
    /// A higher `gate.min_trials`, or a higher number of trials where that is fixed.
    pub more_trials: u32,
    #[serde(skip)]
    pub is_fixed: bool,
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

/// Those that the suite has the tags and the room for.
fn harms(entries: &[GatedCase], baseline: &[Tally], drop: f64) -> Vec<Harm> {
    let mut harms: Vec<_> = [
        (Scenario::Unchanged, drop),
        (Scenario::OneBreaks, drop),
        (Scenario::OneFallsToAQuarter, drop),
        (Scenario::OneHalves, drop),
        (Scenario::FiveHalve, drop),
        (Scenario::TagFalls, drop),
        (Scenario::Scaled, drop),
        (Scenario::Scaled, drop / 2.0),
        (Scenario::Shifted, drop),
        (Scenario::Masked, drop),
        (Scenario::Gained, drop),
    ]
    .map(|(scenario, drop)| Harm { scenario, drop })
    .into();
    if entries.iter().all(|entry| entry.tags.is_empty()) {
        harms.retain(|harm| harm.scenario != Scenario::TagFalls);
    }
    if mean(baseline.iter().map(|tally| tally.rate())) > Some(1.0 - drop) {
        harms.retain(|harm| harm.scenario != Scenario::Gained);
    }
    harms
}

/// One harm in one run: as things are, with more trials, and against a larger baseline.
#[derive(Clone, Copy, Default)]
struct Scores {
    own: Score,
    more: Score,
    larger: Score,
}

struct Simulation<'a> {
    entries: &'a [GatedCase],
    baseline: &'a [Tally],
    policy: &'a Policy,
    trials: Trials,
    plausible: Plausible,
    more_trials: u32,
    larger_baseline: u32,
    harms: Vec<Harm>,
}

impl Simulation<'_> {
    fn play_chunk(&self, index: u32) -> Vec<Vec<Scores>> {
        let mut rng = Rng::with_seed(index.into());
        let gate = Gate::new(
            self.entries.to_vec(),
            self.baseline,
            self.policy,
            self.trials,
        );
        let more = self.gate_with_more_trials();
        (0..CHUNK)
            .map(|run| self.play_run(run, &gate, &more, &mut rng))
            .collect()
    }

    fn play_run(&self, run: u32, gate: &Gate, more: &Gate, rng: &mut Rng) -> Vec<Scores> {
        let rates = self.plausible.draw(rng);
        // The other two gates take turns, since they cost more to play.
        let larger = run.is_multiple_of(2).then(|| self.larger_gate(&rates, rng));
        let mut played = Vec::new();
        for &Harm { scenario, drop } in &self.harms {
            let change = scenario.apply(&rates, self.entries, drop, rng);
            let mut scores = Scores {
                own: Score::play(gate, &change, rng),
                ..Scores::default()
            };
            match &larger {
                Some(larger) => scores.larger = Score::play(larger, &change, rng),
                None => scores.more = Score::play(more, &change, rng),
            }
            played.push(scores);
        }
        played
    }

    fn gate_with_more_trials(&self) -> Gate {
        let mut policy = self.policy.clone();
        let mut trials = self.trials;
        if let Trials::Exactly(count) = &mut trials {
            *count = self.more_trials;
        } else {
            policy.min_trials = self.more_trials;
            policy.max_trials = policy.max_trials.max(usual_max_trials(self.more_trials));
        }
        Gate::new(self.entries.to_vec(), self.baseline, &policy, trials)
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

/// Twice what a solid case gets now.
fn more_trials(policy: &Policy, trials: Trials) -> u32 {
    match trials {
        Trials::Exactly(count) => 2 * count,
        Trials::Auto | Trials::Recording => 2 * policy.min_trials.max(2),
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
            more_trials: more_trials(policy, trials),
            harms: harms(entries, &baseline, policy.drop_for(entries.len())),
        };
        let played: Vec<_> = (0..runs.div_ceil(CHUNK))
            .into_par_iter()
            .flat_map_iter(|index| simulation.play_chunk(index))
            .collect();
        let mut scenarios = Vec::new();
        for (at, harm) in simulation.harms.iter().enumerate() {
            let own: Score = played.iter().map(|run| run[at].own).sum();
            let more: Score = played.iter().map(|run| run[at].more).sum();
            let larger: Score = played.iter().map(|run| run[at].larger).sum();
            scenarios.push(Row {
                scenario: harm.scenario,
                drop: harm.drop,
                red: own.per_run(own.red),
                calls: own.per_run(own.calls as f64),
                better: own.per_run(own.better),
                red_with_more_trials: more.per_run(more.red),
                calls_with_more_trials: more.per_run(more.calls as f64),
                red_with_larger_baseline: larger.per_run(larger.red),
            });
        }
        Self {
            version: 1,
            cases: entries.len(),
            runs: played.len() as u32,
            false_alarms: scenarios[0].red,
            larger_baseline: simulation.larger_baseline,
            more_trials: simulation.more_trials,
            is_fixed: matches!(trials, Trials::Exactly(_)),
            cost_per_call_usd: None,
            uncovered: Vec::new(),
            weak: Vec::new(),
            scenarios,
        }
    }
}
