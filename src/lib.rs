//! An eval harness and regression gate for AI agents. `docs/architecture.md` is the tour.
//!
//! A module imports only from those listed above it. The first three layers open no file or socket
//! and read no clock or environment. The library exists for the binary, its tests and its benchmarks,
//! and is no stable interface.

#![forbid(unsafe_code)]

// 1. Vocabulary: plain data.
pub mod limits;

pub mod hash;
pub mod text;
pub mod tool_name;

pub mod diagnostic;
pub mod transcript;

pub mod matcher;
pub mod node;
pub mod price;
pub mod template;
pub mod trial;

pub mod redact;

pub mod pin;
pub mod spec;

// 2. Pure logic.
pub mod mock;
pub mod stats;
pub mod wire;

pub mod evidence;

pub mod check;
pub mod gate;
pub mod trace;

pub mod baseline;
pub mod calibration;

pub mod event;

pub mod summary;

// 3. Presentation.
pub mod report;

// 4. Input and output.
pub mod files;
pub mod git;
pub mod http;
pub mod process;
pub mod yaml;

pub mod dotenv;

pub mod provider;
pub mod store;
pub mod table;
pub mod workspace;

pub mod judge;
pub mod observe;
pub mod suite;

pub mod agent;

// 5. Orchestration.
pub mod conversation;
pub mod grade;

pub mod example;
pub mod import;
pub mod labels;
pub mod run;

// 6. Entry.
pub mod cli;
