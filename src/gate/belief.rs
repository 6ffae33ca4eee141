//! What a baseline says about each case's true pass rate.
//!
//! The baseline is a sample, not the truth. A prior fitted to the whole suite makes 10/10 mean a lot
//! among solid cases and less among flaky ones.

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
/// A fitted prior is never quite that sharp. In such a suite it takes lucky cases for solid ones, and
/// their return to the mean for harm.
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
        baseline
            .iter()
            .for_each(|&tally| *groups.entry(tally).or_default() += 1.0);
        let groups: Vec<_> = groups
            .into_iter()
            .map(|(tally, cases)| (likelihood(&RATES, tally), cases))
            .collect();
        let cases = baseline.len() as f64;
        // Three imaginary cases of any rate keep every rate possible.
        let flat = 3.0;
        let mut prior = [1.0 / POINTS as f64; POINTS];
        for _ in 0..(0.6 * cases).clamp(3.0, 500.0) as u32 {
            let mut pull = [0.0; POINTS];
            for (fit, count) in &groups {
                let scale = count / dot(fit, &prior);
                pull.iter_mut()
                    .zip(fit)
                    .for_each(|(pull, fit)| *pull += scale * fit);
            }
            prior = std::array::from_fn(|i| {
                (prior[i] * pull[i] + flat / POINTS as f64) / (cases + flat)
            });
        }
        let pooled = baseline
            .iter()
            .fold(Tally::default(), |sum, &tally| sum + capped(tally));
        let fitted: f64 = groups
            .iter()
            .map(|(fit, count)| count * dot(fit, &prior).ln())
            .sum();
        // The prior was fitted to this very baseline, so the rival is given a head start.
        let standing = (SharedRate::log_chance(pooled) - fitted + 3.0).min(0.0);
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

/// Moves every rate by the same log-odds, so that their weighted mean falls by `drop`.
pub(crate) fn shift_odds(rates: &[f64], weights: &[f64], drop: f64) -> Vec<f64> {
    let shift = |rate: f64, odds: f64| {
        let rate = rate.clamp(1e-4, 1.0 - 1e-4);
        rate * odds / (rate * odds + 1.0 - rate)
    };
    let mean = |odds: f64| {
        rates
            .iter()
            .zip(weights)
            .map(|(&rate, weight)| weight * shift(rate, odds))
            .sum::<f64>()
    };
    let target = mean(1.0) - drop;
    let mut low = -30.0f64;
    let mut high = 0.0;
    for _ in 0..24 {
        let middle = (low + high) / 2.0;
        *(if mean(middle.exp()) < target {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    rates.iter().map(|&rate| shift(rate, low.exp())).collect()
}
