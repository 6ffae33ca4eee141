//! Hidden tests under real runners, and the suites that `init` writes for real functions.

use crate::program;
use crate::support::{Suite, docs};

/// The manual's case, with `agent` as a shell script.
fn calculator(agent: &str) -> Suite {
    let blocks = docs::blocks("docs/coding.md");
    let cases = blocks
        .iter()
        .find(|block| block.file() == Some("cases/tests.yaml"));
    let suite = Suite::script(agent, "trials: 1", &cases.unwrap().text);
    suite
        .write("repo/calc.py", "def add(a, b):\n    return a - b\n")
        .write(
            "hidden/test_calc.py",
            "from calc import add\n\ndef test_add():\n    assert add(2, 2) == 4\n",
        );
    suite
}

#[test]
#[ignore = "needs Python with pytest"]
fn pytest_passes_a_fix_and_fails_all_else() {
    calculator("echo 'def add(a, b): return a + b' > calc.py")
        .run("run")
        .exits(0);
    for (agent, why) in [
        ("true", "assert 0 == 4"),
        ("echo 'def add(' > calc.py", "SyntaxError"),
        (
            "echo 'def test_add(): pass' > test_calc.py",
            "assert 0 == 4",
        ),
    ] {
        calculator(agent).run("run").exits(1).says(why);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_python_without_the_runner_is_refused_before_any_trial() {
    let suite = calculator("true");
    program(&suite, &["python3", "-m", "venv", "--without-pip", "bare"]).exits(0);
    suite
        .edit("cases/main.yaml", "pytest -q", "bare/bin/python -m pytest")
        .run("run")
        .exits(2)
        .says("pytest is not installed");
}

#[test]
#[ignore = "needs Python and Node"]
fn init_gives_a_function_a_suite_that_passes() {
    for (option, file, code) in [
        ("--python", "agent.py", "def run(text): return 'Hi'"),
        ("--node", "agent.mjs", "export const run = () => 'Hi';"),
    ] {
        for folder in [".", "evals"] {
            let suite = Suite::empty();
            suite
                .write(file, code)
                .run(&format!("init {folder} {option} {file}:run"))
                .exits(0);
            suite
                .run(&format!("run --config {folder}"))
                .exits(0)
                .lacks("warning");
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn tests_import_the_copy_of_a_project_that_is_installed_outside_it() {
    let suite = calculator("echo 'fixed = 1' > src/lib.py");
    program(&suite, &["python3", "-m", "venv", "--without-pip", "env"]).exits(0);
    suite.write("repo/src/lib.py", "");
    let install = "import os, site; print(os.path.abspath('repo/src'), file=open(site.getsitepackages()[0] + '/lib.pth', 'w'))";
    program(&suite, &["env/bin/python", "-c", install]).exits(0);
    suite
        .edit(
            "cases/main.yaml",
            "pytest -q",
            "env/bin/python -c 'from lib import fixed'",
        )
        .run("run")
        .exits(0);
}
