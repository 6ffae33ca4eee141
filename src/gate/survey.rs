//! The trials that ask about many cases at once: whether the suite fell or gained, or a tag fell.
//! They go in rounds, to the cases whose trials say most.

use super::effect::Effect::{self, Dented, Lifted, Raised, Scaled, Shifted};
use super::fit::Fit;
use super::follow_up::MARGIN;
use super::odds::{Odds, Weight};
use super::{BETTER_AT, Gate};

/// The most nats that a round seeks, before its eagerness. Odds that are high already are mostly
/// on their way to an alarm.
const MOST_NATS: f64 = 3.0;
/// A smaller tag is asked for less, in step with its size, so that small tags cost no more a case.
const WHOLE_TAG: f64 = 10.0;
/// The bars are those of a suite this small.
const SMALL_SUITE: f64 = 10.0;
/// A case gets at most this many more trials in a round than it has had.
const MOST_GROWTH: u32 = 2;

const A_HANDFUL: usize = 5;
const HANDFUL_THAT_PASSES: u32 = 6;
const HANDFUL_THAT_FAILS: u32 = 20;

/// Something that is neither shown nor ruled out.
struct Question<'a> {
    effect: Effect,
    /// None for all cases.
    cases: Option<&'a [usize]>,
    odds: f64,
    bar: f64,
}

impl Gate {
    fn questions<'a>(&self, odds: &'a Odds, weight: &Weight) -> Vec<Question<'a>> {
        let weights = &self.weights;
        let size = (self.compared.len() as f64 / SMALL_SUITE).max(1.0);
        let by_size = size.powf(-weights.bar_size_power);
        let of_suite = |effect, odds, bar: f64| Question {
            effect,
            cases: None,
            odds,
            bar: bar * by_size,
        };
        let mut questions = Vec::new();
        if weight.broad >= MARGIN * self.alarm_at() {
            return questions;
        }
        questions.push(of_suite(Scaled, weight.harms.scaled, weights.scaled_bar));
        questions.push(of_suite(Shifted, weight.harms.shifted, weights.shifted_bar));
        if weight.gain < MARGIN * BETTER_AT {
            questions.extend(
                [Raised, Lifted].map(|effect| of_suite(effect, weight.gain, weights.gain_bar)),
            );
        }
        for (cases, &odds) in odds.tags.iter().zip(&weight.harms.tags) {
            questions.push(Question {
                effect: Dented,
                cases: Some(cases),
                odds,
                bar: weights
                    .tag_bar
                    .powf((cases.len() as f64 / WHOLE_TAG).min(1.0)),
            });
        }
        questions.retain(|question| question.odds > question.bar);
        questions
    }

    /// Raises `counts`, the trials of each compared case, to what the round after `fits` needs.
    /// Trials that `counts` has beyond `fits` are coming anyway, and count towards that.
    pub(super) fn plan_survey(
        &self,
        odds: &Odds,
        fits: &[Fit],
        weight: &Weight,
        round: u32,
        counts: &mut [u32],
    ) {
        let weights = &self.weights;
        let eagerness = weights.eagerness + weights.eagerness_by_round * f64::from(round);
        let all: Vec<usize> = (0..fits.len()).collect();
        for question in self.questions(odds, weight) {
            let nats = (question.odds / question.bar).ln().min(MOST_NATS) + weights.spare_nats;
            let cases = question.cases.unwrap_or(&all);
            self.spread(fits, cases, question.effect, nats * eagerness, counts);
        }
    }

    /// A handful of cases would take dozens of trials each to rule out a slight general fall, which
    /// only a user who has set `drop` has asked for.
    fn most_surveyed(&self, fits: &[Fit]) -> u32 {
        if fits.len() > A_HANDFUL || self.policy.drop.is_some() {
            return self.policy.max_trials;
        }
        let all_pass = fits.iter().all(|fit| fit.tally.failed == 0);
        let most = if all_pass {
            HANDFUL_THAT_PASSES
        } else {
            HANDFUL_THAT_FAILS
        };
        most.min(self.policy.max_trials)
    }

    /// Adds trials, the most telling first, until they are expected to bring `needed` nats against
    /// `effect`.
    fn spread(
        &self,
        fits: &[Fit],
        cases: &[usize],
        effect: Effect,
        mut needed: f64,
        counts: &mut [u32],
    ) {
        let most = self.most_surveyed(fits);
        let mut offers = Vec::new();
        for &case in cases {
            let done = fits[case].tally.trials();
            let first = fits[case].nats_of_a_trial(effect);
            let worth = |nth: u32| first / (1.0 + self.weights.repeat_discount * f64::from(nth));
            let coming = counts[case].saturating_sub(done);
            needed -= (0..coming).map(worth).sum::<f64>();
            if self.is_fixed(self.compared[case]) {
                continue;
            }
            let room = (done.max(coming) + MOST_GROWTH).min(most.saturating_sub(done));
            offers.extend((coming..room).map(|nth| (worth(nth), case)));
        }
        if needed <= 0.0 {
            return;
        }
        offers.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        // A small drop that the user asked for is paid for in full.
        let least =
            self.weights.least_nats * (self.drop / super::LEAST_USUAL_DROP).min(1.0).powi(2);
        for (worth, case) in offers {
            if needed <= 0.0 || worth < least {
                break;
            }
            counts[case] += 1;
            needed -= worth;
        }
    }
}
