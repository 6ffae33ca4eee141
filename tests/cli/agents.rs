//! Each kind of agent, and what counts as failed or errored.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use crate::support::server::{DEAD_URL, Reply, Server, anthropic, chat, responses_text};
use crate::support::{Suite, call, case, cases, counts, is_running, wait_until};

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
    let suite = Suite::script(
        "echo 'KeyError: order' >&2; exit 1",
        "",
        "- {id: a, input: x, checks: [not: {contains: bad}]}",
    );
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
    let cases = "- {id: a, input: x, limits: {tool_calls: 2}, checks: [contains: ok]}";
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

#[test]
fn an_agent_cut_short_is_blamed_only_for_what_it_did() {
    let cases = "- {id: a, input: x, checks: [{contains: ok, critical: true}, not: {contains: Sorry}, {tool_not_called: refund, critical: true}]}";
    let reply = |tool: &str| json!({"case": "a", "output": "Sorry", "error": {"kind": "unavailable"}, "tool_calls": [call(tool, json!({}))]});
    assert_eq!(
        counts(&Suite::replay(&[reply("look")], "", cases).json("run", 3)),
        [0, 0, 1]
    );
    Suite::replay(&[reply("refund")], "", cases)
        .run("run")
        .exits(1)
        .says("CRITICAL");
    Suite::script(
        "sleep 9",
        "limits: {time: 100ms}",
        "- {id: a, input: x, checks: [{contains: ok, critical: true}]}",
    )
    .run("run")
    .exits(1)
    .lacks("CRITICAL");
}

#[test]
fn workers_are_reused_and_replaced_when_they_die_or_fall_out_of_step() {
    let answer = r#"echo "log of $id" >&2; case $id in c1#1) exit 3;; c2#1) echo junk;; c3#1) sleep 300;; c4#1) id=other;; esac; echo "{\"id\": \"$id\", \"output\": \"ok\"}""#;
    let suite = Suite::new("agent: {worker: sh w.sh}\nlimits: {time: 2s}\n", &cases(5));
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
    let http = json!({"url": server.url, "headers": {"X-Team": "evals"}, "body": {"q": "Say: {{ input }}", "n": "{{ n }}"}, "output": "$.data.text", "tool_calls": "$.data.steps[*].call", "cost_usd": "$.data.spent"});
    let suite = Suite::new(
        &json!({"agent": {"http": http}}).to_string(),
        "- {id: a, input: 'a \"b\"', vars: {n: [1]}, checks: [equals: ok, tool_called: t, max_cost: 0.5]}",
    );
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
fn an_endpoints_500_fails_at_once_and_its_429_is_waited_out() {
    let crashing = Server::start(|_| Reply::new(500, "boom"));
    assert_eq!(
        counts(
            &Suite::new(&format!("agent: {{http: '{}'}}", crashing.url), &cases(1))
                .json("run --trials 2", 1)
        ),
        [0, 2, 0]
    );
    assert_eq!(crashing.count(), 2);

    let busy = Server::start(|request| {
        if request.number == 0 {
            Reply::new(429, "").header("retry-after: 1")
        } else {
            json!({"output": "ok"}).into()
        }
    });
    let suite = Suite::new(
        &format!("agent: {{http: '{}'}}\nlimits: {{time: 900ms}}", busy.url),
        &cases(1),
    );
    assert_eq!(counts(&suite.json("run --trials 1", 0)), [1, 0, 0]);
    assert!(busy.requests()[1].at - busy.requests()[0].at >= Duration::from_secs(1));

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
    for (settings, (header, key), body) in table {
        let config = format!(
            "agent:\n  model: {}\n  system: Be kind.\nprices: {{served-1: {{input: 1000, output: 2000}}}}\n",
            server.model(settings)
        );
        let suite = Suite::new(&config, "- {id: a, input: q0, checks: [equals: ok]}")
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
fn a_replay_has_its_lines_in_order_and_no_more() {
    let lines: Vec<_> = (0..10)
        .map(|at| json!({"case": "c0", "output": if at < 8 { "ok" } else { "no" }}))
        .collect();
    let suite = Suite::replay(&lines, "", &cases(1));
    let totals = suite.json("run --trials 50", 1)["totals"].take();
    assert!((totals["pass_hat_k"][3].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-12);
    assert_eq!(
        (counts(&totals), counts(&suite.json("run --trials 8", 0))),
        ([8, 2, 0], [8, 0, 0])
    );
    suite
        .write("cases/main.yaml", cases(2))
        .run("run --trials 8")
        .exits(3)
        .says("no line with \"case\": \"c1\"");
    suite
        .write(
            "replies.jsonl",
            "{\"case\": \"c0\", \"output\": \"\"}\n{oops\n",
        )
        .run("run")
        .exits(2)
        .says("replies.jsonl:2");
}

#[test]
fn scripted_turns_carry_the_history_and_have_their_own_checks() {
    let server = Server::start(|request| {
        let turn = &request.body["turn"];
        json!({"output": format!("answer {turn}"), "tool_calls": [call(&format!("tool{turn}"), json!({}))]}).into()
    });
    let turns = "  turns:\n    - {user: one, checks: [equals: answer 1, tool_not_called: tool2]}\n    - {user: two, checks: [tool_order: {exact: [tool2]}]}\n";
    let suite = Suite::new(
        &format!("agent: {{http: '{}'}}", server.url),
        &format!("- id: a\n{turns}  checks: [equals: answer 2, tool_order: [tool1, tool2]]\n"),
    );
    suite.run("run --trials 1").exits(0);
    let second = server.requests().remove(1).body;
    let said: Vec<_> = second["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|message| message["content"].as_str())
        .filter(|text| !text.is_empty())
        .collect();
    assert_eq!(
        (said, &second["input"]),
        (vec!["one", "answer 1", "two"], &json!("two"))
    );
    suite
        .edit("cases/main.yaml", "equals: answer 1", "equals: other")
        .run("regrade")
        .exits(1)
        .says("cases/main.yaml:3");
}

#[test]
fn a_simulated_user_who_says_yes_and_stops_is_still_answered_and_is_pinned() {
    let user = Server::start(|request| {
        chat(&json!({"message": "yes", "done": request.body["messages"][0]["content"].as_str().unwrap().ends_with("agree")}).to_string()).into()
    });
    let cases = "- {id: brief, input: hi, simulated_user: {goal: agree}, checks: [equals: yes]}\n- {id: long, simulated_user: {goal: chat, max_turns: 3}, checks: [equals: yes]}\n";
    let suite = Suite::new(
        &format!(
            "agent: {{command: cat}}\nsimulated_user: {}\n",
            user.model("")
        ),
        cases,
    );
    suite.run("baseline record --trials 1").exits(0);
    assert_eq!(
        suite
            .trials()
            .iter()
            .map(|trial| trial["transcript"]["turns"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [2, 3]
    );
    suite
        .edit("agent-eval.yaml", "model: m", "model: other")
        .run("run")
        .exits(3)
        .says("the simulated user is not the baseline's");
}

#[test]
fn each_trial_gets_a_fresh_workspace_and_is_graded_on_what_it_left() {
    let cases = "- id: a\n  input: x\n  workspace: {from: site, setup: sh setup.sh, teardown: sh teardown.sh}\n  checks:\n    - file: {path: notes.txt, equals: \"old\\nnew\\n\"}\n    - file: {path: keep.txt, unchanged: true}\n    - file: {path: junk, absent: true}\n    - file: {path: out.json, json_path: {path: $.n, equals: 1}}\n    - script: test -f made\n";
    let suite = Suite::script(
        "echo new >> notes.txt; rm junk; echo '{\"n\": 1}' > out.json",
        "",
        cases,
    );
    suite
        .write("site/notes.txt", "old\n")
        .write("site/keep.txt", "k")
        .write("site/junk", "j")
        .write("setup.sh", "touch made");
    suite
        .write(
            "teardown.sh",
            format!("pwd >> {}", suite.path("closed").display()),
        )
        .run("run")
        .exits(0);
    assert!(
        suite.trials()[0]["transcript"]["diff"]
            .as_str()
            .unwrap()
            .contains(" old\n+new\n")
    );
    assert_eq!(
        suite
            .read("closed")
            .lines()
            .filter(|folder| !std::path::Path::new(folder).exists())
            .count(),
        3
    );
    assert_eq!(suite.read("site/notes.txt"), "old\n");

    suite.write(
        "agent.sh",
        format!(
            "rm notes.txt; echo x > keep.txt; ln -s {} notes.txt",
            suite.path("agent-eval.yaml").display()
        ),
    );
    suite
        .run("run")
        .exits(1)
        .says("keep.txt to be unchanged")
        .lacks("command: sh agent.sh");
    suite
        .write("setup.sh", "echo no database >&2; exit 1")
        .run("run --trials 1")
        .exits(3)
        .says("no database");
}

#[test]
fn coding_tools_event_streams_are_read() {
    let claude = [
        json!({"type": "system", "session_id": "s"}),
        json!({"type": "assistant", "message": {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}]}}),
        json!({"type": "user", "message": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "a.txt"}]}}),
        json!({"type": "result", "result": "ok", "total_cost_usd": 0.1, "usage": {"input_tokens": 1, "cache_read_input_tokens": 7, "output_tokens": 2}}),
    ];
    let command = |state: &str| json!({"type": state, "item": {"id": "1", "type": "command_execution", "command": "ls", "aggregated_output": "a.txt", "exit_code": 0}});
    let codex = [
        command("item.started"),
        command("item.completed"),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "ok"}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 8, "output_tokens": 2}}),
    ];
    for (format, events, tool) in [
        ("claude-code", claude, "Bash"),
        ("codex", codex, "command_execution"),
    ] {
        let checks = format!(
            "equals: ok, tool_called: {{name: {tool}, args: {{command: ls}}, times: 1}}, tool_result: {{equals: a.txt}}, max_tokens: 10, not: {{max_tokens: 9}}"
        );
        let suite = Suite::script(
            "cat events",
            &format!("  format: {format}\n"),
            &format!("- {{id: a, input: x, checks: [{checks}]}}"),
        );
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
}
