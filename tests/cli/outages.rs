//! "The agent was wrong" and "we could not tell" stay apart.

mod cleanup;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::agents::worker;
use crate::gate::{Scripted, answer};
use crate::puppet::{observed, opening};
use crate::safety::judged_cases;
use crate::support::server::{Reply, Server, chat, chat_call, verdict};
use crate::support::{Suite, case, cases, counts};

const JUDGED: &str = "\
- id: a
  input: x
  rubric: Is it kind?
";

fn refusing(status: u16, message: &'static str) -> Server {
    Server::start(move |_| Reply::new(status, json!({"error": {"message": message}})))
}

fn built_in(model: &Server, more: &str, count: usize) -> Suite {
    Suite::new(
        &format!(
            "\
agent:
  model: {}
{more}",
            model.model("")
        ),
        &cases(count),
    )
}

#[test]
fn a_request_that_is_too_large_fails_and_is_not_replaced() {
    let raised = json!([{"classes": ["openai.RateLimitError"], "status": 429, "message": "Request too large for gpt-4o"}]);
    let error = json!({"error": {"message": "RateLimitError", "raised": raised}});
    let script =
        format!("[ $AGENT_EVAL_TRIAL = 3 ] && echo '{error}' || echo '{{\"output\": \"ok\"}}'");
    assert_eq!(
        counts(&Suite::script(&script, "  format: json", &cases(1)).json("run", 1)),
        [2, 1, 0]
    );
}

#[test]
fn a_judge_that_refuses_bad_answers_does_not_clear_them() {
    let judge = Server::start(|request| match request.last().contains("rude") {
        true => Reply::new(400, json!({"error": {"code": "content_filter"}})),
        false => verdict(true).into(),
    });
    let suite = Suite::script(
        "echo ok",
        &format!("judge: {}", judge.model("")),
        &judged_cases(20),
    );
    suite.run("baseline record").exits(0);
    suite.write(
        "agent.sh",
        "[ $AGENT_EVAL_CASE = c3 ] && [ $((AGENT_EVAL_TRIAL % 2)) = 1 ] && echo rude; echo ok",
    );
    suite
        .run("run")
        .exits(3)
        .says("could have changed the verdict, in c3");
    suite.remove("baselines");
    suite.run("run").exits(3);
}

#[test]
fn a_broken_case_with_one_trial_is_too_few_to_tell() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(20, "");
    suite.run("run --trials 1").exits(0);
    agent.now(|case, _| answer(case != 3));
    suite
        .run("run --trials 1")
        .exits(3)
        .says("c3 passed in the baseline and not once in this run");
}

#[test]
fn replays_that_flip_are_green_only_when_the_flips_balance() {
    let failing = |cases: std::ops::Range<usize>| -> Vec<Value> {
        (0..20)
            .map(|at| json!({"case": format!("c{at}"), "output": if cases.contains(&at) { "no" } else { "ok" }}))
            .collect()
    };
    let suite = Suite::replay(&failing(0..3), "", &cases(20));
    suite.run("baseline record").exits(0);
    suite
        .write_lines("replies.jsonl", &failing(0..7))
        .run("run")
        .exits(3);
    suite
        .write_lines("replies.jsonl", &failing(3..7))
        .run("run")
        .exits(0);
}

#[test]
fn a_spent_budget_is_incomplete_whatever_status_it_comes_with() {
    for (status, message) in [
        (400, "Your credit balance is too low"),
        (402, "Pay up"),
        (422, "Budget has been exceeded!"),
    ] {
        let model = refusing(status, message);
        observed(&model, json!([opening()]), "Sorry.", "", "contains: ok")
            .run("run")
            .exits(3)
            .says(message);
        Suite::new(&format!("agent: {{http: '{}'}}", model.url), &cases(3))
            .run("run")
            .exits(3)
            .says(message);
    }
}

#[test]
fn a_coding_tools_outage_is_incomplete_in_its_own_words() {
    type Event = fn(&str) -> Value;
    let claude = |said: &str| json!({"type": "result", "subtype": "success", "is_error": true, "terminal_reason": "api_error", "result": said});
    let codex = |said: &str| json!({"type": "turn.failed", "error": {"message": said}});
    let retrying = |said: &str| json!({"type": "error", "message": said});
    let table: [(_, Event, _, _); 5] = [
        ("claude-code", claude, "Not logged in", "exit 1"),
        (
            "claude-code",
            claude,
            "API Error: Connection refused",
            "exit 1",
        ),
        (
            "codex",
            codex,
            "unexpected status 402 Payment Required",
            "exit 1",
        ),
        (
            "codex",
            codex,
            "unexpected status 504 Gateway Timeout",
            "exit 1",
        ),
        (
            "codex",
            retrying,
            "Reconnecting... waiting for network",
            "sleep 9",
        ),
    ];
    for (format, event, said, ending) in table {
        let config = format!(
            "\
agent:
  command: sh agent.sh
  format: {format}
limits:
  time: 300ms
"
        );
        let suite = Suite::new(&config, &cases(1));
        suite.write("agent.sh", format!("cat events; {ending}"));
        suite
            .write_lines("events", &[event(said)])
            .run("run --trials 1")
            .exits(3)
            .says(said);
    }
}

const ONE_SECOND_TO_LOOK: &str = "\
limits:
  time: 1s
  tool_calls: 999
tools:
  look: {result: 1}
";

fn stalling() -> Server {
    Server::start(|_| Reply {
        linger: Duration::from_secs(30),
        ..chat("ok").into()
    })
}

#[test]
fn a_provider_that_stalls_the_built_in_loop_is_incomplete() {
    built_in(&stalling(), ONE_SECOND_TO_LOOK, 3)
        .run("run")
        .exits(3)
        .says("had not answered");
}

#[test]
fn a_provider_that_stalls_an_observed_agent_is_incomplete() {
    observed(
        &stalling(),
        json!([opening()]),
        "ok",
        "limits: {time: 1s}",
        "contains: ok",
    )
    .run("run")
    .exits(3)
    .says("had not answered");
}

#[test]
fn a_loop_that_runs_out_of_time_fails() {
    let looping = Server::start(|_| Reply {
        linger: Duration::from_millis(100),
        ..chat_call("look", &json!({})).into()
    });
    assert_eq!(
        counts(&built_in(&looping, ONE_SECOND_TO_LOOK, 3).json("run", 1)),
        [0, 9, 0]
    );
}

#[test]
fn a_gateways_error_is_incomplete_and_is_not_sent_again() {
    for status in [502, 504] {
        let gateway = Server::start(move |request| {
            if request.number == 0 {
                Reply::new(status, "<html>")
            } else {
                answer(true)
            }
        });
        let report =
            Suite::new(&format!("agent: {{http: '{}'}}", gateway.url), &cases(1)).json("run", 3);
        assert_eq!((counts(&report), gateway.count()), ([3, 0, 1], 4));
    }
}

#[test]
fn trials_that_queue_at_a_one_at_a_time_server_are_run_again_alone() {
    let turn = Mutex::new(());
    let server = Server::start(move |_| {
        let _turn = turn.lock().unwrap();
        std::thread::sleep(Duration::from_millis(200));
        answer(true)
    });
    let suite = Suite::new(
        &format!(
            "\
agent:
  http: {}
limits:
  time: 1s
",
            server.url
        ),
        &cases(20),
    );
    suite
        .run("run --trials 1")
        .exits(0)
        .says("timed out in a queue")
        .says("20 passed, 0 failed, 0 errored");
}

#[test]
fn an_agent_that_hangs_now_and_then_is_not_taken_for_a_queue() {
    let script = "\
[ -e hung$AGENT_EVAL_CASE ] || case $AGENT_EVAL_CASE in
  c[0-4]) touch hung$AGENT_EVAL_CASE; sleep 9;;
esac
echo ok
";
    assert_eq!(
        counts(&Suite::script(script, "limits: {time: 2s}", &cases(16)).json("run --trials 1", 1)),
        [11, 5, 0]
    );
}

#[test]
fn a_workers_start_up_counts_against_no_trial() {
    let config = "\
agent:
  worker: sh w.sh
limits:
  time: 700ms
";
    let suite = Suite::new(config, &cases(2));
    suite.write(
        "w.sh",
        format!(
            "sleep 1; {}",
            worker(r#"echo "{\"id\": \"$id\", \"output\": \"ok\"}""#)
        ),
    );
    assert_eq!(counts(&suite.json("run", 0)), [6, 0, 0]);
}

#[test]
fn one_cases_refusal_ends_only_its_own_trials() {
    for (status, code, exit) in [
        (400, "tool_use_failed", 1),
        (400, "other", 3),
        (401, "other", 3),
    ] {
        let model = Server::start(move |request| match request.last() {
            "q0" => Reply::new(status, json!({"error": {"code": code}})),
            _ => chat("ok").into(),
        });
        for concurrency in [1, 16] {
            let report =
                built_in(&model, "", 4).json(&format!("run --trials 1 -j {concurrency}"), exit);
            assert_eq!(
                (&report["stop"], counts(case(&report, "c3"))),
                (&json!("finished"), [1, 0, 0])
            );
        }
    }
}

#[test]
fn a_judge_that_stalls_is_waited_for_once_and_the_replies_are_kept() {
    let judge = Server::start(|request| Reply {
        linger: Duration::from_secs(if request.number == 0 { 60 } else { 0 }),
        ..verdict(true).into()
    });
    let suite = Suite::script(
        "echo x >> calls",
        &format!("judge: {}", judge.model("timeout: 1s")),
        JUDGED,
    );
    suite.run("run --trials 1").exits(3).says("no answer in 1s");
    suite.run("run --resume").exits(0);
    assert_eq!((judge.count(), suite.read("calls").lines().count()), (2, 1));
}

#[test]
fn a_rate_limit_that_names_no_delay_is_waited_out() {
    let started = Instant::now();
    let model = Server::start(move |_| {
        if started.elapsed().as_secs() < 6 {
            Reply::new(429, "")
        } else {
            chat("ok").into()
        }
    });
    assert_eq!(
        counts(&built_in(&model, "", 2).json("run --trials 1", 0)),
        [2, 0, 0]
    );
}

#[test]
fn a_run_is_not_resumed_after_an_imported_file_or_the_commit_changed() {
    for in_git in [false, true] {
        let suite = Suite::script(
            ". lib/words.sh; [ -e go ] || exit 75; echo $WORD",
            "",
            &cases(1),
        );
        suite.write("lib/words.sh", "WORD=ok");
        if in_git {
            suite.commit();
        }
        suite.run("run --trials 1").exits(3);
        suite
            .write("go", "")
            .write("lib/words.sh", "WORD='ok then'")
            .run("run --resume")
            .exits(2)
            .says("lib/words.sh");
        suite
            .write("lib/words.sh", "WORD=ok")
            .run("run --resume")
            .lacks("cannot be resumed")
            .says("1 passed");
        if in_git {
            suite.git("commit -q --allow-empty -m other");
            suite.run("run --resume").exits(2).says("the git commit");
        }
    }
}

#[test]
fn verdicts_of_one_server_are_not_cached_for_another() {
    let stub = Server::start(|_| verdict(true).into());
    let real = Server::start(|_| verdict(false).into());
    let suite = Suite::script("echo ok", &format!("judge: {}", stub.model("")), JUDGED);
    suite.run("run").exits(0);
    assert_eq!(
        counts(
            &suite
                .edit("agent-eval.yaml", &stub.url, &real.url)
                .json("run", 1)
        ),
        [0, 3, 0]
    );
}

#[test]
fn the_cache_keeps_its_newest_verdicts_within_its_limit() {
    let judge = Server::start(|_| verdict(true).into());
    let suite = Suite::script("echo ok", &format!("judge: {}", judge.model("")), JUDGED);
    suite.run("run").exits(0);
    let cache = std::fs::read_dir(suite.path(".agent-eval/cache"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let older = format!("{}\n", "x".repeat(1 << 20))
        .repeat(agent_eval::internals::limits::CACHE_BYTES >> 20);
    std::fs::write(&cache, older + &std::fs::read_to_string(&cache).unwrap()).unwrap();
    suite.run("run").exits(0).says("2 verdicts from the cache");
    assert!(cache.metadata().unwrap().len() < agent_eval::internals::limits::CACHE_BYTES as u64);
}

#[test]
fn the_default_time_limit_fits_a_coding_task() {
    let cases = "\
- id: a
  input: x
  checks:
    - contains: ok
- id: b
  input: x
  workspace: cases
  checks:
    - contains: ok
";
    let suite = Suite::script("", "", cases);
    let location = agent_eval::internals::Location::find(Some(&suite.path(""))).unwrap();
    let (loaded, _) = location
        .load(agent_eval::internals::Pick::Default, &Default::default())
        .unwrap();
    assert_eq!(
        loaded
            .cases
            .iter()
            .map(|case| case.time_limit().as_secs() / 60)
            .collect::<Vec<_>>(),
        [10, 30]
    );
}
