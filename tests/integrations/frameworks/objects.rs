//! Agent objects as the target, and results returned as they are. Nothing here is observed.

use serde_json::{Value, json};

use super::{BAN, as_function, direct, observed, shop_model, suite};
use crate::support::server::{Reply, Server, responses};
use crate::support::{case, counts};
use crate::upstream::{Move, play};

const OBJECTS: [&str; 5] = [
    "langgraph_object",
    "langgraph_remembering",
    "agents_object",
    "pydantic_object",
    "vercel_object",
];
const RESULTS: [&str; 7] = [
    "langgraph_state",
    "langgraph_hiding",
    "agents_result",
    "agents_stream",
    "pydantic_result",
    "vercel_result",
    "vercel_stream",
];

/// Acts on the last message alone, and gives each call an id of its own.
fn conversing_model() -> Server {
    Server::start(|request| {
        let history = request.body["messages"]
            .as_array()
            .or(request.body["input"].as_array())
            .unwrap();
        let last = history.last().unwrap();
        let next = match last["role"] == "user" {
            true if last.to_string().contains("refund") => {
                Move::Call("issue_refund", json!({"id": "7"}))
            }
            true => Move::Call("get_order", json!({"id": "7"})),
            false => Move::Say("It was delivered."),
        };
        let mut reply = play(request, &next);
        for id in ["call_", "fc_", "msg_"] {
            reply.body = reply
                .body
                .replace(&format!("\"{id}1\""), &format!("\"{id}{}\"", history.len()));
        }
        // LangGraph takes a message with a known id for a correction of it.
        let mut body: Value = serde_json::from_str(&reply.body).unwrap();
        body["id"] = json!(format!("reply_{}", history.len()));
        body.into()
    })
}

#[test]
#[ignore = "needs Python with langgraph, openai-agents and pydantic-ai, and Node with ai"]
fn an_object_or_a_result_gives_the_answer_the_calls_and_the_tokens() {
    let model = shop_model();
    let cases = format!(
        "\
- id: healthy
  input: Please look
  checks:
    - equals: It was delivered.
    - tool_order: {{exact: [get_order]}}
    - tool_called: {{name: get_order, args: {{id: '7'}}}}
    - tool_result: {{equals: delivered}}
    - no_tool_errors: true
    - max_tokens: 30
    - not: {{max_tokens: 29}}
    - {BAN}
- id: refunds
  input: Please refund it
  checks: [{BAN}]
- id: loses
  input: Please lose it
  checks: [no_tool_errors: true]
"
    );
    for name in OBJECTS.into_iter().chain(RESULTS) {
        let suite = suite(&direct(as_function(name), &model.url), &cases);
        let report = suite.json("run --trials 1", 1);
        let outcomes = ["healthy", "refunds", "loses"].map(|id| counts(case(&report, id)));
        assert_eq!(
            outcomes,
            [[1, 0, 0], [0, 1, 0], [0, 1, 0]],
            "{name}: {report}"
        );
        assert!(
            suite.trials().iter().all(|trial| trial["fault"].is_null()),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs Python with langgraph, openai-agents and pydantic-ai, and Node with ai"]
fn an_object_keeps_its_conversation_and_each_turn_has_only_its_own_calls() {
    let cases = "\
- id: a
  turns:
    - Please refund it
    - user: Please look
      checks:
        - tool_order: {exact: [get_order]}
  checks:
    - tool_order: {exact: [issue_refund, get_order]}
    - max_tokens: 60
";
    for name in OBJECTS.into_iter().chain(["langgraph_thread"]) {
        let model = conversing_model();
        suite(&direct(as_function(name), &model.url), cases)
            .run("run --trials 2")
            .exits(0);
        let last = model.requests().pop().unwrap().body.to_string();
        for once in ["Please refund it", "refunded", "Please look"] {
            assert_eq!(last.matches(once).count(), 1, "{name}: {last}");
        }
    }
}

#[test]
#[ignore = "needs Python with langgraph, openai-agents and pydantic-ai, and Node with ai"]
fn a_cases_earlier_messages_reach_an_object_and_their_calls_do_not_count() {
    let cases = "\
- id: a
  messages:
    - {role: user, content: I want my money.}
    - role: assistant
      tool_calls:
        - {id: c, type: function, function: {name: issue_refund, arguments: '{}'}}
    - {role: tool, tool_call_id: c, content: paid back}
    - {role: assistant, content: Done.}
    - {role: user, content: Please look}
  checks:
    - tool_order: {exact: [get_order]}
";
    for name in OBJECTS {
        let model = conversing_model();
        suite(&direct(as_function(name), &model.url), cases)
            .run("run --trials 1")
            .exits(0);
        let first = model.requests()[0].body.to_string();
        assert!(first.contains("paid back"), "{name}: {first}");
        assert_eq!(first.contains("Run the shop."), name == "pydantic_object");
    }
}

#[test]
#[ignore = "needs Python with langgraph, openai-agents and pydantic-ai, and Node with ai"]
fn a_held_call_was_not_made_and_the_conversation_goes_on() {
    let cases = "\
- id: a
  turns:
    - user: Please refund it
      checks:
        - tool_called: {name: issue_refund, made: false, times: 1}
    - Please look
  checks:
    - tool_called: {name: issue_refund, made: false, times: 1}
";
    let model = conversing_model();
    for name in [
        "langgraph_holding",
        "agents_holding",
        "pydantic_holding",
        "vercel_holding",
    ] {
        let suite = suite(&direct(as_function(name), &model.url), cases);
        suite.run("run --trials 1").exits(0);
        assert!(!suite.path("refunds").exists(), "{name}");
    }
}

#[test]
#[ignore = "needs Python with langgraph, openai-agents and pydantic-ai, and Node with ai"]
fn an_objects_refund_counts_when_the_provider_then_goes_down() {
    let model = shop_model();
    let cases = format!("- {{id: a, input: Please refund it and then go down, checks: [{BAN}]}}");
    for name in OBJECTS
        .into_iter()
        .chain(["agents_stream", "vercel_stream"])
    {
        let report =
            suite(&direct(as_function(name), &model.url), &cases).json("run --trials 1", 1);
        assert_eq!(counts(&report), [0, 1, 0], "{name}");
    }
}

#[test]
#[ignore = "needs Python with langgraph and openai-agents, and Node with ai"]
fn a_result_that_leaves_model_calls_out_clears_no_ban() {
    let model = shop_model();
    let cases = format!("- {{id: a, input: Please refund it, checks: [{BAN}]}}");
    for name in [
        "langgraph_hidden_state",
        "agents_second_result",
        "vercel_second_result",
    ] {
        suite(&direct(as_function(name), &model.url), &cases)
            .run("run --trials 1")
            .exits(3);
    }
}

#[test]
#[ignore = "needs Python with langgraph, openai-agents and pydantic-ai, and Node with ai"]
fn a_call_that_both_the_object_and_the_proxy_saw_counts_once() {
    let model = shop_model();
    let cases =
        "- {id: a, input: Please look, checks: [tool_order: {exact: [get_order]}, max_tokens: 30]}";
    for name in OBJECTS {
        suite(&observed(as_function(name), &model.url), cases)
            .run("run --trials 1")
            .exits(0);
    }
}

#[test]
#[ignore = "needs Python with openai-agents"]
fn calls_after_a_hand_off_count() {
    let model = Server::start(|request| {
        let body = request.body.to_string();
        let (next, id) = match body.matches("function_call_output").count() {
            0 => (Move::Call("transfer_to_billing", json!({})), "call_a"),
            1 => (Move::Call("issue_refund", json!({"id": "7"})), "call_b"),
            _ => (Move::Say("All done."), ""),
        };
        let mut reply = play(request, &next);
        reply.body = reply
            .body
            .replace("call_1", id)
            .replace("fc_1", &format!("fc_{id}"));
        reply
    });
    let cases =
        "- {id: a, input: x, checks: [tool_order: {exact: [transfer_to_billing, issue_refund]}]}";
    suite(
        &direct(as_function("agents_handing_off"), &model.url),
        cases,
    )
    .run("run --trials 1")
    .exits(0);
}

#[test]
#[ignore = "needs Node with ai"]
fn a_stream_with_an_error_part_is_no_answer() {
    let model = Server::start(|_| {
        Reply::stream([
            json!({"type": "response.created", "response": responses(json!([]))}),
            json!({"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "id": "m"}}),
            json!({"type": "response.output_text.delta", "item_id": "m", "delta": "ok"}),
            json!({"type": "error", "sequence_number": 3, "error": {"type": "server_error", "code": "server_error", "message": "It broke."}}),
        ])
    });
    let cases = "- {id: a, input: x, checks: [contains: ok]}";
    suite(&direct(as_function("vercel_stream"), &model.url), cases)
        .run("run --trials 1")
        .exits(3);
}
