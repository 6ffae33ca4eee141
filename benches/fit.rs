//! Fits the numbers of `src/gate/weights.rs` again, and prints them:
//! `cargo bench --bench fit [-- GENERATIONS]`.
//!
//! The suites, sizes, harms and seeds here are none of those that `benches/gate.rs` reports on.

#[path = "../tests/support/suites.rs"]
mod suites;

use std::collections::BTreeMap;

use agent_eval::internals::{Change, FITTED, Scenario, Score, Weights};
use fastrand::Rng;
use suites::{Cell, Drawn, Kind, normal};

const STEADY: Kind = Kind::Mixed(&[(0.99, 0.58), (0.94, 0.22), (0.75, 0.13), (0.45, 0.07)]);
const UNEVEN: Kind = Kind::Beta(0.76, 0.35);
/// It has few solid cases, so it counts for less, and only on cost and false alarms.
const WEAK: Kind = Kind::Beta(0.7, 0.8);

/// Each size, with the share of halved cases and of quartered ones to catch.
const SIZES: [(usize, f64, f64); 4] = [
    (9, 0.72, 0.94),
    (19, 0.67, 0.94),
    (54, 0.57, 0.94),
    (110, 0.4, 0.89),
];
const RUNS: u32 = 500;
/// Far from the seeds of the reports.
const FIRST_SEED: u32 = 1 << 30;

const CANDIDATES: usize = 10;
const KEPT: usize = 3;
/// The standard deviation of a step, in the logarithm of each number.
const FIRST_STEP: f64 = 0.15;
const LAST_STEP: f64 = 0.06;

/// How badly a figure misses its aim, when `short` of it. It fades out smoothly, so that a margin
/// counts too. `scale` is a miss that matters.
fn miss(short: f64, scale: f64) -> f64 {
    (1.0 + (2.0 * short / scale).exp()).ln().powi(2)
}

/// The share of runs that catch each harm.
struct Caught {
    broken: f64,
    quartered: f64,
    halved: f64,
    tag: f64,
    scaled: f64,
    shifted: f64,
    masked: f64,
    flaky_broken: f64,
}

fn harms(suite: &Drawn, rng: &mut Rng) -> [Change; 8] {
    let same = || Change::none(&suite.rates);
    let drop = suite.gate.drop * 0.97;
    [
        same().of_solid(1, |_| 0.03, rng),
        same().of_solid(1, |rate| rate * 0.245, rng),
        same().of_solid(1, |rate| rate * 0.49, rng),
        same().of_tag(&suite.cases, 0.68, rng),
        Scenario::Scaled.apply(&suite.rates, &[], drop, rng),
        Scenario::Shifted.apply(&suite.rates, &[], drop, rng),
        Scenario::Masked.apply(&suite.rates, &[], drop, rng),
        same().of_nearest(0.75, 0.03),
    ]
}

fn caught(cell: &Cell) -> Caught {
    let runs = cell.each(RUNS, |suite, rng| {
        harms(suite, rng).map(|harm| Score::play(&suite.gate, &harm, rng))
    });
    let all = |at: usize| runs.iter().map(|run| run[at]).sum::<Score>();
    let red = |at: usize| all(at).per_run(all(at).red);
    Caught {
        broken: red(0),
        quartered: red(1),
        halved: red(2),
        tag: all(3).per_run(all(3).named),
        scaled: red(4),
        shifted: red(5),
        masked: red(6),
        flaky_broken: red(7),
    }
}

fn loss_on_harms(cell: &Cell, halved: f64, quartered: f64) -> f64 {
    let caught = caught(cell);
    let mut loss = miss(0.993 - caught.broken, 0.012)
        + miss(quartered - caught.quartered, 0.008)
        + miss(halved - caught.halved, 0.03)
        + miss(0.88 - caught.flaky_broken, 0.05)
        + miss(0.96 - caught.scaled, 0.015)
        + miss(0.94 - caught.shifted, 0.05);
    if cell.cases > 10 {
        loss += miss(0.91 - caught.tag, 0.025);
    }
    if cell.cases > 40 {
        loss += miss(0.91 - caught.masked, 0.025);
    }
    let gained = cell.play_gain(RUNS);
    loss + miss(0.83 - gained.per_run(gained.better), 0.03)
}

fn loss_on_unchanged(cell: &Cell, most_calls: f64) -> f64 {
    let score = cell.play(Scenario::Unchanged, 2 * RUNS);
    let calls = score.per_run(score.calls as f64) / cell.cases as f64;
    miss(calls - most_calls, 0.08) + miss(score.per_run(score.red) - 0.017, 0.008)
}

fn loss(weights: &Weights, first_seed: u32) -> f64 {
    let mut loss = 0.0;
    for (cases, halved, quartered) in SIZES {
        let cell = |kind| Cell {
            weights: weights.clone(),
            tag_size: Some(9 + usize::from(cases != 54)),
            first_seed,
            ..Cell::usual(kind, cases)
        };
        let most_calls = if cases < 10 { 3.35 } else { 3.2 };
        loss += loss_on_unchanged(&cell(WEAK), most_calls + 0.2) / 20.0;
        for cell in [cell(STEADY), cell(UNEVEN)] {
            loss += loss_on_unchanged(&cell, most_calls) + loss_on_harms(&cell, halved, quartered);
            if cases == 54 {
                loss += miss(cell.wall_time(RUNS) - 14.8, 0.6);
            }
        }
    }
    loss
}

/// Each number's logarithm, by its name.
type Point = BTreeMap<String, f64>;

fn weights_at(point: &Point) -> Weights {
    let numbers = point.iter().map(|(name, log)| (name.clone(), log.exp()));
    serde_json::from_value(numbers.collect()).expect("the names are those of the weights")
}

/// An evolution strategy: each generation moves to the mean of its best candidates. They meet the
/// same suites, and the next generation meets new ones.
fn next_generation(centre: &Point, step: f64, first_seed: u32, rng: &mut Rng) -> Point {
    let mut candidates = Vec::new();
    for _ in 0..CANDIDATES / 2 {
        let moves: Vec<f64> = centre.keys().map(|_| step * normal(rng)).collect();
        for sign in [1.0, -1.0] {
            let moved = centre.iter().zip(&moves);
            let point: Point = moved
                .map(|((name, log), by)| (name.clone(), log + sign * by))
                .collect();
            candidates.push((loss(&weights_at(&point), first_seed), point));
        }
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    eprintln!("best loss {:.1}", candidates[0].0);
    let mean = |name: &String| {
        candidates[..KEPT]
            .iter()
            .map(|(_, point)| point[name])
            .sum::<f64>()
            / KEPT as f64
    };
    centre
        .keys()
        .map(|name| (name.clone(), mean(name)))
        .collect()
}

fn main() {
    let generations: u32 = std::env::args()
        .find_map(|argument| argument.parse().ok())
        .unwrap_or(30);
    let start = serde_json::to_value(FITTED).expect("the weights are numbers");
    let names = start.as_object().expect("the weights have names");
    let mut centre: Point = serde_json::from_value(start.clone()).expect("the weights are numbers");
    centre.values_mut().for_each(|number| *number = number.ln());
    let mut rng = Rng::with_seed(1);
    for generation in 0..generations {
        let done = f64::from(generation) / f64::from(generations);
        let step = FIRST_STEP + (LAST_STEP - FIRST_STEP) * done;
        centre = next_generation(&centre, step, FIRST_SEED + generation * 2 * RUNS, &mut rng);
    }
    println!("pub const FITTED: Weights = Weights {{");
    for name in names.keys() {
        let rounded: f64 = format!("{:.2e}", centre[name].exp())
            .parse()
            .expect("a number");
        println!("    {name}: {rounded:?},");
    }
    println!("}};");
}
