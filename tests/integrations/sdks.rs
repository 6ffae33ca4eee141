//! Agents written with the vendors' own packages, observed with no change to them.

use serde_json::json;

use crate::documented::pointed_at;
use crate::own;
use crate::support::server::{DEAD_URL, Reply, Request, Server};
use crate::support::{Suite, clerk, counts};
use crate::upstream::{Move, has_result, play};

fn upstream(request: &Request) -> Reply {
    let next = if has_result(request) {
        Move::Say("Sunny.")
    } else {
        Move::Call("weather", json!({"city": "Oslo"}))
    };
    play(request, &next)
}

const CALLED: &str = "tool_order: {exact: [{name: weather, args: {city: Oslo}}]}, tool_result: {equals: sunny in Oslo}, tool_args_valid: true";

#[test]
#[ignore = "needs Python with openai, anthropic and pydantic-ai"]
fn their_calls_and_tokens_are_seen_streamed_or_not() {
    let server = Server::start(upstream);
    for (kind, mode) in ["chat", "responses", "anthropic", "framework"]
        .into_iter()
        .flat_map(|kind| [(kind, "plain"), (kind, "stream")])
    {
        let agent = json!({"command": ["python3", own("sdk_agent.py"), kind, mode], "observe": {"openai": format!("{}/v1", server.url), "anthropic": server.url}});
        let cases = format!(
            "- {{id: a, input: Oslo, checks: [ends_with: Sunny., {CALLED}, max_tokens: 30, not: {{max_tokens: 29}}]}}"
        );
        let suite = Suite::new(&json!({"agent": agent}).to_string(), &cases)
            .with("OPENAI_API_KEY", "test")
            .with("ANTHROPIC_API_KEY", "test")
            .with("PYDANTIC_AI_NO_VERSION_CHECK", "1");
        suite.run("run --trials 2").exits(0);
        assert_eq!(
            server.requests().pop().unwrap().body["stream"] == true,
            mode == "stream"
        );
    }
}

#[test]
#[ignore = "needs Python with openai"]
fn a_function_is_observed_too_and_its_sdks_outage_is_errored() {
    let server = Server::start(upstream);
    let suite = Suite::new(
        &format!(
            "agent: {{python: 'agent.py:run', observe: {{openai: '{}/v1'}}}}",
            server.url
        ),
        &format!("- {{id: a, input: Oslo, checks: [{CALLED}]}}"),
    )
    .with("OPENAI_API_KEY", "test");
    suite.write(
        "agent.py",
        std::fs::read_to_string(own("sdk_agent.py")).unwrap()
            + "\ndef run(text): return chat(text, True)\n",
    );
    assert_eq!(counts(&suite.json("run --trials 30 -j 3", 0)), [30, 0, 0]);
    suite
        .write(
            "agent-eval.yaml",
            format!("agent: {{python: 'agent.py:run', env: {{OPENAI_BASE_URL: '{DEAD_URL}'}}}}"),
        )
        .edit("cases/main.yaml", CALLED, "contains: x");
    suite
        .run("run --trials 1")
        .exits(3)
        .says("APIConnectionError");
}

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_mcp_client_calls_the_mocks_in_old_and_new_revisions() {
    ["legacy", "auto", "2026-07-28"]
        .into_iter()
        .for_each(mcp_client_calls_the_mocks);
}

fn mcp_client_calls_the_mocks(version: &str) {
    let config = json!({"agent": {"command": ["python3", own("sdk_agent.py"), "mcp", version], "mocks": "direct"}, "tools": {"weather": {"parameters": {"type": "object", "required": ["city"]}, "result": "sunny in Oslo"}}});
    Suite::new(
        &config.to_string(),
        &format!("- {{id: a, input: Oslo, checks: [equals: sunny in Oslo, {CALLED}]}}"),
    )
    .run("run --trials 2")
    .exits(0);
}

#[test]
#[ignore = "needs Python with openai, anthropic and google-genai"]
fn their_stream_helpers_take_a_reply_that_has_lost_its_mocked_calls() {
    let cases = "\
- id: a
  input: do issue_refund, issue_refund+get_order+issue_refund+get_order
  checks:
    - ends_with: Heard [issue_refund=mocked; issue_refund=mocked; get_order=real; issue_refund=mocked; get_order=real]
    - tool_called: {name: issue_refund, times: 3}
    - max_tokens: 45
    - not: {max_tokens: 44}
";
    for kind in ["chat", "responses", "anthropic", "gemini"] {
        let config = json!({
            "agent": {
                "command": ["python3", own("streaming_agent.py"), kind],
                "observe": ["openai", "anthropic", "gemini"],
            },
            "tools": {"issue_refund": {"result": "mocked"}},
        });
        let suite = pointed_at(&clerk::start());
        suite
            .write("agent-eval.yaml", config.to_string())
            .write("cases/main.yaml", cases);
        suite.run("run --trials 1").exits(0);
        assert_eq!(suite.read("ran"), "get_order\nget_order\n", "{kind}");
    }
}

#[test]
#[ignore = "needs Python with openai and python-dotenv"]
fn a_dotenv_that_is_loaded_over_the_environment_does_not_lead_past_the_mocks() {
    let model = clerk::start();
    let config = "\
agent:
  command: python3 agent.py chat
  observe: [openai]
tools:
  issue_refund:
    result: mocked
";
    let cases = "- id: a\n  input: do issue_refund\n  checks:\n    - contains: mocked\n";
    let agent = std::fs::read_to_string(own("streaming_agent.py")).unwrap();
    let suite = Suite::new(config, cases);
    suite
        .write(
            ".env",
            format!("OPENAI_BASE_URL={}/v1\nOPENAI_API_KEY=test", model.url),
        )
        .write(
            "agent.py",
            format!("import dotenv\ndotenv.load_dotenv(override=True)\n{agent}"),
        );
    suite.run("run --trials 1").exits(0);
    assert!(!suite.path("ran").exists());
}
