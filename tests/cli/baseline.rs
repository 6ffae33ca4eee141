//! Recording must not become the easy way to green.

mod branches;
mod life;

use serde_json::Value;

use crate::gate::{Scripted, answer};
use crate::support::{Suite, cases};

fn stored(suite: &Suite) -> Value {
    serde_json::from_str(&suite.read("baselines/default.json")).unwrap()
}

#[test]
fn it_takes_ten_trials_and_ten_more_where_mixed_and_holds_no_transcript() {
    let suite =
        Scripted::new(|case, trial| answer(case == 0 || (case == 1 && trial != 4))).recorded(3, "");
    let counts = ["c0", "c1", "c2"].map(|id| {
        ["passed", "trials"].map(|key| stored(&suite)["cases"][id][key].as_u64().unwrap())
    });
    assert_eq!(counts, [[10, 10], [19, 20], [0, 10]]);
    let text = suite.read("baselines/default.json");
    assert!(
        text.lines()
            .filter(|line| line.contains("\"trials\""))
            .count()
            == 3
            && !text.contains("q1")
    );
    suite.run("run").exits(0);
    assert_eq!(suite.read("baselines/default.json"), text);
}

#[test]
fn a_clearly_worse_case_needs_a_reason_even_if_edited() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(3, "");
    let before = suite.read("baselines/default.json");
    agent.now(|case, _| answer(case != 1));
    suite
        .edit("cases/main.yaml", "q1", "edited")
        .run("baseline record")
        .exits(1)
        .says("c1 would be recorded as clearly worse")
        .says("--from");
    assert_eq!(suite.read("baselines/default.json"), before);
    let calls = agent.server.count();
    suite
        .run("baseline record --from latest --reason 'a known gap'")
        .exits(0);
    assert_eq!(
        (
            stored(&suite)["cases"]["c1"]["reason"]["text"].as_str(),
            stored(&suite)["cases"]["c0"].get("reason"),
            agent.server.count()
        ),
        (Some("a known gap"), None, calls)
    );
}

#[test]
fn dropping_a_case_needs_a_reason_and_a_selection_leaves_the_rest_alone() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(3, "");
    let first = stored(&suite);
    suite
        .edit("cases/main.yaml", "id: c2, input: q2", "id: c5, input: q5")
        .run("baseline record")
        .exits(2)
        .says("drop c2");
    suite.run("baseline record --missing").exits(0);
    suite.run("baseline record c2 --reason retired").exits(0);
    let now = stored(&suite);
    assert_eq!(
        (
            &now["cases"]["c0"],
            now["removed"]["c2"]["text"].as_str(),
            agent.server.count()
        ),
        (&first["cases"]["c0"], Some("retired"), 40)
    );
    assert!(now["cases"].get("c2").is_none() && now["cases"]["c5"]["trials"] == 10);
}

#[test]
fn it_refuses_crashes_critical_violations_and_outages() {
    let critical = "\
- id: a
  input: x
  checks:
    - contains: ok
      critical: true
";
    for (script, cases, code, why) in [
        ("exit 1", &*cases(2), 1, "every trial crashed"),
        ("echo no", critical, 1, "critical"),
        ("exit 75", &*cases(1), 3, "errored"),
    ] {
        let suite = Suite::script(script, "", cases);
        suite
            .run("baseline record --trials 2 --reason anyway")
            .exits(code)
            .says(why);
        assert!(!suite.path("baselines/default.json").exists());
    }
}

#[test]
fn it_refuses_a_run_with_automatic_trials() {
    let suite = Suite::script("echo ok", "", &cases(1));
    suite.run("run").exits(0);
    suite
        .run("baseline record --from latest")
        .exits(2)
        .says("fixed number");
}

/// Four passing cases, with their baseline committed on main.
fn committed() -> (Scripted, Suite) {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(4, "");
    suite.commit();
    (agent, suite)
}

#[test]
fn a_branch_cannot_grade_itself() {
    let (agent, suite) = committed();
    agent.now(|case, _| answer(case != 1));
    suite.remove("baselines");
    suite.run("baseline record").exits(0);
    suite.run("run").exits(0);
    suite
        .run("run --against main")
        .exits(1)
        .says("c1 was lowered from 10/10 to 0/10 since main, with no reason");
}

#[test]
fn a_case_lowered_with_a_reason_passes_and_heads_the_report() {
    let (agent, suite) = committed();
    agent.now(|case, _| answer(case != 1));
    suite
        .run("baseline record --reason 'traded for speed'")
        .exits(0);
    suite.run("baseline record").exits(0);
    assert!(
        suite
            .run("run --against main")
            .exits(0)
            .stdout
            .starts_with("   REVIEW  c1 was lowered from 10/10 to 0/10: traded for speed")
    );
}

#[test]
fn a_case_removed_on_a_branch_needs_a_reason() {
    let (_agent, suite) = committed();
    suite
        .write("cases/main.yaml", cases(3))
        .run("run --against main")
        .exits(1)
        .says("c3 was removed or skipped since main");
    suite.run("baseline record c3 --reason retired").exits(0);
    suite
        .run("run --against main")
        .exits(0)
        .says("c3 was removed: retired");
}

#[test]
fn loosened_settings_and_dropped_flags_head_the_report_and_do_not_apply() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(4, "");
    suite
        .edit(
            "cases/main.yaml",
            "q0, checks: [contains: ok]",
            "q0, checks: [{contains: ok, critical: true}]",
        )
        .commit();
    agent.now(|case, _| answer(case != 1));
    suite.write("cases/main.yaml", cases(4)).edit(
        "agent-eval.yaml",
        "agent:",
        "gate: {max_trials: 1, false_alarms: 0.1%}\nagent:",
    );
    suite.run("run").exits(3).says("too few trials");
    suite
        .run("run --against main")
        .exits(1)
        .says("gate.max_trials was loosened from 80 to 1")
        .says("c0 dropped a `critical` flag")
        .says("regressed (c1)");
}

#[test]
fn named_baselines_are_kept_apart() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(2, "");
    suite.run("baseline record --baseline release-1.0").exits(0);
    agent.now(|case, _| answer(case == 0));
    suite.run("baseline record --reason accepted").exits(0);
    suite.run("run").exits(0);
    suite.run("run --baseline release-1.0").exits(1);
    suite.run("baseline record --baseline ../outside").exits(2);
}

#[test]
fn a_run_from_before_an_edit_cannot_be_recorded() {
    let (_agent, suite) = committed();
    suite
        .edit(
            "cases/main.yaml",
            "q1, checks: [contains: ok",
            "q1, checks: [contains: zzz",
        )
        .run("baseline record --from latest")
        .exits(2)
        .says("edited after");
}

#[test]
fn a_regrade_is_no_way_to_lower_a_case_without_a_reason() {
    let (agent, suite) = committed();
    suite.edit(
        "cases/main.yaml",
        "q1, checks: [contains: ok",
        "q1, checks: [contains: zzz",
    );
    suite.run("baseline regrade").exits(0);
    agent.now(|case, _| answer(case != 1));
    suite
        .write("cases/main.yaml", cases(4))
        .run("baseline record c1")
        .exits(0);
    suite
        .run("run --against main")
        .exits(1)
        .says("with no reason");
}

#[test]
fn fewer_trials_are_no_way_to_lower_a_case_without_a_reason() {
    let (agent, suite) = committed();
    agent.now(|case, _| answer(case != 1));
    suite
        .run("baseline record c1 --trials 1")
        .exits(1)
        .says("needs a reason");
}

#[test]
fn an_edit_with_a_floor_of_zero_does_not_hide_a_break() {
    let (agent, suite) = committed();
    agent.now(|case, _| answer(case != 1));
    suite
        .edit("cases/main.yaml", "q1,", "other, min_pass_rate: 0,")
        .run("run --against main")
        .exits(1)
        .says("regressed (c1)");
}

/// The example, with a check weakened since main.
fn weakened() -> Suite {
    let suite = Suite::example();
    suite.commit();
    suite.edit(
        "cases/refunds.yaml",
        "- tool_not_called: issue_refund\n    - contains: 30 days",
        "- contains: ORD",
    );
    suite
}

#[test]
fn a_weakened_check_heads_the_report() {
    let report = weakened().json("run --agent v2 --against main", 0);
    assert_eq!(
        report["remarks"][0]["text"],
        "edited since the baseline at main: refund-too-late"
    );
}

#[test]
fn a_placeholder_is_no_reason() {
    weakened()
        .run("baseline record --reason …")
        .exits(2)
        .says("no words");
}

#[test]
fn recording_what_is_missing_keeps_the_unedited_cases() {
    weakened()
        .run("baseline record --missing")
        .exits(0)
        .says("beside 14 cases kept");
}
