//! How well each effect explains one case's new trials, given its baseline.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::belief::{Curve, Prior, RATES, capped, dot, likelihood, product, shift_odds};
use super::effect::Effect::{self, Broken, Halved, Quartered};
use super::effect::PerEffect;
use super::weights::Weights;
use crate::stats::Tally;

/// What is left of a pass rate after each effect.
const BROKEN: f64 = 0.03;
const DENTED: f64 = 0.7;
/// The least that a fixed case passes.
const FIXED_RATE: f64 = 0.97;
/// No supposed drop or gain takes more than this share of the room that the suite has for it.
const MOST_OF_THE_ROOM: f64 = 0.95;

#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub tally: Tally,
    /// The log chance of these trials from an unchanged agent.
    pub unchanged: f64,
    /// The ratio for harm to this case alone.
    pub harmed: f64,
    ratio: PerEffect<f64>,
    next: PerEffect<f64>,
}

impl Fit {
    /// How much better `effect` explains the trials than no change does.
    pub(crate) fn ratio(&self, effect: Effect) -> f64 {
        *self.ratio.of(effect)
    }

    /// The nats that one more pass would bring against `effect`.
    pub(crate) fn nats_of_a_pass(&self, effect: Effect) -> f64 {
        (self.next.same / self.next.of(effect)).ln()
    }

    /// The nats that one more trial of an unchanged agent is expected to bring against `effect`.
    pub(crate) fn nats_of_a_trial(&self, effect: Effect) -> f64 {
        let same = self.next.same;
        let of_a_failure = ((1.0 - same) / (1.0 - self.next.of(effect))).ln();
        same * self.nats_of_a_pass(effect) + (1.0 - same) * of_a_failure
    }
}

/// Cases with one baseline result share a belief, so each fit is worked out once.
pub(crate) struct Fitter {
    beliefs: Vec<Curve>,
    belief_of: Vec<usize>,
    /// Each case's pass rate, as far as the baseline tells.
    pub expected: Vec<f64>,
    /// The belief of a case drawn at random.
    suite: Curve,
    rates: PerEffect<Curve>,
    /// Harm to one case is a mixture of these, each with its share.
    own_harms: [(Effect, f64); 3],
    likelihoods: RefCell<BTreeMap<Tally, Box<PerEffect<Curve>>>>,
    fits: RefCell<BTreeMap<(usize, Tally), Fit>>,
}

fn times(factor: f64) -> Curve {
    RATES.map(|rate| rate * factor)
}

/// The rates after the suite has lost `drop`, scaled and shifted.
fn after_drop(suite: &Curve, drop: f64) -> [Curve; 2] {
    let mean = dot(suite, &RATES);
    let drop = drop.min(mean * MOST_OF_THE_ROOM);
    let shifted = shift_odds(&*RATES, suite, drop);
    [
        times(1.0 - drop / mean),
        std::array::from_fn(|i| shifted[i]),
    ]
}

/// A gain is a drop in the rate of failures, and [`RATES`] is its own mirror image.
fn after_gain(suite: &Curve, gain: f64) -> [Curve; 2] {
    let mut mirrored = *suite;
    mirrored.reverse();
    after_drop(&mirrored, gain).map(|mut failures| {
        failures.reverse();
        failures.map(|rate| 1.0 - rate)
    })
}

fn rates_after_each_effect(suite: &Curve, drop: f64) -> PerEffect<Curve> {
    let mean = dot(suite, &RATES);
    let [scaled, shifted] = after_drop(suite, drop.min(mean / 2.0));
    let [raised, lifted] = after_gain(suite, drop.min((1.0 - mean) * DENTED));
    PerEffect {
        same: *RATES,
        broken: times(BROKEN),
        quartered: times(0.25),
        halved: times(0.5),
        dented: times(DENTED),
        further: times((scaled[0] / RATES[0]).powi(2).min(DENTED)),
        fixed: RATES.map(|rate| rate.max(FIXED_RATE)),
        scaled,
        shifted,
        raised,
        lifted,
    }
}

impl Fitter {
    pub(crate) fn new(prior: &Prior, baseline: &[Tally], drop: f64, weights: &Weights) -> Self {
        let own_harms = [
            (Broken, weights.broken),
            (Quartered, weights.quartered),
            (Halved, 1.0),
        ];
        let all: f64 = own_harms.iter().map(|(_, weight)| weight).sum();
        let mut kinds = baseline.to_vec();
        kinds.sort();
        kinds.dedup();
        let beliefs: Vec<_> = kinds.iter().map(|&tally| prior.belief(tally)).collect();
        let belief_of: Vec<_> = baseline
            .iter()
            .map(|tally| kinds.partition_point(|kind| kind < tally))
            .collect();
        let suite = std::array::from_fn(|i| {
            let sum: f64 = belief_of.iter().map(|&at| beliefs[at][i]).sum();
            sum / baseline.len() as f64
        });
        Self {
            expected: belief_of
                .iter()
                .map(|&at| dot(&beliefs[at], &RATES))
                .collect(),
            rates: rates_after_each_effect(&suite, drop),
            own_harms: own_harms.map(|(effect, weight)| (effect, weight / all)),
            beliefs,
            belief_of,
            suite,
            likelihoods: RefCell::default(),
            fits: RefCell::default(),
        }
    }

    fn work_out(&self, belief: &Curve, tally: Tally) -> Fit {
        let mut likelihoods = self.likelihoods.borrow_mut();
        let curves = likelihoods.entry(tally).or_insert_with(|| {
            Box::new(PerEffect::from_fn(|effect| {
                likelihood(self.rates.of(effect), tally)
            }))
        });
        let chance =
            PerEffect::from_fn(|effect| dot(belief, curves.of(effect)).max(f64::MIN_POSITIVE));
        let ratio =
            PerEffect::from_fn(|effect| (chance.of(effect) / chance.same).clamp(1e-30, 1e30));
        Fit {
            tally: capped(tally),
            unchanged: chance.same.ln(),
            harmed: self
                .own_harms
                .iter()
                .map(|&(effect, share)| share * ratio.of(effect))
                .sum(),
            ratio,
            next: PerEffect::from_fn(|effect| {
                let with_a_pass = dot(&product(belief, curves.of(effect)), self.rates.of(effect));
                (with_a_pass / chance.of(effect)).clamp(1e-6, 1.0 - 1e-6)
            }),
        }
    }

    pub(crate) fn fit(&self, case: usize, now: Tally) -> Fit {
        let belief = self.belief_of[case];
        let mut known = self.fits.borrow_mut();
        *known
            .entry((belief, now))
            .or_insert_with(|| self.work_out(&self.beliefs[belief], now))
    }

    pub(crate) fn fits(&self, now: &[Tally]) -> Vec<Fit> {
        now.iter()
            .enumerate()
            .map(|(case, &now)| self.fit(case, now))
            .collect()
    }

    /// The log of how much better a broad fall of `drop` explains `now` than no change does. None
    /// if the suite has not that much to lose.
    pub(crate) fn log_odds_of_drop(&self, now: &[Tally], drop: f64) -> Option<f64> {
        if drop >= dot(&self.suite, &RATES) {
            return None;
        }
        let mut groups = BTreeMap::<_, f64>::new();
        for (&belief, &tally) in self.belief_of.iter().zip(now) {
            *groups.entry((belief, tally)).or_default() += 1.0;
        }
        let [scaled, shifted] =
            after_drop(&self.suite, drop).map(|rates| self.log_chance(&groups, &rates));
        Some(scaled.max(shifted) - self.log_chance(&groups, &RATES))
    }

    /// `groups` counts the cases with each belief and tally.
    fn log_chance(&self, groups: &BTreeMap<(usize, Tally), f64>, rates: &Curve) -> f64 {
        let mut log = 0.0;
        for (&(belief, tally), cases) in groups {
            let chance = dot(&self.beliefs[belief], &likelihood(rates, tally));
            log += cases * chance.max(f64::MIN_POSITIVE).ln();
        }
        log
    }
}
