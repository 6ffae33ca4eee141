//! Weighs new trials under "unchanged" against a mixture of harms.
//!
//! The ratio of the two is a martingale under the fitted prior, so it may be read after any round,
//! however the trials were chosen. `docs/gate.md` has the method and what is proved about it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::belief::{Curve, Prior, RATES, SharedRate, capped, dot, likelihood, product, shift_odds};
use crate::stats::Tally;

/// What a change may have done to one case's pass rate.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Same,
    Broken,
    Halved,
    /// Every rate times the factor that costs the suite the drop worth catching.
    Scaled,
    /// The same drop in log-odds, which spares the solid cases.
    Shifted,
    ScaledFurther,
    Fixed,
}

use Effect::{Broken, Fixed, Halved, Same, Scaled, ScaledFurther, Shifted};

// The weights in this file were fitted on the suites of `benches/gate.rs`. They steer what is caught
// soonest; any that sum to one keep the bound on false alarms.

/// How many cases the harm "some got worse" expects.
const A_FEW: f64 = 4.5;
/// The share of cases that a change which fixes some is expected to fix.
const FIXED_SHARE: f64 = 0.2;
/// The share of harmful changes that fix some cases too.
const WITH_FIXES: f64 = 0.33;

const EFFECTS: usize = 7;
const BROAD: [Effect; 3] = [Scaled, Shifted, ScaledFurther];

/// One case's new trials, seen under every effect.
#[derive(Clone, Copy)]
pub struct Fit {
    tally: Tally,
    /// The log chance of these trials from an unchanged agent.
    unchanged: f64,
    ratio: [f64; EFFECTS],
    next: [f64; EFFECTS],
}

impl Fit {
    /// How much better `effect` explains the trials than no change does.
    pub fn ratio(&self, effect: Effect) -> f64 {
        self.ratio[effect as usize]
    }

    /// The chance that one more trial passes.
    pub fn next(&self, effect: Effect) -> f64 {
        self.next[effect as usize]
    }

    /// The ratio for harm to this case alone, of which a share is `broken` and the rest halved.
    pub fn harmed(&self, broken: f64) -> f64 {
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
pub struct Harms {
    pub one: f64,
    pub some: f64,
    pub scaled: f64,
    pub shifted: f64,
    pub further: f64,
}

pub struct Weight {
    /// The odds for "worse", over all harms.
    pub total: f64,
    /// Each harm, with or without fixed cases beside it.
    pub harms: Harms,
}

pub struct Evidence {
    classes: Vec<Class>,
    class_of: Vec<usize>,
    /// The suite's belief, averaged over its cases.
    suite: Curve,
    rival: SharedRate,
    rates: [Curve; EFFECTS],
    likelihoods: RefCell<BTreeMap<Tally, Box<[Curve; EFFECTS]>>>,
    fits: RefCell<BTreeMap<(usize, Tally), Fit>>,
}

fn bounded_exp(log: f64) -> f64 {
    log.clamp(-200.0, 200.0).exp()
}

/// The rates after the suite has lost `drop`, scaled and shifted.
fn broad_rates(suite: &Curve, drop: f64) -> [Curve; 2] {
    let mean = dot(suite, &RATES);
    let drop = drop.min(mean * 0.95);
    let shifted = shift_odds(&*RATES, suite, drop);
    [RATES.map(|rate| rate * (1.0 - drop / mean)), std::array::from_fn(|i| shifted[i])]
}

impl Evidence {
    pub fn new(prior: &Prior, baseline: &[Tally], drop: f64) -> Self {
        let mut kinds = baseline.to_vec();
        kinds.sort();
        kinds.dedup();
        let class_of: Vec<_> = baseline.iter().map(|tally| kinds.partition_point(|kind| kind < tally)).collect();
        let class = |&tally: &Tally| {
            let belief = prior.belief(tally);
            let expected = dot(&belief, &RATES);
            Class { belief, expected, exposure: expected.powf(1.5), fixable: (1.0 - expected).powi(2) }
        };
        let mut classes: Vec<_> = kinds.iter().map(class).collect();

        let cases = baseline.len() as f64;
        let sum = |part: &dyn Fn(&Class) -> f64| class_of.iter().map(|&class| part(&classes[class])).sum::<f64>();
        let suite = std::array::from_fn(|i| sum(&|class| class.belief[i]) / cases);
        let (exposure, fixable) = (sum(&|class| class.exposure), sum(&|class| class.fixable));
        for class in &mut classes {
            class.exposure /= exposure;
            class.fixable = (class.fixable / fixable * cases * FIXED_SHARE).min(0.75);
        }

        let [scaled, shifted] = broad_rates(&suite, drop.min(dot(&suite, &RATES) / 2.0));
        let times = |factor: f64| RATES.map(|rate| rate * factor);
        let further = times((scaled[0] / RATES[0]).powi(2).min(0.7));
        let rates = [*RATES, times(0.03), times(0.5), scaled, shifted, further, RATES.map(|rate| rate.max(0.97))];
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
    pub fn expected(&self, case: usize) -> f64 {
        self.class(case).expected
    }

    pub fn fits(&self, now: &[Tally]) -> Vec<Fit> {
        let (mut fits, mut likelihoods) = (self.fits.borrow_mut(), self.likelihoods.borrow_mut());
        let fit = |(&class, &tally): (&usize, &Tally)| {
            *fits.entry((class, tally)).or_insert_with(|| {
                let curves = likelihoods
                    .entry(tally)
                    .or_insert_with(|| Box::new(self.rates.each_ref().map(|rates| likelihood(rates, tally))));
                let belief = &self.classes[class].belief;
                let chance = curves.each_ref().map(|curve| dot(belief, curve).max(f64::MIN_POSITIVE));
                Fit {
                    tally: capped(tally),
                    unchanged: chance[Same as usize].ln(),
                    ratio: chance.map(|value| (value / chance[Same as usize]).clamp(1e-30, 1e30)),
                    next: std::array::from_fn(|i| {
                        (dot(&product(belief, &curves[i]), &self.rates[i]) / chance[i]).clamp(1e-6, 1.0 - 1e-6)
                    }),
                }
            })
        };
        self.class_of.iter().zip(now).map(fit).collect()
    }

    /// The harms, given that cases were or were not fixed as well, and the log weight of that given.
    fn harms(&self, fits: &[Fit], with_fixes: bool) -> (Harms, f64) {
        let few = A_FEW.min(fits.len() as f64 * 0.15);
        let (mut one, mut logs) = (0.0, [LogProduct::default(); 5]);
        for (case, fit) in fits.iter().enumerate() {
            let class = self.class(case);
            let fixable = if with_fixes { class.fixable } else { 0.0 };
            let blend = |ratio: f64| (1.0 - fixable) * ratio + fixable * fit.ratio(Fixed);
            let unharmed = blend(1.0);
            let share = (few * class.exposure).min(0.5);
            one += class.exposure * blend(fit.harmed(0.9)) / unharmed;
            logs[0].times(unharmed);
            logs[1].times(blend(1.0 - share + share * fit.harmed(0.25)));
            logs[2..].iter_mut().zip(BROAD).for_each(|(log, effect)| log.times(blend(fit.ratio(effect))));
        }
        let [given, rest @ ..] = logs.map(LogProduct::ln);
        let [some, scaled, shifted, further] = rest.map(|log| bounded_exp(log - given));
        (Harms { one, some, scaled, shifted, further }, given)
    }

    /// Fixed cases must not hide harm to the rest, nor pass for harm themselves. So each harm is
    /// weighed with and without them, against the best of "unchanged", "some were fixed" and
    /// "unchanged, and all cases are alike".
    pub fn weigh(&self, fits: &[Fit]) -> Weight {
        let ((plain, _), (masked, fixes)) = (self.harms(fits, false), self.harms(fits, true));
        let (plain_share, masked_share) = (bounded_exp(-fixes.max(0.0)), bounded_exp(fixes.min(0.0)));
        let mix = |part: fn(&Harms) -> f64| {
            (1.0 - WITH_FIXES) * plain_share * part(&plain) + WITH_FIXES * masked_share * part(&masked)
        };
        let either = |part: fn(&Harms) -> f64| (plain_share * part(&plain)).max(masked_share * part(&masked));
        let harms = Harms {
            one: either(|h| h.one),
            some: either(|h| h.some),
            scaled: either(|h| h.scaled),
            shifted: either(|h| h.shifted),
            further: either(|h| h.further),
        };
        let total = mix(|h| 0.24 * h.one + 0.28 * h.some + 0.18 * h.scaled + 0.27 * h.shifted + 0.03 * h.further);
        let (pooled, unchanged) =
            fits.iter().fold((Tally::default(), 0.0), |sum, fit| (sum.0 + fit.tally, sum.1 + fit.unchanged));
        let rival = self.rival.explains(pooled) - unchanged - fixes.max(0.0);
        Weight { total: total / bounded_exp(rival.max(0.0)), harms }
    }

    /// For each case, the chance that it was harmed on its own account, given that something was.
    /// A fall that the whole suite shares is a rival explanation, and blames nobody.
    pub fn blame(&self, fits: &[Fit]) -> Vec<f64> {
        let cases = fits.len() as f64;
        let mut stories = Vec::new();
        for (background, belief) in [(Same, 1.0), (Scaled, 0.3), (Shifted, 0.3), (ScaledFurther, 0.1)] {
            for (harmed, weight) in [(0.1, 0.3), (1.0, 1.0), (4.0, 0.5), (cases * 0.3, 0.05), (cases * 2.0, 0.05)] {
                let mut log = LogProduct::default();
                let blame = |(case, fit): (usize, &Fit)| {
                    let class = self.class(case);
                    let share = (harmed * class.exposure).min(0.9);
                    let own = share * fit.harmed(0.6);
                    let all =
                        own + (1.0 - share) * (0.9 * fit.ratio(background) + 0.1 * class.fixable * fit.ratio(Fixed));
                    log.times(all);
                    own / all
                };
                let blames: Vec<f64> = fits.iter().enumerate().map(blame).collect();
                stories.push((log.ln() + f64::ln(belief * weight), blames));
            }
        }
        let best = stories.iter().map(|story| story.0).fold(f64::MIN, f64::max);
        stories.iter_mut().for_each(|story| story.0 = (story.0 - best).exp());
        let total: f64 = stories.iter().map(|story| story.0).sum();
        (0..fits.len())
            .map(|case| stories.iter().map(|(weight, blames)| weight * blames[case]).sum::<f64>() / total)
            .collect()
    }

    /// How much better a broad fall of `drop` explains `now` than no change does. None if the
    /// suite has not that much to lose.
    pub fn odds_of_drop(&self, now: &[Tally], drop: f64) -> Option<f64> {
        let mut groups = BTreeMap::<_, f64>::new();
        self.class_of.iter().zip(now).for_each(|group| *groups.entry(group).or_default() += 1.0);
        let log = |rates: &Curve| -> f64 {
            let chance = |class: usize, tally| {
                dot(&self.classes[class].belief, &likelihood(rates, tally)).max(f64::MIN_POSITIVE)
            };
            groups.iter().map(|((class, tally), cases)| cases * chance(**class, **tally).ln()).sum()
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
        Self { log: 0.0, rest: 1.0 }
    }
}

impl LogProduct {
    fn times(&mut self, factor: f64) {
        self.rest *= factor;
        if !(1e-200..1e200).contains(&self.rest) {
            *self = Self { log: self.ln(), rest: 1.0 };
        }
    }

    fn ln(self) -> f64 {
        self.log + self.rest.ln()
    }
}
