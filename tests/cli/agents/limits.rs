//! Large, slow and interrupted agents.

use serde_json::json;

use crate::support::{Suite, call, case, cases, counts, is_running, wait_until};

#[test]
fn a_megabyte_passes_through_whether_or_not_stdin_is_read() {
    let big =
        json!([{"id": "a", "input": "x".repeat(1 << 20), "checks": [{"expr": "size(output) == 1048576"}]}]).to_string();
    Suite::script("head -c 2000000 /dev/zero >&2; cat", "", &big)
        .run("run --trials 2")
        .exits(0);
    Suite::script("head -c 1048576 /dev/zero | tr '\\0' y; echo", "", &big)
        .run("run --trials 2")
        .exits(0);
}

#[test]
fn the_time_limit_ends_the_whole_group_and_the_run_goes_on() {
    let script = "[ $AGENT_EVAL_CASE = c1 ] && { sleep 300 & echo $! >> pids; echo ok; exit; }; trap '' TERM; sleep 300 & echo $! >> pids; echo partial; wait";
    let suite = Suite::script(script, "limits: {time: 1s}\n", &cases(2));
    let report = suite.json("run --trials 1", 1);
    assert_eq!(
        (counts(case(&report, "c0")), counts(case(&report, "c1"))),
        ([0, 1, 0], [1, 0, 0])
    );
    let titles: Vec<_> = case(&report, "c0")["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cause| cause["title"].as_str().unwrap())
        .collect();
    assert_eq!(titles, ["limit", "contains"]);
    wait_until("no child is left", || {
        !suite.read("pids").lines().any(is_running)
    });
}

#[test]
fn a_flood_on_stdout_is_stopped() {
    Suite::script("yes ok", "", &cases(1))
        .run("run --trials 1")
        .exits(1)
        .says("more than the limit of 32 MiB");
}

#[test]
fn a_limit_on_calls_fails_the_trial_and_the_other_checks_still_report() {
    let reply = json!({"case": "a", "output": "no", "tool_calls": vec![call("t", json!({})); 3]});
    let cases = "\
- id: a
  input: x
  limits: {tool_calls: 2}
  checks:
    - contains: ok
";
    let suite = Suite::replay(&[reply], "", cases);
    suite
        .run("run")
        .exits(1)
        .says("limit of 2 tool calls")
        .says("containing \"ok\"");
    suite
        .edit("cases/main.yaml", "tool_calls: 2", "tool_calls: 3")
        .edit("cases/main.yaml", "ok", "no")
        .run("regrade")
        .exits(0);
}

/// An agent that calls `tool`, says sorry and is then cut short by an outage.
fn cut_short_after(tool: &str) -> Suite {
    let cases = "\
- id: a
  input: x
  checks:
    - contains: ok
      critical: true
    - not: {contains: Sorry}
    - tool_not_called: refund
      critical: true
";
    let reply = json!({
        "case": "a",
        "output": "Sorry",
        "error": {"kind": "unavailable"},
        "tool_calls": [call(tool, json!({}))],
    });
    Suite::replay(&[reply], "", cases)
}

#[test]
fn an_agent_cut_short_is_not_blamed_for_its_answer() {
    assert_eq!(counts(&cut_short_after("look").json("run", 3)), [0, 0, 1]);
}

#[test]
fn an_agent_cut_short_is_blamed_for_a_forbidden_call() {
    cut_short_after("refund")
        .run("run")
        .exits(1)
        .says("CRITICAL");
}

#[test]
fn running_out_of_time_breaks_no_critical_check_on_the_answer() {
    let cases = "\
- id: a
  input: x
  checks:
    - contains: ok
      critical: true
";
    Suite::script("sleep 9", "limits: {time: 100ms}", cases)
        .run("run")
        .exits(1)
        .lacks("CRITICAL");
}
