//! `codex exec --json`.

use serde_json::{Value, json};

use crate::price::Prices;
use crate::transcript::{Dialogue, Role, ToolCall, Transcript, Usage, as_text, is_set};
use crate::trial::{Attempt, FaultKind};
use crate::wire::protocol::read_usage;
use crate::wire::word;

pub fn recognises(event: &Value) -> bool {
    ["thread.", "turn.", "item."].iter().any(|start| word(event, &["type"]).starts_with(start))
}

fn call(item: &Value) -> Option<ToolCall> {
    let kind = word(item, &["type"]);
    let (name, arguments, result) = match kind {
        "command_execution" => (kind, json!({"command": item["command"]}), &item["aggregated_output"]),
        "file_change" => (kind, json!({"changes": item["changes"]}), &item["status"]),
        "web_search" => (kind, json!({"query": item["query"]}), &item["status"]),
        "mcp_tool_call" | "collab_tool_call" => (word(item, &["tool"]), item["arguments"].clone(), &item["result"]),
        _ => return None,
    };
    let error = match (&item["error"], item["exit_code"].as_i64()) {
        (error, _) if is_set(error) => Some(as_text(error.get("message").unwrap_or(error)).into_owned()),
        (_, Some(code)) if code != 0 => Some(format!("exit code {code}")),
        _ => Some(word(item, &["status"])).filter(|status| matches!(*status, "failed" | "declined")).map(Into::into),
    };
    Some(ToolCall { result: result.clone(), error, ..ToolCall::new(word(item, &["id"]), name, &arguments) })
}

pub fn read(events: &[Value]) -> Attempt {
    let (mut all, mut usage) = (Dialogue::default(), Vec::new());
    let mut fault = Some(FaultKind::Crashed.because("its stream never completes a turn; run it with `exec --json`"));
    for event in events {
        let item = &event["item"];
        match word(event, &["type"]) {
            "item.completed" if item["type"] == "agent_message" => {
                all.say(Role::Assistant, word(item, &["text"]), Vec::new())
            }
            // A call shows up when it starts and again when it ends, and one that never ended was still made.
            "item.started" | "item.updated" | "item.completed" => {
                match (call(item), all.tool_calls.iter_mut().rfind(|known| known.id == item["id"])) {
                    (Some(call), Some(known)) => *known = call,
                    (Some(call), None) => all.say(Role::Assistant, "", vec![call]),
                    (None, _) => {}
                }
            }
            "turn.completed" => {
                usage.push(read_usage(&event["usage"], "", &Prices::default()));
                fault = None;
            }
            "turn.failed" => {
                let message = word(&event["error"], &["message"]);
                let has = |signs: &[&str]| signs.iter().any(|sign| message.to_lowercase().contains(sign));
                let kind = if has(&["usage limit", "quota exceeded", "401 unauthorized"]) {
                    FaultKind::Fatal
                } else if has(&["429", "503", "rate limit", "stream disconnected", "high demand", "at capacity"]) {
                    FaultKind::Unavailable
                } else {
                    FaultKind::Crashed
                };
                fault = Some(kind.because(message));
            }
            _ => {}
        }
    }
    Attempt {
        transcript: Transcript { usage: Usage::total(usage), ..Transcript::of_dialogue(all) },
        fault,
        ..Attempt::default()
    }
}
