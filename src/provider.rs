//! The one client for models, whether they act as agent, judge or user.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::diagnostic::Diagnostic;
use crate::http::{self, Answer, CallError, Clock, Remote};
use crate::pin::Pin;
use crate::price::Prices;
use crate::spec::model::Model;
use crate::transcript::Usage;
use crate::wire::failure::FailureKind;
use crate::wire::{self, Prompt, Reply};

pub struct Provider {
    pub model: Model,
    remote: Remote,
    prices: Arc<Prices>,
}

impl Provider {
    pub fn new(model: &Model, prices: &Arc<Prices>, concurrency: usize) -> Result<Self, Diagnostic> {
        if let Some(problem) = &model.unusable {
            return Err(problem.clone());
        }
        let remote = Remote::new(&model.url, &model.headers, concurrency)
            .map_err(|why| Diagnostic::new(format!("cannot call {}: {why}", model.model)))?;
        Ok(Self { model: model.clone(), remote, prices: prices.clone() })
    }

    pub async fn ask(&self, prompt: Prompt<'_>, clock: &mut Clock) -> Result<(Reply, Usage), CallError> {
        let body = serde_json::to_vec(&wire::request(&self.model, prompt)).unwrap_or_default();
        let read = |answer| match answer {
            Answer::Replied { status: 200..300, body, .. } => wire::reply(self.model.api, &body),
            Answer::Replied { status, headers, body } => Err(http::classify(status, &headers, &body)),
            Answer::Broken(why) => Err(FailureKind::Passing.because(why)),
        };
        let reply = self.remote.post(body.into(), clock, read).await?;
        let usage = reply.usage(&self.model.model, &self.prices);
        Ok((reply, usage))
    }
}

/// Why a pinned model gave no answer.
#[derive(Clone, Debug)]
pub enum NoAnswer {
    /// This time. The trial is errored.
    Unavailable(String),
    /// The run must stop.
    Fatal(String),
    /// The server has started to answer with another model, so the run must stop.
    Moved(String),
}

/// A model whose answers are only comparable while it stays the same: the judge, or the simulated user.
pub struct PinnedModel {
    role: &'static str,
    provider: Provider,
    prompt: String,
    served: OnceLock<String>,
}

impl PinnedModel {
    /// How long one answer may take. The vendors' own clients wait as long.
    const PATIENCE: Duration = Duration::from_secs(600);

    /// `prompt` is a hash of the prompt template.
    pub fn new(role: &'static str, provider: Provider, prompt: String) -> Self {
        Self { role, provider, prompt, served: OnceLock::new() }
    }

    pub fn pin(&self) -> Pin {
        let Model { provider, model, parameters, .. } = &self.provider.model;
        Pin {
            provider: provider.clone(),
            model: model.clone(),
            served: self.served().map(Into::into),
            parameters: parameters.clone(),
            prompt: self.prompt.clone(),
        }
    }

    pub fn served(&self) -> Option<&str> {
        self.served.get().map(String::as_str)
    }

    pub fn is_local(&self) -> bool {
        self.provider.remote.is_local()
    }

    /// Asks for JSON that fits `schema`, up to three times, until `parse` accepts the text.
    pub async fn ask<T>(
        &self,
        [system, user]: [&str; 2],
        schema: &serde_json::Value,
        parse: impl Fn(&str) -> Option<T>,
        usage: &mut Vec<Usage>,
    ) -> Result<T, NoAnswer> {
        let (role, model) = (self.role, &self.provider.model);
        let history = [serde_json::json!({"role": "user", "content": user})];
        let prompt = Prompt { system: Some(system), history: &history, tools: &[], schema: Some(schema) };
        let mut last = String::new();
        for _ in 0..3 {
            let (reply, used) =
                self.provider.ask(prompt, &mut Clock { left: Self::PATIENCE }).await.map_err(|error| match error {
                    CallError::TimedOut => {
                        NoAnswer::Unavailable(format!("the {role} did not answer within {}s", Self::PATIENCE.as_secs()))
                    }
                    CallError::Failed(failure) if failure.kind == FailureKind::Fatal => {
                        NoAnswer::Fatal(format!("the {role} ({}): {}", model.model, failure.message))
                    }
                    CallError::Failed(failure) => {
                        NoAnswer::Unavailable(format!("the {role} is unavailable: {}", failure.message))
                    }
                })?;
            usage.push(used);
            let now = reply.model.as_deref().filter(|name| !name.is_empty()).unwrap_or(&model.model);
            let was = self.served.get_or_init(|| now.to_owned());
            if was != now {
                return Err(NoAnswer::Moved(format!(
                    "the {role} changed during the run: served model was {was}, now {now}"
                )));
            }
            let text = reply.text();
            match parse(&text).filter(|_| reply.ending == wire::Ending::Complete) {
                Some(answer) => return Ok(answer),
                None => last = format!("(it ended with `{}`) \"{text}\"", reply.stop),
            }
        }
        Err(NoAnswer::Unavailable(format!("the {role} gave no usable answer in three tries; the last was {last}")))
    }
}
