//! One part of a message, or one Responses item, in any vendor's spelling.

use std::borrow::Cow;

use serde_json::Value;

use crate::base::json::{as_text, is_set, word};
use crate::domain::transcript::{Progress, ToolCall};

pub(crate) enum ContentPart<'a> {
    Call(ToolCall),
    Result {
        id: &'a str,
        content: Cow<'a, Value>,
        is_error: bool,
    },
    /// Text, media, reasoning or bookkeeping.
    Other,
    /// A kind that is not listed here.
    Unknown(&'a str),
}

const CALLS: [&str; 9] = [
    "tool_use",
    "server_tool_use",
    "mcp_tool_use",
    "tool_call",
    "tool-call",
    "function_call",
    "custom_tool_call",
    "mcp_call",
    "mcp_approval_request",
];
/// Kinds that hold no call, with `-` written as `_` and any `input_` or `output_` left off.
const WITHOUT_CALLS: [&str; 38] = [
    "text",
    "refusal",
    "image",
    "image_url",
    "image_file",
    "audio",
    "audio_url",
    "video",
    "video_url",
    "file",
    "document",
    "media",
    "blob",
    "uri",
    "inlinedata",
    "inline_data",
    "filedata",
    "file_data",
    "search_result",
    "container_upload",
    "source",
    "source_url",
    "source_document",
    "thinking",
    "redacted_thinking",
    "reasoning",
    "redacted_reasoning",
    "reasoningcontent",
    "thoughtsignature",
    "thought_signature",
    "compaction",
    "cachepoint",
    "step_start",
    "mcp_list_tools",
    "mcp_approval_response",
    "tool_approval_request",
    "tool_approval_response",
    "additional_tools",
];
/// Gemini, Bedrock and the Vercel AI SDK put a call or a result under a key that names it.
const CALL_KEYS: [&str; 4] = ["function_call", "functionCall", "toolUse", "toolInvocation"];
const RESULT_KEYS: [&str; 3] = ["function_response", "functionResponse", "toolResult"];
const ARGUMENT_KEYS: [&str; 6] = [
    "arguments",
    "input",
    "args",
    "action",
    "parameters",
    "params",
];

fn first_of<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter()
        .find_map(|key| value.get(key).filter(|found| !found.is_null()))
}

fn wrapped<'a>(part: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter()
        .find_map(|key| part.get(key).filter(|inner| inner.is_object()))
}

/// A call in any of its spellings, with its result if it carries one.
pub(crate) fn call(value: &Value) -> ToolCall {
    let inner = wrapped(value, &["function", "custom"]).unwrap_or(value);
    let id = word(value, &["call_id", "toolCallId", "toolUseId", "id"]);
    let name = word(inner, &["name", "toolName", "function"]);
    let mut call = match first_of(inner, &ARGUMENT_KEYS) {
        Some(arguments) => ToolCall::new(id, name, arguments),
        None => ToolCall::named(id, name),
    };
    match first_of(value, &["result", "output"]) {
        Some(result) => call.finish(result.clone(), false),
        // A tool may return nothing, and the key still says that its end was seen.
        None => call.unanswered = value.get("result").or(value.get("error")).is_none(),
    }
    if let Some(error) = first_of(value, &["error", "errorText"]).filter(|error| is_set(error)) {
        call.fail(as_text(error).into_owned());
    }
    if !matches!(value["made"], Value::Null | Value::Bool(true)) && call.is_made() {
        call.progress = Progress::Asked;
    }
    call.seconds = value["seconds"].as_f64();
    call
}

/// OpenAI's built-in tools are named by their type, as in `web_search_call`.
fn built_in_call(part: &Value, name: &str) -> ToolCall {
    let mut call = ToolCall {
        name: name.into(),
        ..call(part)
    };
    // Those that the agent must run have a `call_id` to answer. The provider has run the others.
    if part["call_id"].is_null() && call.unanswered {
        let status = part["status"].as_str().unwrap_or("completed");
        call.finish(status.into(), status == "failed");
    }
    call
}

pub(crate) fn is_result(part: &Value) -> bool {
    let kind = word(part, &["type"]);
    wrapped(part, &RESULT_KEYS).is_some()
        || kind.ends_with("tool_result")
        || kind.ends_with("_call_output")
        || matches!(
            kind,
            "tool_call_response" | "tool-result" | "tool-error" | "tool_search_output"
        )
}

fn result(part: &Value) -> ContentPart<'_> {
    let part = wrapped(part, &RESULT_KEYS).unwrap_or(part);
    let id = word(
        part,
        &["tool_use_id", "call_id", "toolCallId", "toolUseId", "id"],
    );
    let content = first_of(part, &["content", "output", "response", "result", "error"])
        .unwrap_or(&Value::Null);
    let flagged = part["is_error"] == true || part["isError"] == true || part["status"] == "error";
    // The Vercel AI SDK wraps a result in an object whose type says how the call ended.
    let ending = if part["type"] == "tool-result" {
        word(content, &["type"])
    } else {
        ""
    };
    let content = match ending {
        "execution-denied" => Cow::Owned("Tool call execution denied.".into()),
        "text" | "json" | "content" | "error-text" | "error-json" => {
            Cow::Borrowed(&content["value"])
        }
        _ => Cow::Borrowed(content),
    };
    ContentPart::Result {
        id,
        content,
        is_error: flagged || part["type"] == "tool-error" || ending.starts_with("error-"),
    }
}

fn holds_no_call(kind: &str) -> bool {
    let kind = kind.to_lowercase().replace('-', "_");
    let kind = kind
        .trim_start_matches("input_")
        .trim_start_matches("output_");
    WITHOUT_CALLS.contains(&kind) || kind.starts_with("data_")
}

pub(crate) fn read(part: &Value) -> ContentPart<'_> {
    let kind = word(part, &["type"]);
    if CALLS.contains(&kind) {
        return ContentPart::Call(call(part));
    }
    if is_result(part) {
        return result(part);
    }
    if let Some(name) = kind.strip_suffix("_call")
        && !part["name"].is_string()
    {
        return ContentPart::Call(built_in_call(part, name));
    }
    if let Some(inner) = wrapped(part, &CALL_KEYS) {
        return ContentPart::Call(call(inner));
    }
    let Some(fields) = part.as_object() else {
        return ContentPart::Other;
    };
    let is_plain = if kind.is_empty() {
        fields
            .iter()
            .any(|(key, value)| holds_no_call(key) && !value.is_null())
    } else {
        holds_no_call(kind)
    };
    if is_plain {
        return ContentPart::Other;
    }
    // The Vercel AI SDK's UI messages have the tool's name in the type.
    if let Some(name) = kind.strip_prefix("tool-")
        && part["state"].is_string()
    {
        return ContentPart::Call(ToolCall {
            name: name.into(),
            ..call(part)
        });
    }
    let unlisted = call(part);
    if unlisted.name.is_empty() || unlisted.arguments.is_null() {
        ContentPart::Unknown(if kind.is_empty() {
            fields.keys().next().map_or("", String::as_str)
        } else {
            kind
        })
    } else {
        ContentPart::Call(unlisted)
    }
}
