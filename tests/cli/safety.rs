//! Nothing lost and nothing leaked: crashes, outages and secrets.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::agents::worker;
use crate::gate::{Scripted, answer};
use crate::support::server::{Reply, Server, chat, verdict};
use crate::support::{Ran, Suite, cases, counts, is_running, signal, wait_until};

/// `count` cases, `c0` upward, that each want the answer to hold "ok" and to be judged kind.
pub fn judged_cases(count: usize) -> String {
    let case = |at| {
        format!(
            "\
- id: c{at}
  input: q{at}
  checks:
    - contains: ok
  rubric: Is it kind?
"
        )
    };
    (0..count).map(case).collect()
}

#[test]
fn two_hundred_kills_lose_no_finished_trial_and_count_none_twice() {
    let agent = Server::start(|request| {
        std::thread::sleep(Duration::from_millis(3));
        json!({"output": format!("ok {}", request.number)}).into()
    });
    let judge = Server::start(|_| verdict(true).into());
    let suite = Suite::new(
        &format!(
            "\
agent:
  http: {}
judge: {}
",
            agent.url,
            judge.model("")
        ),
        &judged_cases(10),
    );
    let mut rng = fastrand::Rng::with_seed(10);
    let mut kept = HashSet::new();
    for kill in 0..200 {
        let before = agent.count();
        let mut child = suite
            .command(if kill == 0 {
                "run --trials 150 -j 2"
            } else {
                "run --resume"
            })
            .spawn()
            .unwrap();
        // Most kills land among the trials, and some while the journal is being read.
        if kill % 5 < 4 {
            wait_until("it is under way", || {
                agent.count() > before || agent.count() >= 1500
            });
        }
        std::thread::sleep(Duration::from_micros(rng.u64(0..8000)));
        child.kill().unwrap();
        child.wait().unwrap();
        if kill % 20 == 0 {
            kept.extend(suite.trials().iter().map(ToString::to_string));
        }
    }
    assert_eq!(counts(&suite.json("run --resume", 0)), [1500, 0, 0]);
    let trials = suite.trials();
    assert_eq!(
        trials
            .iter()
            .map(|trial| (trial["case"].to_string(), trial["trial"].as_u64()))
            .collect::<HashSet<_>>()
            .len(),
        trials.len()
    );
    assert!(kept.is_subset(&trials.iter().map(ToString::to_string).collect()) && !kept.is_empty());
    assert!(agent.count() <= 1500 + 2 * 200);
}

/// Starts `verb` on two cases of three trials, and returns once two trials hang.
/// No trial hangs after the file `resumed` is written.
fn hanging(verb: &str) -> (Suite, Child) {
    let script = "\
if [ ! -e resumed ] && [ $AGENT_EVAL_TRIAL != 1 ]; then
  sleep 300 &
  echo $! >> pids
  wait
fi
echo x >> calls
echo ok
";
    let suite = Suite::script(script, "", &cases(2));
    let child = suite
        .write("pids", "")
        .command(&format!("{verb} --trials 3 -j 2"))
        .spawn()
        .unwrap();
    wait_until("two trials hang", || {
        suite.read("pids").lines().count() == 2
    });
    (suite, child)
}

fn stop(child: Child, name: &str) -> Ran {
    signal(&child, name);
    child.wait_with_output().unwrap().into()
}

/// A signal, and the command that it stops.
const INTERRUPTIONS: [(&str, &str); 2] = [("INT", "run"), ("TERM", "baseline record")];

#[test]
fn a_signal_keeps_finished_trials_and_leaves_no_process() {
    for (name, verb) in INTERRUPTIONS {
        let (suite, child) = hanging(verb);
        stop(child, name)
            .exits(130)
            .says(&format!("agent-eval {verb} --resume"));
        wait_until("no child is left", || {
            !suite.read("pids").lines().any(is_running)
        });

        let journal = format!("{}/journal.jsonl", suite.runs()[0]);
        suite
            .write(
                &journal,
                suite.read(&journal) + "{\"trial_finished\":{\"case\":\"c0\",\"tri",
            )
            .write("resumed", "");
        suite
            .run(&format!("{verb} --resume"))
            .exits(0)
            .says("6 trials");
        assert_eq!(suite.read("calls").lines().count(), 6);
    }
}

#[test]
fn a_run_that_is_still_going_is_not_resumed() {
    for (name, verb) in INTERRUPTIONS {
        let (suite, child) = hanging(verb);
        let resumed = suite.run(&format!("{verb} --resume"));
        stop(child, name).exits(130);
        resumed.exits(2).says("still being written");
    }
}

#[test]
fn a_run_is_not_resumed_while_its_cases_or_its_agent_differ() {
    for (name, verb) in INTERRUPTIONS {
        let (suite, child) = hanging(verb);
        stop(child, name).exits(130);
        suite.write("resumed", "");
        suite
            .edit("cases/main.yaml", "q1", "other")
            .run(&format!("{verb} --resume"))
            .exits(2)
            .says("the cases c1");
        suite
            .edit("cases/main.yaml", "other", "q1")
            .edit("agent.sh", "echo ok", "echo  ok")
            .run(&format!("{verb} --resume"))
            .exits(2)
            .says("agent.sh");
        suite
            .edit("agent.sh", "echo  ok", "echo ok")
            .run(&format!("{verb} --resume"))
            .exits(0)
            .says("6 trials");
        assert_eq!(suite.read("calls").lines().count(), 6);
    }
}

#[test]
fn a_full_disk_stops_the_run_and_it_can_be_resumed() {
    let suite = Suite::script("echo ok", "", &cases(5));
    let limited = format!(
        "trap '' XFSZ; ulimit -f 16; exec {} run --trials 20",
        env!("CARGO_BIN_EXE_agent-eval")
    );
    let ran = Ran::from(
        std::process::Command::new("sh")
            .args(["-c", &limited])
            .current_dir(suite.path(""))
            .output()
            .unwrap(),
    );
    ran.exits(3).says("cannot write").says("--resume");
    assert_eq!(counts(&suite.json("run --resume", 0)), [100, 0, 0]);
}

#[test]
fn a_resumed_automatic_run_ends_as_an_unbroken_one_would() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(20, "");
    agent.now(|case, _| answer(case != 3));
    let whole = suite.json("run", 1);
    suite.run("run --max-cost 0.25").exits(3);
    assert_eq!(
        suite.json("run --resume --max-cost 9", 1)["totals"],
        whole["totals"]
    );
}

#[test]
fn recordings_at_the_same_time_keep_each_others_lines() {
    let suite = Suite::script("echo ok", "", &cases(4));
    let children: Vec<_> = (0..4)
        .map(|at| {
            suite
                .command(&format!("baseline record c{at}"))
                .spawn()
                .unwrap()
        })
        .collect();
    children
        .into_iter()
        .for_each(|child| drop(Ran::from(child.wait_with_output().unwrap()).exits(0)));
    assert_eq!(suite.json("run", 0)["totals"]["compared_cases"], 4);
}

#[test]
fn a_provider_that_fails_three_times_in_ten_never_changes_the_verdict() {
    let state = Arc::new(Mutex::new((fastrand::Rng::with_seed(11), 0.0, false)));
    let shared = state.clone();
    let provider = Server::start(move |request| {
        let (rng, faults, broken) = &mut *shared.lock().unwrap();
        let good = if request.body.get("response_format").is_some() {
            verdict(true)
        } else {
            chat(if *broken && request.last() == "q2" {
                "no"
            } else {
                "ok"
            })
        };
        match (rng.f64() < *faults, rng.u8(0..4)) {
            (false, _) => good.into(),
            (_, 0) => Reply::new(429, "").header("retry-after-ms: 20"),
            (_, 1) => Reply::new(500, "").header("retry-after-ms: 20"),
            (_, 2) => Reply {
                cut: true,
                ..good.into()
            },
            _ => Reply::new(200, "<html>gateway</html>"),
        }
    });
    let suite = Suite::new(
        &format!(
            "\
agent:
  model: {0}
judge: {0}
",
            provider.model("")
        ),
        &judged_cases(12),
    );
    suite.run("baseline record").exits(0);
    for broken in [false, true] {
        state.lock().unwrap().1 = 0.3;
        state.lock().unwrap().2 = broken;
        // Now and then one call fails every try, which leaves the run open. It must never go the
        // wrong way.
        let codes = std::iter::repeat_with(|| {
            suite.remove(".agent-eval");
            suite.run("run").code
        });
        assert_eq!(
            codes.take(4).find(|&code| code != 3),
            Some(i32::from(broken))
        );
    }
}

#[test]
fn rate_limits_lower_the_concurrency_until_the_server_copes() {
    let now = AtomicUsize::new(0);
    let refused = Arc::new(AtomicUsize::new(0));
    let counter = refused.clone();
    let server = Server::start(move |_| {
        let over = now.fetch_add(1, SeqCst) >= 3;
        std::thread::sleep(Duration::from_millis(if over { 0 } else { 10 }));
        now.fetch_sub(1, SeqCst);
        counter.fetch_add(over.into(), SeqCst);
        if over {
            Reply::new(429, "").header("retry-after-ms: 20")
        } else {
            chat("ok").into()
        }
    });
    let config = format!("agent: {{model: {}}}", server.model(""));
    let report = Suite::new(&config, &cases(40)).json("run --trials 4 -j 32", 0);
    assert_eq!(counts(&report)[..2], [160, 0]);
    // With no back-off, about ten calls would be refused for each that is served.
    assert!(refused.load(SeqCst) < 320, "{refused:?}");
}

const KEY: &str = "zq81-planted-7f3a";

#[test]
fn a_planted_key_is_in_no_file_report_or_output_for_any_kind_of_agent() {
    let said = format!("ok {KEY} 555-0100");
    let reply = json!({"id": "a#1", "case": "a", "output": said, "tool_calls": [{"name": "t", "arguments": {KEY: [KEY]}, "result": KEY, "error": KEY}], "metadata": {"k": KEY}, "model": KEY});
    let own = reply.clone();
    let text = said.clone();
    let server = Server::start(move |request| match &*request.path {
        "/agent" => own.clone().into(),
        "/broken" => Reply::new(401, format!("wrong key {KEY}")),
        _ if request.body.get("response_format").is_some() => {
            chat(&json!({"reason": KEY, "pass": false}).to_string()).into()
        }
        _ => chat(&text).into(),
    });
    let agents = [
        json!({"command": ["sh", "-c", "echo ok $SHOP_TOKEN $((554 + 1))-0100; echo $SHOP_TOKEN >&2"]}),
        json!({"command": ["sh", "-c", "echo $SHOP_TOKEN; echo $SHOP_TOKEN >&2; exit 1"], "format": "json"}),
        json!({"worker": ["sh", "-c", worker("echo $SHOP_TOKEN >&2; cat ../reply.jsonl").replace("${", "$${")]}),
        json!({"http": {"url": format!("{}/agent", server.url), "headers": {"Authorization": "Bearer ${PLAIN}"}}}),
        json!({"http": format!("{}/broken?api_key=${{PLAIN}}", server.url)}),
        json!({"model": {"model": "m", "base_url": server.url, "api_key_env": "PLAIN"}}),
        json!({"replay": "../reply.jsonl"}),
    ];
    for agent in agents {
        let variable = if agent.to_string().contains("PLAIN") {
            "PLAIN"
        } else {
            "SHOP_TOKEN"
        };
        let suite = Suite::empty().with(variable, KEY);
        let config = format!(
            "\
agent: {agent}
judge: {}
redact: ['555-\\d+']
baseline:
  transcripts: true
",
            server.model("")
        );
        let cases = "\
- id: a
  input: x
  checks:
    - contains: planted
  rubric: Is it kind?
- id: b
  input: x
  checks:
    - equals: \"a\\nb\"
    - script: [sh, -c, 'cat; exit 1']
";
        suite
            .write_lines("reply.jsonl", std::slice::from_ref(&reply))
            .write("s/agent-eval.yaml", config)
            .write("s/cases/c.yaml", cases);
        let verbs = [
            "run --trials 1 --json s/j --junit s/x --markdown s/m --html s/h",
            "show a",
            "show",
            "label --sheet s/l.csv",
            "import cases latest --out s/d",
            "baseline record --trials 1",
        ];
        let printed: String = verbs
            .map(|verb| suite.run(&format!("{verb} --config s")).all())
            .concat();
        let files = walkdir::WalkDir::new(suite.path("s"))
            .into_iter()
            .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path()).ok());
        for text in files.chain([printed.clone()]) {
            assert!(
                !text.contains(KEY) && !text.contains("555-0100"),
                "{agent}: {text}"
            );
        }
        assert!(printed.contains("[redacted]"), "{agent}: {printed}");
        assert_eq!(
            suite
                .path("s/.agent-eval")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o077,
            0
        );
    }
    let asked: Vec<_> = server
        .requests()
        .into_iter()
        .filter(|request| request.body.get("response_format").is_some())
        .collect();
    assert!(
        !asked.is_empty()
            && asked
                .iter()
                .all(|request| !request.body.to_string().contains(KEY))
    );
}

#[test]
fn a_regrade_that_needs_a_redacted_part_is_errored_not_guessed() {
    let cases = "\
- id: a
  input: x
  checks:
    - contains: planted
    - max_time: 1m
";
    let suite = Suite::script("echo $SHOP_TOKEN", "", cases).with("SHOP_TOKEN", KEY);
    suite.run("run").exits(0);
    suite
        .edit("cases/main.yaml", "1m", "2m")
        .run("regrade")
        .exits(0);
    suite
        .edit(
            "cases/main.yaml",
            "contains: planted",
            "not: {contains: planted}",
        )
        .run("regrade")
        .exits(3)
        .says("redacted");
}

#[test]
fn a_key_never_follows_a_redirect_to_another_host() {
    let elsewhere = Server::start(|_| chat("ok").into());
    let target = format!("location: {}/v1/messages", elsewhere.url);
    let server = Server::start(move |_| Reply::new(307, "").header(&target));
    Suite::new(
        &format!("agent: {{model: {}}}", server.model("provider: anthropic")),
        &cases(1),
    )
    .with("ANTHROPIC_API_KEY", KEY)
    .run("run")
    .exits(3)
    .says("redirect");
    assert_eq!(elsewhere.count(), 0);
}
