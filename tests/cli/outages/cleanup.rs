//! A run leaves no process and no half-written report behind.

use crate::support::{Suite, cases, is_running, signal, wait_until};

#[test]
fn no_agent_outlives_a_kill_of_the_run() {
    let suite = Suite::script(
        "env -i sleep 300 & echo $! >> pids; echo $$ >> pids; wait",
        "",
        &cases(1),
    );
    let mut child = suite
        .write("pids", "")
        .command("run --trials 2")
        .spawn()
        .unwrap();
    wait_until("both trials are under way", || {
        suite.read("pids").lines().count() == 4
    });
    signal(&child, "KILL");
    child.wait().unwrap();
    wait_until("no child is left", || {
        !suite.read("pids").lines().any(is_running)
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_left_its_group_ends_with_the_run() {
    let script = "setsid sh -c 'echo $$ > pid; exec sleep 300' > /dev/null 2>&1 & until [ -s pid ]; do sleep 0.01; done; echo ok";
    let suite = Suite::script(script, "", &cases(1));
    suite.run("run --trials 1").exits(0);
    wait_until("it has ended", || !is_running(&suite.read("pid")));
}

/// Runs a shell `command` in the suite's folder, with `BINARY` standing for the binary.
#[cfg(target_os = "linux")]
fn shell(suite: &Suite, command: &str) -> crate::support::Ran {
    let command = command.replace("BINARY", env!("CARGO_BIN_EXE_agent-eval"));
    std::process::Command::new("sh")
        .args(["-c", &command])
        .current_dir(suite.path(""))
        .output()
        .unwrap()
        .into()
}

#[test]
#[cfg(target_os = "linux")]
fn a_report_that_cannot_be_printed_is_not_green() {
    let suite = Suite::script("echo ok", "", &cases(1));
    shell(&suite, "BINARY run --json - > /dev/full")
        .exits(3)
        .says("cannot write to standard output");
}

#[test]
#[cfg(target_os = "linux")]
fn a_report_that_cannot_be_written_whole_is_not_green_and_is_not_left_behind() {
    let suite = Suite::script("echo ok", "", &cases(1));
    suite.run("run").exits(0);
    shell(
        &suite,
        "trap '' XFSZ; ulimit -f 16; exec BINARY report --html r.html",
    )
    .exits(3)
    .says("cannot write r.html");
    assert!(!suite.path("r.html").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_runs_memory_does_not_follow_the_size_of_its_workspaces() {
    let peak_kib = |megabytes: usize| -> u64 {
        let script = "grep VmHWM /proc/$PPID/status | tr -dc 0-9";
        let cases = "\
- id: a
  input: x
  checks:
    - regex: '[0-9]'
";
        let suite = Suite::script(script, "workspace: project", cases);
        for file in 0..megabytes {
            suite.write(&format!("project/{file}.txt"), "x".repeat(1 << 20));
        }
        suite.run("run --trials 4").exits(0);
        let peaks = suite
            .trials()
            .into_iter()
            .map(|trial| trial["transcript"]["output"].as_str().unwrap().parse());
        peaks.map(Result::unwrap).max().unwrap()
    };
    assert!(peak_kib(24) < peak_kib(1) + 16 * 1024);
}
