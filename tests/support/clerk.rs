//! A model that is as strict about its conversation as the providers are, in all four APIs.
//!
//! The user's message is its plan: `do get_order, issue_refund+notify` is one reply with one call,
//! and then one with two. After the plan it answers with every result that it has been given.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::server::{Reply, Request, Server, anthropic, chat_message, responses};

#[derive(Clone)]
enum Entry {
    User(String),
    Said,
    /// Its id and its tool.
    Call(String, String),
    /// Its call's id, or for Gemini its tool, and its text.
    Result(String, String),
}

/// What Responses keeps, by a reply's id, a conversation's or an item's.
type Stored = Mutex<HashMap<String, Vec<Entry>>>;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(|part| text(&part["text"])).collect(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn part_entry(part: &Value, role: &str) -> Option<Entry> {
    let (call, result) = (&part["functionCall"], &part["functionResponse"]);
    Some(match part["type"].as_str().unwrap_or_default() {
        "tool_use" => Entry::Call(text(&part["id"]), text(&part["name"])),
        "tool_result" => Entry::Result(text(&part["tool_use_id"]), text(&part["content"])),
        _ if call.is_object() => Entry::Call(text(&call["name"]), text(&call["name"])),
        _ if result.is_object() => {
            let inner = result["response"].as_object()?.values().next()?;
            Entry::Result(text(&result["name"]), text(inner))
        }
        _ if text(&part["text"]).is_empty() => return None,
        _ if role == "user" => Entry::User(text(&part["text"])),
        _ => Entry::Said,
    })
}

fn entries(item: &Value, stored: &Stored) -> Vec<Entry> {
    let role = item["role"].as_str().unwrap_or("user");
    match item["type"].as_str().unwrap_or(role) {
        _ if ["system", "developer"].contains(&role) => Vec::new(),
        "item_reference" => stored.lock().unwrap()[&text(&item["id"])].clone(),
        "function_call" => vec![Entry::Call(text(&item["call_id"]), text(&item["name"]))],
        "function_call_output" => {
            vec![Entry::Result(text(&item["call_id"]), text(&item["output"]))]
        }
        "tool" => vec![Entry::Result(
            text(&item["tool_call_id"]),
            text(&item["content"]),
        )],
        _ => {
            let whole = [json!({"text": item["content"].as_str()})];
            let parts = [&whole[..], list(&item["content"]), list(&item["parts"])].concat();
            let calls = list(&item["tool_calls"]).iter();
            let calls =
                calls.map(|call| Entry::Call(text(&call["id"]), text(&call["function"]["name"])));
            parts
                .iter()
                .filter_map(|part| part_entry(part, role))
                .chain(calls)
                .collect()
        }
    }
}

/// Each result with its tool, or what a provider would refuse.
fn results(conversation: &[Entry]) -> Result<Vec<String>, String> {
    let mut open = VecDeque::new();
    let mut results = Vec::new();
    for entry in conversation {
        match entry {
            Entry::Call(id, tool) => open.push_back((id, tool)),
            Entry::Result(id, text) => match open.pop_front() {
                Some((own, tool)) if own == id => results.push(format!("{tool}={text}")),
                _ => return Err(format!("the result {id} is out of place")),
            },
            Entry::User(_) if !open.is_empty() => break,
            Entry::User(_) | Entry::Said => {}
        }
    }
    match open.front() {
        Some((id, _)) => Err(format!("the call {id} has no result")),
        None => Ok(results),
    }
}

/// A reply: some words, and the id and tool of each call.
struct Move {
    id: String,
    words: String,
    calls: Vec<(String, String)>,
}

fn next_move(conversation: &[Entry], number: usize, usual: &str) -> Result<Move, String> {
    let results = results(conversation)?;
    let start = conversation
        .iter()
        .rposition(|entry| matches!(entry, Entry::User(_)));
    let Some((Entry::User(plan), since)) = conversation[start.ok_or("no user")?..].split_first()
    else {
        unreachable!()
    };
    let mut made = since
        .iter()
        .filter(|entry| matches!(entry, Entry::Call(..)))
        .count();
    let steps = plan
        .split_once("do ")
        .or(usual.split_once("do "))
        .into_iter()
        .flat_map(|(_, steps)| steps.split(','));
    let mut next = Move {
        id: format!("r{number}"),
        words: format!("Heard [{}]", results.join("; ")),
        calls: Vec::new(),
    };
    for step in steps {
        let tools: Vec<_> = step.trim().split('+').collect();
        if made < tools.len() {
            next.words = "One moment.".into();
            let call =
                |(at, tool): (usize, &&str)| (format!("call_{number}_{at}"), tool.to_string());
            next.calls = tools.iter().enumerate().map(call).collect();
            break;
        }
        made -= tools.len();
    }
    Ok(next)
}

const ARGUMENTS: [&str; 2] = ["{\"id\"", ":\"7\"}"];

fn as_chat(next: &Move, is_streamed: bool) -> Reply {
    let call = |(id, tool): &(String, String), arguments: &str| json!({"id": id, "type": "function", "function": {"name": tool, "arguments": arguments}});
    let finish = if next.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    let mut message = json!({"role": "assistant", "content": next.words});
    if !is_streamed {
        if !next.calls.is_empty() {
            message["tool_calls"] = next
                .calls
                .iter()
                .map(|own| call(own, &ARGUMENTS.concat()))
                .collect();
        }
        return chat_message(message, finish).into();
    }
    let mut deltas = vec![message];
    for (index, own) in next.calls.iter().enumerate() {
        let mut first = call(own, ARGUMENTS[0]);
        first["index"] = index.into();
        deltas.push(json!({"tool_calls": [first]}));
        deltas.push(
            json!({"tool_calls": [{"index": index, "function": {"arguments": ARGUMENTS[1]}}]}),
        );
    }
    let chunk = |delta: Value, finish: Option<&str>| json!({"id": next.id, "object": "chat.completion.chunk", "created": 1, "model": "served-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let mut last = chunk(json!({}), Some(finish));
    last["usage"] = chat_message(Value::Null, finish)["usage"].take();
    let mut reply = Reply::stream(
        deltas
            .into_iter()
            .map(|delta| chunk(delta, None))
            .chain([last]),
    );
    reply.body += "data: [DONE]\n\n";
    reply
}

fn response_items(next: &Move) -> Vec<Value> {
    let words = json!({"id": format!("msg_{}", next.id), "type": "message", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": next.words, "annotations": []}]});
    let calls = next.calls.iter().map(|(id, tool)| json!({"id": format!("fc_{id}"), "type": "function_call", "status": "completed", "call_id": id, "name": tool, "arguments": ARGUMENTS.concat()}));
    [words].into_iter().chain(calls).collect()
}

fn as_response(next: &Move, is_streamed: bool) -> Reply {
    let with_output = |output: Value| {
        let mut response = responses(output);
        response["id"] = next.id.as_str().into();
        response
    };
    let items = response_items(next);
    if !is_streamed {
        return with_output(items.into()).into();
    }
    let mut events = vec![json!({"type": "response.created", "response": with_output(json!([]))})];
    for (index, item) in items.iter().enumerate() {
        let mut begun = item.clone();
        let mut delta = json!({"output_index": index, "item_id": item["id"]});
        if item["type"] == "message" {
            begun["content"][0]["text"] = "".into();
            delta["type"] = "response.output_text.delta".into();
            delta["content_index"] = 0.into();
            delta["logprobs"] = json!([]);
            delta["delta"] = next.words.as_str().into();
        } else {
            begun["arguments"] = "".into();
            delta["type"] = "response.function_call_arguments.delta".into();
            delta["delta"] = item["arguments"].clone();
        }
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": begun}),
        );
        events.push(delta);
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    events.push(json!({"type": "response.completed", "response": with_output(items.into())}));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    Reply::stream(events)
}

fn as_message(next: &Move, is_streamed: bool) -> Reply {
    let stop = if next.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    let calls = next.calls.iter().map(
        |(id, tool)| json!({"type": "tool_use", "id": id, "name": tool, "input": {"id": "7"}}),
    );
    let blocks: Vec<_> = [json!({"type": "text", "text": next.words})]
        .into_iter()
        .chain(calls)
        .collect();
    if !is_streamed {
        return anthropic(blocks.into(), stop).into();
    }
    let mut start = anthropic(json!([]), "");
    start["stop_reason"] = Value::Null;
    let mut events = vec![json!({"type": "message_start", "message": start})];
    for (index, mut block) in blocks.into_iter().enumerate() {
        let delta = if index == 0 {
            block["text"] = "".into();
            json!({"type": "text_delta", "text": next.words})
        } else {
            block["input"] = json!({});
            json!({"type": "input_json_delta", "partial_json": ARGUMENTS.concat()})
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    Reply::stream(events)
}

/// Its calls have no ids, and only the first has a signature.
fn as_content(next: &Move, is_streamed: bool) -> Reply {
    let mut parts: Vec<_> = next
        .calls
        .iter()
        .map(|(_, tool)| json!({"functionCall": {"name": tool, "args": {"id": "7"}}}))
        .collect();
    match parts.first_mut() {
        Some(first) => first["thoughtSignature"] = "c2ln".into(),
        None => {
            let (first, rest) = next.words.split_at(3);
            parts = vec![json!({"text": first}), json!({"text": rest})];
        }
    }
    let body = |parts: &[Value], finish: Option<&str>| json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish, "index": 0}], "modelVersion": "served-1", "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}});
    match (is_streamed, next.calls.is_empty()) {
        (false, _) => body(&parts, Some("STOP")).into(),
        (true, true) => Reply::stream([body(&parts[..1], None), body(&parts[1..], Some("STOP"))]),
        (true, false) => Reply::stream([body(&parts, Some("STOP"))]),
    }
}

fn is_gemini(path: &str, method: &str) -> bool {
    let has_version = path.starts_with("/v1/models/") || path.starts_with("/v1beta/models/");
    has_version && path.ends_with(method)
}

fn answer(request: &Request, stored: &Stored, plan: &str) -> Result<Reply, String> {
    let body = &request.body;
    let kept_as = [&body["previous_response_id"], &body["conversation"]]
        .map(text)
        .concat();
    let mut conversation = stored
        .lock()
        .unwrap()
        .get(&kept_as)
        .cloned()
        .unwrap_or_default();
    conversation.extend(body["input"].as_str().map(|text| Entry::User(text.into())));
    for key in ["messages", "input", "contents"] {
        conversation.extend(
            list(&body[key])
                .iter()
                .flat_map(|item| entries(item, stored)),
        );
    }
    let next = next_move(&conversation, request.number, plan)?;
    let is_streamed = body["stream"] == true;
    Ok(match request.path.split('?').next().unwrap() {
        "/v1/chat/completions" => as_chat(&next, is_streamed),
        "/v1/messages" => as_message(&next, is_streamed),
        path if is_gemini(path, ":generateContent") => as_content(&next, false),
        path if is_gemini(path, ":streamGenerateContent") => as_content(&next, true),
        "/v1/responses" => {
            for item in response_items(&next) {
                let own = entries(&item, stored);
                conversation.extend(own.clone());
                stored.lock().unwrap().insert(text(&item["id"]), own);
            }
            let key = body["conversation"].as_str().unwrap_or(&next.id);
            stored.lock().unwrap().insert(key.into(), conversation);
            as_response(&next, is_streamed)
        }
        other => return Err(format!("nothing is at {other}")),
    })
}

fn refusal(why: String) -> Reply {
    Reply::new(
        400,
        json!({"error": {"type": "invalid_request_error", "message": why}}),
    )
}

/// `tamper` may put another reply in the place of the clerk's.
pub fn start_with(tamper: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) -> Server {
    let stored = Stored::default();
    Server::start(move |request| {
        tamper(
            request,
            answer(request, &stored, "").unwrap_or_else(refusal),
        )
    })
}

/// `plan` gives the plan where the user's message is none.
pub fn start_planning(plan: fn(&Request) -> &'static str) -> Server {
    let stored = Stored::default();
    Server::start(move |request| answer(request, &stored, plan(request)).unwrap_or_else(refusal))
}

pub fn start() -> Server {
    start_with(|_, reply| reply)
}

/// The variables that point every SDK at `server`.
pub fn environment(server: &Server) -> [(&'static str, String); 6] {
    [
        ("OPENAI_BASE_URL", format!("{}/v1", server.url)),
        ("ANTHROPIC_BASE_URL", server.url.clone()),
        ("GOOGLE_GEMINI_BASE_URL", server.url.clone()),
        ("OPENAI_API_KEY", "test".into()),
        ("ANTHROPIC_API_KEY", "test".into()),
        ("GEMINI_API_KEY", "test".into()),
    ]
}
