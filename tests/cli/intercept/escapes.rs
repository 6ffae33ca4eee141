//! Where a mocked tool could really run, the run does not start, or it stops.

use serde_json::json;

use super::{MOCK, one_case, shop};
use crate::support::server::{Server, chat};
use crate::support::{Suite, cases, clerk};

fn refunds(count: usize) -> String {
    let case = |at| {
        one_case("do issue_refund, issue_refund", &["contains: Heard"])
            .replace("id: a", &format!("id: c{at}"))
    };
    (0..count).map(case).collect()
}

#[test]
fn mocks_that_nothing_would_reach_are_refused_with_both_ways_to_reach_them() {
    let suite = Suite::script("touch ran", MOCK, &cases(1));
    suite
        .run("run")
        .exits(2)
        .says("observe: [openai]")
        .says("mocks: direct");
    assert!(!suite.path("ran").exists());
}

#[test]
fn an_agent_that_goes_around_the_proxy_is_stopped_within_three_trials() {
    let model = clerk::start();
    for count in [1, 20] {
        let suite = shop(&model, "chat", MOCK, &refunds(count))
            .with("OWN_URL", &format!("{}/v1", model.url));
        suite
            .run("run")
            .exits(3)
            .says("real tools may have run")
            .says("load_dotenv");
        assert!(suite.read("ran").lines().count() <= 2 * 3);
    }
}

#[test]
fn a_case_that_needs_no_model_passes_beside_those_that_do() {
    let suite = shop(&clerk::start(), "chat", MOCK, &refunds(4));
    let script = suite.read("agent.sh");
    let canned = "[ $AGENT_EVAL_CASE = c0 ] && echo '{\"output\": \"Heard\"}' && exit";
    suite.write("agent.sh", format!("{canned}\n{script}"));
    suite.run("run --trials 2").exits(0);
}

#[test]
fn a_direct_agent_is_stopped_at_its_first_real_call() {
    let suite = shop(
        &clerk::start(),
        "chat",
        &format!("  mocks: direct\n{MOCK}"),
        &refunds(20),
    );
    suite
        .run("run")
        .exits(3)
        .says("called its own `issue_refund`");
    assert_eq!(suite.read("ran"), "issue_refund\n");
}

#[test]
fn a_reported_call_that_no_mock_answered_stops_the_run() {
    let reply = json!({"output": "ok", "tool_calls": [{"name": "issue_refund", "result": "paid"}]});
    for route in ["mocks: direct", "observe: [openai]"] {
        let settings = format!("  format: json\n  {route}\n{MOCK}");
        let suite = Suite::script(
            &format!("echo >> ran; echo '{reply}'"),
            &settings,
            &cases(20),
        );
        suite.run("run").exits(3).says("`issue_refund`");
        assert_eq!(suite.read("ran"), "\n", "{route}");
    }
}

#[test]
fn a_misspelt_mock_does_not_let_the_real_tool_run() {
    let tools = MOCK.replace("issue_refund", "issue_refnd");
    let suite = shop(&clerk::start(), "chat", &tools, &refunds(3));
    suite.run("run").exits(3).says("has no tool `issue_refnd`");
    assert_eq!(suite.read("ran"), "");
}

#[test]
fn a_request_whose_reply_could_not_be_checked_is_not_sent() {
    for (api, extra) in [
        ("responses", json!({"background": true})),
        ("chat", json!({"n": 2})),
    ] {
        let model = clerk::start();
        let suite = shop(&model, api, MOCK, &refunds(3)).with("EXTRA", &extra.to_string());
        suite.run("run").exits(3).says("mocks cannot be answered");
        assert_eq!(model.count(), 0);
    }
}

#[test]
fn a_call_that_the_model_writes_as_text_is_not_passed_on() {
    let model = Server::start(|_| chat("Action: issue_refund\nAction Input: 7").into());
    let suite = shop(&model, "chat", MOCK, &refunds(3)).with("EXTRA", r#"{"tools": null}"#);
    suite.run("run").exits(3).says("in its text");
    assert!(!suite.read("seen").contains("Action"));
}

#[test]
fn a_provider_that_observe_does_not_name_is_mocked_too() {
    let suite = shop(&clerk::start(), "messages", MOCK, &refunds(1));
    suite.edit("agent-eval.yaml", "[openai, anthropic, gemini]", "[openai]");
    suite.run("run").exits(0);
    assert_eq!(suite.read("ran"), "");
}

#[test]
fn an_agent_behind_an_observed_router_is_stopped_within_three_trials() {
    let suite = shop(&clerk::start(), "chat", MOCK, &cases(20)).with("EXTRA", r#"{"tools": null}"#);
    let router = suite.read("agent.sh");
    let answer = json!({"output": "ok, your money is on its way back to you"});
    suite.write(
        "agent.sh",
        format!("{router} > /dev/null; echo >> ran; echo '{answer}'"),
    );
    suite.run("run").exits(3).says("real tools may have run");
    assert_eq!(suite.read("ran"), "\n\n\n");
}

#[test]
fn an_address_in_a_file_that_the_agent_may_load_over_the_proxys_is_refused() {
    let suite = shop(&clerk::start(), "chat", MOCK, &refunds(1));
    suite.write(".env.local", "OPENAI_BASE_URL=http://127.0.0.1:1/v1");
    suite.run("run").exits(2).says("move that line to .env");
}
