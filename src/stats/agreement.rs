//! How well two raters agree.

use std::collections::BTreeMap;

use super::interval::{Estimate, Rate};

/// Pairs of ratings, each with the weight that undoes how it was sampled.
#[derive(Debug)]
pub struct Agreement<C> {
    cells: BTreeMap<(C, C), Cell>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cell {
    count: u32,
    weight: f64,
    squares: f64,
}

impl<C: Ord + Copy> FromIterator<(C, C, f64)> for Agreement<C> {
    fn from_iter<I: IntoIterator<Item = (C, C, f64)>>(ratings: I) -> Self {
        let mut cells = BTreeMap::<_, Cell>::new();
        for (first, second, weight) in ratings {
            let cell = cells.entry((first, second)).or_default();
            *cell = Cell {
                count: cell.count + 1,
                weight: cell.weight + weight,
                squares: cell.squares + weight * weight,
            };
        }
        Self { cells }
    }
}

impl<C: Ord + Copy> Agreement<C> {
    fn sum(&self, keep: impl Fn(C, C) -> bool) -> Cell {
        self.cells.iter().filter(|((a, b), _)| keep(*a, *b)).fold(
            Cell::default(),
            |sum, (_, cell)| Cell {
                count: sum.count + cell.count,
                weight: sum.weight + cell.weight,
                squares: sum.squares + cell.squares,
            },
        )
    }

    pub fn count(&self, keep: impl Fn(C, C) -> bool) -> u32 {
        self.sum(keep).count
    }

    /// How often the second rater agrees, among the first rater's ratings that `keep` picks.
    pub fn rate(&self, keep: impl Fn(C) -> bool) -> Option<Rate> {
        let all = self.sum(|first, _| keep(first));
        let same = self.sum(|first, second| keep(first) && first == second);
        // Kish's effective size, counting one more rating of the heaviest kind: under uneven
        // weights, a heavy cell that happens to be empty would otherwise make the rate look
        // certain.
        let heaviest = self
            .cells
            .values()
            .map(|cell| cell.squares / cell.weight)
            .fold(0.0, f64::max);
        let size = all.weight / heaviest.max(all.squares / all.weight);
        (all.count > 0).then(|| Rate {
            value: same.weight / all.weight,
            size,
        })
    }

    /// Cohen's kappa, with the interval of the observed agreement carried through. Raters who only
    /// ever use one class have shown no skill, so that is 0.
    pub fn kappa(&self) -> Option<Estimate> {
        let observed = self.rate(|_| true)?.estimate();
        let total = self.sum(|_, _| true).weight;
        let chance: f64 = (self.cells.iter())
            .map(|((first, _), cell)| cell.weight * self.sum(|_, second| second == *first).weight)
            .sum::<f64>()
            / (total * total);
        let kappa = |agreement: f64| ((agreement - chance) / (1.0 - chance)).max(-1.0);
        Some(if chance > 1.0 - 1e-12 {
            Estimate {
                value: 0.0,
                low: -1.0,
                high: 1.0,
            }
        } else {
            Estimate {
                value: kappa(observed.value),
                low: kappa(observed.low),
                high: kappa(observed.high),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Tally;

    fn table(cells: [usize; 4]) -> Agreement<bool> {
        let kinds = [
            (true, true, 1.0),
            (true, false, 1.0),
            (false, true, 1.0),
            (false, false, 1.0),
        ];
        kinds
            .into_iter()
            .zip(cells)
            .flat_map(|(kind, count)| vec![kind; count])
            .collect()
    }

    #[test]
    fn kappa_matches_a_worked_example() {
        // Agreement 0.7 where chance gives 0.5 * 0.6 + 0.5 * 0.4.
        assert!((table([20, 5, 10, 15]).kappa().unwrap().value - 0.4).abs() < 1e-12);
    }

    #[test]
    fn a_rater_who_always_passes_has_no_skill() {
        assert!(table([90, 0, 10, 0]).kappa().unwrap().value.abs() < 1e-12);
        assert_eq!(table([90, 0, 0, 0]).kappa().unwrap().value, 0.0);
    }

    #[test]
    fn intervals_cover_the_truth_under_even_and_stratified_sampling() {
        let share = 0.85;
        let tpr = 0.9;
        let tnr = 0.8;
        let judged_pass = share * tpr + (1.0 - share) * (1.0 - tnr);
        let chance = share * judged_pass + (1.0 - share) * (1.0 - judged_pass);
        let kappa = (share * tpr + (1.0 - share) * tnr - chance) / (1.0 - chance);
        let mut rng = fastrand::Rng::with_seed(4);
        for keep_pass in [1.0, 0.25] {
            let mut covered = [Tally::default(); 3];
            for _ in 0..1000 {
                let item = |_| {
                    let human = rng.f64() < share;
                    let judge = human == (rng.f64() < if human { tpr } else { tnr });
                    let kept = if judge { keep_pass } else { 1.0 };
                    (rng.f64() < kept).then_some((human, judge, 1.0 / kept))
                };
                let sample: Agreement<bool> = (0..150).filter_map(item).collect();
                let rate = |class| sample.rate(|human| human == class).map(Rate::estimate);
                for (slot, (estimate, truth)) in [
                    (rate(true), tpr),
                    (rate(false), tnr),
                    (sample.kappa(), kappa),
                ]
                .iter()
                .enumerate()
                {
                    covered[slot] = covered[slot]
                        + estimate
                            .iter()
                            .map(|e| (e.low..=e.high).contains(truth))
                            .collect();
                }
            }
            assert!(
                covered.iter().all(|tally| tally.rate() >= 0.94),
                "{keep_pass}: {covered:?}"
            );
        }
    }
}
