//! The middle and the tail of a measurement.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub p95: f64,
    pub worst: f64,
}

impl Spread {
    /// Nearest-rank quantiles, so every figure is one that a trial really had.
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let worst = *values.last()?;
        let at = |share: f64| values[(share * values.len() as f64).ceil() as usize - 1];
        Some(Self {
            median: at(0.5),
            p95: at(0.95),
            worst,
        })
    }
}

/// At most `most` values that keep the shape of all of them, the largest included.
pub(crate) fn thin_out(mut values: Vec<f64>, most: usize) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    if values.len() <= most {
        return values;
    }
    (0..most)
        .map(|i| values[i * (values.len() - 1) / (most - 1)])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_of_one_to_a_hundred() {
        let values: Vec<f64> = (1..=100).rev().map(f64::from).collect();
        assert_eq!(
            Spread::of(values.clone()),
            Some(Spread {
                median: 50.0,
                p95: 95.0,
                worst: 100.0
            })
        );
        assert_eq!(thin_out(values, 4), [1.0, 34.0, 67.0, 100.0]);
        assert_eq!(Spread::of(vec![]), None);
    }
}
