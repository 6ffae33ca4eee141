//! The tools that an agent offers its model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::gemini;
use crate::base::json::{items, word};
use crate::base::tool_name;
use crate::domain::transcript::ToolCall;

/// Each tool's argument schema, by name. `true` stands for a tool that has none, as a provider's
/// own tools do.
#[derive(Clone, Debug, Default)]
pub struct Offered(BTreeMap<String, Value>);

impl Offered {
    /// Adds the tools in a request body of any API.
    pub fn add_request(&mut self, body: &Value) {
        // Responses also takes tools as items of the input, and from the results of a tool search.
        let in_input = items(&body["input"])
            .iter()
            .flat_map(|item| items(&item["tools"]));
        items(&body["tools"])
            .iter()
            .chain(items(&body["functions"]))
            .chain(in_input)
            .for_each(|tool| self.add(tool));
    }

    fn add(&mut self, tool: &Value) {
        if let Some(members) = tool["tools"].as_array() {
            return members.iter().for_each(|member| self.add(member));
        }
        if let Some(declared) = gemini::field(tool, "functionDeclarations").as_array() {
            for function in declared {
                let name = word(function, &["name"]).to_owned();
                self.0.insert(name, gemini::schema_of(function));
            }
            return;
        }
        let inner = tool
            .get("function")
            .or_else(|| tool.get("custom"))
            .unwrap_or(tool);
        // A provider's own tool is named by its type, which may end in a release's name.
        let name = inner["name"]
            .as_str()
            .unwrap_or_else(|| word(tool, &["type"]).trim_end_matches("_use_preview"));
        if name.is_empty() {
            return;
        }
        let schema = inner
            .get("parameters")
            .or_else(|| inner.get("input_schema"))
            .filter(|schema| schema.is_object());
        let schema = schema.unwrap_or(&Value::Bool(true));
        if self.0.get(name) != Some(schema) {
            self.0.insert(name.to_owned(), schema.clone());
        }
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    pub fn has(&self, tool: &str) -> bool {
        self.0.keys().any(|name| tool_name::same(name, tool))
    }

    /// False where no tool was seen at all, as when the provider keeps the list.
    pub fn lacks(&self, tool: &str) -> bool {
        !self.0.is_empty() && !self.has(tool)
    }

    pub fn schema_of(&self, call: &ToolCall) -> Option<&Value> {
        self.0.get(&call.name).or_else(|| {
            self.0
                .iter()
                .find(|(name, _)| call.is_to(name))
                .map(|(_, schema)| schema)
        })
    }

    /// The schema for each call in a model's reply, and `false` where no such tool was offered.
    pub fn schemas_for(&self, calls: &[ToolCall]) -> BTreeMap<String, Value> {
        let mut schemas = BTreeMap::new();
        for call in calls {
            let ran_at_provider = !call.unanswered;
            let schema = self.schema_of(call).cloned();
            schemas.insert(call.name.clone(), schema.unwrap_or(ran_at_provider.into()));
        }
        schemas
    }
}
