//! `claude -p --output-format stream-json --verbose`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::{items, word};
use crate::domain::price::{Prices, Tokens};
use crate::domain::transcript::{Progress, Role, Source, Transcript, Usage};
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::wire::dialogue::Reading;
use crate::wire::{anthropic, failure};

pub fn recognises(event: &Value) -> bool {
    event["session_id"].is_string() && event["type"].is_string()
}

/// `usage` leaves sub-agents out, and `modelUsage` has them.
fn tokens(result: &Value) -> Option<Tokens> {
    let Some(models) = result["modelUsage"]
        .as_object()
        .filter(|models| !models.is_empty())
    else {
        return anthropic::tokens(&result["usage"]);
    };
    let sum = |keys: &[&str]| {
        models
            .values()
            .flat_map(|model| keys.iter().filter_map(|key| model[key].as_u64()))
            .fold(0, u64::saturating_add)
    };
    Some(Tokens {
        input: sum(&[
            "inputTokens",
            "cacheReadInputTokens",
            "cacheCreationInputTokens",
        ]),
        output: sum(&["outputTokens"]),
        ..Tokens::default()
    })
}

/// An error of the API is printed as if the model had said it.
fn is_message(event: &Value) -> bool {
    matches!(word(event, &["type"]), "assistant" | "user") && event["error"].is_null()
}

fn offered_tools(events: &[Value]) -> Option<BTreeSet<String>> {
    let init = events.iter().find(|event| event["subtype"] == "init")?;
    let names = init["tools"].as_array()?.iter().filter_map(Value::as_str);
    Some(names.map(Into::into).collect())
}

/// A sub-agent's calls count as the agent's, since they act for it. What it says to itself does
/// not.
fn conversation(events: &[Value]) -> Transcript {
    let mut reading = Reading::default();
    let mut model = None;
    for event in events.iter().filter(|event| is_message(event)) {
        let before = reading.dialogue.messages.len();
        reading.add(&event["message"]);
        let Some(added) = reading.dialogue.messages.get_mut(before) else {
            continue;
        };
        if event["parent_tool_use_id"].is_string() {
            added.content.clear();
        } else if added.role == Role::Assistant {
            model = event["message"]["model"].as_str().or(model);
        }
        if added.calls == 0 && added.content.is_empty() {
            reading.dialogue.messages.pop();
        }
    }
    let denials = events
        .iter()
        .flat_map(|event| items(&event["permission_denials"]));
    let denied: Vec<&str> = denials
        .map(|denial| word(denial, &["tool_use_id"]))
        .collect();
    for call in &mut reading.dialogue.tool_calls {
        call.doubt_unless_answered();
        if denied.contains(&call.id.as_str()) {
            call.progress = Progress::Declined;
        }
    }
    let mut transcript = Transcript {
        model: model.map(Into::into),
        offered: offered_tools(events),
        ..Transcript::of_dialogue(reading.dialogue)
    };
    transcript.credit(Source::Stream);
    transcript
}

/// Why a stream has no `result` event.
fn unfinished(events: &[Value]) -> Fault {
    match events
        .last()
        .filter(|event| event["subtype"] == "api_retry")
    {
        Some(retry) => {
            let message = format!(
                "it was still retrying its API after the error {}",
                retry["error"]
            );
            failure::of_stream(status(&retry["error_status"]), &message, true)
        }
        None => FaultKind::Crashed.because(
            "its stream has no `result` event; run it with --output-format stream-json --verbose",
        ),
    }
}

fn status(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok()
}

fn fault(result: &Value) -> Option<Fault> {
    let said = result["result"]
        .as_str()
        .or(result["errors"][0].as_str())
        .unwrap_or(word(result, &["subtype"]));
    if word(result, &["subtype"]).starts_with("error_max") {
        return Some(FaultKind::Limit.because(said));
    }
    let blames_api = result["terminal_reason"] == "api_error";
    (result["is_error"] == true || blames_api)
        .then(|| failure::of_stream(status(&result["api_error_status"]), said, blames_api))
}

pub fn read(events: &[Value]) -> Attempt {
    let mut transcript = conversation(events);
    let Some(result) = events.iter().rfind(|event| event["type"] == "result") else {
        return Attempt {
            transcript,
            fault: Some(unfinished(events)),
            ..Attempt::default()
        };
    };
    transcript.usage = Usage {
        cost_usd: result["total_cost_usd"].as_f64(),
        ..Prices::default().usage(&[], tokens(result))
    };
    transcript.seconds = result["duration_ms"].as_f64().map(|millis| millis / 1000.0);
    let fault = fault(result);
    if let Some(answer) = result["result"].as_str().filter(|_| fault.is_none()) {
        transcript.output = answer.into();
    }
    Attempt {
        transcript,
        fault,
        ..Attempt::default()
    }
}
