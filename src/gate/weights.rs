//! The gate's fitted numbers, from the suites of `benches/gate.rs`. They steer what is caught soonest and
//! at what cost. The bound on false alarms needs only that the shares of the harms sum to one.

// The share of each harm in the mixture.
pub const ONE: f64 = 0.24;
pub const SOME: f64 = 0.28;
pub const SCALED: f64 = 0.18;
pub const SHIFTED: f64 = 0.27;
pub const FURTHER: f64 = 0.03;

/// How many cases the harm "some got worse" expects, and at most what share of a small suite.
pub const A_FEW: f64 = 4.5;
pub const A_FEW_AT_MOST: f64 = 0.15;
pub const MOST_CHANCE_AMONG_A_FEW: f64 = 0.5;
/// The share of harmed cases that broke outright, where the rest were halved.
pub const BROKEN_IF_ONE: f64 = 0.9;
pub const BROKEN_IF_SOME: f64 = 0.25;
/// A case's chance of being the one that broke goes with this power of its pass rate.
pub const EXPOSURE_POWER: f64 = 1.5;
/// What is left of a broken case's pass rate.
pub const BROKEN_FACTOR: f64 = 0.03;
/// What is left of every rate, at most, when the suite fell further than the drop worth catching.
pub const FURTHER_AT_MOST: f64 = 0.7;
/// No supposed drop takes more than this share of the suite's pass rate.
pub const MOST_OF_THE_MEAN: f64 = 0.95;

/// The share of harmful changes that fix some cases too.
pub const WITH_FIXES: f64 = 0.33;
/// The share of cases that such a change is expected to fix.
pub const FIXED_SHARE: f64 = 0.2;
pub const MOST_FIXABLE: f64 = 0.75;
/// The least that a fixed case passes.
pub const FIXED_RATE: f64 = 0.97;

/// At these odds or lower, a report says that a drop would have shown.
pub const RULED_OUT: f64 = 0.35;

/// For a thin baseline.
pub mod exact {
    /// The share of the false-alarm budget that the test may spend.
    pub const MARGIN: f64 = 0.7;
    /// The level at which it names cases.
    pub const FALSELY_NAMED: f64 = 0.1;
}

/// For naming the cases, once the gate is red.
pub mod blame {
    use crate::gate::effect::Effect;

    /// What may have befallen the whole suite, each with its weight.
    pub const BACKGROUNDS: [(Effect, f64); 4] =
        [(Effect::Same, 1.0), (Effect::Scaled, 0.3), (Effect::Shifted, 0.3), (Effect::ScaledFurther, 0.1)];
    /// A case is named at this chance of harm, if its own trials also give these odds of it.
    pub const NAMED_FROM: f64 = 0.95;
    pub const OWN_ODDS: f64 = 10.0;
    pub const MOST_CHANCE: f64 = 0.9;
    pub const BROKEN: f64 = 0.6;
    /// A case that was not harmed on its own account went as the rest did, or may have been fixed.
    pub const AS_THE_REST: f64 = 0.9;
    pub const FIXED: f64 = 0.1;

    /// How many of `cases` may have been harmed, each number with its weight.
    pub fn numbers_harmed(cases: f64) -> [(f64, f64); 5] {
        [(0.1, 0.3), (1.0, 1.0), (4.0, 0.5), (cases * 0.3, 0.05), (cases * 2.0, 0.05)]
    }
}

/// For choosing the next round's trials.
pub mod sampling {
    /// A batch is this share of the trials that a case has, plus this much for the square of the round.
    pub const BATCH_SHARE: f64 = 0.8;
    pub const BATCH_BY_ROUND: f64 = 0.2;
    /// A case that is expected to pass less often than this has too little to lose for more trials.
    pub const WORTH_WATCHING: f64 = 0.3;
    /// After an alarm, a case that is expected to pass more often than this gets a second trial.
    pub const SOLID: f64 = 0.7;
    /// Between these chances of having been harmed, a case is neither cleared nor named.
    pub const CLEARED: f64 = 0.03;
    pub const NAMED: f64 = 0.999;
    /// Suspicion goes with this power of a case's pass rate, and must pass a bar that rises each round.
    pub const SUSPICION_POWER: f64 = 2.75;
    pub const SUSPICION_BAR: f64 = 0.44;
    pub const BAR_GROWTH: f64 = 1.3;
    /// Above these odds, a broad fall is not yet ruled out.
    pub const SCALED_BAR: f64 = 0.05;
    pub const SHIFTED_BAR: f64 = 0.15;
    /// A round seeks the nats that would bring the odds down to their bar, up to a most, and some to spare.
    pub const MOST_NATS: f64 = 1.3;
    pub const SPARE_NATS: f64 = 0.3;
    /// It seeks that many times over, and more in later rounds.
    pub const EAGERNESS: f64 = 1.35;
    pub const EAGERNESS_BY_ROUND: f64 = 0.4;
    /// Each repeat of a case says less, since the case's own rate is uncertain too.
    pub const REPEAT_DISCOUNT: f64 = 0.5;
    /// A trial is not worth running if it tells less than this share of what the best one does.
    pub const LEAST_SHARE_OF_BEST: f64 = 0.1;
    /// A case that passed this seldom and now passes gets enough trials to be called improved.
    pub const HOPELESS: f64 = 0.1;
    pub const TRIALS_TO_SHOW_A_FIX: u32 = 3;
}
