//! Decides what becomes of a request that an agent sends to its model's provider.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::CONTENT_LENGTH;
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tokio::sync::oneshot;

use super::session::Session;
use super::watch::ModelCall;
use super::{Response, intercept, refusal, relay, stopped};
use crate::check::mock::escape::Escape;
use crate::domain::price::Prices;
use crate::domain::redact;
use crate::domain::spec::agent::Upstream;
use crate::domain::transcript::Gap;
use crate::io::http;
use crate::wire;
use crate::wire::offered::Offered;

/// APIs through which a model can call tools, and which cannot be read.
const UNREAD_APIS: [&str; 3] = ["/threads", "/realtime", "/interactions"];

/// These are sent a request's tools, and have no model call them.
const WITHOUT_CALLS: [&str; 5] = [
    "/count_tokens",
    ":countTokens",
    "/input_tokens",
    "/compact",
    "/cachedContents",
];

pub(crate) struct Proxy {
    pub upstream: Upstream,
    url: reqwest::Url,
    client: reqwest::Client,
    prices: Arc<Prices>,
    /// Every tool whose calls are answered here, in any case of the run.
    mocked: Vec<String>,
}

fn is_version(segment: &str) -> bool {
    let number = segment.strip_prefix('v');
    number.is_some_and(|number| number.starts_with(|letter: char| letter.is_ascii_digit()))
}

/// Some SDKs add the API's version to their base URL, others expect it there, and people write the
/// upstream both ways. `usual` is the version to add if neither has one.
fn base_for(base: &str, rest: &str, usual: Option<&str>) -> String {
    let base = base.trim_end_matches('/');
    let (above, last) = base.rsplit_once('/').unwrap_or_default();
    let has_version = base.split('/').chain(rest.split('/')).any(is_version);
    match usual {
        _ if is_version(last) && rest.split('/').next().is_some_and(is_version) => above.to_owned(),
        Some(version) if !has_version && wire::at(&format!("/{rest}")).is_some() => {
            format!("{base}/{version}")
        }
        _ => base.to_owned(),
    }
}

fn offers_any<'a>(body: &[u8], mut tools: impl Iterator<Item = &'a str>) -> bool {
    let mut offered = Offered::default();
    offered.add_request(&serde_json::from_slice(body).unwrap_or_default());
    tools.any(|tool| offered.has(tool))
}

fn note_secrets(head: &Parts, url: &reqwest::Url, session: &Session) {
    for (name, value) in &head.headers {
        if let Ok(key) = value.to_str()
            && redact::is_secret_name(name.as_str())
        {
            session.saw_secret(key);
        }
    }
    for (name, key) in url.query_pairs() {
        if redact::is_secret_name(&name) {
            session.saw_secret(&key);
        }
    }
}

/// For a POST that is in none of the APIs that are read.
fn note_unread(path: &str, body: &[u8], session: &Session) {
    let may_call_mocks = session.intercepts()
        && !WITHOUT_CALLS.iter().any(|ending| path.ends_with(ending))
        && offers_any(body, session.case.mocked_tools());
    let known = UNREAD_APIS.into_iter().find(|api| path.contains(api));
    let Some(api) = known.or(may_call_mocks.then_some(path)) else {
        return;
    };
    let what = format!("a request to {api}");
    if session.intercepts() {
        session.escape(&Escape::Unchecked(what));
    } else {
        session.saw_gap(Gap::Unread(what));
    }
}

impl Proxy {
    pub(crate) fn new(
        upstream: &Upstream,
        prices: &Arc<Prices>,
        mocked: &[String],
    ) -> Result<Self, String> {
        let url = reqwest::Url::parse(&upstream.url).map_err(|error| {
            format!(
                "the upstream of {} is not a web address: {error}",
                upstream.provider
            )
        })?;
        Ok(Self {
            upstream: upstream.clone(),
            client: http::client(&url)?,
            url,
            prices: prices.clone(),
            mocked: mocked.to_vec(),
        })
    }

    /// Only the path and query come from the agent, so no request can reach another host.
    fn target(&self, rest: &str, query: Option<&str>) -> Option<reqwest::Url> {
        let base = base_for(self.url.path(), rest, self.upstream.version);
        let mut url = self.url.clone();
        url.set_path(&format!("{base}/{rest}"));
        url.set_query(query.or(self.url.query()));
        url.path().starts_with(&format!("{base}/")).then_some(url)
    }

    pub(crate) async fn forward(
        &self,
        head: &Parts,
        rest: &str,
        body: Bytes,
        session: Option<Arc<Session>>,
    ) -> Response {
        let Some(url) = self.target(rest, head.uri.query()) else {
            return refusal(StatusCode::NOT_FOUND, "that path leaves the upstream");
        };
        let call = match &session {
            Some(session) => self.model_call(head, &url, &body, session),
            None if !self.mocked.is_empty()
                && offers_any(&body, self.mocked.iter().map(String::as_str)) =>
            {
                return refusal(
                    StatusCode::FORBIDDEN,
                    "mocked tools can be offered only during a trial",
                );
            }
            None => None,
        };
        if let Some(fault) = session.and_then(|session| session.stop_reason()) {
            return stopped(&fault);
        }

        let intercepts = call.as_ref().is_some_and(|call| call.session.intercepts());
        let mut headers = relay::forwarded(&head.headers);
        if call.is_some() {
            headers.remove(CONTENT_LENGTH);
        }
        if intercepts {
            // A server that honours it would answer each round with the first one's reply.
            headers.remove("idempotency-key");
        }
        let request = self
            .client
            .request(head.method.clone(), url)
            .headers(headers);
        let (sender, receiver) = oneshot::channel();
        // In a task of its own, the call is still read to its end if the agent hangs up.
        match call {
            Some(call) if intercepts => tokio::spawn(intercept::run(call, request, sender)),
            call => tokio::spawn(relay::as_it_comes(
                request,
                body,
                call.map(|call| call.begin()),
                sender,
            )),
        };
        receiver
            .await
            .unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY, "the run has ended"))
    }

    /// None for a request that is not a model call, or not one that can be read.
    fn model_call(
        &self,
        head: &Parts,
        url: &reqwest::Url,
        body: &Bytes,
        session: &Arc<Session>,
    ) -> Option<ModelCall> {
        note_secrets(head, url, session);
        if head.method != Method::POST {
            return None;
        }
        // A thread's messages have the same ending as Anthropic's.
        let is_unread = UNREAD_APIS.iter().any(|api| url.path().contains(api));
        let Some(wire) = wire::at(url.path()).filter(|_| !is_unread) else {
            note_unread(url.path(), body, session);
            return None;
        };
        session.look_for_real_results(body);
        Some(ModelCall {
            session: session.clone(),
            wire,
            request: body.clone(),
            prices: self.prices.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::base_for;

    #[test]
    fn the_version_stands_once_however_the_sdk_and_the_user_write_it() {
        for (base, rest, usual, expected) in [
            ("/", "v1/messages", Some("v1"), ""),
            ("/v1", "v1/messages", Some("v1"), ""),
            ("/", "messages", Some("v1"), "/v1"),
            ("/gateway/v1/", "messages", Some("v1"), "/gateway/v1"),
            (
                "/v1beta",
                "v1alpha/models/m:generateContent",
                Some("v1beta"),
                "",
            ),
            ("/", "models/m:generateContent", Some("v1beta"), "/v1beta"),
            ("/", "upload/v1beta/files", Some("v1beta"), ""),
            ("/", "chat/completions", None, ""),
            ("/v1beta/openai", "chat/completions", None, "/v1beta/openai"),
        ] {
            assert_eq!(base_for(base, rest, usual), expected, "{base} {rest}");
        }
    }
}
