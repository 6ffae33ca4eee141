//! Assertions that no check can stand in for, as scripts that a runner carries out.

use serde_json::{Value, json};

use super::assertions::{Assertion, Converter, is_script, listed, schema, takes_list};
use super::source::{file_of, is_code};
use crate::base::hash;

struct Runner {
    interpreter: &'static str,
    path: &'static str,
    code: &'static str,
}

const NODE: Runner = Runner {
    interpreter: "node",
    path: "promptfoo/check.mjs",
    code: include_str!("../../../shims/promptfoo_check.mjs"),
};
const PYTHON: Runner = Runner {
    interpreter: "python3",
    path: "promptfoo/check.py",
    code: include_str!("../../../shims/promptfoo_check.py"),
};
const HASH_DIGITS: usize = 8;

impl Converter<'_> {
    /// Writes the assertion into a file of its own, for one of the two runners to carry out.
    pub(super) fn script(&mut self, assertion: Assertion) -> Result<Value, String> {
        let Assertion {
            kind,
            negated,
            mut value,
            settings,
            transforms,
            ..
        } = assertion;
        if takes_list(kind) {
            value = json!(listed(&value));
        } else if kind.ends_with("-json") && !value.is_null() {
            value = schema(&value)?;
        }
        let own = value.as_str().filter(|_| is_script(kind));
        for code in transforms.iter().copied().chain(own) {
            if code.starts_with("file://") {
                self.copy_script(file_of(code))?;
            }
        }

        let runner = if kind == "python" && transforms.is_empty() {
            PYTHON
        } else {
            NODE
        };
        self.add_runner(&runner);
        if kind == "python" || transforms.iter().any(|code| file_of(code).ends_with(".py")) {
            self.add_runner(&PYTHON);
        }
        let spec = json!({
            "type": kind,
            "not": negated,
            "value": value,
            "threshold": settings["threshold"],
            "config": settings["config"],
            "transforms": transforms,
            "calls": self.has_tools,
        });
        // The name holds the hash, so that an edit made by importing again counts as an edit of the
        // case.
        let name = format!("promptfoo/{kind}-{}.json", &hash::of(&spec)[..HASH_DIGITS]);
        self.findings
            .files
            .insert(name.clone(), format!("{spec:#}\n"));
        Ok(json!({"script": [runner.interpreter, runner.path, name]}))
    }

    fn add_runner(&mut self, runner: &Runner) {
        self.findings
            .files
            .insert(runner.path.into(), runner.code.into());
    }

    fn copy_script(&mut self, name: &str) -> Result<(), String> {
        let code = self
            .folder
            .text(name)
            .map_err(|_| format!("the script {name} is missing"))?;
        let is_outside = name.split('/').any(|part| part == ".." || part.is_empty());
        if !is_code(name) || name.ends_with(".rb") || is_outside {
            return Err(format!(
                "the script {name} must be JavaScript or Python, inside the config's folder"
            ));
        }
        self.findings.note(
            "Scripts were copied to promptfoo/files/. \
             Anything that they import or read must be copied beside them.",
        );
        self.findings
            .files
            .insert(format!("promptfoo/files/{name}"), code);
        Ok(())
    }
}
