//! One try of a request, and as much of its reply as came.

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url};

use super::{root_cause, tls};
use crate::base::limits::{self, REPLY_BYTES};

pub(crate) struct Post {
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Default)]
pub(crate) struct Arrival {
    /// Zero until the reply has begun.
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// How the connection broke after the request was sent.
    pub broken: Option<String>,
    /// The reply came to its end.
    pub is_whole: bool,
    /// No connection was made.
    pub is_unsent: bool,
    /// The reply came from another address than the one asked.
    pub was_redirected: bool,
}

/// `Err` if no connection was made, so that the server cannot have acted.
pub(super) async fn send(
    client: &Client,
    post: &Post,
    arrival: &mut Arrival,
) -> Result<(), String> {
    *arrival = Arrival::default();
    let request = client
        .post(post.url.clone())
        .headers(post.headers.clone())
        .body(post.body.clone());
    match request.send().await {
        Ok(response) => {
            arrival.was_redirected = response.url().path() != post.url.path();
            arrival.broken = receive(response, arrival).await.err();
        }
        Err(error) if error.is_connect() => {
            arrival.is_unsent = true;
            let origin = post.url.origin().ascii_serialization();
            let cause = tls::with_advice(root_cause(&error));
            return Err(format!("cannot connect to {origin}: {cause}"));
        }
        Err(error) => {
            let cause = root_cause(&error.without_url());
            arrival.broken = Some(format!("the connection broke: {cause}"));
        }
    }
    Ok(())
}

async fn receive(mut response: Response, arrival: &mut Arrival) -> Result<(), String> {
    arrival.status = response.status().as_u16();
    arrival.headers = std::mem::take(response.headers_mut());
    while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
        if arrival.body.len() + chunk.len() > REPLY_BYTES {
            let limit = limits::describe(REPLY_BYTES);
            return Err(format!("the reply is larger than the limit of {limit}"));
        }
        arrival.body.extend_from_slice(&chunk);
    }
    arrival.is_whole = true;
    Ok(())
}

fn cut_off(error: reqwest::Error) -> String {
    format!(
        "the reply was cut off: {}",
        root_cause(&error.without_url())
    )
}
