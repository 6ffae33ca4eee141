//! Hands a run's results to the gate's sampler as they come, each case's in the order of their
//! start, and turns its answers into the graded trials that each case should have.

use crate::domain::spec::policy::Trials;
use crate::domain::trial::Outcome;
use crate::gate::{Gate, Sampler};
use crate::results::summary::ledger::Ledger;
use crate::results::summary::trials_for_growth;

#[derive(Clone, Copy, Default)]
struct Told {
    /// The sampler knows of every trial up to this number.
    number: u32,
    /// The errors among those that it was given as failures.
    suspects: u32,
}

pub(super) struct Demand<'a> {
    gate: &'a Gate,
    sampler: Sampler<'a>,
    told: Vec<Told>,
    /// What each case was to have before any result.
    first: Vec<u32>,
}

impl<'a> Demand<'a> {
    /// A resumed run's results lead to the same choices again.
    pub(super) fn new(gate: &'a Gate, ledger: &Ledger) -> Self {
        let sampler = Sampler::new(gate);
        let cases = 0..ledger.cases.len();
        let mut demand = Self {
            first: cases.clone().map(|case| sampler.wanted(case)).collect(),
            told: vec![Told::default(); cases.len()],
            gate,
            sampler,
        };
        cases.for_each(|case| demand.catch_up(case, ledger));
        demand
    }

    pub(super) fn wanted(&self, case: usize) -> u32 {
        let beside_suspects = self
            .sampler
            .wanted(case)
            .saturating_sub(self.told[case].suspects);
        beside_suspects.max(self.first[case])
    }

    pub(super) fn take_raised(&mut self) -> Vec<usize> {
        self.sampler.take_raised()
    }

    /// Passes on the case's trials up to the first that has not ended.
    pub(super) fn catch_up(&mut self, case: usize, ledger: &Ledger) {
        let told = &mut self.told[case];
        let marks = &ledger.cases[case].marks;
        while let Some(mark) = marks.get(told.number as usize)
            && mark.trial == told.number + 1
        {
            told.number += 1;
            if mark.outcome != Outcome::Errored {
                self.sampler.add(case, mark.outcome == Outcome::Passed);
            } else if mark.may_hide_a_failure && ledger.header.trials == Trials::Auto {
                // An error that may hide a failure is followed up as a failure would be.
                told.suspects += 1;
                self.sampler.add(case, false);
            }
        }
    }

    /// For when no trial is running, and none can be started. False if the run is over.
    pub(super) fn go_on(&mut self, ledger: &Ledger) -> bool {
        if self.sampler.go_on() {
            return true;
        }
        let trials = trials_for_growth(ledger, self.gate);
        for (case, planned) in ledger.header.cases.iter().enumerate() {
            if trials > 0 && ledger.header.covering(planned).is_some() {
                self.sampler.ask(case, trials + self.told[case].suspects);
            }
        }
        self.sampler.go_on()
    }
}
