//! Weighs new trials under "unchanged" against a mixture of harms.
//!
//! The ratio of the two is a martingale under the fitted prior, so it may be read at any time,
//! however the trials were chosen. `docs/gate.md` has the method and what is proved about it.

use super::belief::{Prior, SharedRate};
use super::effect::Effect::{
    self, Dented, Fixed, Halved, Lifted, Raised, Scaled, ScaledFurther, Shifted,
};
use super::fit::{Fit, Fitter};
use super::log_product::{LogProduct, bounded_exp};
use super::weights::Weights;
use crate::stats::Tally;

/// How many cases the harm "some got worse" expects, and at most what share of a small suite.
const A_FEW: f64 = 4.5;
const A_FEW_AT_MOST: f64 = 0.15;
const MOST_CHANCE_AMONG_A_FEW: f64 = 0.5;
/// The weight of a broad fall that is well past the drop worth catching. It needs little.
const FURTHER: f64 = 0.03;
/// The share of cases that a change with fixes is expected to fix.
const FIXED_SHARE: f64 = 0.2;
const MOST_FIXABLE: f64 = 0.75;
/// Harm to a tag, and a gain, are mixtures of these.
const TAG_HARMS: [(Effect, f64); 2] = [(Dented, 0.85), (Halved, 0.15)];
const GAINS: [(Effect, f64); 2] = [(Raised, 0.5), (Lifted, 0.5)];

/// One number for each harm.
#[derive(Clone, Default)]
pub(crate) struct Harms {
    pub one: f64,
    pub some: f64,
    pub scaled: f64,
    pub shifted: f64,
    pub further: f64,
    pub tags: Vec<f64>,
}

impl Harms {
    fn combine(&self, other: &Self, of: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            one: of(self.one, other.one),
            some: of(self.some, other.some),
            scaled: of(self.scaled, other.scaled),
            shifted: of(self.shifted, other.shifted),
            further: of(self.further, other.further),
            tags: self
                .tags
                .iter()
                .zip(&other.tags)
                .map(|(&a, &b)| of(a, b))
                .collect(),
        }
    }

    fn sum(&self) -> f64 {
        self.one
            + self.some
            + self.scaled
            + self.shifted
            + self.further
            + self.tags.iter().sum::<f64>()
    }

    /// Each harm's share of the mixture. They sum to one, which is all that the bound needs.
    fn shares(weights: &Weights, tags: usize) -> Self {
        let each = Self {
            one: 1.0,
            some: weights.some,
            scaled: weights.scaled,
            shifted: weights.shifted,
            further: FURTHER,
            tags: vec![weights.tag / tags as f64; tags],
        };
        let sum = each.sum();
        each.combine(&each, |weight, _| weight / sum)
    }
}

pub(crate) struct Weight {
    /// The odds for "worse", over all harms.
    pub total: f64,
    /// The part of that which is not owed to one case alone.
    pub broad: f64,
    /// How much better each harm explains the trials than no harm does, with or without fixed cases
    /// beside it.
    pub harms: Harms,
    /// The odds for "better".
    pub gain: f64,
}

pub(crate) struct Odds {
    pub fitter: Fitter,
    /// The cases of each tag that is weighed.
    pub tags: Vec<Vec<usize>>,
    pub shares: Harms,
    /// Each case's chance of being the one that is harmed. Solid cases have the most to lose.
    pub exposure: Vec<f64>,
    /// Each case's chance of being fixed, in a change that fixes some.
    pub fixable: Vec<f64>,
    with_fixes: f64,
    rival: SharedRate,
}

fn normalised(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let values: Vec<f64> = values.collect();
    let sum: f64 = values.iter().sum();
    values.into_iter().map(|value| value / sum).collect()
}

/// The odds that one of `effects`, each with its share, befell all of `cases`.
fn together(
    effects: [(Effect, f64); 2],
    cases: impl Iterator<Item = usize> + Clone,
    ratio: impl Fn(usize, Effect) -> f64,
) -> f64 {
    let mut odds = 0.0;
    for (effect, share) in effects {
        let product: LogProduct = cases.clone().map(|case| ratio(case, effect)).collect();
        odds += share * bounded_exp(product.ln());
    }
    odds
}

/// The odds that `cases` fell as the cases of a tag do.
pub(crate) fn of_tag(cases: &[usize], fits: &[Fit]) -> f64 {
    together(TAG_HARMS, cases.iter().copied(), |case, effect| {
        fits[case].ratio(effect)
    })
}

/// The cases' fits, given that each was fixed with some chance.
struct Given<'a> {
    fits: &'a [Fit],
    /// Empty if none was.
    fixable: &'a [f64],
}

impl Given<'_> {
    /// A fixed case is out of any harm's reach.
    fn blend(&self, case: usize, ratio: f64) -> f64 {
        match self.fixable.get(case) {
            Some(fixable) => (1.0 - fixable) * ratio + fixable * self.fits[case].ratio(Fixed),
            None => ratio,
        }
    }

    fn relative(&self, case: usize, ratio: f64) -> f64 {
        self.blend(case, ratio) / self.blend(case, 1.0)
    }

    /// The odds that each case had the harm with this `ratio`.
    fn all(&self, ratio: impl Fn(usize, &Fit) -> f64) -> f64 {
        let each = self.fits.iter().enumerate();
        let product: LogProduct = each
            .map(|(case, fit)| self.relative(case, ratio(case, fit)))
            .collect();
        bounded_exp(product.ln())
    }

    /// The log of how much better the fixes explain the trials than no change does.
    fn log_weight(&self) -> f64 {
        let product: LogProduct = (0..self.fits.len())
            .map(|case| self.blend(case, 1.0))
            .collect();
        product.ln()
    }
}

impl Odds {
    pub(crate) fn new(
        prior: &Prior,
        baseline: &[Tally],
        tags: Vec<Vec<usize>>,
        drop: f64,
        weights: &Weights,
    ) -> Self {
        let fitter = Fitter::new(prior, baseline, drop, weights);
        let expected = || fitter.expected.iter();
        let fixed = baseline.len() as f64 * FIXED_SHARE;
        Self {
            exposure: normalised(expected().map(|rate| rate.powf(weights.exposure_power))),
            fixable: normalised(expected().map(|rate| (1.0 - rate).powi(2)))
                .into_iter()
                .map(|share| (share * fixed).min(MOST_FIXABLE))
                .collect(),
            shares: Harms::shares(weights, tags.len()),
            with_fixes: weights.with_fixes / (1.0 + weights.with_fixes),
            rival: prior.rival,
            fitter,
            tags,
        }
    }

    fn harms(&self, given: &Given) -> Harms {
        let fits = given.fits;
        let few = A_FEW.min(fits.len() as f64 * A_FEW_AT_MOST);
        let alone = fits.iter().enumerate();
        let tags = self.tags.iter().map(|cases| {
            together(TAG_HARMS, cases.iter().copied(), |case, effect| {
                given.relative(case, fits[case].ratio(effect))
            })
        });
        Harms {
            one: alone
                .map(|(case, fit)| self.exposure[case] * given.relative(case, fit.harmed))
                .sum(),
            some: given.all(|case, fit| {
                let chance = (few * self.exposure[case]).min(MOST_CHANCE_AMONG_A_FEW);
                1.0 - chance + chance * fit.harmed
            }),
            scaled: given.all(|_, fit| fit.ratio(Scaled)),
            shifted: given.all(|_, fit| fit.ratio(Shifted)),
            further: given.all(|_, fit| fit.ratio(ScaledFurther)),
            tags: tags.collect(),
        }
    }

    /// Fixed cases must not hide harm to the rest, nor pass for harm themselves. So each harm is
    /// weighed with and without them, against the best of "unchanged", "some were fixed" and
    /// "unchanged, and all cases are alike".
    pub(crate) fn weigh(&self, fits: &[Fit]) -> Weight {
        let with_fixes = Given {
            fits,
            fixable: &self.fixable,
        };
        let fixes = with_fixes.log_weight();
        let plain = self.harms(&Given { fits, fixable: &[] });
        let masked = self.harms(&with_fixes);
        let plain_share = bounded_exp(-fixes.max(0.0));
        let masked_share = bounded_exp(fixes.min(0.0));

        let pooled = fits
            .iter()
            .fold(Tally::default(), |sum, fit| sum + fit.tally);
        let unchanged: f64 = fits.iter().map(|fit| fit.unchanged).sum();
        let alike = self.rival.explains(pooled) - unchanged;
        let handicap = bounded_exp((alike - fixes.max(0.0)).max(0.0));
        let mut parts = plain
            .combine(&masked, |plain, masked| {
                (1.0 - self.with_fixes) * plain_share * plain
                    + self.with_fixes * masked_share * masked
            })
            .combine(&self.shares, |odds, share| share * odds / handicap);
        let total = parts.sum();
        parts.one = 0.0;
        let gain = together(GAINS, 0..fits.len(), |case, effect| {
            fits[case].ratio(effect)
        });
        Weight {
            total,
            broad: parts.sum(),
            harms: plain.combine(&masked, |plain, masked| {
                (plain_share * plain).max(masked_share * masked)
            }),
            gain: gain / bounded_exp(alike.max(0.0)),
        }
    }
}
