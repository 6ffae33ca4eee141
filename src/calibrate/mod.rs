//! People's labels: collecting them, reading them back, and putting the same questions to the judge.

pub mod asking;
pub mod file;
pub mod measure;
pub mod sample;
pub mod sitting;

pub const VERSION: u32 = 1;
