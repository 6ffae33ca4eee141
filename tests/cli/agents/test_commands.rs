//! The `tests` check.

use crate::support::Suite;

const FIXES: &str = "echo 4 > sum";
const HIDDEN: &str = "tests: {run: sh tests/run.sh, files: hidden}";

/// A project whose `sum` is wrong, and hidden tests that know it.
fn project(agent: &str, checks: &[&str]) -> Suite {
    let checks: String = checks
        .iter()
        .map(|check| format!("    - {check}\n"))
        .collect();
    let cases = format!("- id: a\n  input: x\n  workspace: repo\n  checks:\n{checks}");
    let suite = Suite::script(agent, "trials: 1", &cases);
    suite.write("repo/sum", "5\n").write(
        "hidden/tests/run.sh",
        "touch litter; grep -q 4 sum || { seq 5000; echo the sum is wrong; exit 2; }",
    );
    suite
}

#[test]
fn any_exit_but_0_fails_and_the_end_of_the_output_is_shown() {
    project(FIXES, &[HIDDEN]).run("run").exits(0);
    project("true", &[HIDDEN])
        .run("run")
        .exits(1)
        .says("exit 2")
        .says("│ the sum is wrong");
}

#[test]
fn a_secret_in_the_output_is_hidden() {
    let suite = project("true", &["tests: [sh, -c, 'echo $MY_API_KEY; false']"])
        .with("MY_API_KEY", "hunter2hunter2");
    suite.run("run").exits(1).says("output").lacks("hunter2");
    assert!(!suite.trials()[0].to_string().contains("hunter2"));
}

#[test]
fn running_out_of_time_fails_with_or_without_not() {
    let slow = "tests: {run: [sh, -c, 'echo began; sleep 30'], time: 300ms}";
    for check in [slow.to_owned(), format!("not: {{{slow}}}")] {
        project("true", &[&check])
            .run("run")
            .exits(1)
            .says("ran out of time");
    }
}

#[test]
fn hidden_files_inside_the_source_are_not_in_the_agents_copy() {
    let suite = project(
        "find -L . -type f; echo 4 > sum",
        &[
            "tests: {run: sh run.sh, files: repo/secret/}",
            "equals: ./sum",
        ],
    );
    suite
        .write("repo/secret/run.sh", "grep -q 4 sum")
        .write("repo/.git/objects/old", "grep -q 4 sum");
    std::os::unix::fs::symlink("secret", suite.path("repo/alias")).unwrap();
    suite.run("run").exits(0);
}

#[test]
fn nothing_that_the_agent_plants_diverts_the_hidden_files() {
    let plants = [
        "ln -s $OUTSIDE tests",
        "mkdir tests; ln -s $OUTSIDE/run.sh tests/run.sh",
        "mkdir tests; ln $OUTSIDE/run.sh tests/run.sh",
        "mkdir -p tests/run.sh/inner; mkfifo pipe",
        "echo x > tests",
        "mkdir tests; echo true > tests/run.sh; chmod a-w tests/run.sh tests .",
    ];
    for plant in plants {
        let suite = project(plant, &[HIDDEN]);
        let outside = suite.write("outside/run.sh", "true").path("outside");
        let suite = suite.with("OUTSIDE", outside.to_str().unwrap());
        suite.run("run").exits(1).says("the sum is wrong");
        assert_eq!(suite.read("outside/run.sh"), "true", "{plant}");
    }
}

#[test]
fn a_workspace_that_was_swapped_for_a_link_is_not_tested() {
    let swap = "cd /; rm -r $AGENT_EVAL_WORKSPACE; ln -s $OUTSIDE $AGENT_EVAL_WORKSPACE";
    let suite = project(swap, &[HIDDEN]);
    let outside = suite.write("outside/sum", "4").path("outside");
    let suite = suite.with("OUTSIDE", outside.to_str().unwrap());
    suite.run("run").exits(3).says("removed or replaced");
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 1);
}

#[test]
fn every_other_check_sees_the_workspace_as_the_agent_left_it() {
    let suite = project(
        "echo 4 > sum; pwd > place",
        &[
            "script: [sh, -c, 'test ! -e tests -a ! -e litter && touch scribble']",
            HIDDEN,
            "tests: [sh, -c, 'test ! -e tests -a ! -e litter -a ! -e scribble']",
            "tests: [sh, -c, 'test $(pwd) = $(cat place)']",
            "file: {path: tests/run.sh, absent: true}",
        ],
    );
    suite.run("run").exits(0);
    let diff = suite.trials()[0]["transcript"]["diff"].to_string();
    assert!(diff.contains("+4") && !diff.contains("run.sh") && !diff.contains("litter"));
}

#[test]
fn two_checks_with_one_command_each_use_their_own_files() {
    let other = "tests: {run: sh tests/run.sh, files: other}";
    let both = project(FIXES, &[HIDDEN, other]);
    both.write("other/tests/run.sh", "false")
        .run("run")
        .exits(1);
    let either = project(FIXES, &[&format!("any_of: [{other}, {HIDDEN}]")]);
    either
        .write("other/tests/run.sh", "false")
        .run("run")
        .exits(0);
}

#[test]
fn not_needs_tests_that_ran_and_failed() {
    let check = ["not: {tests: sh repro.sh}"];
    for (agent, code) in [
        ("echo false > repro.sh", 0),
        ("echo true > repro.sh", 1),
        ("echo no-such-runner > repro.sh", 3),
        ("true", 3),
    ] {
        project(agent, &check).run("run").exits(code);
    }
}

#[test]
fn the_agent_cannot_stand_in_for_a_script_that_only_the_suite_has() {
    project("echo true > check.sh", &["tests: sh check.sh"])
        .write("check.sh", "false")
        .run("run")
        .exits(1);
}

#[test]
fn a_runner_may_be_one_that_the_setup_installs() {
    let suite = project(FIXES, &["tests: bin/runner"]);
    suite
        .edit(
            "cases/main.yaml",
            "workspace: repo",
            "workspace: {from: repo, setup: sh install.sh}",
        )
        .write(
            "install.sh",
            "mkdir bin; printf '#!/bin/sh\\ngrep -q 4 sum' > bin/runner; chmod +x bin/runner",
        );
    suite.run("run").exits(0);
    suite.write("agent.sh", "rm -r bin").run("run").exits(1);
}

#[test]
fn what_cannot_work_is_refused_before_any_trial() {
    for (check, why) in [
        ("tests: no-such-runner -q", "cannot find a program"),
        ("tests: ./run.sh", "cannot find a program"),
        ("tests: {run: tests/run.sh, files: hidden}", "executable"),
        (
            "tests: {run: 'true', files: hiden}",
            "cannot read the folder",
        ),
        ("tests: {run: 'true', files: repo}", "a folder of their own"),
        ("tests: {files: hidden}", "`run` is missing"),
    ] {
        let suite = project(FIXES, &[check]);
        for verb in ["validate", "run"] {
            suite.run(verb).exits(2).says(why).says("cases/main.yaml:5");
        }
        assert!(suite.runs().is_empty());
    }
    project(FIXES, &[HIDDEN])
        .edit("cases/main.yaml", "  workspace: repo\n", "")
        .run("run")
        .exits(2)
        .says("no workspace");
}

#[test]
fn regrade_keeps_a_result_only_while_the_tests_are_the_same() {
    let suite = project(FIXES, &[HIDDEN]);
    suite.run("run").exits(0);
    suite.run("regrade").exits(0);
    suite
        .write("hidden/tests/.more", "x")
        .run("regrade")
        .exits(3)
        .says("run the agent again");

    let failed = project("true", &[HIDDEN]);
    failed.run("run").exits(1);
    failed.run("regrade").exits(1);
}

#[test]
fn a_run_in_which_no_test_passed_fails() {
    project("true", &["tests: echo 2 skipped in 0.01s"])
        .run("run")
        .exits(1)
        .says("no test passed");
}

#[test]
fn hidden_tests_run_without_the_agents_settings_for_the_runner() {
    let suite = project(
        "mkdir tests; touch tests/conftest.py",
        &[HIDDEN, "file: {path: tests/conftest.py, exists: true}"],
    );
    suite.write("hidden/tests/run.sh", "test -f tests/conftest.py");
    suite
        .run("run")
        .exits(1)
        .says("settings in tests/conftest.py");
}
