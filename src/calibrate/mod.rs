//! People's labels: collecting them, reading them back, and putting the same questions to the
//! judge.

pub(crate) mod asking;
pub(crate) mod file;
pub(crate) mod measure;
pub(crate) mod sample;
pub(crate) mod sitting;

pub(crate) const VERSION: u32 = 1;
