//! Weighs new trials under "unchanged" against a mixture of harms.
//!
//! The ratio of the two is a martingale under the fitted prior, so it may be read after any round,
//! however the trials were chosen. `docs/gate.md` has the method and what is proved about it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::belief::{
    Curve, Prior, RATES, SharedRate, capped, dot, likelihood, product, shift_odds,
};
use super::effect::Effect::{self, Broken, Fixed, Halved, Scaled, ScaledFurther, Shifted};
use super::effect::PerEffect;
use super::weights;
use super::weights::blame;
use crate::stats::Tally;

/// One case's new trials, seen under every effect.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    tally: Tally,
    /// The log chance of these trials from an unchanged agent.
    unchanged: f64,
    ratio: PerEffect<f64>,
    next: PerEffect<f64>,
}

impl Fit {
    /// How much better `effect` explains the trials than no change does.
    pub(crate) fn ratio(&self, effect: Effect) -> f64 {
        *self.ratio.of(effect)
    }

    /// The chance that one more trial passes.
    pub(crate) fn next(&self, effect: Effect) -> f64 {
        *self.next.of(effect)
    }

    /// The ratio for harm to this case alone, of which a share is `broken` and the rest halved.
    pub(crate) fn harmed(&self, broken: f64) -> f64 {
        broken * self.ratio(Broken) + (1.0 - broken) * self.ratio(Halved)
    }
}

/// The cases that share a baseline result, and so a belief.
struct Class {
    belief: Curve,
    expected: f64,
    /// The chance of being the one case that broke. Solid cases have the most to lose.
    exposure: f64,
    /// The chance of being fixed, in a change that fixes some cases.
    fixable: f64,
}

/// How much better each harm explains the trials than no harm does.
#[derive(Clone, Copy, Default)]
pub(crate) struct Harms {
    pub one: f64,
    pub some: f64,
    pub scaled: f64,
    pub shifted: f64,
    pub further: f64,
}

impl Harms {
    fn combine(self, other: Self, of: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            one: of(self.one, other.one),
            some: of(self.some, other.some),
            scaled: of(self.scaled, other.scaled),
            shifted: of(self.shifted, other.shifted),
            further: of(self.further, other.further),
        }
    }

    fn mixed(self) -> f64 {
        let shares = Self {
            one: weights::ONE,
            some: weights::SOME,
            scaled: weights::SCALED,
            shifted: weights::SHIFTED,
            further: weights::FURTHER,
        };
        let Self {
            one,
            some,
            scaled,
            shifted,
            further,
        } = shares.combine(self, |share, odds| share * odds);
        one + some + scaled + shifted + further
    }
}

/// One account of which cases were harmed.
struct Story {
    log_weight: f64,
    blames: Vec<f64>,
}

pub(crate) struct Weight {
    /// The odds for "worse", over all harms.
    pub total: f64,
    /// Each harm, with or without fixed cases beside it.
    pub harms: Harms,
}

pub(crate) struct Odds {
    classes: Vec<Class>,
    class_of: Vec<usize>,
    /// The suite's belief, averaged over its cases.
    suite: Curve,
    rival: SharedRate,
    rates: PerEffect<Curve>,
    likelihoods: RefCell<BTreeMap<Tally, Box<PerEffect<Curve>>>>,
    fits: RefCell<BTreeMap<(usize, Tally), Fit>>,
}

fn bounded_exp(log: f64) -> f64 {
    log.clamp(-200.0, 200.0).exp()
}

/// The rates after the suite has lost `drop`, scaled and shifted.
fn broad_rates(suite: &Curve, drop: f64) -> [Curve; 2] {
    let mean = dot(suite, &RATES);
    let drop = drop.min(mean * weights::MOST_OF_THE_MEAN);
    let shifted = shift_odds(&*RATES, suite, drop);
    [
        RATES.map(|rate| rate * (1.0 - drop / mean)),
        std::array::from_fn(|i| shifted[i]),
    ]
}

impl Odds {
    pub(crate) fn new(prior: &Prior, baseline: &[Tally], drop: f64) -> Self {
        let mut kinds = baseline.to_vec();
        kinds.sort();
        kinds.dedup();
        let class_of: Vec<_> = baseline
            .iter()
            .map(|tally| kinds.partition_point(|kind| kind < tally))
            .collect();
        let class = |&tally: &Tally| {
            let belief = prior.belief(tally);
            let expected = dot(&belief, &RATES);
            Class {
                belief,
                expected,
                exposure: expected.powf(weights::EXPOSURE_POWER),
                fixable: (1.0 - expected).powi(2),
            }
        };
        let mut classes: Vec<_> = kinds.iter().map(class).collect();

        let cases = baseline.len() as f64;
        let sum = |part: &dyn Fn(&Class) -> f64| {
            class_of
                .iter()
                .map(|&class| part(&classes[class]))
                .sum::<f64>()
        };
        let suite = std::array::from_fn(|i| sum(&|class| class.belief[i]) / cases);
        let exposure = sum(&|class| class.exposure);
        let fixable = sum(&|class| class.fixable);
        for class in &mut classes {
            class.exposure /= exposure;
            class.fixable =
                (class.fixable / fixable * cases * weights::FIXED_SHARE).min(weights::MOST_FIXABLE);
        }

        let [scaled, shifted] = broad_rates(&suite, drop.min(dot(&suite, &RATES) / 2.0));
        let times = |factor: f64| RATES.map(|rate| rate * factor);
        let further = times((scaled[0] / RATES[0]).powi(2).min(weights::FURTHER_AT_MOST));
        let rates = PerEffect {
            same: *RATES,
            broken: times(weights::BROKEN_FACTOR),
            halved: times(0.5),
            scaled,
            shifted,
            further,
            fixed: RATES.map(|rate| rate.max(weights::FIXED_RATE)),
        };
        Self {
            classes,
            class_of,
            suite,
            rival: prior.rival,
            rates,
            likelihoods: RefCell::default(),
            fits: RefCell::default(),
        }
    }

    fn class(&self, case: usize) -> &Class {
        &self.classes[self.class_of[case]]
    }

    /// The case's pass rate, as far as the baseline tells.
    pub(crate) fn expected(&self, case: usize) -> f64 {
        self.class(case).expected
    }

    fn fit(&self, class: usize, tally: Tally) -> Fit {
        let mut likelihoods = self.likelihoods.borrow_mut();
        let curves = likelihoods.entry(tally).or_insert_with(|| {
            Box::new(PerEffect::from_fn(|effect| {
                likelihood(self.rates.of(effect), tally)
            }))
        });
        let belief = &self.classes[class].belief;
        let chance =
            PerEffect::from_fn(|effect| dot(belief, curves.of(effect)).max(f64::MIN_POSITIVE));
        Fit {
            tally: capped(tally),
            unchanged: chance.same.ln(),
            ratio: PerEffect::from_fn(|effect| {
                (chance.of(effect) / chance.same).clamp(1e-30, 1e30)
            }),
            next: PerEffect::from_fn(|effect| {
                let with_a_pass = dot(&product(belief, curves.of(effect)), self.rates.of(effect));
                (with_a_pass / chance.of(effect)).clamp(1e-6, 1.0 - 1e-6)
            }),
        }
    }

    pub(crate) fn fits(&self, now: &[Tally]) -> Vec<Fit> {
        let mut known = self.fits.borrow_mut();
        let cases = self.class_of.iter().zip(now);
        cases
            .map(|(&class, &tally)| {
                *known
                    .entry((class, tally))
                    .or_insert_with(|| self.fit(class, tally))
            })
            .collect()
    }

    /// The harms, given that cases were or were not fixed as well, and the log weight of that
    /// given.
    fn harms(&self, fits: &[Fit], with_fixes: bool) -> (Harms, f64) {
        let few = weights::A_FEW.min(fits.len() as f64 * weights::A_FEW_AT_MOST);
        let mut one = 0.0;
        let [mut given, mut some, mut scaled, mut shifted, mut further] =
            [LogProduct::default(); 5];
        for (case, fit) in fits.iter().enumerate() {
            let class = self.class(case);
            let fixable = if with_fixes { class.fixable } else { 0.0 };
            let blend = |ratio: f64| (1.0 - fixable) * ratio + fixable * fit.ratio(Fixed);
            let unharmed = blend(1.0);
            let share = (few * class.exposure).min(weights::MOST_CHANCE_AMONG_A_FEW);
            one += class.exposure * blend(fit.harmed(weights::BROKEN_IF_ONE)) / unharmed;
            given.times(unharmed);
            some.times(blend(
                1.0 - share + share * fit.harmed(weights::BROKEN_IF_SOME),
            ));
            scaled.times(blend(fit.ratio(Scaled)));
            shifted.times(blend(fit.ratio(Shifted)));
            further.times(blend(fit.ratio(ScaledFurther)));
        }
        let given = given.ln();
        let [some, scaled, shifted, further] =
            [some, scaled, shifted, further].map(|harm| bounded_exp(harm.ln() - given));
        (
            Harms {
                one,
                some,
                scaled,
                shifted,
                further,
            },
            given,
        )
    }

    /// Fixed cases must not hide harm to the rest, nor pass for harm themselves. So each harm is
    /// weighed with and without them, against the best of "unchanged", "some were fixed" and
    /// "unchanged, and all cases are alike".
    pub(crate) fn weigh(&self, fits: &[Fit]) -> Weight {
        let (plain, _) = self.harms(fits, false);
        let (masked, fixes) = self.harms(fits, true);
        let plain_share = bounded_exp(-fixes.max(0.0));
        let masked_share = bounded_exp(fixes.min(0.0));
        let total = (1.0 - weights::WITH_FIXES) * plain_share * plain.mixed()
            + weights::WITH_FIXES * masked_share * masked.mixed();
        let harms = plain.combine(masked, |plain, masked| {
            (plain_share * plain).max(masked_share * masked)
        });

        let pooled = fits
            .iter()
            .fold(Tally::default(), |sum, fit| sum + fit.tally);
        let unchanged: f64 = fits.iter().map(|fit| fit.unchanged).sum();
        let rival = self.rival.explains(pooled) - unchanged - fixes.max(0.0);
        Weight {
            total: total / bounded_exp(rival.max(0.0)),
            harms,
        }
    }

    /// Supposes that `background` befell the whole suite, and that `harmed` cases were harmed on
    /// top of it.
    fn story(&self, fits: &[Fit], background: Effect, harmed: f64, prior: f64) -> Story {
        let mut chance = LogProduct::default();
        let mut blames = Vec::with_capacity(fits.len());
        for (case, fit) in fits.iter().enumerate() {
            let class = self.class(case);
            let share = (harmed * class.exposure).min(blame::MOST_CHANCE);
            let own = share * fit.harmed(blame::BROKEN);
            let otherwise = blame::AS_THE_REST * fit.ratio(background)
                + blame::FIXED * class.fixable * fit.ratio(Fixed);
            let all = own + (1.0 - share) * otherwise;
            chance.times(all);
            blames.push(own / all);
        }
        Story {
            log_weight: chance.ln() + prior.ln(),
            blames,
        }
    }

    /// For each case, the chance that it was harmed on its own account, given that something was.
    /// A fall that the whole suite shares is a rival explanation, and blames nobody.
    pub(crate) fn blame(&self, fits: &[Fit]) -> Vec<f64> {
        let mut stories = Vec::new();
        for (background, belief) in blame::BACKGROUNDS {
            for (harmed, weight) in blame::numbers_harmed(fits.len() as f64) {
                stories.push(self.story(fits, background, harmed, belief * weight));
            }
        }
        let best = stories
            .iter()
            .map(|story| story.log_weight)
            .fold(f64::MIN, f64::max);
        let mut total = 0.0;
        let mut blames = vec![0.0; fits.len()];
        for story in stories {
            let weight = (story.log_weight - best).exp();
            total += weight;
            for (sum, blame) in blames.iter_mut().zip(story.blames) {
                *sum += weight * blame;
            }
        }
        blames.into_iter().map(|blame| blame / total).collect()
    }

    /// How much better a broad fall of `drop` explains `now` than no change does. None if the
    /// suite has not that much to lose.
    pub(crate) fn odds_of_drop(&self, now: &[Tally], drop: f64) -> Option<f64> {
        let mut groups = BTreeMap::<_, f64>::new();
        self.class_of
            .iter()
            .zip(now)
            .for_each(|group| *groups.entry(group).or_default() += 1.0);
        let log = |rates: &Curve| -> f64 {
            let chance = |class: usize, tally| {
                dot(&self.classes[class].belief, &likelihood(rates, tally)).max(f64::MIN_POSITIVE)
            };
            groups
                .iter()
                .map(|((class, tally), cases)| cases * chance(**class, **tally).ln())
                .sum()
        };
        (drop < dot(&self.suite, &RATES)).then(|| {
            let [scaled, shifted] = broad_rates(&self.suite, drop).each_ref().map(log);
            bounded_exp(scaled.max(shifted) - log(&RATES))
        })
    }
}

/// A long product that takes a logarithm only when it nears the ends of `f64`.
#[derive(Clone, Copy)]
struct LogProduct {
    log: f64,
    rest: f64,
}

impl Default for LogProduct {
    fn default() -> Self {
        Self {
            log: 0.0,
            rest: 1.0,
        }
    }
}

impl LogProduct {
    fn times(&mut self, factor: f64) {
        self.rest *= factor;
        if !(1e-200..1e200).contains(&self.rest) {
            *self = Self {
                log: self.ln(),
                rest: 1.0,
            };
        }
    }

    fn ln(self) -> f64 {
        self.log + self.rest.ln()
    }
}
