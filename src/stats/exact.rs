//! Exact one-sided tests for a fall in pass rate. They assume nothing but independent trials.

use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::function::factorial::ln_binomial;

use super::Tally;

/// Equal p-values reached by different sums must still compare as equal.
const SLACK: f64 = 1.0 + 1e-9;
const NEGLIGIBLE: f64 = 1e-18;

/// A distribution over pass counts, from `lowest` upward.
#[derive(Clone)]
struct Counts {
    lowest: u32,
    chances: Vec<f64>,
}

impl Counts {
    /// How one case's passes would fall on the new side if old and new trials were alike.
    fn hypergeometric(before: Tally, now: Tally) -> Self {
        let all = before + now;
        let drawn = now.trials();
        let lowest = drawn.saturating_sub(all.failed);
        let choose = |n: u32, k: u32| ln_binomial(n.into(), k.into());
        let chance = |k| {
            (choose(all.passed, k) + choose(all.failed, drawn - k) - choose(all.trials(), drawn))
                .exp()
        };
        Self {
            lowest,
            chances: (lowest..=drawn.min(all.passed)).map(chance).collect(),
        }
    }

    fn at_most(&self, count: u32) -> f64 {
        self.chances
            .iter()
            .take((count + 1).saturating_sub(self.lowest) as usize)
            .sum()
    }

    /// What remains once the lowest counts, up to a total chance of `level`, are taken away.
    fn above_tail(&self, level: f64) -> Self {
        let mut tail = 0.0;
        let mut cut = 0;
        for chance in &self.chances {
            tail += chance;
            if !within(tail, level) {
                break;
            }
            cut += 1;
        }
        Self {
            lowest: self.lowest + cut as u32,
            chances: self.chances[cut..].to_vec(),
        }
    }

    fn total(&self) -> f64 {
        self.chances.iter().sum()
    }

    /// The distribution of this count plus an independent one.
    fn plus(&self, other: &Self) -> Self {
        let mut chances = vec![0.0; self.chances.len() + other.chances.len()];
        for (shift, weight) in other.chances.iter().enumerate() {
            for (slot, chance) in chances[shift..].iter_mut().zip(&self.chances) {
                *slot += weight * chance;
            }
        }
        // Dropping empty tails keeps the width near the square root of the number of cases.
        let matters = |&chance: &f64| chance > NEGLIGIBLE;
        let start = chances.iter().position(matters).unwrap_or(0);
        let end = chances.iter().rposition(matters).map_or(0, |last| last + 1);
        Self {
            lowest: self.lowest + other.lowest + start as u32,
            chances: chances[start..end].to_vec(),
        }
    }

    fn sum_of(parts: &[Self]) -> Self {
        let zero = Self {
            lowest: 0,
            chances: vec![1.0],
        };
        parts.iter().fold(zero, |sum, part| sum.plus(part))
    }
}

/// Fisher's test: the chance of so few passes now, had nothing changed.
pub fn fisher(before: Tally, now: Tally) -> f64 {
    Counts::hypergeometric(before, now)
        .at_most(now.passed)
        .min(1.0)
}

/// The chance of so few passes from a case whose true rate is `rate`.
pub fn binomial(now: Tally, rate: f64) -> f64 {
    Binomial::new(rate, now.trials().into()).map_or(1.0, |binomial| binomial.cdf(now.passed.into()))
}

/// One p-value for "the total fell, or some case did", over `(before, now)` pairs.
///
/// The statistic is the smallest of the stratified test's p-value and every case's own. Its null
/// distribution is worked out exactly, so a case that could never look extreme costs the others
/// nothing.
pub fn any_fall(pairs: &[(Tally, Tally)]) -> f64 {
    let telling: Vec<_> = pairs
        .iter()
        .filter(|(before, now)| (*before + *now).is_mixed())
        .collect();
    let cases: Vec<_> = telling
        .iter()
        .map(|(before, now)| Counts::hypergeometric(*before, *now))
        .collect();
    let total = Counts::sum_of(&cases);
    let suite = total.at_most(telling.iter().map(|(_, now)| now.passed).sum());
    let smallest = cases
        .iter()
        .zip(&telling)
        .map(|(case, (_, now))| case.at_most(now.passed))
        .fold(suite, f64::min);

    let ordinary: Vec<_> = cases.iter().map(|case| case.above_tail(smallest)).collect();
    let some_case_extreme = 1.0 - ordinary.iter().map(Counts::total).product::<f64>();
    let only_total_extreme = match total.above_tail(smallest).lowest.checked_sub(1) {
        Some(highest_extreme) => Counts::sum_of(&ordinary).at_most(highest_extreme),
        None => 0.0,
    };
    (some_case_extreme + only_total_extreme)
        .max(smallest)
        .min(1.0)
}

/// `chance <= level`, forgiving rounding.
pub fn within(chance: f64, level: f64) -> bool {
    chance <= level * SLACK
}

/// The pairs that fell, by Benjamini and Hochberg's procedure at a false discovery rate of `level`.
/// As Tarone proposed, pairs too small ever to reach `level` are not counted as tests.
pub fn which_fell(pairs: &[(Tally, Tally)], level: f64) -> Vec<usize> {
    struct Test {
        index: usize,
        chance: f64,
    }
    let mut tests = Vec::new();
    for (index, &(before, now)) in pairs.iter().enumerate() {
        let counts = Counts::hypergeometric(before, now);
        if within(counts.at_most(counts.lowest), level) {
            let chance = counts.at_most(now.passed);
            tests.push(Test { index, chance });
        }
    }
    tests.sort_by(|a, b| a.chance.total_cmp(&b.chance));
    let holds =
        |&rank: &usize| tests[rank - 1].chance <= level * SLACK * rank as f64 / tests.len() as f64;
    let found = (1..=tests.len()).rev().find(holds).unwrap_or(0);
    tests[..found].iter().map(|test| test.index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fisher_gives_the_tea_tasting_figures() {
        // Fisher, The Design of Experiments: 1/70 for all four cups, 17/70 for three or more.
        assert!((fisher(Tally::new(4, 0), Tally::new(0, 4)) - 1.0 / 70.0).abs() < 1e-12);
        assert!((fisher(Tally::new(3, 1), Tally::new(1, 3)) - 17.0 / 70.0).abs() < 1e-12);
        assert!(fisher(Tally::new(1000, 1000), Tally::new(1000, 1000)) > 0.5);
    }

    #[test]
    fn with_one_trial_a_side_it_is_the_sign_test() {
        let pass = Tally::new(1, 0);
        let fail = Tally::new(0, 1);
        let pairs = [
            vec![(pass, fail); 9],
            vec![(fail, pass); 1],
            vec![(pass, pass); 30],
        ]
        .concat();
        assert!((any_fall(&pairs) - 11.0 / 1024.0).abs() < 1e-12);
    }

    #[test]
    fn any_fall_is_a_valid_p_value_over_every_arrangement() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            // Three cases of six trials each; every way to call three of them new is equally
            // likely.
            let passes: Vec<u32> = (0..3).map(|_| rng.u32(1..6)).collect();
            let picks: Vec<u32> = (0..64u32).filter(|bits| bits.count_ones() == 3).collect();
            let pair = |case: usize, pick: u32| {
                let now = (pick & ((1 << passes[case]) - 1)).count_ones();
                (
                    Tally::new(passes[case] - now, 3 - (passes[case] - now)),
                    Tally::new(now, 3 - now),
                )
            };
            let all: Vec<f64> = (0..8000)
                .map(|n| {
                    any_fall(&[
                        pair(0, picks[n % 20]),
                        pair(1, picks[n / 20 % 20]),
                        pair(2, picks[n / 400]),
                    ])
                })
                .collect();
            for level in [0.01, 0.05, 0.2] {
                let share = all.iter().filter(|&&p| p <= level * SLACK).count() as f64 / 8000.0;
                assert!(share <= level * SLACK, "{passes:?}: {share} at {level}");
            }
        }
    }
}
