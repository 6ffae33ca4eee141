//! Plays the real gate against coin-flip agents whose true pass rates are known.

use fastrand::Rng;

use super::belief::{Curve, Prior, RATES, shift_odds};
use super::{Decision, Gate, GatedCase};
use crate::domain::spec::policy::{Policy, Trials};
use crate::stats::Tally;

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
    /// The rates afterwards, and the cases that were harmed one by one.
    pub fn apply(self, rates: &[f64], drop: f64, rng: &mut Rng) -> (Vec<f64>, Vec<usize>) {
        let count = rates.len();
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by(|&a, &b| rates[a].total_cmp(&rates[b]));
        let solid = rates
            .iter()
            .filter(|&&rate| rate >= 0.9)
            .count()
            .max(5)
            .min(count);
        let mut harmed = order[count - solid..].to_vec();
        rng.shuffle(&mut harmed);
        let (broken, fixed) = match self {
            Self::OneBreaks | Self::OneHalves => (1, 0),
            Self::FiveHalve => (5, 0),
            Self::ThreeFixedThreeBroken => (3, 3.min(count)),
            Self::Masked => (0, count / 5),
            _ => (0, 0),
        };
        harmed.truncate(broken);

        let rest =
            order[fixed..].iter().map(|&case| rates[case]).sum::<f64>() / (count - fixed) as f64;
        let mut after = match self {
            Self::Improved => rates.iter().map(|rate| rate + (1.0 - rate) * 0.3).collect(),
            Self::Scaled | Self::Masked => rates
                .iter()
                .map(|rate| rate * (1.0 - drop / rest).max(0.0))
                .collect(),
            Self::Shifted => shift_odds(rates, &vec![1.0 / count as f64; count], drop),
            _ => rates.to_vec(),
        };
        order[..fixed]
            .iter()
            .for_each(|&case| after[case] = rates[case].max(0.98));
        harmed.iter().for_each(|&case| {
            after[case] = if matches!(self, Self::OneHalves | Self::FiveHalve) {
                rates[case] / 2.0
            } else {
                0.02
            }
        });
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
    play(
        &Gate::new(
            vec![GatedCase::default(); rates.len()],
            &[],
            &Policy::default(),
            trials,
        ),
        rates,
        rng,
    )
    .tallies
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
        let draw = |belief: &Curve| {
            let mut left = rng.f64();
            let point = belief.iter().position(|chance| {
                left -= chance;
                left < 0.0
            });
            RATES[point.unwrap_or(RATES.len() - 1)]
        };
        self.0.iter().map(draw).collect()
    }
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
