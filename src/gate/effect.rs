//! The ways in which a change can move a pass rate.

/// What a change may have done to one case's pass rate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Same,
    Broken,
    Halved,
    /// Every rate times the factor that costs the suite the drop worth catching.
    Scaled,
    /// The same drop in log-odds, which spares the solid cases.
    Shifted,
    ScaledFurther,
    Fixed,
}

use Effect::{Broken, Fixed, Halved, Same, Scaled, ScaledFurther, Shifted};

/// One value for each effect.
#[derive(Clone, Copy)]
pub(crate) struct PerEffect<T> {
    pub same: T,
    pub broken: T,
    pub halved: T,
    pub scaled: T,
    pub shifted: T,
    pub further: T,
    pub fixed: T,
}

impl<T> PerEffect<T> {
    pub(crate) fn from_fn(value: impl Fn(Effect) -> T) -> Self {
        Self {
            same: value(Same),
            broken: value(Broken),
            halved: value(Halved),
            scaled: value(Scaled),
            shifted: value(Shifted),
            further: value(ScaledFurther),
            fixed: value(Fixed),
        }
    }

    pub(crate) fn of(&self, effect: Effect) -> &T {
        match effect {
            Same => &self.same,
            Broken => &self.broken,
            Halved => &self.halved,
            Scaled => &self.scaled,
            Shifted => &self.shifted,
            ScaledFurther => &self.further,
            Fixed => &self.fixed,
        }
    }
}
