//! Whether a run may become a baseline.

use super::ledger::Ledger;
use super::ruling::Doubt;
use super::{Status, Summary};
use crate::results::baseline::update::Unexplained;
use crate::results::event::Stop;

/// Why it may not. The lists are of cases.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    Unfinished(Doubt),
    Critical(Vec<String>),
    TooManyErrors(Vec<String>),
    EveryTrialCrashed,
    NeedsReason(Unexplained),
}

pub(crate) fn of_run(ledger: &Ledger, summary: &Summary) -> Option<Refusal> {
    let unfinished = match &summary.stop {
        Some(Stop::Finished) => None,
        Some(Stop::Unpinned(why)) => Some(Doubt::Stopped(why.clone())),
        stop => super::ruling::early_stop(stop.as_ref()),
    };
    if let Some(doubt) = unfinished {
        return Some(Refusal::Unfinished(doubt));
    }
    let critical: Vec<_> = summary
        .with_status(Status::Critical)
        .map(|case| case.id.clone())
        .collect();
    if !critical.is_empty() {
        return Some(Refusal::Critical(critical));
    }
    // A replay has no more to give, so only a case with nothing at all is short.
    let short = summary
        .cases
        .iter()
        .filter(|case| case.tally().trials() == 0 || (case.missing > 0 && !ledger.header.replayed));
    let short: Vec<_> = short.map(|case| case.id.clone()).collect();
    if !short.is_empty() {
        return Some(Refusal::TooManyErrors(short));
    }
    let mut graded = ledger.cases.iter().flat_map(|case| case.graded());
    graded
        .all(|mark| mark.fault.is_some())
        .then_some(Refusal::EveryTrialCrashed)
}
