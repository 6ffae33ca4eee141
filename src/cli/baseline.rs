//! `baseline record` and `baseline regrade`: the only commands that write a baseline.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::args::Record;
use super::run::{execute, resume, until_signal};
use super::{Context, Exit, block_on, output};
use crate::baseline::{Baseline, Reason, update};
use crate::diagnostic::{Diagnostic, Result};
use crate::event::{Options, Pinned, Recording, Stop};
use crate::grade::Grader;
use crate::judge::Caching;
use crate::report::recording;
use crate::run::plan::{self, Plan};
use crate::run::regrade;
use crate::run::selection::{Pattern, select};
use crate::spec::Suite;
use crate::spec::case::Case;
use crate::spec::policy::Trials;
use crate::store::baselines::BaselineFile;
use crate::store::journal::Reader;
use crate::store::runs;
use crate::summary::ledger::Ledger;
use crate::summary::{Status, Summary};
use crate::text::{list, shell_word};

pub fn record(context: &Context, args: Record) -> Result<Exit> {
    if args.reason.as_ref().is_some_and(|reason| !reason.chars().any(char::is_alphanumeric)) {
        return Err(Diagnostic::new("the reason has no words")
            .help("say why, for whoever reviews the baseline")
            .into());
    }
    let given =
        Options { recording: Some(Recording { missing: args.missing, reason: args.reason }), ..args.running.options() };
    let (mut options, resumed) = resume(context, &args.running, given)?;
    let source = args.from.as_ref().map(|run| stored_run(context, run)).transpose()?;
    if let Some(stored) = source.as_ref().map(|ledger| &ledger.header.options) {
        (options.agent, options.baseline) = (
            options.agent.or(stored.agent.clone()),
            options.baseline.or(stored.recording.as_ref().and(stored.baseline.clone())),
        );
    }
    let Recording { missing, reason } = options.recording.clone().unwrap_or_default();
    let suite = context.suite((&options.agent).into())?;
    let file = BaselineFile::new(&suite.config.root, options.baseline_name())?;
    let old = file.load()?.unwrap_or_default();

    let removed = plan::removed(&suite, Some(&old));
    let mut cases = select(&suite, &options, &removed)?;
    let is_covered = |case: &Arc<Case>| {
        old.cases.get(&case.id).is_some_and(|line| line.covers(&case.input_hash, &case.grading_hash))
    };
    match resumed.as_ref().map(|resumed| &resumed.recorder.ledger).filter(|_| missing) {
        Some(ledger) => cases.retain(|case| ledger.index_of(&case.id).is_some()),
        None => cases.retain(|case| !(missing && is_covered(case))),
    }
    // A selection drops only what it names, and --missing drops nothing unless it is given a reason.
    let patterns = Pattern::all(&options.globs);
    let named = |id: &String| {
        if options.filters() {
            patterns.iter().any(|pattern| pattern.matches(id))
        } else {
            !missing || reason.is_some()
        }
    };
    let dropped: Vec<_> = removed.into_iter().filter(named).collect();
    if reason.is_none() && !dropped.is_empty() {
        let problem = Diagnostic::new(format!(
            "recording would drop {} from the baseline, which needs a reason",
            list(&dropped, 5)
        ));
        return Err(problem.help("add --reason \"…\", which is stored for whoever reviews the change").into());
    }

    let ledger = match source {
        Some(ledger) => Some(ledger),
        None if cases.is_empty() => None,
        None => {
            let recorder = execute(context, &suite, &cases, &options, resumed, &args.running)?;
            runs::summarise(recorder.journal.folder(), &recorder.ledger);
            Some(recorder.ledger)
        }
    };
    let mut fresh = Baseline::default();
    if let Some(ledger) = &ledger {
        let (summary, all) = (Summary::of(ledger), ledger.to_baseline());
        if let Some((exit, why, next)) = refusal(ledger, &summary) {
            output::print(&recording::refused(&summary, &why, next.as_deref()));
            return Ok(exit);
        }
        cases.iter().for_each(|case| fresh.adopt(&case.id, &all));
        let edited = cases.iter().filter(|case| {
            fresh.cases.get(&case.id).is_some_and(|line| !line.covers(&case.input_hash, &case.grading_hash))
        });
        if edited.clone().next().is_some() {
            let problem = Diagnostic::new(format!(
                "these cases were edited after run {}: {}",
                ledger.header.run,
                list(edited.map(|case| &case.id), 5)
            ));
            return Err(problem.help("name only the others, or leave out --from").into());
        }
        if fresh.cases.is_empty() && !cases.is_empty() {
            return Err(Diagnostic::new(format!("run {} has none of these cases", ledger.header.run))
                .help("name another run, or leave out --from")
                .into());
        }
    }
    let run = ledger.as_ref().map_or_else(|| runs::timestamp(SystemTime::now()), |ledger| ledger.header.run.clone());
    let reason = reason.map(|text| Reason { text, run: run.clone() });
    match write(&suite, &file, &fresh, &dropped, reason.as_ref()) {
        Ok(Ok(())) => Ok(Exit::Pass),
        Ok(Err(worse)) => {
            let selection: String = options.globs.iter().map(|glob| format!(" {}", shell_word(glob))).collect();
            let why = format!("{} would be recorded as clearly worse, which needs a reason.", list(&worse, 5));
            let next = format!("agent-eval baseline record{selection} --from {run} --reason \"…\"");
            output::print(
                &ledger
                    .as_ref()
                    .map(|ledger| recording::refused(&Summary::of(ledger), &why, Some(&next)))
                    .unwrap_or(why),
            );
            Ok(Exit::Fail)
        }
        Err(problem) => {
            context.complain(
                &problem
                    .help(format!("the trials are kept; try again with: agent-eval baseline record --from {run}"))
                    .into(),
            );
            Ok(Exit::Incomplete)
        }
    }
}

fn stored_run(context: &Context, run: &str) -> Result<Ledger, Diagnostic> {
    let ledger = Reader::open(&context.find_run(run)?)?.fold(drop)?;
    if ledger.header.trials == Trials::Auto && ledger.header.cases.iter().any(|case| case.available.is_none()) {
        let problem = format!(
            "run {} had automatic trials, which favour the cases that failed; --from needs a fixed number",
            ledger.header.run
        );
        return Err(Diagnostic::new(problem).help("use a run made with --trials N, or leave out --from"));
    }
    Ok(ledger)
}

/// Why a run must not become a baseline, and what to type next.
fn refusal(ledger: &Ledger, summary: &Summary) -> Option<(Exit, String, Option<String>)> {
    let having = |status| list(summary.with_status(status).map(|case| &case.id), 5);
    let show = || Some("agent-eval show".to_owned());
    let command = if ledger.header.options.recording.is_some() { "baseline record" } else { "run" };
    let resume = || Some(format!("agent-eval {command} --resume {}", summary.run));
    let graded = || ledger.cases.iter().flat_map(|case| case.graded());
    // A replay has no more to give, so only a case with nothing at all is short.
    let short =
        summary.cases.iter().filter(|case| case.tally().trials() == 0 || (case.missing > 0 && !ledger.header.replayed));
    Some(match &summary.stop {
        Some(Stop::Interrupted) => (Exit::Interrupted, "the run was interrupted.".into(), resume()),
        None => (Exit::Incomplete, "the run did not finish.".into(), resume()),
        Some(Stop::CostCap) => (
            Exit::Incomplete,
            "the run stopped at the spending cap.".into(),
            resume().map(|resume| resume + " --max-cost USD"),
        ),
        Some(Stop::Fatal(why) | Stop::Unpinned(why)) => {
            (Exit::Incomplete, format!("the run stopped early: {why}"), resume())
        }
        _ if summary.with_status(Status::Critical).next().is_some() => {
            (Exit::Fail, format!("{} broke a critical check.", having(Status::Critical)), show())
        }
        _ if short.clone().next().is_some() => {
            (Exit::Incomplete, format!("too many trials errored in {}.", list(short.map(|case| &case.id), 5)), resume())
        }
        _ if graded().all(|mark| mark.fault.is_some()) => {
            (Exit::Fail, "every trial crashed or broke a limit, so the baseline would guard nothing.".into(), show())
        }
        _ => return None,
    })
}

/// Writes the baseline and says what changed, or returns the cases that need a reason.
fn write(
    suite: &Suite,
    file: &BaselineFile,
    fresh: &Baseline,
    dropped: &[String],
    reason: Option<&Reason>,
) -> Result<Result<(), Vec<String>>, Diagnostic> {
    let reason =
        reason.map(|reason| Reason { text: suite.config.redactor.hide(&reason.text).into_owned(), ..reason.clone() });
    let _lock = file.lock()?;
    let old = file.load()?.unwrap_or_default();
    let new = match update::apply(&old, fresh, dropped, reason.as_ref()) {
        Ok(new) => new,
        Err(worse) => return Ok(Err(worse)),
    };
    file.save(&new, suite.config.commit_transcripts)?;
    output::print(&recording::written(&old, fresh, &new, dropped, &file.shown()));
    Ok(Ok(()))
}

pub fn regrade(
    context: &Context,
    baseline: Option<String>,
    agent: Option<String>,
    reason: Option<String>,
) -> Result<Exit> {
    let options = Options { baseline, agent, ..Options::default() };
    let suite = context.suite((&options.agent).into())?;
    let file = BaselineFile::new(&suite.config.root, options.baseline_name())?;
    let old = file.require()?;
    let same_input = |case: &&Arc<Case>| old.cases.get(&case.id).is_some_and(|line| line.input == case.input_hash);
    let (cases, others): (Vec<_>, Vec<_>) = suite.cases.iter().partition(same_input);
    let cases: Vec<_> = cases.into_iter().cloned().collect();
    let (rules, remarks) = plan::rules(&suite, &options, &context.environment)?;

    let regraded = block_on(until_signal(async {
        let grader = Grader::prepare(&suite.config, &cases, suite.config.concurrency as usize, Caching::Use)?;
        let pins = grader.judge.iter().map(|judge| (Pinned::Judge, judge.pin())).collect();
        let header =
            Plan { suite: &suite, cases: &cases, options: options.clone(), rules, remarks, replay: None, pins }
                .into_header()?;
        let gone = file.without_transcripts(&old, &cases.iter().map(|case| case.id.clone()).collect())?;
        if !gone.is_empty() {
            let commits: BTreeSet<_> =
                gone.iter().filter_map(|id| old.runs.get(&old.cases[id].run)?.commit.as_ref()).collect();
            let at = if commits.is_empty() {
                "the agent as it was".into()
            } else {
                format!("the agent of commit {}", list(commits, 3))
            };
            let problem = Diagnostic::new(format!(
                "the transcripts behind {} are not here, so they cannot be graded again",
                list(&gone, 5)
            ));
            return Err(problem
                .help(format!(
                    "run `agent-eval baseline record` with {at}; `baseline: {{transcripts: true}}` keeps them in future"
                ))
                .into());
        }
        regrade::lines(&grader, &cases, &header, &file, &old).await
    }))?;
    let why = match regraded {
        None => return Ok(Exit::Interrupted),
        Some(Err(why)) => why,
        Some(Ok(regraded)) => match regraded.errored.iter().next() {
            Some((id, why)) => format!("{id} {why}"),
            None => {
                // The transcripts are the same, so a lower line cannot hide a worse agent. It is still marked for review.
                let text = reason.unwrap_or_else(|| "the same transcripts, graded again".into());
                let _ = write(
                    &suite,
                    &file,
                    &regraded.lines,
                    &[],
                    Some(&Reason { text, run: runs::timestamp(SystemTime::now()) }),
                )?;
                if !others.is_empty() {
                    let ids = crate::text::one_line(&list(others.iter().map(|case| &case.id), 5), 600);
                    output::print(&format!(
                        "New, or with an edited input: {ids}.\nNext: agent-eval baseline record --missing\n"
                    ));
                }
                return Ok(Exit::Pass);
            }
        },
    };
    context.complain(
        &Diagnostic::new(format!("the baseline was not written: {why}"))
            .help("mend that and try again, or record those cases afresh")
            .into(),
    );
    Ok(Exit::Incomplete)
}
