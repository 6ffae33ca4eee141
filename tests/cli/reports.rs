//! Reports, history, and agent text staying text in all of them.

use serde_json::json;

use crate::gate::{Scripted, answer};
use crate::support::{Ran, Suite, cases};

/// A red run on GitHub Actions, in every format, of an agent whose answer is markup and commands.
fn hostile_run() -> (Suite, Ran) {
    let hostile = "\u{1b}[2J</script><img src=x onerror=alert(1)>]]>\u{ffff}\0|[a](http://x) @team\n::error::forged\n##[error]forged";
    let case = json!({"id": "a|<b>,:", "input": "x", "checks": [{"equals": "one\ntwo"}, {"contains": "z"}]});
    let suite = Suite::replay(
        &[json!({"case": case["id"], "output": hostile})],
        "",
        &case.to_string(),
    )
    .with("GITHUB_ACTIONS", "true")
    .with("GITHUB_STEP_SUMMARY", "summary.md");
    let ran = suite
        .run("run --junit j.xml --markdown m.md --html h.html")
        .exits(1);
    (suite, ran)
}

#[test]
fn agent_text_stays_text_in_the_terminal_and_in_annotations() {
    let (suite, ran) = hostile_run();
    let ran = ran.says("::error file=cases/main.yaml,line=1,title=FAILED a|<b>%2C%3A ");
    let terminal =
        ran.all() + &suite.run("show 'a|<b>,:'").exits(0).all() + &suite.run("show").exits(0).all();
    assert!(
        !terminal.contains(['\u{1b}', '\0'])
            && !terminal.contains("##[")
            && !terminal
                .lines()
                .any(|line| line.trim_start().starts_with("::error::"))
    );
}

#[test]
fn agent_text_stays_text_in_markdown_and_the_step_summary() {
    let (suite, _) = hostile_run();
    let markdown = suite.read("m.md");
    assert!(
        ["<img", "[a](", "@team", "a|"]
            .iter()
            .all(|active| !markdown.contains(active)),
        "{markdown}"
    );
    assert_eq!(suite.read("summary.md"), markdown);
}

#[test]
fn agent_text_stays_text_in_junit() {
    let (suite, _) = hostile_run();
    assert!(
        !suite.read("j.xml").contains(['\u{1b}', '\0', '\u{ffff}'])
            && !suite.read("j.xml").contains("<img")
    );
}

#[test]
fn agent_text_stays_text_in_html() {
    let (suite, _) = hostile_run();
    assert!(
        !suite.read("h.html").contains("<img")
            && suite.read("h.html").matches("</script>").count() == 2
    );
}

#[test]
fn junit_failures_agree_with_the_gate() {
    let agent = Scripted::new(|case, trial| answer(case != 0 || trial % 2 == 0));
    let suite = agent.recorded(5, "");
    let tally = |flags: &str, code| {
        ["<testcase", "<failure", "<error"].map(|tag| {
            suite
                .run(&format!("{flags} --junit -"))
                .exits(code)
                .stdout
                .matches(tag)
                .count()
        })
    };
    assert_eq!(tally("run --trials 4", 0), [5, 0, 0]);
    agent.now(|case, trial| answer(case > 1 || (case == 0 && trial % 2 == 0)));
    assert_eq!(tally("run", 1), [5, 1, 0]);
}

#[test]
fn markdown_stays_short_at_any_size() {
    let lines: Vec<_> = (0..1500)
        .map(|at| json!({"case": format!("c{at}"), "output": "<*>".repeat(500)}))
        .collect();
    let ran = Suite::replay(&lines, "", &cases(1500))
        .run("run --markdown -")
        .exits(1)
        .says("And 1480 more cases");
    assert!(ran.stdout.len() < 20_000);
}

#[test]
fn a_stored_run_renders_the_same_without_its_suite() {
    let suite = Suite::example();
    let first = suite.run("run --agent v2").exits(1).stdout;
    suite.remove("cases");
    suite.remove("baselines");
    assert_eq!(suite.run("report").exits(1).stdout, first);
}

#[test]
fn a_closed_pipe_does_not_change_the_exit_code() {
    let suite = Suite::example();
    for (flags, code) in [
        ("run", 0),
        ("run --agent v2", 1),
        ("run --agent v2 --json -", 1),
    ] {
        let mut child = suite.command(flags).spawn().unwrap();
        drop((child.stdout.take(), child.stderr.take()));
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
}

/// The example after a green run and then a red one.
fn green_then_red() -> Suite {
    let suite = Suite::example();
    suite.run("run").exits(0);
    suite.run("run --agent v2").exits(1);
    suite
}

#[test]
fn show_finds_a_passing_trial_and_the_step_where_they_part() {
    green_then_red()
        .run("show refund-too-late")
        .exits(0)
        .says("> step 3 │ issue_refund")
        .says("part at step 3")
        .says("more than 30 days ago");
}

#[test]
fn show_gives_a_trials_verdicts() {
    green_then_red()
        .run("show refund-simple --trial 1")
        .exits(0)
        .says("judge │ refund-reply/states-amount passed");
}

#[test]
fn show_without_a_case_says_where_trials_failed() {
    green_then_red()
        .run("show")
        .exits(0)
        .says("trials failed in refund-too-late");
}

#[test]
fn show_suggests_the_case_that_was_meant() {
    green_then_red()
        .run("show refund-to-late")
        .exits(2)
        .says("did you mean `refund-too-late`?");
}

/// A baseline of ten passing cases, and then a run in which six fail.
fn six_of_ten_broke() -> Suite {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(10, "");
    agent.now(|case, _| answer(case >= 6));
    suite.run("run --trials 10").exits(1);
    suite
}

#[test]
fn diff_pairs_the_cases_of_two_runs() {
    let suite = six_of_ten_broke();
    let difference = suite.json("diff previous latest", 0);
    assert!(
        (difference["difference"]["value"].as_f64().unwrap() + 0.6).abs() < 1e-12
            && difference["moved"].as_array().unwrap().len() == 6
    );
    suite
        .run("diff")
        .exits(0)
        .says("WORSE  c0")
        .says("B is worse")
        .says("mean cost");
}

#[test]
fn runs_shows_the_drift_of_cases() {
    six_of_ten_broke()
        .run("runs")
        .exits(0)
        .says("baseline")
        .says("█▁")
        .says("4 cases never failed");
}

#[test]
fn pruning_keeps_the_runs_that_a_baseline_came_from() {
    let suite = Scripted::new(|_, _| answer(true)).recorded(1, "");
    (0..3).for_each(|_| drop(suite.run("run").exits(0)));
    let runs = suite.runs();
    suite.run("runs prune").exits(2);
    suite
        .run("runs prune --older-than 1d")
        .exits(0)
        .says("Deleted 0");
    suite
        .run("runs prune --keep 1")
        .exits(0)
        .says("Deleted 2 runs. Kept 1");
    assert_eq!(suite.runs(), [&*runs[0], &*runs[3]]);
}
