//! One logged conversation, or one request with its response, in any of the three APIs' shapes.

use serde_json::{Map, Value};

use crate::base::json::{is_set, items, structured, word};
use crate::domain::price::Prices;
use crate::domain::spec::model::Api;
use crate::domain::transcript::calls::union;
use crate::domain::transcript::{Dialogue, Role, Transcript};
use crate::wire::dialogue::{self, Reading};
use crate::wire::{self, parts, protocol};

const LISTS: [&str; 7] = [
    "messages",
    "traj",
    "trajectory",
    "conversation",
    "history",
    "items",
    "contents",
];
const REQUESTS: [&str; 4] = ["request", "responses_create_params", "body", "params"];
/// Keys that a transcript has a place for. The other plain values of a record become its metadata.
const OWN: [&str; 8] = [
    "case",
    "input",
    "output",
    "model",
    "seconds",
    "system",
    "instructions",
    "error",
];

/// Whether this is one message or item, rather than a record that holds some.
pub(crate) fn is_message(value: &Value) -> bool {
    let kind = word(value, &["type"]);
    (value["role"].is_string() && value.get("response").is_none())
        || kind == "reasoning"
        || kind.ends_with("_call")
        || kind.ends_with("_call_output")
}

/// What comes before the assistant first speaks is the input, and the rest is the trial.
pub(crate) fn from_dialogue(mut all: Dialogue) -> Transcript {
    let mut own = all.split_off(
        all.messages
            .iter()
            .position(|message| message.role == Role::Assistant)
            .unwrap_or(usize::MAX),
    );
    dialogue::doubt_unanswered(&mut own);
    Transcript {
        input: all,
        ..Transcript::of_dialogue(own)
    }
}

/// `Ok(None)` for a request that was refused, which holds no transcript.
pub(crate) fn read(record: Value, prices: &Prices) -> Result<Option<Transcript>, String> {
    if let Value::Array(messages) = &record {
        return Ok(Some(from_dialogue(dialogue::read_strictly(messages)?)));
    }
    let metadata = metadata(&record);
    let request = REQUESTS
        .iter()
        .find_map(|key| record.get(key))
        .map_or(std::borrow::Cow::Borrowed(&record), structured);
    let list = LISTS.iter().find_map(|key| {
        Some((
            *key,
            record
                .get(key)
                .filter(|list| items(list).iter().any(is_message))?,
        ))
    });
    let transcript =
        match (
            record
                .get("response")
                .filter(|response| !response.is_null()),
            list,
        ) {
            _ if is_set(&record["error"]) => return Ok(None),
            (Some(_), _)
                if record["status"]
                    .as_u64()
                    .or(record["response"]["status_code"].as_u64())
                    .is_some_and(|status| status >= 400) =>
            {
                return Ok(None);
            }
            (Some(response), _) => {
                match exchange(
                    request.get("body").unwrap_or(&request),
                    response.get("body").unwrap_or(response),
                    prices,
                ) {
                    None if !structured(response)["error"].is_null()
                        || response
                            .as_str()
                            .is_some_and(|stream| stream.contains("\"error\":{")) =>
                    {
                        return Ok(None);
                    }
                    read => Some(read.ok_or(
                        "its `response` is not a whole reply of OpenAI's or Anthropic's API",
                    )?),
                }
            }
            _ if !record["output"].is_null()
                && !record["output"].is_array()
                && record["object"].is_null() =>
            {
                let attempt = protocol::read_recorded(record, &Dialogue::default(), prices);
                return attempt.fault.map_or(
                    Ok(Some(Transcript {
                        metadata,
                        ..attempt.transcript
                    })),
                    |fault| Err(fault.message),
                );
            }
            (None, Some((key, messages))) => {
                let reading = if key == "messages" {
                    wire::requested(&record)
                } else {
                    Reading::of(items(messages))
                };
                if let Some(why) = reading.refusal() {
                    return Err(why);
                }
                let mut all = reading.dialogue;
                all.messages
                    .retain(|message| message.role != Role::User || !message.content.is_empty());
                let mut transcript = from_dialogue(all);
                let listed = items(&record["tool_calls"])
                    .iter()
                    .map(parts::call)
                    .filter(|call| !call.name.is_empty());
                transcript.set_calls(union(transcript.calls().to_vec(), listed.collect()));
                transcript.usage =
                    protocol::read_usage(&record["usage"], word(&record, &["model"]), prices);
                Some(Transcript {
                    model: record["model"].as_str().map(Into::into),
                    ..transcript
                })
            }
            (None, None) => exchange(&record, &record, prices),
        };
    let expected = "expected a list of chat messages, or an object with `messages`, with `request` and `response`, or with `output`";
    Ok(Some(Transcript {
        metadata,
        ..transcript.ok_or(expected)?
    }))
}

/// Only the response is the trial's. Calls in the request were made before it, and are its input.
fn exchange(request: &Value, response: &Value, prices: &Prices) -> Option<Transcript> {
    let reply = match response {
        Value::String(body) => Api::ALL
            .into_iter()
            .find_map(|api| wire::reply(api, body.as_bytes()).ok()),
        body => Api::ALL
            .map(wire::of)
            .into_iter()
            .find(|wire| body[wire.reply_list()].is_array())
            .and_then(|wire| wire.read(body.clone())),
    };
    let input = wire::requested(request).dialogue;
    match reply {
        Some(reply) => {
            let usage = reply.usage(word(request, &["model"]), prices);
            Some(Transcript {
                input,
                usage,
                model: reply.model.clone(),
                ..Transcript::of_dialogue(reply.dialogue())
            })
        }
        // Many logs keep only the answer's text.
        None => response
            .as_str()
            .filter(|text| !input.messages.is_empty() && !text.contains("data:"))
            .map(|text| Transcript {
                input,
                ..Transcript::of_output(text)
            }),
    }
}

fn metadata(record: &Value) -> Map<String, Value> {
    let is_small = |value: &Value| match value {
        Value::Object(fields) => {
            fields.len() <= 8
                && fields
                    .values()
                    .all(|field| !field.is_object() && !field.is_array())
        }
        other => !other.is_array() && !other.is_null(),
    };
    let is_own = |key: &str| {
        OWN.contains(&key)
            || REQUESTS.contains(&key)
            || ["response", "usage", "metadata"].contains(&key)
    };
    let plain = record
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| !is_own(key) && is_small(value));
    plain
        .chain(record["metadata"].as_object().into_iter().flatten())
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
