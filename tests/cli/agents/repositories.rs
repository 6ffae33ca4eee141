//! Workspaces from git.

use crate::support::{Suite, case};

/// Prints all that can be read from the repository.
const SEARCHES: &str = "cat sum; git status --short; git remote; git reflog --all; git tag
git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'; grep -rl upstream .git
git -c user.name=a -c user.email=a@example.com commit -qm mine --allow-empty";

const CASES: &str = "
- id: a
  input: x
  workspace: {git: upstream, ref: bug}
  checks:
    - starts_with: broken
    - not: {contains_any: [mended, upstream, .git/]}
    - contains: earlier
";

fn commit(suite: &Suite, message: &str) {
    suite.git("-C upstream add -A");
    suite.git(&format!("-C upstream commit -qm {message}"));
}

/// A repository whose tag `bug` lies between an earlier commit and the fix.
fn with_a_repository() -> Suite {
    let suite = Suite::script(SEARCHES, "trials: 2", CASES);
    suite.write("upstream/sum", "earlier\n");
    suite.git("init -q -b main upstream");
    commit(&suite, "first");
    commit(suite.write("upstream/sum", "broken\n"), "second");
    suite.git("-C upstream tag -a bug -m bug");
    commit(suite.write("upstream/sum", "mended\n"), "mended");
    suite.git("-C upstream gc -q");
    suite
}

fn files_of(suite: &Suite) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    walkdir::WalkDir::new(suite.path("upstream"))
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(|entry| {
            (
                entry.path().into(),
                std::fs::read(entry.path()).unwrap_or_default(),
            )
        })
        .collect()
}

#[test]
fn the_copy_has_the_commit_and_its_past_and_nothing_later() {
    let suite = with_a_repository();
    suite.run("run").exits(0);
    // A bundle is read as a server is, and holds every commit.
    suite.git("-C upstream bundle create -q ../upstream.bundle --all");
    suite
        .edit("cases/main.yaml", "git: upstream", "git: upstream.bundle")
        .run("run")
        .exits(0);
}

#[test]
fn the_users_repository_is_untouched_even_from_a_git_hook() {
    let suite = with_a_repository();
    suite.write("upstream/sum", "mended, and not committed");
    let before = files_of(&suite);
    let own = suite.path("upstream/.git");
    let suite = suite
        .with("GIT_DIR", own.to_str().unwrap())
        .with("GIT_INDEX_FILE", own.join("index").to_str().unwrap());
    suite.run("run").exits(0);
    assert!(files_of(&suite) == before);
}

#[test]
fn it_is_fetched_once_however_many_trials_there_are() {
    let suite = with_a_repository();
    let trace = suite.path("trace");
    let suite = suite.with("GIT_TRACE", trace.to_str().unwrap());
    suite.run("run --trials 5").exits(0);
    assert_eq!(
        suite.read("trace").matches("built-in: git fetch").count(),
        1
    );
}

#[test]
fn the_case_is_edited_when_its_commit_changes_and_only_then() {
    let suite = with_a_repository();
    suite.run("baseline record --trials 2").exits(0);
    commit(suite.write("upstream/more", "x"), "more");
    suite.edit("cases/main.yaml", "ref: bug", "ref: main~2");
    assert_eq!(case(&suite.json("run", 0), "a")["change"], "same");
    commit(suite.write("upstream/more", "y"), "more");
    assert_eq!(case(&suite.json("run", 3), "a")["change"], "edited");
}

#[test]
fn hidden_tests_that_are_committed_are_in_neither_the_files_nor_the_history() {
    let suite = with_a_repository();
    suite.write("upstream/hidden/run.sh", "true # the answer");
    commit(&suite, "tests");
    let cases = "
- id: a
  input: x
  workspace: {git: upstream}
  checks:
    - starts_with: mended
    - not: {contains_any: [the answer, run.sh]}
    - tests: {run: sh run.sh, files: upstream/hidden}
";
    suite.write("cases/main.yaml", cases).run("run").exits(0);
}

#[test]
fn a_bad_repository_or_ref_is_refused_before_any_trial() {
    let unknown = "1".repeat(40);
    let suite = with_a_repository();
    suite.write("upstream/inner/file", "");
    suite.git("-C upstream bundle create -q ../all.bundle --all");
    for (source, why) in [
        ("git: nowhere", "no such folder"),
        ("git: cases", "cannot read this git repository"),
        ("git: upstream/inner", "only a folder inside"),
        ("git: upstream, ref: bgu", "no commit `bgu`"),
        (
            &format!("git: all.bundle, ref: '{unknown}'"),
            "cannot fetch",
        ),
        ("git: upstream, ref: --all", "as an option does"),
        ("git: '--upload-pack=touch x:y'", "as an option does"),
        ("git: upstream, from: cases", "cannot stand together"),
        ("from: upstream, ref: bug", "without `git`"),
    ] {
        suite
            .write(
                "cases/main.yaml",
                CASES.replace("git: upstream, ref: bug", source),
            )
            .run("run")
            .exits(2)
            .says(why)
            .says("cases/main.yaml:4");
    }
    assert!(suite.runs().is_empty());
}
