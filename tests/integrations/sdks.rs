//! Agents written with the vendors' own packages, observed with no change to them.

use serde_json::{Value, json};

use crate::own;
use crate::support::server::{DEAD_URL, Reply, Request, Server, anthropic, chat, chat_call, responses, responses_text};
use crate::support::{Suite, counts};

const PIECES: [&str; 3] = ["{\"ci", "ty\": \"Os", "lo\"}"];

fn chat_stream(answered: bool) -> Reply {
    let chunk = |delta: Value, finish: Value| json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "served-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let call = json!({"role": "assistant", "tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": {"name": "weather", "arguments": ""}}]});
    let pieces = PIECES.map(|piece| json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}));
    let deltas = if answered {
        vec![json!({"role": "assistant", "content": "Sun"}), json!({"content": "ny."})]
    } else {
        [call].into_iter().chain(pieces).collect()
    };
    let mut usage = chunk(json!({}), Value::Null);
    (usage["choices"], usage["usage"]) = (json!([]), chat("")["usage"].take());
    let end = chunk(json!({}), json!(if answered { "stop" } else { "tool_calls" }));
    let mut reply = Reply::stream(deltas.into_iter().map(|delta| chunk(delta, Value::Null)).chain([end, usage]));
    reply.body += "data: [DONE]\n\n";
    reply
}

fn anthropic_stream(whole: &Value) -> Reply {
    let mut block = whole["content"][0].clone();
    let deltas = match block["type"].as_str() {
        Some("text") => vec![json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})],
        _ => PIECES.map(|piece| json!({"type": "input_json_delta", "partial_json": piece})).into(),
    };
    let mut start = anthropic(json!([]), "");
    (start["stop_reason"], start["usage"]["output_tokens"]) = (Value::Null, json!(1));
    let opening = [
        json!({"type": "message_start", "message": start}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    let stop =
        json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 5}});
    let closing = [json!({"type": "content_block_stop", "index": 0}), stop, json!({"type": "message_stop"})];
    Reply::stream(
        opening
            .into_iter()
            .chain(deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta})))
            .chain(closing),
    )
}

fn upstream(request: &Request) -> Reply {
    let (answered, stream, city) =
        (request.body.to_string().contains("sunny in Oslo"), request.body["stream"] == true, json!({"city": "Oslo"}));
    match (request.path.split('?').next().unwrap(), answered) {
        ("/v1/chat/completions", _) if stream => chat_stream(answered),
        ("/v1/chat/completions", true) => chat("Sunny.").into(),
        ("/v1/chat/completions", false) => chat_call("weather", &city).into(),
        ("/v1/responses", _) => {
            let call = json!([{"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": city.to_string()}]);
            let whole = if answered { responses_text("Sunny.") } else { responses(call) };
            if stream {
                Reply::stream([json!({"type": "response.completed", "sequence_number": 0, "response": whole})])
            } else {
                whole.into()
            }
        }
        ("/v1/messages", _) => {
            let call = json!([{"type": "tool_use", "id": "1", "name": "weather", "input": city}]);
            let whole = if answered {
                anthropic(json!([{"type": "text", "text": "Sunny."}]), "end_turn")
            } else {
                anthropic(call, "tool_use")
            };
            if stream { anthropic_stream(&whole) } else { whole.into() }
        }
        _ => Reply::new(404, &request.path),
    }
}

const CALLED: &str = "tool_order: {exact: [{name: weather, args: {city: Oslo}}]}, tool_result: {equals: sunny in Oslo}, tool_args_valid: true";

#[test]
#[ignore = "needs Python with openai, anthropic and pydantic-ai"]
fn their_calls_and_tokens_are_seen_streamed_or_not() {
    let server = Server::start(upstream);
    for (kind, mode) in
        ["chat", "responses", "anthropic", "framework"].into_iter().flat_map(|kind| [(kind, "plain"), (kind, "stream")])
    {
        let agent = json!({"command": ["python3", own("sdk_agent.py"), kind, mode], "observe": {"openai": format!("{}/v1", server.url), "anthropic": server.url}});
        let cases = format!(
            "- {{id: a, input: Oslo, checks: [ends_with: Sunny., {CALLED}, max_tokens: 30, not: {{max_tokens: 29}}]}}"
        );
        let suite = Suite::new(&json!({"agent": agent}).to_string(), &cases)
            .with("OPENAI_API_KEY", "test")
            .with("ANTHROPIC_API_KEY", "test")
            .with("PYDANTIC_AI_NO_VERSION_CHECK", "1");
        suite.run("run --trials 2").exits(0);
        assert_eq!(server.requests().pop().unwrap().body["stream"] == true, mode == "stream");
    }
}

#[test]
#[ignore = "needs Python with openai"]
fn a_function_is_observed_too_and_its_sdks_outage_is_errored() {
    let server = Server::start(upstream);
    let suite = Suite::new(
        &format!("agent: {{python: 'agent.py:run', observe: {{openai: '{}/v1'}}}}", server.url),
        &format!("- {{id: a, input: Oslo, checks: [{CALLED}]}}"),
    )
    .with("OPENAI_API_KEY", "test");
    suite.write(
        "agent.py",
        std::fs::read_to_string(own("sdk_agent.py")).unwrap() + "\ndef run(text): return chat(text, True)\n",
    );
    assert_eq!(counts(&suite.json("run --trials 30 -j 3", 0)), [30, 0, 0]);
    suite
        .write("agent-eval.yaml", format!("agent: {{python: 'agent.py:run', env: {{OPENAI_BASE_URL: '{DEAD_URL}'}}}}"))
        .edit("cases/main.yaml", CALLED, "contains: x");
    suite.run("run --trials 1").exits(3).says("APIConnectionError");
}

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_mcp_client_calls_the_mocks() {
    let config = json!({"agent": {"command": ["python3", own("sdk_agent.py"), "mcp"]}, "tools": {"weather": {"parameters": {"type": "object", "required": ["city"]}, "result": "sunny in Oslo"}}});
    Suite::new(&config.to_string(), &format!("- {{id: a, input: Oslo, checks: [equals: sunny in Oslo, {CALLED}]}}"))
        .run("run --trials 2")
        .exits(0);
}
