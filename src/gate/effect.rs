//! The ways in which a change can move a pass rate.

/// What a change may have done to one case's pass rate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Same,
    Broken,
    Quartered,
    Halved,
    /// What the cases of one tag lose together.
    Dented,
    /// Every rate times the factor that costs the suite the drop worth catching.
    Scaled,
    /// The same drop in log-odds, which spares the solid cases.
    Shifted,
    ScaledFurther,
    Fixed,
    /// Every case loses the share of its failures that gains the suite that drop.
    Raised,
    /// The same gain in log-odds, which passes the hopeless cases by.
    Lifted,
}

use Effect::{
    Broken, Dented, Fixed, Halved, Lifted, Quartered, Raised, Same, Scaled, ScaledFurther, Shifted,
};

/// One value for each effect.
#[derive(Clone, Copy)]
pub(crate) struct PerEffect<T> {
    pub same: T,
    pub broken: T,
    pub quartered: T,
    pub halved: T,
    pub dented: T,
    pub scaled: T,
    pub shifted: T,
    pub further: T,
    pub fixed: T,
    pub raised: T,
    pub lifted: T,
}

impl<T> PerEffect<T> {
    pub(crate) fn from_fn(value: impl Fn(Effect) -> T) -> Self {
        Self {
            same: value(Same),
            broken: value(Broken),
            quartered: value(Quartered),
            halved: value(Halved),
            dented: value(Dented),
            scaled: value(Scaled),
            shifted: value(Shifted),
            further: value(ScaledFurther),
            fixed: value(Fixed),
            raised: value(Raised),
            lifted: value(Lifted),
        }
    }

    pub(crate) fn of(&self, effect: Effect) -> &T {
        match effect {
            Same => &self.same,
            Broken => &self.broken,
            Quartered => &self.quartered,
            Halved => &self.halved,
            Dented => &self.dented,
            Scaled => &self.scaled,
            Shifted => &self.shifted,
            ScaledFurther => &self.further,
            Fixed => &self.fixed,
            Raised => &self.raised,
            Lifted => &self.lifted,
        }
    }
}
