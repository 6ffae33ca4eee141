//! The gate's settings, in users' terms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How many trials each case gets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trials {
    Auto,
    /// What a baseline takes: [`RECORDING_TRIALS`], and as many again where those were mixed.
    Recording,
    #[serde(untagged)]
    Exactly(u32),
}

pub(crate) const RECORDING_TRIALS: u32 = 10;
pub(crate) const MOST_TRIALS: u32 = 1_000_000;

impl std::str::FromStr for Trials {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(count @ 1..=MOST_TRIALS) => Ok(Self::Exactly(count)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(format!(
                "trials must be `auto` or a whole number from 1 to {MOST_TRIALS}"
            )),
        }
    }
}

/// Something that a trial uses up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// In US dollars.
    Cost,
    /// In seconds.
    Time,
    Tokens,
    Steps,
}

impl Measure {
    pub const ALL: [Self; 4] = [Self::Cost, Self::Time, Self::Tokens, Self::Steps];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::Time => "time",
            Self::Tokens => "tokens",
            Self::Steps => "steps",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub false_alarms: f64,
    /// The fall in the suite's pass rate that is worth catching, as a share. None leaves it to the
    /// suite's size.
    pub drop: Option<f64>,
    pub min_trials: u32,
    pub max_trials: u32,
    /// The growth allowed in each measure's mean, as a share.
    pub max_growth: BTreeMap<Measure, f64>,
}

pub(crate) const LEAST_USUAL_DROP: f64 = 0.1;

/// Proving that one case among many has halved can take this many. A user who pays for more first
/// trials gets longer follow-ups too.
pub fn usual_max_trials(min_trials: u32) -> u32 {
    match min_trials {
        ..=2 => 80,
        3 => 140,
        _ => min_trials.max(200),
    }
}

impl Policy {
    /// In a small suite, 10 points are one case's worth, and that case is watched on its own.
    pub fn drop_for(&self, cases: usize) -> f64 {
        self.drop.unwrap_or(match cases {
            ..=10 => 0.2,
            11..=20 => 0.15,
            _ => LEAST_USUAL_DROP,
        })
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            false_alarms: 0.05,
            drop: None,
            min_trials: 1,
            max_trials: usual_max_trials(1),
            max_growth: BTreeMap::new(),
        }
    }
}

impl std::fmt::Display for Trials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exactly(count) => count.fmt(f),
            Self::Auto | Self::Recording => f.write_str("auto"),
        }
    }
}

/// What makes one case strict, apart from its checks.
#[derive(Clone, Debug, Default)]
pub struct Strictness {
    pub critical: usize,
    pub floor: Option<f64>,
    pub tags: Vec<String>,
    pub quarantine: Option<String>,
}

impl Strictness {
    /// The first of `tags` that the case has.
    pub(crate) fn tag_among<'a>(&self, tags: &'a [String]) -> Option<&'a String> {
        tags.iter()
            .find(|tag| self.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
    }
}
