//! Nothing in a workspace leads back to its source.

use crate::support::Suite;

fn project(agent: &str, check: &str) -> Suite {
    let cases = format!("- id: a\n  input: x\n  workspace: repo\n  checks:\n    - {check}\n");
    Suite::script(agent, "trials: 1", &cases)
}

#[test]
fn a_commit_in_the_copy_of_a_worktree_stays_there() {
    let suite = project(
        "git -c user.name=a -c user.email=a@b commit --allow-empty -qm agent; git status -s; git log --format=%s",
        r#"equals: "agent\nsuite""#,
    );
    suite.commit();
    suite.git("worktree add -q -b mine repo");
    let before = suite.read(".git/refs/heads/mine");
    suite.run("run").exits(0);
    assert_eq!(suite.read(".git/refs/heads/mine"), before);
}

#[test]
fn a_virtual_environment_in_the_copy_names_the_copy() {
    let suite = project(
        "echo new > src/code",
        "tests: [sh, -c, 'grep new $(cat .venv/lib/python3/site-packages/a.pth)/code']",
    );
    suite
        .write("repo/src/code", "old")
        .write("repo/.venv/pyvenv.cfg", "");
    let source = suite.path("repo/src").canonicalize().unwrap();
    suite.write(
        "repo/.venv/lib/python3/site-packages/a.pth",
        source.to_str().unwrap(),
    );
    suite.run("run").exits(0);
}

#[test]
#[cfg(unix)]
fn a_package_linked_into_node_modules_is_the_one_that_the_agent_edits() {
    let suite = project(
        "echo new > lib/code",
        "tests: grep new node_modules/lib/code",
    );
    suite
        .write("repo/lib/code", "old")
        .write("repo/node_modules/other", "");
    std::os::unix::fs::symlink("../lib", suite.path("repo/node_modules/lib")).unwrap();
    suite.run("run").exits(0);
    assert_eq!(suite.read("repo/lib/code"), "old");
}
