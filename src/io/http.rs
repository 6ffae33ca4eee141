//! The HTTP client, and the patience that all callers of one server share.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url, redirect};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::base::limits::{self, REPLY_BYTES};
use crate::wire::failure::{self, Failure, FailureKind, Waiting};

/// Tries that may fail in a row, while no other call to the server succeeds.
const TRIES: u32 = 4;
/// A server that asks for a longer wait is down, as far as a run is concerned.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// How long a rate limit that names no delay is waited out. Most are counted by the minute.
const RATE_WINDOW: Duration = Duration::from_secs(70);
const LONGEST_GUESSED_PAUSE: Duration = Duration::from_secs(8);

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| {
        host == "localhost"
            || host
                .trim_matches(['[', ']'])
                .parse::<std::net::IpAddr>()
                .is_ok_and(|ip| ip.is_loopback())
    })
}

/// A client for one server. It follows redirects only within that server, so keys stay there.
pub(crate) fn client(url: &Url) -> Result<Client, String> {
    let origin = url.origin();
    let policy = redirect::Policy::custom(move |next| {
        if next.url().origin() == origin && next.previous().len() < 5 {
            next.follow()
        } else {
            next.stop()
        }
    });
    let mut builder = Client::builder()
        .redirect(policy)
        .connect_timeout(Duration::from_secs(5));
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than the rest of start-up together.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| root_cause(&error))
}

/// The innermost error, which says "connection refused" where the outer ones repeat the address.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

pub(crate) fn classify(status: u16, headers: &HeaderMap, body: &[u8]) -> Failure {
    failure::classify(
        status,
        |name| headers.get(name)?.to_str().ok(),
        body,
        SystemTime::now(),
    )
}

/// What one try came to.
pub(crate) enum Received {
    Replied {
        status: u16,
        headers: HeaderMap,
        body: Bytes,
    },
    /// The connection broke after the request was sent.
    Broken(String),
}

/// The time that a caller has left. Only tries that are not retried use it up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub left: Duration,
    slowest_answered: Duration,
}

impl Clock {
    pub(crate) fn new(left: Duration) -> Self {
        Self {
            left,
            slowest_answered: Duration::ZERO,
        }
    }
}

#[derive(Debug)]
pub(crate) enum CallError {
    TimedOut(Waiting),
    Failed(Failure),
}

struct Pace {
    resume_at: Instant,
    /// How many calls may be in flight. It falls at each rate limit and climbs back with each success.
    allowed: f64,
    /// How many permits exist, which follows `allowed` as calls end.
    permits: usize,
    successes: u64,
    /// Set while every call since then has been rate-limited.
    limited_since: Option<Instant>,
}

/// One URL that requests are posted to.
pub(crate) struct Remote {
    client: Client,
    url: Url,
    headers: HeaderMap,
    slots: Semaphore,
    ceiling: usize,
    pace: Mutex<Pace>,
}

impl Remote {
    pub(crate) fn new(
        url: &str,
        headers: &[(String, String)],
        concurrency: usize,
    ) -> Result<Self, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let mut map = HeaderMap::from_iter([(
            reqwest::header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        )]);
        for (name, value) in headers {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| {
                format!("the header {name} holds a character that HTTP does not allow")
            })?;
            map.insert(name, value);
        }
        let pace = Pace {
            resume_at: Instant::now(),
            allowed: concurrency as f64,
            permits: concurrency,
            successes: 0,
            limited_since: None,
        };
        Ok(Self {
            client: client(&url)?,
            url,
            headers: map,
            slots: Semaphore::new(concurrency),
            ceiling: concurrency,
            pace: pace.into(),
        })
    }

    pub(crate) fn is_local(&self) -> bool {
        is_loopback(&self.url)
    }

    fn pace(&self) -> std::sync::MutexGuard<'_, Pace> {
        self.pace
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// How many calls the server has answered.
    pub(crate) fn successes(&self) -> u64 {
        self.pace().successes
    }

    fn resume_at(&self) -> Instant {
        self.pace().resume_at
    }

    /// Posts `body` until `read` accepts the answer or calls it final.
    pub(crate) async fn post<T>(
        &self,
        body: Bytes,
        clock: &mut Clock,
        read: impl Fn(Received) -> Result<T, Failure>,
    ) -> Result<T, CallError> {
        let mut failures = 0;
        let mut progress = self.successes();
        for _ in 0..10 * TRIES {
            let permit = self.slots.acquire().await;
            while self.resume_at() > Instant::now() {
                tokio::time::sleep_until(self.resume_at()).await;
            }
            let started = Instant::now();
            let Ok(sent) = tokio::time::timeout(clock.left, self.send(body.clone())).await else {
                let open = std::mem::take(&mut clock.left);
                return Err(CallError::TimedOut(Waiting {
                    open,
                    slowest_answered: clock.slowest_answered,
                }));
            };
            let unreachable = sent.is_err();
            let result = sent
                .map_err(|why| FailureKind::Passing.because(why))
                .and_then(&read);
            let mut failure = match result {
                Err(failure)
                    if matches!(
                        failure.kind,
                        FailureKind::RateLimited | FailureKind::Passing
                    ) =>
                {
                    failure
                }
                settled => {
                    clock.left = clock.left.saturating_sub(started.elapsed());
                    clock.slowest_answered = clock.slowest_answered.max(started.elapsed());
                    if settled.is_ok() {
                        self.adjust(permit.ok(), None);
                    }
                    return settled.map_err(CallError::Failed);
                }
            };

            if failure.kind == FailureKind::RateLimited && failure.retry_after.is_none() {
                let limited_for = self
                    .pace()
                    .limited_since
                    .get_or_insert_with(Instant::now)
                    .elapsed();
                if limited_for > RATE_WINDOW {
                    return Err(CallError::Failed(Failure {
                        kind: FailureKind::Fatal,
                        ..failure
                    }));
                }
                // Waiting as long again doubles the pause each time.
                self.adjust(
                    permit.ok(),
                    Some(limited_for.clamp(Duration::from_millis(250), LONGEST_GUESSED_PAUSE)),
                );
                continue;
            }
            let successes = self.successes();
            // Being turned away while others are served is a queue, not an outage.
            let queued = failure.kind == FailureKind::RateLimited
                && std::mem::replace(&mut progress, successes) != successes;
            failures = if queued { 1 } else { failures + 1 };
            let backoff =
                Duration::from_millis(250 << (failures - 1)).mul_f64(0.75 + 0.25 * fastrand::f64());
            let wait = failure.retry_after.unwrap_or(backoff);
            let patience = if failure.kind == FailureKind::RateLimited {
                TRIES + 1
            } else {
                TRIES
            };
            if failures >= patience || wait > LONGEST_PAUSE {
                if (unreachable && successes == 0) || wait > LONGEST_PAUSE {
                    failure.kind = FailureKind::Fatal;
                }
                return Err(CallError::Failed(failure));
            }
            if failure.kind == FailureKind::RateLimited {
                self.adjust(permit.ok(), Some(wait));
            } else {
                drop(permit);
                tokio::time::sleep(wait).await;
            }
        }
        Err(CallError::Failed(
            FailureKind::Passing.because("still rate-limited after many tries"),
        ))
    }

    /// Ends a call that succeeded, or one that was told to `pause`.
    fn adjust(&self, permit: Option<tokio::sync::SemaphorePermit>, pause: Option<Duration>) {
        let mut pace = self.pace();
        let now = Instant::now();
        match pause {
            Some(pause) => {
                // The calls of one burst are all turned away together, and count as one signal.
                if pace.resume_at <= now {
                    pace.allowed = (pace.allowed * 0.7).max(1.0);
                }
                pace.resume_at = pace.resume_at.max(now + pause);
            }
            None => {
                pace.successes += 1;
                pace.limited_since = None;
                pace.allowed = (pace.allowed + 0.5).min(self.ceiling as f64);
            }
        }
        let allowed = pace.allowed as usize;
        if let Some(permit) = permit.filter(|_| pace.permits > allowed) {
            permit.forget();
            pace.permits -= 1;
            pace.permits -= self.slots.forget_permits(pace.permits - allowed);
        }
        self.slots.add_permits(allowed.saturating_sub(pace.permits));
        pace.permits = pace.permits.max(allowed);
    }

    /// `Err` if no connection was made, so that the server cannot have acted.
    async fn send(&self, body: Bytes) -> Result<Received, String> {
        let mut response = match self
            .client
            .post(self.url.clone())
            .headers(self.headers.clone())
            .body(body)
            .send()
            .await
        {
            Ok(response) => response,
            Err(error) if error.is_connect() => {
                return Err(format!(
                    "cannot connect to {}: {}",
                    self.url.origin().ascii_serialization(),
                    root_cause(&error)
                ));
            }
            Err(error) => {
                return Ok(Received::Broken(format!(
                    "the connection broke: {}",
                    root_cause(&error.without_url())
                )));
            }
        };
        let mut body = Vec::new();
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) if body.len() + chunk.len() <= REPLY_BYTES => {
                    body.extend_from_slice(&chunk)
                }
                Ok(Some(_)) => {
                    return Ok(Received::Broken(format!(
                        "the reply is larger than the limit of {}",
                        limits::describe(REPLY_BYTES)
                    )));
                }
                Ok(None) => {
                    return Ok(Received::Replied {
                        status: response.status().as_u16(),
                        headers: std::mem::take(response.headers_mut()),
                        body: body.into(),
                    });
                }
                Err(error) => {
                    return Ok(Received::Broken(format!(
                        "the reply was cut off: {}",
                        root_cause(&error.without_url())
                    )));
                }
            }
        }
    }
}
