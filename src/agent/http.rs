//! An agent behind an HTTP endpoint.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Call, open_address};
use crate::agent::observe::Server;
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Config;
use crate::domain::spec::endpoint::Endpoint;
use crate::domain::template;
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::io::http::{self, CallError, Clock, Received, Remote};
use crate::wire::failure::{self, Author, Failure, FailureKind, Waiting};
use crate::wire::protocol;

pub(crate) struct Http {
    remote: Remote,
    endpoint: Endpoint,
}

/// What an endpoint has told one trial to send back.
#[derive(Default)]
pub(crate) struct Visit {}

pub(crate) fn check_files(_config: &Config, _endpoint: &Endpoint) -> Result<(), Diagnostic> {
    Ok(())
}

fn read(answer: Received) -> Result<bytes::Bytes, Failure> {
    match answer {
        Received::Replied {
            status: 200..300,
            body,
            ..
        } => Ok(body),
        Received::Replied {
            status,
            headers,
            body,
        } => Err(failure::of_endpoint(
            status,
            http::classify(status, &headers, &body),
        )),
        Received::Broken(why) => Err(FailureKind::Rejected.because(why)),
    }
}

impl Http {
    pub(crate) fn new(
        _config: &Config,
        endpoint: &Endpoint,
        concurrency: usize,
    ) -> Result<Self, Diagnostic> {
        let remote = Remote::new(&endpoint.url, &endpoint.headers, concurrency)
            .map_err(|why| Diagnostic::new(format!("cannot call the agent: {why}")))?;
        Ok(Self {
            remote,
            endpoint: endpoint.clone(),
        })
    }

    pub(crate) async fn start(&self, _server: Option<&Arc<Server>>) -> Result<(), Diagnostic> {
        Ok(())
    }

    pub(crate) async fn shut_down(&self) {}

    pub(crate) async fn run(&self, server: Option<&Arc<Server>>, mut call: Call<'_>) -> Attempt {
        let mut clock = Clock::new(call.time);
        let mut attempt = self
            .ask(server, &mut call, &mut clock)
            .await
            .map_or_else(Attempt::from, |reply| call.read(reply));
        attempt.transcript.seconds = Some((call.time - clock.left).as_secs_f64());
        attempt
    }

    async fn ask(
        &self,
        server: Option<&Arc<Server>>,
        call: &mut Call<'_>,
        clock: &mut Clock,
    ) -> Result<Value, Fault> {
        let address = open_address(server)?;
        call.connect(address.as_ref());
        let body = match &self.endpoint.body {
            Some(template) => serde_json::to_vec(
                &template::render_body(template, &call.request.names())
                    .map_err(|why| FaultKind::Harness.because(why))?,
            ),
            None => serde_json::to_vec(&call.request),
        };
        let body = self
            .remote
            .post(body.unwrap_or_default().into(), clock, read)
            .await
            .map_err(|error| match error {
                // The endpoint is the agent, so the wait for it is the agent's own time.
                CallError::TimedOut(_) => {
                    failure::at_time_limit(call.case.time_limit(), Waiting::default())
                }
                CallError::Failed(failure) => failure.fault(Author::Suite),
            })?;
        self.map(&body)
    }

    /// The endpoint's own reply, as ours.
    fn map(&self, body: &[u8]) -> Result<Value, Fault> {
        let paths = &self.endpoint.paths;
        let parsed = match protocol::parse(body) {
            // `output: $` is the whole body, which may be plain text.
            Err(_)
                if paths.iter().all(|(_, path)| path.to_string() == "$") && !paths.is_empty() =>
            {
                String::from_utf8_lossy(body).into()
            }
            parsed => parsed?,
        };
        if paths.is_empty() {
            return Ok(parsed);
        }
        let mut reply = json!({});
        for (field, path) in paths {
            let found = path.query(&parsed).all();
            let value = match (field.as_str(), &found[..]) {
                ("messages" | "tool_calls", [list @ (Value::Array(_) | Value::Null)]) => {
                    crate::base::json::items(list).into()
                }
                // A wildcard over an empty list finds nothing, and so does a misspelt path.
                ("tool_calls", []) if !parent_exists(path, &parsed) => continue,
                ("messages" | "tool_calls", _) => found.into_iter().cloned().collect(),
                (_, [first, ..]) => (*first).clone(),
                ("output", []) => {
                    return Err(FaultKind::Crashed.because(format!(
                        "unreadable reply: nothing is at {path}. It was: {parsed}"
                    )));
                }
                (_, []) => continue,
            };
            *field
                .split('.')
                .fold(&mut reply, |slot, key| &mut slot[key]) = value;
        }
        Ok(reply)
    }
}

/// Whether the part of `path` before its first wildcard or filter finds something.
fn parent_exists(path: &serde_json_path::JsonPath, value: &Value) -> bool {
    let text = path.to_string();
    let parent = ["[*]", ".*", "[?"]
        .iter()
        .filter_map(|wildcard| text.find(wildcard))
        .min()
        .map(|end| &text[..end]);
    parent
        .and_then(|parent| parent.parse::<serde_json_path::JsonPath>().ok())
        .is_some_and(|parent| !parent.query(value).is_empty())
}
