//! Takes a request to the upstream, and its reply to the agent: byte by byte as it comes, or whole.

use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_LENGTH, LOCATION};
use hyper::{HeaderMap, StatusCode};
use tokio::sync::{mpsc, oneshot};

use super::watch::Watch;
use super::{Response, refusal, with_body};
use crate::base::limits::REPLY_BYTES;
use crate::io::http;
use crate::wire::failure::FailureKind;
use crate::wire::stream_usage::Filter;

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

pub(super) fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    NOT_FORWARDED
        .iter()
        .for_each(|name| drop(headers.remove(*name)));
    headers
}

fn for_the_agent(headers: &HeaderMap) -> HeaderMap {
    let mut headers = forwarded(headers);
    // A redirect that we did not follow leads to another host, where the agent would take its key.
    headers.remove(LOCATION);
    headers
}

fn unreachable(error: reqwest::Error, watch: Option<&Watch>) -> Response {
    let origin = error
        .url()
        .map(|url| url.origin().ascii_serialization())
        .unwrap_or_default();
    let why = format!(
        "cannot reach the upstream {origin}: {}",
        http::root_cause(&error.without_url())
    );
    watch.inspect(|watch| watch.fail(FailureKind::Passing.because(&why), Vec::new()));
    refusal(StatusCode::BAD_GATEWAY, &why)
}

/// A reply that has been read as far as it went, and not yet passed on.
#[derive(Clone)]
pub(super) struct Whole {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// It holds usage that the agent did not ask for.
    has_extra_usage: bool,
}

impl Whole {
    pub(super) fn into_response(self) -> Response {
        let body = if self.has_extra_usage {
            let mut filter = Filter::default();
            [filter.pass(&self.body), filter.rest()].concat().into()
        } else {
            self.body
        };
        let mut response = with_body(self.status, body);
        *response.headers_mut() = for_the_agent(&self.headers);
        response.headers_mut().remove(CONTENT_LENGTH);
        response
    }
}

/// `Err` is what the agent gets when there is no reply.
pub(super) async fn whole(
    request: reqwest::RequestBuilder,
    body: Bytes,
    watch: &Watch,
) -> Result<Whole, Response> {
    let sent = send(request, body, Some(watch)).await;
    let (mut upstream, filter) = sent.map_err(|error| unreachable(error, Some(watch)))?;
    Ok(Whole {
        body: read_to_end(&mut upstream).await.into(),
        status: upstream.status(),
        headers: upstream.headers().clone(),
        has_extra_usage: filter.is_some(),
    })
}

/// The upstream's response, and a filter for it if it holds usage that the agent did not ask for.
async fn send(
    request: reqwest::RequestBuilder,
    body: Bytes,
    watch: Option<&Watch>,
) -> reqwest::Result<(reqwest::Response, Option<Filter>)> {
    if let Some(asking) = watch.and_then(|watch| watch.asking_for_usage(&body))
        && let Some(request) = request.try_clone()
    {
        let response = request.body(asking).send().await?;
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

pub(super) async fn as_it_comes(
    request: reqwest::RequestBuilder,
    body: Bytes,
    watch: Option<Watch>,
    agent: oneshot::Sender<Response>,
) {
    let (mut upstream, filter) = match send(request, body, watch.as_ref()).await {
        Ok(sent) => sent,
        Err(error) => {
            let _ = agent.send(unreachable(error, watch.as_ref()));
            return;
        }
    };
    let (sender, mut receiver) = mpsc::channel(16);
    let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let mut response = hyper::Response::new(StreamBody::new(chunks).boxed_unsync());
    *response.status_mut() = upstream.status();
    *response.headers_mut() = for_the_agent(upstream.headers());
    if filter.is_some() {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    if let Some(watch) = watch.as_ref().filter(|_| !upstream.status().is_success()) {
        // It is noted before the agent hears of it, or a quick retry that succeeds would seem to
        // have come first.
        let body = read_to_end(&mut upstream).await;
        watch.finish(&upstream, &body, false);
        response.headers_mut().remove(CONTENT_LENGTH);
        let _ = agent.send(response);
        let _ = sender.send(Ok(Frame::data(body.into()))).await;
        return;
    }
    let _ = agent.send(response);
    pump(upstream, sender, filter, watch).await;
}

async fn read_to_end(upstream: &mut reqwest::Response) -> Vec<u8> {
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
