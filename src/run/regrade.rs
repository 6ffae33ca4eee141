//! Grades stored transcripts again, under today's checks and judge, with no agent call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt};
use rayon::prelude::*;

use super::Recorder;
use crate::baseline::{Baseline, Line};
use crate::diagnostic::{Diagnostic, Result};
use crate::event::{Ending, Event, Header, Pinned, Stop};
use crate::grade::{self, Grader, ScriptResults};
use crate::spec::case::Case;
use crate::store::baselines::BaselineFile;
use crate::store::journal::{self, Reader};
use crate::summary::ledger::Ledger;
use crate::trial::{Outcome, Trial};

type Cases<'a> = HashMap<&'a str, &'a Case>;

fn by_id(cases: &[Arc<Case>]) -> Cases<'_> {
    cases.iter().map(|case| (case.id.as_str(), &**case)).collect()
}

/// Grades trials that need scripts or the judge, several at a time.
async fn in_full(grader: &Grader<'_>, cases: &Cases<'_>, trials: Vec<Trial>) -> Result<Vec<Trial>, Stop> {
    let regrade = async |mut trial: Trial| {
        let case = cases[trial.case.as_str()];
        // A script cannot be shown a workspace that is gone.
        let scripts = if case.workspace.is_none() {
            grader.run_scripts(case, &trial, None).await
        } else {
            ScriptResults::default()
        };
        grade::recheck(case, &mut trial, &scripts, &grader.config.redactor);
        if grade::needs_judge(case, &trial) {
            grader.judge(case, &mut trial).await.map_err(|no_answer| grader.stop_for(no_answer))?;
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
    /// Graded, with its line for the new journal.
    Done(Box<Trial>, Vec<u8>),
    Later(Box<Trial>),
    Other(Box<Event>),
}

/// Copies a run into `recorder`, grading each trial again. Built-in checks use all cores.
pub async fn run(grader: &Grader<'_>, cases: &[Arc<Case>], reader: &mut Reader, recorder: &mut Recorder) -> Result<()> {
    let (started, cases, redactor, run) =
        (Instant::now(), by_id(cases), &grader.config.redactor, recorder.ledger.header.run.clone());
    let mut graded_before = HashMap::<String, u32>::new();
    let mut ending = Ending { stop: Stop::Interrupted, missing: BTreeMap::new(), seconds: 0.0 };
    let mut failure = None;
    while let (None, batch @ [_, ..]) = (&failure, &reader.batch()?[..]) {
        let path = reader.path();
        let sort = |line: &journal::Line| {
            let mut trial = match line.parse(path)? {
                Event::TrialFinished(trial) if cases.contains_key(trial.case.as_str()) => trial,
                other => return Ok((false, Sorted::Other(Box::new(other)))),
            };
            let (case, was_graded) = (cases[trial.case.as_str()], trial.outcome != Outcome::Errored);
            trial.run.clone_from(&run);
            if !case.criteria.is_empty() || grade::has_scripts(case) {
                return Ok((was_graded, Sorted::Later(trial)));
            }
            grade::recheck(case, &mut trial, &ScriptResults::default(), redactor);
            let mut encoded = Vec::with_capacity(1024);
            journal::encode_finished(&trial, &mut encoded);
            Ok((was_graded, Sorted::Done(trial, encoded)))
        };
        let (mut later, mut encoded) = (Vec::new(), Vec::new());
        for (was_graded, sorted) in batch.par_iter().map(sort).collect::<Result<Vec<_>, Diagnostic>>()? {
            if let (true, Sorted::Done(trial, _) | Sorted::Later(trial)) = (was_graded, &sorted) {
                *graded_before.entry(trial.case.clone()).or_default() += 1;
            }
            match sorted {
                Sorted::Done(trial, line) => {
                    encoded.extend(line);
                    recorder.ledger.add(&trial);
                }
                Sorted::Later(trial) => later.push(*trial),
                Sorted::Other(event) => match *event {
                    Event::RunStopped(stopped) => ending = stopped,
                    Event::Pinned(Pinned::User, _) => recorder.record(&event)?,
                    _ => {}
                },
            }
        }
        recorder.journal.append_encoded(&encoded)?;
        match in_full(grader, &cases, later).await {
            Ok(trials) => {
                trials.into_iter().try_for_each(|trial| recorder.record(&Event::TrialFinished(Box::new(trial))))?
            }
            Err(stop) => failure = Some(stop),
        }
    }

    if let Some(judge) = &grader.judge {
        recorder.record(&Event::Pinned(Pinned::Judge, judge.pin()))?;
    }
    // A trial that can no longer be graded is one that the gate asked for and does not have.
    for (case, now) in recorder.ledger.header.cases.iter().zip(recorder.ledger.tallies()) {
        let wanted = graded_before.get(&case.id).unwrap_or(&0) + ending.missing.remove(&case.id).unwrap_or(0);
        ending.missing.extend((wanted > now.trials()).then(|| (case.id.clone(), wanted - now.trials())));
    }
    // Whatever stopped the first grading is past; what it left undone is in `missing`.
    let inherited = if matches!(ending.stop, Stop::Unpinned(_)) { Stop::Interrupted } else { ending.stop };
    let stop = failure.or_else(|| recorder.ledger.pin_conflict().map(Stop::Unpinned)).unwrap_or(inherited);
    Ok(recorder.record(&Event::RunStopped(Ending { stop, seconds: started.elapsed().as_secs_f64(), ..ending }))?)
}

/// A baseline's lines, graded again.
#[derive(Default)]
pub struct Regraded {
    pub lines: Baseline,
    /// Cases with trials that could not be graded again, and why.
    pub errored: BTreeMap<String, String>,
}

/// Grades the transcripts behind the lines of `cases`. `header` has those cases, and gives the new hashes.
/// The inner error says why the judge could not go on.
pub async fn lines(
    grader: &Grader<'_>,
    cases: &[Arc<Case>],
    header: &Header,
    file: &BaselineFile,
    old: &Baseline,
) -> Result<Result<Regraded, String>> {
    let cases = by_id(cases);
    let mut trials = Vec::new();
    file.each_trial(old, &cases.keys().map(|id| (*id).to_owned()).collect(), |trial| {
        trials.extend((trial.outcome != Outcome::Errored).then_some(trial));
        Ok(())
    })?;
    let mut ledger = Ledger::new(header.clone());
    match in_full(grader, &cases, trials).await {
        Ok(trials) => trials.iter().for_each(|trial| ledger.add(trial)),
        Err(stop) => return Ok(Err(stop.cause().to_owned())),
    }
    let mut regraded = Regraded::default();
    let pin = grader.judge.as_ref().map(|judge| judge.pin());
    for (case, trials) in ledger.header.cases.iter().zip(&ledger.cases).filter(|(_, trials)| !trials.marks.is_empty()) {
        if let Some(cause) =
            trials.causes.iter().find(|cause| cause.outcome == Outcome::Errored).filter(|_| trials.errored() > 0)
        {
            regraded.errored.insert(case.id.clone(), cause.mismatch.actual.clone());
            continue;
        }
        regraded.lines.adopt(&case.id, old);
        let pin = pin.as_ref().filter(|_| case.criteria > 0);
        regraded.lines.pins.extend(pin.map(|pin| (pin.id(), pin.clone())));
        if let Some(line) = regraded.lines.cases.get_mut(&case.id) {
            let (tally, first) = (trials.tally(), trials.first(line.first.trials()));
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
pub async fn edited_lines(grader: &Grader<'_>, cases: &[Arc<Case>], header: &mut Header) -> Result<()> {
    let Some(old) = &header.baseline else { return Ok(()) };
    let only_grading = |case: &&Arc<Case>| {
        old.cases.get(&case.id).is_some_and(|line| line.input == case.input_hash && line.grading != case.grading_hash)
    };
    let mut edited: Vec<_> = cases.iter().filter(only_grading).cloned().collect();
    if edited.is_empty() {
        return Ok(());
    }
    let file = BaselineFile::new(&grader.config.root, header.options.baseline_name())?;
    let gone = file.without_transcripts(old, &edited.iter().map(|case| case.id.clone()).collect())?;
    edited.retain(|case| gone.binary_search(&case.id).is_err());
    // If the judge is down, the run itself is about to find out and say so.
    let regraded = lines(grader, &edited, header, &file, old).await?.unwrap_or_default();
    header.regraded = regraded.lines.cases.keys().cloned().collect();
    for id in &header.regraded {
        header.baseline.get_or_insert_default().adopt(id, &regraded.lines);
    }
    Ok(())
}
