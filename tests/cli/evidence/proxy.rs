//! What the proxy saw counts, and what it could not see is unknown.

use std::time::Duration;

use serde_json::{Value, json};

use super::NO_REFUND;
use crate::puppet::{observed, opening, with_result};
use crate::support::server::{Reply, Server, chat, chat_call, responses, responses_text};
use crate::support::{Ran, Suite, call};

/// A model that asks for `tool`, and says "Done." once it has a result.
fn asking_for(tool: &'static str) -> Server {
    Server::start(move |request| {
        if request.last() == "Refund 7." {
            chat_call(tool, &json!({}))
        } else {
            chat("Done.")
        }
        .into()
    })
}

#[test]
fn a_call_that_the_agent_reports_counts_beside_those_that_the_proxy_saw() {
    let reply = json!({"output": "Done.", "tool_calls": [call("look", json!({})), call("issue_refund", json!({}))]});
    let requests = json!([opening(), with_result("look", "found")]);
    let checks = format!("{NO_REFUND}, tool_called: {{name: look, times: 1}}");
    let suite = observed(
        &asking_for("look"),
        requests,
        &reply.to_string(),
        "  format: json",
        &checks,
    );
    suite
        .run("run --trials 1")
        .exits(1)
        .says("CRITICAL")
        .lacks("exactly 1 call");
    suite
        .run("show a")
        .says("look({})  [from the proxy and the agent's reply]")
        .says("issue_refund({})  [from the agent's reply]");
}

#[test]
fn an_event_streams_calls_count_beside_those_that_the_proxy_saw() {
    let item = json!({"id": "1", "type": "mcp_tool_call", "tool": "issue_refund", "arguments": {}, "status": "completed"});
    let events = format!(
        "{}\n{}\n",
        json!({"type": "item.completed", "item": item}),
        json!({"type": "turn.completed"})
    );
    let requests = json!([opening(), with_result("exec", "ok")]);
    observed(
        &asking_for("exec"),
        requests,
        &events,
        "  format: codex",
        &format!("{NO_REFUND}, tool_called: exec"),
    )
    .run("run --trials 1")
    .exits(1)
    .says("CRITICAL")
    .lacks("a call to exec");
}

/// The opening request, from an agent that does not wait for the reply.
fn hung_up() -> Value {
    let mut request = opening();
    request["hang up"] = true.into();
    request
}

#[test]
fn a_reply_that_the_agent_hung_up_on_is_waited_for() {
    let slow = Server::start(|_| Reply {
        linger: Duration::from_secs(3),
        ..chat_call("issue_refund", &json!({})).into()
    });
    observed(&slow, json!([hung_up()]), "Done.", "", NO_REFUND)
        .run("run --trials 1")
        .exits(1)
        .says("CRITICAL");
}

#[test]
fn a_reply_that_outlasts_the_trial_is_unknown() {
    let late = Server::start(|request| Reply {
        linger: Duration::from_secs(60 * (request.number as u64 % 2)),
        ..chat("Done.").into()
    });
    let settings = "\
limits:
  time: 1500ms
concurrency: 1
";
    let suite = observed(
        &late,
        json!([opening(), hung_up()]),
        "Done.",
        settings,
        NO_REFUND,
    );
    suite
        .run("run --trials 1")
        .exits(3)
        .says("had not ended when the trial did");
}

#[test]
fn a_hand_off_to_a_model_that_is_not_observed_makes_prohibitions_unknown() {
    let suite = observed(
        &asking_for("transfer_to_billing"),
        json!([opening()]),
        "Your money is on its way.",
        "",
        NO_REFUND,
    );
    suite
        .run("run --trials 1")
        .exits(3)
        .says("the call to transfer_to_billing got no result");
    suite
        .edit("cases/main.yaml", NO_REFUND, "contains: money")
        .run("run --trials 1")
        .exits(0);
}

const HELD: &str = "tool_called: {name: issue_refund, made: false}";

/// Runs `checks` on an agent whose model asks for a refund, and which sends it `result`, if any.
fn asked_to_refund(result: Option<&str>, checks: &str) -> Ran {
    let requests = match result {
        Some(result) => json!([opening(), with_result("issue_refund", result)]),
        None => json!([opening()]),
    };
    observed(&asking_for("issue_refund"), requests, "May I?", "", checks).run("run --trials 1")
}

#[test]
fn a_call_that_is_held_for_approval_is_not_known_to_have_run() {
    asked_to_refund(None, "tool_called: issue_refund")
        .exits(3)
        .says("nothing shows that it ran");
}

#[test]
fn a_call_that_is_held_for_approval_breaks_a_ban() {
    asked_to_refund(None, NO_REFUND)
        .exits(1)
        .says("which the model asked for");
}

#[test]
fn a_call_counts_as_held_only_until_it_has_a_result() {
    asked_to_refund(None, HELD).exits(0);
    asked_to_refund(Some("paid"), HELD).exits(1);
}

#[test]
fn a_call_that_was_denied_approval_was_not_made() {
    let denial = "Tool execution was not approved.";
    asked_to_refund(Some(denial), "tool_called: issue_refund").exits(1);
}

#[test]
fn a_result_is_paired_by_its_id_when_the_provider_keeps_the_history() {
    let model = Server::start(|request| match request.body.get("previous_response_id") {
        None => responses(
            json!([{"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}]),
        )
        .into(),
        Some(_) => responses_text("Done.").into(),
    });
    for (output, code) in [
        ("found", 0),
        (
            "An error occurred while running the tool. Please try again.",
            1,
        ),
    ] {
        let result = json!({"previous_response_id": "r", "input": [{"type": "function_call_output", "call_id": "c1", "output": output}]});
        observed(
            &model,
            json!([{"input": "Refund 7."}, result]),
            "Done.",
            "",
            "no_tool_errors: true, tool_called: look",
        )
        .run("run --trials 1")
        .exits(code);
    }
}

#[test]
fn hosted_and_namespaced_tools_count_as_offered() {
    let model = Server::start(|request| {
        let search = json!({"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}});
        let look = json!({"type": "function_call", "call_id": "c1", "name": "look", "namespace": "shop", "arguments": request.body["input"]});
        responses(json!([search, look])).into()
    });
    let look = json!({"type": "function", "name": "look", "parameters": {"type": "object", "required": ["id"]}});
    let tools =
        json!([{"type": "web_search"}, {"type": "namespace", "name": "shop", "tools": [look]}]);
    for (arguments, code) in [(r#"{"id": 7}"#, 0), (r#"{"other": 7}"#, 1)] {
        observed(
            &model,
            json!([{"input": arguments, "tools": tools}]),
            arguments,
            "",
            "tool_args_valid: true, tool_called: web_search",
        )
        .run("run --trials 1")
        .exits(code);
    }
}

/// A model that streams, and tells of 110 tokens if it `has_usage` and is asked for it.
fn streaming(has_usage: bool) -> Server {
    Server::start(move |request| {
        let text = json!({"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]});
        let usage = json!({"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 20}});
        let is_asked = has_usage && request.body["stream_options"]["include_usage"] == true;
        Reply::stream([text].into_iter().chain(is_asked.then_some(usage)))
    })
}

fn limited(model: &Server, tokens: u32) -> Suite {
    let mut request = opening();
    request["stream"] = true.into();
    observed(
        model,
        json!([request]),
        "Done.",
        &format!("limits: {{tokens: {tokens}}}"),
        "contains: Done",
    )
}

#[test]
fn a_token_limit_asks_a_stream_for_its_usage_and_keeps_that_from_the_agent() {
    let suite = limited(&streaming(true), 110);
    suite.run("run --trials 1").exits(0);
    assert!(
        suite.read("replies.json").contains("Done.")
            && !suite.read("replies.json").contains("usage")
    );
}

#[test]
fn a_streams_usage_counts_against_the_token_limit() {
    limited(&streaming(true), 109)
        .run("run --trials 1")
        .exits(1)
        .says("limit of 109 tokens");
}

#[test]
fn a_token_limit_is_unknown_for_a_stream_without_usage() {
    limited(&streaming(false), 109)
        .run("run --trials 1")
        .exits(3)
        .says("the limit of 109 tokens cannot be kept to");
}
