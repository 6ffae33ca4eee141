//! Grades stored transcripts again, under today's checks and judge, with no agent call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt};
use rayon::prelude::*;

use super::Recorder;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::check::trial::ScriptRuns;
use crate::domain::redact::{Redacted, Redactor};
use crate::domain::spec::case::Case;
use crate::domain::trial::{Outcome, Trial};
use crate::results::baseline::{Baseline, Line};
use crate::results::event::{CaseHeader, Ending, Event, Header, Pinned, Stop};
use crate::results::summary::ledger::Ledger;
use crate::run::grade::{self, Grader};
use crate::stats::Tally;
use crate::store::baselines::BaselineFile;
use crate::store::journal::{Encoded, Reader};

type Cases<'a> = HashMap<&'a str, &'a Case>;

fn by_id(cases: &[Arc<Case>]) -> Cases<'_> {
    cases
        .iter()
        .map(|case| (case.id.as_str(), &**case))
        .collect()
}

/// Grades trials that need scripts or the judge, several at a time.
async fn in_full(
    grader: &Grader<'_>,
    cases: &Cases<'_>,
    trials: Vec<Trial>,
) -> Result<Vec<Trial>, Stop> {
    let regrade = async |mut trial: Trial| {
        let case = cases[trial.case.as_str()];
        // A script cannot be shown a workspace that is gone.
        let scripts = if case.workspace.is_none() {
            grader.run_scripts(case, &trial, None).await
        } else {
            ScriptRuns::default()
        };
        grade::recheck(case, &mut trial, &scripts);
        if grade::needs_judge(case, &trial) {
            grader
                .judge(case, &mut trial)
                .await
                .map_err(super::executor::stop_for)?;
        }
        Ok(trial)
    };
    futures_util::stream::iter(trials)
        .map(regrade)
        .buffer_unordered(grader.config.concurrency as usize)
        .try_collect()
        .await
}

/// A stored line, as far as it could be taken without waiting for anything.
enum Sorted {
    /// A trial that is graded, and its line for the new journal.
    Graded {
        before: Outcome,
        event: Redacted<Event>,
        line: Encoded,
    },
    /// One that needs scripts or the judge.
    Later(Box<Trial>),
    Other(Box<Event>),
}

/// Built-in checks need no waiting, so they are applied here, on any core.
fn sort(event: Event, cases: &Cases, run: &str, redactor: &Redactor) -> Sorted {
    let mut trial = match event {
        Event::TrialFinished(trial) if cases.contains_key(trial.case.as_str()) => trial,
        other => return Sorted::Other(Box::new(other)),
    };
    let case = cases[trial.case.as_str()];
    let before = trial.outcome;
    run.clone_into(&mut trial.run);
    if !case.criteria.is_empty() || grade::has_scripts(case) {
        return Sorted::Later(trial);
    }
    grade::recheck(case, &mut trial, &ScriptRuns::default());
    let event = redactor.clear(Event::TrialFinished(trial));
    Sorted::Graded {
        before,
        line: Encoded::of(&event),
        event,
    }
}

/// Copies a run into `recorder`, grading each trial of `cases` again.
pub(crate) async fn run(
    grader: &Grader<'_>,
    cases: &[Arc<Case>],
    reader: &mut Reader,
    recorder: &mut Recorder,
) -> Result<()> {
    let started = Instant::now();
    let cases = by_id(cases);
    let run = recorder.ledger.header.run.clone();
    let redactor = &grader.config.redactor;
    let mut before = vec![Tally::default(); recorder.ledger.cases.len()];
    let mut waiting = HashMap::new();
    let mut ending = None;
    let mut at_end = false;
    let failure = loop {
        let batch = reader.batch()?;
        let path = reader.path();
        let sorted = batch
            .par_iter()
            .map(|line| Ok(sort(line.parse(path)?, &cases, &run, redactor)))
            .collect::<Result<Vec<_>, Diagnostic>>()?;
        let mut later = Vec::new();
        let mut lines = Encoded::default();
        if sorted.is_empty() {
            // Replies that the first judge never ruled on were paid for too.
            later.extend(waiting.drain().map(|(_, trial)| Trial {
                run: run.clone(),
                ..trial
            }));
            at_end = true;
        }
        for line in sorted {
            let mut count = |trial: &Trial, outcome: Outcome| {
                if let Some(case) = recorder
                    .ledger
                    .index_of(&trial.case)
                    .filter(|_| outcome != Outcome::Errored)
                {
                    before[case] =
                        before[case] + [outcome == Outcome::Passed].into_iter().collect();
                }
                waiting.remove(&(trial.case.clone(), trial.trial));
            };
            match line {
                Sorted::Graded {
                    before: outcome,
                    event,
                    line,
                } => {
                    if let Event::TrialFinished(trial) = &*event {
                        count(trial, outcome);
                    }
                    lines.extend(line);
                    recorder.ledger.record(&event);
                }
                Sorted::Later(trial) => {
                    count(&trial, trial.outcome);
                    later.push(*trial);
                }
                Sorted::Other(event) => match *event {
                    Event::RunStopped(stopped) => ending = Some(stopped),
                    Event::AgentReplied(trial) if cases.contains_key(trial.case.as_str()) => {
                        drop(waiting.insert((trial.case.clone(), trial.trial), *trial))
                    }
                    pinned @ Event::Pinned(Pinned::User, _) => drop(recorder.record(pinned)?),
                    _ => {}
                },
            }
        }
        recorder.journal.write(&lines)?;
        match in_full(grader, &cases, later).await {
            Ok(trials) => trials.into_iter().try_for_each(|trial| {
                recorder
                    .record(Event::TrialFinished(Box::new(trial)))
                    .map(drop)
            })?,
            Err(stop) => break Some(stop),
        }
        if at_end {
            break None;
        }
    };

    if let Some(judge) = &grader.judge {
        recorder.record(Event::Pinned(Pinned::Judge, judge.pin()))?;
    }
    // Whatever stopped the first run is past. What it left undone counts as missing.
    let stop = failure
        .or_else(|| {
            recorder
                .ledger
                .pin_conflict()
                .map(|conflict| conflict.stop())
        })
        .unwrap_or(Stop::Finished);
    let missing = missing(&recorder.ledger, &before, ending.as_ref());
    Ok(recorder.end(Ending {
        stop,
        missing,
        seconds: started.elapsed().as_secs_f64(),
    })?)
}

/// The trials that the gate would ask for and that no regrade can supply: those that can no longer be
/// graded, those never run, and follow-ups on a case that has only now begun to fail.
fn missing(ledger: &Ledger, before: &[Tally], ending: Option<&Ending>) -> BTreeMap<String, u32> {
    let gate = ledger.header.gate();
    let now = ledger.tallies();
    let first = gate.wanted(&now, 0);
    let next = gate.wanted(&now, 1);
    let finished = ending.is_some_and(|ending| ending.stop == Stop::Finished);
    let short = |(at, case): (usize, &CaseHeader)| {
        let asked = before[at].trials()
            + ending
                .and_then(|ending| ending.missing.get(&case.id))
                .unwrap_or(&0);
        let unsettled = !finished || now[at].failed > before[at].failed || now[at].trials() == 0;
        let wanted = if unsettled {
            asked.max(first[at]).max(next[at])
        } else {
            asked
        };
        (wanted > now[at].trials()).then(|| (case.id.clone(), wanted - now[at].trials()))
    };
    ledger
        .header
        .cases
        .iter()
        .enumerate()
        .filter_map(short)
        .collect()
}

/// A baseline's lines, graded again.
#[derive(Default)]
pub(crate) struct Regraded {
    pub lines: Baseline,
    /// Cases that get no line, and why.
    pub errored: BTreeMap<String, String>,
}

/// Grades the transcripts behind the lines of `cases`. `header` has those cases, and gives the new hashes.
/// The inner error says why the judge could not go on.
pub(crate) async fn lines(
    grader: &Grader<'_>,
    cases: &[Arc<Case>],
    header: &Header,
    file: &BaselineFile,
    old: &Baseline,
) -> Result<Result<Regraded, String>> {
    let cases = by_id(cases);
    let mut trials = Vec::new();
    file.each_trial(
        old,
        &cases.keys().map(|id| (*id).to_owned()).collect(),
        |trial| {
            trials.extend((trial.outcome != Outcome::Errored).then_some(trial));
            Ok(())
        },
    )?;
    let mut ledger = Ledger::new(header.clone());
    match in_full(grader, &cases, trials).await {
        Ok(trials) => trials.iter().for_each(|trial| ledger.add(trial)),
        Err(stop) => return Ok(Err(stop.cause().to_owned())),
    }
    let mut regraded = Regraded::default();
    let pin = grader.judge.as_ref().map(|judge| judge.pin());
    for (case, trials) in ledger
        .header
        .cases
        .iter()
        .zip(&ledger.cases)
        .filter(|(_, trials)| !trials.marks.is_empty())
    {
        if let Some(cause) = trials
            .causes
            .iter()
            .find(|cause| cause.outcome == Outcome::Errored)
            .filter(|_| trials.errored() > 0)
        {
            regraded.errored.insert(
                case.id.clone(),
                format!("could not be graded again: {}", cause.mismatch.actual),
            );
            continue;
        }
        if trials.count(|mark| mark.critical) > 0 {
            regraded.errored.insert(
                case.id.clone(),
                "has a transcript that breaks a critical check".into(),
            );
            continue;
        }
        regraded.lines.adopt(&case.id, old);
        let pin = pin.as_ref().filter(|_| case.criteria > 0);
        regraded
            .lines
            .pins
            .extend(pin.map(|pin| (pin.id(), pin.clone())));
        if let Some(line) = regraded.lines.cases.get_mut(&case.id) {
            let tally = trials.tally();
            let first = trials.first(line.first.trials());
            *line = Line {
                passed: tally.passed,
                trials: tally.trials(),
                first,
                grading: case.grading.clone(),
                judge: pin.map(|pin| pin.id()),
                ..line.clone()
            };
        }
    }
    Ok(Ok(regraded))
}

/// Where only a case's grading was edited and its baseline transcripts are at hand, grades those
/// again in memory, so that the run compares like with like. Any other edited case stays `edited`.
pub(crate) async fn edited_lines(
    grader: &Grader<'_>,
    cases: &[Arc<Case>],
    header: &mut Header,
) -> Result<()> {
    let Some(old) = &header.baseline else {
        return Ok(());
    };
    let only_grading = |case: &&Arc<Case>| {
        old.cases
            .get(&case.id)
            .is_some_and(|line| line.input == case.input_hash && line.grading != case.grading_hash)
    };
    let mut edited: Vec<_> = cases.iter().filter(only_grading).cloned().collect();
    if edited.is_empty() {
        return Ok(());
    }
    let file = BaselineFile::new(&grader.config.root, header.options.baseline_name())?;
    let gone =
        file.without_transcripts(old, &edited.iter().map(|case| case.id.clone()).collect())?;
    edited.retain(|case| gone.binary_search(&case.id).is_err());
    // If the judge is down, the run itself is about to find out and say so.
    let regraded = lines(grader, &edited, header, &file, old)
        .await?
        .unwrap_or_default();
    header.regraded = regraded.lines.cases.keys().cloned().collect();
    for id in &header.regraded {
        header
            .baseline
            .get_or_insert_default()
            .adopt(id, &regraded.lines);
    }
    Ok(())
}
