//! `init` for an agent that already exists.

use serde_json::json;

use crate::support::Suite;
use crate::support::server::Server;

fn names(suite: &Suite) -> Vec<String> {
    let root = suite.path("");
    let entries = walkdir::WalkDir::new(&root)
        .min_depth(1)
        .sort_by_file_name();
    entries
        .into_iter()
        .flatten()
        .map(|entry| {
            entry
                .path()
                .strip_prefix(&root)
                .unwrap()
                .display()
                .to_string()
        })
        .collect()
}

#[test]
fn a_command_gets_a_config_and_one_case_that_pass_at_once() {
    let suite = Suite::empty();
    suite
        .run("init --command cat")
        .exits(0)
        .says("real tools run")
        .says("Next: agent-eval run");
    assert_eq!(
        names(&suite),
        ["agent-eval.yaml", "cases", "cases/first.yaml"]
    );
    suite.run("run").exits(0).lacks("warning");
}

#[test]
fn an_agent_that_says_nothing_fails_the_first_case() {
    let suite = Suite::empty();
    suite.run("init --command true").exits(0);
    suite.run("run").exits(1);
}

#[test]
fn a_command_runs_as_it_was_typed() {
    for (command, answer) in [
        (r#"echo 'a: #b' "{c}" '${HOME}'"#, "a: #b {c} ${HOME}"),
        ("echo a | tr a b", "b"),
    ] {
        let suite = Suite::empty();
        let word = shlex::try_quote(command).unwrap();
        suite.run(&format!("init --command {word}")).exits(0);
        suite.run("run").exits(0);
        assert_eq!(suite.trials()[0]["transcript"]["output"], answer);
    }
}

#[test]
fn an_endpoint_passes_whatever_it_calls_its_fields() {
    let endpoint = Server::start(|request| json!({"reply": request.body["message"]}).into());
    let suite = Suite::empty();
    suite
        .run(&format!("init --http {}/chat", endpoint.url))
        .exits(0);
    suite.run("run").exits(0).lacks("warning");
    suite.run("show answers").says(r#"{"reply":"Hello!"#);
}

#[test]
fn the_next_step_in_the_comments_is_valid() {
    let suite = Suite::empty();
    suite.run("init --command cat").exits(0);
    suite
        .edit("agent-eval.yaml", "# observe:", "observe:")
        .edit("agent-eval.yaml", "# tools:", "tools:")
        .edit("agent-eval.yaml", "\n#   ", "\n  ")
        .edit("cases/first.yaml", "# - ", "- ");
    suite.run("validate").exits(0).lacks("warning");
}

#[test]
fn a_suite_in_a_folder_of_its_own_still_finds_the_agent() {
    let suite = Suite::empty();
    suite
        .write("agent.sh", "echo hello")
        .run("init evals/smoke --command 'sh agent.sh'")
        .exits(0)
        .says("cd evals/smoke && agent-eval run");
    suite.run("run --config evals/smoke").exits(0);
}

#[test]
fn nothing_is_overwritten() {
    for taken in ["agent-eval.yaml", "agent-eval.yml", "cases/first.yaml"] {
        let suite = Suite::empty();
        let before = names(suite.write(taken, "mine"));
        suite
            .run("init --command cat")
            .exits(2)
            .says("already exists");
        assert_eq!((names(&suite), suite.read(taken)), (before, "mine".into()));
    }
}

#[test]
fn an_agent_that_cannot_be_found_leaves_nothing_behind() {
    for options in [
        "--python agent.py:run",
        "--node agent.mjs:run",
        "evals --command 'sh agent.sh'",
        "--command ''",
        "--http nowhere",
        "--command cat --http http://localhost",
    ] {
        let suite = Suite::empty();
        suite.run(&format!("init {options}")).exits(2);
        assert_eq!(names(&suite), [""; 0], "{options}");
    }
}
