//! The HTTP client, and the patience that all callers of one server share.

mod tls;
mod transfer;

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Url, redirect};
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub(crate) use self::transfer::{Arrival, Post};
use crate::wire::failure::{self, Failure, FailureKind, Waiting};

/// Tries that may fail in a row, while no other call to the server succeeds.
const TRIES: u32 = 4;
/// A server that asks for a longer wait is down, as far as a run is concerned.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// How long a rate limit that names no delay is waited out. Most are counted by the minute.
const RATE_WINDOW: Duration = Duration::from_secs(70);
const LONGEST_GUESSED_PAUSE: Duration = Duration::from_secs(8);
/// The first wait before a retry. Each further one is twice as long.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// The most that is taken off a wait at random, so that calls do not all return together.
const JITTER: f64 = 0.25;
/// Tries of one call in all, however well other calls fare.
const MOST_TRIES: u32 = 10 * TRIES;
/// The share of the calls in flight that is still allowed after a rate limit.
const KEPT_AFTER_LIMIT: f64 = 0.7;
/// How many more calls may be in flight after each success.
const GAINED_BY_SUCCESS: f64 = 0.5;
const MOST_REDIRECTS: usize = 5;
const CONNECT_TIME: Duration = Duration::from_secs(5);

pub(crate) fn is_loopback(url: &Url) -> bool {
    let Some(host) = url.host_str() else {
        return false;
    };
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// A client for one server. It follows redirects only within that server, so keys stay there.
pub(crate) fn client(url: &Url) -> Result<Client, String> {
    builder(url).build().map_err(|error| root_cause(&error))
}

fn builder(url: &Url) -> ClientBuilder {
    let origin = url.origin();
    let policy = redirect::Policy::custom(move |next| {
        if next.url().origin() == origin && next.previous().len() < MOST_REDIRECTS {
            next.follow()
        } else {
            next.stop()
        }
    });
    let mut builder = Client::builder()
        .redirect(policy)
        .connect_timeout(CONNECT_TIME);
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than the rest of start-up together.
        builder = builder.tls_certs_only([]);
    } else if let Some(settings) = tls::trusting_listed_certificates() {
        builder = builder.tls_backend_preconfigured(settings);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder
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

impl Received {
    fn take_from(arrival: &mut Arrival) -> Self {
        let arrival = std::mem::take(arrival);
        match arrival.broken {
            Some(why) => Self::Broken(why),
            None => Self::Replied {
                status: arrival.status,
                headers: arrival.headers,
                body: arrival.body.into(),
            },
        }
    }
}

/// The headers of a request whose body is JSON.
pub(crate) fn header_map(headers: &[(String, String)]) -> Result<HeaderMap, String> {
    let mut map = HeaderMap::from_iter([(
        reqwest::header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    )]);
    for (name, value) in headers {
        let (Ok(name), Ok(value)) = (
            HeaderName::try_from(name),
            HeaderValue::from_bytes(value.as_bytes()),
        ) else {
            return Err(format!(
                "the header {name} holds a character that HTTP does not allow"
            ));
        };
        map.insert(name, value);
    }
    Ok(map)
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
    /// How many calls may be in flight. It falls at each rate limit and climbs back with each
    /// success.
    allowed: f64,
    /// How many permits exist, which follows `allowed` as calls end.
    permits: usize,
    successes: u64,
    /// Set while every call since then has been rate-limited.
    limited_since: Option<Instant>,
}

/// One server that requests are posted to.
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
        Ok(Self::with_client(
            client(&url)?,
            url,
            header_map(headers)?,
            concurrency,
        ))
    }

    /// For one request at a time, each on a new connection. A server may close the old one just
    /// after a request that raised, which would fall on the next.
    pub(crate) fn unpooled(url: Url) -> Result<Self, String> {
        let client = builder(&url).pool_max_idle_per_host(0).build();
        let client = client.map_err(|error| root_cause(&error))?;
        Ok(Self::with_client(client, url, HeaderMap::new(), 1))
    }

    fn with_client(client: Client, url: Url, headers: HeaderMap, concurrency: usize) -> Self {
        let pace = Pace {
            resume_at: Instant::now(),
            allowed: concurrency as f64,
            permits: concurrency,
            successes: 0,
            limited_since: None,
        };
        Self {
            client,
            url,
            headers,
            slots: Semaphore::new(concurrency),
            ceiling: concurrency,
            pace: pace.into(),
        }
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
        let post = Post {
            url: self.url.clone(),
            headers: self.headers.clone(),
            body,
        };
        self.deliver(&post, &mut Arrival::default(), clock, |arrival| {
            read(Received::take_from(arrival))
        })
        .await
    }

    /// The same for any request to this server. `arrival` keeps what came of the last try, even if
    /// that is cut short.
    pub(crate) async fn deliver<T>(
        &self,
        post: &Post,
        arrival: &mut Arrival,
        clock: &mut Clock,
        read: impl Fn(&mut Arrival) -> Result<T, Failure>,
    ) -> Result<T, CallError> {
        let mut failures = 0;
        let mut progress = self.successes();
        for _ in 0..MOST_TRIES {
            let permit = self.slots.acquire().await;
            while self.resume_at() > Instant::now() {
                tokio::time::sleep_until(self.resume_at()).await;
            }
            let started = Instant::now();
            let sending = transfer::send(&self.client, post, arrival);
            let Ok(sent) = tokio::time::timeout(clock.left, sending).await else {
                let open = std::mem::take(&mut clock.left);
                return Err(CallError::TimedOut(Waiting {
                    open,
                    slowest_answered: clock.slowest_answered,
                }));
            };
            let unreachable = sent.is_err();
            let result = sent
                .map_err(|why| FailureKind::Passing.because(why))
                .and_then(|()| read(arrival));
            let mut failure = match result {
                Err(failure) if is_worth_retrying(&failure) => failure,
                settled => {
                    clock.left = clock.left.saturating_sub(started.elapsed());
                    clock.slowest_answered = clock.slowest_answered.max(started.elapsed());
                    if settled.is_ok() {
                        self.adjust(permit.ok(), None);
                    }
                    return settled.map_err(CallError::Failed);
                }
            };

            let rate_limited = failure.kind == FailureKind::RateLimited;
            if rate_limited && failure.retry_after.is_none() {
                let Some(pause) = self.guess_pause() else {
                    failure.kind = FailureKind::Fatal;
                    return Err(CallError::Failed(failure));
                };
                self.adjust(permit.ok(), Some(pause));
                continue;
            }
            let successes = self.successes();
            // Being turned away while others are served is a queue, not an outage.
            let queued = rate_limited && std::mem::replace(&mut progress, successes) != successes;
            failures = if queued { 1 } else { failures + 1 };
            let wait = failure.retry_after.unwrap_or(backoff(failures));
            let patience = if rate_limited { TRIES + 1 } else { TRIES };
            if failures >= patience || wait > LONGEST_PAUSE {
                if (unreachable && successes == 0) || wait > LONGEST_PAUSE {
                    failure.kind = FailureKind::Fatal;
                }
                return Err(CallError::Failed(failure));
            }
            if rate_limited {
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

    /// The pause after a rate limit that names no delay, or None once it has lasted too long.
    fn guess_pause(&self) -> Option<Duration> {
        let limited_for = self
            .pace()
            .limited_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        if limited_for > RATE_WINDOW {
            return None;
        }
        // Waiting as long again doubles the pause each time.
        Some(limited_for.clamp(SHORTEST_PAUSE, LONGEST_GUESSED_PAUSE))
    }

    /// Ends a call that succeeded, or one that was told to `pause`.
    fn adjust(&self, permit: Option<tokio::sync::SemaphorePermit>, pause: Option<Duration>) {
        let mut pace = self.pace();
        let now = Instant::now();
        match pause {
            Some(pause) => {
                // The calls of one burst are all turned away together, and count as one signal.
                if pace.resume_at <= now {
                    pace.allowed = (pace.allowed * KEPT_AFTER_LIMIT).max(1.0);
                }
                pace.resume_at = pace.resume_at.max(now + pause);
            }
            None => {
                pace.successes += 1;
                pace.limited_since = None;
                pace.allowed = (pace.allowed + GAINED_BY_SUCCESS).min(self.ceiling as f64);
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
}

fn is_worth_retrying(failure: &Failure) -> bool {
    match failure.kind {
        FailureKind::RateLimited | FailureKind::Passing => true,
        FailureKind::Unanswered | FailureKind::Rejected | FailureKind::Fatal => false,
    }
}

/// The wait after that many failures in a row.
fn backoff(failures: u32) -> Duration {
    let longest = SHORTEST_PAUSE * (1 << (failures - 1));
    longest.mul_f64(1.0 - JITTER + JITTER * fastrand::f64())
}
