//! What one trial was seen to do, from outside the agent: its model calls and its calls to mocks.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Notify, RwLock};
use tokio::time::Instant;

use crate::check::budget::{broken_limit, timed_out};
use crate::matcher::same;
use crate::mock::Mocks;
use crate::spec::case::Case;
use crate::transcript::{Dialogue, Role, ToolCall, Transcript, Usage};
use crate::trial::{Attempt, Fault, FaultKind};
use crate::wire::{self, Reply};

/// The longest that one wait for a provider is excused.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// What was seen in the current turn.
#[derive(Default)]
struct Turn {
    said: Dialogue,
    usage: Vec<Usage>,
    model: Option<String>,
    /// Results of earlier calls, as later requests reported them to the model.
    results: HashMap<String, ToolCall>,
    offered: BTreeMap<String, Value>,
    mocked: Vec<ToolCall>,
    /// Set while the latest model call is one that the provider failed.
    outage: Option<(Fault, Instant)>,
    waited: Duration,
}

#[derive(Default)]
struct State {
    turn: Turn,
    mocks: Mocks,
    /// Over the whole trial, for its limits.
    spent: Vec<Usage>,
    calls_seen: usize,
    calls_mocked: usize,
    stop: Option<Fault>,
    secrets: Vec<String>,
}

pub struct Session {
    pub case: Arc<Case>,
    state: Mutex<State>,
    stopped: Notify,
    /// Shared by each model call until it is recorded. An agent may exit on a stream's last event,
    /// before the stream has closed.
    pub in_flight: Arc<RwLock<()>>,
}

/// Servers repeat and omit ids, so an id alone is the weaker of a call's two keys.
fn keys(call: &ToolCall) -> [String; 2] {
    [format!("{} {}", call.id, crate::hash::of(&(&call.name, &call.arguments))), call.id.clone()]
}

impl Session {
    pub fn new(case: &Arc<Case>) -> Arc<Self> {
        Arc::new(Self {
            case: case.clone(),
            state: Mutex::default(),
            stopped: Notify::new(),
            in_flight: Arc::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop_reason(&self) -> Option<Fault> {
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
            input_tokens: state.spent.iter().filter_map(|usage| usage.tokens()).reduce(u64::saturating_add),
            output_tokens: Some(0),
            cost_usd: state.spent.iter().filter_map(|usage| usage.cost_usd).reduce(|a, b| a + b),
        };
        let calls = vec![ToolCall::default(); state.calls_seen.max(state.calls_mocked)];
        let broken =
            broken_limit(self.case.limits, &Transcript { usage, tool_calls: Some(calls), ..Transcript::default() });
        self.stop(state, broken);
    }

    /// Resolves when the agent must be stopped: at a limit, or after `time` of its own.
    pub async fn overrun(&self, time: Duration) -> Fault {
        let started = Instant::now();
        loop {
            let (waited, outage) = (self.waited(), self.state().turn.outage.is_some());
            if let Some(fault) = self.stop_reason() {
                return fault;
            }
            if started.elapsed() >= time + waited {
                return timed_out(self.case.limits.time());
            }
            let soonest = Instant::now() + if outage { Duration::from_millis(50) } else { Duration::ZERO };
            let _ = tokio::time::timeout_at((started + time + waited).max(soonest), self.stopped.notified()).await;
        }
    }

    /// How long this turn has waited for a provider that was down or rate-limiting.
    pub fn waited(&self) -> Duration {
        let turn = &self.state().turn;
        turn.waited + turn.outage.as_ref().map_or(Duration::ZERO, |(_, since)| since.elapsed().min(LONGEST_WAIT))
    }

    pub fn saw_secret(&self, secret: &str) {
        let secrets = &mut self.state().secrets;
        if !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
        }
    }

    /// A model call that began at `started` has ended, with a reply or with the provider's fault.
    pub fn saw_call(&self, request: &Value, started: Instant, outcome: Result<Option<(Reply, Usage)>, Fault>) {
        let mut state = self.state();
        let turn = &mut state.turn;
        if let Some((_, since)) = turn.outage.take() {
            turn.waited += started.saturating_duration_since(since).min(LONGEST_WAIT);
        }
        for call in wire::requested(request).tool_calls.into_iter().filter(|call| !call.result.is_null()) {
            turn.results.extend(
                keys(&call)
                    .into_iter()
                    .filter(|key| !key.is_empty())
                    .map(|key| (key, call.clone()))
                    .filter(|(key, _)| !turn.results.contains_key(key))
                    .collect::<Vec<_>>(),
            );
        }
        match outcome {
            Err(fault) => turn.outage = Some((fault, started)),
            Ok(None) => {}
            Ok(Some((reply, usage))) => {
                let said = reply.dialogue();
                turn.offered.extend(wire::schemas_of(&said.tool_calls, request));
                let calls = said.tool_calls.len();
                turn.said.append(said);
                turn.usage.push(usage);
                turn.model = reply.model.or(turn.model.take());
                state.calls_seen += calls;
                state.spent.push(usage);
                self.enforce_limits(&mut state);
            }
        }
    }

    /// Answers a call from the case's mocks, and records it.
    pub async fn call_mock(&self, mut call: ToolCall) -> ToolCall {
        let delay = {
            let mut state = self.state();
            state.calls_mocked += 1;
            self.enforce_limits(&mut state);
            let answered = match &state.stop {
                Some(fault) => Err(fault.message.clone()),
                None => state.mocks.answer(&self.case, &mut call),
            };
            let delay = answered.unwrap_or_else(|why| {
                self.stop(&mut state, Some(FaultKind::Harness.because(&why)));
                call.error = Some(why);
                Duration::ZERO
            });
            call.seconds = Some(delay.as_secs_f64());
            state.turn.mocked.push(call.clone());
            delay
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        call
    }

    /// Ends a turn, putting what was seen in place of what the agent says it did.
    pub async fn complete(&self, attempt: &mut Attempt, observing: bool) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.in_flight.write()).await;
        let mut state = self.state();
        let Turn { mut said, usage, model, results, offered, mocked, outage, .. } = std::mem::take(&mut state.turn);
        attempt.secrets.append(&mut state.secrets);
        // An agent that was cut off from its model may crash, hang or apologise. None of that is its fault.
        attempt.fault = state.stop.clone().or(outage.map(|(fault, _)| fault)).or(attempt.fault.take());

        let transcript = &mut attempt.transcript;
        if !usage.is_empty() {
            for call in said.tool_calls.iter_mut().filter(|call| call.result.is_null()) {
                if let Some(reported) = keys(call).iter().find_map(|key| results.get(key)) {
                    (call.result, call.error) = (reported.result.clone(), reported.error.clone());
                }
            }
            said.messages.retain(|message| message.role == Role::Assistant);
            (transcript.messages, transcript.tool_calls) = (said.messages, Some(said.tool_calls));
            let seen = Usage::total(usage);
            transcript.usage = Usage {
                cost_usd: seen.cost_usd.or(transcript.usage.cost_usd),
                ..if seen.tokens().is_some() { seen } else { transcript.usage }
            };
            (transcript.model, transcript.tool_schemas) = (model, offered);
        } else if observing {
            // It reached its model some other way, so there is no telling what it called.
            transcript.tool_calls = None;
        }
        let bypassed = |tool: &&str| {
            transcript.calls().iter().any(|call| call.is_to(tool)) && mocked.iter().all(|call| call.name != *tool)
        };
        if let Some(tool) = self.case.planted_in().filter(bypassed) {
            let why = format!(
                "the agent called its own `{tool}` and not the mock, so the planted instruction never reached it"
            );
            attempt.fault.get_or_insert(FaultKind::Harness.because(why));
        }
        if self.case.has_mocks() && !(observing && transcript.tool_calls.is_none() && mocked.is_empty()) {
            transcript.mocks_only = transcript.tool_calls.is_none();
            transcript.set_calls(reconcile(transcript.calls().to_vec(), mocked));
        }
    }
}

/// Every call once, where some were seen twice: as the model or the agent named them, and at the mock.
fn reconcile(mut named: Vec<ToolCall>, mocked: Vec<ToolCall>) -> Vec<ToolCall> {
    let (mut paired, mut unnamed) = (vec![false; named.len()], false);
    for call in &mocked {
        let free = |at: &usize| !paired[*at] && named[*at].is_to(&call.name);
        let twin = (0..named.len())
            .filter(free)
            .find(|&at| same(&named[at].arguments, &call.arguments))
            .or_else(|| (0..named.len()).find(free));
        match twin {
            Some(at) => (named[at], paired[at]) = (call.clone(), true),
            None => unnamed = true,
        }
    }
    if !unnamed {
        return named;
    }
    // The mock's order is the only one that covers the calls which nobody else mentioned.
    mocked
        .into_iter()
        .chain(named.into_iter().zip(paired).filter(|(_, paired)| !paired).map(|(call, _)| call))
        .collect()
}
