//! Text, JSON, hashes, limits and error messages: what every other folder needs.

pub(crate) mod diagnostic;
pub mod hash;
pub(crate) mod json;
pub mod limits;
pub(crate) mod text;
pub(crate) mod tool_name;
