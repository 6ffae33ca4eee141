//! Reads what surrounds the agent in a trial: mocked tools and approvals.

use std::sync::Arc;

use serde_json::{Value, json};

use super::loader::Loader;
use crate::base::{text, tool_name};
use crate::domain::spec::tool::{Access, Approval, Response, Rule, Tool};
use crate::input::node::{Field, Node};
use crate::io::files;

const TOOL_NAME_BYTES: usize = 64;

impl Loader<'_> {
    /// `shared`, with the tools of `node` added or laid over them.
    pub(crate) fn tools(&mut self, node: Option<&Node>, shared: &[Arc<Tool>]) -> Vec<Arc<Tool>> {
        let mut tools = shared.to_vec();
        for field in node.map_or(&[][..], Node::fields) {
            match tools.iter().position(|tool| tool.name == field.key) {
                Some(at) => tools[at] = Arc::new(self.tool(field, Some(&tools[at]))),
                None => tools.push(Arc::new(self.tool(field, None))),
            }
        }
        tools
    }

    fn tool(&mut self, field: &Field, shared: Option<&Tool>) -> Tool {
        let node = &field.value;
        let mut tool = shared.cloned().unwrap_or_else(|| Tool {
            name: field.key.clone(),
            description: String::new(),
            parameters: json!({"type": "object", "properties": {}}),
            validator: None,
            access: Access::Read,
            rules: Vec::new(),
            injected: None,
            hash: String::new(),
        });
        self.files_read.clear();
        tool.description = node.string_at("description").unwrap_or(tool.description);
        if let Some((schema, validator)) = node
            .get("parameters")
            .and_then(|parameters| self.schema(parameters))
        {
            if schema["type"] != "object" {
                let problem = field.span.error(format!(
                    "the `parameters` of `{}` lack `type: object`",
                    field.key
                ));
                self.report(
                    problem.warning(),
                    "add it; providers and MCP clients refuse a tool without it",
                );
            }
            tool.parameters = schema;
            tool.validator = Some(validator);
        }
        if shared.is_none() {
            self.warn_of_refused_name(field);
        }
        tool.access = match node
            .text_at("access")
            .map(|word| word.trim().to_lowercase())
            .as_deref()
        {
            Some("irreversible") => Access::Irreversible,
            Some("write") => Access::Write,
            Some(_) => Access::Read,
            None => tool.access,
        };
        let rules = self.rules(node);
        // A case's replies come first, and the suite's still answer whatever they do not.
        tool.rules.splice(0..0, rules);
        tool.hash = self.seal(&json!([field.key, node.json()]));
        tool
    }

    fn warn_of_refused_name(&mut self, field: &Field) {
        let is_plain = field
            .key
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_' || letter == '-');
        if !(is_plain && (1..=TOOL_NAME_BYTES).contains(&field.key.len())) {
            let problem = field.span.error(format!(
                "providers refuse a tool with the name `{}`",
                field.key
            ));
            self.report(
                problem.warning(),
                format!("use up to {TOOL_NAME_BYTES} letters, digits, `_` and `-`"),
            );
        }
    }

    fn rules(&mut self, node: &Node) -> Vec<Rule> {
        let mut rules = Vec::new();
        for reply in node
            .list_at("replies")
            .iter()
            .filter(|reply| reply.is_map())
        {
            let when = reply.get("when").and_then(|when| self.arguments(when));
            rules.push(Rule {
                when,
                responses: self.responses(reply, true),
            });
        }
        rules.push(Rule {
            when: None,
            responses: self.responses(node, false),
        });
        rules.retain(|rule| !rule.responses.is_empty());
        rules
    }

    fn responses(&mut self, node: &Node, needed: bool) -> Vec<Response> {
        let delay = node
            .get("delay")
            .and_then(Node::duration)
            .unwrap_or_default();
        let result = match self.one_of(
            node,
            ["result", "file", "error", "sequence"].into_iter(),
            "keep one, or list several under `sequence`",
        ) {
            Some(("result", field)) => Some(Ok(field.value.json())),
            Some(("file", field)) => self.fixture(&field.value).map(Ok),
            Some(("error", field)) => field.value.text().map(|error| Err(error.to_owned())),
            Some((_, field)) => {
                let responses = field
                    .value
                    .items()
                    .iter()
                    .flat_map(|step| self.responses(step, true));
                return responses
                    .map(|response| Response {
                        delay: response.delay.max(delay),
                        ..response
                    })
                    .collect();
            }
            None if needed || !delay.is_zero() => self.refuse(
                node.error("this mock says nothing to return"),
                "add `result`, `file` or `error`",
            ),
            None => None,
        };
        result
            .map(|result| Response { result, delay })
            .into_iter()
            .collect()
    }

    /// JSON and YAML files are data, and any other is text.
    fn fixture(&mut self, node: &Node) -> Option<Value> {
        match files::extension(node.text()?.as_ref()).as_str() {
            "json" | "yaml" | "yml" => self.data_file(node),
            _ => self.file(node).map(|source| source.text.as_str().into()),
        }
    }

    pub(crate) fn approval(&mut self, node: &Node, tools: &[Arc<Tool>]) -> Option<Approval> {
        let name = node.get("tool").unwrap_or(node);
        let tool = name.text()?.to_owned();
        if !tools.is_empty()
            && !tools
                .iter()
                .any(|known| tool_name::same(&known.name, &tool))
        {
            return self.refuse(
                name.error(format!("no tool is named `{tool}`")),
                text::suggest(&tool, tools.iter().map(|tool| tool.name.as_str())),
            );
        }
        Some(Approval {
            tool,
            arguments: node.get("args").and_then(|args| self.arguments(args)),
            granted: node.flag_at("granted") != Some(false),
        })
    }
}
