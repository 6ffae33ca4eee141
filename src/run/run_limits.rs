//! What a whole run is held to.

use crate::domain::trial::{FaultKind, Trial};
use crate::results::summary::cause::causes;
use crate::results::summary::ledger::Ledger;

/// More errors in a row than two full loads of trials and this many are an outage that replacing
/// will not outlast.
const SPARE_ERRORS_IN_A_ROW: usize = 12;

#[derive(Clone, Copy)]
pub(crate) struct RunLimits {
    pub concurrency: usize,
    pub max_cost: Option<f64>,
}

impl RunLimits {
    /// `trial` has just ended. `has_hosted_grader` is whether the judge or the simulated user may
    /// charge for calls.
    pub(crate) fn reason_to_give_up(
        self,
        trial: &Trial,
        ledger: &Ledger,
        errors_in_a_row: usize,
        has_hosted_grader: bool,
    ) -> Option<String> {
        if let Some(fault) = &trial.fault
            && fault.kind == FaultKind::Unmocked
        {
            return Some(fault.message.clone());
        }
        let is_live = !ledger.header.replayed;
        if is_live && errors_in_a_row >= 2 * self.concurrency + SPARE_ERRORS_IN_A_ROW {
            let last = causes(trial)
                .into_iter()
                .next()
                .map(|cause| cause.mismatch.actual)
                .unwrap_or_default();
            return Some(format!(
                "{errors_in_a_row} trials in a row errored. The last: {last}"
            ));
        }
        self.max_cost?;
        let unpriced =
            if is_live && trial.fault.is_none() && trial.transcript.usage.cost_usd.is_none() {
                "agent"
            } else if has_hosted_grader && ledger.grading.unpriced_calls > 0 {
                "judge"
            } else {
                return None;
            };
        Some(format!(
            "--max-cost cannot be kept to, since the {unpriced}'s cost is unknown. \
             Report `usage.cost_usd`, or set its model under `prices`."
        ))
    }
}
