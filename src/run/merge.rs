//! Joins the shards of a run into one run, which is then gated once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Recorder, plan};
use crate::base::diagnostic::Diagnostic;
use crate::base::text::list;
use crate::domain::redact::Redactor;
use crate::results::event::{Ending, Event, Header, Stop};
use crate::store::journal::Reader;
use crate::store::runs;

/// One header for all the shards, or why they do not make a whole.
fn join(shards: &[&Header]) -> Result<Header, String> {
    let first = *shards.first().ok_or("there is no run in those folders")?;
    let mut seen = BTreeMap::new();
    for header in shards {
        let shard = header
            .options
            .shard
            .ok_or_else(|| format!("run {} is not a shard", header.run))?;
        if let Some(other) = seen.insert(shard.index, &header.run) {
            return Err(format!(
                "shard {}/{} is there twice, as runs {other} and {}",
                shard.index, shard.of, header.run
            ));
        }
        let choice = |header: &Header| {
            (
                header.options.globs.clone(),
                header.options.tags.clone(),
                header.options.shard.map(|shard| shard.of),
            )
        };
        // Lines that were graded again in memory are each shard's own.
        let own = |id: &String| header.regraded.contains(id) || first.regraded.contains(id);
        let lines = |header: &'_ Header| {
            header
                .baseline
                .iter()
                .flat_map(|baseline| baseline.cases.clone())
                .filter(|(id, _)| !own(id))
                .collect::<Vec<_>>()
        };
        let differences = [
            (
                choice(header) != choice(first),
                "the selection or the number of shards",
            ),
            (
                header.options.against != first.options.against || header.remarks != first.remarks,
                "what --against found",
            ),
            (header.suite != first.suite, "the cases"),
            (
                header.provenance.commit != first.provenance.commit,
                "the git commit",
            ),
            (lines(header) != lines(first), "the baseline"),
        ];
        if let Some(what) = differences
            .into_iter()
            .find(|(differs, _)| *differs)
            .map(|(_, what)| what.to_owned())
            .or_else(|| plan::mismatch(first, header))
        {
            return Err(format!(
                "runs {} and {} do not match: they differ in {what}",
                first.run, header.run
            ));
        }
    }
    let of = first.options.shard.map_or(0, |shard| shard.of);
    if seen.len() as u64 != of {
        return Err(format!(
            "shard {} is missing",
            list(
                (1..=of.min(100_000))
                    .filter(|index| !seen.contains_key(index))
                    .map(|index| format!("{index}/{of}")),
                8
            )
        ));
    }

    let started = runs::timestamp(SystemTime::now());
    let mut whole = Header {
        run: runs::new_id(&started),
        started,
        cases: Vec::new(),
        regraded: Vec::new(),
        judge: None,
        ..first.clone()
    };
    whole.options.shard = None;
    for header in shards {
        whole.bans.extend(header.bans.iter().cloned());
        whole
            .declared_tools
            .extend(header.declared_tools.iter().cloned());
        whole
            .served_mocks
            .extend(header.served_mocks.iter().cloned());
        whole.derived_from.push(header.run.clone());
        whole.cases.extend_from_slice(&header.cases);
        whole.pins.extend(header.pins.clone());
        whole.regraded.extend_from_slice(&header.regraded);
        if let Some((baseline, own)) = whole.baseline.as_mut().zip(header.baseline.as_ref()) {
            header
                .regraded
                .iter()
                .for_each(|id| baseline.adopt(id, own));
        }
        if let Some(judge) = &header.judge {
            whole
                .judge
                .get_or_insert_with(|| judge.clone())
                .asked
                .extend(judge.asked.iter().cloned());
        }
    }
    whole
        .cases
        .sort_by(|a, b| (&a.place.file, a.place.line).cmp(&(&b.place.file, b.place.line)));
    Ok(whole)
}

pub(crate) fn merge(root: &Path, folders: &[PathBuf]) -> Result<Recorder, Diagnostic> {
    let mut readers = folders
        .iter()
        .map(|folder| Reader::open(folder))
        .collect::<Result<Vec<_>, _>>()?;
    let header = join(
        &readers
            .iter()
            .map(|reader| &reader.header)
            .collect::<Vec<_>>(),
    )
    .map_err(|why| {
        Diagnostic::new(format!("cannot merge: {why}"))
            .help("give one run folder for each shard, all from the same commit and command")
    })?;
    let mut recorder = Recorder::create(root, header, &Redactor::default())?;
    let mut whole = Ending {
        stop: Stop::Finished,
        missing: BTreeMap::new(),
        seconds: 0.0,
    };
    for reader in &mut readers {
        let mut ending = None;
        while let Some(mut event) = reader.event()? {
            match &mut event {
                Event::RunStopped(stopped) => ending = Some(stopped.clone()),
                Event::Pinned(pinned, pin) => {
                    match recorder
                        .ledger
                        .pins
                        .get(pinned)
                        .and_then(|known| pin.change_from(known))
                    {
                        Some(change) => {
                            whole.stop = Stop::Unpinned(format!(
                                "the {} differs between shards: {change}",
                                pinned.name()
                            ))
                        }
                        None => drop(recorder.record(event)?),
                    }
                }
                Event::TrialFinished(trial) | Event::AgentReplied(trial) => {
                    trial.run.clone_from(&recorder.ledger.header.run);
                    ending = None;
                    recorder.record(event)?;
                }
                Event::RunStarted(_) => {}
            }
        }
        let unfinished = || {
            Stop::Fatal(format!(
                "the shard in run {} did not finish.",
                reader.header.run
            ))
        };
        let ending = ending.unwrap_or_else(|| Ending {
            stop: unfinished(),
            missing: BTreeMap::new(),
            seconds: 0.0,
        });
        if whole.stop == Stop::Finished {
            whole.stop = if ending.stop == Stop::Interrupted {
                unfinished()
            } else {
                ending.stop
            };
        }
        whole.missing.extend(ending.missing);
        whole.seconds = whole.seconds.max(ending.seconds);
    }
    recorder.end(whole)?;
    Ok(recorder)
}
