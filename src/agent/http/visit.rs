//! What one trial sends to an endpoint, turn after turn.

use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, COOKIE, HeaderMap};
use serde_json::{Value, json};

use super::cookies::Jar;
use super::pool::Lease;
use super::reply::{self, Reading};
use crate::domain::redact::is_secret_name;
use crate::domain::spec::endpoint::Endpoint;
use crate::domain::template::{self, Names};
use crate::io::http::{self, Arrival, Post};
use crate::wire::protocol::Request;

/// What an endpoint has told one trial to send back, and the server that the trial has to itself.
#[derive(Default)]
pub(crate) struct Visit {
    pub(super) lease: Option<Box<Lease>>,
    jar: Jar,
    /// The server's own id of the conversation.
    id: Option<Value>,
    /// Cookies and filled-in credentials, which the config could not know.
    pub(super) secrets: Vec<String>,
}

/// The address and headers of an endpoint that has no template in either, worked out once.
pub(super) fn fixed_head(endpoint: &Endpoint) -> Option<(Url, HeaderMap)> {
    if !endpoint.has_fixed_head() {
        return None;
    }
    Url::parse(&endpoint.url)
        .ok()
        .zip(http::header_map(&endpoint.headers).ok())
}

impl Visit {
    /// `port` is that of a server which we started.
    pub(super) fn post(
        &mut self,
        endpoint: &Endpoint,
        fixed: Option<&(Url, HeaderMap)>,
        request: &Request,
        port: Option<u16>,
    ) -> Result<Post, String> {
        // To go on with our own id would start a new conversation at each turn, without a word.
        if let Some(path) = &endpoint.session
            && request.turn > 1
            && self.id.is_none()
        {
            return Err(format!(
                "the endpoint gave no id at {path}, so the conversation cannot go on. Correct `session`, or remove it"
            ));
        }
        let mut names = Names::new();
        if fixed.is_none() || endpoint.body.is_some() {
            names = request.names();
            endpoint.add_names(&mut names, port, self.id.as_ref());
        }
        let (url, mut headers) = match fixed {
            Some(fixed) => fixed.clone(),
            None => self.head(endpoint, &names, port)?,
        };
        self.jar.add_to(&url, &mut headers);
        let body = match (&endpoint.fill_body(&names)?, &self.id) {
            (Some(body), _) => serde_json::to_vec(body),
            (None, None) => serde_json::to_vec(request),
            (None, Some(id)) => {
                let mut body = json!(request);
                body["session"] = id.clone();
                serde_json::to_vec(&body)
            }
        };
        Ok(Post {
            url,
            headers,
            body: body.unwrap_or_default().into(),
        })
    }

    fn head(
        &mut self,
        endpoint: &Endpoint,
        names: &Names,
        port: Option<u16>,
    ) -> Result<(Url, HeaderMap), String> {
        let head = endpoint.fill_head(names)?;
        let origin = template::with_port(endpoint.origin(), &port.unwrap_or_default().to_string());
        let url = Url::parse(&(origin + &head.path)).map_err(|error| error.to_string())?;
        self.note_credentials(&url, &head.headers);
        Ok((url, http::header_map(&head.headers)?))
    }

    fn note_credentials(&mut self, url: &Url, headers: &[(String, String)]) {
        let query = url.query_pairs().filter(|(name, _)| is_secret_name(name));
        self.secrets
            .extend(query.map(|(_, value)| value.into_owned()));
        for (name, value) in headers {
            if name == COOKIE.as_str() {
                let pairs = value.split(';').filter_map(|pair| pair.split_once('='));
                self.secrets
                    .extend(pairs.map(|(_, value)| value.to_owned()));
            } else if is_secret_name(name) {
                self.secrets.push(value.clone());
            }
        }
    }

    /// Reads what came, whole or not, and keeps what the next turn must send back.
    pub(super) fn read(&mut self, endpoint: &Endpoint, post: &Post, arrival: &Arrival) -> Reading {
        self.secrets
            .extend(self.jar.keep(&post.url, &arrival.headers));
        if !(200..300).contains(&arrival.status) {
            return Reading::default();
        }
        let content_type = arrival
            .headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok());
        let mut reading = reply::read(endpoint, content_type.unwrap_or_default(), &arrival.body);
        self.id = reading.session.take().or(self.id.take());
        reading
    }
}
