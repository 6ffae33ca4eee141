//! Passes an agent's model calls to their upstream unchanged, byte by byte as they come, and reads a copy.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::session::Session;
use super::{Response, refusal};
use crate::limits::REPLY_BYTES;
use crate::price::Prices;
use crate::spec::agent::Upstream;
use crate::spec::model::Api;
use crate::transcript::Usage;
use crate::trial::{Fault, FaultKind};
use crate::wire::failure::FailureKind;
use crate::wire::{self, Reply};
use crate::{http, redact};

/// Headers about one connection. `accept-encoding` goes too, since a compressed reply could not be read.
const NOT_FORWARDED: [&str; 9] = [
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "te",
    "upgrade",
    "proxy-authorization",
    "expect",
    "accept-encoding",
];

pub struct Proxy {
    pub provider: String,
    upstream: reqwest::Url,
    client: reqwest::Client,
    prices: Arc<Prices>,
}

fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    NOT_FORWARDED.iter().for_each(|name| drop(headers.remove(*name)));
    headers
}

impl Proxy {
    pub fn new(upstream: &Upstream, prices: &Arc<Prices>) -> Result<Self, String> {
        let url = reqwest::Url::parse(&upstream.url)
            .map_err(|error| format!("the upstream of {} is not a web address: {error}", upstream.provider))?;
        Ok(Self {
            provider: upstream.provider.clone(),
            client: http::client(&url)?,
            upstream: url,
            prices: prices.clone(),
        })
    }

    /// Only the path and query come from the agent, so no request can reach another host.
    fn target(&self, rest: &str, query: Option<&str>) -> Option<reqwest::Url> {
        let base = self.upstream.path().trim_end_matches('/');
        // Anthropic's SDKs add `/v1` themselves, and people write the upstream both ways.
        let base = if rest.starts_with("v1/") { base.trim_end_matches("/v1") } else { base };
        let mut url = self.upstream.clone();
        url.set_path(&format!("{base}/{rest}"));
        url.set_query(query.or(self.upstream.query()));
        url.path().starts_with(&format!("{base}/")).then_some(url)
    }

    pub async fn forward(&self, head: &Parts, rest: &str, body: Bytes, session: Option<Arc<Session>>) -> Response {
        if let Some(fault) = session.as_ref().and_then(|session| session.stop_reason()) {
            return refusal(StatusCode::FORBIDDEN, &format!("this trial {}", fault.message));
        }
        let Some(url) = self.target(rest, head.uri.query()) else {
            return refusal(StatusCode::NOT_FOUND, "that path leaves the upstream");
        };
        let apis = [("/chat/completions", Api::Chat), ("/responses", Api::Responses), ("/messages", Api::Messages)];
        let api = apis.into_iter().find(|(end, _)| {
            head.method == Method::POST && url.path().ends_with(end) && !url.path().contains("/threads/")
        });
        let mut watch = None;
        if let Some(session) = session {
            let keys = head.headers.iter().filter(|(name, _)| redact::is_secret_name(name.as_str()));
            keys.filter_map(|(_, value)| value.to_str().ok()).for_each(|key| session.saw_secret(key));
            if let Some((_, api)) = api {
                let recording = session.in_flight.clone().read_owned().await;
                watch = Some(Watch {
                    session,
                    api,
                    request: body.clone(),
                    started: Instant::now(),
                    prices: self.prices.clone(),
                    _recording: recording,
                });
            }
        }

        let upstream = match self
            .client
            .request(head.method.clone(), url)
            .headers(forwarded(&head.headers))
            .body(body)
            .send()
            .await
        {
            Ok(upstream) => upstream,
            Err(error) => {
                let why = format!(
                    "cannot reach the upstream {}: {}",
                    self.upstream.origin().ascii_serialization(),
                    http::root_cause(&error.without_url())
                );
                watch.inspect(|watch| watch.record(|_| Err(FaultKind::Unavailable.because(&why))));
                return refusal(StatusCode::BAD_GATEWAY, &why);
            }
        };
        let (sender, mut receiver) = mpsc::channel(16);
        let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
        let mut response = hyper::Response::new(StreamBody::new(chunks).boxed_unsync());
        *response.status_mut() = upstream.status();
        *response.headers_mut() = forwarded(upstream.headers());
        // A redirect that we did not follow leads to another host, where the agent would take its key.
        response.headers_mut().remove(hyper::header::LOCATION);
        tokio::spawn(pump(upstream, sender, watch));
        response
    }
}

/// A model call that belongs to a trial.
struct Watch {
    session: Arc<Session>,
    api: Api,
    request: Bytes,
    started: Instant,
    prices: Arc<Prices>,
    _recording: tokio::sync::OwnedRwLockReadGuard<()>,
}

impl Watch {
    fn record(&self, outcome: impl FnOnce(&Value) -> Result<Option<(Reply, Usage)>, Fault>) {
        let request = serde_json::from_slice(&self.request).unwrap_or_default();
        self.session.saw_call(&request, self.started, outcome(&request));
    }

    fn finish(&self, status: StatusCode, headers: &HeaderMap, body: &[u8]) {
        self.record(|request| {
            let down = |why: String| format!("the agent's model provider failed: {why}");
            let failure = match status.is_success().then(|| wire::reply(self.api, body)) {
                Some(Ok(reply)) => {
                    let usage = reply.usage(wire::word(request, &["model"]), &self.prices);
                    return Ok(Some((reply, usage)));
                }
                Some(Err(failure)) => failure,
                None => http::classify(status.as_u16(), headers, body),
            };
            match (failure.kind, status.as_u16()) {
                (FailureKind::RateLimited | FailureKind::Passing, _) => {
                    Err(FaultKind::Unavailable.because(down(failure.message)))
                }
                (FailureKind::Fatal, ..=399 | 401..=403 | 429 | 500..) => {
                    Err(FaultKind::Fatal.because(down(failure.message)))
                }
                // A request that the agent got wrong is the agent's to handle.
                _ => Ok(None),
            }
        });
    }
}

/// Copies the upstream's body to the agent. It reads on if the agent hangs up, because the call is
/// paid for either way and its tool calls may already have been run.
async fn pump(mut upstream: reqwest::Response, agent: mpsc::Sender<io::Result<Frame<Bytes>>>, watch: Option<Watch>) {
    let mut copy = Vec::new();
    while let Some(chunk) = upstream.chunk().await.transpose() {
        let broke = chunk.is_err();
        if let (Ok(chunk), true) = (&chunk, watch.is_some() && copy.len() <= REPLY_BYTES) {
            copy.extend_from_slice(chunk);
        }
        let hung_up = agent.send(chunk.map(Frame::data).map_err(io::Error::other)).await.is_err();
        if broke || (hung_up && (watch.is_none() || copy.len() > REPLY_BYTES)) {
            break;
        }
    }
    drop(agent);
    // The agent's last bytes go out before the copy is parsed.
    tokio::task::yield_now().await;
    watch.inspect(|watch| watch.finish(upstream.status(), upstream.headers(), &copy));
}
