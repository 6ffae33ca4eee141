//! Says, as results come in, how many trials each case should have.
//!
//! Every choice rests on a set of trials that was fixed before they ran: a case's first so many, in
//! the order of their start. So quick trials cannot speak for slow ones, and the same results lead
//! to the same trials however they are timed.

use super::follow_up::MARGIN;
use super::{Gate, blame, lean};
use crate::domain::spec::policy::Trials;
use crate::stats::Tally;

const MOST_SURVEY_ROUNDS: u32 = 8;
/// How often a run that would end in doubt is taken up again.
const MOST_LAST_LOOKS: u32 = 3;
/// This many trials name a case that broke or nearly did. Once the survey's first round has shown a broad fall, no
/// follow-up goes further.
const ENOUGH_TO_NAME: u32 = 14;

#[derive(Clone, Default)]
struct Track {
    /// The passes among its first one, two, three… trials.
    passes: Vec<u32>,
    wanted: u32,
    /// The numbers of trials at which it is still to be looked at.
    looks: Vec<u32>,
}

impl Track {
    fn done(&self) -> u32 {
        self.passes.len() as u32
    }

    /// Its first `most` trials, or as many as it has.
    fn first(&self, most: u32) -> Tally {
        let trials = most.min(self.done());
        let passed = trials
            .checked_sub(1)
            .map_or(0, |last| self.passes[last as usize]);
        Tally::new(passed, trials - passed)
    }
}

#[derive(Default)]
struct Survey {
    /// The trials of each compared case that the open round rests on.
    counts: Vec<u32>,
    /// How many cases still lack some of those. At 0, no round is open.
    waiting: usize,
    round: u32,
    /// None until the first round is in.
    fell_broadly: Option<bool>,
}

pub(crate) struct Sampler<'a> {
    gate: &'a Gate,
    tracks: Vec<Track>,
    survey: Survey,
    /// Long follow-ups that wait for the survey's first round: the case, and its trials.
    held: Vec<(usize, u32)>,
    last_looks: u32,
    raised: Vec<usize>,
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(gate: &'a Gate) -> Self {
        let cases = gate.entries.len();
        let mut sampler = Self {
            gate,
            tracks: vec![Track::default(); cases],
            survey: Survey::default(),
            held: Vec::new(),
            last_looks: 0,
            raised: Vec::new(),
        };
        let mut first: Vec<_> = (0..cases).map(|case| gate.first_trials(case)).collect();
        if let Some(odds) = gate.odds.as_ref().filter(|_| gate.trials == Trials::Auto) {
            let fits = odds
                .fitter
                .fits(&vec![Tally::default(); gate.compared.len()]);
            let mut counts = gate.compared_part(&first);
            gate.plan_survey(odds, &fits, &odds.weigh(&fits), 0, &mut counts);
            for (&case, &count) in gate.compared.iter().zip(&counts) {
                first[case] = count;
            }
            sampler.survey.waiting = counts.len();
            sampler.survey.counts = counts;
        }
        for (track, first) in sampler.tracks.iter_mut().zip(first) {
            track.wanted = first;
            track.looks.push(first);
        }
        sampler
    }

    pub(crate) fn wanted(&self, case: usize) -> u32 {
        self.tracks[case].wanted
    }

    /// The cases that have come to want more trials since this was last asked.
    pub(crate) fn take_raised(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.raised)
    }

    /// Takes a case's next trial, in the order in which they were started.
    pub(crate) fn add(&mut self, case: usize, passed: bool) {
        if self.gate.is_fixed(case) && self.survey.waiting == 0 {
            return;
        }
        let track = &mut self.tracks[case];
        track
            .passes
            .push(track.passes.last().unwrap_or(&0) + u32::from(passed));
        let done = track.done();
        let is_due = track.looks.contains(&done);
        let place = self.gate.place_of[case].filter(|_| self.survey.waiting > 0);
        if is_due {
            self.look(case, done);
        }
        if place.is_some_and(|at| self.survey.counts[at] == done) {
            self.survey.waiting -= 1;
            if self.survey.waiting == 0 {
                self.close_round();
            }
        }
    }

    /// Has `case` go on to `trials`, and be looked at there.
    pub(crate) fn ask(&mut self, case: usize, trials: u32) {
        if self.gate.is_fixed(case) {
            return;
        }
        let trials = match self.gate.trials {
            Trials::Auto => trials.min(self.gate.policy.max_trials),
            Trials::Recording | Trials::Exactly(_) => trials,
        };
        let track = &mut self.tracks[case];
        if trials > track.wanted {
            track.wanted = trials;
            self.raised.push(case);
        }
        if !track.looks.contains(&trials) {
            track.looks.push(trials);
            if trials <= track.done() {
                self.look(case, trials);
            }
        }
    }

    fn look(&mut self, case: usize, trials: u32) {
        let now = self.tracks[case].first(trials);
        self.ask(case, self.gate.next_apart(case, now));
        if self.gate.trials != Trials::Auto {
            return;
        }
        let next = self.gate.next_for_harm(case, now, false);
        match self.survey.fell_broadly {
            _ if trials < ENOUGH_TO_NAME => self.ask(case, next.min(ENOUGH_TO_NAME)),
            None => self.held.push((case, next)),
            Some(false) => self.ask(case, next),
            Some(true) => {}
        }
    }

    fn compared_so_far(&self) -> Vec<Tally> {
        let cases = self.gate.compared.iter().zip(&self.survey.counts);
        cases
            .map(|(&case, &count)| self.tracks[case].first(count))
            .collect()
    }

    /// Weighs the survey's round, and opens the next if a question is left.
    fn close_round(&mut self) {
        let gate = self.gate;
        let Some(odds) = &gate.odds else {
            return;
        };
        // Follow-ups may have run all that the next round needs.
        while self.survey.waiting == 0 {
            let fits = odds.fitter.fits(&self.compared_so_far());
            let weight = odds.weigh(&fits);
            if self.survey.fell_broadly.is_none() {
                let fell_broadly = weight.broad >= MARGIN * gate.alarm_at();
                self.survey.fell_broadly = Some(fell_broadly);
                for (case, trials) in std::mem::take(&mut self.held) {
                    if !fell_broadly {
                        self.ask(case, trials);
                    }
                }
            }
            self.survey.round += 1;
            let mut counts = self.survey.counts.clone();
            if self.survey.round < MOST_SURVEY_ROUNDS + self.last_looks {
                gate.plan_survey(odds, &fits, &weight, self.survey.round, &mut counts);
            }
            if counts == self.survey.counts {
                return;
            }
            for (at, &case) in gate.compared.iter().enumerate() {
                if counts[at] > self.survey.counts[at] {
                    self.survey.waiting += usize::from(counts[at] > self.tracks[case].done());
                    self.ask(case, counts[at]);
                }
            }
            self.survey.counts = counts;
        }
    }

    /// For when no trial is running, and none can be started. False if the run is over.
    pub(crate) fn go_on(&mut self) -> bool {
        if self.survey.waiting > 0 {
            // Some case cannot get its trials, and the others' must still be weighed.
            self.survey.waiting = 0;
            self.close_round();
        }
        while self.raised.is_empty() && self.last_looks < MOST_LAST_LOOKS && self.take_last_look() {
        }
        !self.raised.is_empty()
    }

    /// Each question has seen only its own trials. This weighs them all, and asks for what
    /// would settle the verdict or the blame. False means that the verdict is settled.
    fn take_last_look(&mut self) -> bool {
        let gate = self.gate;
        let Some(odds) = gate.odds.as_ref().filter(|_| gate.trials == Trials::Auto) else {
            return false;
        };
        self.last_looks += 1;
        self.survey.counts = gate
            .compared
            .iter()
            .map(|&case| self.tracks[case].done())
            .collect();
        let now = self.compared_so_far();
        let fits = odds.fitter.fits(&now);
        let total = odds.weigh(&fits).total;
        if total >= gate.alarm_at() {
            for at in blame::of(odds, &fits).suspects {
                self.ask(
                    gate.compared[at],
                    (2 * now[at].trials()).min(2 * ENOUGH_TO_NAME),
                );
            }
            return false;
        }
        self.survey.fell_broadly = Some(false);
        for at in lean::unresolved(&gate.pairs(&now)) {
            self.ask(gate.compared[at], 2 * now[at].trials());
        }
        if total < gate.weights.doubt {
            return false;
        }
        for (&case, &now) in gate.compared.iter().zip(&now) {
            self.ask(case, gate.next_for_harm(case, now, true));
        }
        self.survey.round = self.survey.round.min(MOST_SURVEY_ROUNDS - 1);
        self.close_round();
        true
    }
}
