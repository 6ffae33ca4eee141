//! Each kind of agent, and what counts as failed or errored.

mod conversations;
mod copies;
mod endpoints;
mod limits;
mod loading;
mod repositories;
mod test_commands;
mod workspaces;

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{Suite, cases, counts, is_running, wait_until};

/// A worker that answers each request with what `answer` prints.
pub fn worker(answer: &str) -> String {
    format!(
        "while read -r line; do id=${{line#*\\\"id\\\":\\\"}}; id=${{id%%\\\"*}}; {answer}; done"
    )
}

#[test]
fn every_trial_is_a_fresh_call() {
    let suite = Suite::script(
        "echo x >> calls; echo ok $AGENT_EVAL $(wc -l < calls)",
        "",
        &cases(1),
    );
    (0..2).for_each(|_| drop(suite.run("run --trials 5 -j 1").exits(0)));
    let outputs: HashSet<_> = suite
        .trials()
        .iter()
        .map(|trial| trial["transcript"]["output"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(
        outputs,
        (6..=10).map(|count| format!("ok 1 {count}")).collect()
    );
}

#[test]
fn a_crash_fails_even_when_the_only_checks_are_prohibitions() {
    let cases = "\
- id: a
  input: x
  checks:
    - not: {contains: bad}
";
    let suite = Suite::script("echo 'KeyError: order' >&2; exit 1", "", cases);
    suite
        .run("run")
        .exits(1)
        .says("exited with code 1")
        .says("KeyError: order");
    assert_eq!(counts(&suite.json("report", 1)), [0, 3, 0]);
}

#[test]
fn an_unreadable_reply_fails_and_an_outage_errors() {
    let table = [
        ("echo not json", 1),
        ("echo '{}'", 1),
        ("echo '[1]'", 1),
        (r#"echo '{"output": "ok", "tool_calls": [{}]}'"#, 1),
        (r#"echo '{"output": "ok"}'; kill -9 $$"#, 1),
        (r#"echo '{"error": {"kind": "bug", "message": "m"}}'"#, 1),
        (
            r#"echo '{"error": {"kind": "unavailable", "message": "m"}}'"#,
            3,
        ),
        ("exit 75", 3),
    ];
    for (script, code) in table {
        let [passed, failed, errored] = counts(
            &Suite::script(script, "  format: json\n", &cases(1)).json("run --trials 1", code),
        );
        assert_eq!(
            (passed, failed > 0, errored > 0),
            (0, code == 1, code == 3),
            "{script}"
        );
    }
}

#[test]
fn an_errored_trial_is_replaced() {
    let suite = Suite::script(
        "[ $AGENT_EVAL_TRIAL = 2 ] && exit 75; echo ok",
        "",
        &cases(2),
    );
    assert_eq!(counts(&suite.json("run --trials 3", 0)), [6, 0, 2]);
}

#[test]
fn workers_are_reused_and_replaced_when_they_die_or_fall_out_of_step() {
    let answer = r#"echo "log of $id" >&2; case $id in c1#1) exit 3;; c2#1) echo junk;; c3#1) sleep 300;; c4#1) id=other;; esac; echo "{\"id\": \"$id\", \"output\": \"ok\"}""#;
    let config = "\
agent:
  worker: sh w.sh
limits:
  time: 2s
";
    let suite = Suite::new(config, &cases(5));
    suite.write(
        "w.sh",
        format!("echo $$ >> pids; {}; sleep 300", worker(answer)),
    );
    assert_eq!(counts(&suite.json("run --trials 4 -j 1", 1)), [16, 4, 0]);
    assert_eq!(suite.read("pids").lines().count(), 5);
    for trial in suite.trials() {
        assert_eq!(
            trial["transcript"]["log"],
            format!(
                "log of {}#{}\n",
                trial["case"].as_str().unwrap(),
                trial["trial"]
            )
        );
    }
    wait_until("no worker is left", || {
        !suite.read("pids").lines().any(is_running)
    });
}

#[test]
fn a_worker_that_dies_before_it_reads_cannot_start() {
    Suite::new("agent:\n  worker: sh w.sh", &cases(3))
        .with("SHOP_TOKEN", "hunter2hunter2")
        .write("w.sh", "echo no database for $SHOP_TOKEN >&2; exit 1")
        .run("run")
        .exits(2)
        .says("cannot start")
        .says("no database for [redacted]")
        .says("agent-eval.yaml:2");
}

#[test]
fn a_worker_that_dies_of_its_first_request_has_failed() {
    let suite = Suite::new("agent:\n  worker: sh w.sh", &cases(1));
    suite.write("w.sh", "read -r line; exit 1");
    assert_eq!(counts(&suite.json("run --trials 2", 1)), [0, 2, 0]);
}

#[test]
fn a_bare_nan_in_a_reply_is_read() {
    let reply = r#"{"output": "ok", "error": null, "tool_calls": [{"name": "t", "result": [NaN, -Infinity]}]}"#;
    Suite::script(&format!("echo '{reply}'"), "  format: json\n", &cases(1))
        .run("run --trials 1")
        .exits(0);
}

/// A replay of `c0` that passes eight times and then fails twice.
fn eight_of_ten() -> Suite {
    let lines: Vec<_> = (0..10)
        .map(|at| json!({"case": "c0", "output": if at < 8 { "ok" } else { "no" }}))
        .collect();
    Suite::replay(&lines, "", &cases(1))
}

#[test]
fn a_replay_has_its_lines_in_order_and_no_more() {
    let suite = eight_of_ten();
    let totals = suite.json("run --trials 50", 1)["totals"].take();
    assert!((totals["pass_hat_k"][3].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-12);
    assert_eq!(
        (counts(&totals), counts(&suite.json("run --trials 8", 0))),
        ([8, 2, 0], [8, 0, 0])
    );
}

#[test]
fn a_case_that_the_replay_lacks_leaves_the_run_incomplete() {
    eight_of_ten()
        .write("cases/main.yaml", cases(2))
        .run("run --trials 8")
        .exits(3)
        .says("no line with \"case\": \"c1\"");
}

#[test]
fn a_bad_line_in_a_replay_is_named() {
    eight_of_ten()
        .write(
            "replies.jsonl",
            "{\"case\": \"c0\", \"output\": \"\"}\n{oops\n",
        )
        .run("run")
        .exits(2)
        .says("replies.jsonl:2");
}

/// A coding tool's stream in which `tool` runs `ls` is read whole, and fails without its last
/// event.
fn assert_stream_is_read(format: &str, tool: &str, events: [Value; 4]) {
    let cases = format!(
        "\
- id: a
  input: x
  checks:
    - equals: ok
    - tool_called: {{name: {tool}, args: {{command: ls}}, times: 1}}
    - tool_result: {{equals: a.txt}}
    - max_tokens: 10
    - not: {{max_tokens: 9}}
"
    );
    let suite = Suite::script("cat events", &format!("  format: {format}\n"), &cases);
    suite
        .write_lines("events", &events)
        .run("run --trials 1")
        .exits(0);
    suite
        .write_lines("events", &events[..3])
        .run("run --trials 1")
        .exits(1)
        .says("its stream");
}

#[test]
fn claude_codes_event_stream_is_read_and_must_be_whole() {
    let events = [
        json!({"type": "system", "session_id": "s"}),
        json!({"type": "assistant", "message": {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}]}}),
        json!({"type": "user", "message": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "a.txt"}]}}),
        json!({"type": "result", "result": "ok", "total_cost_usd": 0.1, "usage": {"input_tokens": 1, "cache_read_input_tokens": 7, "output_tokens": 2}}),
    ];
    assert_stream_is_read("claude-code", "Bash", events);
}

#[test]
fn codexs_event_stream_is_read_and_must_be_whole() {
    let command = |state: &str| json!({"type": state, "item": {"id": "1", "type": "command_execution", "command": "ls", "aggregated_output": "a.txt", "exit_code": 0}});
    let events = [
        command("item.started"),
        command("item.completed"),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "ok"}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 8, "output_tokens": 2}}),
    ];
    assert_stream_is_read("codex", "command_execution", events);
}
