//! The gate's error rates and cost, in seeded simulations of the code that `run` uses.
//! `benches/gate.rs` prints the full tables.

#[path = "support/suites.rs"]
mod suites;

use agent_eval::internals::{
    Gate, GatedCase, MOST_ROUNDS, Policy, Scenario, Score, Tally, Trials, gate_for, play, record,
};
use rayon::prelude::*;
use suites::{Cell, Kind, REALISTIC, seeded};

fn red(score: Score) -> f64 {
    score.per_run(score.red)
}

fn share(runs: u32, is_red: impl Fn(&mut fastrand::Rng) -> bool + Sync) -> f64 {
    (0..runs)
        .into_par_iter()
        .filter(|&run| is_red(&mut seeded(run)))
        .count() as f64
        / f64::from(runs)
}

#[test]
#[ignore = "long; .ci/run runs it"]
fn an_unchanged_agent_is_cheap_and_rarely_red() {
    for (kind, most_calls) in REALISTIC.into_iter().zip([2.0, 2.5, 3.0]) {
        let score = Cell::usual(kind).play(Scenario::Unchanged, 2000);
        assert!(
            red(score) <= 0.05 && score.per_run(score.calls as f64) / 50.0 <= most_calls,
            "{kind:?}: {score:?}"
        );
        assert!(
            score.per_run(score.rounds) <= 4.0 && score.most_rounds <= 6,
            "{kind:?}: {score:?}"
        );
        assert!(red(Cell::usual(kind).play(Scenario::Improved, 500)) <= 0.05);
    }
}

#[test]
#[ignore = "long; .ci/run runs it"]
fn each_kind_of_harm_is_caught() {
    use Scenario::{FiveHalve, Masked, OneBreaks, Scaled, Shifted, ThreeFixedThreeBroken};
    for (scenario, least) in [
        (OneBreaks, 0.98),
        (ThreeFixedThreeBroken, 0.98),
        (Scaled, 0.95),
        (Shifted, 0.95),
        (FiveHalve, 0.9),
        (Masked, 0.9),
    ] {
        for kind in REALISTIC {
            let score = Cell::usual(kind).play(scenario, 2000);
            assert!(
                red(score) >= least && score.most_rounds <= MOST_ROUNDS,
                "{kind:?} {scenario:?}: {score:?}"
            );
            // Halved cases pass half their trials, so some of the five are never suspected.
            assert!(
                scenario == FiveHalve || f64::from(score.named) >= 0.97 * f64::from(score.red),
                "{kind:?} {scenario:?}: {score:?}"
            );
        }
    }
}

#[test]
#[ignore = "long; .ci/run runs it"]
fn false_alarms_stay_bounded_for_thin_baselines_and_alike_cases() {
    for (cases, runs) in [(1, 400), (10, 600), (50, 400)] {
        for baseline in [1, 3, 6, 10] {
            for (kind, trials) in [
                (Kind::Alike(0.5), Trials::Auto),
                (Kind::Alike(0.85), Trials::Auto),
                (Kind::Alike(0.05), Trials::Exactly(50)),
                (Kind::Airline, Trials::Exactly(5)),
            ] {
                let score = Cell {
                    kind,
                    cases,
                    baseline: Trials::Exactly(baseline),
                    trials,
                }
                .play(Scenario::Unchanged, runs);
                assert!(
                    red(score) <= 0.05,
                    "{kind:?}, {cases} cases, baseline of {baseline}, {trials:?}: {score:?}"
                );
            }
        }
    }
}

#[test]
#[ignore = "long; .ci/run runs it"]
fn floors_share_the_budget() {
    for (trials, covered) in [
        (Trials::Auto, true),
        (Trials::Auto, false),
        (Trials::Exactly(5), true),
        (Trials::Exactly(20), true),
    ] {
        let alarms = share(500, |rng| {
            let baseline = record(&[0.8; 20], Trials::Recording, rng);
            let entries = baseline.iter().map(|&tally| GatedCase {
                baseline: covered.then_some(tally),
                floor: Some(0.8),
                ..GatedCase::default()
            });
            let gate = Gate::new(entries.collect(), &baseline, &Policy::default(), trials);
            gate.decide(&play(&gate, &[0.8; 20], rng).tallies).is_red()
        });
        assert!(alarms <= 0.05, "{trials:?}: {alarms}");
    }
}

#[test]
#[ignore = "long; .ci/run runs it"]
fn shards_that_each_choose_their_own_trials_keep_the_bound_when_merged() {
    for kind in REALISTIC {
        let alarms = share(600, |rng| {
            let rates = kind.rates(51, rng);
            let baseline = record(&rates, Trials::Recording, rng);
            let shard = |(tallies, rates): (&[Tally], &[f64])| {
                let entries = tallies.iter().map(|&tally| GatedCase {
                    baseline: Some(tally),
                    ..GatedCase::default()
                });
                play(
                    &Gate::new(
                        entries.collect(),
                        &baseline,
                        &Policy::default(),
                        Trials::Auto,
                    ),
                    rates,
                    rng,
                )
                .tallies
            };
            let merged: Vec<_> = baseline
                .chunks(17)
                .zip(rates.chunks(17))
                .flat_map(shard)
                .collect();
            gate_for(&baseline, &Policy::default(), Trials::Auto)
                .decide(&merged)
                .is_red()
        });
        assert!(alarms <= 0.05, "{kind:?}: {alarms}");
    }
}

#[test]
fn it_is_never_red_when_nothing_fell_and_always_when_everything_broke() {
    let wrong = share(300, |rng| {
        let cases = rng.usize(1..30);
        let trials = rng.u32(1..300);
        let baseline = record(
            &Kind::Airline.rates(cases, rng),
            Trials::Exactly(trials),
            rng,
        );
        let gate = gate_for(&baseline, &Policy::default(), Trials::Auto);
        let no_worse: Vec<_> = baseline
            .iter()
            .map(|&tally| tally + Tally::new(rng.u32(0..3), 0))
            .collect();
        let has_much_to_lose = trials >= 10 && baseline.iter().any(|tally| tally.rate() >= 0.9);
        gate.decide(&no_worse).is_red()
            || (has_much_to_lose
                && !gate
                    .decide(&play(&gate, &vec![0.0; cases], rng).tallies)
                    .is_red())
    });
    assert_eq!(wrong, 0.0);
}
