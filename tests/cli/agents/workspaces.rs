//! Agents that work on files.

use crate::support::Suite;

const CASES: &str = r#"
- id: a
  input: x
  workspace:
    from: site
    setup: sh setup.sh
    teardown: sh teardown.sh
  checks:
    - file: {path: notes.txt, equals: "old\nnew\n"}
    - file: {path: keep.txt, unchanged: true}
    - file: {path: junk, absent: true}
    - file: {path: out.json, json_path: {path: $.n, equals: 1}}
    - script: test -f made
"#;

/// An agent that leaves what `CASES` wants. The teardown lists each workspace in `closed`.
fn with_a_workspace() -> Suite {
    let suite = Suite::script(
        "echo new >> notes.txt; rm junk; echo '{\"n\": 1}' > out.json",
        "",
        CASES,
    );
    suite
        .write("site/notes.txt", "old\n")
        .write("site/keep.txt", "k")
        .write("site/junk", "j")
        .write("setup.sh", "touch made");
    suite.write(
        "teardown.sh",
        format!("pwd >> {}", suite.path("closed").display()),
    );
    suite
}

#[test]
fn each_trial_gets_a_fresh_workspace_and_is_graded_on_what_it_left() {
    let suite = with_a_workspace();
    suite.run("run").exits(0);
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
}

#[test]
fn a_changed_file_fails_and_a_link_out_of_the_workspace_is_not_followed() {
    let suite = with_a_workspace();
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
}

#[test]
fn a_failed_setup_is_an_error_and_says_why() {
    with_a_workspace()
        .write("setup.sh", "echo no database >&2; exit 1")
        .run("run --trials 1")
        .exits(3)
        .says("no database");
}
