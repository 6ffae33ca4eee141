//! Reads the settings of a `python` or `node` agent.

use super::loader::Loader;
use crate::domain::spec::agent::Program;
use crate::domain::spec::function::{Function, Language};
use crate::input::node::Node;

impl Loader<'_> {
    pub(super) fn function(
        &mut self,
        agent: &Node,
        node: &Node,
        language: Language,
    ) -> Option<Function> {
        let Some((module, function)) = node
            .text()?
            .rsplit_once(':')
            .filter(|(module, function)| !module.is_empty() && !function.is_empty())
        else {
            return self.refuse(
                node.error("this names no function"),
                "write FILE:FUNCTION, such as agent.py:run",
            );
        };
        let usual = match language {
            Language::Python if cfg!(windows) => "python",
            Language::Python => "python3",
            Language::Node => "node",
        };
        let interpreter = match agent.get("interpreter") {
            Some(own) => self.program(own)?,
            None => Program {
                words: vec![usual.into()],
                span: node.span.clone(),
            },
        };
        // Python can also import by a dotted name.
        let is_file = language == Language::Node || module.ends_with(".py");
        if is_file && !module.contains("${") && !self.root.join(module).is_file() {
            return self.refuse(
                node.error(format!("there is no file {module}")),
                "paths are relative to the folder of agent-eval.yaml",
            );
        }
        Some(Function {
            language,
            interpreter,
            module: module.into(),
            name: function.into(),
            reset: agent.string_at("reset"),
        })
    }

    /// The source files that a report watches for changes, with their hashes.
    pub(super) fn function_sources(&self, function: &Function) -> Vec<(String, String)> {
        self.sources_in(std::slice::from_ref(&function.module))
    }
}
