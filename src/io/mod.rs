//! Files, git, processes, HTTP and signals.

pub mod files;
pub mod git;
pub mod http;
pub mod process;
pub mod provider;
pub mod runtime;
