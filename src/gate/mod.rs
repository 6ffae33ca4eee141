//! Decides whether a run is worse than its baseline, and how many trials that takes.
//!
//! A [`Gate`] is built once from the baseline and is then asked two things about the tallies so
//! far: [`Gate::wanted`] and [`Gate::decide`]. Runs, stored reports, merged shards and simulations
//! all go through those two.

mod belief;
mod effect;
mod floor;
mod lean;
mod odds;
pub(crate) mod power;
mod sampler;
pub(crate) mod simulate;
mod weights;

use serde::Serialize;

use self::belief::Prior;
use self::effect::Effect;
use self::odds::Odds;
pub use self::sampler::MOST_ROUNDS;
use crate::domain::spec::policy::{Policy, RECORDING_TRIALS, Trials};
use crate::stats::{Tally, exact, interval};

/// A baseline with this few trials cannot tell solid cases from lucky ones.
pub(crate) const THIN: u32 = 5;
const THIN_TRIALS: u32 = 5;
const UNCOVERED_TRIALS: u32 = 3;
const CRITICAL_TRIALS: u32 = 5;
const FLOOR_TRIALS: u32 = 5;
/// The share of the false-alarm budget that floors get beside a comparison, and likewise growth.
const SIDE_SHARE: f64 = 0.25;
/// The falls, beyond the policy's own, that a report may say were ruled out.
const LARGER_DROPS: [f64; 5] = [0.15, 0.2, 0.3, 0.4, 0.5];
/// The least fall in one case's rate that is plain on its own.
const CLEAR_FALL: f64 = 0.3;
/// How unlikely such a fall must be by chance, with and without mixed trials on either side.
const CLEAR_LEVEL_MIXED: f64 = 0.01;
const CLEAR_LEVEL_STEADY: f64 = 0.05;

/// What the gate knows of a case before it runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct GatedCase {
    /// None for a case that the baseline does not cover.
    pub baseline: Option<Tally>,
    pub floor: Option<f64>,
    pub critical: bool,
    /// How many recorded transcripts a replay has for it.
    pub available: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Assessment {
    pub regressed: bool,
    pub improved: bool,
    pub under_floor: bool,
    /// Not covered by the baseline, and failed a trial.
    pub needs_baseline: bool,
    /// It mostly passed in the baseline, and has not passed now.
    pub flipped: bool,
    /// That leans towards harm, and the trials are too few to show it.
    pub unresolved: bool,
}

/// How sure an alarm is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// How many times better "worse" explains the trials than "unchanged" does.
    Odds(f64),
    /// The exact chance of trials this bad from an unchanged agent.
    Chance(f64),
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub assessments: Vec<Assessment>,
    /// The comparison with the baseline went red.
    pub worse: bool,
    pub strength: Option<Strength>,
}

impl Decision {
    pub fn is_red(&self) -> bool {
        self.worse
            || self
                .assessments
                .iter()
                .any(|assessment| assessment.under_floor || assessment.needs_baseline)
    }
}

pub struct Gate {
    entries: Vec<GatedCase>,
    policy: Policy,
    trials: Trials,
    /// The entries that the baseline covers, and their results there.
    compared: Vec<usize>,
    baseline: Vec<Tally>,
    /// None when the baseline is thin or absent, and the exact test decides.
    odds: Option<Odds>,
    level: f64,
    floor_level: f64,
}

/// The compared cases against their baseline.
struct Comparison {
    worse: bool,
    strength: Strength,
    /// The places, among those cases, of the ones to blame.
    named: Vec<usize>,
}

impl Gate {
    /// `whole_baseline` includes the cases that are not being run, which still say what kind of
    /// suite this is.
    pub fn new(
        entries: Vec<GatedCase>,
        whole_baseline: &[Tally],
        policy: &Policy,
        trials: Trials,
    ) -> Self {
        let (compared, baseline): (Vec<_>, Vec<_>) = entries
            .iter()
            .enumerate()
            .filter_map(|(index, entry)| Some((index, entry.baseline?)))
            .unzip();
        let thick = baseline
            .iter()
            .filter(|tally| tally.trials() > THIN)
            .count();
        let odds = (thick * 4 > baseline.len() * 3)
            .then(|| Odds::new(&Prior::fit(whole_baseline), &baseline, policy.drop));

        let floors = entries
            .iter()
            .filter(|entry| entry.floor.is_some_and(|floor| floor > 0.0 && floor < 1.0))
            .count();
        let sides = f64::from(u8::from(floors > 0) + u8::from(!policy.max_growth.is_empty()));
        let floor_share = if compared.is_empty() { 1.0 } else { SIDE_SHARE };
        Self {
            level: policy.false_alarms * (1.0 - SIDE_SHARE * sides),
            floor_level: policy.false_alarms * floor_share / floors.max(1) as f64,
            policy: policy.clone(),
            entries,
            trials,
            compared,
            baseline,
            odds,
        }
    }

    pub fn is_thin(&self) -> bool {
        self.odds.is_none() && !self.compared.is_empty()
    }

    /// The false-alarm rate that each gate on growth may use.
    pub fn growth_level(&self) -> f64 {
        self.policy.false_alarms * SIDE_SHARE / self.policy.max_growth.len().max(1) as f64
    }

    fn alarm_at(&self) -> f64 {
        1.0 / self.level
    }

    /// Whether the number of trials is settled before any result is seen.
    fn is_fixed(&self, entry: &GatedCase) -> bool {
        matches!(self.trials, Trials::Exactly(_))
            || entry.available.is_some()
            || (self.is_thin() && entry.baseline.is_some())
    }

    fn first_round(&self, entry: &GatedCase) -> u32 {
        let wanted = match (self.trials, entry.available) {
            (Trials::Exactly(count), _) => count,
            // Recorded transcripts cost nothing, so all of them are read.
            (_, Some(available)) => available,
            (Trials::Recording, None) => RECORDING_TRIALS,
            (Trials::Auto, None) => self.first_auto_round(entry),
        };
        wanted.min(entry.available.unwrap_or(wanted)).max(1)
    }

    fn first_auto_round(&self, entry: &GatedCase) -> u32 {
        let usual = match (entry.baseline, entry.floor) {
            (Some(_), Some(_)) if self.is_thin() => 2 * THIN_TRIALS,
            (Some(_), None) if self.is_thin() => THIN_TRIALS,
            (_, Some(_)) => FLOOR_TRIALS,
            (None, None) => UNCOVERED_TRIALS,
            (Some(_), None) => 1,
        };
        let least = if entry.critical { CRITICAL_TRIALS } else { 1 };
        usual
            .min(self.policy.max_trials)
            .max(self.policy.min_trials)
            .max(least)
    }

    /// Each compared case's baseline, with its part of `compared_now`.
    fn pairs(&self, compared_now: &[Tally]) -> Vec<(Tally, Tally)> {
        let baseline = self.baseline.iter().copied();
        baseline.zip(compared_now.iter().copied()).collect()
    }

    fn compared_part(&self, now: &[Tally]) -> Vec<Tally> {
        self.compared.iter().map(|&index| now[index]).collect()
    }

    /// The graded trials that each case should have after one more round, when `round` rounds gave
    /// `now`. The run is over when that asks for nothing new.
    pub fn wanted(&self, now: &[Tally], round: u32) -> Vec<u32> {
        if round == 0 {
            return self
                .entries
                .iter()
                .map(|entry| self.first_round(entry))
                .collect();
        }
        let mut more = vec![0; now.len()];
        if self.trials == Trials::Auto
            && round < MOST_ROUNDS
            && let Some(odds) = &self.odds
        {
            let extra = sampler::more_trials(
                odds,
                &self.baseline,
                &self.compared_part(now),
                round,
                self.alarm_at(),
            );
            for (&index, extra) in self.compared.iter().zip(extra) {
                more[index] = extra;
            }
        }
        let cases = self.entries.iter().zip(now).zip(more);
        cases
            .map(|((entry, &now), more)| self.next_total(entry, now, more, round))
            .collect()
    }

    /// The trials that one case should have next, when the comparison asks for `more` of them.
    fn next_total(&self, entry: &GatedCase, now: Tally, more: u32, round: u32) -> u32 {
        let done = now.trials();
        if self.is_fixed(entry) {
            return done;
        }
        let wanted = match self.trials {
            Trials::Auto => {
                let is_floor_open = round < MOST_ROUNDS
                    && entry
                        .floor
                        .is_some_and(|floor| floor::is_open(now, floor, self.floor_level));
                let for_floor = if is_floor_open { done } else { 0 };
                (done + more.max(for_floor)).min(self.policy.max_trials)
            }
            Trials::Recording if round == 1 && now.is_mixed() => 2 * RECORDING_TRIALS,
            Trials::Recording | Trials::Exactly(_) => done,
        };
        wanted.max(done)
    }

    /// What can be said of a case without looking at the others.
    fn assess_alone(&self, entry: &GatedCase, now: Tally) -> Assessment {
        let mut assessment = Assessment::default();
        if let Some(before) = entry.baseline {
            assessment.improved = clearly_fell(before.mirrored(), now.mirrored());
            assessment.flipped = lean::has_flipped(before, now);
        }
        match entry.floor {
            Some(floor) => {
                assessment.under_floor =
                    floor::is_under(now, floor, self.floor_level, self.is_fixed(entry))
            }
            None => assessment.needs_baseline = entry.baseline.is_none() && now.failed > 0,
        }
        assessment
    }

    pub fn decide(&self, now: &[Tally]) -> Decision {
        let cases = self.entries.iter().zip(now);
        let mut assessments: Vec<_> = cases
            .map(|(entry, &now)| self.assess_alone(entry, now))
            .collect();
        let now = self.compared_part(now);
        let Comparison {
            worse,
            strength,
            named,
        } = match &self.odds {
            Some(odds) => self.weigh(odds, &now),
            None => self.test_exactly(&now),
        };
        let fell = |case: usize| now[case].fell_from(self.baseline[case]);
        let worse = worse && (0..now.len()).any(fell);
        if worse {
            for case in named.into_iter().filter(|&case| fell(case)) {
                assessments[self.compared[case]].regressed = true;
            }
        } else {
            for case in lean::unresolved(&self.pairs(&now)) {
                assessments[self.compared[case]].unresolved = true;
            }
        }
        Decision {
            assessments,
            worse,
            strength: (!now.is_empty()).then_some(strength),
        }
    }

    fn weigh(&self, odds: &Odds, now: &[Tally]) -> Comparison {
        let fits = odds.fits(now);
        let total = odds.weigh(&fits).total;
        let worse = total >= self.alarm_at();
        let blames = if worse { odds.blame(&fits) } else { Vec::new() };
        let mut named = Vec::new();
        for (case, (blame, fit)) in blames.into_iter().zip(&fits).enumerate() {
            let own_odds = fit.ratio(Effect::Broken).max(fit.ratio(Effect::Halved));
            if blame >= weights::blame::NAMED_FROM && own_odds >= weights::blame::OWN_ODDS {
                named.push(case);
            }
        }
        Comparison {
            worse,
            strength: Strength::Odds(total),
            named,
        }
    }

    fn test_exactly(&self, now: &[Tally]) -> Comparison {
        let pairs = self.pairs(now);
        let chance = exact::any_fall(&pairs);
        // The test spends nearly all that it is given, so it gets a margin, except where no case
        // rose: 3/3 to 0/3 in an otherwise steady suite is exactly 5%, and must go red.
        let steady = pairs.iter().all(|&(before, now)| {
            !before.is_mixed() && !now.is_mixed() && now.rate() <= before.rate()
        });
        let worse = exact::within(
            chance,
            self.level * if steady { 1.0 } else { weights::exact::MARGIN },
        );
        let named = if worse {
            exact::which_fell(&pairs, weights::exact::FALSELY_NAMED)
        } else {
            Vec::new()
        };
        Comparison {
            worse,
            strength: Strength::Chance(chance),
            named,
        }
    }

    /// The smallest fall in the suite's pass rate that these trials speak clearly against.
    pub fn drop_ruled_out(&self, now: &[Tally]) -> Option<f64> {
        let now = self.compared_part(now);
        let larger = LARGER_DROPS
            .into_iter()
            .filter(|&drop| drop > self.policy.drop);
        let mut drops = std::iter::once(self.policy.drop).chain(larger);
        if let Some(odds) = &self.odds {
            return drops.find(|&drop| {
                odds.odds_of_drop(&now, drop)
                    .is_some_and(|odds| odds <= weights::RULED_OUT)
            });
        }
        let mut changes = Vec::new();
        for (before, now) in self.baseline.iter().zip(&now) {
            if now.trials() > 0 {
                changes.push(now.rate() - before.rate());
            }
        }
        let change = interval::paired_difference(&changes)?;
        drops.find(|&drop| change.low > -drop)
    }
}

/// Whether one case's fall is plain on its own, with no help from the rest of the suite.
pub(crate) fn clearly_fell(before: Tally, now: Tally) -> bool {
    let level = if before.is_mixed() || now.is_mixed() {
        CLEAR_LEVEL_MIXED
    } else {
        CLEAR_LEVEL_STEADY
    };
    now.trials() > 0
        && before.rate() - now.rate() >= CLEAR_FALL
        && exact::within(exact::fisher(before, now), level)
}
