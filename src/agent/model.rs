//! The built-in loop: a model, a system prompt and mocked tools. With no tools it is one model call.

use std::sync::Arc;

use super::Call;
use crate::base::diagnostic::Diagnostic;
use crate::check::budget::broken_limit;
use crate::domain::price::Prices;
use crate::domain::spec::model::Model;
use crate::domain::template;
use crate::domain::transcript::{Role, Source, Transcript, Usage};
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::io::http::{CallError, Clock};
use crate::io::provider::Provider;
use crate::wire::failure::{self, Author, Waiting};
use crate::wire::offered::Offered;
use crate::wire::{self, Finish, Prompt};

pub(crate) struct Loop {
    provider: Provider,
    system: Option<String>,
}

impl Loop {
    pub(crate) fn new(
        model: &Model,
        system: Option<String>,
        prices: &Arc<Prices>,
        concurrency: usize,
    ) -> Result<Self, Diagnostic> {
        Ok(Self {
            provider: Provider::new(model, prices, concurrency)?,
            system,
        })
    }

    pub(crate) async fn run(&self, call: Call<'_>) -> Attempt {
        let mut transcript = Transcript {
            tool_calls: Some(Vec::new()),
            ..Transcript::default()
        };
        let mut clock = Clock::new(call.time);
        let fault = self.turns(&call, &mut transcript, &mut clock).await.err();
        transcript.credit(Source::Loop);
        transcript.seconds = Some((call.time - clock.left).as_secs_f64());
        if let [only] = &transcript.messages[..]
            && only.calls == 0
        {
            // The output says it all.
            transcript.messages.clear();
        }
        Attempt {
            transcript,
            fault,
            ..Attempt::default()
        }
    }

    async fn turns(
        &self,
        call: &Call<'_>,
        transcript: &mut Transcript,
        clock: &mut Clock,
    ) -> Result<(), Fault> {
        let case = call.case;
        let api = self.provider.model.api;
        let system = self
            .system
            .as_ref()
            .map(|system| template::render(system, &case.names()))
            .transpose()
            .map_err(|why| FaultKind::Harness.because(why))?;
        let mut history = wire::history(api, call.request.messages);
        let mut usage = Vec::new();
        loop {
            let prompt = Prompt {
                system: system.as_deref(),
                history: &history,
                tools: &case.tools,
                schema: None,
            };
            let (reply, used) =
                self.provider
                    .ask(prompt, clock)
                    .await
                    .map_err(|error| match error {
                        CallError::TimedOut(waiting) => {
                            failure::at_time_limit(case.time_limit(), waiting)
                        }
                        CallError::Failed(failure) => failure.fault(Author::Suite),
                    })?;
            usage.push(used);
            let said = reply.said_aloud();
            transcript.output = said.last_text(Role::Assistant).to_owned();
            transcript.usage = Usage::total(usage.iter().copied());
            transcript.model = reply
                .model
                .or_else(|| Some(self.provider.model.model.clone()));
            transcript.messages.extend(said.messages);
            if case.tools.is_empty() && !said.tool_calls.is_empty() {
                let mut offered = Offered::default();
                offered.add_request(&self.provider.model.parameters.clone().into());
                transcript.tool_schemas = offered.schemas_for(&said.tool_calls);
            }

            // The provider has already run its own tools, such as web search.
            let (ran, asked): (Vec<_>, Vec<_>) = said
                .tool_calls
                .into_iter()
                .partition(|tool_call| !tool_call.unanswered);
            transcript.tool_schemas.extend(
                ran.iter()
                    .map(|tool_call| (tool_call.name.clone(), true.into())),
            );
            let calls = transcript.tool_calls.get_or_insert_default();
            calls.extend(ran);
            let first = calls.len();
            calls.extend(asked);
            let done = first == calls.len() && reply.ending != Finish::Paused;
            if reply.ending == Finish::Truncated {
                return Err(FaultKind::Limit.because(format!(
                    "the model's reply was cut off (`{}`); raise `max_tokens` if it needs more room",
                    reply.stop
                )));
            }
            let Some(session) = call.session.filter(|_| !done) else {
                return Ok(());
            };
            broken_limit(case.limits, transcript).map_or(Ok(()), Err)?;

            let calls = &mut transcript.tool_calls.get_or_insert_default()[first..];
            for slot in calls.iter_mut() {
                let started = std::time::Instant::now();
                let answered =
                    tokio::time::timeout(clock.left, session.call_mock(slot.clone())).await;
                clock.left = clock.left.saturating_sub(started.elapsed());
                *slot = answered
                    .map_err(|_| failure::at_time_limit(case.time_limit(), Waiting::default()))?;
                session.stop_reason().map_or(Ok(()), Err)?;
            }
            history.extend(reply.items);
            history.extend(if calls.is_empty() {
                Vec::new()
            } else {
                wire::of(api).results(calls)
            });
        }
    }
}
