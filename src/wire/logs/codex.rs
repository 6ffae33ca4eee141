//! `codex exec --json`.

use serde_json::{Value, json};

use crate::base::json::{as_text, is_set, word};
use crate::domain::price::Prices;
use crate::domain::transcript::{
    Dialogue, Gap, Progress, Role, Source, ToolCall, Transcript, Usage,
};
use crate::domain::trial::{Attempt, FaultKind};
use crate::wire::failure;
use crate::wire::protocol::read_usage;

const WITHOUT_CALLS: [&str; 4] = ["agent_message", "reasoning", "todo_list", "error"];

pub(crate) fn recognises(event: &Value) -> bool {
    ["thread.", "turn.", "item."]
        .iter()
        .any(|start| word(event, &["type"]).starts_with(start))
}

fn error_of(item: &Value) -> Option<String> {
    let error = &item["error"];
    if is_set(error) {
        return Some(as_text(error.get("message").unwrap_or(error)).into_owned());
    }
    if let Some(code) = item["exit_code"].as_i64()
        && code != 0
    {
        return Some(format!("exit code {code}"));
    }
    let status = word(item, &["status"]);
    matches!(status, "failed" | "declined").then(|| status.into())
}

fn call(item: &Value) -> Option<ToolCall> {
    let kind = word(item, &["type"]);
    let (name, arguments, result) = match kind {
        "command_execution" => (
            kind,
            json!({"command": item["command"]}),
            &item["aggregated_output"],
        ),
        "file_change" => (kind, json!({"changes": item["changes"]}), &item["status"]),
        "web_search" => (kind, json!({"query": item["query"]}), &item["status"]),
        "mcp_tool_call" | "collab_tool_call" => (
            word(item, &["tool"]),
            item["arguments"].clone(),
            &item["result"],
        ),
        _ => return None,
    };
    let mut call = ToolCall {
        result: result.clone(),
        error: error_of(item),
        ..ToolCall::new(word(item, &["id"]), name, &arguments)
    };
    call.unanswered = item["status"] == "in_progress";
    if item["status"] == "declined" {
        call.progress = Progress::Declined;
    }
    Some(call)
}

/// A call shows up when it starts and again when it ends, and one that never ended was still made.
fn add_or_update(all: &mut Dialogue, call: ToolCall, id: &Value) {
    match all.tool_calls.iter_mut().rfind(|known| known.id == *id) {
        Some(known) => *known = call,
        None => all.say(Role::Assistant, "", vec![call]),
    }
}

pub(crate) fn read(events: &[Value]) -> Attempt {
    let mut all = Dialogue::default();
    let mut usage = Vec::new();
    let mut gap = None;
    let mut fault = Some(
        FaultKind::Crashed.because("its stream never completes a turn; run it with `exec --json`"),
    );
    for (at, event) in events.iter().enumerate() {
        let item = &event["item"];
        match word(event, &["type"]) {
            "item.completed" if item["type"] == "agent_message" => {
                all.say(Role::Assistant, word(item, &["text"]), Vec::new())
            }
            "item.started" | "item.updated" | "item.completed" => match call(item) {
                Some(call) => add_or_update(&mut all, call, &item["id"]),
                None if WITHOUT_CALLS.contains(&word(item, &["type"])) => {}
                None => gap = Some(Gap::Unread(format!("an item of the kind {}", item["type"]))),
            },
            "turn.completed" => {
                usage.push(read_usage(&event["usage"], "", &Prices::default()));
                fault = None;
            }
            "turn.failed" => {
                fault = Some(failure::of_stream(
                    None,
                    word(&event["error"], &["message"]),
                    false,
                ))
            }
            // With no network it retries for ever, and this is the last that it says.
            "error" if at + 1 == events.len() && fault.is_some() => {
                fault = Some(failure::of_stream(None, word(event, &["message"]), false));
            }
            _ => {}
        }
    }
    let mut transcript = Transcript {
        usage: Usage::total(usage),
        gap,
        ..Transcript::of_dialogue(all)
    };
    transcript.credit(Source::Stream);
    Attempt {
        transcript,
        fault,
        ..Attempt::default()
    }
}
