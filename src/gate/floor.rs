//! `min_pass_rate` is a claim about a case's true rate, so falling under it takes evidence.

use crate::stats::{Tally, exact};

/// How much better "well under the floor" explains the trials than "just at it". By Ville's
/// inequality, a case that meets its floor reaches `1 / level` at most `level` of the time.
fn odds_under(now: Tally, floor: f64) -> f64 {
    let odds = |share: f64| {
        let failure = (1.0 - floor * share) / (1.0 - floor);
        (f64::from(now.passed) * share.ln() + f64::from(now.failed) * failure.ln()).exp()
    };
    0.4 * odds(0.03) + 0.4 * odds(0.5) + 0.2 * odds(0.8)
}

/// `fixed` says that the number of trials did not depend on their results, which allows a sharper test.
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
    let cleared =
        now.failed == 0 || floor >= 1.0 || (now.rate() >= floor && odds_under(now, floor) < 0.2);
    !cleared && floor > 0.0 && !is_under(now, floor, level, false)
}
