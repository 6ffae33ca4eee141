//! Whether trials timed out because the agent is slow, or because they queued at a server that
//! takes few at a time. From outside the two look alike, so the trials are run again one by one.

use std::time::Duration;

/// With fewer trials at once, an agent that hangs now and then could pass all its reruns by luck.
const TELLING_CROWD: usize = 8;

/// The trials that ran beside one that timed out. Times are in seconds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Crowd {
    pub limit: f64,
    pub answered: Vec<f64>,
    /// Those that timed out, or are still running.
    pub unanswered: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Culprit {
    /// The time-outs are the agent's own.
    Agent,
    /// The reruns take their place.
    Queue,
    /// They may be either, so they count as errors.
    Unsure,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values
        .get(values.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0.0)
}

impl Crowd {
    fn size(&self) -> usize {
        self.answered.len() + self.unanswered
    }

    fn usual_time(&self) -> f64 {
        median(
            self.answered
                .iter()
                .copied()
                .chain(std::iter::repeat_n(self.limit, self.unanswered))
                .collect(),
        )
    }

    /// A queue slows every trial down, where a hang strikes one among quick ones.
    pub(crate) fn may_be_a_queue(&self) -> bool {
        self.size() > 1 && self.usual_time() >= self.limit / 3.0
    }

    /// How long the server may still be busy with the requests of the trials that gave up.
    pub(crate) fn backlog(&self) -> Duration {
        let quickest = self
            .answered
            .iter()
            .copied()
            .reduce(f64::min)
            .unwrap_or(0.0);
        let each = quickest.min(self.limit / self.answered.len().max(1) as f64);
        Duration::from_secs_f64(each * self.unanswered as f64)
    }

    /// `alone` has the time of each rerun, when none of them timed out.
    pub(crate) fn cause(&self, alone: &[f64]) -> Culprit {
        let was_slowed =
            self.usual_time() >= 1.5 * median(alone.to_vec()) || 2 * self.unanswered >= self.size();
        match (was_slowed, self.size() >= TELLING_CROWD) {
            (false, _) => Culprit::Agent,
            (true, true) => Culprit::Queue,
            (true, false) => Culprit::Unsure,
        }
    }

    /// How many trials at once would leave each of them half its time to spare.
    pub(crate) fn fitting_concurrency(&self, alone: &[f64]) -> usize {
        let slowest = alone.iter().copied().fold(0.0, f64::max);
        ((self.limit / (2.0 * slowest)) as usize)
            .min(self.size() / 2)
            .max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_crowd_that_was_slow_as_a_whole_and_is_quick_alone_is_a_queue() {
        let crowd = |answered: &[f64], unanswered| Crowd {
            limit: 10.0,
            answered: answered.to_vec(),
            unanswered,
        };
        let table = [
            (crowd(&[2.0, 4.0, 6.0, 8.0], 12), 2.0, Some(Culprit::Queue)),
            (crowd(&[], 16), 3.0, Some(Culprit::Queue)),
            (crowd(&[4.0, 8.0], 2), 4.0, Some(Culprit::Unsure)),
            (crowd(&[8.0; 14], 2), 8.0, Some(Culprit::Agent)),
            (crowd(&[1.0; 11], 5), 1.0, None),
            (crowd(&[], 1), 1.0, None),
        ];
        for (crowd, alone, expected) in table {
            assert_eq!(
                crowd.may_be_a_queue().then(|| crowd.cause(&[alone])),
                expected,
                "{crowd:?}"
            );
        }
    }
}
