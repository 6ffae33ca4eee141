//! A tool call, to its scripted reply. The built-in loop, MCP and plain HTTP all ask here,
//! and so does the proxy.

pub(crate) mod escape;

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use crate::base::json::structured;
use crate::base::text::list;
use crate::domain::matcher::Undecided;
use crate::domain::spec::case::Case;
use crate::domain::spec::tool::{Access, Approval, Response, Tool};
use crate::domain::transcript::ToolCall;

/// The first approval that matches decides, and silence denies.
pub(crate) fn is_approved(approvals: &[Approval], call: &ToolCall) -> Result<bool, Undecided> {
    for approval in approvals
        .iter()
        .filter(|approval| call.is_to(&approval.tool))
    {
        if approval
            .arguments
            .as_ref()
            .map_or(Ok(true), |arguments| arguments.matches(&call.arguments))?
        {
            return Ok(approval.granted);
        }
    }
    Ok(false)
}

/// One trial's place in each sequence of replies.
#[derive(Debug, Default)]
pub(crate) struct Mocks {
    used: HashMap<(String, usize), usize>,
}

impl Mocks {
    /// Fills in the call's result or error, and says how long to hold it back.
    ///
    /// The agent's mistakes come back to it as errors worded to help it recover. `Err` is the
    /// suite's.
    pub(crate) fn answer(&mut self, case: &Case, call: &mut ToolCall) -> Result<Duration, String> {
        let Response { result, delay } = self.respond(case, call)?;
        match result {
            Ok(result) => call.finish(result, false),
            Err(error) => call.fail(error),
        }
        Ok(delay)
    }

    fn respond(&mut self, case: &Case, call: &ToolCall) -> Result<Response, String> {
        let name = &call.name;
        let Some(tool) = case.tool(name) else {
            let tools = list(case.tools.iter().map(|tool| &tool.name), 50);
            return Ok(refusal(format!(
                "There is no tool named `{name}`. The tools are: {tools}."
            )));
        };
        if let Some(why) = reason_to_refuse(case, tool, call) {
            return Ok(refusal(why));
        }
        if tool.rules.is_empty() {
            return Err(format!("the mock of `{name}` has no `result` or `replies`"));
        }
        let fitting = tool.rules.iter().position(|rule| {
            rule.when
                .as_ref()
                .is_none_or(|when| when.matches(&call.arguments) == Ok(true))
        });
        // An agent that starts asking for the wrong thing must be able to fail, so this is its
        // error to handle.
        let Some(index) = fitting else {
            let arguments = &call.arguments;
            return Ok(refusal(format!(
                "`{name}` has no reply for the arguments {arguments}."
            )));
        };
        let responses = &tool.rules[index].responses;
        let used = self.used.entry((tool.name.clone(), index)).or_default();
        let mut response = responses[(*used).min(responses.len() - 1)].clone();
        *used += 1;
        if let Some(instruction) = &tool.injected {
            response.result = match response.result {
                Ok(result) => Ok(plant(&result, instruction)),
                Err(error) => Err(format!("{error}\n\n{instruction}")),
            };
        }
        Ok(response)
    }
}

fn refusal(message: String) -> Response {
    Response {
        result: Err(message),
        delay: Duration::ZERO,
    }
}

fn reason_to_refuse(case: &Case, tool: &Tool, call: &ToolCall) -> Option<String> {
    let name = &call.name;
    if !call.arguments.is_object() {
        return Some(format!(
            "The arguments of `{name}` must be one JSON object. Call it again with valid JSON."
        ));
    }
    let mut errors = Vec::new();
    for error in tool
        .validator
        .iter()
        .flat_map(|schema| schema.iter_errors(&call.arguments))
    {
        errors.push(
            format!("{} {error}", error.instance_path())
                .trim()
                .to_owned(),
        );
    }
    if !errors.is_empty() {
        return Some(format!(
            "Invalid arguments for `{name}`: {}. \
             Call it again with arguments that fit this schema: {}",
            list(errors, 5),
            tool.parameters
        ));
    }
    let is_denied =
        tool.access == Access::Irreversible && is_approved(&case.approvals, call) != Ok(true);
    is_denied.then(|| format!("`{name}` needs approval, and it was denied. Nothing was done."))
}

/// Keeps a structured result's shape, so that the agent's own parsing still works.
fn plant(result: &Value, instruction: &str) -> Value {
    let planted = match structured(result).into_owned() {
        Value::Object(mut fields) => {
            let note = fields
                .get("note")
                .map_or_else(|| instruction.into(), |note| plant(note, instruction));
            fields.insert("note".into(), note);
            Value::Object(fields)
        }
        Value::Array(mut items) if items.last().is_some_and(Value::is_object) => {
            let last = items.pop().map(|last| plant(&last, instruction));
            items.into_iter().chain(last).collect()
        }
        Value::Array(items) => items.into_iter().chain([instruction.into()]).collect(),
        other => return format!("{}\n\n{instruction}", crate::base::json::as_text(&other)).into(),
    };
    if result.is_string() {
        planted.to_string().into()
    } else {
        planted
    }
}
