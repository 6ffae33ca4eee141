//! What a suite says and what a trial leaves, as plain data.

pub(crate) mod matcher;
pub(crate) mod pin;
pub(crate) mod price;
pub(crate) mod redact;
pub(crate) mod spec;
pub(crate) mod template;
pub(crate) mod transcript;
pub(crate) mod trial;
