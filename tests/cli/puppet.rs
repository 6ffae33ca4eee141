//! An agent that sends its model the requests that a test wrote down, and then prints what it is
//! told to.

use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Suite;
use crate::support::server::{Server, post, send};

/// Not a test: this test binary is also that agent. It writes what it got to `replies.json`.
#[test]
#[ignore = "run by other tests, as their agent"]
fn agent() {
    let Ok(base) = std::env::var("OPENAI_BASE_URL") else {
        return;
    };
    let requests: Vec<Value> =
        serde_json::from_str(&std::fs::read_to_string("requests.json").unwrap()).unwrap();
    let mut replies = Vec::new();
    for mut request in requests {
        let url = format!(
            "{base}/{}",
            if request["messages"].is_array() {
                "chat/completions"
            } else {
                "responses"
            }
        );
        if request.as_object_mut().unwrap().remove("hang up").is_some() {
            let _open = send(&url, &request);
            std::thread::sleep(Duration::from_millis(500));
        } else {
            replies.push(post(&url, &request).1);
        }
    }
    std::fs::File::create("replies.json")
        .unwrap()
        .write_all(json!(replies).to_string().as_bytes())
        .unwrap();
}

/// A suite of one case, whose agent sends `requests` through the proxy and prints `printed`.
pub fn observed(
    upstream: &Server,
    requests: Value,
    printed: &str,
    settings: &str,
    checks: &str,
) -> Suite {
    let binary = std::env::current_exe().unwrap();
    let suite = Suite::script(
        &format!(
            "'{}' puppet::agent --exact --ignored > /dev/null; cat printed",
            binary.display()
        ),
        &format!("  observe: {{openai: '{}/v1'}}\n{settings}", upstream.url),
        &format!("- {{id: a, input: Refund 7., checks: [{checks}]}}"),
    );
    suite
        .write("requests.json", requests.to_string())
        .write("printed", printed);
    suite
}

pub fn opening() -> Value {
    json!({"model": "m", "messages": [{"role": "user", "content": "Refund 7."}]})
}

/// The request after [`opening`] that reports the result of the call `call_1`.
pub fn with_result(tool: &str, result: &str) -> Value {
    let call =
        json!({"id": "call_1", "type": "function", "function": {"name": tool, "arguments": "{}"}});
    let mut request = opening();
    let messages = request["messages"].as_array_mut().unwrap();
    messages.push(json!({"role": "assistant", "tool_calls": [call]}));
    messages.push(json!({"role": "tool", "tool_call_id": "call_1", "content": result}));
    request
}
