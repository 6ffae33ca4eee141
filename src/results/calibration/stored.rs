//! A calibration as it is kept beside the baselines, and what it says of a later run's judge.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::pin::Pin;
use crate::stats::interval::Rate;

pub(crate) const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub version: u32,
    pub pin: Pin,
    pub date: String,
    pub n: u32,
    pub trusted: bool,
    pub kappa: Option<f64>,
    /// The true-positive and true-negative rates.
    pub rates: Option<[Rate; 2]>,
    /// How many criteria one label covered, on average.
    pub criteria_per_label: f64,
    /// A hash of each question that was checked.
    pub questions: BTreeSet<String>,
    /// The verdict on each question and transcript, by hash, to see later whether the judge has
    /// moved.
    pub verdicts: BTreeMap<String, bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Calibrated,
    Failed,
    /// Calibrated once, but under another pin or for other questions.
    Stale,
    Unchecked,
}

/// The standing of the judge with `pin`, and the calibration that gives it.
///
/// `asked` are the hashes of the questions in the run, and `existing` those of the whole suite.
pub(crate) fn standing<'a>(
    all: &'a [Stored],
    pin: &Pin,
    asked: &BTreeSet<String>,
    existing: &BTreeSet<String>,
) -> (Standing, Option<&'a Stored>) {
    let own = all
        .iter()
        .filter(|stored| pin.change_from(&stored.pin).is_none())
        .max_by_key(|stored| &stored.date);
    match own {
        // A failure stands until a question that it covered is mended.
        Some(stored) if !stored.trusted && stored.questions.is_subset(existing) => {
            (Standing::Failed, own)
        }
        Some(stored) if stored.trusted && asked.is_subset(&stored.questions) => {
            (Standing::Calibrated, own)
        }
        _ if all.is_empty() => (Standing::Unchecked, None),
        _ => (Standing::Stale, None),
    }
}
