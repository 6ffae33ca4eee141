//! A case's mocked tools, over plain HTTP and over MCP's streamable HTTP transport.

use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use super::session::Session;
use super::{Response, refusal, respond};
use crate::base::json::{as_text, word};
use crate::domain::spec::tool::Tool;
use crate::domain::transcript::ToolCall;

/// The handshake revisions of MCP, newest first. Tools work alike in all of them.
const MCP_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

fn listing(session: Option<&Session>) -> Value {
    let tools = session
        .iter()
        .flat_map(|session| &session.case.tools)
        .filter(|tool| !tool.rules.is_empty());
    let describe = |tool: &std::sync::Arc<Tool>| {
        use crate::domain::spec::tool::Access;
        let hints = json!({"readOnlyHint": tool.access == Access::Read, "destructiveHint": tool.access == Access::Irreversible});
        json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters, "annotations": hints})
    };
    json!({"tools": tools.map(describe).collect::<Value>()})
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

/// The server is stateless, and answers each request with one JSON body, as the transport allows.
pub(crate) async fn mcp(head: &Parts, body: &[u8], session: Option<&Session>) -> Response {
    if head.method != Method::POST {
        return respond(StatusCode::METHOD_NOT_ALLOWED, None);
    }
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let method = word(&request, &["method"]);
    let params = &request["params"];
    let result = match (method, session) {
        ("", _) if request.get("id").is_none() => {
            Err((-32600, "the body is not one JSON-RPC request".to_owned()))
        }
        _ if request.get("id").is_none() || method.is_empty() => {
            return respond(StatusCode::ACCEPTED, None);
        }
        ("initialize", _) => Ok(json!({
            "protocolVersion": MCP_VERSIONS.iter().find(|&&version| params["protocolVersion"] == version).unwrap_or(&MCP_VERSIONS[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "agent-eval", "version": env!("CARGO_PKG_VERSION")},
        })),
        ("ping", _) => Ok(json!({})),
        ("tools/list", Some(_)) => Ok(listing(session)),
        ("tools/call", Some(session)) => {
            let call = session
                .call_mock(ToolCall::new(
                    "",
                    word(params, &["name"]),
                    &params["arguments"],
                ))
                .await;
            let text = call
                .error
                .as_deref()
                .filter(|_| call.result.is_null())
                .map_or_else(|| as_text(&call.result), Into::into);
            Ok(
                json!({"content": [{"type": "text", "text": text}], "isError": call.error.is_some()}),
            )
        }
        ("tools/list" | "tools/call", None) => Err((
            -32603,
            "tools belong to a trial; list and call them after the request has arrived".to_owned(),
        )),
        _ => Err((-32601, format!("method not found: {method}"))),
    };
    let reply = match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
        Err((code, message)) => {
            json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}})
        }
    };
    respond(StatusCode::OK, Some(&reply))
}
