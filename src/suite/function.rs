//! Reads the settings of a `python` or `node` agent.

use std::path::Path;

use super::loader::Loader;
use crate::domain::spec::agent::Program;
use crate::domain::spec::function::{Function, Language};
use crate::input::node::Node;
use crate::io::{files, project};

const SCRIPT_EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];

/// The module and the name in it. A JavaScript file alone means its default export.
fn split_target(target: &str, language: Language) -> Option<(&str, &str)> {
    let extension = files::extension(Path::new(target));
    if language == Language::Node && SCRIPT_EXTENSIONS.contains(&extension.as_str()) {
        return Some((target, "default"));
    }
    target
        .rsplit_once(':')
        .filter(|(module, name)| !module.is_empty() && !name.is_empty())
}

fn usual_interpreter(root: &Path, module: &str, language: Language) -> Vec<String> {
    if language == Language::Node {
        return vec!["node".into()];
    }
    // In a repository of several projects, the file's own comes before the config's.
    let file = root.join(module).canonicalize().ok();
    let folder = file.as_deref().and_then(Path::parent);
    let fallback = if cfg!(windows) { "python" } else { "python3" };
    folder
        .and_then(project::python)
        .or_else(|| project::python(root))
        .unwrap_or_else(|| vec![fallback.into()])
}

impl Loader<'_> {
    pub(super) fn function(
        &mut self,
        agent: &Node,
        node: &Node,
        language: Language,
    ) -> Option<Function> {
        let Some((module, function)) = split_target(node.text()?, language) else {
            return self.refuse(
                node.error("this names no function"),
                "write FILE:FUNCTION, such as agent.py:run",
            );
        };
        let interpreter = match agent.get("interpreter") {
            Some(own) => self.program(own)?,
            None => Program {
                words: usual_interpreter(self.root, module, language),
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
            project: project::top(self.root).to_owned(),
            span: node.span.clone(),
            module: module.into(),
            name: function.into(),
            reset: agent.string_at("reset"),
        })
    }

    /// The source files that a report watches for changes, with their hashes.
    pub(super) fn function_sources(&self, function: &Function) -> Vec<(String, String)> {
        let module = &function.module;
        if function.language == Language::Node || module.ends_with(".py") {
            return self.sources_in(std::slice::from_ref(module));
        }
        let path = module.replace('.', "/");
        self.sources_in(&[
            format!("{path}.py"),
            format!("{path}/__init__.py"),
            format!("src/{path}.py"),
            format!("src/{path}/__init__.py"),
        ])
    }
}
