//! Text, JSON, hashes, limits and error messages: what every other folder needs.

pub mod diagnostic;
pub mod hash;
pub mod json;
pub mod limits;
pub mod text;
pub mod tool_name;
