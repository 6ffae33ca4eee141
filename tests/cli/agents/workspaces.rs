//! Agents that work on files.

use crate::support::Suite;
use crate::support::server::{Server, verdict};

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

/// `check` is a case's one check, in a workspace from `site`.
fn checked_by(agent: &str, check: &str) -> Suite {
    let cases = format!("- id: a\n  input: x\n  workspace: site\n  checks:\n    - {check}\n");
    let suite = Suite::script(agent, "", &cases);
    suite.write("site/notes.txt", "old\n");
    suite
}

#[test]
fn the_agent_cannot_stand_in_for_the_suites_script() {
    for command in ["sh tests/check.sh", "env A=1 sh -eu tests/check.sh"] {
        checked_by(
            "mkdir tests; echo 'exit 0' > tests/check.sh",
            &format!("script: {command}"),
        )
        .write("tests/check.sh", "echo the suites own; exit 1")
        .run("run --trials 1")
        .exits(1)
        .says("the suites own");
    }
}

#[test]
fn a_scripts_other_words_are_the_workspaces() {
    let suite = checked_by("true", "script: grep -q Install README.md");
    suite.write("README.md", "Install");
    suite.run("run --trials 1").exits(3).says("README.md");
    suite
        .write("README.md", "other")
        .write("agent.sh", "echo Install > README.md")
        .run("run --trials 1")
        .exits(0);
}

#[test]
fn a_script_that_is_not_in_the_suite_is_refused_before_any_trial() {
    let suite = checked_by("true", "script: sh check.sh");
    suite
        .write("site/check.sh", "true")
        .run("run")
        .exits(2)
        .says("there is no file check.sh")
        .says("use `tests`");
    assert!(suite.runs().is_empty());
}

#[test]
fn an_agent_whose_script_is_missing_is_refused_before_any_trial() {
    for kind in ["command", "worker"] {
        let config = format!("agent:\n  {kind}: sh -e agnet.sh\n");
        Suite::new(&config, &crate::support::cases(1))
            .run("run")
            .exits(2)
            .says("there is no file agnet.sh")
            .says("agent-eval.yaml:2");
    }
}

#[test]
fn a_setup_reads_the_suites_files_and_the_agent_cannot_replace_the_teardown() {
    let cases = "
- id: a
  input: x
  workspace:
    setup: cp seed.txt copy.txt
    teardown: sh down.sh
  checks:
    - file: {path: copy.txt, equals: seed}
";
    Suite::script("echo 'exit 1' > down.sh", "", cases)
        .write("seed.txt", "seed")
        .write("down.sh", "true")
        .run("run --trials 1")
        .exits(0);
}

#[test]
fn the_suites_programs_are_told_of_the_trial_and_the_agent_is_not_told_of_the_suite() {
    let cases = "
- id: a
  input: x
  workspace:
    setup: sh note.sh setup
    teardown: sh note.sh teardown
  checks:
    - equals: unset
    - script: sh note.sh script
    - tests: sh note.sh tests
";
    let suite = Suite::script("echo ${AGENT_EVAL_SUITE:-unset}", "", cases);
    suite
        .write(
            "note.sh",
            r#"echo $1 $AGENT_EVAL_CASE $AGENT_EVAL_TRIAL >> "$AGENT_EVAL_SUITE/told""#,
        )
        .run("run --trials 1")
        .exits(0);
    assert_eq!(
        suite.read("told"),
        "setup a 1\ntests a 1\nscript a 1\nteardown a 1\n"
    );
}

/// With a temporary folder of its own, `tmp`.
fn apart(suite: Suite) -> Suite {
    let folder = suite.path("tmp");
    std::fs::create_dir(&folder).unwrap();
    suite.with("TMPDIR", folder.to_str().unwrap())
}

fn left_behind(suite: &Suite) -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(suite.path("tmp")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn keep_leaves_the_workspaces_of_failed_trials_as_the_agent_left_them() {
    let suite = apart(checked_by(
        "echo $AGENT_EVAL_TRIAL > trial",
        "tests: [sh, -c, 'touch litter; grep -q 1 trial']",
    ));
    suite.run("run --trials 2").lacks("Kept");
    assert!(left_behind(&suite).is_empty());
    let ran = suite.run("run --trials 2 --keep");
    let [kept] = &left_behind(&suite)[..] else {
        panic!("{}", ran.all());
    };
    assert_eq!(std::fs::read_to_string(kept.join("trial")).unwrap(), "2\n");
    assert!(!kept.join("litter").exists());
    ran.says(&format!("{}  a, trial 2", kept.display()));
    suite.run("show a").says(kept.to_str().unwrap());
}

#[test]
fn keep_waits_for_the_judge() {
    let judge =
        Server::start(|request| verdict(request.body.to_string().contains("trial-1")).into());
    let cases = "
- id: a
  input: x
  workspace: {}
  rubric: {good: Is it good?}
";
    let config = format!("judge:\n  {}\n", judge.model(""));
    let suite = apart(Suite::script(
        "echo trial-$AGENT_EVAL_TRIAL",
        &config,
        cases,
    ));
    suite
        .run("run --trials 2 --keep")
        .says("a, trial 2")
        .lacks("a, trial 1");
    assert_eq!(left_behind(&suite).len(), 1);
}

#[test]
fn an_agents_script_may_be_in_its_workspace() {
    let config = "agent:\n  command: sh run.sh\nworkspace: site\n";
    let suite = Suite::new(config, &crate::support::cases(1));
    suite.write("site/run.sh", "echo ok");
    suite.run("run --trials 1").exits(0);
}
