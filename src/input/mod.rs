//! YAML, tables and `.env` files, as values that know their place.

pub mod dotenv;
pub mod node;
pub mod table;
pub mod yaml;
