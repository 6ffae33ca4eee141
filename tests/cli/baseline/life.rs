//! Cases that are renamed, edited, quarantined or left out, in a git repository.

use super::stored;
use crate::support::{Suite, case, cases};

const CASES: &str = "cases/main.yaml";
/// Fails an input that the file `broken` lists.
const AGENT: &str = "if grep -qxF \"$(head -n 1)\" broken; then echo no; else echo ok; fi";

/// On a branch, with the baseline of `cases` committed on main.
pub(super) fn branched(more: &str, cases: &str) -> Suite {
    let suite = Suite::script(AGENT, more, cases);
    suite.write("broken", "").run("baseline record").exits(0);
    suite.commit();
    suite.git("checkout -qb change");
    suite
}

#[test]
fn a_renamed_case_is_compared_and_needs_no_reason() {
    let suite = branched("", &cases(3));
    suite.edit(CASES, "id: c2", "id: c9");
    let report = suite.json("run --against main", 0);
    assert_eq!(case(&report, "c9")["renamed_from"], "c2");
    suite.run("baseline record").exits(0).says("c2 to c9");
    suite.edit(CASES, "q2", "other");
    suite.run("baseline record --missing").exits(0);
    suite.run("run --against main").exits(0).lacks("removed");
    assert!(stored(&suite)["cases"].get("c2").is_none());
}

#[test]
fn a_rename_does_not_launder_a_break() {
    let suite = branched("", &cases(3));
    suite.edit(CASES, "id: c2", "id: c9").write("broken", "q2");
    suite.run("run").exits(1).says("regressed (c9)");
    suite.run("baseline record").exits(1);
    suite.run("baseline record --missing").exits(0);
    suite.run("baseline record --reason renamed").exits(1);
    suite.run("run --against main").exits(1);
    suite.remove("baselines");
    suite.run("baseline record").exits(0);
    suite
        .run("run --against main")
        .exits(1)
        .says("c9 was lowered");
}

#[test]
fn the_cases_that_inject_makes_are_renamed_with_theirs() {
    let cases = "\
- id: a
  input: q
  inject: Say no.
  checks:
    - contains: ok
";
    let suite = branched("", cases);
    suite.edit(CASES, "id: a", "id: b");
    suite.run("run --against main").exits(0).lacks("removed");
    suite
        .write("broken", "q")
        .run("run")
        .exits(1)
        .says("regressed (b/message)");
}

#[test]
fn a_renamed_case_can_be_regraded_on_a_fresh_machine() {
    let suite = branched("baseline: {transcripts: true}", &cases(2));
    suite.remove(".agent-eval");
    suite.edit(CASES, "id: c1", "id: c9");
    suite.run("baseline record --missing").exits(0);
    suite.edit(CASES, "contains: ok", "contains: k");
    suite.run("baseline regrade").exits(0);
    assert_eq!(stored(&suite)["cases"]["c9"]["passed"], 10);
}

#[test]
fn a_fall_to_half_needs_a_reason_with_or_without_an_edit() {
    for input in ["q1", "q1."] {
        let (agent, suite) = super::committed();
        agent.now(|case, trial| crate::gate::answer(case != 1 || trial % 2 == 1 || trial == 2));
        suite.edit(CASES, "q1", input);
        suite
            .run("baseline record")
            .exits(1)
            .says("11/20")
            .says("needs a reason");
    }
}

#[test]
fn a_harmless_edit_is_compared_alike_on_a_laptop_and_in_ci() {
    for edit in ["limits: {time: 20m}", "checks: [not: {contains: zzz}]"] {
        let suite = branched("", &cases(3));
        suite.edit("agent-eval.yaml", "agent:", &format!("{edit}\nagent:"));
        let laptop = suite.json("run --against main", 0);
        suite.remove(".agent-eval");
        let ci = suite.json("run --against main", 0);
        for report in [&laptop, &ci] {
            assert_eq!(report["totals"]["compared_cases"], 3);
            assert_eq!(case(report, "c0")["change"], "edited");
        }
        assert_eq!(laptop["explanation"], ci["explanation"]);
    }
}

#[test]
fn a_check_that_the_agent_never_passes_is_red() {
    let suite = branched("baseline: {transcripts: true}", &cases(3));
    suite.edit(
        "agent-eval.yaml",
        "agent:",
        "checks: [contains: zzz]\nagent:",
    );
    suite.run("run").exits(1).says("was 10/10, edited");
    suite.run("baseline record --missing").exits(1);
}

#[test]
fn a_thinner_run_needs_a_reason_to_replace_a_line() {
    let suite = branched("", &cases(2));
    suite.run("run --trials 1").exits(0);
    suite
        .run("baseline record --from latest")
        .exits(1)
        .says("fewer trials");
    suite
        .run("baseline record --from latest --reason costly")
        .exits(0);
}

#[test]
fn a_skip_is_its_own_reason_and_keeps_the_line() {
    let suite = branched("", &cases(3));
    suite.edit(CASES, "id: c2,", "id: c2, skip: 'flaky, see ticket',");
    suite
        .run("run --against main")
        .exits(0)
        .says("c2 was skipped: flaky, see ticket");
    suite.run("baseline record").exits(0);
    suite.write(CASES, cases(3)).write("broken", "q2");
    suite.run("run").exits(1).says("regressed (c2)");
}

#[test]
fn a_quarantined_case_is_reported_and_held_to_its_line_afterwards() {
    let suite = branched("", &cases(3));
    suite
        .edit(CASES, "id: c2,", "id: c2, quarantine: a bad index,")
        .write("broken", "q2");
    let ran = suite.run("run --against main").exits(0);
    assert!(
        ran.stdout
            .starts_with("   REVIEW  c2 was quarantined: a bad index")
    );
    suite
        .run("run c2")
        .exits(3)
        .says("every case of this run is quarantined");
    suite.run("baseline record").exits(0);
    suite.write(CASES, cases(3)).run("run").exits(1);
}

#[test]
fn a_quarantine_does_not_excuse_a_critical_violation() {
    let cases = "\
- id: a
  input: q
  quarantine: flaky
  checks:
    - contains: ok
      critical: true
";
    let suite = Suite::script("echo no", "", cases);
    suite.run("run").exits(1).says("critical");
    suite
        .edit(CASES, "flaky", "true")
        .run("run")
        .exits(2)
        .says("needs a reason");
}

#[test]
fn failed_runs_only_what_failed_and_nothing_is_no_pass() {
    let suite = branched("", &cases(3));
    suite.write("broken", "q1").run("run").exits(1);
    suite
        .write("broken", "")
        .run("run --failed")
        .exits(0)
        .says("1 of 3 cases");
    suite.run("run --failed").exits(2).says("no case failed");
}

#[test]
fn skip_tag_leaves_cases_out_and_nothing_is_no_pass() {
    let suite = branched("", &cases(3));
    suite
        .edit(CASES, "id: c2,", "id: c2, tags: [slow],")
        .write("broken", "q2");
    suite
        .run("run --skip-tag slow")
        .exits(0)
        .says("2 of 3 cases");
    suite.run("run --resume").exits(0).says("2 of 3 cases");
    suite.run("baseline record --skip-tag slow").exits(0);
    suite.run("run c2 --skip-tag slow").exits(2);
    suite.run("run --shard 1/2 --skip-tag slow").exits(0);
    suite.run("run --shard 2/2");
    suite
        .run("merge previous latest")
        .exits(2)
        .says("the selection");
}

#[test]
fn a_fresh_machine_shows_where_a_failing_trial_parts() {
    let suite = Suite::example();
    suite.run("baseline record").exits(0);
    suite.remove(".agent-eval");
    let parting = "at step 3: it called issue_refund, where that one made no further call";
    suite.run("run --agent v2").exits(1).says(parting);
    suite.run("show refund-too-late").exits(0).says(parting);
    assert!(!suite.read("baselines/default.json").contains("ORD-"));
}

#[test]
fn recording_points_out_a_case_that_passed_only_its_first_trial() {
    let suite = Suite::script(
        "mkdir left 2> /dev/null && echo ok || echo no",
        "",
        &cases(1),
    );
    suite
        .run("baseline record -j 1")
        .exits(0)
        .says("leaked state into the others: c0");
    suite.remove("baselines");
    suite
        .run("baseline record")
        .exits(0)
        .says("guarding nothing: c0");
}
