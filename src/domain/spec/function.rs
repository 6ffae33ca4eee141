//! An agent that is a function or an object in Python or JavaScript.

use std::path::PathBuf;

use super::agent::Program;
use crate::base::diagnostic::Span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    Node,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub language: Language,
    pub interpreter: Program,
    /// The top of the project, which may lie above the config's folder.
    pub project: PathBuf,
    pub span: Span,
    pub module: String,
    pub name: String,
    pub reset: Option<String>,
}
