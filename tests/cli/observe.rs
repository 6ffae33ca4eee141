//! An agent that reports nothing, watched through the proxy.

use std::time::Duration;

use serde_json::json;

use crate::support::server::{DEAD_URL, Reply, Server, chat, chat_call, post};
use crate::support::{Suite, counts};

/// Not a test: this test binary is also the agent that the tests below watch. It calls its model
/// until that asks for no tool, retries an error twice, and claims to have done nothing.
#[test]
#[ignore = "run by the other tests here, as their agent"]
fn agent() {
    let Ok(base) = std::env::var("OPENAI_BASE_URL") else {
        return;
    };
    let mut messages = vec![
        json!({"role": "user", "content": std::io::read_to_string(std::io::stdin()).unwrap()}),
    ];
    let tools = json!([{"type": "function", "function": {"name": "issue_refund"}}]);
    let mut errors = 0;
    while errors < 3 {
        let (status, reply) = post(
            &format!("{base}/chat/completions?v=1"),
            &json!({"model": "m", "messages": messages, "tools": tools}),
        );
        match reply["choices"][0]["message"].clone() {
            _ if status != 200 => {
                errors += 1;
                std::thread::sleep(Duration::from_millis(if status == 429 { 1500 } else { 0 }));
            }
            message if message["tool_calls"].is_array() => messages.extend([
                message,
                json!({"role": "tool", "tool_call_id": "call_1", "content": "done"}),
            ]),
            _ => break,
        }
    }
    println!("I refunded nothing. My key is key-in-the-agents-source.");
}

fn watched(upstream: &str, more: &str, cases: &str) -> Suite {
    let command = json!([
        std::env::current_exe().unwrap(),
        "observe::agent",
        "--exact",
        "--ignored",
        "--nocapture"
    ]);
    Suite::new(
        &format!(
            "\
agent:
  command: {command}
  observe:
    openai: {upstream}/v1
{more}"
        ),
        cases,
    )
}

const NO_REFUND: &str = "\
- id: a
  input: x
  checks:
    - contains: refunded nothing
    - tool_not_called: issue_refund
";

/// A model that refunds the order that it is told of.
fn refunding() -> Server {
    Server::start(|request| {
        if request.last() == "done" {
            chat("bye")
        } else {
            chat_call("issue_refund", &json!({"order": request.last()}))
        }
        .into()
    })
}

#[test]
fn calls_are_attributed_to_their_trials() {
    let case = |at| {
        format!(
            "\
- id: c{at}
  input: o{at}
  checks:
    - tool_order:
        exact:
          - name: issue_refund
            args:
              order: o{at}
    - tool_result:
        equals: done
    - max_tokens: 30
    - not:
        max_tokens: 29
"
        )
    };
    let suite = watched(&refunding().url, "", &(0..12).map(case).collect::<String>());
    assert_eq!(counts(&suite.json("run --trials 3", 0)), [36, 0, 0]);
}

#[test]
fn the_agents_key_goes_upstream_and_is_not_stored() {
    let upstream = refunding();
    let cases = "\
- id: a
  input: x
  checks:
    - tool_called: issue_refund
";
    let suite = watched(&upstream.url, "", cases);
    suite.run("run --trials 1").exits(0);
    let request = upstream.requests().remove(0);
    assert_eq!(
        (&*request.path, &*request.headers["authorization"]),
        (
            "/v1/chat/completions?v=1",
            "Bearer key-in-the-agents-source"
        )
    );
    assert!(
        !json!(suite.trials())
            .to_string()
            .contains("key-in-the-agents-source")
    );
}

#[test]
fn a_false_claim_is_caught() {
    watched(&refunding().url, "", NO_REFUND)
        .run("run --trials 1")
        .exits(1)
        .says("step 1: issue_refund");
}

#[test]
fn an_agent_that_loops_is_stopped_at_each_kind_of_limit() {
    for (limit, message) in [
        ("tool_calls: 4", "4 tool calls"),
        ("tokens: 60", "60 tokens"),
        ("cost: 0.06", "$0.06"),
    ] {
        let upstream = Server::start(|_| chat_call("look", &json!({})).into());
        let more = format!(
            "\
limits:
  {limit}
prices:
  m: {{input: 1000, output: 1000}}
"
        );
        watched(&upstream.url, &more, NO_REFUND)
            .run("run --trials 1")
            .exits(1)
            .says(&format!("limit of {message}"));
        assert!((5..=6).contains(&upstream.count()));
    }
}

#[test]
fn an_upstream_that_cannot_be_reached_is_errored() {
    watched(DEAD_URL, "", NO_REFUND)
        .run("run --trials 1")
        .exits(3)
        .says("cannot reach the upstream");
}

#[test]
fn an_upstream_that_refuses_the_key_stops_the_run() {
    let refusing = Server::start(|_| Reply::new(401, "bad key"));
    watched(&refusing.url, "", NO_REFUND)
        .run("run")
        .exits(3)
        .says("stopped early");
}

#[test]
fn waiting_out_a_rate_limit_costs_the_agent_no_time() {
    let busy = Server::start(|request| {
        if request.number < 2 {
            Reply::new(429, "")
        } else {
            chat("hi").into()
        }
    });
    assert_eq!(
        counts(&watched(&busy.url, "limits: {time: 2s}", NO_REFUND).json("run --trials 1", 0)),
        [1, 0, 0]
    );
}

#[test]
fn with_no_model_call_seen_a_tool_check_cannot_pass() {
    Suite::script(
        "echo I refunded nothing",
        &format!("  observe: {{openai: '{DEAD_URL}'}}\n"),
        NO_REFUND,
    )
    .run("run --trials 1")
    .exits(3);
}
