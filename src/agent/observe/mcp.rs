//! A case's mocked tools, over MCP's streamable HTTP transport.

use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use super::session::Session;
use super::tools::listing;
use super::{Response, respond};
use crate::base::json::{as_text, word};
use crate::domain::transcript::ToolCall;

/// The revision with no handshake, in which each request names its version.
const STATELESS_VERSION: &str = "2026-07-28";
/// Newest first. Tools work alike in all of them.
const HANDSHAKE_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

// The error codes of JSON-RPC and of MCP.
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;
const UNSUPPORTED_VERSION: i32 = -32022;

fn about_us() -> Value {
    json!({"name": "agent-eval", "version": env!("CARGO_PKG_VERSION")})
}

fn all_versions() -> Vec<&'static str> {
    [&[STATELESS_VERSION][..], &HANDSHAKE_VERSIONS].concat()
}

fn handshake(params: &Value) -> Value {
    let asked = HANDSHAKE_VERSIONS
        .iter()
        .find(|&&version| params["protocolVersion"] == version);
    json!({
        "protocolVersion": asked.unwrap_or(&HANDSHAKE_VERSIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": about_us(),
    })
}

fn discovery() -> Value {
    json!({"supportedVersions": all_versions(), "capabilities": {"tools": {}}})
}

/// Adds what the stateless revision asks of a result.
fn as_stateless(mut result: Value, method: &str) -> Value {
    result["resultType"] = "complete".into();
    result["_meta"] = json!({"io.modelcontextprotocol/serverInfo": about_us()});
    if method != "tools/call" {
        // The next trial at this address may have other tools.
        result["ttlMs"] = 0.into();
        result["cacheScope"] = "private".into();
    }
    result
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

fn error(code: i32, message: &str) -> Value {
    json!({"code": code, "message": message})
}

async fn answer(method: &str, params: &Value, session: Option<&Session>) -> Result<Value, Value> {
    match (method, session) {
        ("initialize", _) => Ok(handshake(params)),
        ("server/discover", _) => Ok(discovery()),
        ("ping", _) => Ok(json!({})),
        ("tools/list", Some(session)) => Ok(listing(session)),
        ("tools/call", Some(session)) => Ok(call_tool(params, session).await),
        ("tools/list" | "tools/call", None) => Err(error(
            INTERNAL_ERROR,
            "tools belong to a trial; list and call them after the request has arrived",
        )),
        ("", _) => Err(error(
            INVALID_REQUEST,
            "the body is not one JSON-RPC request",
        )),
        _ => Err(error(
            METHOD_NOT_FOUND,
            &format!("method not found: {method}"),
        )),
    }
}

/// The server keeps no state, and answers each request with one JSON body, as the transport allows.
pub(super) async fn serve(head: &Parts, body: &[u8], session: Option<&Session>) -> Response {
    if head.method != Method::POST {
        return respond(StatusCode::METHOD_NOT_ALLOWED, None);
    }
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let method = word(&request, &["method"]);
    let is_notice_or_answer = request.get("id").is_some() == method.is_empty();
    if is_notice_or_answer {
        return respond(StatusCode::ACCEPTED, None);
    }
    let params = &request["params"];
    let in_header = head.headers.get("mcp-protocol-version");
    let version = params["_meta"]["io.modelcontextprotocol/protocolVersion"]
        .as_str()
        .or_else(|| in_header?.to_str().ok())
        .filter(|_| method != "initialize");

    let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
    if version.is_some_and(|version| !all_versions().contains(&version)) {
        reply["error"] = error(UNSUPPORTED_VERSION, "Unsupported protocol version");
        reply["error"]["data"] = json!({"supported": all_versions(), "requested": version});
        return respond(StatusCode::BAD_REQUEST, Some(&reply));
    }
    let is_stateless = version == Some(STATELESS_VERSION) || method == "server/discover";
    match answer(method, params, session).await {
        Ok(result) if is_stateless => reply["result"] = as_stateless(result, method),
        Ok(result) => reply["result"] = result,
        Err(error) => reply["error"] = error,
    }
    let is_unknown = is_stateless && reply["error"]["code"] == METHOD_NOT_FOUND;
    let status = if is_unknown {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::OK
    };
    respond(status, Some(&reply))
}
