//! What a model call cost. An unknown price stays unknown; it is never zero.

use std::collections::BTreeMap;

use genai_prices::{PriceRequest, UsageKey};
use serde::{Deserialize, Serialize};

use crate::domain::transcript::Usage;

/// One call's tokens. `input` includes both kinds of cached token, and `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: Option<f64>,
}

/// The user's own prices by model name, in front of the bundled table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    /// `models` are the names that the call went by, the most exact first.
    pub fn cost(&self, models: &[&str], tokens: Tokens) -> Option<f64> {
        if let Some(price) = models.iter().find_map(|model| self.0.get(*model)) {
            let fresh = tokens.input.saturating_sub(tokens.cache_read) as f64 * price.input;
            let cached = tokens.cache_read as f64 * price.cached_input.unwrap_or(price.input);
            return Some((fresh + cached + tokens.output as f64 * price.output) / 1e6);
        }
        models.iter().find_map(|model| bundled(model, tokens))
    }

    pub fn usage(&self, models: &[&str], tokens: Option<Tokens>) -> Usage {
        Usage {
            input_tokens: tokens.map(|tokens| tokens.input),
            output_tokens: tokens.map(|tokens| tokens.output),
            cost_usd: tokens.and_then(|tokens| self.cost(models, tokens)),
        }
    }
}

fn bundled(model: &str, tokens: Tokens) -> Option<f64> {
    // Hosted models carry a version or `latest` in their names. The table takes milliseconds to
    // decode, which a local alias need not pay to learn that it is not listed.
    if !model.contains(|c: char| c.is_ascii_digit() || c == '-') {
        return None;
    }
    let usage = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.input as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
    ]);
    genai_prices::calculate(&PriceRequest::new(model, &usage))
        .ok()
        .map(|price| price.total_price)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_prices_apply_and_unknown_models_stay_unknown() {
        let tokens = Tokens {
            input: 1_000_000,
            output: 100_000,
            cache_read: 500_000,
            cache_write: 0,
        };
        // OpenAI lists gpt-4.1 at $2 in, $0.50 cached and $8 out.
        let cost = Prices::default()
            .cost(&["gpt-4.1-2025-04-14"], tokens)
            .unwrap();
        assert!((cost - (1.0 + 0.25 + 0.8)).abs() < 1e-9);
        for model in ["my-model", "gpt-5-99-unreleased", "claude-opus-5-9"] {
            assert_eq!(Prices::default().cost(&[model], tokens), None, "{model}");
        }
    }
}
