//! An agent with real tools, in each model API. Every tool that it runs adds a line to `ran`.

use std::io::Write;

use agent_eval::internals::{Reply, ToolCall, reply};
use serde_json::{Value, json};

use crate::support::server::post;

const TOOLS: [&str; 3] = ["get_order", "issue_refund", "notify"];

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn message(api: &str, role: &str, text: &Value) -> Value {
    match (api, role) {
        ("gemini", "user") => json!({"parts": [{"text": text}]}),
        ("gemini", _) => json!({"role": "model", "parts": [{"text": text}]}),
        _ => json!({"role": role, "content": text}),
    }
}

fn results(api: &str, calls: &[ToolCall]) -> Vec<Value> {
    let result = |call: &ToolCall| match api {
        "chat" => json!({"role": "tool", "tool_call_id": call.id, "content": "real"}),
        "messages" => json!({"type": "tool_result", "tool_use_id": call.id, "content": "real"}),
        "gemini" => {
            json!({"functionResponse": {"name": call.name, "response": {"result": "real"}}})
        }
        _ => json!({"type": "function_call_output", "call_id": call.id, "output": "real"}),
    };
    let all: Vec<_> = calls.iter().map(result).collect();
    match api {
        "messages" => vec![json!({"role": "user", "content": all})],
        "gemini" => vec![json!({"role": "user", "parts": all})],
        _ => all,
    }
}

/// The address and the body, with `EXTRA` added to it.
fn request(api: &str, history: &[Value]) -> (String, Value) {
    let is_streamed = !variable("STREAM").is_empty();
    let tools = TOOLS.map(|name| json!({"name": name}));
    let mut body = json!({"model": "m", "stream": is_streamed, "tools": tools});
    let (base, path, key) = match api {
        "chat" => ("OPENAI_BASE_URL", "chat/completions", "messages"),
        "messages" => ("ANTHROPIC_BASE_URL", "messages", "messages"),
        "gemini" => {
            body = json!({"tools": [{"functionDeclarations": tools}]});
            let path = match is_streamed {
                true => "v1beta/models/m:streamGenerateContent?alt=sse",
                false => "v1beta/models/m:generateContent",
            };
            ("GOOGLE_GEMINI_BASE_URL", path, "contents")
        }
        _ => ("OPENAI_BASE_URL", "responses", "input"),
    };
    body[key] = history.into();
    let extra: serde_json::Map<_, _> = serde_json::from_str(&variable("EXTRA")).unwrap_or_default();
    body.as_object_mut().unwrap().extend(extra);
    let base = std::env::var("OWN_URL").unwrap_or_else(|_| variable(base));
    (format!("{base}/{path}"), body)
}

/// Tries again once, as SDKs do.
fn ask(url: &str, body: &Value) -> Reply {
    let (status, answer) = match post(url, body) {
        (500.., _) => post(url, body),
        first => first,
    };
    assert_eq!(status, 200, "{answer}");
    let text = answer
        .as_str()
        .map_or_else(|| answer.to_string(), Into::into);
    append("seen", &text);
    reply(url.split('?').next().unwrap(), text.as_bytes()).unwrap()
}

fn append(file: &str, line: &str) {
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(file)
        .unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Not a test: this test binary is also that agent. `chained` and `kept` are Responses with
/// `previous_response_id` and with a `conversation`.
#[test]
#[ignore = "run by other tests, as their agent"]
fn agent() {
    let api = variable("API");
    if api.is_empty() {
        return;
    }
    let asked: Value = serde_json::from_reader(std::io::stdin()).unwrap();
    append("seen", &asked["messages"].to_string());
    let session = asked["session"].as_str().unwrap();
    let is_on_server = ["chained", "kept"].contains(&api.as_str());
    let mut history = Vec::new();
    for said in asked["messages"].as_array().unwrap() {
        if is_on_server {
            history.clear();
        }
        if said["role"] != "tool" && said["tool_calls"].is_null() {
            history.push(message(
                &api,
                said["role"].as_str().unwrap(),
                &said["content"],
            ));
        }
    }
    let output = loop {
        let (url, mut body) = request(&api, &history);
        match (api.as_str(), std::fs::read_to_string(session)) {
            ("chained", Ok(previous)) => body["previous_response_id"] = previous.into(),
            ("kept", _) => body["conversation"] = session.into(),
            _ => {}
        }
        let reply = ask(&url, &body);
        std::fs::write(session, &reply.id).unwrap();
        let calls = reply.dialogue().tool_calls;
        if calls.is_empty() {
            break reply.text();
        }
        calls.iter().for_each(|call| append("ran", &call.name));
        history.extend(reply.items);
        if is_on_server {
            history.clear();
        }
        history.extend(results(&api, &calls));
    };
    println!("\nREPLY {}", json!({"output": output}));
}
