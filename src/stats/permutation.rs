//! A permutation test for growth in a measurement such as cost.

use super::mean;

const SHUFFLES: u32 = 1999;
/// Once this many shuffles beat the real data, the chance is known well enough.
const HOPELESS: u32 = 200;
/// A shuffle that equals the real data, but for rounding, counts as being as high.
const ROUNDING: f64 = 1e-9;

/// One case's old and new values together.
struct Pool {
    values: Vec<f64>,
    /// How many of them are new.
    drawn: usize,
}

/// The chance of a mean this high, had every case's values grown by `factor` and no more.
///
/// Values are shuffled within each `(before, now)` case. The statistic is the mean rather than a
/// rank, because a few trials that loop are what runs up a bill. The seed is fixed, so a stored run
/// always gets the same answer.
pub(crate) fn growth_beyond(cases: &[(&[f64], &[f64])], factor: f64) -> f64 {
    let observed: f64 = cases
        .iter()
        .filter_map(|(_, now)| mean(now.iter().copied()))
        .sum();
    let mut pools = Vec::with_capacity(cases.len());
    for (before, now) in cases {
        let grown = before.iter().map(|value| value * factor);
        pools.push(Pool {
            values: grown.chain(now.iter().copied()).collect(),
            drawn: now.len(),
        });
    }
    let mut rng = fastrand::Rng::with_seed(0);
    let mut as_high = 0;
    for shuffle in 1..=SHUFFLES {
        let mut total = 0.0;
        for Pool { values, drawn } in &mut pools {
            for slot in 0..*drawn {
                let pick = rng.usize(slot..values.len());
                values.swap(slot, pick);
                total += values[slot] / *drawn as f64;
            }
        }
        as_high += u32::from(total >= observed * (1.0 - ROUNDING));
        if as_high == HOPELESS {
            return f64::from(as_high) / f64::from(shuffle);
        }
    }
    f64::from(as_high + 1) / f64::from(SHUFFLES + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alarms(grow: impl Fn(&mut fastrand::Rng) -> f64) -> usize {
        let mut rng = fastrand::Rng::with_seed(5);
        let run = |_: &u32| {
            let mut noisy =
                |grown: bool| (2.0 * rng.f64()).exp() * if grown { grow(&mut rng) } else { 1.0 };
            let data: Vec<(Vec<f64>, Vec<f64>)> = (0..30)
                .map(|_| ((0..10).map(|_| noisy(false)).collect(), vec![noisy(true)]))
                .collect();
            growth_beyond(
                &data
                    .iter()
                    .map(|(a, b)| (&a[..], &b[..]))
                    .collect::<Vec<_>>(),
                1.2,
            ) <= 0.02
        };
        (0..100).filter(run).count()
    }

    #[test]
    fn growth_at_the_limit_is_tolerated_and_loops_in_the_tail_are_not() {
        assert!(alarms(|_| 1.2) <= 5);
        assert!(alarms(|_| 2.2) >= 95);
        assert!(alarms(|rng| if rng.f64() < 0.2 { 20.0 } else { 1.0 }) >= 90);
    }
}
