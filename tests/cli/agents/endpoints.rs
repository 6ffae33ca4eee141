//! Agents over HTTP: the user's own endpoint, and a model's API.

mod served;
mod streams;
mod visits;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use crate::support::server::{DEAD_URL, Reply, Server, anthropic, chat, responses_text};
use crate::support::{Suite, cases, counts, wait_until};

const TWO_TURNS: &str = "\
- id: a
  turns:
    - user: one
    - user: two
  checks:
    - contains: ok
";

#[test]
fn trials_run_together_under_one_bound() {
    let now = Arc::new(AtomicUsize::new(0));
    let most = Arc::new(AtomicUsize::new(0));
    let peak = most.clone();
    let server = Server::start(move |_| {
        peak.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        wait_until("four are in flight", || peak.load(SeqCst) >= 4);
        std::thread::sleep(Duration::from_millis(10));
        now.fetch_sub(1, SeqCst);
        json!({"output": "ok"}).into()
    });
    Suite::new(&format!("agent: {{http: '{}'}}\n", server.url), &cases(6))
        .run("run --trials 4 -j 4")
        .exits(0);
    assert_eq!((most.load(SeqCst), server.count()), (4, 24));
}

#[test]
fn an_endpoint_with_its_own_shapes_is_mapped_both_ways() {
    let server = Server::start(|_| {
        json!({"data": {"text": "ok", "steps": [{"call": {"name": "t", "arguments": {}}}], "spent": 0.5}}).into()
    });
    let config = r#"
agent:
  http:
    url: URL
    headers: {X-Team: evals}
    body:
      q: "Say: {{ input }}"
      n: "{{ n }}"
    output: $.data.text
    tool_calls: $.data.steps[*].call
    cost_usd: $.data.spent
"#;
    let cases = "\
- id: a
  input: a \"b\"
  vars: {n: [1]}
  checks:
    - equals: ok
    - tool_called: t
    - max_cost: 0.5
";
    let suite = Suite::new(&config.replace("URL", &server.url), cases);
    suite.run("run --trials 1").exits(0);
    let request = server.requests().remove(0);
    assert_eq!(
        (request.body, &*request.headers["x-team"]),
        (json!({"q": "Say: a \"b\"", "n": [1]}), "evals")
    );
    suite
        .edit("agent-eval.yaml", "$.data.steps", "$.data.stpes")
        .run("run --trials 1")
        .exits(3)
        .says("did not report its tool calls");
}

#[test]
fn an_endpoints_500_fails_at_once() {
    let crashing = Server::start(|_| Reply::new(500, "boom"));
    assert_eq!(
        counts(
            &Suite::new(&format!("agent: {{http: '{}'}}", crashing.url), &cases(1))
                .json("run --trials 2", 1)
        ),
        [0, 2, 0]
    );
    assert_eq!(crashing.count(), 2);
}

#[test]
fn an_endpoints_429_is_waited_out_off_the_clock() {
    let busy = Server::start(|request| {
        if request.number == 0 {
            Reply::new(429, "").header("retry-after: 1")
        } else {
            json!({"output": "ok"}).into()
        }
    });
    let config = format!(
        "\
agent:
  http: {}
limits:
  time: 900ms
",
        busy.url
    );
    let suite = Suite::new(&config, &cases(1));
    assert_eq!(counts(&suite.json("run --trials 1", 0)), [1, 0, 0]);
    assert!(busy.requests()[1].at - busy.requests()[0].at >= Duration::from_secs(1));
}

#[test]
fn a_dead_endpoint_stops_the_run_early() {
    let report = Suite::new(&format!("agent: {{http: '{DEAD_URL}'}}"), &cases(100)).json("run", 3);
    assert!(
        matches!(counts(&report), [0, 0, 1..=16])
            && report["explanation"]
                .as_str()
                .unwrap()
                .contains("cannot connect")
    );
}

#[test]
fn a_model_is_called_in_each_api_with_only_what_was_set() {
    let server = Server::start(|request| match &*request.path {
        "/v1/chat/completions" => chat("ok").into(),
        "/v1/responses" => responses_text("ok").into(),
        _ => anthropic(
            json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "ok"}]),
            "end_turn",
        )
        .into(),
    });
    let user = json!([{"role": "user", "content": "q0"}]);
    let table = [
        (
            "provider: openai",
            ("authorization", "Bearer key-of-openai"),
            json!({"model": "m", "messages": [{"role": "system", "content": "Be kind."}, user[0]]}),
        ),
        (
            "api: responses, max_tokens: 9, effort: low",
            ("authorization", "Bearer key-of-openai"),
            json!({"model": "m", "instructions": "Be kind.", "input": user, "store": false, "max_output_tokens": 9, "reasoning": {"effort": "low"}}),
        ),
        (
            "provider: anthropic",
            ("x-api-key", "key-of-anthropic"),
            json!({"model": "m", "system": "Be kind.", "messages": user, "max_tokens": 8192}),
        ),
    ];
    let cases = "\
- id: a
  input: q0
  checks:
    - equals: ok
";
    for (settings, (header, key), body) in table {
        let config = format!(
            "\
agent:
  model: {}
  system: Be kind.
prices:
  served-1: {{input: 1000, output: 2000}}
",
            server.model(settings)
        );
        let suite = Suite::new(&config, cases)
            .with("OPENAI_API_KEY", "key-of-openai")
            .with("ANTHROPIC_API_KEY", "key-of-anthropic");
        let spent = suite.json("run --trials 1", 0)["agent_spending"].take();
        let request = server.requests().pop().unwrap();
        assert_eq!((request.body, &*request.headers[header]), (body, key));
        assert_eq!(
            (&spent["input_tokens"], &spent["cost_usd"]),
            (&json!(10), &json!(0.02))
        );
    }
}

#[test]
fn a_bad_key_a_spent_quota_or_a_refused_parameter_stops_the_run_and_is_shown_once() {
    for (status, kind) in [
        (401, "invalid_api_key"),
        (429, "insufficient_quota"),
        (400, "unsupported_parameter"),
    ] {
        let server = Server::start(move |_| {
            Reply::new(
                status,
                json!({"error": {"type": kind, "message": "the one cause"}}),
            )
        });
        let ran = Suite::new(
            &format!("agent: {{model: {}}}", server.model("")),
            &cases(50),
        )
        .run("run -j 2")
        .exits(3);
        assert_eq!(
            ran.all().matches("the one cause").count(),
            1,
            "{}",
            ran.all()
        );
        assert!(server.count() <= 2);
    }
}

#[test]
fn the_first_suite_for_an_endpoint_fails_without_an_answer() {
    for reply in [
        Reply::new(200, "<!DOCTYPE html><p>Sign in"),
        json!({"error": "no key"}).into(),
        Reply::stream([json!({"type": "start"}), json!({"type": "finish"})]),
    ] {
        let server = Server::start(move |_| reply.clone());
        let suite = Suite::empty();
        suite.run(&format!("init --http {}", server.url)).exits(0);
        suite.run("run --trials 1").exits(1);
    }
}

#[test]
fn a_header_may_hold_any_letter() {
    let server = Server::start(|_| json!({"output": "ok"}).into());
    let config = "\
agent:
  http:
    url: URL
    headers:
      X-User: '{{ input }}'
";
    let cases = "- id: a\n  input: José\n  checks: [contains: ok]\n";
    Suite::new(&config.replace("URL", &server.url), cases)
        .run("run")
        .exits(0);
}

#[test]
fn a_key_is_hidden_under_any_name_and_inside_json() {
    let said =
        "ok qq77ww88ee99rr r0le99887766aabb Gc77aaXXbb9911 gpt-4o-mini-2024 asst_a1b2c3d4e5f6g7";
    let server = Server::start(move |_| json!({"output": said}).into());
    let config = format!("agent:\n  http: {}/chat?k=${{QK}}\n", server.url);
    let suite = Suite::new(&config, &cases(1)).with("QK", "qq77ww88ee99rr");
    let dotenv = r#"
SERVICE_ROLE=r0le99887766aabb
CREDS='{"web": {"client_secret": "Gc77aaXXbb9911"}}'
LLM=gpt-4o-mini-2024
ASSISTANT_ID=asst_a1b2c3d4e5f6g7
"#;
    suite.write(".env", dotenv).run("run").exits(0);
    let kept = "ok [redacted] [redacted] [redacted] gpt-4o-mini-2024 asst_a1b2c3d4e5f6g7";
    assert!(suite.trials()[0].to_string().contains(kept));
}
