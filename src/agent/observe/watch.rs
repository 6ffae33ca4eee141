//! Reads one model call of an agent into its trial.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};

use super::session::Session;
use crate::base::json;
use crate::domain::price::Prices;
use crate::domain::transcript::{Dialogue, Role, ToolCall};
use crate::domain::trial::Outcome;
use crate::evidence::observed::Exchange;
use crate::io::http;
use crate::wire::failure::{Author, Failure};
use crate::wire::{self, Reply, Wire};

/// A request to a model that belongs to a trial.
#[derive(Clone)]
pub(super) struct ModelCall {
    pub session: Arc<Session>,
    pub wire: &'static dyn Wire,
    /// As the agent sent it.
    pub request: Bytes,
    pub prices: Arc<Prices>,
}

/// A model call that is under way.
pub(super) struct Watch {
    call: ModelCall,
    number: usize,
}

impl ModelCall {
    pub(super) fn begin(&self) -> Watch {
        Watch {
            number: self.session.begin_model_call(),
            call: self.clone(),
        }
    }
}

impl Watch {
    pub(super) fn asking_for_usage(&self, body: &[u8]) -> Option<Vec<u8>> {
        let is_needed = self.call.session.case.counts_tokens();
        is_needed.then(|| self.call.wire.asking_for_usage(body))?
    }

    pub(super) fn read(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Reply, Failure> {
        if !status.is_success() {
            return Err(http::classify(status.as_u16(), headers, body));
        }
        wire::reply(self.call.wire, body)
    }

    /// For a reply that went to the agent as it came.
    pub(super) fn finish(&self, upstream: &reqwest::Response, body: &[u8], hung_up: bool) {
        match self.read(upstream.status(), upstream.headers(), body) {
            Ok(reply) => self.record(&reply, reply.said_aloud(), hung_up),
            Err(failure) => self.fail(failure, wire::calls_begun(self.call.wire, body)),
        }
    }

    pub(super) fn record(&self, reply: &Reply, said: Dialogue, interrupted: bool) {
        let request = serde_json::from_slice(&self.call.request).unwrap_or_default();
        let exchange = Exchange {
            number: self.number,
            said,
            usage: Some(reply.usage(json::word(&request, &["model"]), &self.call.prices)),
            model: reply.model.clone(),
            interrupted,
        };
        self.call.session.end_model_call(&request, exchange, None);
    }

    /// `calls` are those of a reply that broke off.
    pub(super) fn fail(&self, failure: Failure, calls: Vec<ToolCall>) {
        let mut exchange = Exchange {
            number: self.number,
            interrupted: true,
            ..Exchange::default()
        };
        if !calls.is_empty() {
            exchange.said.say(Role::Assistant, "", calls);
        }
        let message = format!("the agent's model provider failed: {}", failure.message);
        let fault = Failure { message, ..failure }.fault(Author::Agent);
        // A request that the agent got wrong is the agent's to handle.
        let outage = Some(fault).filter(|fault| fault.kind.outcome() == Outcome::Errored);
        self.call.session.end_model_call(
            &serde_json::from_slice(&self.call.request).unwrap_or_default(),
            exchange,
            outage,
        );
    }
}
