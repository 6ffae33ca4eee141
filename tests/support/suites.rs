//! The kinds of suite that the gate is measured on, shared by `tests/simulation.rs` and
//! `benches/gate.rs`.

use agent_eval::internals::{Policy, Scenario, Score, Trials, gate_for, record};
use fastrand::Rng;
use rayon::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Mostly solid cases.
    Mature,
    /// Beta distributions fitted to tau-bench's published results.
    Retail,
    Airline,
    /// Every case has this rate.
    Alike(f64),
}

pub const REALISTIC: [Kind; 3] = [Kind::Mature, Kind::Retail, Kind::Airline];

/// Jöhnk's method, which suits parameters below one.
fn beta(a: f64, b: f64, rng: &mut Rng) -> f64 {
    let pairs = std::iter::repeat_with(|| (rng.f64().powf(1.0 / a), rng.f64().powf(1.0 / b)));
    pairs
        .filter(|(x, y)| x + y <= 1.0 && x + y > 0.0)
        .map(|(x, y)| x / (x + y))
        .next()
        .unwrap()
}

impl Kind {
    pub fn rates(self, cases: usize, rng: &mut Rng) -> Vec<f64> {
        let mut rate = || match self {
            Self::Mature => match rng.f64() {
                ..0.6 => 0.995,
                ..0.8 => 0.95,
                ..0.92 => 0.8,
                _ => 0.5,
            },
            Self::Retail => beta(0.83, 0.37, rng),
            Self::Airline => beta(0.64, 0.86, rng),
            Self::Alike(rate) => rate,
        };
        (0..cases).map(|_| rate()).collect()
    }
}

pub fn seeded(run: u32) -> Rng {
    Rng::with_seed(agent_eval::internals::hash::number(&run.to_le_bytes()))
}

pub struct Cell {
    pub kind: Kind,
    pub cases: usize,
    pub baseline: Trials,
    pub trials: Trials,
}

impl Cell {
    pub fn usual(kind: Kind) -> Self {
        Self {
            kind,
            cases: 50,
            baseline: Trials::Recording,
            trials: Trials::Auto,
        }
    }

    /// Each run draws a new suite and a new baseline, and is then played `repeats` times.
    pub fn each(&self, scenario: Scenario, runs: u32, repeats: u32) -> Vec<Score> {
        let play = |run| {
            let mut rng = seeded(run);
            let policy = Policy::default();
            let rates = self.kind.rates(self.cases, &mut rng);
            let gate = gate_for(
                &record(&rates, self.baseline, &mut rng),
                &policy,
                self.trials,
            );
            (0..repeats)
                .map(|_| Score::play(&gate, &rates, scenario, policy.drop, &mut rng))
                .sum()
        };
        (0..runs).into_par_iter().map(play).collect()
    }

    pub fn play(&self, scenario: Scenario, runs: u32) -> Score {
        self.each(scenario, runs, 1).into_iter().sum()
    }
}
