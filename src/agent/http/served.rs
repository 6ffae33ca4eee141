//! One server that `serve` started.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::Url;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::ChildStdin;
use tokio::time::{Instant, sleep, timeout};

use super::port::Port;
use crate::agent::observe::{Address, Server};
use crate::agent::{launch, open_address};
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Config;
use crate::domain::spec::agent::Program;
use crate::domain::spec::endpoint::Endpoint;
use crate::domain::template::with_port;
use crate::io::http::Remote;
use crate::io::process::{self, Group, Launch, Log};

/// How long a server may take to listen. That time counts against no trial.
const START_UP: Duration = Duration::from_secs(60);
/// The same for one whose command has no `{{ port }}`, once it says that it listens on another.
const START_UP_ELSEWHERE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
/// How long a server is given to print why a request failed. Most reply first.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// What uvicorn prints when an app raises.
const RAISED: &[u8] = b"Exception in ASGI application";
/// Empty connections that a server must see to their end before it counts as having caught up.
const ROUND_TRIPS: usize = 3;
const LONGEST_CATCHING_UP: Duration = Duration::from_secs(1);

/// What a server has printed on either pipe.
#[derive(Default)]
pub(super) struct Printed {
    pub log: Log,
    /// Noted as it goes by, since a long traceback pushes its own first line out of the log.
    pub has_raised: bool,
}

/// How to start a server, on any port.
pub(super) struct Recipe {
    /// The program alone, with the agent's environment.
    launch: Launch,
    pub program: Program,
    origin: String,
}

impl Recipe {
    pub(super) fn new(
        config: &Config,
        endpoint: &Endpoint,
        program: &Program,
    ) -> Result<Self, Diagnostic> {
        let alone = Program {
            words: program.words[..1].to_vec(),
            span: program.span.clone(),
        };
        Ok(Self {
            launch: launch(config, &alone)?,
            program: program.clone(),
            origin: endpoint.origin().to_owned(),
        })
    }

    fn launch(&self, port: &str) -> Launch {
        let words = self.program.words[1..].iter();
        let mut launch = self
            .launch
            .clone()
            .with_arguments(words.map(|word| with_port(word, port)));
        for (_, value) in &mut launch.environment {
            *value = with_port(value, port);
        }
        // Python would hold back what a trial prints until some later trial.
        launch
            .environment
            .insert(0, ("PYTHONUNBUFFERED".into(), "1".into()));
        launch.environment.push(("PORT".into(), port.into()));
        launch
    }

    /// Gunicorn listens first, and only then has its workers import the app.
    fn listens_early(&self) -> bool {
        self.program
            .words
            .iter()
            .any(|word| word.contains("gunicorn"))
    }

    fn names_the_port(&self) -> bool {
        self.program.words.iter().any(|word| word.contains("{{"))
    }
}

pub(super) struct FailedStart {
    pub why: String,
    pub log: String,
}

impl FailedStart {
    fn of_spawning(cause: impl std::fmt::Display) -> Self {
        Self {
            why: format!("could not start: {cause}"),
            log: String::new(),
        }
    }
}

pub(super) struct Served {
    pub group: Group,
    pub port: Port,
    pub remote: Remote,
    pub address: Option<Address>,
    /// With the port.
    host: String,
    printed: Rc<RefCell<Printed>>,
    is_stopped: bool,
    /// Some servers leave when their input closes.
    _stdin: ChildStdin,
}

/// Runs between trials too, so that a full pipe never blocks the server.
async fn copy(mut pipe: impl AsyncRead + Unpin, printed: Rc<RefCell<Printed>>) {
    let mut buffer = vec![0; 8192];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        let mut printed = printed.borrow_mut();
        printed.log.push(&buffer[..count]);
        printed.has_raised |= memchr::memmem::find(&buffer[..count], RAISED).is_some();
    }
}

async fn round_trips(host: &str) -> std::io::Result<()> {
    for _ in 0..ROUND_TRIPS {
        let mut connection = TcpStream::connect(host).await?;
        connection.shutdown().await?;
        connection.read_to_end(&mut Vec::new()).await?;
    }
    Ok(())
}

fn says_it_listens_elsewhere(log: &str, port: u16) -> bool {
    let log = log.to_lowercase();
    ["running on", "listening", "serving"]
        .iter()
        .any(|words| log.contains(words))
        && !log.contains(&port.to_string())
}

impl Served {
    pub(super) async fn start(
        recipe: &Recipe,
        server: Option<&Arc<Server>>,
    ) -> Result<Self, FailedStart> {
        let port = Port::claim().map_err(FailedStart::of_spawning)?;
        let number = port.number.to_string();
        let url =
            Url::parse(&with_port(&recipe.origin, &number)).map_err(FailedStart::of_spawning)?;
        let host = format!("{}:{number}", url.host_str().unwrap_or_default());
        let remote = Remote::unpooled(url).map_err(FailedStart::of_spawning)?;
        let address =
            open_address(server).map_err(|fault| FailedStart::of_spawning(fault.message))?;
        let environment = address
            .as_ref()
            .map(Address::environment)
            .unwrap_or_default();
        let process = recipe
            .launch(&number)
            .spawn(None, &environment)
            .map_err(FailedStart::of_spawning)?;
        let printed = Rc::<RefCell<Printed>>::default();
        tokio::task::spawn_local(copy(process.stdout, printed.clone()));
        tokio::task::spawn_local(copy(process.stderr, printed.clone()));
        let mut served = Self {
            group: process.group,
            port,
            remote,
            address,
            host,
            printed,
            is_stopped: false,
            _stdin: process.stdin,
        };
        match served.until_listening(recipe).await {
            Ok(()) => Ok(served),
            Err(why) => {
                served.hear_out().await;
                let log = served.take_printed().log.take();
                served.stop().await;
                Err(FailedStart { why, log })
            }
        }
    }

    async fn until_listening(&mut self, recipe: &Recipe) -> Result<(), String> {
        let host = &self.host;
        let started = Instant::now();
        let mut limit = START_UP;
        loop {
            let is_listening = if recipe.listens_early() {
                let in_time = timeout(limit, round_trips(host)).await;
                in_time.is_ok_and(|trips| trips.is_ok())
            } else {
                TcpStream::connect(host).await.is_ok()
            };
            if let Some(status) = self.group.wait().now_or_never() {
                return Err(format!("{} before it listened", process::describe(status)));
            }
            if is_listening {
                return Ok(());
            }
            if !recipe.names_the_port()
                && says_it_listens_elsewhere(&self.printed.borrow().log.text(), self.port.number)
            {
                limit = limit.min(started.elapsed() + START_UP_ELSEWHERE);
            }
            if started.elapsed() > limit {
                return Err(format!(
                    "was not listening on {host} after {}s",
                    limit.as_secs()
                ));
            }
            sleep(POLL).await;
        }
    }

    pub(super) fn is_running(&mut self) -> bool {
        !self.is_stopped && self.group.wait().now_or_never().is_none()
    }

    pub(super) async fn stop(&mut self) {
        self.is_stopped = true;
        self.group.stop().await;
    }

    pub(super) async fn hear_out(&self) {
        sleep(LAST_WORDS).await;
    }

    /// Waits for the server's event loop to finish what it was doing when its reply ended. Behind
    /// Starlette's middleware, a generator that raises ends its stream cleanly, and only the
    /// traceback that follows tells.
    pub(super) async fn catch_up(&self) {
        let _ = timeout(LONGEST_CATCHING_UP, round_trips(&self.host)).await;
    }

    pub(super) fn take_printed(&self) -> Printed {
        self.printed.take()
    }
}
