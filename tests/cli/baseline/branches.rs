//! `--against` and merges, between real branches.

use super::life::branched;
use super::stored;
use crate::support::{Ran, Suite, cases, repository};

const CASES: &str = "cases/main.yaml";
const BASELINE: &str = "baselines/default.json";

fn commit(suite: &Suite) {
    suite.git("add -A");
    suite.git("commit -qm change");
}

fn add_and_record(suite: &Suite, id: &str) {
    let case = format!("id: {id}\ninput: {id}\nchecks: [contains: ok]\n");
    suite.write(&format!("cases/{id}.yaml"), case);
    suite.run("baseline record --missing").exits(0);
    commit(suite);
}

#[test]
fn a_branch_that_is_only_behind_is_green() {
    let suite = branched("", &cases(2));
    suite.git("checkout -q main");
    add_and_record(&suite, "gained");
    suite.git("checkout -q change");
    suite.run("run --against main").exits(0).lacks("gained");
}

#[test]
fn a_shallow_clone_is_told_the_fix_which_the_action_applies() {
    let suite = branched("", &cases(2));
    add_and_record(&suite, "new");
    let origin = suite.path("").display().to_string();
    let clone = Suite::empty();
    clone.git(&format!(
        "clone -q --depth 1 --no-single-branch file://{origin} ."
    ));
    clone
        .run("run --against origin/main")
        .exits(2)
        .says("git fetch --unshallow");

    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_agent-eval"));
    let folder = binary.parent().unwrap().display();
    let mut action = std::process::Command::new("bash");
    action
        .arg(repository("action/gate.sh"))
        .current_dir(clone.path(""));
    action.env(
        "PATH",
        format!("{folder}:{}", std::env::var("PATH").unwrap()),
    );
    action.envs([("CONFIG", "."), ("AGAINST", "main"), ("ARGUMENTS", "")]);
    action.envs([("FAILURE", "kept"), ("GITHUB_OUTPUT", "output")]);
    Ran::from(action.output().unwrap()).exits(0);
}

#[test]
fn a_renamed_config_is_still_held() {
    for name in ["agent-eval.yml", "gate.yaml"] {
        let suite = branched("", &cases(3));
        suite.git(&format!("mv agent-eval.yaml {name}"));
        suite.write(CASES, cases(2));
        let command = format!("run --against main --config {name}");
        suite.run(&command).exits(1).says("c2 was removed");
    }
}

#[test]
fn a_moved_folder_is_still_held() {
    let suite = branched("", &cases(3));
    suite.write(CASES, cases(2)).write("evals/README", "");
    suite.git("mv agent-eval.yaml agent.sh broken cases baselines evals");
    suite
        .run("run --against main --config evals")
        .exits(1)
        .says("c2 was removed");
    commit(&suite);
    suite.git("mv evals checks");
    suite.write("checks/cases/main.yaml", cases(1));
    suite
        .run("run --against HEAD --config checks")
        .exits(1)
        .says("c1 was removed");
    commit(&suite);
    suite
        .run("run --against HEAD --config checks")
        .exits(1)
        .says("c1 was removed");
}

#[test]
fn a_lost_tag_heads_the_report() {
    let suite = branched("", &cases(3).replace("input", "tags: [ci], input"));
    suite.edit(CASES, "c1, tags: [ci]", "c1");
    let ran = suite.run("run --against main --tag ci").exits(0);
    assert!(ran.stdout.starts_with("   REVIEW  c1 lost the tag ci"));
}

#[test]
fn a_deleted_calibration_heads_the_report() {
    let suite = Suite::copy_of("tests/formats/v1");
    suite.commit();
    suite.remove("baselines/calibrations");
    let ran = suite.run("run --against main");
    assert!(
        ran.stdout
            .starts_with("   REVIEW  the calibration baselines/")
    );
}

#[test]
fn branches_that_each_add_a_case_in_one_place_merge() {
    for [ours, theirs] in [["y", "z"], ["a", "b"]] {
        let suite = branched("baseline: {transcripts: true}", &cases(2));
        add_and_record(&suite, ours);
        suite.git("checkout -q main");
        add_and_record(&suite, theirs);
        suite.git("merge -q --no-edit change");
        assert_eq!(stored(&suite)["cases"].as_object().unwrap().len(), 4);
        suite.remove(".agent-eval");
        suite
            .run("baseline regrade")
            .exits(0)
            .says("4 cases, 40 trials");
    }
}

#[test]
fn neighbours_merge_even_where_attributes_are_not_read() {
    let suite = branched("", &cases(3));
    suite.write(".git/info/attributes", "* merge=text\n");
    suite.run("baseline record c1").exits(0);
    commit(&suite);
    suite.git("checkout -q main");
    suite.run("baseline record c2").exits(0);
    commit(&suite);
    suite.git("merge -q --no-edit change");
    assert_eq!(stored(&suite)["cases"]["c2"]["trials"], 10);
}

#[test]
fn of_two_lines_for_one_case_the_newer_counts() {
    for [into, from] in [["main", "change"], ["change", "main"]] {
        let suite = branched("baseline: {transcripts: true}", &cases(2));
        suite.run("baseline record --trials 11").exits(0);
        commit(&suite);
        suite.git("checkout -q main");
        suite.run("baseline record --trials 12").exits(0);
        commit(&suite);
        suite.git(&format!("checkout -q {into}"));
        suite.git(&format!("merge -q --no-edit {from}"));
        assert!(suite.read(BASELINE).contains("\"trials\":11"));
        suite.remove(".agent-eval");
        suite
            .run("run")
            .exits(0)
            .says("was 12/12")
            .lacks("was 11/11");
        suite.run("baseline regrade").exits(0);
        assert_eq!(stored(&suite)["cases"]["c1"]["trials"], 12);
    }
}
