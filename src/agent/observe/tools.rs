//! A case's mocked tools, over plain HTTP and over MCP's streamable HTTP transport.

use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use super::session::Session;
use super::{Response, refusal, respond};
use crate::base::json::{as_text, word};
use crate::domain::spec::tool::{Access, Tool};
use crate::domain::transcript::ToolCall;

/// The handshake revisions of MCP, newest first. Tools work alike in all of them.
const MCP_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

// JSON-RPC's error codes.
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;

fn listing(session: Option<&Session>) -> Value {
    let tools = session
        .iter()
        .flat_map(|session| &session.case.tools)
        .filter(|tool| !tool.rules.is_empty());
    json!({"tools": tools.map(|tool| describe(tool)).collect::<Value>()})
}

fn describe(tool: &Tool) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.parameters,
        "annotations": {
            "readOnlyHint": tool.access == Access::Read,
            "destructiveHint": tool.access == Access::Irreversible,
        },
    })
}

/// `GET /tools` lists them, and `POST /tools/NAME` calls one with the body as its arguments.
pub(crate) async fn plain(head: &Parts, name: &str, body: &[u8], session: &Session) -> Response {
    if name.is_empty() {
        return respond(StatusCode::OK, Some(&listing(Some(session))));
    }
    if head.method != Method::POST {
        return refusal(
            StatusCode::METHOD_NOT_ALLOWED,
            "call a tool with POST, and its arguments as a JSON body",
        );
    }
    let call = session
        .call_mock(ToolCall::new(
            "",
            name,
            &String::from_utf8_lossy(body).into(),
        ))
        .await;
    match (call.result, call.error) {
        (Value::Null, Some(error)) => {
            let status = if session.case.tool(name).is_some() {
                StatusCode::UNPROCESSABLE_ENTITY
            } else {
                StatusCode::NOT_FOUND
            };
            respond(status, Some(&json!({"error": error})))
        }
        (result, _) => respond(StatusCode::OK, Some(&result)),
    }
}

fn handshake(params: &Value) -> Value {
    let asked = MCP_VERSIONS
        .iter()
        .find(|&&version| params["protocolVersion"] == version);
    json!({
        "protocolVersion": asked.unwrap_or(&MCP_VERSIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "agent-eval", "version": env!("CARGO_PKG_VERSION")},
    })
}

async fn call_tool(params: &Value, session: &Session) -> Value {
    let call = ToolCall::new("", word(params, &["name"]), &params["arguments"]);
    let call = session.call_mock(call).await;
    let text = match call.error.as_deref() {
        Some(error) if call.result.is_null() => error.into(),
        _ => as_text(&call.result),
    };
    json!({"content": [{"type": "text", "text": text}], "isError": call.error.is_some()})
}

/// The server is stateless, and answers each request with one JSON body, as the transport allows.
pub(crate) async fn mcp(head: &Parts, body: &[u8], session: Option<&Session>) -> Response {
    if head.method != Method::POST {
        return respond(StatusCode::METHOD_NOT_ALLOWED, None);
    }
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let method = word(&request, &["method"]);
    let params = &request["params"];
    let result = match (method, session) {
        ("", _) if request.get("id").is_none() => Err((
            INVALID_REQUEST,
            "the body is not one JSON-RPC request".to_owned(),
        )),
        _ if request.get("id").is_none() || method.is_empty() => {
            return respond(StatusCode::ACCEPTED, None);
        }
        ("initialize", _) => Ok(handshake(params)),
        ("ping", _) => Ok(json!({})),
        ("tools/list", Some(_)) => Ok(listing(session)),
        ("tools/call", Some(session)) => Ok(call_tool(params, session).await),
        ("tools/list" | "tools/call", None) => Err((
            INTERNAL_ERROR,
            "tools belong to a trial; list and call them after the request has arrived".to_owned(),
        )),
        _ => Err((METHOD_NOT_FOUND, format!("method not found: {method}"))),
    };
    let reply = match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
        Err((code, message)) => json!({
            "jsonrpc": "2.0",
            "id": request["id"],
            "error": {"code": code, "message": message},
        }),
    };
    respond(StatusCode::OK, Some(&reply))
}
