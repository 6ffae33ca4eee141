//! A passing trial to show beside a failing one, for a run that has none of its own.

use std::path::Path;

use super::baselines::BaselineFile;
use super::journal::Reader;
use super::runs;
use crate::domain::trial::{Outcome, Trial};
use crate::results::event::{CaseHeader, Header};
use crate::results::summary::ledger::Ledger;

/// How far back one is looked for, before the baseline's own.
const EARLIER_RUNS: usize = 5;

/// From a recent run, or else from the baseline.
pub(crate) fn passing_trial(root: &Path, ledger: &Ledger, id: &str) -> Option<Trial> {
    let header = &ledger.header;
    let case = &header.cases[ledger.index_of(id)?];
    let line = header.line(case).filter(|line| line.input == case.input);
    let recent = runs::list(root)
        .into_iter()
        .rev()
        .filter(|run| *run < header.run)
        .take(EARLIER_RUNS);
    let mut candidates = recent.chain(line.map(|line| line.run.clone()));
    candidates
        .find_map(|run| in_run(&runs::folder(root, &run), case))
        .or_else(|| line.and_then(|_| beside_baseline(root, header, id)))
}

fn in_run(folder: &Path, case: &CaseHeader) -> Option<Trial> {
    runs::digest(folder)
        .ok()?
        .cases
        .get(&case.id)
        .filter(|[passed, _]| *passed > 0)?;
    let mut reader = Reader::open(folder).ok()?;
    reader
        .header
        .cases
        .iter()
        .find(|other| other.id == case.id && other.input == case.input)?;
    reader
        .trials_of(&case.id)
        .ok()?
        .into_iter()
        .find(|trial| trial.outcome == Outcome::Passed)
}

fn beside_baseline(root: &Path, header: &Header, id: &str) -> Option<Trial> {
    let file = BaselineFile::new(root, header.options.baseline_name()).ok()?;
    let mut found = None;
    let read = file.transcripts().each_trial(
        header.baseline.as_ref()?,
        &[id.to_owned()].into(),
        |trial| {
            if found.is_none() && trial.outcome == Outcome::Passed {
                found = Some(trial);
            }
            Ok(())
        },
    );
    read.ok().and(found)
}
