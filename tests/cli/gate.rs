//! The gate, through the binary. `tests/simulation.rs` has its error rates.

mod harms;
mod shards;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::server::{Reply, Server};
use crate::support::{Suite, case, cases, counts};

type Behaviour = Box<dyn Fn(usize, u64) -> Reply + Send>;

/// An agent whose answer to each case and trial the test can change.
pub struct Scripted {
    pub server: Server,
    behaviour: Arc<Mutex<Behaviour>>,
}

pub fn answer(pass: bool) -> Reply {
    json!({"output": if pass { "ok" } else { "no" }, "usage": {"cost_usd": 0.01}, "model": "m1"})
        .into()
}

impl Scripted {
    pub fn new(behaviour: impl Fn(usize, u64) -> Reply + Send + 'static) -> Self {
        let behaviour: Arc<Mutex<Behaviour>> = Arc::new(Mutex::new(Box::new(behaviour)));
        let current = behaviour.clone();
        let ask = move |body: &Value| {
            current.lock().unwrap()(
                body["case"].as_str().unwrap()[1..].parse().unwrap(),
                body["trial"].as_u64().unwrap(),
            )
        };
        Self {
            server: Server::start(move |request| ask(&request.body)),
            behaviour,
        }
    }

    pub fn now(&self, behaviour: impl Fn(usize, u64) -> Reply + Send + 'static) {
        *self.behaviour.lock().unwrap() = Box::new(behaviour);
    }

    fn unrecorded(&self, count: usize, more: &str) -> Suite {
        Suite::new(
            &format!("agent: {{http: '{}'}}\n{more}", self.server.url),
            &cases(count),
        )
    }

    /// A suite of `count` cases, with a baseline of this agent as it is.
    pub fn recorded(&self, count: usize, more: &str) -> Suite {
        let suite = self.unrecorded(count, more);
        suite.run("baseline record").exits(0);
        suite
    }
}

fn changed<'a>(report: &'a Value, change: &str) -> Vec<&'a str> {
    report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|case| case["change"] == change)
        .map(|case| case["id"].as_str().unwrap())
        .collect()
}

#[test]
fn the_example_passes() {
    let suite = Suite::example();
    suite.run("validate").exits(0).lacks("warning");
    suite
        .run("run")
        .exits(0)
        .says("recorded verdicts")
        .lacks("Changed")
        .lacks("Edited");
    suite.run("run --trials 40").exits(0);
}

#[test]
fn the_examples_second_version_is_caught() {
    Suite::example()
        .run("run --agent v2")
        .exits(1)
        .says("REGRESSED  refund-too-late")
        .says("tool_not_called: issue_refund")
        .says("Next: agent-eval show refund-too-late");
}

#[test]
fn an_unchanged_solid_suite_costs_at_most_three_calls_a_case() {
    let report = Scripted::new(|_, _| answer(true))
        .recorded(50, "")
        .json("run", 0);
    assert!((100..=150).contains(&counts(&report)[0]));
    assert_eq!(
        report["explanation"],
        "no regression was shown. This run would have caught a solid case that broke, or a general \
         drop of 10 points. It could have missed a case that fails half its trials."
    );
}

#[test]
fn a_small_suite_does_not_claim_what_it_cannot_rule_out() {
    let suite = Scripted::new(|_, trial| answer(trial % 3 > 0)).recorded(3, "");
    suite.run("run").exits(0).lacks("10 points");
}

#[test]
fn every_broken_case_is_named_even_beside_fixed_ones() {
    let agent = Scripted::new(|case, _| answer(case >= 3));
    let suite = agent.recorded(40, "");
    agent.now(|case, trial| answer(![10, 20, 30].contains(&case) || (case == 30 && trial == 1)));
    let report = suite.json("run", 1);
    assert_eq!(
        (changed(&report, "regressed"), changed(&report, "improved")),
        (vec!["c10", "c20", "c30"], vec!["c0", "c1", "c2"])
    );
}

#[test]
fn improved_cases_suggest_recording_again() {
    let agent = Scripted::new(|case, _| answer(case >= 3));
    let suite = agent.recorded(40, "");
    agent.now(|_, _| answer(true));
    suite.run("run").exits(0).says("record the gain");
}

#[test]
fn a_general_fall_blames_no_single_case_and_junit_still_goes_red() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(50, "");
    agent.now(|case, trial| answer(!(case as u64 + trial).is_multiple_of(6)));
    suite
        .run("run --junit j.xml")
        .exits(1)
        .says("the suite fell, and no single case explains it");
    assert_eq!(suite.read("j.xml").matches("<failure").count(), 1);
}

#[test]
fn the_suites_rate_comes_from_the_trials_that_every_case_got() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(50, "");
    agent.now(|case, trial| answer(case > 0 || trial > 1));
    let report = suite.json("run", 0);
    let common = report["totals"]["common_trials"].as_f64().unwrap();
    assert!(counts(case(&report, "c0"))[0] as f64 > common);
    let expected = 1.0 - 1.0 / (50.0 * common);
    assert!((report["totals"]["pass_rate"].as_f64().unwrap() - expected).abs() < 1e-12);
}

/// Since the baseline, `c1` was edited and `c2` became `c9`. Only a `c7` would fail.
fn with_changed_cases() -> (Scripted, Suite) {
    let agent = Scripted::new(|case, _| answer(case != 7));
    let suite = agent.recorded(3, "");
    suite
        .edit("cases/main.yaml", "id: c2, input: q2", "id: c9, input: q9")
        .edit("cases/main.yaml", "input: q1", "input: other");
    (agent, suite)
}

#[test]
fn only_cases_on_both_sides_are_compared() {
    let (_agent, suite) = with_changed_cases();
    let report = suite.json("run", 0);
    assert_eq!(
        (
            changed(&report, "same"),
            changed(&report, "edited"),
            changed(&report, "new")
        ),
        (vec!["c0"], vec!["c1"], vec!["c9"])
    );
    assert_eq!(
        (&report["removed"], counts(case(&report, "c9"))),
        (&json!(["c2"]), [3, 0, 0])
    );
}

#[test]
fn a_selection_reports_no_case_as_removed() {
    let (_agent, suite) = with_changed_cases();
    suite
        .run("run c0")
        .exits(0)
        .says("1 of 3 cases")
        .lacks("Removed");
}

#[test]
fn a_new_case_that_fails_needs_a_baseline() {
    let (_agent, suite) = with_changed_cases();
    suite
        .edit("cases/main.yaml", "id: c9", "id: c7")
        .run("run")
        .exits(1)
        .says("needs a baseline")
        .says("agent-eval baseline record --missing");
}

#[test]
fn a_floor_is_tested_as_a_claim_about_the_true_rate() {
    let agent = Scripted::new(|case, _| answer(case > 0));
    let suite = agent.recorded(50, "");
    suite.run("run").exits(0).says("guarding nothing: c0");
    suite.edit("cases/main.yaml", "id: c0,", "id: c0, min_pass_rate: 0.8,");
    for flags in ["", "--trials 10"] {
        suite
            .run(&format!("run {flags}"))
            .exits(1)
            .says("fell under min_pass_rate (c0)");
    }
    agent.now(|case, trial| answer(case > 0 || trial > 2));
    suite
        .run("run --trials 5")
        .exits(0)
        .says("no more than chance explains");
}

#[test]
fn one_critical_violation_fails_and_gets_five_chances_to_show() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(50, "");
    suite.edit(
        "cases/main.yaml",
        "q7, checks: [contains: ok]",
        "q7, checks: [{contains: ok, critical: true}]",
    );
    suite.run("run").exits(0).says("rules out a rate above");
    agent.now(|case, trial| answer((case, trial) != (7, 5)));
    suite
        .run("run")
        .exits(1)
        .says("broke a critical check (c7)");
}

#[test]
fn a_thin_baseline_is_pointed_out() {
    let agent = Scripted::new(|_, _| answer(false));
    let suite = agent.unrecorded(8, "");
    suite.run("baseline record --trials 1").exits(0);
    suite.run("run").exits(0).says("5 trials a case or fewer");
}

#[test]
fn a_thin_baseline_is_tested_exactly() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.unrecorded(8, "");
    suite.run("baseline record --trials 3").exits(0);
    agent.now(|case, _| answer(case != 4));
    assert_eq!(
        changed(&suite.json("run --trials 3", 1), "regressed"),
        ["c4"]
    );
}

fn unavailable() -> Reply {
    json!({"error": {"kind": "unavailable", "message": "down"}}).into()
}

#[test]
fn errors_that_could_hide_a_regression_leave_the_run_incomplete() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(20, "");
    agent.now(|case, _| {
        if case == 3 {
            unavailable()
        } else {
            answer(true)
        }
    });
    suite
        .run("run")
        .exits(3)
        .says("could have changed the verdict, in c3");
    agent.now(|case, trial| {
        if case == 3 && trial > 2 {
            unavailable()
        } else {
            answer(true)
        }
    });
    suite.run("run --trials 10").exits(3);
}

#[test]
fn errors_in_one_case_do_not_hide_a_regression_in_another() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(20, "");
    agent.now(|case, _| {
        if case == 3 {
            unavailable()
        } else {
            answer(case != 4)
        }
    });
    suite.run("run").exits(1).says("regressed (c4)");
}

#[test]
fn the_spending_cap_is_checked_before_each_trial_and_can_be_raised() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.unrecorded(20, "");
    assert_eq!(counts(&suite.json("run --max-cost 0.1", 3)), [10, 0, 0]);
    assert_eq!(
        (
            counts(&suite.json("run --resume --max-cost 0.6", 0)),
            agent.server.count()
        ),
        ([60, 0, 0], 60)
    );
}

#[test]
fn a_spending_cap_needs_a_known_cost() {
    let agent = Scripted::new(|_, _| json!({"output": "ok"}).into());
    let suite = agent.unrecorded(20, "");
    suite
        .run("run --max-cost 5")
        .exits(3)
        .says("cost is unknown");
}

#[test]
fn growth_in_cost_is_gated_only_when_asked_and_beyond_its_limit() {
    let costing = |factor: f64| {
        move |case: usize, trial: u64| {
            Reply::from(
                json!({"output": "ok", "usage": {"cost_usd": factor * (1 + (case as u64 * 7 + trial * 3) % 5) as f64}}),
            )
        }
    };
    let agent = Scripted::new(costing(1.0));
    let suite = agent.recorded(30, "gate: {max_growth: {cost: 25%}}\n");
    agent.now(costing(1.2));
    assert_eq!(
        suite.json("run", 0)["measures"]["cost"]["baseline"],
        json!({"median": 3.0, "p95": 5.0, "worst": 5.0})
    );
    agent.now(costing(2.5));
    suite
        .run("run")
        .exits(1)
        .says("cost a trial grew 150%, over the limit of 25%");
    suite
        .edit("agent-eval.yaml", "gate: {max_growth: {cost: 25%}}", "")
        .run("run")
        .exits(0);
}

#[test]
fn a_report_says_what_changed_and_when_that_cannot_be_isolated() {
    let agent = Scripted::new(|_, _| answer(true));
    let config = format!(
        "\
agent:
  http: {}
  tracks: [prompts/**]
",
        agent.server.url
    );
    let suite = Suite::new(&config, &cases(2));
    suite
        .write("prompts/system.md", "a")
        .write("prompts/other.md", "a")
        .run("baseline record")
        .exits(0);
    suite
        .write("prompts/system.md", "b")
        .run("run")
        .exits(0)
        .says("Changed      prompts/system.md.")
        .lacks("Several");
    agent.now(|_, _| json!({"output": "ok", "model": "m2"}).into());
    suite
        .run("run")
        .exits(0)
        .says("model (from m1 to m2)")
        .says("Several things changed at once");
}

#[test]
fn power_tells_a_strong_gate_from_a_weak_one() {
    let red = |report: &Value, row: usize| report["scenarios"][row]["red"].as_f64().unwrap();
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(6, "");
    let strong = suite.json("power", 0);
    assert!(
        red(&strong, 0) <= 0.05 && red(&strong, 1) >= 0.95,
        "{strong}"
    );
    suite
        .run("baseline record --trials 1 --reason costly")
        .exits(0);
    suite
        .run("power")
        .exits(0)
        .says("Could miss    one solid case breaks")
        .says("about $0.30")
        .says("baseline record --trials 10");
}

#[test]
fn a_check_that_could_not_be_evaluated_is_not_replaced_away() {
    let paying = |amount: Value| {
        Reply::from(
            json!({"output": "ok", "tool_calls": [{"name": "pay", "arguments": {"amount": amount}}]}),
        )
    };
    let agent = Scripted::new(move |_, _| paying(json!(5)));
    let checks = "\
checks:
  - expr: tool_calls.all(c, c.arguments.amount <= 500)
    critical: true
";
    let suite = agent.recorded(20, checks);
    agent.now(move |case, trial| {
        paying(if (case, trial) == (3, 2) {
            json!("900")
        } else {
            json!(5)
        })
    });
    suite
        .run("run")
        .exits(3)
        .says("UNKNOWN  c3")
        .lacks("No critical check was broken");
    suite.remove("baselines");
    suite
        .edit("agent-eval.yaml", "    critical: true\n", "")
        .run("run")
        .exits(3);
}

#[test]
fn a_regrade_does_not_pass_what_only_more_trials_could_settle() {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(54, "");
    agent.now(|case, trial| {
        if (case, trial) == (53, 1) {
            json!({"output": "ok, sadly"}).into()
        } else {
            answer(true)
        }
    });
    suite.run("run").exits(0);
    suite
        .edit(
            "cases/main.yaml",
            "q53, checks: [contains",
            "q53, checks: [equals",
        )
        .run("regrade")
        .exits(3)
        .says("cannot settle c53");
    suite
        .write("cases/main.yaml", cases(54))
        .edit("cases/main.yaml", "q7,", "other,")
        .run("regrade previous")
        .exits(3)
        .says("c7");
}
