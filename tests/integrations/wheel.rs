//! The install that needs no Rust.
