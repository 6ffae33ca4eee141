//! Whether the agent failed or we could not tell. The client, the proxy, endpoints, event streams
//! and both shims hand in what they saw, and all of them get their answer here.

mod raised;
#[cfg(test)]
mod tests;
mod words;

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::raised::Raised;
use crate::base::json::{items, structured};
use crate::domain::trial::{Fault, FaultKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Slow down and try again.
    RateLimited,
    /// Try again.
    Passing,
    /// The request went out and no answer came. It may have been acted on, so it is not sent again.
    Unanswered,
    /// This one request can never succeed: it is too long, or a filter blocked it.
    Rejected,
    /// It may be that no request can succeed: a bad key, a spent quota, an unknown model or a
    /// refused parameter.
    Fatal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The server found fault with the request, and not with the key or the budget.
    pub blames_request: bool,
}

/// Who wrote the request that failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    /// We did, from the suite's settings.
    Suite,
    Agent,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            kind: self,
            message: message.into(),
            retry_after: None,
            blames_request: false,
        }
    }
}

impl Failure {
    fn of_status(status: u16, should_retry: Option<&str>) -> Self {
        let kind = match (status, should_retry) {
            (413, _) => FailureKind::Rejected,
            (_, Some("false")) => FailureKind::Fatal,
            (429 | 529, _) => FailureKind::RateLimited,
            (408 | 409 | 500.., _) | (_, Some("true")) => FailureKind::Passing,
            _ => FailureKind::Fatal,
        };
        let blames_request =
            kind == FailureKind::Fatal && matches!(status, 400 | 404..=428 | 430..=499);
        Self {
            blames_request,
            ..kind.because("")
        }
    }

    fn saying(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    /// What it means for the trial that met it.
    pub fn fault(self, author: Author) -> Fault {
        let kind = match (self.kind, self.blames_request, author) {
            (FailureKind::RateLimited | FailureKind::Passing, ..) => FaultKind::Unavailable,
            (FailureKind::Unanswered, ..) => FaultKind::Unanswered,
            (FailureKind::Rejected, ..) | (FailureKind::Fatal, true, Author::Agent) => {
                FaultKind::Crashed
            }
            (FailureKind::Fatal, true, Author::Suite) => FaultKind::Refused,
            (FailureKind::Fatal, false, _) => FaultKind::Fatal,
        };
        kind.because(self.message)
    }
}

/// The error in a body, under whatever wrappers the provider or its SDK put around it.
fn error_in(body: &Value) -> Value {
    let body = structured(body);
    // Gemini's compatible endpoint wraps its error in a list.
    let mut error = body.get(0).unwrap_or(&body);
    while let Some(inner) = error
        .get("error")
        .filter(|inner| inner.is_object() || error.get("message").is_none())
    {
        error = inner;
    }
    error.clone()
}

/// An error in the body or the stream of a 200.
pub(crate) fn after_success(error: &Value) -> Failure {
    let kind = words::settle(error).unwrap_or(FailureKind::Passing);
    kind.because(format!(
        "the provider reported an error: {}",
        words::message(error)
    ))
}

fn parse_duration(text: &str, seconds_per_unit: f64) -> Option<Duration> {
    let units: f64 = text.trim().parse().ok()?;
    Duration::try_from_secs_f64(units * seconds_per_unit).ok()
}

fn time_until(http_date: &str, now: SystemTime) -> Option<Duration> {
    let date = httpdate::parse_http_date(http_date).ok()?;
    Some(date.duration_since(now).unwrap_or_default())
}

fn retry_delay_in(detail: &Value) -> Option<Duration> {
    parse_duration(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0)
}

fn retry_after<'a>(
    header: impl Fn(&str) -> Option<&'a str>,
    error: &Value,
    now: SystemTime,
) -> Option<Duration> {
    if let Some(text) = header("retry-after-ms")
        && let Some(delay) = parse_duration(text, 0.001)
    {
        return Some(delay);
    }
    if let Some(text) = header("retry-after")
        && let Some(delay) = parse_duration(text, 1.0).or_else(|| time_until(text, now))
    {
        return Some(delay);
    }
    items(&error["details"]).iter().find_map(retry_delay_in)
}

/// A model provider's error reply.
pub fn classify<'a>(
    status: u16,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
    now: SystemTime,
) -> Failure {
    let error = error_in(&String::from_utf8_lossy(body).trim().into());
    let failure = match words::settle(&error) {
        Some(kind) => kind.because(""),
        None => Failure::of_status(status, header("x-should-retry")),
    };
    let said = match status {
        300..400 => "a redirect to another host, which is never followed".into(),
        _ => words::message(&error),
    };
    Failure {
        retry_after: retry_after(header, &error, now),
        ..failure.saying(format!("HTTP {status}: {said}"))
    }
}

/// The same reply from an endpoint that is itself the agent. Its 500 is a crash, which must never
/// be retried away.
pub(crate) fn of_endpoint(status: u16, as_provider: Failure) -> Failure {
    let is_out_of_access = as_provider.kind == FailureKind::Fatal && !as_provider.blames_request;
    let kind = match status {
        500 => FailureKind::Rejected,
        405 => FailureKind::Fatal,
        _ if is_out_of_access => FailureKind::Fatal,
        429 | 503 | 529 => as_provider.kind,
        // A gateway says these both when it is broken and when the agent behind it died or ran
        // long.
        408 | 502 | 504 | 520..=524 => FailureKind::Unanswered,
        _ => FailureKind::Rejected,
    };
    Failure {
        kind,
        blames_request: false,
        ..as_provider
    }
}

/// The first of an exception and its causes that is about the provider.
fn of_raised(chain: &[Raised], message: String) -> Option<Fault> {
    let failure = chain.iter().find_map(Raised::failure)?;
    Some(failure.saying(message).fault(Author::Agent))
}

/// The `error` of an agent's reply. A shim adds the exception under `raised`.
pub(crate) fn of_reported(error: &Value) -> Fault {
    // From a function's shim, which sees the requests that leave its process.
    if let Some(tool) = error["tool"]
        .as_str()
        .filter(|_| error["kind"] == "unmocked")
    {
        return FaultKind::Unmocked.because(format!(
            "a request that offers the mocked `{tool}` was held back, since it would have gone \
             around the proxy; let that client take its address from the environment"
        ));
    }
    let message = words::message(error).into_owned();
    if error["kind"] == "unavailable" {
        let is_own_request = words::settle(error) == Some(FailureKind::Rejected);
        let kind = if is_own_request {
            FaultKind::Crashed
        } else {
            FaultKind::Unavailable
        };
        return kind.because(message);
    }
    let chain = Vec::<Raised>::deserialize(&error["raised"]).unwrap_or_default();
    of_raised(&chain, message.clone()).unwrap_or_else(|| FaultKind::Crashed.because(message))
}

/// `EX_TEMPFAIL` in sysexits.h, by which an agent says that its provider is down.
const EXIT_UNAVAILABLE: i32 = 75;

/// An agent's process that ended badly. `how` is in words, such as "exited with code 1".
pub(crate) fn of_exit(code: Option<i32>, how: &str, stderr: &str) -> Fault {
    if code == Some(EXIT_UNAVAILABLE) {
        return FaultKind::Unavailable.because(format!(
            "the agent {how}, which says that its provider is unavailable"
        ));
    }
    let chain = Raised::printed(stderr);
    let last_words = chain
        .first()
        .map(|raised| format!("the agent {how}: {}: {}", raised.classes[0], raised.message));
    let outage = last_words.and_then(|message| of_raised(&chain, message));
    outage.unwrap_or_else(|| FaultKind::Crashed.because(format!("the agent {how}")))
}

/// The error that ends a coding tool's event stream. `blames_api` is whether the tool itself says
/// that its API failed.
pub(crate) fn of_stream(status: Option<u16>, message: &str, blames_api: bool) -> Fault {
    let failure = if let Some(kind) = words::settle(&error_in(&message.into())) {
        kind.because("")
    } else if let Some(status) = status.or_else(|| words::status_in(message)) {
        Failure::of_status(status, None)
    } else if let Some(kind) = words::of_coding_tool(message) {
        kind.because("")
    } else if blames_api {
        FailureKind::Passing.because("")
    } else {
        FailureKind::Rejected.because("")
    };
    failure.saying(message).fault(Author::Agent)
}

/// How a trial's model calls stood when its time ran out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Waiting {
    /// How long the oldest open call had taken. Zero if there was none, or if calls cannot be seen.
    pub open: Duration,
    pub slowest_answered: Duration,
}

impl Waiting {
    /// Time that went on one open call is the provider's. Time that went on many prompt ones is the
    /// agent's.
    fn is_stalled(self, limit: Duration) -> bool {
        let took_most_of_the_time = self.open > limit / 2;
        let is_unusually_slow = self.open > limit / 8
            && self.open > self.slowest_answered * 4
            && !self.slowest_answered.is_zero();
        took_most_of_the_time || is_unusually_slow
    }
}

/// In seconds, to the millisecond.
fn seconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e3).round() / 1e3
}

pub(crate) fn at_time_limit(limit: Duration, waiting: Waiting) -> Fault {
    let fault = if waiting.is_stalled(limit) {
        let why = format!(
            "the model's provider had not answered after {:.1}s",
            seconds(waiting.open)
        );
        FaultKind::Unanswered.because(format!(
            "{why}, when the time limit of {}s was reached",
            seconds(limit)
        ))
    } else {
        FaultKind::Limit.because(format!(
            "timed out: stopped at its time limit of {}s",
            seconds(limit)
        ))
    };
    Fault {
        timed_out: true,
        ..fault
    }
}

const SHORTEST_CLIENT_TIMEOUT: Duration = Duration::from_millis(500);

/// An agent that crashed while a model call had long been open has met its own client's time-out.
pub(crate) fn after_giving_up(fault: &Fault, open_for: Duration) -> Option<Fault> {
    let why = format!(
        "the model's provider had not answered after {:.1}s, and {}",
        open_for.as_secs_f64(),
        fault.message
    );
    (fault.kind == FaultKind::Crashed && open_for >= SHORTEST_CLIENT_TIMEOUT)
        .then(|| FaultKind::Unanswered.because(why))
}
