//! Prints the tables of `docs/gate.md`: `cargo bench --bench gate [-- RUNS]`.

#[path = "../tests/support/suites.rs"]
mod suites;

use std::time::Instant;

use agent_eval::internals::Scenario::{
    AFlakyOneBreaks, FiveHalve, Improved, Masked, OneBreaks, OneFallsToAQuarter, OneHalves, Scaled,
    Shifted, TagFalls, ThreeFixedThreeBroken, Unchanged,
};
use agent_eval::internals::{
    Gate, Scenario, Score, Tally, Trials, exact, flip, mean, play, usual_max_trials,
};
use statrs::distribution::{ContinuousCDF, StudentsT};
use suites::{Cell, Kind, MATURE, REALISTIC, RETAIL, seeded};

const SIZES: [usize; 4] = [10, 20, 50, 200];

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

/// At 10 trials a case.
fn textbook(cell: &Cell, scenario: Scenario, runs: u32) -> String {
    let reds = cell.each(runs, |suite, rng| {
        let change = suite.after(scenario, rng);
        let now: Vec<_> = change
            .rates
            .iter()
            .map(|&rate| flip(rate, 10, rng))
            .collect();
        f64::from(u8::from(textbook_is_red(&suite.baseline, &now)))
    });
    percent(mean(reds).unwrap_or(0.0))
}

fn red(score: Score) -> String {
    percent(score.per_run(score.red))
}

fn calls(cell: &Cell, score: Score) -> String {
    format!(
        "{:.1}",
        score.per_run(score.calls as f64) / cell.cases as f64
    )
}

/// Each size of each realistic suite, with the first two cells of its row.
fn by_size() -> impl Iterator<Item = (Cell, [String; 2])> {
    SIZES.into_iter().flat_map(|cases| {
        REALISTIC.map(|(name, kind)| (Cell::usual(kind, cases), [cases.to_string(), name.into()]))
    })
}

fn print_caught(runs: u32) {
    print_head([
        "cases",
        "suite",
        "calls a case",
        "unchanged",
        "breaks",
        "to a quarter",
        "halves",
        "tag",
        "scaled",
        "shifted",
        "gain",
    ]);
    for (cell, start) in by_size() {
        let unchanged = cell.play(Unchanged, runs);
        let gained = cell.play_gain(runs);
        let mut row = start.to_vec();
        row.extend([calls(&cell, unchanged), red(unchanged)]);
        for scenario in [
            OneBreaks,
            OneFallsToAQuarter,
            OneHalves,
            TagFalls,
            Scaled,
            Shifted,
        ] {
            // The one tag of ten cases is the whole suite.
            let is_played = scenario != TagFalls || cell.cases > 10;
            row.push(if is_played {
                red(cell.play(scenario, runs))
            } else {
                String::new()
            });
        }
        // Few mature suites have the room for it.
        let has_room = gained.runs >= runs / 10;
        row.push(if has_room {
            percent(gained.per_run(gained.better))
        } else {
            String::new()
        });
        print_row(row);
    }
}

fn print_blame(runs: u32) {
    print_head([
        "cases",
        "suite",
        "names the broken case",
        "the quartered one",
        "the tag",
        "calls a case on a break",
        "unchanged, called better",
        "improved, red",
    ]);
    for (cell, start) in by_size() {
        let broken = cell.play(OneBreaks, runs);
        let quartered = cell.play(OneFallsToAQuarter, runs);
        let tag = (cell.cases > 10).then(|| cell.play(TagFalls, runs));
        let unchanged = cell.play(Unchanged, runs);
        print_row(
            start.into_iter().chain([
                percent(broken.per_run(broken.named)),
                percent(quartered.per_run(quartered.named)),
                tag.map(|tag| percent(tag.per_run(tag.named)))
                    .unwrap_or_default(),
                calls(&cell, broken),
                percent(unchanged.per_run(unchanged.better)),
                red(cell.play(Improved, runs)),
            ]),
        );
    }
}

fn print_fifty(runs: u32) {
    print_head([
        "suite",
        "a flaky case breaks",
        "five halve",
        "3 fixed, 3 broken",
        "10 fixed, 40 scaled",
        "halves, `min_trials: 4`",
        "its calls a case",
        "wall time",
        "baselines with over 10% false alarms",
    ]);
    for (name, kind) in REALISTIC {
        let cell = Cell::usual(kind, 50);
        let mut paying = cell.clone();
        paying.policy.min_trials = 4;
        paying.policy.max_trials = usual_max_trials(4);
        let unlucky = cell.each(runs / 10, |suite, rng| {
            let score: Score = (0..100).map(|_| suite.score(Unchanged, rng)).sum();
            f64::from(u8::from(score.red > 10))
        });
        let mut row = vec![name.to_owned()];
        row.extend(
            [AFlakyOneBreaks, FiveHalve, ThreeFixedThreeBroken, Masked]
                .map(|scenario| red(cell.play(scenario, runs))),
        );
        print_row(row.into_iter().chain([
            red(paying.play(OneHalves, runs)),
            calls(&paying, paying.play(Unchanged, runs)),
            format!("{:.1}", cell.wall_time(runs)),
            percent(mean(unlucky).unwrap_or(0.0)),
        ]));
    }
}

fn print_textbook(runs: u32) {
    print_head([
        "cases",
        "unchanged",
        "breaks",
        "to a quarter",
        "halves",
        "tag",
        "scaled",
    ]);
    for cases in [20, 50] {
        let cell = Cell::usual(RETAIL, cases);
        let scenarios = [
            Unchanged,
            OneBreaks,
            OneFallsToAQuarter,
            OneHalves,
            TagFalls,
            Scaled,
        ];
        print_row(
            [cases.to_string()]
                .into_iter()
                .chain(scenarios.map(|scenario| textbook(&cell, scenario, runs))),
        );
    }
}

fn worst_false_alarms(cases: usize, baseline: u32, runs: u32) -> String {
    let kinds = REALISTIC
        .map(|(_, kind)| kind)
        .into_iter()
        .chain([0.05, 0.5, 0.85, 0.95].map(Kind::Alike));
    let mut worst: f64 = 0.0;
    for kind in kinds {
        for trials in [Trials::Auto, Trials::Exactly(10)] {
            let cell = Cell {
                baseline: Trials::Exactly(baseline),
                trials,
                ..Cell::usual(kind, cases)
            };
            let score = cell.play(Unchanged, runs);
            worst = worst.max(score.per_run(score.red));
        }
    }
    percent(worst)
}

fn print_false_alarms(runs: u32) {
    print_head(["cases", "baseline of 1", "3", "5", "6", "10", "50"]);
    for cases in [1, 3, 10, 50, 200, 2000] {
        let worst = [1, 3, 5, 6, 10, 50].map(|baseline| worst_false_alarms(cases, baseline, runs));
        print_row([cases.to_string()].into_iter().chain(worst));
    }
}

fn print_ends(runs: u32) {
    print_head(["cases that always pass", "calls a case", "breaks", "halves"]);
    for cases in [1, 2, 3, 5] {
        let cell = Cell::usual(Kind::Alike(1.0), cases);
        let caught = [OneBreaks, OneHalves].map(|scenario| red(cell.play(scenario, runs)));
        print_row(
            [cases.to_string(), calls(&cell, cell.play(Unchanged, runs))]
                .into_iter()
                .chain(caught),
        );
    }
    let mut rng = seeded(0);
    let cell = Cell::usual(MATURE, 2000);
    let suite = cell.draw(&mut rng);
    let broken = suite.after(OneBreaks, &mut rng);
    let started = Instant::now();
    let gate = Gate::new(suite.cases, &suite.baseline, &cell.policy, Trials::Auto);
    std::hint::black_box(gate.decide(&play(&gate, &broken.rates, &mut rng)));
    println!(
        "\nAll the choosing and deciding of a run of 2,000 cases: {:.1?}",
        started.elapsed()
    );
}

fn main() {
    let runs: u32 = std::env::args()
        .find_map(|argument| argument.parse().ok())
        .unwrap_or(4000);
    print_caught(runs);
    print_blame(runs);
    print_fifty(runs);
    print_textbook(runs);
    print_ends(runs);
    print_false_alarms(runs / 2);
}
