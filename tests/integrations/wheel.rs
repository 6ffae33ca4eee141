//! The install that needs no Rust.

use std::process::Command;

use crate::program;
use crate::support::{Ran, Suite};

/// With nothing on the PATH but the virtual environment.
fn installed(project: &Suite, arguments: &[&str]) -> Ran {
    Command::new(project.path("venv/bin/agent-eval"))
        .args(arguments)
        .current_dir(project.path(""))
        .env_clear()
        .env("PATH", project.path("venv/bin"))
        .output()
        .unwrap()
        .into()
}

#[test]
#[ignore = "needs Python, and the wheel that AGENT_EVAL_WHEEL names"]
fn the_wheel_installs_in_a_fresh_environment_and_runs_there() {
    let wheel = std::env::var("AGENT_EVAL_WHEEL")
        .expect("AGENT_EVAL_WHEEL is the path of what `maturin build` made");
    let project = Suite::empty();
    program(&project, &["python3", "-m", "venv", "venv"]).exits(0);
    let pip = project.path("venv/bin/pip");
    program(
        &project,
        &[pip.to_str().unwrap(), "install", "--no-index", &wheel],
    )
    .exits(0);

    installed(&project, &["--version"]).says(env!("CARGO_PKG_VERSION"));
    installed(&project, &["init", "example"]).exits(0);
    installed(&project, &["run", "--config", "example"]).exits(0);
    installed(&project, &["run", "--config", "example", "--agent", "v2"])
        .exits(1)
        .says("refund-too-late");

    project.write("agent.py", "def run(text): return 'Hi'");
    installed(&project, &["init", "--python", "agent.py:run"]).exits(0);
    installed(&project, &["run"]).exits(0);
}
