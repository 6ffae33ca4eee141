//! `run`, and the part of it that `baseline record` shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::Stream;

use super::args::{Run, Running};
use super::progress::Display;
use super::{Context, Exit, block_on, output};
use crate::agent::Agent;
use crate::conversation::simulated_user;
use crate::diagnostic::{Diagnostic, Result};
use crate::event::{Event, Header, Options, Pinned, Reports};
use crate::grade::Grader;
use crate::judge::Caching;
use crate::run::dispatcher::{RunLimits, dispatch};
use crate::run::executor::Executor;
use crate::run::plan::{self, Plan};
use crate::run::{Recorder, regrade, selection};
use crate::spec::Suite;
use crate::spec::agent::AgentKind;
use crate::spec::case::Case;
use crate::store::journal::Journal;
use crate::trial::Trial;

pub fn gate(context: &Context, args: Run) -> Result<Exit> {
    let given =
        Options { against: args.against, shard: args.shard, reports: args.reports.into(), ..args.running.options() };
    let (options, resumed) = resume(context, &args.running, given)?;
    output::check_reports(&options.reports)?;
    let suite = context.suite((&options.agent).into())?;
    let cases = selection::select(&suite, &options, &[])?;
    let recorder = execute(context, &suite, &cases, &options, resumed, &args.running)?;
    let exit = output::conclude(context, recorder.journal.folder(), &recorder.ledger, &options.reports);
    // The process is about to end, and freeing a large suite piece by piece takes measurable time.
    std::mem::forget((suite, cases));
    Ok(exit)
}

/// A stored run, opened to go on with.
pub struct Resumed {
    pub recorder: Recorder,
    waiting: Vec<Trial>,
}

/// With `--resume`, the stored run's options, with what may differ laid over them.
pub fn resume(context: &Context, args: &Running, given: Options) -> Result<(Options, Option<Resumed>)> {
    let Some(run) = &args.resume else { return Ok((given, None)) };
    let mut waiting = BTreeMap::new();
    let (journal, ledger) = Journal::reopen(&context.find_run(run)?, |event| match event {
        Event::AgentReplied(trial) => drop(waiting.insert((trial.case.clone(), trial.trial), *trial)),
        Event::TrialFinished(trial) => drop(waiting.remove(&(trial.case, trial.trial))),
        _ => {}
    })?;
    let Header { options: stored, run, derived_from, .. } = &ledger.header;
    if let Some(source) = derived_from.first() {
        return Err(Diagnostic::new(format!("run {run} was made from other runs, so it cannot be resumed"))
            .help(format!("resume those, such as {source}"))
            .into());
    }
    if stored.recording.is_some() != given.recording.is_some() {
        let command = if stored.recording.is_some() { "baseline record" } else { "run" };
        return Err(Diagnostic::new(format!("run {run} was started by `{command}`"))
            .help(format!("resume it with: agent-eval {command} --resume {run}"))
            .into());
    }
    let mut options = Options {
        concurrency: given.concurrency.or(stored.concurrency),
        max_cost: given.max_cost.or(stored.max_cost),
        ..stored.clone()
    };
    if given.reports != Reports::default() {
        options.reports = given.reports;
    }
    if let Some((recording, reason)) = options.recording.as_mut().zip(given.recording.and_then(|given| given.reason)) {
        recording.reason = Some(reason);
    }
    Ok((
        options,
        Some(Resumed {
            recorder: Recorder { journal, ledger, redactor: context.redactor() },
            waiting: waiting.into_values().collect(),
        }),
    ))
}

/// Finds everything that could be wrong, and only then runs the trials.
pub fn execute(
    context: &Context,
    suite: &Suite,
    cases: &[Arc<Case>],
    options: &Options,
    resumed: Option<Resumed>,
    args: &Running,
) -> Result<Recorder> {
    let config = &suite.config;
    let limits = RunLimits {
        concurrency: options.concurrency.unwrap_or(config.concurrency) as usize,
        max_cost: options.max_cost,
    };
    if limits.max_cost.is_some() && !config.agent.can_report("usage") {
        let problem =
            Diagnostic::new("--max-cost cannot be kept to, because this agent does not report what it spends");
        return Err(problem.help("reply in JSON with `usage`, or watch the agent with `observe: [openai]`").into());
    }
    output::check_paths([&args.record_verdicts])?;
    let (rules, remarks) = plan::rules(suite, options, &context.environment)?;

    block_on(async {
        let agent = Agent::prepare(config, cases, limits.concurrency)?;
        let has_user = cases.iter().any(|case| case.user.is_some()) && agent.replay().is_none();
        let user = if has_user { simulated_user(config, limits.concurrency)? } else { None };
        // The cache holds this run's own earlier verdicts, which must not be counted a second time.
        let caching = if resumed.is_some() { Caching::Bypass } else { Caching::Use };
        let mut grader = Grader::prepare(config, cases, limits.concurrency, caching)?;
        if let Some(judge) = grader.judge.as_mut().filter(|_| args.record_verdicts.is_some()) {
            judge.start_recording();
        }
        let pins = grader
            .judge
            .iter()
            .map(|judge| (Pinned::Judge, judge.pin()))
            .chain(user.iter().map(|user| (Pinned::User, user.pin())))
            .collect();
        let mut header = Plan { suite, cases, options: options.clone(), rules, remarks, replay: agent.replay(), pins }
            .into_header()?;
        make_room(suite, cases, &header, limits.concurrency)?;

        let (mut recorder, waiting, cases) = match resumed {
            Some(Resumed { recorder, waiting }) => {
                plan::refuse_resume(&recorder.ledger.header, &header).map_or(Ok(()), Err)?;
                // Cases may have been moved about in their files since.
                let mut cases = cases.to_vec();
                cases.sort_by_key(|case| recorder.ledger.index_of(&case.id));
                (recorder, waiting, cases)
            }
            None => {
                if options.recording.is_none() {
                    regrade::edited_lines(&grader, cases, &mut header).await?;
                }
                (Recorder::create(&config.root, header, &config.redactor)?, Vec::new(), cases.to_vec())
            }
        };
        let executor = Executor { agent, user, grader };
        let mut signals = Box::pin(signals()?);
        dispatch(&executor, &cases, &mut recorder, waiting, limits, &mut Display::new(), &mut signals).await;
        executor.agent.shut_down().await;
        if let Some(Err(problem)) = executor
            .grader
            .judge
            .as_ref()
            .zip(args.record_verdicts.as_ref())
            .map(|(judge, path)| judge.save_recording(path))
        {
            context.complain(&problem.into());
        }
        Ok(recorder)
    })
}

/// Each trial in flight holds sockets or pipes. Running out of them halfway would look like an outage.
fn make_room(suite: &Suite, cases: &[Arc<Case>], header: &Header, concurrency: usize) -> Result<(), Diagnostic> {
    let agent = &suite.config.agent;
    let for_agent = match agent.kind {
        AgentKind::Replay(..) => 0,
        AgentKind::Http(_) | AgentKind::Model { .. } => 1,
        _ => 4 + 2 * agent.observe.len(),
    };
    let others =
        [header.judge.is_some(), cases.iter().any(|case| case.has_mocks())].into_iter().filter(|&uses| uses).count();
    let each = for_agent + others + if cases.iter().any(|case| crate::grade::has_scripts(case)) { 4 } else { 0 };
    let most_trials = match header.trials {
        crate::spec::policy::Trials::Exactly(trials) => trials,
        _ => header.policy.max_trials,
    };
    let needed = (concurrency.min(cases.len().saturating_mul(most_trials as usize)) * each + 32) as u64;
    match rlimit::increase_nofile_limit(needed.saturating_mul(2)) {
        Ok(allowed) if allowed < needed => {
            let problem = format!(
                "{concurrency} trials at once need about {needed} open files, and the open-file limit here is {allowed}"
            );
            Err(Diagnostic::new(problem).help(format!(
                "raise it with `ulimit -n {needed}`, or use -j {}",
                (allowed.saturating_sub(32) / each.max(1) as u64).max(1)
            )))
        }
        _ => Ok(()),
    }
}

/// One item for each Ctrl-C, SIGTERM or hang-up. Children lead their own groups, so they hear of none unless we act.
#[cfg(unix)]
pub fn signals() -> Result<impl Stream<Item = ()>, Diagnostic> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen =
        |kind| signal(kind).map(|mut signal| futures_util::stream::poll_fn(move |context| signal.poll_recv(context)));
    let all: std::io::Result<Vec<_>> =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].into_iter().map(listen).collect();
    all.map(futures_util::stream::select_all)
        .map_err(|error| Diagnostic::new(format!("cannot listen for signals: {error}")))
}

#[cfg(windows)]
pub fn signals() -> Result<impl Stream<Item = ()>, Diagnostic> {
    let mut signal = tokio::signal::windows::ctrl_c()
        .map_err(|error| Diagnostic::new(format!("cannot listen for Ctrl-C: {error}")))?;
    Ok(futures_util::stream::poll_fn(move |context| signal.poll_recv(context)))
}

/// Runs `work` unless a signal comes first. Dropping it ends any script that it had started.
pub async fn until_signal<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let mut signals = Box::pin(signals()?);
    tokio::select! {
        result = work => result.map(Some),
        _ = futures_util::StreamExt::next(&mut signals) => Ok(None),
    }
}
