//! Lists of messages, in any vendor's shape. The shapes never conflict, so one reader takes them all:
//! OpenAI chat messages and Responses items, Anthropic blocks, and OpenTelemetry or Gemini parts.

use serde_json::{Value, json};

use super::{items, word};
use crate::transcript::{Dialogue, Role, ToolCall, as_text};

pub fn read(messages: &[Value]) -> Dialogue {
    let mut dialogue = Dialogue::default();
    messages.iter().for_each(|message| add(&mut dialogue, message));
    dialogue
}

/// Adds one message or item.
pub fn add(dialogue: &mut Dialogue, message: &Value) {
    let content = message.get("content").filter(|content| !content.is_null()).unwrap_or(&message["parts"]);
    let role = match word(message, &["role"]) {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "model" | "ai" => Role::Assistant,
        "tool" | "function" if message.get("parts").is_some() => Role::User,
        "tool" | "function" => {
            return dialogue.answer(
                word(message, &["tool_call_id", "id"]),
                result_of(content),
                message["error"] == true,
            );
        }
        _ => return add_item(dialogue, message),
    };
    let mut calls = Vec::new();
    let mut answered = false;
    for part in items(content) {
        calls.extend(call_in(part));
        answered |= answer(dialogue, part);
    }
    let listed =
        items(&message["tool_calls"]).iter().chain(message.get("function_call").filter(|call| call.is_object()));
    calls.extend(listed.map(call));
    let text = [text_of(content), word(message, &["refusal"]).to_owned()].concat();
    if !(text.is_empty() && calls.is_empty() && answered) {
        // Calls that a simulated user makes are not the agent's.
        dialogue.say(role, text, if role == Role::Assistant { calls } else { Vec::new() });
    }
}

/// A Responses item that is not a message. A call joins the assistant message that came just before it.
fn add_item(dialogue: &mut Dialogue, item: &Value) {
    let Some(call) = call_in(item) else {
        answer(dialogue, item);
        return;
    };
    let unanswered = dialogue.tool_calls.last().is_some_and(|last| last.result.is_null());
    match dialogue.messages.last_mut() {
        Some(last) if last.role == Role::Assistant && (last.calls == 0 || unanswered) => {
            last.calls += 1;
            dialogue.tool_calls.push(call);
        }
        _ => dialogue.say(Role::Assistant, "", vec![call]),
    }
}

/// A call in any of its spellings, with its result if it carries one.
pub fn call(value: &Value) -> ToolCall {
    let inner =
        ["function", "custom"].iter().find_map(|key| value.get(key).filter(|inner| inner.is_object())).unwrap_or(value);
    let arguments =
        ["arguments", "input", "args", "action"].iter().find_map(|key| inner.get(key)).unwrap_or(&Value::Null);
    let mut call = ToolCall::new(word(value, &["call_id", "id"]), word(inner, &["name", "function"]), arguments);
    if let Some(result) = value.get("result").or_else(|| value.get("output")).filter(|result| !result.is_null()) {
        call.finish(result.clone(), false);
    }
    if crate::transcript::is_set(&value["error"]) {
        call.error = Some(as_text(&value["error"]).into_owned());
    }
    call.seconds = value["seconds"].as_f64();
    call
}

fn call_in(part: &Value) -> Option<ToolCall> {
    match word(part, &["type"]) {
        "tool_use" | "server_tool_use" | "mcp_tool_use" | "tool_call" | "function_call" | "custom_tool_call"
        | "mcp_call" => Some(call(part)),
        // OpenAI's built-in tools are named by their type, as in `web_search_call`.
        kind if kind.ends_with("_call") => Some(ToolCall { name: kind.trim_end_matches("_call").into(), ..call(part) }),
        _ => ["function_call", "functionCall"]
            .iter()
            .find_map(|key| part.get(key).filter(|inner| inner.is_object()))
            .map(call),
    }
}

fn answer(dialogue: &mut Dialogue, part: &Value) -> bool {
    let kind = word(part, &["type"]);
    let part = match ["function_response", "functionResponse"]
        .iter()
        .find_map(|key| part.get(key).filter(|inner| inner.is_object()))
    {
        Some(inner) => inner,
        None if kind.ends_with("tool_result") || kind.ends_with("_call_output") || kind == "tool_call_response" => part,
        None => return false,
    };
    let result =
        ["content", "output", "response", "result"].iter().find_map(|key| part.get(key)).unwrap_or(&Value::Null);
    dialogue.answer(word(part, &["tool_use_id", "call_id", "id"]), result_of(result), part["is_error"] == true);
    true
}

/// A result made of text blocks is its text. An empty result is still a result.
fn result_of(content: &Value) -> Value {
    let is_text = |part: &Value| part["type"].is_string() && part["text"].is_string();
    let only_text =
        content.is_null() || content.as_array().is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_text));
    if only_text { text_of(content).into() } else { content.clone() }
}

/// The visible text of a string or a list of parts. Reasoning is not part of an answer.
pub fn text_of(content: &Value) -> String {
    let Value::Array(parts) = content else {
        return if content.is_null() { String::new() } else { as_text(content).into_owned() };
    };
    let visible = |part: &&Value| {
        part["thought"] != true
            && matches!(word(part, &["type"]), "" | "text" | "input_text" | "output_text" | "refusal")
    };
    parts
        .iter()
        .filter(visible)
        .map(|part| part.as_str().unwrap_or_else(|| word(part, &["text", "content", "refusal"])))
        .collect()
}

pub fn result_text(call: &ToolCall) -> String {
    match (&call.result, &call.error) {
        (Value::Null, Some(error)) => format!("Error: {error}"),
        (result, _) => as_text(result).into_owned(),
    }
}

pub fn result_message(id: &str, call: &ToolCall) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": result_text(call)})
}

/// A dialogue as OpenAI chat messages, which is how agents and scripts are given one.
pub fn write(dialogue: &Dialogue) -> Vec<Value> {
    let mut calls = dialogue.tool_calls.iter().enumerate().map(|(index, call)| (format!("call_{}", index + 1), call));
    let mut written = Vec::new();
    for message in &dialogue.messages {
        let own: Vec<_> = calls.by_ref().take(message.calls).collect();
        let mut chat = json!({"role": message.role, "content": message.content});
        if !own.is_empty() {
            let listed = |(id, call): &(String, &ToolCall)| json!({"id": id, "type": "function", "function": {"name": call.name, "arguments": as_text(&call.arguments)}});
            chat["tool_calls"] = own.iter().map(listed).collect();
        }
        written.push(chat);
        let answered = own.iter().filter(|(_, call)| !call.result.is_null() || call.error.is_some());
        written.extend(answered.map(|(id, call)| result_message(id, call)));
    }
    written
}
