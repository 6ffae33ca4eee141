//! Starts the trials that the gate asks for, under one bound, and is the only source of events.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::watch;

use super::Recorder;
use super::demand::Demand;
use super::executor::{Abandoned, Executor, stop_for, unless_cancelled};
use super::refusals::Refusals;
use super::run_limits::RunLimits;
use super::time_outs::TimeOuts;
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::case::Case;
use crate::domain::trial::{Outcome, Trial};
use crate::gate::queue::Queue;
use crate::results::event::{Ending, Event, Stop};
use crate::results::summary::ledger::Ledger;
use crate::run::grade::needs_judge;
use crate::store::runs::timestamp;

/// A case may have this many more errored trials than it wants graded ones.
const SPARE_ERRORS: u32 = 4;

/// Whoever shows a run as it goes.
pub(crate) trait Progress {
    /// `planned` more trials are to come, as far as is known.
    fn update(&mut self, ledger: &Ledger, finished: Option<&Trial>, planned: u64);
    /// No more trials will end.
    fn finish(&mut self);
    /// Something went wrong that does not change the verdict.
    fn warn(&mut self, problem: Diagnostic);
}

enum Done {
    Answered(usize, Result<Trial, Abandoned>),
    Judged(usize, Result<Trial, Abandoned>),
    /// A trial that timed out in a crowd has run again alone.
    Rerun(Result<Trial, Abandoned>),
}

#[derive(Clone, Copy, Default)]
struct Count {
    /// The graded trials that the gate wants, that are in, and that are under way.
    wanted: u32,
    graded: u32,
    running: u32,
    /// Since this process started, so that resuming gives a case a new chance.
    errors: u32,
    last_number: u32,
}

pub(crate) struct Dispatcher<'a> {
    executor: &'a Executor<'a>,
    cases: &'a [Arc<Case>],
    recorder: &'a mut Recorder,
    progress: &'a mut dyn Progress,
    run: &'a str,
    cancelled: &'a watch::Sender<bool>,
    limits: RunLimits,
    counts: Vec<Count>,
    demand: Demand<'a>,
    queue: Queue,
    /// Replies that an earlier process paid for and did not get judged.
    waiting: Vec<Trial>,
    running: FuturesUnordered<LocalBoxFuture<'a, Done>>,
    planned: u64,
    errors_in_a_row: usize,
    refusals: Refusals,
    time_outs: TimeOuts,
    stop: Option<Stop>,
}

/// Runs until the gate has what it wants or something stops it. `cases` are in the header's order,
/// and each item of `signals` is a Ctrl-C or a SIGTERM.
pub(crate) async fn dispatch(
    executor: &Executor<'_>,
    cases: &[Arc<Case>],
    recorder: &mut Recorder,
    waiting: Vec<Trial>,
    limits: RunLimits,
    progress: &mut dyn Progress,
    signals: &mut (impl Stream<Item = ()> + Unpin),
) {
    let started = Instant::now();
    let run = recorder.ledger.header.run.clone();
    let cancelled = watch::Sender::new(false);
    let counts = recorder.ledger.cases.iter().map(|case| Count {
        graded: case.tally().trials(),
        running: case.waiting.len() as u32,
        ..Count::default()
    });
    let gate = recorder.ledger.header.gate();
    let mut dispatcher = Dispatcher {
        demand: Demand::new(&gate, &recorder.ledger),
        counts: counts.collect(),
        executor,
        cases,
        recorder,
        progress,
        run: &run,
        cancelled: &cancelled,
        limits,
        queue: Queue::of(cases.len()),
        waiting,
        running: FuturesUnordered::new(),
        planned: 0,
        errors_in_a_row: 0,
        refusals: Refusals::default(),
        time_outs: TimeOuts::new(limits.concurrency),
        stop: None,
    };
    dispatcher.run(signals).await;
    dispatcher.end(started.elapsed());
}

impl<'a> Dispatcher<'a> {
    async fn run(&mut self, signals: &mut (impl Stream<Item = ()> + Unpin)) {
        self.compare_pins_with_baseline();
        (0..self.cases.len()).for_each(|case| self.update_wanted(case));
        loop {
            self.take_raised();
            self.progress
                .update(&self.recorder.ledger, None, self.planned);
            self.until_idle(signals).await;
            if self.stop.is_some() || !self.demand.go_on(&self.recorder.ledger) {
                return;
            }
        }
    }

    fn update_wanted(&mut self, case: usize) {
        let count = &mut self.counts[case];
        let wanted = self.demand.wanted(case).max(count.wanted);
        self.planned += u64::from(wanted.saturating_sub(count.wanted.max(count.graded)));
        count.wanted = wanted;
    }

    fn take_raised(&mut self) {
        for case in self.demand.take_raised() {
            self.update_wanted(case);
            self.queue.hurry([case]);
        }
    }

    async fn until_idle(&mut self, signals: &mut (impl Stream<Item = ()> + Unpin)) {
        loop {
            while self.stop.is_none()
                && self.running.len() < self.limits.concurrency
                && self.start_one()
            {}
            tokio::select! {
                biased;
                Some(()) = signals.next() => {
                    // The first signal lets teardowns run, and the second does not wait for them.
                    if self.stop.replace(Stop::Interrupted) == Some(Stop::Interrupted) {
                        self.running.clear();
                    }
                    self.cancelled.send_replace(true);
                }
                done = self.running.next() => match done {
                    Some(done) => self.take(done),
                    None => return,
                },
            }
        }
    }

    fn halt(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
        self.cancelled.send_replace(true);
    }

    /// Gives the event back as it was stored, unless it could not be.
    fn record(&mut self, event: Event) -> Option<Event> {
        self.recorder
            .record(event)
            .map_err(|problem| self.halt(Stop::Fatal(problem.message)))
            .ok()
    }

    /// The lowest number not yet used, if the case needs and may have another trial.
    fn next_number(&self, case: usize) -> Option<u32> {
        let count = self.counts[case];
        let ledger = &self.recorder.ledger;
        let trials = &ledger.cases[case];
        let number = (count.last_number + 1..).find(|&number| !trials.has_trial(number))?;
        // A trial that was cut off may have been a slow failure, so later ones do not replace it.
        let was_cut_off = trials.marks.last().is_some_and(|last| number < last.trial);
        let wanted = (count.graded + count.running < count.wanted || was_cut_off)
            && count.errors + count.running < count.wanted + SPARE_ERRORS;
        // A replay with no line for the case gets one trial, to say so.
        (wanted
            && ledger.header.cases[case]
                .available
                .is_none_or(|available| number <= available.max(1)))
        .then_some(number)
    }

    /// Whether the cap leaves room for one more trial, counting those under way at the mean cost so
    /// far.
    fn can_afford(&mut self) -> bool {
        let ledger = &self.recorder.ledger;
        let Some(cap) = self.limits.max_cost else {
            return true;
        };
        let spent = ledger.spent();
        if spent >= cap * (1.0 - 1e-9) {
            self.stop = Some(Stop::CostCap);
            return false;
        }
        self.running.is_empty()
            || (ledger.agent.calls > 0
                && spent * (1.0 + self.running.len() as f64 / ledger.agent.calls as f64) < cap)
    }

    fn start_one(&mut self) -> bool {
        if let Some(trial) = self.waiting.pop() {
            if let Some(case) = self.recorder.ledger.index_of(&trial.case) {
                self.start_judge(case, trial);
            }
            return true;
        }
        if self.time_outs.is_holding() {
            return self.running.is_empty() && self.look_into_time_outs();
        }
        if self.refusals.in_doubt() && !(self.running.is_empty() && self.look_into_refusals()) {
            return false;
        }
        while let Some(case) = self.queue.front() {
            let Some(number) = self.next_number(case) else {
                self.queue.drop_front();
                continue;
            };
            if !self.can_afford() {
                return false;
            }
            self.queue.rotate();
            let count = &mut self.counts[case];
            count.running += 1;
            count.last_number = number;
            // An agent that has just said "unavailable" is given a moment.
            let pause = Duration::from_millis(100)
                * if self.errors_in_a_row > 0 {
                    count.errors.min(5)
                } else {
                    0
                };
            let attempt = self.attempt(case, number, pause);
            self.running.push(
                attempt
                    .map(move |result| Done::Answered(case, result))
                    .boxed_local(),
            );
            return true;
        }
        false
    }

    fn attempt(
        &self,
        case: usize,
        number: u32,
        pause: Duration,
    ) -> impl Future<Output = Result<Trial, Abandoned>> + use<'a> {
        let executor = self.executor;
        let spec = &self.cases[case];
        let run = self.run;
        let cancelled = self.cancelled;
        async move {
            if !pause.is_zero() && executor.agent.replay().is_none() {
                unless_cancelled(cancelled, tokio::time::sleep(pause).map(Ok)).await?;
            }
            // A replay never waits, and would otherwise keep signals from being seen.
            tokio::task::consume_budget().await;
            executor.attempt(spec, number, run, cancelled).await
        }
    }

    /// Starts the next rerun, or lets the held trials go. False if the run has stopped.
    fn look_into_time_outs(&mut self) -> bool {
        if let Some(rerun) = self.time_outs.next_rerun() {
            if self.can_afford() {
                self.running.push(
                    self.attempt(rerun.case, rerun.number, rerun.after)
                        .map(Done::Rerun)
                        .boxed_local(),
                );
            }
            return self.stop.is_none();
        }
        let settled = self.time_outs.settle();
        self.limits.concurrency = self
            .limits
            .concurrency
            .min(settled.concurrency.unwrap_or(usize::MAX));
        settled
            .trials
            .into_iter()
            .for_each(|(case, trial)| self.accept(case, trial));
        if let Some(why) = settled.stall {
            self.halt(Stop::Fatal(why));
        }
        self.stop.is_none()
    }

    /// Stops the run, or puts a case that has not been turned away next. False if the run has
    /// stopped.
    fn look_into_refusals(&mut self) -> bool {
        let other = self
            .queue
            .iter()
            .find(|&case| self.refusals.could_explain(case) && self.next_number(case).is_some());
        match self.refusals.reason_to_stop(other.is_some()) {
            Some(why) => self.halt(Stop::Fatal(why.to_owned())),
            None => other
                .into_iter()
                .for_each(|case| self.queue.put_first(case)),
        }
        self.stop.is_none()
    }

    fn start_judge(&mut self, case: usize, mut trial: Trial) {
        let executor = self.executor;
        let spec = &self.cases[case];
        let cancelled = self.cancelled;
        let judged = async move {
            let result = unless_cancelled(cancelled, executor.judge(spec, &mut trial)).await;
            Done::Judged(
                case,
                result.map(|()| Trial {
                    ended: timestamp(SystemTime::now()),
                    ..trial
                }),
            )
        };
        self.running.push(judged.boxed_local());
    }

    fn take(&mut self, done: Done) {
        // A verdict under another pin must not be counted.
        let comparable = self.check_pins();
        match done {
            Done::Answered(case, Ok(trial)) => {
                let limit = self.cases[case].time_limit();
                if let Some(trial) = self.time_outs.offer(case, trial, limit, self.running.len()) {
                    self.accept(case, trial);
                }
            }
            Done::Rerun(Ok(trial)) => self.time_outs.add_rerun(trial),
            Done::Judged(case, Ok(trial)) if comparable => self.finish(case, trial),
            Done::Judged(_, Ok(_)) => {}
            Done::Answered(_, Err(abandoned))
            | Done::Judged(_, Err(abandoned))
            | Done::Rerun(Err(abandoned)) => match abandoned {
                Abandoned::Cancelled => {}
                Abandoned::Stop(no_answer) => self.halt(stop_for(no_answer)),
            },
        }
    }

    /// Takes a trial that the agent is done with.
    fn accept(&mut self, case: usize, trial: Trial) {
        if trial
            .fault
            .as_ref()
            .is_none_or(|fault| fault.kind.outcome() == Outcome::Failed)
        {
            self.refusals.answered();
        }
        if !needs_judge(&self.cases[case], &trial) {
            self.finish(case, trial);
        } else if let Some(Event::AgentReplied(trial)) =
            self.record(Event::AgentReplied(Box::new(trial)))
        {
            self.start_judge(case, *trial);
        }
    }

    fn finish(&mut self, case: usize, trial: Trial) {
        let Some(Event::TrialFinished(trial)) = &self.record(Event::TrialFinished(Box::new(trial)))
        else {
            return;
        };
        if let Some(fault) = trial
            .fault
            .as_ref()
            .filter(|fault| fault.kind.may_stop_the_run())
        {
            self.refusals.refused(case, &fault.message);
        }
        let count = &mut self.counts[case];
        count.running -= 1;
        if trial.outcome == Outcome::Errored {
            count.errors += 1;
            self.errors_in_a_row += 1;
            self.queue.put_first(case);
        } else {
            count.graded += 1;
            self.errors_in_a_row = 0;
            self.planned = self.planned.saturating_sub(1);
            if count.errors > 0 {
                self.queue.hurry([case]);
            }
        }
        self.demand.catch_up(case, &self.recorder.ledger);
        self.take_raised();
        let has_hosted_grader = self
            .executor
            .pinned_models()
            .any(|(_, model)| !model.is_local());
        if let Some(why) = self.limits.reason_to_give_up(
            trial,
            &self.recorder.ledger,
            self.errors_in_a_row,
            has_hosted_grader,
        ) {
            self.halt(Stop::Fatal(why));
        }
        self.progress
            .update(&self.recorder.ledger, Some(trial), self.planned);
    }

    /// Records each served model when it is first known, and stops the run if a pin is not the
    /// baseline's. False once that has happened.
    fn check_pins(&mut self) -> bool {
        for (pinned, model) in self.executor.pinned_models() {
            let known = self.recorder.ledger.pins.get(&pinned);
            if model.served().is_some()
                && model.served() != known.and_then(|pin| pin.served.as_deref())
            {
                match known.and_then(|known| model.pin().change_from(known)) {
                    Some(change) => self.halt(Stop::Unpinned(format!(
                        "the {} changed during the run: {change}",
                        pinned.name()
                    ))),
                    None => drop(self.record(Event::Pinned(pinned, model.pin()))),
                }
                self.compare_pins_with_baseline();
            }
        }
        !matches!(self.stop, Some(Stop::Unpinned(_)))
    }

    fn compare_pins_with_baseline(&mut self) {
        if let Some(conflict) = self.recorder.ledger.pin_conflict() {
            self.halt(conflict.stop());
        }
    }

    fn end(mut self, elapsed: Duration) {
        let short = self
            .cases
            .iter()
            .zip(&self.counts)
            .filter(|(_, count)| count.wanted > count.graded);
        let missing = short
            .map(|(case, count)| (case.id.clone(), count.wanted - count.graded))
            .collect();
        let stop = self.stop.take().unwrap_or(Stop::Finished);
        // A journal that cannot be written has stopped the run already, or lacks only this line.
        let _ = self.recorder.end(Ending {
            stop,
            missing,
            seconds: elapsed.as_secs_f64(),
        });
    }
}
