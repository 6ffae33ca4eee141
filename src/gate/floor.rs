//! `min_pass_rate` is a claim about a case's true rate, so falling under it takes evidence.

use crate::stats::{Tally, exact};

/// One way to be under the floor.
struct Shortfall {
    /// The true rate, as a share of the floor.
    share: f64,
    weight: f64,
}

const SHORTFALLS: [Shortfall; 3] = [
    Shortfall {
        share: 0.03,
        weight: 0.4,
    },
    Shortfall {
        share: 0.5,
        weight: 0.4,
    },
    Shortfall {
        share: 0.8,
        weight: 0.2,
    },
];
/// Below these odds, a case that is at its floor needs no more trials.
const CLEARED: f64 = 0.2;

/// How much better "well under the floor" explains the trials than "just at it". By Ville's
/// inequality, a case that meets its floor reaches `1 / level` at most `level` of the time.
fn odds_under(now: Tally, floor: f64) -> f64 {
    let mut odds = 0.0;
    for Shortfall { share, weight } in SHORTFALLS {
        let failure = (1.0 - floor * share) / (1.0 - floor);
        let log_odds = f64::from(now.passed) * share.ln() + f64::from(now.failed) * failure.ln();
        odds += weight * log_odds.exp();
    }
    odds
}

/// `fixed` says that the number of trials did not depend on their results, which allows a sharper
/// test.
pub(crate) fn is_under(now: Tally, floor: f64, level: f64, fixed: bool) -> bool {
    if now.trials() == 0 || now.rate() >= floor {
        false
    } else if fixed || floor >= 1.0 {
        exact::binomial(now, floor) <= level
    } else {
        odds_under(now, floor) >= 1.0 / level
    }
}

pub(crate) fn is_open(now: Tally, floor: f64, level: f64) -> bool {
    let cleared = now.failed == 0
        || floor >= 1.0
        || (now.rate() >= floor && odds_under(now, floor) < CLEARED);
    !cleared && floor > 0.0 && !is_under(now, floor, level, false)
}
