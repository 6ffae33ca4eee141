//! One tool call: what is known of it, and who saw it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::json::{as_text, is_default, is_set, structured};
use crate::base::tool_name;

/// Where a call was seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The agent's reply, live or replayed.
    Reply,
    /// A coding tool's event stream.
    Stream,
    Proxy,
    Mock,
    /// The built-in loop.
    Loop,
}

/// How far a call is known to have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Made,
    /// The model asked for it, and nothing shows whether it ran.
    Asked,
    /// The model asked for it, and was told that it was not allowed to run.
    Declined,
    /// It was asked for in this turn and made in a later one, where it is listed again.
    Deferred,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// Only for pairing a call with its result, so it is not stored.
    #[serde(skip)]
    pub id: String,
    pub name: String,
    /// Null when they were not seen. Arguments that were not valid JSON stay as their text.
    pub arguments: Value,
    pub result: Value,
    pub error: Option<String>,
    /// Neither a result nor an error was seen, which is not the same as an empty result.
    #[serde(skip_serializing_if = "is_default")]
    pub unanswered: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Progress,
    /// The model asked for it in the same reply as the call before, and so had not seen that one's
    /// result.
    #[serde(skip_serializing_if = "is_default")]
    pub with_previous: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

/// How frameworks begin the text that they send a model in place of a result, when a tool raises.
const STOCK_ERRORS: [&str; 11] = [
    "error:",
    "error executing",
    "error invoking tool",
    "error calling tool",
    "error in call to tool",
    "an error occurred while",
    "encountered error",
    "i encountered an error while trying to use the tool",
    "<tool_use_error>",
    "mcp error -",
    "traceback (most recent call last)",
];
/// How LangGraph and pydantic-ai end it.
const STOCK_ERROR_ENDINGS: [&str; 3] = [
    "Please fix your mistakes.",
    "Please fix the error and try again.",
    "Fix the errors and try again.",
];
/// How they begin it when a call was not approved.
const STOCK_DENIALS: [&str; 5] = [
    "tool execution was not approved",
    "tool call execution denied",
    "tool execution denied",
    "the tool call was denied",
    "user rejected the tool call",
];

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| {
        text.get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start))
    })
}

fn is_stock_error(text: &str) -> bool {
    // An exception as Python or JavaScript prints it: `KeyError: 'id'` or `KeyError('id')`.
    let class = text
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .next()
        .unwrap_or_default();
    let is_exception = (class.ends_with("Error") || class.ends_with("Exception"))
        && text[class.len()..].starts_with([':', '(']);
    let timed_out = text.starts_with("Tool '") && text.contains("' timed out after ");
    is_exception
        || timed_out
        || starts_with_any(text, &STOCK_ERRORS)
        || STOCK_ERROR_ENDINGS
            .iter()
            .any(|ending| text.ends_with(ending))
}

/// Most wire formats have no error flag, so the usual ways of writing an error count as one.
fn error_in(result: &Value) -> Option<String> {
    let fields = structured(result);
    if is_set(&fields["error"]) {
        return Some(as_text(&fields["error"]).into_owned());
    }
    let flagged = fields["isError"] == true || fields["is_error"] == true;
    (flagged
        || result
            .as_str()
            .is_some_and(|text| is_stock_error(text.trim())))
    .then(|| as_text(result).into_owned())
}

impl ToolCall {
    /// A call whose arguments were seen, and whose result is still to come.
    pub fn new(id: &str, name: &str, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::Null => Map::new().into(),
            Value::String(text) if text.trim().is_empty() => Map::new().into(),
            other => structured(other).into_owned(),
        };
        Self {
            arguments,
            ..Self::named(id, name)
        }
    }

    /// A call of which only the name was seen.
    pub fn named(id: &str, name: &str) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            unanswered: true,
            ..Self::default()
        }
    }

    pub fn is_to(&self, tool: &str) -> bool {
        tool_name::same(&self.name, tool)
    }

    pub fn is_made(&self) -> bool {
        self.progress == Progress::Made
    }

    pub fn finish(&mut self, result: Value, is_error: bool) {
        let is_denial = result
            .as_str()
            .is_some_and(|text| starts_with_any(text, &STOCK_DENIALS));
        self.progress = if is_denial {
            Progress::Declined
        } else {
            Progress::Made
        };
        self.error = error_in(&result).or_else(|| is_error.then(|| as_text(&result).into_owned()));
        self.result = result;
        self.unanswered = false;
    }

    pub fn fail(&mut self, error: String) {
        self.error = Some(error);
        self.unanswered = false;
    }

    /// For a call that is known only from a model's words: with no result, it may never have run.
    pub fn doubt_unless_answered(&mut self) {
        if self.unanswered && self.is_made() {
            self.progress = Progress::Asked;
        }
    }

    /// `name({"a":1})`, or `name(?)` when the arguments were not seen.
    pub fn signature(&self) -> String {
        match &self.arguments {
            Value::Null => format!("{}(?)", self.name),
            arguments => format!("{}({arguments})", self.name),
        }
    }

    /// As a reply lists it. What was not seen has no key.
    pub fn to_reply(&self) -> Value {
        let mut listed = json!({"name": self.name});
        if !self.arguments.is_null() {
            listed["arguments"] = self.arguments.clone();
        }
        if !self.unanswered {
            listed["result"] = self.result.clone();
            listed["error"] = json!(self.error);
        }
        if let Some(seconds) = self.seconds {
            listed["seconds"] = seconds.into();
        }
        listed["made"] = self.is_made().into();
        listed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frameworks_stock_text_is_an_error_or_a_denial_and_a_result_is_neither() {
        let table = [
            (
                "An error occurred while running the tool. Please try again. Error: boom",
                true,
                Progress::Made,
            ),
            (
                "Error executing tool 'pay' with kwargs {} with error:\n boom",
                true,
                Progress::Made,
            ),
            (
                "No such order\n\nFix the errors and try again.",
                true,
                Progress::Made,
            ),
            ("KeyError('id')", true, Progress::Made),
            (r#"{"content": [], "isError": true}"#, true, Progress::Made),
            (
                "Tool execution was not approved.",
                false,
                Progress::Declined,
            ),
            ("Error rates fell in May.", false, Progress::Made),
            (
                "TypeError is raised for a wrong type.",
                false,
                Progress::Made,
            ),
            (r#"{"error": null}"#, false, Progress::Made),
        ];
        for (result, is_error, progress) in table {
            let mut call = ToolCall::named("", "pay");
            call.finish(result.into(), false);
            assert_eq!(
                (call.error.is_some(), call.progress),
                (is_error, progress),
                "{result}"
            );
        }
    }
}
