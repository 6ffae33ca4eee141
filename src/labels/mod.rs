//! People's labels: collecting them, reading them back, and putting the same questions to the judge.

pub mod asking;
pub mod file;
pub mod sample;

pub const VERSION: u32 = 1;
