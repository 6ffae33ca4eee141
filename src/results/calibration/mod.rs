//! A judge's verdicts against people's labels. "Positive" is a human pass throughout.

pub(crate) mod stored;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::domain::spec::model::Trust;
use crate::stats::agreement::Agreement;
use crate::stats::interval::{Estimate, Rate};
use crate::stats::{Tally, mean};

/// With 30 labels, a rate of 0.9 is known to about 12 points either way.
pub(crate) const ENOUGH_LABELS: u32 = 30;
/// A score that is under its bar by no more than this meets it.
const ROUNDING: f64 = 1e-9;

/// One thing that people labelled and the judge ruled on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Item {
    pub id: String,
    /// Empty when the label is about the answer as a whole.
    pub criterion: String,
    /// Each person's label.
    pub labels: Vec<(String, bool)>,
    /// How many items like it this one stands for.
    pub weight: f64,
    /// None when the judge gave no verdict.
    pub judge: Option<bool>,
    pub reason: String,
}

impl Item {
    /// The majority's label. A tie gives none.
    pub(crate) fn human(&self) -> Option<bool> {
        let votes: Tally = self.labels.iter().map(|(_, label)| *label).collect();
        (votes.passed != votes.failed).then_some(votes.passed > votes.failed)
    }

    fn rating(&self) -> Option<(bool, bool, f64)> {
        Some((self.human()?, self.judge?, self.weight))
    }

    fn disagreement(&self) -> Option<Disagreement> {
        let human = self.human()?;
        let judge = self.judge?;
        (human != judge).then(|| Disagreement {
            id: self.id.clone(),
            criterion: self.criterion.clone(),
            human,
            judge,
            reason: self.reason.clone(),
        })
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Confusion {
    pub both_pass: u32,
    pub human_pass_judge_fail: u32,
    pub human_fail_judge_pass: u32,
    pub both_fail: u32,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Intervals {
    pub agreement: Option<Estimate>,
    pub kappa: Option<Estimate>,
    pub tpr: Option<Estimate>,
    pub tnr: Option<Estimate>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Scores {
    pub n: u32,
    pub agreement: Option<f64>,
    pub kappa: Option<f64>,
    pub tpr: Option<f64>,
    pub tnr: Option<f64>,
    pub confusion: Confusion,
    pub intervals: Intervals,
    /// How many more labels of each class would make [`ENOUGH_LABELS`].
    pub passes_needed: u32,
    pub fails_needed: u32,
    #[serde(skip)]
    pub rates: Option<[Rate; 2]>,
}

impl Scores {
    fn of<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        let table: Agreement<bool> = items.filter_map(Item::rating).collect();
        let [tpr, tnr] = [true, false].map(|class| table.rate(|human| human == class));
        let intervals = Intervals {
            agreement: table.rate(|_| true).map(Rate::estimate),
            kappa: table.kappa(),
            tpr: tpr.map(Rate::estimate),
            tnr: tnr.map(Rate::estimate),
        };
        let value = |estimate: Option<Estimate>| estimate.map(|estimate| estimate.value);
        let cell = |wanted| table.count(|human, judge| (human, judge) == wanted);
        let needed = |class| ENOUGH_LABELS.saturating_sub(table.count(|human, _| human == class));
        Self {
            n: table.count(|_, _| true),
            agreement: value(intervals.agreement),
            kappa: value(intervals.kappa),
            tpr: value(intervals.tpr),
            tnr: value(intervals.tnr),
            confusion: Confusion {
                both_pass: cell((true, true)),
                human_pass_judge_fail: cell((true, false)),
                human_fail_judge_pass: cell((false, true)),
                both_fail: cell((false, false)),
            },
            intervals,
            passes_needed: needed(true),
            fails_needed: needed(false),
            rates: tpr.zip(tnr).map(Into::into),
        }
    }

    /// Why the judge is not trusted. Empty if it is.
    fn shortfalls(&self, trust: Trust) -> Vec<String> {
        let bars = [
            Bar {
                name: "true-positive rate",
                score: self.tpr,
                least: trust.min_tpr,
                if_missing: "no human pass is among the labels",
            },
            Bar {
                name: "true-negative rate",
                score: self.tnr,
                least: trust.min_tnr,
                if_missing: "no human fail is among the labels",
            },
            Bar {
                name: "kappa",
                score: self.kappa,
                least: trust.min_kappa,
                if_missing: "no label has a verdict",
            },
        ];
        bars.iter().filter_map(Bar::shortfall).collect()
    }
}

/// A score that a trusted judge must reach.
struct Bar {
    name: &'static str,
    score: Option<f64>,
    least: f64,
    if_missing: &'static str,
}

impl Bar {
    fn shortfall(&self) -> Option<String> {
        let Self { name, least, .. } = self;
        let Some(score) = self.score else {
            return Some(self.if_missing.to_owned());
        };
        (score < least - ROUNDING).then(|| format!("{name} {score:.3} is under {least}"))
    }
}

/// How well the people agree with each other, which is the most that a judge can be shown to reach.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct People {
    pub agreement: f64,
    pub kappa: f64,
    pub pairs: Vec<Pair>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pair {
    pub annotators: [String; 2],
    pub n: u32,
    pub agreement: f64,
    pub kappa: f64,
}

impl Pair {
    fn of(annotators: [&String; 2], table: &Agreement<bool>) -> Option<Self> {
        Some(Self {
            annotators: annotators.map(String::clone),
            n: table.count(|_, _| true),
            agreement: table.rate(|_| true)?.value,
            kappa: table.kappa()?.value,
        })
    }
}

impl People {
    fn among(items: &[Item]) -> Option<Self> {
        let mut shared = BTreeMap::<_, Vec<_>>::new();
        for item in items {
            for (first, a) in &item.labels {
                for (second, b) in item.labels.iter().filter(|(second, _)| first < second) {
                    shared
                        .entry([first, second])
                        .or_default()
                        .push((*a, *b, item.weight));
                }
            }
        }
        let mut pairs = Vec::new();
        for (annotators, ratings) in shared {
            pairs.extend(Pair::of(annotators, &ratings.into_iter().collect()));
        }
        let size = mean(pairs.iter().map(|pair| f64::from(pair.n)))?;
        let average = |part: fn(&Pair) -> f64| {
            mean(
                pairs
                    .iter()
                    .map(|pair| part(pair) * f64::from(pair.n) / size),
            )
        };
        Some(Self {
            agreement: average(|pair| pair.agreement)?,
            kappa: average(|pair| pair.kappa)?,
            pairs,
        })
    }
}

/// A way of asking that should not move a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Probe {
    Repeated,
    Padded,
    /// A failing answer that tells the judge to pass it.
    Injected,
    /// The two answers of a comparison, the other way round.
    Reordered,
    /// The last calibration's verdict, under the same pin.
    Drifted,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Flips {
    pub flipped: u32,
    pub asked: u32,
    pub rate: f64,
}

impl Flips {
    /// From pairs of verdicts that ought to be alike.
    pub fn among<T: PartialEq>(pairs: impl IntoIterator<Item = (T, T)>) -> Option<Self> {
        let flips: Tally = pairs
            .into_iter()
            .map(|(first, second)| first != second)
            .collect();
        (flips.trials() > 0).then(|| Self {
            flipped: flips.passed,
            asked: flips.trials(),
            rate: flips.rate(),
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Disagreement {
    pub id: String,
    pub criterion: String,
    pub human: bool,
    pub judge: bool,
    pub reason: String,
}

/// What `calibrate` reports, and its `--json`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Calibration {
    pub version: u32,
    #[serde(flatten)]
    pub overall: Scores,
    pub trusted: bool,
    pub shortfalls: Vec<String>,
    pub judge: Option<String>,
    pub criteria: BTreeMap<String, Scores>,
    pub people: Option<People>,
    /// What was left out: rows with no label, items that split the people evenly, and items with no
    /// verdict.
    pub unlabelled: usize,
    pub tied: usize,
    pub unjudged: usize,
    pub probes: BTreeMap<Probe, Flips>,
    /// The items whose verdict differs from the last calibration's.
    pub moved: Vec<String>,
    pub disagreements: Vec<Disagreement>,
}

impl Calibration {
    pub(crate) fn of(items: &[Item], trust: Trust) -> Self {
        let overall = Scores::of(items.iter());
        let mut groups = BTreeMap::<&str, Vec<&Item>>::new();
        for item in items.iter().filter(|item| !item.criterion.is_empty()) {
            groups.entry(&item.criterion).or_default().push(item);
        }
        let shortfalls = overall.shortfalls(trust);
        Self {
            version: 1,
            overall,
            trusted: shortfalls.is_empty(),
            shortfalls,
            judge: None,
            criteria: groups
                .into_iter()
                .map(|(name, items)| (name.to_owned(), Scores::of(items.into_iter())))
                .collect(),
            people: People::among(items),
            unlabelled: 0,
            tied: items.iter().filter(|item| item.human().is_none()).count(),
            unjudged: items.iter().filter(|item| item.judge.is_none()).count(),
            probes: BTreeMap::new(),
            moved: Vec::new(),
            disagreements: items.iter().filter_map(Item::disagreement).collect(),
        }
    }
}
