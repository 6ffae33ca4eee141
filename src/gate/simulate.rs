//! Plays the real gate against coin-flip agents whose true pass rates are known.

use fastrand::Rng;

use super::belief::{Curve, Prior, RATES, shift_odds};
use super::{Decision, Gate, GatedCase};
use crate::domain::spec::policy::{Policy, Trials};
use crate::stats::Tally;

/// Single cases are harmed among those with this rate, or among the best few if there are too few.
const SOLID_RATE: f64 = 0.9;
const FEWEST_SOLID: usize = 5;
const FIXED_RATE: f64 = 0.98;
const BROKEN_RATE: f64 = 0.02;
/// The share of its failures that an improved case loses.
const IMPROVEMENT: f64 = 0.3;

/// Something that a change may do to a suite.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scenario {
    Unchanged,
    Improved,
    OneBreaks,
    OneHalves,
    FiveHalve,
    Scaled,
    Shifted,
    ThreeFixedThreeBroken,
    /// The worst fifth is fixed while the rest lose the drop, scaled.
    Masked,
}

impl Scenario {
    fn harmed_cases(self) -> usize {
        match self {
            Self::OneBreaks | Self::OneHalves => 1,
            Self::ThreeFixedThreeBroken => 3,
            Self::FiveHalve => 5,
            Self::Unchanged | Self::Improved | Self::Scaled | Self::Shifted | Self::Masked => 0,
        }
    }

    fn fixed_cases(self, count: usize) -> usize {
        match self {
            Self::ThreeFixedThreeBroken => 3.min(count),
            Self::Masked => count / 5,
            Self::Unchanged
            | Self::Improved
            | Self::OneBreaks
            | Self::OneHalves
            | Self::FiveHalve
            | Self::Scaled
            | Self::Shifted => 0,
        }
    }

    /// The rates afterwards, and the cases that were harmed one by one.
    pub fn apply(self, rates: &[f64], drop: f64, rng: &mut Rng) -> (Vec<f64>, Vec<usize>) {
        let count = rates.len();
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by(|&a, &b| rates[a].total_cmp(&rates[b]));
        let solid = rates
            .iter()
            .filter(|&&rate| rate >= SOLID_RATE)
            .count()
            .max(FEWEST_SOLID)
            .min(count);
        let mut harmed = order[count - solid..].to_vec();
        rng.shuffle(&mut harmed);
        harmed.truncate(self.harmed_cases());
        let fixed = self.fixed_cases(count);

        let rest =
            order[fixed..].iter().map(|&case| rates[case]).sum::<f64>() / (count - fixed) as f64;
        let mut after = match self {
            Self::Improved => rates
                .iter()
                .map(|rate| rate + (1.0 - rate) * IMPROVEMENT)
                .collect(),
            Self::Scaled | Self::Masked => rates
                .iter()
                .map(|rate| rate * (1.0 - drop / rest).max(0.0))
                .collect(),
            Self::Shifted => shift_odds(rates, &vec![1.0 / count as f64; count], drop),
            Self::Unchanged
            | Self::OneBreaks
            | Self::OneHalves
            | Self::FiveHalve
            | Self::ThreeFixedThreeBroken => rates.to_vec(),
        };
        for &case in &order[..fixed] {
            after[case] = rates[case].max(FIXED_RATE);
        }
        let halves = matches!(self, Self::OneHalves | Self::FiveHalve);
        for &case in &harmed {
            after[case] = if halves {
                rates[case] / 2.0
            } else {
                BROKEN_RATE
            };
        }
        (after, harmed)
    }
}

pub fn flip(rate: f64, trials: u32, rng: &mut Rng) -> Tally {
    (0..trials).map(|_| rng.f64() < rate).collect()
}

pub struct Played {
    pub tallies: Vec<Tally>,
    pub rounds: u32,
}

/// One whole run, round by round.
pub fn play(gate: &Gate, rates: &[f64], rng: &mut Rng) -> Played {
    let mut tallies = vec![Tally::default(); rates.len()];
    let mut rounds = 0;
    loop {
        let wanted = gate.wanted(&tallies, rounds);
        if wanted
            .iter()
            .zip(&tallies)
            .all(|(&wanted, tally)| wanted == tally.trials())
        {
            return Played { tallies, rounds };
        }
        for ((tally, wanted), &rate) in tallies.iter_mut().zip(wanted).zip(rates) {
            *tally = *tally + flip(rate, wanted - tally.trials(), rng);
        }
        rounds += 1;
    }
}

/// What `baseline record` would store.
pub fn record(rates: &[f64], trials: Trials, rng: &mut Rng) -> Vec<Tally> {
    let entries = vec![GatedCase::default(); rates.len()];
    let gate = Gate::new(entries, &[], &Policy::default(), trials);
    play(&gate, rates, rng).tallies
}

/// A gate over plain cases: all covered, none critical.
pub fn gate_for(baseline: &[Tally], policy: &Policy, trials: Trials) -> Gate {
    let entries = baseline
        .iter()
        .map(|&tally| GatedCase {
            baseline: Some(tally),
            ..GatedCase::default()
        })
        .collect();
    Gate::new(entries, baseline, policy, trials)
}

/// The true rates that could lie behind a baseline.
pub(crate) struct Plausible(Vec<Curve>);

impl Plausible {
    pub(crate) fn behind(baseline: &[Tally]) -> Self {
        let prior = Prior::fit(baseline);
        Self(baseline.iter().map(|&tally| prior.belief(tally)).collect())
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> Vec<f64> {
        self.0.iter().map(|belief| draw_rate(belief, rng)).collect()
    }
}

fn draw_rate(belief: &Curve, rng: &mut Rng) -> f64 {
    let mut left = rng.f64();
    for (chance, &rate) in belief.iter().zip(RATES.iter()) {
        left -= chance;
        if left < 0.0 {
            return rate;
        }
    }
    RATES[RATES.len() - 1]
}

/// Sums over simulated runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub runs: u32,
    pub red: u32,
    /// Red runs that named every harmed case and no other.
    pub named: u32,
    pub calls: u64,
    pub rounds: u32,
    pub most_rounds: u32,
}

impl Score {
    pub fn of(played: &Played, decision: &Decision, harmed: &[usize]) -> Self {
        let right = decision
            .assessments
            .iter()
            .enumerate()
            .all(|(case, assessment)| assessment.regressed == harmed.contains(&case));
        Self {
            runs: 1,
            red: decision.is_red().into(),
            named: (decision.is_red() && right).into(),
            calls: played
                .tallies
                .iter()
                .map(|tally| u64::from(tally.trials()))
                .sum(),
            rounds: played.rounds,
            most_rounds: played.rounds,
        }
    }

    /// Applies `scenario` to `rates` and plays one run.
    pub fn play(gate: &Gate, rates: &[f64], scenario: Scenario, drop: f64, rng: &mut Rng) -> Self {
        let (after, harmed) = scenario.apply(rates, drop, rng);
        let played = play(gate, &after, rng);
        Self::of(&played, &gate.decide(&played.tallies), &harmed)
    }

    pub fn per_run(self, sum: impl Into<f64>) -> f64 {
        sum.into() / f64::from(self.runs)
    }
}

impl std::iter::Sum for Score {
    fn sum<I: Iterator<Item = Self>>(scores: I) -> Self {
        scores.fold(Self::default(), |a, b| Self {
            runs: a.runs + b.runs,
            red: a.red + b.red,
            named: a.named + b.named,
            calls: a.calls + b.calls,
            rounds: a.rounds + b.rounds,
            most_rounds: a.most_rounds.max(b.most_rounds),
        })
    }
}
