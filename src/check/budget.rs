//! What a trial used, against what it may use. Budget checks and trial limits both read this.

use std::time::Duration;

use super::{Finding, Tested};
use crate::spec::case::Limits;
use crate::spec::check::Budget;
use crate::transcript::Transcript;
use crate::trial::{Fault, FaultKind, Mismatch};

/// What is allowed, and what was used if that is known.
fn measure(budget: Budget, transcript: &Transcript) -> (f64, Option<f64>) {
    match budget {
        Budget::ToolCalls(most) => (most as f64, transcript.tool_calls.as_ref().map(|calls| calls.len() as f64)),
        Budget::Steps(most) => (most as f64, transcript.steps().map(|steps| steps as f64)),
        Budget::Tokens(most) => (most as f64, transcript.usage.tokens().map(|tokens| tokens as f64)),
        Budget::Cost(most) => (most, transcript.usage.cost_usd),
        Budget::Time(most) => (most.as_secs_f64(), transcript.seconds),
    }
}

fn amount(budget: Budget, value: f64) -> String {
    match budget {
        Budget::ToolCalls(_) => crate::text::count(value, "tool call"),
        Budget::Steps(_) => crate::text::count(value, "step"),
        Budget::Tokens(_) => crate::text::count(value, "token"),
        Budget::Cost(_) => format!("${}", (value * 1e8).round() / 1e8),
        Budget::Time(_) => format!("{}s", (value * 1e3).round() / 1e3),
    }
}

/// Sums of prices carry rounding error, which must not break a budget that was met exactly.
fn fits(used: f64, most: f64) -> bool {
    used <= most * (1.0 + 1e-12)
}

pub fn test(budget: Budget, transcript: &Transcript) -> Tested<'static> {
    let (most, used) = measure(budget, transcript);
    let used = used.ok_or(match budget {
        Budget::ToolCalls(_) | Budget::Steps(_) => super::tools::UNREPORTED,
        Budget::Tokens(_) => {
            "the tokens are unknown; add `usage` with `input_tokens` and `output_tokens` to the agent's reply"
        }
        Budget::Cost(_) => {
            "the cost is unknown; add `usage.cost_usd` to the agent's reply, or its model under `prices`"
        }
        Budget::Time(_) => "this transcript has no recorded time",
    })?;
    Ok(Finding::new(fits(used, most), move || {
        Mismatch::new(format!("at most {}", amount(budget, most)), amount(budget, used))
    }))
}

/// The first limit that the transcript is known to have passed.
pub fn broken_limit(limits: Limits, transcript: &Transcript) -> Option<Fault> {
    limits.budgets().find_map(|budget| {
        let (most, used) = measure(budget, transcript);
        let used = used.filter(|&used| !fits(used, most))?;
        Some(FaultKind::Limit.because(format!(
            "went over its limit of {}, with {}",
            amount(budget, most),
            amount(budget, used)
        )))
    })
}

/// The same, for an agent that was not stopped.
pub fn overrun_limit(limits: Limits, transcript: &Transcript) -> Option<Fault> {
    broken_limit(limits, transcript).map(|fault| Fault { kind: FaultKind::Over, ..fault })
}

pub fn timed_out(limit: Duration) -> Fault {
    FaultKind::Limit.because(format!(
        "timed out: stopped at its time limit of {}",
        amount(Budget::Time(limit), limit.as_secs_f64())
    ))
}
