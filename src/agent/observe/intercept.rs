//! Answers a model's calls to mocked tools in the agent's place. Each reply is read to its end
//! first, and the agent gets only one that is known to hold no such call.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use serde_json::Value;
use tokio::sync::oneshot;

use super::relay::{self, Whole};
use super::session::Session;
use super::watch::{ModelCall, Watch};
use super::{Response, refusal, stopped};
use crate::base::limits::MOCKED_ROUNDS;
use crate::check::mock::escape::{self, Escape};
use crate::domain::transcript::{Dialogue, Progress, ToolCall};
use crate::domain::trial::FaultKind;
use crate::wire::failure::{Failure, FailureKind};
use crate::wire::splice::{self, Answered, Rounds, Withheld};
use crate::wire::{self, Reply};

/// One request of the agent, which may take several to the model.
struct Errand {
    call: ModelCall,
    session: Arc<Session>,
    upstream: reqwest::RequestBuilder,
    request: Value,
    /// `request` as the model is to see it, where that differs.
    restored: Option<Value>,
    rounds: Rounds,
}

/// A reply whose mocked calls have been answered.
struct Handled {
    reply: Reply,
    answered: Vec<Answered>,
    has_real_calls: bool,
    delay: Duration,
}

pub(super) async fn run(
    call: ModelCall,
    upstream: reqwest::RequestBuilder,
    mut agent: oneshot::Sender<Response>,
) {
    let session = call.session.clone();
    let request: Value = serde_json::from_slice(&call.request).unwrap_or_default();
    if let Some(escape) = escape::in_request(&request) {
        let _ = agent.send(stopped(&session.escape(&escape)));
        return;
    }
    let mut errand = {
        let mut memory = session.memory();
        memory.offered.add_request(&request);
        if session
            .case
            .mocked_tools()
            .any(|tool| memory.offered.has(tool))
        {
            session.saw_mocks_in_force();
        }
        Errand {
            restored: splice::restore(call.wire, &request, &memory.withheld),
            rounds: memory.take_up(&request),
            session: session.clone(),
            call,
            upstream,
            request,
        }
    };
    let response = loop {
        if let Break(response) = errand.round(&mut agent).await {
            break response;
        }
    };
    errand.set_aside();
    let _ = agent.send(response);
}

/// For a reply that may hold a mocked call. The agent's SDK tries again if that could help.
fn withheld_for(failure: &Failure) -> Response {
    let status = match failure.kind {
        FailureKind::Rejected | FailureKind::Fatal => StatusCode::BAD_REQUEST,
        _ => StatusCode::BAD_GATEWAY,
    };
    refusal(status, &failure.message)
}

fn hung_up() -> Response {
    refusal(StatusCode::REQUEST_TIMEOUT, "the agent hung up")
}

impl Errand {
    fn is_mocked(&self) -> impl Fn(&str) -> bool {
        |name| self.session.case.mocks(name)
    }

    fn set_aside(&mut self) {
        let rounds = std::mem::take(&mut self.rounds);
        self.session.memory().set_aside(&self.request, rounds);
    }

    fn next_body(&self) -> Bytes {
        if self.restored.is_none() && self.rounds.count == 0 {
            return self.call.request.clone();
        }
        let request = self.restored.as_ref().unwrap_or(&self.request);
        let next = self
            .rounds
            .follow(self.call.wire, request, &self.is_mocked());
        next.to_string().into()
    }

    /// The agent's own cap on its loop counts none of these rounds.
    fn stop_a_runaway(&self) {
        if self.rounds.count >= MOCKED_ROUNDS && self.session.case.limits.tool_calls.is_none() {
            self.session.halt(FaultKind::Limit.because(format!(
                "called mocked tools {MOCKED_ROUNDS} times in a row; \
                 set `limits: {{tool_calls: …}}` to allow more"
            )));
        }
    }

    /// Asks the model once. `Break` has what the agent gets.
    async fn round(&mut self, agent: &mut oneshot::Sender<Response>) -> ControlFlow<Response> {
        self.stop_a_runaway();
        if let Some(fault) = self.session.stop_reason() {
            return Break(stopped(&fault));
        }
        let watch = self.call.begin();
        let whole = self.fetch(&watch, agent).await?;
        let handled = self.handle(&watch, &whole)?;

        let response = if handled.answered.is_empty() {
            self.remember(&handled.reply, Vec::new());
            Some(whole.into_response())
        } else if handled.has_real_calls {
            Some(self.without_mocked(whole, handled.answered))
        } else {
            self.rounds.add(
                self.call.wire,
                &self.request,
                handled.reply,
                handled.answered,
            );
            None
        };
        if !handled.delay.is_zero() {
            tokio::select! {
                () = tokio::time::sleep(handled.delay) => {}
                () = agent.closed() => return Break(hung_up()),
            }
        }
        response.map_or(Continue(()), Break)
    }

    async fn fetch(
        &mut self,
        watch: &Watch,
        agent: &mut oneshot::Sender<Response>,
    ) -> ControlFlow<Response, Whole> {
        let upstream = self.upstream.try_clone().expect("it has no body yet");
        let mut fetching = std::pin::pin!(relay::whole(upstream, self.next_body(), watch));
        tokio::select! {
            whole = &mut fetching => return whole.map_or_else(Break, Continue),
            () = agent.closed() => self.set_aside(),
        }
        // The reply is paid for either way, but nobody will act on it.
        if let Ok(whole) = fetching.await {
            match watch.read(whole.status, &whole.headers, &whole.body) {
                Ok(reply) => watch.record(&reply, Dialogue::default(), true),
                Err(failure) => watch.fail(failure, Vec::new()),
            }
        }
        Break(hung_up())
    }

    /// Reads the reply, has the mocks answer what is theirs, and records it all.
    fn handle(&self, watch: &Watch, whole: &Whole) -> ControlFlow<Response, Handled> {
        let reply = match watch.read(whole.status, &whole.headers, &whole.body) {
            Ok(reply) => reply,
            Err(failure) => {
                let response = if whole.status.is_success() {
                    withheld_for(&failure)
                } else {
                    whole.clone().into_response()
                };
                watch.fail(failure, Vec::new());
                return Break(response);
            }
        };
        let mut said = reply.said_aloud();
        let mut pieces = self.call.wire.call_pieces(&reply.items);
        pieces.retain(|piece| self.session.case.mocks(&splice::call_in(piece).name));
        let escape = escape::in_reply(
            &self.session.case,
            &self.session.memory().offered,
            &said,
            pieces.len(),
        );
        if let Some(escape) = escape {
            let fault = self.session.escape(&escape);
            watch.record(&reply, said, true);
            return Break(stopped(&fault));
        }

        let (answered, delay) = self.answer(pieces, &mut said.tool_calls);
        let has_real_calls = said.tool_calls.iter().any(|call| call.unanswered);
        watch.record(&reply, said, false);
        // Past a limit, the real calls beside them must not run either.
        if let Some(fault) = self.session.stop_reason().filter(|_| !answered.is_empty()) {
            return Break(stopped(&fault));
        }
        Continue(Handled {
            reply,
            answered,
            has_real_calls,
            delay,
        })
    }

    /// Gives each mocked call among `calls` its result. Calls of one reply wait side by side.
    fn answer(&self, pieces: Vec<Value>, calls: &mut [ToolCall]) -> (Vec<Answered>, Duration) {
        let asked = calls.iter_mut().filter(|call| call.unanswered).enumerate();
        let mocked = asked.filter(|(_, call)| self.session.case.mocks(&call.name));
        let mut answered = Vec::new();
        let mut longest = Duration::ZERO;
        for ((position, call), piece) in mocked.zip(pieces) {
            longest = longest.max(self.answer_one(call));
            answered.push(Answered {
                position,
                result: self.call.wire.result_piece(&piece, call),
                call: piece,
            });
        }
        (answered, longest)
    }

    /// A mock must not stand in for a tool that the agent has lost.
    fn answer_one(&self, call: &mut ToolCall) -> Duration {
        self.session.saw_mocks_in_force();
        if self.session.memory().offered.lacks(&call.name) {
            call.fail(format!("There is no tool named `{}`.", call.name));
            call.progress = Progress::Declined;
            return Duration::ZERO;
        }
        self.session.answer_mock(call)
    }

    fn without_mocked(&mut self, mut whole: Whole, answered: Vec<Answered>) -> Response {
        let wire = self.call.wire;
        whole.body = splice::without_mocked(wire, &whole.body, &self.is_mocked()).into();
        // A server may have spelt a call in a way that is read and not taken out.
        let shown = wire::reply(wire, &whole.body).ok().filter(|shown| {
            let calls = shown.dialogue().tool_calls;
            !calls
                .iter()
                .any(|call| call.unanswered && self.session.case.mocks(&call.name))
        });
        match shown {
            Some(shown) => {
                self.remember(&shown, answered);
                whole.into_response()
            }
            None => {
                let tool = splice::call_in(&answered[0].call).name;
                stopped(&self.session.escape(&Escape::Unanswerable(tool)))
            }
        }
    }

    fn remember(&mut self, shown: &Reply, beside: Vec<Answered>) {
        let rounds = std::mem::take(&mut self.rounds);
        if rounds.count > 0 || !beside.is_empty() {
            let withheld = Withheld::new(self.call.wire, &self.request, shown, rounds, beside);
            self.session.memory().withheld.push(withheld);
        }
    }
}
