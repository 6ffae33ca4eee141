//! The gate's fitted numbers, from the suites of `benches/gate.rs`. They steer what is caught
//! soonest and at what cost. The bound on false alarms needs only that the shares of the harms sum
//! to one.

// The share of each harm in the mixture.
pub(crate) const ONE: f64 = 0.24;
pub(crate) const SOME: f64 = 0.28;
pub(crate) const SCALED: f64 = 0.18;
pub(crate) const SHIFTED: f64 = 0.27;
pub(crate) const FURTHER: f64 = 0.03;

/// How many cases the harm "some got worse" expects, and at most what share of a small suite.
pub(crate) const A_FEW: f64 = 4.5;
pub(crate) const A_FEW_AT_MOST: f64 = 0.15;
pub(crate) const MOST_CHANCE_AMONG_A_FEW: f64 = 0.5;
/// The share of harmed cases that broke outright, where the rest were halved.
pub(crate) const BROKEN_IF_ONE: f64 = 0.9;
pub(crate) const BROKEN_IF_SOME: f64 = 0.25;
/// A case's chance of being the one that broke goes with this power of its pass rate.
pub(crate) const EXPOSURE_POWER: f64 = 1.5;
/// What is left of a broken case's pass rate.
pub(crate) const BROKEN_FACTOR: f64 = 0.03;
/// What is left of every rate, at most, when the suite fell further than the drop worth catching.
pub(crate) const FURTHER_AT_MOST: f64 = 0.7;
/// No supposed drop takes more than this share of the suite's pass rate.
pub(crate) const MOST_OF_THE_MEAN: f64 = 0.95;

/// The share of harmful changes that fix some cases too.
pub(crate) const WITH_FIXES: f64 = 0.33;
/// The share of cases that such a change is expected to fix.
pub(crate) const FIXED_SHARE: f64 = 0.2;
pub(crate) const MOST_FIXABLE: f64 = 0.75;
/// The least that a fixed case passes.
pub(crate) const FIXED_RATE: f64 = 0.97;

/// At these odds or lower, a report says that a drop would have shown.
pub(crate) const RULED_OUT: f64 = 0.35;

/// For a thin baseline.
pub(crate) mod exact {
    /// The share of the false-alarm budget that the test may spend.
    pub(crate) const MARGIN: f64 = 0.7;
    /// The level at which it names cases.
    pub(crate) const FALSELY_NAMED: f64 = 0.1;
}

/// For naming the cases, once the gate is red.
pub(crate) mod blame {
    use crate::gate::effect::Effect;

    /// What may have befallen the whole suite, each with its weight.
    pub(crate) const BACKGROUNDS: [(Effect, f64); 4] = [
        (Effect::Same, 1.0),
        (Effect::Scaled, 0.3),
        (Effect::Shifted, 0.3),
        (Effect::ScaledFurther, 0.1),
    ];
    /// A case is named at this chance of harm, if its own trials also give these odds of it.
    pub(crate) const NAMED_FROM: f64 = 0.95;
    pub(crate) const OWN_ODDS: f64 = 10.0;
    pub(crate) const MOST_CHANCE: f64 = 0.9;
    pub(crate) const BROKEN: f64 = 0.6;
    /// A case that was not harmed on its own account went as the rest did, or may have been fixed.
    pub(crate) const AS_THE_REST: f64 = 0.9;
    pub(crate) const FIXED: f64 = 0.1;

    /// How many of `cases` may have been harmed, each number with its weight.
    pub(crate) fn numbers_harmed(cases: f64) -> [(f64, f64); 5] {
        [
            (0.1, 0.3),
            (1.0, 1.0),
            (4.0, 0.5),
            (cases * 0.3, 0.05),
            (cases * 2.0, 0.05),
        ]
    }
}

/// For choosing the next round's trials.
pub(crate) mod sampling {
    /// A batch is this share of the trials that a case has, plus this much for the square of the
    /// round.
    pub(crate) const BATCH_SHARE: f64 = 0.8;
    pub(crate) const BATCH_BY_ROUND: f64 = 0.2;
    /// A case that is expected to pass less often than this has too little to lose for more trials.
    pub(crate) const WORTH_WATCHING: f64 = 0.3;
    /// After an alarm, a case that is expected to pass more often than this gets a second trial.
    pub(crate) const SOLID: f64 = 0.7;
    /// Between these chances of having been harmed, a case is neither cleared nor named.
    pub(crate) const CLEARED: f64 = 0.03;
    pub(crate) const NAMED: f64 = 0.999;
    /// Suspicion goes with this power of a case's pass rate, and must pass a bar that rises each
    /// round.
    pub(crate) const SUSPICION_POWER: f64 = 2.75;
    pub(crate) const SUSPICION_BAR: f64 = 0.44;
    pub(crate) const BAR_GROWTH: f64 = 1.3;
    /// Above these odds, a broad fall is not yet ruled out.
    pub(crate) const SCALED_BAR: f64 = 0.05;
    pub(crate) const SHIFTED_BAR: f64 = 0.15;
    /// A round seeks the nats that would bring the odds down to their bar, up to a most, and some
    /// to spare.
    pub(crate) const MOST_NATS: f64 = 1.3;
    pub(crate) const SPARE_NATS: f64 = 0.3;
    /// It seeks that many times over, and more in later rounds.
    pub(crate) const EAGERNESS: f64 = 1.35;
    pub(crate) const EAGERNESS_BY_ROUND: f64 = 0.4;
    /// Each repeat of a case says less, since the case's own rate is uncertain too.
    pub(crate) const REPEAT_DISCOUNT: f64 = 0.5;
    /// A trial is not worth running if it tells less than this share of what the best one does.
    pub(crate) const LEAST_SHARE_OF_BEST: f64 = 0.1;
    /// A case that passed this seldom and now passes gets enough trials to be called improved.
    pub(crate) const HOPELESS: f64 = 0.1;
    pub(crate) const TRIALS_TO_SHOW_A_FIX: u32 = 3;
}
