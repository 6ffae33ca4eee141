//! An eval harness and regression gate for AI agents. `docs/architecture.md` is the tour.
//!
//! A folder imports only from those listed above it, which `tests/architecture.rs` holds it to.

#![forbid(unsafe_code)]

pub mod base;

pub mod domain;

pub mod stats;

pub mod wire;

pub mod evidence;

pub mod check;

pub mod gate;

pub mod results;

pub mod report;

// Only from here on are files, sockets, clocks and the environment used.

pub mod io;

pub mod input;

pub mod store;

pub mod suite;

pub mod judge;

pub mod agent;

pub mod run;

pub mod calibrate;

pub mod import;

pub mod example;

pub mod cli;
