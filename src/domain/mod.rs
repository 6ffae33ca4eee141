//! What a suite says and what a trial leaves, as plain data.

pub mod matcher;
pub mod pin;
pub mod price;
pub mod redact;
pub mod spec;
pub mod template;
pub mod transcript;
pub mod trial;
