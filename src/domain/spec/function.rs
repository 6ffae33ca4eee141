//! An agent that is a function or an object in Python or JavaScript.

use super::agent::Program;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    Node,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub language: Language,
    pub interpreter: Program,
    pub module: String,
    pub name: String,
    pub reset: Option<String>,
}
