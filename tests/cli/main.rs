//! The product as users meet it: the real binary, real files and real loopback servers.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod baseline;
mod calibrate;
mod checks;
mod docs;
mod formats;
mod gate;
mod import;
mod judge;
mod loading;
mod mocks;
mod observe;
mod reports;
mod safety;
