//! Whether a stream reported an error, or stopped short of the end that its own format promises.

use serde_json::Value;

use super::super::events::{DONE, Event};
use crate::base::json::{is_set, items, word};
use crate::domain::trial::Fault;
use crate::wire::failure;

const ERRORS: [&str; 7] = [
    "abort",
    "error",
    "exception",
    "run_error",
    "response.error",
    "response.failed",
    "response.incomplete",
];

/// Many formats have a `start`. With one of these, it is that of Vercel's UI message stream.
const VERCELS_OWN: [&str; 4] = [
    "start-step",
    "text-start",
    "text-delta",
    "tool-input-available",
];

#[derive(Default)]
pub(super) struct Ending {
    pub error: Option<Fault>,
    /// The event that must still come.
    awaited: Option<&'static str>,
    has_finish_reason: bool,
    /// A `start` has had no `finish`.
    is_open: bool,
    is_vercels: bool,
}

/// `is_a_tools` is whether an `error` field would be about a tool, which the agent may get over.
fn error_in(event: &Event, value: &Value, is_a_tools: bool) -> Option<Value> {
    let kinds =
        [event.name, word(value, &["type"]), word(value, &["event"])].map(str::to_ascii_lowercase);
    let is_a_tools = is_a_tools || kinds.iter().any(|kind| kind.contains("tool"));
    if is_set(&value["error"]) && !is_a_tools {
        return Some(value["error"].clone());
    }
    let is_error = kinds.iter().any(|kind| ERRORS.contains(&kind.as_str()))
        || value["finishReason"] == "error";
    is_error.then(|| event.data.as_ref().into())
}

impl Ending {
    pub(super) fn see(&mut self, event: &Event, value: &Value, is_a_call: bool) {
        if self.error.is_none()
            && let Some(error) = error_in(event, value, is_a_call)
        {
            let fault = failure::of_reported(&error);
            self.error = Some(Fault {
                message: format!("the stream reported an error: {}", fault.message),
                ..fault
            });
        }
        let kind = word(value, &["type"]);
        self.is_open = kind == "start" || (self.is_open && kind != "finish");
        self.is_vercels |= VERCELS_OWN.contains(&kind);
        self.has_finish_reason |= items(&value["choices"])
            .iter()
            .any(|choice| is_set(&choice["finish_reason"]));
        self.awaited = match kind {
            _ if event.data == DONE || value["done"] == true || self.awaited == Some(kind) => None,
            "message_start" if value["message"]["type"] == "message" => Some("message_stop"),
            "response.created" => Some("response.completed"),
            "RUN_STARTED" => Some("RUN_FINISHED"),
            _ if value["object"] == "chat.completion.chunk" => {
                (!self.has_finish_reason).then_some("a `finish_reason`")
            }
            // Ollama's format. With a `type`, it would be about one step and not the stream.
            "" if value["done"] == false => Some("`\"done\": true`"),
            _ => self.awaited,
        };
    }

    pub(super) fn missing(&self) -> Option<&'static str> {
        self.awaited
            .or((self.is_open && self.is_vercels).then_some("`finish`"))
    }
}
