//! The gate's fitted numbers. `cargo bench --bench fit` fits them again, and prints [`FITTED`].
//! Its search is local and noisy, so each fit gives other numbers that do about as well. `tag` and
//! the bars of tags, shifts and gains are set by hand after it, stricter than it leaves them.
//!
//! They steer what is caught soonest and at what cost. No value of them can break the bound on
//! false alarms.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weights {
    // The weight of each harm in the mixture, where that of one case's is 1.
    pub some: f64,
    pub tag: f64,
    pub scaled: f64,
    pub shifted: f64,
    // Within harm to one case, where a halving's weight is 1.
    pub broken: f64,
    pub quartered: f64,
    /// A case's chance of being the harmed one goes with this power of its pass rate.
    pub exposure_power: f64,
    /// The odds that a harmful change fixes some cases too.
    pub with_fixes: f64,

    /// A case starts with two trials if it is expected to fail less often than this, and with
    /// three under the next.
    pub two_trials_under: f64,
    pub three_trials_under: f64,
    /// A case that failed is followed until the odds that it halved are down to this bar.
    pub case_bar: f64,
    /// For a case that is expected to fail more often than this, the bar goes up with the next
    /// power of its pass rate, since a flaky case shows little.
    pub flaky_from: f64,
    pub case_bar_power: f64,
    /// It is also followed while the odds that it broke are above this.
    pub break_bar: f64,
    /// A follow-up takes this many times the passes that would clear the case,
    pub follow_up_stretch: f64,
    /// and this share of the trials that it has.
    pub follow_up_growth: f64,

    // The survey goes on until the odds of each of these are down to its bar.
    pub scaled_bar: f64,
    pub shifted_bar: f64,
    pub tag_bar: f64,
    pub gain_bar: f64,
    /// The suite's bars go down with this power of its size, since more cases share the cost.
    pub bar_size_power: f64,
    /// A round seeks the nats that would bring the odds down to their bar, and these to spare,
    pub spare_nats: f64,
    /// times this, and more in each later round.
    pub eagerness: f64,
    pub eagerness_by_round: f64,
    /// Each repeat of a case says less, since the case's own rate is uncertain too.
    pub repeat_discount: f64,
    /// A trial that is expected to bring fewer nats than this is not run.
    pub least_nats: f64,
    /// A run does not end green at these odds of harm or above, while trials are left to settle it.
    pub doubt: f64,
}

pub const FITTED: Weights = Weights {
    some: 0.0409,
    tag: 0.18,
    scaled: 0.0503,
    shifted: 0.153,
    broken: 0.101,
    quartered: 0.0953,
    exposure_power: 3.57,
    with_fixes: 0.158,
    two_trials_under: 0.281,
    three_trials_under: 0.00916,
    case_bar: 0.988,
    flaky_from: 0.142,
    case_bar_power: 18.7,
    break_bar: 2.38,
    follow_up_stretch: 1.2,
    follow_up_growth: 0.241,
    scaled_bar: 0.106,
    shifted_bar: 0.5,
    tag_bar: 0.3,
    gain_bar: 1.25,
    bar_size_power: 0.285,
    spare_nats: 0.115,
    eagerness: 0.842,
    eagerness_by_round: 0.0755,
    repeat_discount: 0.314,
    least_nats: 0.0299,
    doubt: 1.15,
};
