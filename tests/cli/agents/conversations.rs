//! Cases of several turns, with a scripted or a simulated user.

use serde_json::json;

use crate::support::server::{Server, chat};
use crate::support::{Suite, call};

#[test]
fn scripted_turns_carry_the_history_and_have_their_own_checks() {
    let server = Server::start(|request| {
        let turn = &request.body["turn"];
        json!({"output": format!("answer {turn}"), "tool_calls": [call(&format!("tool{turn}"), json!({}))]}).into()
    });
    let cases = "\
- id: a
  turns:
    - user: one
      checks:
        - equals: answer 1
        - tool_not_called: tool2
    - user: two
      checks:
        - tool_order: {exact: [tool2]}
  checks:
    - equals: answer 2
    - tool_order: [tool1, tool2]
";
    let suite = Suite::new(&format!("agent: {{http: '{}'}}", server.url), cases);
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
        .says("cases/main.yaml:5");
}

/// A baseline of an agent that echoes a user who always says yes, and stops if the goal is to
/// agree.
fn recorded_with_a_simulated_user() -> (Suite, Server) {
    let user = Server::start(|request| {
        let prompt = request.body["messages"][0]["content"].as_str().unwrap();
        chat(&json!({"message": "yes", "done": prompt.ends_with("agree")}).to_string()).into()
    });
    let config = format!(
        "\
agent:
  command: cat
simulated_user: {}
",
        user.model("")
    );
    let cases = "\
- id: brief
  input: hi
  simulated_user: {goal: agree}
  checks:
    - equals: yes
- id: long
  simulated_user: {goal: chat, max_turns: 3}
  checks:
    - equals: yes
";
    let suite = Suite::new(&config, cases);
    suite.run("baseline record --trials 1").exits(0);
    (suite, user)
}

#[test]
fn a_simulated_user_who_says_yes_and_stops_is_still_answered() {
    let (suite, _user) = recorded_with_a_simulated_user();
    assert_eq!(
        suite
            .trials()
            .iter()
            .map(|trial| trial["transcript"]["turns"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [2, 3]
    );
}

#[test]
fn the_simulated_user_is_pinned_by_the_baseline() {
    let (suite, _user) = recorded_with_a_simulated_user();
    suite
        .edit("agent-eval.yaml", "model: m", "model: other")
        .run("run")
        .exits(3)
        .says("the simulated user is not the baseline's");
}

#[test]
fn a_worker_has_all_of_a_trials_turns_and_no_other_between_them() {
    let answer = r#"case $id in *.1) own=${id%.*};; esac; [ "$own" = "${id%.*}" ] && said=ok || said=lost; sleep 0.01; echo "{\"id\": \"$id\", \"output\": \"$said\"}""#;
    let cases = "\
- id: a
  turns: [one, two, three]
  checks:
    - not: {contains: lost}
";
    Suite::new("agent:\n  worker: sh w.sh", cases)
        .write("w.sh", super::worker(answer))
        .run("run --trials 24 -j 6")
        .exits(0);
}
