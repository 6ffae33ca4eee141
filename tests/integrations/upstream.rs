//! A model that does as it is told, in whichever of the three APIs it is asked, streamed or not.

use serde_json::{Value, json};

use crate::support::server::{
    Reply, Request, anthropic, chat, chat_call, responses, responses_text,
};

pub enum Move {
    Say(&'static str),
    Call(&'static str, Value),
}

/// Real streams break text and arguments anywhere.
fn pieces(text: &str) -> [&str; 3] {
    let (first, rest) = text.split_at(text.len() / 3);
    let (second, third) = rest.split_at(rest.len() / 2);
    [first, second, third]
}

fn chat_stream(next: &Move) -> Reply {
    let chunk = |delta: Value, finish: Value| json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "served-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let (opening, deltas, finish) = match next {
        Move::Say(text) => (
            json!({"role": "assistant"}),
            pieces(text).map(|piece| json!({"content": piece})),
            "stop",
        ),
        Move::Call(name, arguments) => (
            json!({"role": "assistant", "tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": {"name": name, "arguments": ""}}]}),
            pieces(&arguments.to_string()).map(
                |piece| json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}),
            ),
            "tool_calls",
        ),
    };
    let mut usage = chunk(json!({}), Value::Null);
    usage["choices"] = json!([]);
    usage["usage"] = chat("")["usage"].take();
    let chunks = [opening]
        .into_iter()
        .chain(deltas)
        .map(|delta| chunk(delta, Value::Null));
    let mut reply = Reply::stream(chunks.chain([chunk(json!({}), json!(finish)), usage]));
    reply.body += "data: [DONE]\n\n";
    reply
}

fn whole_response(next: &Move) -> Value {
    match next {
        Move::Say(text) => responses_text(text),
        Move::Call(name, arguments) => responses(
            json!([{"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed", "name": name, "arguments": arguments.to_string()}]),
        ),
    }
}

pub fn responses_stream(whole: &Value) -> Reply {
    let item = &whole["output"][0];
    let mut events = vec![
        json!({"type": "response.created", "response": responses(json!([]))}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
    ];
    let text = item["content"][0]["text"].as_str();
    events.extend(text.map(|text| json!({"type": "response.output_text.delta", "item_id": item["id"], "output_index": 0, "content_index": 0, "delta": text})));
    events.push(json!({"type": "response.output_item.done", "output_index": 0, "item": item}));
    events.push(json!({"type": "response.completed", "response": whole}));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = json!(number);
    }
    Reply::stream(events)
}

fn whole_message(next: &Move) -> Value {
    match next {
        Move::Say(text) => anthropic(json!([{"type": "text", "text": text}]), "end_turn"),
        Move::Call(name, input) => anthropic(
            json!([{"type": "tool_use", "id": "toolu_1", "name": name, "input": input}]),
            "tool_use",
        ),
    }
}

fn messages_stream(next: &Move) -> Reply {
    let whole = whole_message(next);
    let mut block = whole["content"][0].clone();
    let deltas = match next {
        Move::Say(text) => {
            block["text"] = json!("");
            pieces(text).map(|piece| json!({"type": "text_delta", "text": piece}))
        }
        Move::Call(_, input) => {
            block["input"] = json!({});
            pieces(&input.to_string())
                .map(|piece| json!({"type": "input_json_delta", "partial_json": piece}))
        }
    };
    let mut start = anthropic(json!([]), "");
    start["stop_reason"] = Value::Null;
    start["usage"]["output_tokens"] = json!(1);
    let opening = [
        json!({"type": "message_start", "message": start}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    let deltas =
        deltas.map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta}));
    let stop = json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 5}});
    let closing = [
        json!({"type": "content_block_stop", "index": 0}),
        stop,
        json!({"type": "message_stop"}),
    ];
    Reply::stream(opening.into_iter().chain(deltas).chain(closing))
}

pub fn play(request: &Request, next: &Move) -> Reply {
    let is_streamed = request.body["stream"] == true;
    match (request.path.split('?').next().unwrap(), next) {
        ("/v1/chat/completions", _) if is_streamed => chat_stream(next),
        ("/v1/chat/completions", Move::Say(text)) => chat(text).into(),
        ("/v1/chat/completions", Move::Call(name, arguments)) => chat_call(name, arguments).into(),
        ("/v1/responses", _) if is_streamed => responses_stream(&whole_response(next)),
        ("/v1/responses", _) => whole_response(next).into(),
        ("/v1/messages", _) if is_streamed => messages_stream(next),
        ("/v1/messages", _) => whole_message(next).into(),
        _ => Reply::new(404, &request.path),
    }
}

/// Whether the request brings a tool's result back.
pub fn has_result(request: &Request) -> bool {
    let body = request.body.to_string();
    [
        r#""role":"tool""#,
        r#"_call_output""#,
        r#""type":"tool_result""#,
    ]
    .iter()
    .any(|sign| body.contains(sign))
}

/// What providers and gateways answer when they are down, or when the account is.
pub fn outages() -> Vec<Reply> {
    let error = |status, kind: &str, message: &str| {
        Reply::new(
            status,
            json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}}),
        )
    };
    vec![
        error(
            400,
            "invalid_request_error",
            "Your credit balance is too low to access the Anthropic API.",
        ),
        error(401, "invalid_api_key", "Incorrect API key provided"),
        error(402, "billing_error", "Payment required"),
        error(429, "rate_limit_error", "Rate limit reached"),
        error(503, "server_error", "The service is unavailable"),
        Reply::new(502, "<html>Bad Gateway</html>"),
        Reply::new(504, "<html>Gateway Time-out</html>"),
    ]
}
