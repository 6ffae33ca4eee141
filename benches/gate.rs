//! Prints the tables of `docs/gate.md`: `cargo bench --bench gate [-- RUNS]`.

#[path = "../tests/support/suites.rs"]
mod suites;

use std::time::Instant;

use agent_eval::internals::{
    Policy, Scenario, Score, Tally, Trials, exact, flip, gate_for, mean, play, record,
};
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, StudentsT};
use suites::{Cell, Kind, REALISTIC, seeded};

const COLUMNS: [(Scenario, &str); 8] = [
    (Scenario::Unchanged, "unchanged"),
    (Scenario::Improved, "improved"),
    (Scenario::OneBreaks, "one breaks"),
    (Scenario::FiveHalve, "five halve"),
    (Scenario::Scaled, "scaled"),
    (Scenario::Shifted, "shifted"),
    (Scenario::ThreeFixedThreeBroken, "3 fixed, 3 broken"),
    (Scenario::Masked, "10 fixed, 40 scaled"),
];

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn print_row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

fn print_head<'a>(names: impl IntoIterator<Item = &'a str> + Clone) {
    println!();
    print_row(names.clone().into_iter().map(Into::into));
    print_row(names.into_iter().map(|_| "---".into()));
}

fn name(kind: Kind) -> String {
    format!("{kind:?}").to_lowercase()
}

/// A paired t-test on the suite and Fisher's test on each case with Bonferroni's correction, at
/// 2.5% each.
fn textbook_is_red(baseline: &[Tally], now: &[Tally]) -> bool {
    let changes: Vec<_> = baseline
        .iter()
        .zip(now)
        .map(|(before, now)| now.rate() - before.rate())
        .collect();
    let count = changes.len() as f64;
    let centre = mean(changes.iter().copied()).unwrap_or(0.0);
    let error = (changes
        .iter()
        .map(|change| (change - centre).powi(2))
        .sum::<f64>()
        / (count - 1.0)
        / count)
        .sqrt();
    let suite =
        StudentsT::new(0.0, 1.0, count - 1.0).map_or(1.0, |t| t.cdf(centre / (error + 1e-12)));
    baseline
        .iter()
        .zip(now)
        .map(|(&before, &now)| exact::fisher(before, now) * count)
        .fold(suite, f64::min)
        < 0.025
}

fn textbook(kind: Kind, scenario: Scenario, runs: u32) -> f64 {
    let is_red = |&run: &u32| {
        let mut rng = seeded(run);
        let rates = kind.rates(50, &mut rng);
        let baseline = record(&rates, Trials::Recording, &mut rng);
        let now: Vec<_> = scenario
            .apply(&rates, 0.1, &mut rng)
            .0
            .into_iter()
            .map(|rate| flip(rate, 10, &mut rng))
            .collect();
        textbook_is_red(&baseline, &now)
    };
    (0..runs).into_par_iter().filter(is_red).count() as f64 / f64::from(runs)
}

fn cell(score: Score, cases: usize) -> String {
    format!(
        "{} ({:.1})",
        percent(score.per_run(score.red)),
        score.per_run(score.calls as f64) / cases as f64
    )
}

fn main() {
    let runs: u32 = std::env::args()
        .find_map(|argument| argument.parse().ok())
        .unwrap_or(10_000);
    let scores =
        REALISTIC.map(|kind| COLUMNS.map(|(scenario, _)| Cell::usual(kind).play(scenario, runs)));
    print_head(
        ["suite", "gate"]
            .into_iter()
            .chain(COLUMNS.map(|column| column.1)),
    );
    for (kind, scores) in REALISTIC.into_iter().zip(&scores) {
        print_row(
            [name(kind), "agent-eval".into()]
                .into_iter()
                .chain(scores.map(|score| cell(score, 50))),
        );
        print_row(
            [name(kind), "textbook".into()].into_iter().chain(
                COLUMNS.map(|(scenario, _)| {
                    format!("{} (10)", percent(textbook(kind, scenario, runs)))
                }),
            ),
        );
    }

    print_head([
        "suite",
        "calls a case",
        "rounds",
        "most rounds",
        "one breaks: named exactly",
        "three break: named exactly",
        "baselines with over 10% false alarms",
    ]);
    for (kind, scores) in REALISTIC.into_iter().zip(&scores) {
        let baselines = Cell::usual(kind).each(Scenario::Unchanged, runs / 10, 200);
        let unlucky = baselines
            .iter()
            .filter(|score| score.per_run(score.red) > 0.1)
            .count() as f64
            / baselines.len() as f64;
        let usual = scores[0];
        let named = |at: usize| percent(scores[at].per_run(scores[at].named));
        let most = scores
            .iter()
            .map(|score| score.most_rounds)
            .max()
            .unwrap_or(0);
        let calls = usual.per_run(usual.calls as f64) / 50.0;
        let rounds = usual.per_run(usual.rounds);
        print_row([
            name(kind),
            format!("{calls:.2}"),
            format!("{rounds:.1}"),
            most.to_string(),
            named(2),
            named(6),
            percent(unlucky),
        ]);
    }

    let baselines = [1, 2, 3, 5, 6, 10, 50].map(Trials::Exactly);
    print_head(["cases", "baseline of 1", "2", "3", "5", "6", "10", "50"]);
    for cases in [1, 3, 10, 50, 200, 2000] {
        let kinds = || {
            REALISTIC
                .into_iter()
                .chain([0.05, 0.5, 0.85, 0.95].map(Kind::Alike))
        };
        let worst = |baseline| {
            let cells = kinds().flat_map(|kind| {
                [Trials::Auto, Trials::Exactly(10)].map(|trials| Cell {
                    kind,
                    cases,
                    baseline,
                    trials,
                })
            });
            percent(
                cells
                    .map(|cell| cell.play(Scenario::Unchanged, (runs / 5).max(1)))
                    .map(|score| score.per_run(score.red))
                    .fold(0.0, f64::max),
            )
        };
        print_row([cases.to_string()].into_iter().chain(baselines.map(worst)));
    }

    print_head([
        "retail, cases",
        "unchanged",
        "one breaks",
        "five halve",
        "scaled",
        "deciding, a run",
    ]);
    for cases in [10, 200, 2000] {
        let suite = Cell {
            cases,
            ..Cell::usual(Kind::Retail)
        };
        let mut rng = seeded(0);
        let rates = suite.kind.rates(cases, &mut rng);
        let baseline = record(&rates, Trials::Recording, &mut rng);
        let broken = Scenario::OneBreaks.apply(&rates, 0.1, &mut rng).0;
        let started = Instant::now();
        let gate = gate_for(&baseline, &Policy::default(), Trials::Auto);
        std::hint::black_box(gate.decide(&play(&gate, &broken, &mut rng).tallies));
        let time = format!("{:.1} ms", started.elapsed().as_secs_f64() * 1000.0);
        let scenarios = [
            Scenario::Unchanged,
            Scenario::OneBreaks,
            Scenario::FiveHalve,
            Scenario::Scaled,
        ];
        print_row(
            [cases.to_string()]
                .into_iter()
                .chain(
                    scenarios.map(|scenario| cell(suite.play(scenario, (runs / 5).max(1)), cases)),
                )
                .chain([time]),
        );
    }
}
