//! Whether a provider turns every trial away, as with a bad key, or only some case's.

use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct Refusals {
    /// The cases turned away since any trial was last answered.
    unexplained: BTreeSet<usize>,
    /// Cases that were turned away while others were answered, and so say nothing of the rest.
    on_their_own: BTreeSet<usize>,
    any_answered: bool,
    latest: String,
}

impl Refusals {
    pub(crate) fn refused(&mut self, case: usize, why: &str) {
        if !self.on_their_own.contains(&case) {
            self.unexplained.insert(case);
            why.clone_into(&mut self.latest);
        }
    }

    pub(crate) fn answered(&mut self) {
        self.any_answered = true;
        self.on_their_own.append(&mut self.unexplained);
    }

    /// While this holds, trials go one at a time, and to other cases.
    pub(crate) fn in_doubt(&self) -> bool {
        !self.unexplained.is_empty()
    }

    pub(crate) fn could_explain(&self, case: usize) -> bool {
        !self.unexplained.contains(&case) && !self.on_their_own.contains(&case)
    }

    /// For when no trial is running. `has_other_case` is whether one that [`Self::could_explain`]
    /// wants a trial.
    pub(crate) fn reason_to_stop(&self, has_other_case: bool) -> Option<&str> {
        // A key that has worked is given one more chance than one that never has.
        let enough = if self.any_answered { 3 } else { 2 };
        (self.unexplained.len() >= enough
            || (self.in_doubt() && !has_other_case && !self.any_answered))
            .then_some(&self.latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_stops_only_when_refusals_are_not_one_cases_own() {
        // A digit is a case that was refused, and `+` is a trial that was answered.
        for (events, has_other_case, stops) in [
            ("0", true, false),
            ("0", false, true),
            ("01", true, true),
            ("01+", true, false),
            ("+000", false, false),
            ("01+012", true, false),
            ("+012", true, true),
        ] {
            let mut refusals = Refusals::default();
            for event in events.chars() {
                match event.to_digit(10) {
                    Some(case) => refusals.refused(case as usize, "no"),
                    None => refusals.answered(),
                }
            }
            assert_eq!(
                refusals.reason_to_stop(has_other_case).is_some(),
                stops,
                "{events}"
            );
        }
    }
}
