//! An agent behind an HTTP endpoint.

mod cookies;
mod events;
mod pool;
mod port;
mod reply;
mod served;
mod stream;
mod visit;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use reqwest::Url;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};

use self::pool::Pool;
use self::reply::Reading;
use self::served::{FailedStart, Recipe, Served};
pub(crate) use self::visit::Visit;
use super::command::exit_fault;
use super::{Call, open_address};
use crate::agent::observe::Server;
use crate::base::diagnostic::Diagnostic;
use crate::domain::redact::Redactor;
use crate::domain::spec::Config;
use crate::domain::spec::endpoint::Endpoint;
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::io::http::{self, Arrival, CallError, Clock, Post, Remote};
use crate::wire::failure::{self, Author, Failure, FailureKind, Waiting};

/// How much of a server's last output a message shows, in bytes.
const SHOWN_OUTPUT: usize = 1500;

enum Target {
    /// The user runs it.
    Running(Box<Remote>),
    Served(Rc<Pool>),
}

pub(crate) struct Http {
    target: Target,
    endpoint: Endpoint,
    fixed_head: Option<(Url, HeaderMap)>,
    redactor: Redactor,
}

pub(crate) fn check_files(config: &Config, endpoint: &Endpoint) -> Result<(), Diagnostic> {
    match &endpoint.serve {
        Some(program) => Recipe::new(config, endpoint, program).map(drop),
        None => Ok(()),
    }
}

/// Flask gives plain text the type of a page, so the body must agree.
fn is_a_page(arrival: &Arrival) -> bool {
    let kind = arrival.headers.get(CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
        && arrival.body.trim_ascii_start().starts_with(b"<")
}

fn accept(arrival: &mut Arrival) -> Result<(), Failure> {
    match (&arrival.broken, arrival.status) {
        (Some(why), _) => Err(FailureKind::Rejected.because(why)),
        (None, 200..300) if arrival.was_redirected && is_a_page(arrival) => Err(FailureKind::Rejected.because(
            "the endpoint redirected to a web page, such as one to sign in. Send its key in `headers`, or correct `url`",
        )),
        (None, 200..300) => Ok(()),
        (None, status) => Err(failure::of_endpoint(
            status,
            http::classify(status, &arrival.headers, &arrival.body),
        )),
    }
}

/// Sends the request again only after a 429, a 503 or a refused connection.
async fn ask(
    remote: &Remote,
    post: &Post,
    arrival: &mut Arrival,
    clock: &mut Clock,
    call: &Call<'_>,
) -> Result<(), Fault> {
    let asked = remote.deliver(post, arrival, clock, accept).await;
    asked.map_err(|error| fault_of(error, call))
}

/// The session keeps the time, since it knows how long the model's provider was down. Nothing is
/// sent twice: the server may have run tools before it passed on its provider's 429 or 503.
async fn ask_watched(
    remote: &Remote,
    post: &Post,
    arrival: &mut Arrival,
    call: &Call<'_>,
) -> Result<(), Fault> {
    let mut clock = Clock::new(Duration::MAX);
    let asked = tokio::select! {
        biased;
        fault = call.overrun() => return Err(fault),
        asked = remote.deliver(post, arrival, &mut clock, |arrival| Ok(accept(arrival))) => asked,
    };
    asked
        .map_err(|error| fault_of(error, call))?
        .map_err(|failure| failure.fault(Author::Suite))
}

fn fault_of(error: CallError, call: &Call) -> Fault {
    match error {
        // The endpoint is the agent, so the wait for it is the agent's own time.
        CallError::TimedOut(_) => {
            failure::at_time_limit(call.case.time_limit(), Waiting::default())
        }
        CallError::Failed(failure) => failure.fault(Author::Suite),
    }
}

/// `fault` is how the request ended, which says more than what that did to the reply.
fn attempt_of(reading: Reading, fault: Option<Fault>, call: &Call) -> Attempt {
    let mut attempt = reading
        .reply
        .map(|reply| call.read(reply))
        .unwrap_or_default();
    attempt.fault = fault.or(reading.fault).or(attempt.fault);
    attempt
}

impl Http {
    pub(crate) fn new(
        config: &Config,
        endpoint: &Endpoint,
        concurrency: usize,
    ) -> Result<Self, Diagnostic> {
        let target = match &endpoint.serve {
            Some(program) => Target::Served(Pool::new(Recipe::new(config, endpoint, program)?)),
            None => Remote::new(endpoint.origin(), &[], concurrency)
                .map(|remote| Target::Running(Box::new(remote)))
                .map_err(|why| Diagnostic::new(format!("cannot call the agent: {why}")))?,
        };
        Ok(Self {
            target,
            endpoint: endpoint.clone(),
            fixed_head: visit::fixed_head(endpoint),
            redactor: config.redactor.clone(),
        })
    }

    pub(crate) async fn start(&self, server: Option<&Arc<Server>>) -> Result<(), Diagnostic> {
        let Target::Served(pool) = &self.target else {
            return Ok(());
        };
        let Err(FailedStart { why, log }) = pool.lease(server).await else {
            return Ok(());
        };
        // Hidden before it is cut, so that no part of a secret shows.
        let log = self.redactor.hide(log.trim());
        let last = &log[log.ceil_char_boundary(log.len().saturating_sub(SHOWN_OUTPUT))..];
        let message = match last {
            "" => format!("the agent's server {why}, and printed nothing"),
            _ => format!("the agent's server {why}. Its last output:\n{last}"),
        };
        let help = if log.contains("Traceback") || log.contains("failed to boot") {
            "mend the error above, or correct the app's name in this command"
        } else {
            "make this command start the server on {{ port }}, which is also in PORT, and stay in the foreground"
        };
        Err(pool.recipe.program.span.error(message).help(help))
    }

    pub(crate) async fn shut_down(&self) {
        if let Target::Served(pool) = &self.target {
            pool.shut_down().await;
        }
    }

    pub(crate) async fn run(&self, server: Option<&Arc<Server>>, mut call: Call<'_>) -> Attempt {
        let attempt = match &self.target {
            Target::Running(remote) => self.run_remote(remote, server, &mut call).await,
            Target::Served(pool) => Box::pin(self.run_served(pool, server, &mut call)).await,
        };
        let mut attempt = attempt.unwrap_or_else(Attempt::from);
        attempt.secrets.append(&mut call.kept.visit.secrets);
        attempt
    }

    fn post(&self, call: &mut Call, port: Option<u16>) -> Result<Post, Fault> {
        let post = call.kept.visit.post(
            &self.endpoint,
            self.fixed_head.as_ref(),
            &call.request,
            port,
        );
        post.map_err(|why| FaultKind::Harness.because(why))
    }

    async fn run_remote(
        &self,
        remote: &Remote,
        server: Option<&Arc<Server>>,
        call: &mut Call<'_>,
    ) -> Result<Attempt, Fault> {
        let address = open_address(server)?;
        call.connect(address.as_ref());
        let post = self.post(call, None)?;
        let mut arrival = Arrival::default();
        let mut clock = Clock::new(call.time);
        let mut fault = ask(remote, &post, &mut arrival, &mut clock, call)
            .await
            .err();
        if let Some(fault) = &mut fault
            && arrival.is_unsent
            && fault.message.contains("refused")
        {
            fault.message += ". Start the server, correct `url`, or add `serve` to have it started";
        }
        let reading = call.kept.visit.read(&self.endpoint, &post, &arrival);
        let mut attempt = attempt_of(reading, fault, call);
        attempt.transcript.seconds = Some((call.time - clock.left).as_secs_f64());
        Ok(attempt)
    }

    async fn run_served(
        &self,
        pool: &Rc<Pool>,
        server: Option<&Arc<Server>>,
        call: &mut Call<'_>,
    ) -> Result<Attempt, Fault> {
        let mut lease = match call.kept.visit.lease.take() {
            Some(lease) => lease,
            None => match pool.lease(server).await {
                Ok(lease) => Box::new(lease),
                Err(failed) => return Ok(attempt_without_server(failed)),
            },
        };
        let Some(mut served) = lease.served.take() else {
            return Err(FaultKind::Crashed.because("the agent's server ended in an earlier turn"));
        };
        call.connect(served.address.as_ref());
        let attempt = match self.post(call, Some(served.port.number)) {
            Ok(post) => self.exchange(&mut served, &post, call).await,
            Err(fault) => fault.into(),
        };
        lease.served = served.is_running().then_some(served);
        call.kept.visit.lease = Some(lease);
        Ok(attempt)
    }

    async fn exchange(&self, served: &mut Served, post: &Post, call: &mut Call<'_>) -> Attempt {
        let mut arrival = Arrival::default();
        let mut clock = Clock::new(call.time);
        let started = Instant::now();
        let asking = async {
            match call.session {
                Some(_) => ask_watched(&served.remote, post, &mut arrival, call).await,
                None => ask(&served.remote, post, &mut arrival, &mut clock, call).await,
            }
        };
        let fault = tokio::select! {
            biased;
            asked = asking => asked.err(),
            _ = served.group.wait() => Some(FaultKind::Crashed.because("the agent's server ended")),
        };
        let seconds = match call.session {
            Some(_) => call.seconds(started),
            None => Some((call.time - clock.left).as_secs_f64()),
        };
        let reading = call.kept.visit.read(&self.endpoint, post, &arrival);
        let (fault, log) = settle(served, &arrival, fault, call.request.turn).await;
        let mut attempt = attempt_of(reading, fault, call);
        attempt.transcript.seconds = seconds;
        attempt.transcript.log = log;
        attempt
    }
}

/// The request's fault, given what became of the server, and what the server printed. One whose
/// reply did not come to an end is stopped, since it might go on with it in the next trial.
async fn settle(
    served: &mut Served,
    arrival: &Arrival,
    fault: Option<Fault>,
    turn: usize,
) -> (Option<Fault>, String) {
    let is_streamed = !arrival.headers.contains_key(CONTENT_LENGTH);
    if fault
        .as_ref()
        .is_some_and(|fault| fault.kind == FaultKind::Crashed)
    {
        served.hear_out().await;
    } else if arrival.is_whole && is_streamed {
        served.catch_up().await;
    }
    let exit = served.group.wait().now_or_never();
    if !arrival.is_whole {
        served.stop().await;
    }
    // What it logged before this reply may be in the pipe without our having heard so yet.
    tokio::task::yield_now().await;
    let mut printed = served.take_printed();
    let log = printed.log.take();
    let fault = match (fault, exit) {
        (Some(_), Some(_)) if arrival.is_unsent && turn == 1 => {
            Some(FaultKind::Unavailable.because("the agent's server had ended before this trial"))
        }
        (Some(_), Some(status)) => Some(exit_fault(status, &log)),
        (None, _) if is_streamed && printed.has_raised => {
            Some(FaultKind::Crashed.because("the stream broke off: the server raised an exception"))
        }
        (fault, _) => fault,
    };
    (fault, log)
}

/// An earlier server did start, and this trial's request was never sent.
fn attempt_without_server(failed: FailedStart) -> Attempt {
    let why = format!("the agent's server {}", failed.why);
    let mut attempt = Attempt::from(FaultKind::Unavailable.because(why));
    attempt.transcript.log = failed.log;
    attempt
}
