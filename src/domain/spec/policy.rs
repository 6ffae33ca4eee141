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
    /// The fall in the suite's pass rate that is worth catching, as a share.
    pub drop: f64,
    pub min_trials: u32,
    pub max_trials: u32,
    /// The growth allowed in each measure's mean, as a share.
    pub max_growth: BTreeMap<Measure, f64>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            false_alarms: 0.05,
            drop: 0.1,
            min_trials: 1,
            max_trials: 20,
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
#[derive(Clone, Copy, Debug, Default)]
pub struct Strictness {
    pub critical: usize,
    pub floor: Option<f64>,
}
