//! Records a baseline from a new run or a stored one.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::plan;
use super::selection::{Pattern, select};
use super::start::Start;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::text::list;
use crate::domain::spec::Suite;
use crate::domain::spec::case::Case;
use crate::domain::spec::policy::Trials;
use crate::results::baseline::renames::Roster;
use crate::results::baseline::update::{self, Unexplained};
use crate::results::baseline::{Baseline, Reason};
use crate::results::event::{Options, Recording};
use crate::results::summary::Summary;
use crate::results::summary::ledger::Ledger;
use crate::results::summary::refusal::{self, Refusal};
use crate::store::baselines::BaselineFile;
use crate::store::journal::Reader;
use crate::store::runs;

pub(crate) enum Recorded {
    Written(Box<update::Written>),
    Refused(Box<Summary>, Refusal),
    /// The trials are kept, and the file could not be written.
    NotSaved(Diagnostic),
}

/// A stored run whose trials may be recorded.
pub(crate) fn stored_run(folder: &Path) -> Result<Ledger, Diagnostic> {
    let ledger = Reader::open(folder)?.fold(drop)?;
    let header = &ledger.header;
    if header.trials == Trials::Auto && header.cases.iter().any(|case| case.available.is_none()) {
        let problem = format!(
            "run {} had automatic trials, which favour the cases that failed; \
             --from needs a fixed number",
            header.run
        );
        return Err(
            Diagnostic::new(problem).help("use a run made with --trials N, or leave out --from")
        );
    }
    Ok(ledger)
}

/// `given`, with the agent and the baseline of `source` where it names none.
pub(crate) fn options_from(source: &Ledger, given: Options) -> Options {
    let stored = &source.header.options;
    Options {
        agent: given.agent.or(stored.agent.clone()),
        baseline: given
            .baseline
            .or(stored.recording.as_ref().and(stored.baseline.clone())),
        ..given
    }
}

pub(crate) fn check_reason(reason: Option<&str>) -> Result<(), Diagnostic> {
    match reason {
        Some(reason) if !reason.chars().any(char::is_alphanumeric) => {
            Err(Diagnostic::new("the reason has no words")
                .help("say why, for whoever reviews the baseline"))
        }
        Some(_) | None => Ok(()),
    }
}

/// Runs the agent unless `source` has the trials already.
pub(crate) fn record(start: Start, source: Option<Ledger>) -> Result<Recorded> {
    let Start { suite, options, .. } = start;
    let recording = options.recording.clone().unwrap_or_default();
    let file = BaselineFile::new(&suite.config.root, options.baseline_name())?;
    let mut old = file.load()?.unwrap_or_default();
    old.follow_renames(&Roster::of(suite), None);
    let removed = plan::removed(suite, Some(&old));
    let mut cases = select(suite, options, &removed)?;
    let left_alone = set_quarantined_aside(&mut cases, options)?;
    if recording.missing {
        match &start.resumed {
            Some(resumed) => {
                cases.retain(|case| resumed.recorder.ledger.index_of(&case.id).is_some())
            }
            None => cases.retain(|case| !old.covers(case)),
        }
    }
    let dropped = cases_to_drop(removed, options, &recording)?;

    let (ledger, summary) = match source {
        Some(ledger) => {
            let summary = Summary::of(&ledger);
            (ledger, summary)
        }
        None if cases.is_empty() => {
            let run = runs::timestamp(SystemTime::now());
            let reason = recording.reason.map(|text| Reason {
                text,
                run: run.clone(),
            });
            return match write(suite, &file, Baseline::default(), dropped, reason) {
                Ok(Ok(mut written)) => {
                    written.left_alone = left_alone;
                    Ok(Recorded::Written(written))
                }
                Ok(Err(cases)) => Err(needs_reason_to_drop(&cases.worse).into()),
                Err(problem) => Ok(not_saved(problem, &run)),
            };
        }
        None => {
            let recorder = start.run(&cases)?;
            let (summary, _) = runs::summarise(recorder.journal.folder(), &recorder.ledger);
            (recorder.ledger, summary)
        }
    };
    if let Some(refusal) = refusal::of_run(&ledger, &summary) {
        return Ok(Recorded::Refused(Box::new(summary), refusal));
    }
    let fresh = lines_of(suite, &ledger, &cases)?;
    let run = &ledger.header.run;
    let reason = recording.reason.map(|text| Reason {
        text,
        run: run.clone(),
    });
    Ok(match write(suite, &file, fresh, dropped, reason) {
        Ok(Ok(mut written)) => {
            written.left_alone = left_alone;
            written.passed_only_first = passed_only_first(&ledger, &written.fresh);
            Recorded::Written(written)
        }
        Ok(Err(cases)) => Recorded::Refused(Box::new(summary), Refusal::NeedsReason(cases)),
        Err(problem) => not_saved(problem, run),
    })
}

/// A quarantined case keeps its line, to be held to when the quarantine ends. Returns their ids.
fn set_quarantined_aside(
    cases: &mut Vec<Arc<Case>>,
    options: &Options,
) -> Result<Vec<String>, Diagnostic> {
    let aside: Vec<_> = cases
        .extract_if(.., |case| {
            case.quarantine.is_some() && !options.globs.contains(&case.id)
        })
        .map(|case| case.id.clone())
        .collect();
    if cases.is_empty() && !aside.is_empty() {
        return Err(Diagnostic::new("every one of these cases is quarantined")
            .help("end the quarantine, or name each case to record by its id"));
    }
    Ok(aside)
}

fn passed_only_first(ledger: &Ledger, fresh: &Baseline) -> Vec<String> {
    let mut ids = Vec::new();
    for (id, line) in &fresh.cases {
        let at = ledger.index_of(line.id_in_run(id));
        if at.is_some_and(|at| ledger.cases[at].passed_only_first()) {
            ids.push(id.clone());
        }
    }
    ids
}

fn not_saved(problem: Diagnostic, run: &str) -> Recorded {
    Recorded::NotSaved(problem.help(format!(
        "the trials are kept; try again with: agent-eval baseline record --from {run}"
    )))
}

fn needs_reason_to_drop(cases: &[String]) -> Diagnostic {
    Diagnostic::new(format!(
        "recording would drop {} from the baseline, which needs a reason",
        list(cases, 5)
    ))
    .help("add --reason \"…\", which is stored for whoever reviews the change")
}

/// A selection drops only what it names, and `--missing` drops nothing unless it is given a reason.
fn cases_to_drop(
    mut removed: Vec<String>,
    options: &Options,
    recording: &Recording,
) -> Result<Vec<String>, Diagnostic> {
    if options.filters() {
        let patterns = Pattern::all(&options.globs);
        removed.retain(|id| patterns.iter().any(|pattern| pattern.matches(id)));
    } else if recording.missing && recording.reason.is_none() {
        removed.clear();
    }
    if recording.reason.is_none() && !removed.is_empty() {
        return Err(needs_reason_to_drop(&removed));
    }
    Ok(removed)
}

/// The run's lines for `cases`, which must not have been edited since.
fn lines_of(suite: &Suite, ledger: &Ledger, cases: &[Arc<Case>]) -> Result<Baseline, Diagnostic> {
    let run = &ledger.header.run;
    let mut all = ledger.to_baseline();
    all.follow_renames(&Roster::of(suite), None);
    let mut fresh = Baseline::default();
    for case in cases {
        fresh.adopt(&case.id, &all);
    }
    let edited = cases
        .iter()
        .filter(|case| fresh.cases.contains_key(&case.id) && !fresh.covers(case));
    let edited: Vec<_> = edited.map(|case| &case.id).collect();
    if !edited.is_empty() {
        return Err(Diagnostic::new(format!(
            "these cases were edited after run {run}: {}",
            list(edited, 5)
        ))
        .help("name only the others, or leave out --from"));
    }
    if fresh.cases.is_empty() && !cases.is_empty() {
        return Err(
            Diagnostic::new(format!("run {run} has none of these cases"))
                .help("name another run, or leave out --from"),
        );
    }
    Ok(fresh)
}

/// The inner error lists the cases that need a reason.
pub(super) fn write(
    suite: &Suite,
    file: &BaselineFile,
    fresh: Baseline,
    dropped: Vec<String>,
    reason: Option<Reason>,
) -> Result<Result<Box<update::Written>, Unexplained>, Diagnostic> {
    let reason = reason.map(|reason| Reason {
        text: suite.config.redactor.hide(&reason.text).into_owned(),
        ..reason
    });
    // Another recording may have ended while this one ran.
    let _lock = file.lock()?;
    let mut old = file.load()?.unwrap_or_default();
    let renamed = old.follow_renames(&Roster::of(suite), None);
    let whole = match update::apply(
        &old,
        &fresh,
        &dropped,
        reason.as_ref(),
        &suite.config.policy,
    ) {
        Ok(whole) => whole,
        Err(worse) => return Ok(Err(worse)),
    };
    file.save(&whole, suite.config.commit_transcripts)?;
    Ok(Ok(Box::new(update::Written {
        old,
        fresh,
        whole,
        dropped,
        renamed,
        passed_only_first: Vec::new(),
        left_alone: Vec::new(),
        file: file.shown(),
    })))
}
