//! A run's events, and all that is worked out from them.

pub mod baseline;
pub mod calibration;
pub mod event;
pub mod summary;
