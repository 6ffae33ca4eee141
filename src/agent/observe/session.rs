//! Watches one trial from outside the agent, and holds it to its limits while it runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::memory::Memory;
use super::wiring::Wiring;
use crate::check::budget::broken_limit;
use crate::check::mock::Mocks;
use crate::check::mock::escape::{self, Escape};
use crate::domain::spec::agent::MockRoute;
use crate::domain::spec::case::Case;
use crate::domain::transcript::{Gap, Source, ToolCall, Transcript, Usage};
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::evidence::observed::{Exchange, Watcher};
use crate::evidence::{self, Seen};
use crate::wire::failure::{self, Waiting};

/// The longest that a provider may stay down before the trial is given up.
const LONGEST_OUTAGE: Duration = Duration::from_secs(120);
/// How long a model's reply is waited for after the agent has ended. An agent may run a call from a
/// stream and leave before the stream closes.
const LAST_REPLY: Duration = Duration::from_secs(30);
/// The same for an agent that gave no answer, whose trial cannot pass.
const LAST_REPLY_AFTER_FAULT: Duration = Duration::from_secs(1);

/// The provider has failed every model call since `began`, the latest of them at `latest`.
struct Outage {
    fault: Fault,
    began: Instant,
    latest: Instant,
}

#[derive(Default)]
struct Turn {
    mocked: Vec<ToolCall>,
    /// Calls to mocked tools that the agent was left to bring to the mocks.
    passed_on: Vec<ToolCall>,
    outage: Option<Outage>,
    waited: Duration,
    /// When each open model call began, by its number.
    open: BTreeMap<usize, Instant>,
    slowest_answered: Duration,
}

#[derive(Default)]
struct State {
    turn: Turn,
    watcher: Watcher,
    mocks: Mocks,
    requests: usize,
    /// Over the whole trial, for its limits.
    spent: Vec<Usage>,
    calls_seen: usize,
    calls_mocked: usize,
    /// The agent has listed or called the mocks.
    knows_the_mocks: bool,
    stop: Option<Fault>,
    secrets: Vec<String>,
}

pub(crate) struct Session {
    pub case: Arc<Case>,
    /// Set where the case has mocks and the agent is a program of its own.
    wiring: Option<Arc<Wiring>>,
    memory: Mutex<Memory>,
    state: Mutex<State>,
    stopped: Notify,
    call_ended: Notify,
}

impl Session {
    pub(crate) fn new(case: &Arc<Case>, wiring: Option<&Arc<Wiring>>) -> Arc<Self> {
        Arc::new(Self {
            case: case.clone(),
            wiring: wiring.cloned(),
            memory: Mutex::default(),
            state: Mutex::default(),
            stopped: Notify::new(),
            call_ended: Notify::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether calls to mocked tools are answered at the proxy.
    pub(crate) fn intercepts(&self) -> bool {
        self.wiring
            .as_ref()
            .is_some_and(|wiring| wiring.route == MockRoute::Proxy)
    }

    pub(super) fn halt(&self, fault: Fault) {
        self.stop(&mut self.state(), Some(fault));
    }

    /// Stops this trial and the run.
    pub(super) fn escape(&self, escape: &Escape) -> Fault {
        let fault = FaultKind::Unmocked.because(escape.to_string());
        self.wiring.iter().for_each(|wiring| wiring.stop(&fault));
        self.halt(fault.clone());
        fault
    }

    pub(super) fn look_for_real_results(&self, request: &[u8]) {
        let found = {
            let turn = &self.state().turn;
            escape::in_results(&turn.passed_on, &turn.mocked, request)
        };
        if let Some(escape) = found {
            self.escape(&escape);
        }
    }

    pub(super) fn saw_mocks_reached(&self) {
        self.state().knows_the_mocks = true;
        self.saw_mocks_in_force();
    }

    pub(super) fn saw_mocks_in_force(&self) {
        self.wiring.iter().for_each(|wiring| wiring.prove());
    }

    pub(crate) fn saw_a_model_call(&self) -> bool {
        self.state().requests > 0
    }

    pub(crate) fn stop_reason(&self) -> Option<Fault> {
        self.state().stop.clone()
    }

    fn stop(&self, state: &mut State, fault: Option<Fault>) {
        if state.stop.is_none() && fault.is_some() {
            state.stop = fault;
            self.stopped.notify_one();
        }
    }

    fn enforce_limits(&self, state: &mut State) {
        // What is known so far can only grow, so here a call of unknown size counts as nothing.
        let usage = Usage {
            input_tokens: state
                .spent
                .iter()
                .filter_map(|usage| usage.tokens())
                .reduce(u64::saturating_add),
            output_tokens: Some(0),
            cost_usd: state
                .spent
                .iter()
                .filter_map(|usage| usage.cost_usd)
                .reduce(|a, b| a + b),
        };
        let calls = vec![ToolCall::default(); state.calls_seen.max(state.calls_mocked)];
        let broken = broken_limit(
            self.case.limits,
            &Transcript {
                usage,
                tool_calls: Some(calls),
                ..Transcript::default()
            },
        );
        self.stop(state, broken);
    }

    /// Resolves when the agent must be stopped: at a limit, or after `time` of its own.
    pub(crate) async fn overrun(&self, time: Duration) -> Fault {
        let started = Instant::now();
        loop {
            let deadline = started + time + self.waited();
            if let Some(fault) = self.stop_reason() {
                return fault;
            }
            if Instant::now() >= deadline {
                return failure::at_time_limit(self.case.time_limit(), self.waiting());
            }
            // During an outage the deadline moves with the clock.
            let soonest = Instant::now()
                + Duration::from_millis(if self.state().turn.outage.is_some() {
                    50
                } else {
                    0
                });
            let _ = tokio::time::timeout_at(deadline.max(soonest), self.stopped.notified()).await;
        }
    }

    fn waiting(&self) -> Waiting {
        let turn = &self.state().turn;
        let open = turn
            .open
            .values()
            .map(Instant::elapsed)
            .max()
            .unwrap_or_default();
        Waiting {
            open,
            slowest_answered: turn.slowest_answered,
        }
    }

    /// How long this turn has waited for a provider that was down or rate-limiting.
    pub(crate) fn waited(&self) -> Duration {
        let turn = &self.state().turn;
        turn.waited
            + turn.outage.as_ref().map_or(Duration::ZERO, |outage| {
                outage.latest.elapsed().min(LONGEST_OUTAGE)
            })
    }

    pub(crate) fn saw_secret(&self, secret: &str) {
        let secrets = &mut self.state().secrets;
        if !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
        }
    }

    pub(crate) fn saw_gap(&self, gap: Gap) {
        self.state().watcher.note_gap(gap);
    }

    pub(crate) fn begin_turn(&self, user_said: &str) {
        self.state().watcher.begin_turn(user_said);
    }

    /// Returns the call's number.
    pub(crate) fn begin_model_call(&self) -> usize {
        let mut state = self.state();
        state.requests += 1;
        let number = state.requests;
        state.turn.open.insert(number, Instant::now());
        number
    }

    /// `outage` is set if the provider failed the call. A reply that broke off may come with one.
    pub(crate) fn end_model_call(
        &self,
        request: &Value,
        exchange: Exchange,
        outage: Option<Fault>,
    ) {
        let mut state = self.state();
        // A call that outlived its turn has been counted there as a gap.
        let Some(started) = state.turn.open.remove(&exchange.number) else {
            return;
        };
        let earlier = state.turn.outage.take();
        if let Some(earlier) = &earlier {
            state.turn.waited += started
                .saturating_duration_since(earlier.latest)
                .min(LONGEST_OUTAGE);
        }
        match outage {
            Some(fault) => {
                let began = earlier.map_or(started, |earlier| earlier.began);
                // Some agents retry for ever.
                self.stop(
                    &mut state,
                    (began.elapsed() > LONGEST_OUTAGE).then(|| fault.clone()),
                );
                state.turn.outage = Some(Outage {
                    fault,
                    began,
                    latest: started,
                });
            }
            None => {
                state.turn.slowest_answered = state.turn.slowest_answered.max(started.elapsed())
            }
        }

        state.watcher.add_request(exchange.number, request);
        if let Some(usage) = exchange.usage {
            state.calls_seen += exchange.said.tool_calls.len();
            state.spent.push(usage);
            self.enforce_limits(&mut state);
        }
        if !self.intercepts() {
            let to_mocks = exchange
                .said
                .tool_calls
                .iter()
                .filter(|call| self.case.mocks(&call.name));
            state.turn.passed_on.extend(to_mocks.cloned());
        }
        state.watcher.add_reply(request, exchange);
        self.call_ended.notify_one();
    }

    /// Gives `call` its result from the case's mocks, records it, and says how long to hold it back.
    pub(super) fn answer_mock(&self, call: &mut ToolCall) -> Duration {
        let mut state = self.state();
        state.calls_mocked += 1;
        self.enforce_limits(&mut state);
        let answered = match &state.stop {
            Some(fault) => Err(fault.message.clone()),
            None => state.mocks.answer(&self.case, call),
        };
        let delay = answered.unwrap_or_else(|why| {
            self.stop(&mut state, Some(FaultKind::Harness.because(&why)));
            call.fail(why);
            Duration::ZERO
        });
        call.seconds = Some(delay.as_secs_f64());
        state.turn.mocked.push(ToolCall {
            sources: vec![Source::Mock],
            ..call.clone()
        });
        delay
    }

    /// For a call that the agent brings.
    pub(crate) async fn call_mock(&self, mut call: ToolCall) -> ToolCall {
        self.saw_mocks_reached();
        let delay = self.answer_mock(&mut call);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        call
    }

    async fn all_calls_ended(&self) {
        while !self.state().turn.open.is_empty() {
            self.call_ended.notified().await;
        }
    }

    /// Adds what was seen in this turn to what the agent says it did.
    pub(crate) async fn end_turn(&self, attempt: &mut Attempt, observing: bool) {
        let open_for = self.waiting().open;
        let patience = if attempt.fault.is_some() {
            LAST_REPLY_AFTER_FAULT
        } else {
            LAST_REPLY.min(self.case.time_limit())
        };
        let is_unfinished = tokio::time::timeout(patience, self.all_calls_ended())
            .await
            .is_err();

        let mut state = self.state();
        if is_unfinished {
            state.watcher.note_gap(Gap::ReplyUnfinished);
        }
        let Turn { mocked, outage, .. } = std::mem::take(&mut state.turn);
        attempt.secrets.append(&mut state.secrets);
        let stall = is_unfinished
            .then(|| failure::after_giving_up(attempt.fault.as_ref()?, open_for))
            .flatten();
        // An agent that was cut off from its model may crash, hang or apologise. None of that is
        // its fault.
        attempt.fault = state
            .stop
            .clone()
            .or(outage.map(|outage| outage.fault))
            .or(stall)
            .or(attempt.fault.take());

        let seen = Seen {
            proxy: observing.then(|| state.watcher.end_turn()),
            mocks: self.case.has_mocks().then_some(mocked),
        };
        attempt.transcript = evidence::merge(std::mem::take(&mut attempt.transcript), seen);
        let knows_the_mocks = state.knows_the_mocks;
        drop(state);
        let calls = attempt.transcript.calls();
        if let Some(wiring) = &self.wiring
            && let Some(escape) = escape::in_calls(&self.case, wiring.route, calls, knows_the_mocks)
        {
            attempt.fault = Some(self.escape(&escape));
        }
    }
}
