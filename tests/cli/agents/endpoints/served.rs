//! Servers that `serve` starts.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::TWO_TURNS;
use crate::support::server::{Server, chat_call, post};
use crate::support::{Suite, cases, counts, is_running, signal, wait_until};

/// Not a test: this test binary is also the server. It adds its process id to `started`.
#[test]
#[ignore = "run by other tests, as their agent"]
fn server() {
    if std::env::var("AGENT_EVAL").is_err() {
        return;
    }
    let port: u16 = std::env::var("PORT").unwrap().parse().unwrap();
    let started = std::fs::File::options()
        .create(true)
        .append(true)
        .open("started");
    started
        .unwrap()
        .write_all(format!("{}\n", std::process::id()).as_bytes())
        .unwrap();
    for stream in TcpListener::bind(("127.0.0.1", port)).unwrap().incoming() {
        answer(stream.unwrap());
    }
}

fn answer(mut stream: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "))?;
    let request: Value = serde_json::from_reader(reader.take(length.parse().ok()?)).ok()?;
    let input = request["input"].as_str()?;
    println!("heard {input}");
    let mut status = 200;
    match input {
        "crash" => std::process::exit(7),
        "hang" => std::thread::sleep(Duration::from_secs(60)),
        "ask" | "ask and give up" => {
            let url = std::env::var("OPENAI_BASE_URL").ok()? + "/chat/completions";
            post(&url, &crate::puppet::opening());
            status = if input == "ask" { 200 } else { 503 };
        }
        _ => std::thread::sleep(Duration::from_millis(30)),
    }
    let body = json!({"output": format!("ok {}", std::process::id())}).to_string();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok()
}

/// `before` is shell that runs first, and `more` is config after the agent's.
fn served(before: &str, more: &str, cases: &str) -> Suite {
    let config = "\
agent:
  serve: sh serve.sh {{ port }}
  http: http://127.0.0.1:{{ port }}/chat
";
    let suite = Suite::new(&format!("{config}{more}"), cases);
    let binary = std::env::current_exe().unwrap();
    let script = format!(
        "[ \"$1\" = \"$PORT\" ] || exit 9\n{before}\nexec '{}' agents::endpoints::served::server --exact --ignored --nocapture",
        binary.display()
    );
    suite.write("serve.sh", script);
    suite
}

fn saying(inputs: &[&str]) -> String {
    let mut text = cases(inputs.len());
    for (at, input) in inputs.iter().enumerate() {
        text = text.replace(&format!("q{at}"), input);
    }
    text
}

#[test]
fn servers_are_reused_keep_a_trial_over_its_turns_and_end_with_the_run() {
    let suite = served("", "", TWO_TURNS);
    suite.run("run --trials 12 -j 3").exits(0);
    let started = suite.read("started");
    assert!((2..=3).contains(&started.lines().count()), "{started}");
    assert!(!started.lines().any(is_running));
    for trial in suite.trials() {
        let transcript = &trial["transcript"];
        let messages = transcript["messages"].as_array().unwrap().iter();
        let answers: HashSet<_> = messages
            .filter(|message| message["role"] == "assistant")
            .map(|message| &message["content"])
            .collect();
        assert_eq!(answers.len(), 1);
        assert!(
            transcript["log"]
                .as_str()
                .unwrap()
                .ends_with("heard one\nheard two\n"),
            "{transcript}"
        );
    }
}

#[test]
fn the_command_may_be_a_list() {
    served("", "", &cases(1))
        .edit(
            "agent-eval.yaml",
            "sh serve.sh {{ port }}",
            "[sh, serve.sh, '{{ port }}']",
        )
        .run("run --trials 1")
        .exits(0);
}

#[test]
fn a_crash_or_a_time_out_fails_one_trial_and_the_server_is_replaced() {
    let suite = served(
        "",
        "limits:\n  time: 2s",
        &saying(&["crash", "hang", "hello"]),
    );
    assert_eq!(counts(&suite.json("run --trials 1 -j 1", 1)), [1, 2, 0]);
    assert_eq!(
        suite.trials()[0]["fault"]["message"],
        "the agent exited with code 7"
    );
    assert!(!suite.read("started").lines().any(is_running));
}

#[test]
fn trials_take_turns_at_a_server_that_must_be_alone() {
    let suite = served("mkdir lock || exit 1", "", &cases(6));
    assert_eq!(counts(&suite.json("run --trials 2 -j 4", 0)), [12, 0, 0]);
}

#[test]
fn an_observed_server_shows_its_calls_and_is_never_asked_twice() {
    let upstream = Server::start(|_| chat_call("refund", &json!({})).into());
    let observe = format!("  observe:\n    openai: {}/v1\n", upstream.url);
    let suite = served("", &observe, &saying(&["ask and give up"]));
    suite.run("run --trials 1");
    let trials = suite.trials();
    assert_eq!(trials[0]["transcript"]["tool_calls"][0]["name"], "refund");
    assert_eq!(upstream.count(), trials.len());
}

#[test]
fn ctrl_c_ends_the_servers() {
    let suite = served("", "", &saying(&["hang"]));
    let mut run = suite.command("run --trials 1").spawn().unwrap();
    wait_until("the trial has begun", || !suite.runs().is_empty());
    signal(&run, "INT");
    run.wait().unwrap();
    wait_until("the server has ended", || {
        !suite.read("started").lines().any(is_running)
    });
}

#[test]
fn a_server_that_cannot_start_is_bad_input() {
    let suite = served(
        "echo \"no module app, $DB_PASSWORD\" >&2; exit 1",
        "",
        &cases(1),
    )
    .with("DB_PASSWORD", "hunter2-hunter2");
    suite
        .run("run")
        .exits(2)
        .says("exited with code 1")
        .says("no module app")
        .says("agent-eval.yaml:2")
        .lacks("hunter2");
    assert!(suite.runs().is_empty());
}

#[test]
fn a_fixed_port_is_refused_so_that_no_other_server_is_tested() {
    let other = Server::start(|_| json!({"output": "ok"}).into());
    served("", "", &cases(1))
        .edit("agent-eval.yaml", "http://127.0.0.1:{{ port }}", &other.url)
        .run("run")
        .exits(2)
        .says("http://127.0.0.1:{{ port }}");
    assert_eq!(other.count(), 0);
}
