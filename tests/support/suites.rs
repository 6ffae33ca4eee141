//! The kinds of suite that the gate is measured on, shared by `tests/simulation.rs` and `benches/`.

#![allow(dead_code, reason = "each crate uses its own part of this")]

use agent_eval::internals::{
    Change, FITTED, Gate, GatedCase, Policy, Scenario, Score, Tally, Trials, Weights, plain_cases,
    play_timed, record,
};
use fastrand::Rng;
use rayon::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Each rate, with the share of cases that have it.
    Mixed(&'static [(f64, f64)]),
    /// With both parameters below one, most cases are solid or hopeless.
    Beta(f64, f64),
    /// Every case has this rate.
    Alike(f64),
}

/// Mostly solid cases.
pub const MATURE: Kind = Kind::Mixed(&[(0.995, 0.6), (0.95, 0.2), (0.8, 0.12), (0.5, 0.08)]);
/// Fitted to tau-bench's published results.
pub const RETAIL: Kind = Kind::Beta(0.83, 0.37);
pub const AIRLINE: Kind = Kind::Beta(0.64, 0.86);
/// The suites that figures are reported on. The gate's numbers are fitted on others.
pub const REALISTIC: [(&str, Kind); 3] =
    [("mature", MATURE), ("retail", RETAIL), ("airline", AIRLINE)];

/// Jöhnk's method, which suits small parameters.
fn beta(a: f64, b: f64, rng: &mut Rng) -> f64 {
    loop {
        let x = rng.f64().powf(1.0 / a);
        let sum = x + rng.f64().powf(1.0 / b);
        if sum <= 1.0 && sum > 0.0 {
            return x / sum;
        }
    }
}

impl Kind {
    fn rate(self, rng: &mut Rng) -> f64 {
        match self {
            Self::Mixed(parts) => {
                let mut left = rng.f64();
                let part = parts.iter().find(|(_, share)| {
                    left -= share;
                    left < 0.0
                });
                part.unwrap_or(&parts[0]).0
            }
            Self::Beta(a, b) => beta(a, b, rng),
            Self::Alike(rate) => rate,
        }
    }

    pub fn rates(self, cases: usize, rng: &mut Rng) -> Vec<f64> {
        (0..cases).map(|_| self.rate(rng)).collect()
    }
}

pub fn seeded(run: u32) -> Rng {
    Rng::with_seed(agent_eval::internals::hash::number(&run.to_le_bytes()))
}

/// By the Box-Muller transform.
pub fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// A lognormal time with σ 0.8 and a mean of 1.
pub fn trial_time(rng: &mut Rng) -> f64 {
    (0.8 * normal(rng) - 0.32).exp()
}

#[derive(Clone)]
pub struct Cell {
    pub kind: Kind,
    pub cases: usize,
    pub tag_size: Option<usize>,
    pub baseline: Trials,
    pub trials: Trials,
    pub policy: Policy,
    pub weights: Weights,
    pub first_seed: u32,
}

/// One suite with its baseline.
pub struct Drawn {
    pub rates: Vec<f64>,
    pub baseline: Vec<Tally>,
    pub cases: Vec<GatedCase>,
    pub gate: Gate,
}

impl Drawn {
    pub fn after(&self, scenario: Scenario, rng: &mut Rng) -> Change {
        scenario.apply(&self.rates, &self.cases, self.gate.drop, rng)
    }

    pub fn score(&self, scenario: Scenario, rng: &mut Rng) -> Score {
        Score::play(&self.gate, &self.after(scenario, rng), rng)
    }
}

impl Cell {
    /// At default settings, with a tag for every ten cases.
    pub fn usual(kind: Kind, cases: usize) -> Self {
        Self {
            kind,
            cases,
            tag_size: Some(10),
            baseline: Trials::Recording,
            trials: Trials::Auto,
            policy: Policy::default(),
            weights: FITTED,
            first_seed: 1 << 20,
        }
    }

    pub fn draw(&self, rng: &mut Rng) -> Drawn {
        let rates = self.kind.rates(self.cases, rng);
        let baseline = record(&rates, self.baseline, rng);
        let cases = plain_cases(&baseline, self.tag_size);
        let gate = Gate::with_weights(
            cases.clone(),
            &baseline,
            &self.policy,
            self.trials,
            self.weights.clone(),
        );
        Drawn {
            rates,
            baseline,
            cases,
            gate,
        }
    }

    /// What `measure` gives for each of `runs` new suites and baselines.
    pub fn each<T: Send>(
        &self,
        runs: u32,
        measure: impl Fn(&Drawn, &mut Rng) -> T + Sync,
    ) -> Vec<T> {
        let seeds = (self.first_seed..self.first_seed + runs).into_par_iter();
        seeds
            .map(seeded)
            .map(|mut rng| measure(&self.draw(&mut rng), &mut rng))
            .collect()
    }

    pub fn play(&self, scenario: Scenario, runs: u32) -> Score {
        self.each(runs, |suite, rng| suite.score(scenario, rng))
            .into_iter()
            .sum()
    }

    /// Only suites with room for the gain are counted.
    pub fn play_gain(&self, runs: u32) -> Score {
        let scores = self.each(runs, |suite, rng| {
            let room = suite.rates.iter().map(|rate| 1.0 - rate).sum::<f64>() / self.cases as f64;
            (room >= suite.gate.drop).then(|| suite.score(Scenario::Gained, rng))
        });
        scores.into_iter().flatten().sum()
    }

    /// How long an unchanged agent's run takes at 16 trials at once, in mean trial times.
    pub fn wall_time(&self, runs: u32) -> f64 {
        let times = self.each(runs, |suite, rng| {
            let mut clock = rng.fork();
            play_timed(&suite.gate, &suite.rates, 16, rng, |_| {
                trial_time(&mut clock)
            })
            .1
        });
        times.iter().sum::<f64>() / f64::from(runs)
    }
}
