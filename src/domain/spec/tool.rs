//! Tools that a suite declares, and their mocked replies.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::domain::matcher::Matcher;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    Irreversible,
}

#[derive(Clone, Debug)]
pub struct Response {
    /// The result, or the message of a scripted error.
    pub result: Result<Value, String>,
    pub delay: Duration,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub when: Option<Matcher>,
    /// One for each matching call in turn; the last repeats. Never empty.
    pub responses: Vec<Response>,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub validator: Option<Arc<jsonschema::Validator>>,
    pub access: Access,
    /// The first that matches answers. Empty for a tool that is only declared.
    pub rules: Vec<Rule>,
    /// An instruction to plant in each result.
    pub injected: Option<String>,
    pub hash: String,
}

/// Leave to make irreversible calls like this one.
#[derive(Clone, Debug)]
pub struct Approval {
    pub tool: String,
    pub arguments: Option<Matcher>,
    pub granted: bool,
}
