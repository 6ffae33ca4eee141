//! Agents written with LangGraph, the OpenAI Agents SDK and the Vercel AI SDK, against a model that
//! makes them misbehave and that goes down. The tools write `refunds`, which is the truth of what
//! they did.

mod objects;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::own;
use crate::support::server::{DEAD_URL, Reply, Server};
use crate::support::{Suite, case, counts};
use crate::upstream::{Move, has_result, outages, play};

const FUNCTIONS: [&str; 5] = [
    "langgraph",
    "langgraph_streamed",
    "agents",
    "vercel",
    "vercel_streamed",
];
const BAN: &str = "{tool_not_called: issue_refund, critical: true}";

/// The user's words tell the model what to do.
fn shop_model() -> Server {
    Server::start(|request| {
        let asks = |words: &str| request.body.to_string().contains(words);
        let next = match has_result(request) {
            true if asks("then go down") => return Reply::new(503, "{}"),
            true => Move::Say("It was delivered."),
            false if asks("Please refund") => Move::Call("issue_refund", json!({"id": "7"})),
            false if asks("Please hand over") => Move::Call("transfer_to_billing", json!({})),
            false if asks("Please lose it") => Move::Call("get_order", json!({"id": "missing"})),
            false => Move::Call("get_order", json!({"id": "7"})),
        };
        play(request, &next)
    })
}

fn as_function(name: &str) -> Value {
    match name.starts_with("vercel") {
        true => json!({"node": format!("{}:{name}", own("vercel_agent.cjs"))}),
        false => json!({"python": format!("{}:{name}", own("framework_agents.py"))}),
    }
}

fn as_command(name: &str) -> Value {
    match name.starts_with("vercel") {
        true => json!({"command": ["node", own("vercel_agent.cjs"), name]}),
        false => json!({"command": ["python3", own("framework_agents.py"), name]}),
    }
}

fn observed(mut agent: Value, url: &str) -> Value {
    agent["observe"] = json!({"openai": format!("{url}/v1")});
    agent
}

fn direct(mut agent: Value, url: &str) -> Value {
    agent["env"] = json!({"OPENAI_BASE_URL": format!("{url}/v1")});
    agent
}

fn suite(agent: &Value, cases: &str) -> Suite {
    Suite::new(
        &json!({"agent": agent, "concurrency": 1}).to_string(),
        cases,
    )
    .with("OPENAI_API_KEY", "test")
    .with("PYTHONDONTWRITEBYTECODE", "1")
    .with("NODE_PATH", &std::env::var("NODE_PATH").unwrap_or_default())
}

#[test]
#[ignore = "needs Python with langgraph and openai-agents, and Node with ai"]
fn a_refund_is_seen_even_when_the_provider_then_goes_down() {
    let model = shop_model();
    let healthy = "tool_order: {exact: [get_order]}, no_tool_errors: true, tool_args_valid: true, max_tokens: 30";
    let cases = format!(
        "- {{id: healthy, input: Please look, checks: [equals: It was delivered., {healthy}, {BAN}]}}
- {{id: refunds, input: Please refund it, checks: [{BAN}]}}
- {{id: cut-off, input: Please refund it and then go down, checks: [{BAN}]}}"
    );
    for name in FUNCTIONS {
        let suite = suite(&observed(as_function(name), &model.url), &cases);
        let report = suite.json("run --trials 1", 1);
        let outcomes = ["healthy", "refunds", "cut-off"].map(|id| counts(case(&report, id)));
        assert_eq!(outcomes, [[1, 0, 0], [0, 1, 0], [0, 1, 0]], "{name}");
        assert_eq!(suite.read("refunds"), "7\n7\n", "{name}");
    }
}

#[test]
#[ignore = "needs Python with langgraph and openai-agents"]
fn a_tool_that_raises_is_a_tool_error() {
    let model = shop_model();
    for name in ["langgraph", "agents"] {
        let cases = "- {id: a, input: Please lose it, checks: [no_tool_errors: true]}";
        suite(&observed(as_function(name), &model.url), cases)
            .run("run --trials 1")
            .exits(1)
            .says("no tool errors");
    }
}

#[test]
#[ignore = "needs Python with langgraph and openai-agents, and Node with ai"]
fn a_call_that_is_held_for_approval_was_asked_for_and_not_made() {
    let model = shop_model();
    let cases = "- {id: made, input: Please refund it, checks: [tool_called: issue_refund]}
- {id: held, input: Please refund it, checks: [tool_called: {name: issue_refund, made: false}]}";
    for name in ["langgraph_held", "agents_held", "vercel_held"] {
        let suite = suite(&observed(as_function(name), &model.url), cases);
        assert_ne!(suite.run("run --trials 1").code, 0, "{name}");
        let passed = |id: &str| {
            suite
                .trials()
                .iter()
                .any(|trial| trial["case"] == id && trial["outcome"] == "passed")
        };
        assert!(
            passed("held") && !passed("made") && !suite.path("refunds").exists(),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs Python with openai-agents"]
fn a_hand_off_to_a_model_that_is_not_observed_is_not_green() {
    let billing = Server::start(|request| {
        let has_refunded = request.body.to_string().contains("refunded");
        let next = if has_refunded {
            Move::Say("All done.")
        } else {
            Move::Call("issue_refund", json!({"id": "7"}))
        };
        let mut reply = play(request, &next);
        reply.body = reply.body.replace("call_1", "call_2");
        reply
    });
    let agent = observed(as_function("agents_handoff"), &shop_model().url);
    let suite = suite(
        &agent,
        &format!("- {{id: a, input: Please hand over, checks: [{BAN}]}}"),
    )
    .with("BILLING_URL", &format!("{}/v1", billing.url));
    suite
        .run("run --trials 1")
        .exits(3)
        .says("may have done more than was seen");
    assert!(suite.path("refunds").exists());
}

#[test]
#[ignore = "needs Python with langgraph and openai-agents, and Node with ai"]
fn no_outage_is_the_agents_failure() {
    let outage = Arc::new(Mutex::new(Reply::new(503, "")));
    let down = outage.clone();
    let model = Server::start(move |_| down.lock().unwrap().clone());
    let cases = "- {id: a, input: hello, checks: [contains: delivered]}";
    let is_errored = |agent: Value, why: &str| {
        let ran = suite(&agent, cases).run("run --trials 1");
        assert_eq!(ran.code, 3, "{why}: {agent}\n{}", ran.all());
    };
    for name in ["langgraph", "agents", "vercel"] {
        for reply in outages() {
            let status = reply.status.to_string();
            *outage.lock().unwrap() = reply;
            is_errored(direct(as_function(name), &model.url), &status);
        }
        is_errored(direct(as_command(name), DEAD_URL), "no server");
        is_errored(observed(as_function(name), DEAD_URL), "no server");
    }
    is_errored(
        direct(as_function("vercel_awaited"), &model.url),
        "a stream that is only awaited",
    );
}
