//! Changes that a simulated agent can undergo.

use fastrand::Rng;

use super::GatedCase;
use super::belief::shift_odds;

/// Single cases are harmed among those with this rate, or among the best if there are too few.
const SOLID_RATE: f64 = 0.9;
const FLAKY_RATE: f64 = 0.8;
const FIXED_RATE: f64 = 0.98;
const BROKEN_RATE: f64 = 0.02;
/// What is left of the rates in a tag that falls.
const TAG_FACTOR: f64 = 0.7;
/// The share of its failures that an improved case loses.
const IMPROVEMENT: f64 = 0.3;

/// Something that a change may do to a suite.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scenario {
    Unchanged,
    Improved,
    /// Every case loses the share of its failures that gains the suite the drop.
    Gained,
    OneBreaks,
    /// The case that is nearest to passing four trials in five.
    AFlakyOneBreaks,
    OneFallsToAQuarter,
    OneHalves,
    FiveHalve,
    TagFalls,
    Scaled,
    Shifted,
    ThreeFixedThreeBroken,
    /// The worst fifth is fixed while the rest lose the drop, scaled.
    Masked,
}

/// An agent's pass rates after a change.
pub struct Change {
    pub rates: Vec<f64>,
    /// The cases that were harmed one by one.
    pub harmed: Vec<usize>,
    pub tag: Option<String>,
}

fn mean(rates: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = rates.len() as f64;
    rates.sum::<f64>() / count
}

impl Change {
    pub fn none(rates: &[f64]) -> Self {
        Self {
            rates: rates.to_vec(),
            harmed: Vec::new(),
            tag: None,
        }
    }

    pub fn of_all(mut self, to: impl Fn(f64) -> f64) -> Self {
        self.rates
            .iter_mut()
            .for_each(|rate| *rate = to(*rate).clamp(0.0, 1.0));
        self
    }

    /// Worst first.
    fn by_rate(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.rates.len()).collect();
        order.sort_by(|&a, &b| self.rates[a].total_cmp(&self.rates[b]));
        order
    }

    /// Harms `count` solid cases.
    pub fn of_solid(mut self, count: usize, to: impl Fn(f64) -> f64, rng: &mut Rng) -> Self {
        let order = self.by_rate();
        let solid = self
            .rates
            .iter()
            .filter(|&&rate| rate >= SOLID_RATE)
            .count();
        self.harmed = order[order.len().saturating_sub(solid.max(count))..].to_vec();
        rng.shuffle(&mut self.harmed);
        self.harmed.truncate(count);
        for &case in &self.harmed {
            self.rates[case] = to(self.rates[case]);
        }
        self
    }

    /// Harms the case whose rate is nearest to `near`.
    pub fn of_nearest(mut self, near: f64, to: f64) -> Self {
        let distance = |case: &usize| (self.rates[*case] - near).abs();
        self.harmed = (0..self.rates.len())
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .into_iter()
            .collect();
        for &case in &self.harmed {
            self.rates[case] = to;
        }
        self
    }

    /// Harms the cases of one of the tags of `cases`.
    pub fn of_tag(mut self, cases: &[GatedCase], factor: f64, rng: &mut Rng) -> Self {
        let all: Vec<_> = cases.iter().flat_map(|case| &case.tags).collect();
        self.tag = rng.choice(all).cloned();
        for (rate, case) in self.rates.iter_mut().zip(cases) {
            if self.tag.as_ref().is_some_and(|tag| case.tags.contains(tag)) {
                *rate *= factor;
            }
        }
        self
    }

    /// Fixes those of the `count` cases that were the worst in `before`, unless they are harmed.
    fn with_fixes(mut self, before: &[f64], count: usize) -> Self {
        for case in Self::none(before).by_rate().into_iter().take(count) {
            if !self.harmed.contains(&case) {
                self.rates[case] = before[case].max(FIXED_RATE);
            }
        }
        self
    }
}

impl Scenario {
    pub fn apply(self, rates: &[f64], cases: &[GatedCase], drop: f64, rng: &mut Rng) -> Change {
        let same = Change::none(rates);
        let count = rates.len();
        let rate_of_all = mean(rates.iter().copied());
        match self {
            Self::Unchanged => same,
            Self::Improved => same.of_all(|rate| rate + (1.0 - rate) * IMPROVEMENT),
            Self::Gained => same.of_all(|rate| rate + (1.0 - rate) * drop / (1.0 - rate_of_all)),
            Self::OneBreaks => same.of_solid(1, |_| BROKEN_RATE, rng),
            Self::AFlakyOneBreaks => same.of_nearest(FLAKY_RATE, BROKEN_RATE),
            Self::OneFallsToAQuarter => same.of_solid(1, |rate| rate / 4.0, rng),
            Self::OneHalves => same.of_solid(1, |rate| rate / 2.0, rng),
            Self::FiveHalve => same.of_solid(5, |rate| rate / 2.0, rng),
            Self::TagFalls => same.of_tag(cases, TAG_FACTOR, rng),
            Self::Scaled => same.of_all(|rate| rate * (1.0 - drop / rate_of_all)),
            Self::Shifted => {
                Change::none(&shift_odds(rates, &vec![1.0 / count as f64; count], drop))
            }
            Self::ThreeFixedThreeBroken => {
                same.of_solid(3, |_| BROKEN_RATE, rng).with_fixes(rates, 3)
            }
            Self::Masked => {
                let rest = mean(same.by_rate()[count / 5..].iter().map(|&case| rates[case]));
                same.of_all(|rate| rate * (1.0 - drop / rest))
                    .with_fixes(rates, count / 5)
            }
        }
    }
}
