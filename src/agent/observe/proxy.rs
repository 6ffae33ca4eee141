//! Passes an agent's model calls to their upstream, byte by byte as they come, and reads a copy.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_LENGTH, LOCATION};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use tokio::sync::{mpsc, oneshot};

use super::session::Session;
use super::{Response, refusal};
use crate::base::json;
use crate::base::limits::REPLY_BYTES;
use crate::domain::price::Prices;
use crate::domain::redact;
use crate::domain::spec::agent::Upstream;
use crate::domain::spec::model::Api;
use crate::domain::transcript::{Gap, Role, ToolCall};
use crate::domain::trial::Outcome;
use crate::evidence::observed::Exchange;
use crate::io::http;
use crate::wire;
use crate::wire::failure::{Author, Failure, FailureKind};
use crate::wire::stream_usage::Filter;

/// APIs through which a model can call tools, and which are passed on unread.
const UNREAD_APIS: [&str; 4] = [
    "/threads",
    "/realtime",
    ":generateContent",
    ":streamGenerateContent",
];

/// Headers about one connection. `accept-encoding` goes too, since a compressed reply could not be
/// read.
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

pub(crate) struct Proxy {
    pub provider: String,
    upstream: reqwest::Url,
    client: reqwest::Client,
    prices: Arc<Prices>,
}

fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    NOT_FORWARDED
        .iter()
        .for_each(|name| drop(headers.remove(*name)));
    headers
}

impl Proxy {
    pub(crate) fn new(upstream: &Upstream, prices: &Arc<Prices>) -> Result<Self, String> {
        let url = reqwest::Url::parse(&upstream.url).map_err(|error| {
            format!(
                "the upstream of {} is not a web address: {error}",
                upstream.provider
            )
        })?;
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
        let base = if rest.starts_with("v1/") {
            base.trim_end_matches("/v1")
        } else {
            base
        };
        let mut url = self.upstream.clone();
        url.set_path(&format!("{base}/{rest}"));
        url.set_query(query.or(self.upstream.query()));
        url.path().starts_with(&format!("{base}/")).then_some(url)
    }

    pub(crate) async fn forward(
        &self,
        head: &Parts,
        rest: &str,
        body: Bytes,
        session: Option<Arc<Session>>,
    ) -> Response {
        if let Some(fault) = session.as_ref().and_then(|session| session.stop_reason()) {
            return refusal(
                StatusCode::FORBIDDEN,
                &format!("this trial {}", fault.message),
            );
        }
        let Some(url) = self.target(rest, head.uri.query()) else {
            return refusal(StatusCode::NOT_FOUND, "that path leaves the upstream");
        };
        let watch = session.and_then(|session| self.watch(head, url.path(), &body, session));
        let request = self
            .client
            .request(head.method.clone(), url)
            .headers(forwarded(&head.headers));
        let (sender, receiver) = oneshot::channel();
        // In a task of its own, the call is still read to its end if the agent hangs up.
        tokio::spawn(relay(request, body, watch, sender));
        receiver
            .await
            .unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY, "the run has ended"))
    }

    /// None for a request that is not a model call.
    fn watch(
        &self,
        head: &Parts,
        path: &str,
        body: &Bytes,
        session: Arc<Session>,
    ) -> Option<Watch> {
        let keys = head
            .headers
            .iter()
            .filter(|(name, _)| redact::is_secret_name(name.as_str()));
        keys.filter_map(|(_, value)| value.to_str().ok())
            .for_each(|key| session.saw_secret(key));
        if head.method != Method::POST {
            return None;
        }
        if let Some(api) = UNREAD_APIS.iter().find(|api| path.contains(**api)) {
            session.saw_gap(Gap::Unread(format!("a request to {api}")));
            return None;
        }
        let api = Api::ALL
            .into_iter()
            .find(|&api| path.ends_with(wire::of(api).path()))?;
        Some(Watch {
            number: session.begin_model_call(),
            session,
            api,
            request: body.clone(),
            prices: self.prices.clone(),
        })
    }
}

/// A model call that belongs to a trial.
struct Watch {
    session: Arc<Session>,
    number: usize,
    api: Api,
    request: Bytes,
    prices: Arc<Prices>,
}

impl Watch {
    fn asking_for_usage(&self) -> Option<Vec<u8>> {
        self.session
            .case
            .counts_tokens()
            .then(|| wire::of(self.api).asking_for_usage(&self.request))?
    }

    fn finish(&self, upstream: &reqwest::Response, body: &[u8], hung_up: bool) {
        let status = upstream.status();
        if !status.is_success() {
            return self.fail(
                http::classify(status.as_u16(), upstream.headers(), body),
                Vec::new(),
            );
        }
        match wire::reply(self.api, body) {
            Ok(reply) => {
                let request = serde_json::from_slice(&self.request).unwrap_or_default();
                let exchange = Exchange {
                    number: self.number,
                    said: reply.said_aloud(),
                    usage: Some(reply.usage(json::word(&request, &["model"]), &self.prices)),
                    model: reply.model,
                    interrupted: hung_up,
                };
                self.session.end_model_call(&request, exchange, None);
            }
            Err(failure) => self.fail(failure, wire::calls_begun(self.api, body)),
        }
    }

    /// `calls` are those of a reply that broke off.
    fn fail(&self, failure: Failure, calls: Vec<ToolCall>) {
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
        self.session.end_model_call(
            &serde_json::from_slice(&self.request).unwrap_or_default(),
            exchange,
            outage,
        );
    }
}

/// The upstream's response, and a filter for it if it holds usage that the agent did not ask for.
async fn send(
    request: reqwest::RequestBuilder,
    body: Bytes,
    watch: Option<&Watch>,
) -> reqwest::Result<(reqwest::Response, Option<Filter>)> {
    if let Some(asking) = watch.and_then(Watch::asking_for_usage)
        && let Some(request) = request.try_clone()
    {
        let (client, request) = request.body(asking).build_split();
        let mut request = request?;
        request.headers_mut().remove(CONTENT_LENGTH);
        let response = client.execute(request).await?;
        // Some servers refuse the option.
        if !matches!(
            response.status(),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY
        ) {
            return Ok((response, Some(Filter::default())));
        }
    }
    Ok((request.body(body).send().await?, None))
}

async fn relay(
    request: reqwest::RequestBuilder,
    body: Bytes,
    watch: Option<Watch>,
    agent: oneshot::Sender<Response>,
) {
    let (mut upstream, filter) = match send(request, body, watch.as_ref()).await {
        Ok(sent) => sent,
        Err(error) => {
            let origin = error
                .url()
                .map(|url| url.origin().ascii_serialization())
                .unwrap_or_default();
            let why = format!(
                "cannot reach the upstream {origin}: {}",
                http::root_cause(&error.without_url())
            );
            watch.inspect(|watch| watch.fail(FailureKind::Passing.because(&why), Vec::new()));
            let _ = agent.send(refusal(StatusCode::BAD_GATEWAY, &why));
            return;
        }
    };
    let (sender, mut receiver) = mpsc::channel(16);
    let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let mut response = hyper::Response::new(StreamBody::new(chunks).boxed_unsync());
    *response.status_mut() = upstream.status();
    *response.headers_mut() = forwarded(upstream.headers());
    // A redirect that we did not follow leads to another host, where the agent would take its key.
    response.headers_mut().remove(LOCATION);
    if filter.is_some() {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    if let Some(watch) = watch.as_ref().filter(|_| !upstream.status().is_success()) {
        // It is noted before the agent hears of it, or a quick retry that succeeds would seem to
        // have come first.
        let body = error_body(&mut upstream).await;
        watch.finish(&upstream, &body, false);
        response.headers_mut().remove(CONTENT_LENGTH);
        let _ = agent.send(response);
        let _ = sender.send(Ok(Frame::data(body.into()))).await;
        return;
    }
    let _ = agent.send(response);
    pump(upstream, sender, filter, watch).await;
}

async fn error_body(upstream: &mut reqwest::Response) -> Vec<u8> {
    let mut body = Vec::new();
    while let Ok(Some(chunk)) = upstream.chunk().await
        && body.len() <= REPLY_BYTES
    {
        body.extend_from_slice(&chunk);
    }
    body
}

/// Copies the upstream's body to the agent. It reads on if the agent hangs up, because the call is
/// paid for either way and its tool calls may already have been run.
async fn pump(
    mut upstream: reqwest::Response,
    agent: mpsc::Sender<io::Result<Frame<Bytes>>>,
    mut filter: Option<Filter>,
    watch: Option<Watch>,
) {
    let mut copy = Vec::new();
    let mut hung_up = false;
    while let Some(chunk) = upstream.chunk().await.transpose() {
        let broke = chunk.is_err();
        if let (Ok(chunk), true) = (&chunk, watch.is_some() && copy.len() <= REPLY_BYTES) {
            copy.extend_from_slice(chunk);
        }
        let chunk = chunk.map(|chunk| {
            filter
                .as_mut()
                .map_or_else(|| chunk.clone(), |filter| filter.pass(&chunk).into())
        });
        hung_up |= agent
            .send(chunk.map(Frame::data).map_err(io::Error::other))
            .await
            .is_err();
        if broke || (hung_up && (watch.is_none() || copy.len() > REPLY_BYTES)) {
            break;
        }
    }
    if let Some(filter) = filter {
        let _ = agent.send(Ok(Frame::data(filter.rest().into()))).await;
    }
    drop(agent);
    // The agent's last bytes go out before the copy is parsed.
    tokio::task::yield_now().await;
    watch.inspect(|watch| watch.finish(&upstream, &copy, hung_up));
}
