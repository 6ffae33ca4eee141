//! The commands that reach a verdict from stored runs: `report`, `regrade` and `merge`.

use std::path::PathBuf;

use super::args::Stored;
use super::run::until_signal;
use super::{Context, Exit, block_on, output};
use crate::diagnostic::{Diagnostic, Result};
use crate::event::{Options, Pinned, Reports};
use crate::grade::Grader;
use crate::judge::Caching;
use crate::run::plan::{self, Plan};
use crate::run::{Recorder, regrade};
use crate::store::journal::{self, Reader};
use crate::text::{list, one_line};

pub fn report(context: &Context, args: Stored) -> Result<Exit> {
    let reports = args.reports.into();
    output::check_reports(&reports)?;
    let folder = context.find_run(&args.run)?;
    Ok(output::conclude(context, &folder, &Reader::open(&folder)?.fold(drop)?, &reports))
}

/// The result is a new run, so the old grades stay as they were.
pub fn regrade(context: &Context, args: Stored) -> Result<Exit> {
    let reports: Reports = args.reports.into();
    output::check_reports(&reports)?;
    let mut reader = Reader::open(&context.find_run(&args.run)?)?;
    let source = reader.header.clone();
    let options = Options { reports: reports.clone(), recording: None, ..source.options.clone() };
    let suite = context.suite((&options.agent).into())?;

    let before: std::collections::HashMap<_, _> = source.cases.iter().map(|case| (&case.id, case)).collect();
    let cases: Vec<_> = suite.cases.iter().filter(|case| before.contains_key(&case.id)).cloned().collect();
    // A case whose input was edited stays in the run with no trials, so that the gate knows what it lacks.
    let (usable, edited): (Vec<_>, Vec<_>) =
        cases.iter().cloned().partition(|case| before[&case.id].input == case.input_hash);
    if usable.is_empty() {
        return Err(Diagnostic::new(format!("no case of run {} still has the same input", source.run))
            .help("run the agent again: agent-eval run")
            .into());
    }
    if !edited.is_empty() {
        output::note(&format!(
            "Their input was edited, so the old transcripts say nothing of: {}",
            one_line(&list(edited.iter().map(|case| &case.id), 5), 600)
        ));
    }
    let (rules, remarks) = plan::rules(&suite, &options, &context.environment)?;
    let recorder = block_on(until_signal(async {
        let grader = Grader::prepare(&suite.config, &cases, suite.config.concurrency as usize, Caching::Use)?;
        let user = source.pins.get(&Pinned::User).map(|pin| (Pinned::User, pin.clone()));
        let pins = grader.judge.iter().map(|judge| (Pinned::Judge, judge.pin())).chain(user).collect();
        let mut header =
            Plan { suite: &suite, cases: &cases, options, rules, remarks, replay: None, pins }.into_header()?;
        // What was under test, and how its trials were chosen, are still the first run's.
        (header.trials, header.provenance, header.replayed, header.derived_from) =
            (source.trials, source.provenance.clone(), true, vec![source.run.clone()]);
        header.cases.iter_mut().for_each(|case| {
            (case.available, case.simulated) = (before[&case.id].available, before[&case.id].simulated)
        });
        regrade::edited_lines(&grader, &cases, &mut header).await?;
        let mut recorder = Recorder::create(&suite.config.root, header, &suite.config.redactor)?;
        regrade::run(&grader, &usable, &mut reader, &mut recorder).await?;
        Ok(recorder)
    }))?;
    Ok(recorder.map_or(Exit::Interrupted, |recorder| {
        output::conclude(context, recorder.journal.folder(), &recorder.ledger, &reports)
    }))
}

pub fn merge(context: &Context, given: &[PathBuf], reports: &Reports) -> Result<Exit> {
    output::check_reports(reports)?;
    let mut folders = Vec::new();
    for path in given {
        let journals = walkdir::WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_name() == journal::FILE);
        match &journals.filter_map(|entry| Some(entry.path().parent()?.to_owned())).collect::<Vec<_>>()[..] {
            [] => folders.push(context.find_run(&path.to_string_lossy())?),
            found => folders.extend_from_slice(found),
        }
    }
    // The shards hold all that a verdict needs, so a job that merges them need not check out the suite.
    let root = context.location().map_or_else(|_| PathBuf::from("."), |location| location.root);
    let recorder = crate::run::merge::merge(&root, &folders)?;
    Ok(output::conclude(context, recorder.journal.folder(), &recorder.ledger, reports))
}
