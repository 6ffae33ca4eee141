//! Harms that are smaller than a break, gains, and the trials that each takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{Scripted, answer, changed};
use crate::support::server::{Reply, Server};
use crate::support::{Suite, case, cases, counts, wait_until};

/// Fifty cases, of which the first ten are tagged `Billing` and the rest `other`.
fn tagged(agent: &Scripted) -> Suite {
    let suite = agent.unrecorded(50, "");
    for at in 0..50 {
        let tag = if at < 10 { "Billing" } else { "other" };
        suite.edit(
            "cases/main.yaml",
            &format!("id: c{at},"),
            &format!("id: c{at}, tags: [{tag}],"),
        );
    }
    suite.run("baseline record").exits(0);
    suite
}

#[test]
fn a_case_that_fails_every_other_trial_is_caught_and_named() {
    for count in [10, 50] {
        let agent = Scripted::new(|_, _| answer(true));
        let suite = agent.recorded(count, "");
        agent.now(|case, trial| answer(case != 4 || trial % 2 == 1));
        assert_eq!(changed(&suite.json("run", 1), "regressed"), ["c4"]);
    }
}

#[test]
fn one_slip_is_followed_up_and_cleared_and_the_rate_is_not_called_whole() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(10, "");
    agent.now(|case, trial| answer(case != 4 || trial != 2));
    let report = suite.json("run", 0);
    assert!(counts(case(&report, "c4"))[0] > counts(case(&report, "c5"))[0]);
    suite
        .run("run")
        .exits(0)
        .lacks("Pass rate    100%")
        .lacks("no case broke");
}

#[test]
fn a_tag_whose_cases_all_slip_is_named() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = tagged(&agent);
    agent.now(|case, trial| answer(case >= 10 || (case as u64 + trial) % 10 >= 3));
    let report = suite.json("run --junit j.xml", 1);
    let change = |tag: &str| report["tags"][tag]["change"].clone();
    assert_eq!([change("billing"), change("other")], ["regressed", "same"]);
    assert!(
        report["explanation"]
            .to_string()
            .contains("the cases tagged billing fell")
    );
    assert!(suite.read("j.xml").contains("<failure"));
}

#[test]
fn one_broken_case_or_a_general_fall_blames_no_tag() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = tagged(&agent);
    agent.now(|case, _| answer(case != 4));
    suite.run("run").exits(1).lacks("tagged");
    agent.now(|case, trial| answer(!(case as u64 + trial).is_multiple_of(5)));
    suite.run("run").exits(1).lacks("tagged");
}

#[test]
fn a_green_run_names_a_case_that_looks_worse_and_claims_nothing_of_it() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(20, "");
    agent.now(|case, trial| answer(case != 4 || trial % 2 == 1));
    suite
        .run("run --trials 4")
        .exits(0)
        .says("But c4 (2/4, was 10/10) looks worse")
        .says("could have missed a case that fails half its trials");
}

#[test]
fn more_first_trials_rule_out_more() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(10, "gate: {min_trials: 4}");
    assert_eq!(suite.json("run", 0)["case_fall_ruled_out"], "half");
}

#[test]
fn a_suite_that_gains_with_no_case_fixed_is_called_better() {
    let agent = Scripted::new(|_, trial| answer(trial % 2 == 0));
    let suite = agent.recorded(20, "");
    assert_eq!(suite.json("run", 0)["better"], false);
    agent.now(|case, trial| answer(!(case as u64 + trial).is_multiple_of(5)));
    suite
        .run("run")
        .exits(0)
        .says("The agent is better than its baseline")
        .says("Next: agent-eval baseline record");
}

#[test]
fn growth_in_one_case_gets_the_trials_that_show_it() {
    let agent =
        Scripted::new(move |case, trial| costing(0.01 + 0.0001 * (case as u64 + trial) as f64));
    let suite = agent.recorded(20, "gate: {max_growth: {cost: 25%}}");
    assert!(counts(&suite.json("run", 0))[0] <= 3 * 20);
    agent.now(move |case, _| costing(if case == 4 { 10.0 } else { 0.01 }));
    suite.run("run").exits(1).says("cost a trial grew");
    suite.run("run --trials 1").exits(0).says("But cost (up");
}

#[test]
fn a_follow_up_does_not_wait_for_another_cases_slow_trial() {
    let is_changed = Arc::new(AtomicBool::new(false));
    let is_followed_up = AtomicBool::new(false);
    let flag = is_changed.clone();
    let agent = Server::start(move |request| {
        let is_new = flag.load(Ordering::SeqCst);
        let is_broken = is_new && request.body["case"] == "c1" && request.body["trial"] != 1;
        if is_broken && request.body["trial"] == 5 {
            is_followed_up.store(true, Ordering::SeqCst);
        }
        if is_new && request.body["case"] == "c0" {
            wait_until("the follow-up", || is_followed_up.load(Ordering::SeqCst));
        }
        answer(!is_broken)
    });
    let suite = Suite::new(&format!("agent:\n  http: {}", agent.url), &cases(10));
    suite.run("baseline record").exits(0);
    is_changed.store(true, Ordering::SeqCst);
    assert_eq!(changed(&suite.json("run", 1), "regressed"), ["c1"]);
}

#[test]
fn a_resumed_run_makes_up_a_trial_that_was_cut_off_before_later_ones() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(10, "");
    agent.now(|case, trial| answer(case != 4 || trial > 1));
    let whole = suite.json("run", 0);
    let journal = format!(
        ".agent-eval/runs/{}/journal.jsonl",
        whole["run"].as_str().unwrap()
    );
    let mut events = suite.lines(&journal);
    events.retain(|event| {
        let trial = &event["trial_finished"];
        event["run_stopped"].is_null() && (trial["case"] != "c4" || trial["trial"] != 1)
    });
    suite.write_lines(&journal, &events);
    assert_eq!(counts(&suite.json("run --resume", 0)), counts(&whole));
}

#[test]
fn a_flaky_case_that_breaks_is_caught() {
    let agent = Scripted::new(|case, trial| answer(case != 4 || trial % 4 > 0));
    let suite = agent.recorded(20, "");
    agent.now(|case, _| answer(case != 4));
    assert_eq!(changed(&suite.json("run", 1), "regressed"), ["c4"]);
}

#[test]
fn an_edit_that_a_weak_case_can_never_pass_is_caught() {
    let agent = Scripted::new(|case, trial| answer(case != 4 || trial % 2 > 0));
    let suite = agent.recorded(20, "");
    suite.edit(
        "cases/main.yaml",
        "q4, checks: [contains: ok",
        "q4, checks: [contains: never",
    );
    suite.run("run").exits(1).says("c4");
}

fn costing(usd: f64) -> Reply {
    json!({"output": "ok", "usage": {"cost_usd": usd}}).into()
}

#[test]
fn growth_is_accepted_by_a_reason_and_not_by_an_edit() {
    let agent = Scripted::new(|_, _| costing(0.01));
    let suite = agent.recorded(10, "gate: {max_growth: {cost: 25%}}");
    suite.commit();
    agent.now(|_, _| costing(0.02));
    suite.write("cases/main.yaml", cases(10).replace("contains", "equals"));
    suite.run("baseline record").exits(0);
    suite.run("run --against HEAD").exits(1).says("--reason");
    suite.git("checkout -q baselines");
    suite
        .run("baseline record --reason 'a larger model'")
        .exits(0);
    suite
        .run("run --against HEAD")
        .exits(0)
        .says("a larger model");
}

#[test]
fn growth_is_unknown_when_some_cases_stop_reporting_it() {
    let agent = Scripted::new(|_, _| costing(0.01));
    let suite = agent.recorded(10, "gate: {max_growth: {cost: 25%}}");
    agent.now(|case, _| {
        if case == 0 {
            costing(0.01)
        } else {
            json!({"output": "ok"}).into()
        }
    });
    suite
        .run("run")
        .exits(3)
        .says("did not measure in every case");
}

#[test]
fn a_line_that_was_lowered_under_an_undone_edit_does_not_hide_a_break() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(10, "");
    suite.commit();
    suite.edit(
        "cases/main.yaml",
        "q4, checks: [contains: ok",
        "q4, checks: [contains: typo",
    );
    suite.run("baseline regrade").exits(0);
    suite.write("cases/main.yaml", cases(10));
    agent.now(|case, _| answer(case != 4));
    suite
        .run("run --against HEAD")
        .exits(1)
        .says("regressed (c4)");
}

#[test]
fn one_case_that_passes_takes_few_trials() {
    let suite = Scripted::new(|_, _| answer(true)).recorded(20, "");
    assert!(counts(&suite.json("run c4", 0))[0] <= 6);
}
