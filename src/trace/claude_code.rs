//! `claude -p --output-format stream-json --verbose`.

use serde_json::Value;

use crate::price::{Prices, Tokens};
use crate::transcript::{Dialogue, Role, Transcript, Usage};
use crate::trial::{Attempt, FaultKind};
use crate::wire::{anthropic, dialogue, word};

pub fn recognises(event: &Value) -> bool {
    event["session_id"].is_string() && event["type"].is_string()
}

/// `usage` leaves sub-agents out, and `modelUsage` has them.
fn tokens(result: &Value) -> Option<Tokens> {
    let Some(models) = result["modelUsage"].as_object().filter(|models| !models.is_empty()) else {
        return anthropic::tokens(&result["usage"]);
    };
    let sum = |keys: &[&str]| {
        models.values().flat_map(|model| keys.iter().filter_map(|key| model[key].as_u64())).fold(0, u64::saturating_add)
    };
    Some(Tokens {
        input: sum(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]),
        output: sum(&["outputTokens"]),
        ..Tokens::default()
    })
}

/// A sub-agent's calls count as the agent's, since they act for it. What it says to itself does not.
pub fn read(events: &[Value]) -> Attempt {
    let (mut all, mut model) = (Dialogue::default(), None);
    for event in events.iter().filter(|event| matches!(word(event, &["type"]), "assistant" | "user")) {
        let (before, inner) = (all.messages.len(), event["parent_tool_use_id"].is_string());
        dialogue::add(&mut all, &event["message"]);
        if let Some(added) = all.messages.get_mut(before) {
            if inner {
                added.content.clear();
            } else if added.role == Role::Assistant {
                model = event["message"]["model"].as_str().or(model);
            }
            if added.content.is_empty() && added.calls == 0 {
                all.messages.pop();
            }
        }
    }
    let mut transcript = Transcript { model: model.map(Into::into), ..Transcript::of_dialogue(all) };
    let Some(result) = events.iter().rfind(|event| event["type"] == "result") else {
        let fault = FaultKind::Crashed
            .because("its stream has no `result` event; run it with --output-format stream-json --verbose");
        return Attempt { transcript, fault: Some(fault), ..Attempt::default() };
    };
    transcript.usage =
        Usage { cost_usd: result["total_cost_usd"].as_f64(), ..Prices::default().usage(&[], tokens(result)) };
    transcript.seconds = result["duration_ms"].as_f64().map(|millis| millis / 1000.0);
    let said = word(result, &["result", "subtype"]);
    let kind = match (result["is_error"] == true, result["api_error_status"].as_u64()) {
        _ if word(result, &["subtype"]).starts_with("error_max") => Some(FaultKind::Limit),
        (false, _) => None,
        (true, Some(401 | 403)) => Some(FaultKind::Fatal),
        (true, Some(408 | 429 | 500..)) => Some(FaultKind::Unavailable),
        (true, _) => Some(FaultKind::Crashed),
    };
    if let Some(answer) = result["result"].as_str().filter(|_| kind.is_none()) {
        transcript.output = answer.into();
    }
    Attempt { transcript, fault: kind.map(|kind| kind.because(said)), ..Attempt::default() }
}
