//! A run in shards, and merging them.

use super::{Scripted, answer};
use crate::support::Suite;

/// Twelve cases, of which `c5` broke since the baseline and `c2` fails once.
fn regressed() -> (Scripted, Suite) {
    let agent = Scripted::new(|_, _| answer(true));
    let suite = agent.recorded(12, "");
    agent.now(|case, trial| answer(case != 5 && (case, trial) != (2, 2)));
    (agent, suite)
}

/// Runs each of three shards, and returns their folders.
fn run_shards(suite: &Suite) -> Vec<String> {
    let earlier = suite.runs().len();
    for index in 1..=3 {
        suite
            .run(&format!("run --trials 4 --shard {index}/3"))
            .says(" of 12 cases");
    }
    suite.runs().split_off(earlier)
}

#[test]
fn shards_merged_give_the_verdict_and_counts_of_one_run() {
    let (_agent, suite) = regressed();
    let whole = suite.json("run --trials 4", 1);
    let shards = run_shards(&suite);
    let merged = suite.json(&format!("merge {}", shards.join(" ")), 1);
    assert_eq!(
        (&merged["totals"], &merged["explanation"]),
        (&whole["totals"], &whole["explanation"])
    );
}

#[test]
fn a_merge_needs_each_shard_exactly_once() {
    let (_agent, suite) = regressed();
    let shards = run_shards(&suite);
    suite
        .run(&format!("merge {} {}", shards[0], shards[2]))
        .exits(2)
        .says("shard 2/3 is missing");
    suite
        .run(&format!("merge {} {}", shards.join(" "), shards[0]))
        .exits(2)
        .says("twice");
}

#[test]
fn shards_of_different_cases_are_not_merged() {
    let (_agent, suite) = regressed();
    let shards = run_shards(&suite);
    suite
        .edit("cases/main.yaml", "q1,", "other,")
        .run("run --trials 4 --shard 2/3");
    suite
        .run(&format!("merge {} {} latest", shards[0], shards[2]))
        .exits(2)
        .says("differ in the cases");
}

#[test]
fn an_empty_shard_passes_and_says_so() {
    let (_agent, suite) = regressed();
    suite.run("run --shard 1/100000").exits(0).says("no cases");
}
