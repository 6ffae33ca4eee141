//! Trials that are too few to show a regression, and too bad to be called a pass.

use super::THIN;
use crate::stats::{Tally, exact};

/// A case that passed this often has hardly been seen to fail, so one failure with no pass needs a
/// second look.
const SOLID: f64 = 0.9;
const MOSTLY_PASSING: f64 = 0.7;
/// How unlikely a less solid case's failures must be on their own.
const UNLIKELY: f64 = 0.025;
/// How unlikely it must be that falls outnumber rises by so much, were each as likely as the other.
const LOPSIDED: f64 = 0.125;

pub(crate) fn has_flipped(before: Tally, now: Tally) -> bool {
    before.rate() >= MOSTLY_PASSING && now.passed == 0 && now.failed > 0
}

/// The places in `pairs` of the cases that used to pass and have not passed once, where that leans
/// towards harm. Each pair is a case's baseline and its trials now.
pub(crate) fn unresolved(pairs: &[(Tally, Tally)]) -> Vec<usize> {
    let mut falls = 0;
    let mut rises = 0;
    for (before, now) in pairs.iter().filter(|(_, now)| now.trials() > 0) {
        falls += u32::from(now.rate() < before.rate());
        rises += u32::from(now.rate() > before.rate());
    }
    // Against a thin baseline cases flip both ways by chance, so only flips that do not balance
    // mean anything.
    let is_lopsided = rises == 0 || exact::binomial(Tally::new(rises, falls), 0.5) <= LOPSIDED;
    let mut leaning = Vec::new();
    for (at, &(before, now)) in pairs.iter().enumerate() {
        if !has_flipped(before, now) {
            continue;
        }
        let leans = if before.trials() <= THIN {
            is_lopsided
        } else {
            before.rate() >= SOLID || exact::fisher(before, now) <= UNLIKELY
        };
        if leans {
            leaning.push(at);
        }
    }
    leaning
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collapse_leans_unless_chance_flips_balance_it() {
        let moved = |before: [u32; 2], now: [u32; 2], cases| {
            vec![(Tally::new(before[0], before[1]), Tally::new(now[0], now[1])); cases]
        };
        let flips = |down, up| {
            [
                moved([1, 0], [0, 1], down),
                moved([0, 1], [1, 0], up),
                moved([1, 0], [1, 0], 10),
            ]
            .concat()
        };
        let table = [
            (flips(4, 0), 4),
            (flips(7, 1), 7),
            (flips(4, 3), 0),
            (flips(0, 0), 0),
            (
                [moved([10, 0], [0, 1], 1), moved([0, 10], [1, 0], 3)].concat(),
                1,
            ),
            (moved([10, 0], [1, 1], 1), 0),
            (moved([15, 5], [0, 1], 1), 0),
            (moved([15, 5], [0, 4], 1), 1),
        ];
        for (pairs, expected) in table {
            assert_eq!(unresolved(&pairs).len(), expected, "{pairs:?}");
        }
    }
}
