//! `init` for an agent that already exists.
