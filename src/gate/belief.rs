//! What a baseline says about each case's true pass rate.
//!
//! The baseline is a sample, not the truth. A prior fitted to the whole suite makes 10/10 mean a
//! lot among solid cases and less among flaky ones.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use statrs::function::beta::ln_beta;

use crate::stats::Tally;

pub(crate) const POINTS: usize = 48;

/// One number for each pass rate in [`RATES`].
pub(crate) type Curve = [f64; POINTS];

/// Evenly spaced in arcsine, where sampling error is the same at every rate.
pub(crate) static RATES: LazyLock<Curve> = LazyLock::new(|| {
    std::array::from_fn(|i| {
        ((i + 1) as f64 / (POINTS + 1) as f64 * std::f64::consts::FRAC_PI_2)
            .sin()
            .powi(2)
    })
});

/// More trials than this would outrun the grid, so they count as this many at the same rate.
const MOST_TRIALS: u32 = 200;

/// Imaginary cases of any rate, which keep every rate possible.
const FLAT_CASES: f64 = 3.0;
const FITTING_STEPS_PER_CASE: f64 = 0.6;
const FEWEST_FITTING_STEPS: f64 = 3.0;
const MOST_FITTING_STEPS: f64 = 500.0;
/// In log odds. The prior is fitted to the very baseline that it is scored on, and the rival is
/// not.
const RIVAL_HEAD_START: f64 = 3.0;

/// Rates of exactly 0 and 1 have no log-odds to move.
const EDGE: f64 = 1e-4;
const LOWEST_LOG_ODDS: f64 = -30.0;
const BISECTIONS: u32 = 24;

pub(crate) fn capped(tally: Tally) -> Tally {
    let trials = tally.trials().min(MOST_TRIALS);
    let passed = (tally.rate() * f64::from(trials)).round() as u32;
    Tally::new(passed, trials - passed)
}

/// The chance of `tally`, up to a constant, at each of `rates`.
pub(crate) fn likelihood(rates: &Curve, tally: Tally) -> Curve {
    let Tally { passed, failed } = capped(tally);
    rates.map(|rate| rate.powi(passed as i32) * (1.0 - rate).powi(failed as i32))
}

/// The rival view that every case has one and the same pass rate.
///
/// A fitted prior is never quite that sharp. In such a suite it takes lucky cases for solid ones,
/// and their return to the mean for harm.
#[derive(Clone, Copy)]
pub(crate) struct SharedRate {
    baseline: Tally,
    /// The log of how well this view fits the baseline, at most 0.
    standing: f64,
}

impl SharedRate {
    /// With Jeffreys' prior on the shared rate.
    fn log_chance(tally: Tally) -> f64 {
        ln_beta(f64::from(tally.passed) + 0.5, f64::from(tally.failed) + 0.5)
            - std::f64::consts::PI.ln()
    }

    /// The log chance of new trials, on the scale of [`likelihood`].
    pub(crate) fn explains(self, now: Tally) -> f64 {
        self.standing + Self::log_chance(self.baseline + now) - Self::log_chance(self.baseline)
    }
}

pub(crate) fn dot(a: &Curve, b: &Curve) -> f64 {
    // Four sums side by side let the compiler use vector instructions.
    let mut lanes = [0.0; 4];
    for (a, b) in a.chunks_exact(4).zip(b.chunks_exact(4)) {
        (0..4).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum()
}

pub(crate) fn product(a: &Curve, b: &Curve) -> Curve {
    std::array::from_fn(|i| a[i] * b[i])
}

/// How pass rates are spread over a suite.
pub(crate) struct Prior {
    rates: Curve,
    pub rival: SharedRate,
}

impl Prior {
    /// Fits by expectation maximisation from a flat start. Stopping early is the smoothing: a small
    /// suite gets few steps and so a cautious prior, and a large one earns a sharp prior.
    pub(crate) fn fit(baseline: &[Tally]) -> Self {
        let mut groups = BTreeMap::<Tally, f64>::new();
        for &tally in baseline {
            *groups.entry(tally).or_default() += 1.0;
        }
        let groups: Vec<_> = groups
            .into_iter()
            .map(|(tally, cases)| (likelihood(&RATES, tally), cases))
            .collect();
        let cases = baseline.len() as f64;
        let steps =
            (FITTING_STEPS_PER_CASE * cases).clamp(FEWEST_FITTING_STEPS, MOST_FITTING_STEPS);
        let mut prior = [1.0 / POINTS as f64; POINTS];
        for _ in 0..steps as u32 {
            let mut pull = [0.0; POINTS];
            for (fit, count) in &groups {
                let scale = count / dot(fit, &prior);
                for (pull, fit) in pull.iter_mut().zip(fit) {
                    *pull += scale * fit;
                }
            }
            prior = std::array::from_fn(|i| {
                (prior[i] * pull[i] + FLAT_CASES / POINTS as f64) / (cases + FLAT_CASES)
            });
        }
        let pooled = baseline
            .iter()
            .fold(Tally::default(), |sum, &tally| sum + capped(tally));
        let fitted: f64 = groups
            .iter()
            .map(|(fit, count)| count * dot(fit, &prior).ln())
            .sum();
        let standing = (SharedRate::log_chance(pooled) - fitted + RIVAL_HEAD_START).min(0.0);
        Self {
            rates: prior,
            rival: SharedRate {
                baseline: pooled,
                standing,
            },
        }
    }

    pub(crate) fn belief(&self, baseline: Tally) -> Curve {
        let joint = product(&self.rates, &likelihood(&RATES, baseline));
        let total: f64 = joint.iter().sum();
        joint.map(|chance| chance / total)
    }
}

fn shift(rate: f64, odds: f64) -> f64 {
    let rate = rate.clamp(EDGE, 1.0 - EDGE);
    rate * odds / (rate * odds + 1.0 - rate)
}

fn shifted_mean(rates: &[f64], weights: &[f64], odds: f64) -> f64 {
    let cases = rates.iter().zip(weights);
    cases
        .map(|(&rate, weight)| weight * shift(rate, odds))
        .sum()
}

/// Moves every rate by the same log-odds, so that their weighted mean falls by `drop`.
pub(crate) fn shift_odds(rates: &[f64], weights: &[f64], drop: f64) -> Vec<f64> {
    let target = shifted_mean(rates, weights, 1.0) - drop;
    let mut low = LOWEST_LOG_ODDS;
    let mut high = 0.0;
    for _ in 0..BISECTIONS {
        let middle = (low + high) / 2.0;
        if shifted_mean(rates, weights, middle.exp()) < target {
            low = middle;
        } else {
            high = middle;
        }
    }
    rates.iter().map(|&rate| shift(rate, low.exp())).collect()
}
