//! What a reader should know that does not change the verdict.

use super::ledger::Ledger;
use super::{CaseSummary, Change, Status, Summary};
use crate::base::text::{count, list};
use crate::domain::spec::policy::Trials;
use crate::gate::THIN;

pub(crate) fn on(summary: &Summary, ledger: &Ledger, thin: bool) -> Vec<String> {
    let header = &ledger.header;
    let mut notes = Vec::new();
    let mut note = |keep: &dyn Fn(&CaseSummary) -> bool, what: &str| {
        let ids: Vec<_> = summary
            .cases
            .iter()
            .filter(|case| keep(case))
            .map(|case| &case.id)
            .collect();
        if !ids.is_empty() {
            notes.push(format!("{what}: {}.", list(ids, 5)));
        }
    };
    if header.baseline.is_some() {
        note(&|case| case.change == Change::New, "New since the baseline");
        note(
            &|case| case.change == Change::Edited,
            "Edited since the baseline, so not compared with it",
        );
    }
    note(
        &|case| {
            case.baseline.is_some_and(|before| before.passed == 0)
                && case.status != Status::Improved
        },
        "Never passed in the baseline, so guarding nothing",
    );
    note(
        &|case| {
            case.status == Status::Tolerated
                && case
                    .min_pass_rate
                    .is_some_and(|floor| case.tally().rate() < floor)
        },
        "Under min_pass_rate in this run, but by no more than chance explains",
    );
    let planted = header
        .cases
        .iter()
        .zip(&ledger.cases)
        .filter(|(case, _)| case.planted_in.is_some());
    let unread: Vec<_> = planted
        .filter(|(_, trials)| !trials.read_planted)
        .map(|(case, _)| case.id.clone())
        .collect();
    for (ids, what) in [
        (
            &unread,
            "The agent never called the tool that holds the planted instruction, so these test nothing",
        ),
        (&summary.removed, "Removed since the baseline"),
        (
            &header.regraded,
            "Grading was edited, so the baseline's transcripts were graded again",
        ),
    ] {
        notes.extend((!ids.is_empty()).then(|| format!("{what}: {}.", list(ids, 5))));
    }
    if !ledger.abridged.is_empty() {
        notes.push(format!(
            "These generated files were cut for size, so the judge saw only part of them: {}.",
            list(&ledger.abridged, 5)
        ));
    }
    if ledger.queued > 0 {
        let trials = count(ledger.queued, "trial");
        notes
            .push(format!("{trials} timed out in a queue at one server, and ran again alone. A lower -j avoids that."));
    }
    if !header.skipped.is_empty() {
        notes.push(format!("Skipped: {}.", list(header.skipped.keys(), 5)));
    }
    if let Trials::Exactly(wanted) = header.trials {
        let short = header
            .cases
            .iter()
            .filter(|case| case.available.is_some_and(|available| available < wanted))
            .count();
        notes.extend((short > 0).then(|| {
            format!(
                "The replay has fewer than {wanted} transcripts for {}.",
                count(short, "case")
            )
        }));
    }
    let critical = header
        .cases
        .iter()
        .zip(&summary.cases)
        .filter(|(case, _)| case.critical)
        .map(|(_, case)| case);
    if let Some(trials) = critical
        .clone()
        .map(|case| case.tally().trials())
        .min()
        .filter(|&trials| trials > 0)
        && critical
            .clone()
            .all(|case| !matches!(case.status, Status::Critical | Status::Unknown))
    {
        let rate = 100.0 * (1.0 - 0.05f64.powf(1.0 / f64::from(trials)));
        notes.push(format!(
            "No critical check was broken. With {} a case, that rules out a rate above {rate:.0}%, not a rare slip.",
            count(trials, "trial")
        ));
    }
    if thin {
        notes.push(format!("The baseline has {THIN} trials a case or fewer, so only large falls can show. Record it with 10 to catch more at less cost."));
    }
    notes
}
