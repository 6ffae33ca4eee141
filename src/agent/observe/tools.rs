//! A case's mocked tools, over plain HTTP.

use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use super::session::Session;
use super::{Response, refusal, respond};
use crate::domain::spec::tool::{Access, Tool};
use crate::domain::transcript::ToolCall;

pub(super) fn listing(session: &Session) -> Value {
    session.saw_mocks_reached();
    let tools = session
        .case
        .tools
        .iter()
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
        return respond(StatusCode::OK, Some(&listing(session)));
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
