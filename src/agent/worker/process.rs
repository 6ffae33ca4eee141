//! One long-lived process, and the lines that pass between it and us.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::agent::command::{exit_fault, flood_fault};
use crate::agent::observe::{Address, Server, random_token};
use crate::agent::{Call, cannot_start, open_address};
use crate::base::json::word;
use crate::base::limits::REPLY_BYTES;
use crate::domain::transcript::Transcript;
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::io::process::{Group, Inbox, Launch, Log, Process};
use crate::wire::{failure, protocol};

/// How long a function's imports, or a worker's start-up, may take. That time counts against no
/// trial.
const START_UP: Duration = Duration::from_secs(120);
/// How long a reply is still waited for after the worker has exited.
const LAST_LINE_TIME: Duration = Duration::from_millis(300);

pub(super) struct Worker {
    group: Group,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    stderr: ChildStderr,
    log: Log,
    address: Option<Address>,
    /// A shim starts its own lines with this, so that nothing a function prints can pass for a
    /// reply.
    marker: Option<String>,
    /// It is known to have started up.
    is_ready: bool,
    has_exited: bool,
}

fn too_slow_to_start() -> Fault {
    FaultKind::Crashed.because(format!(
        "the agent took more than {}s to start",
        START_UP.as_secs()
    ))
}

/// Why there is no worker.
#[derive(Clone)]
pub(super) struct NoStart {
    pub fault: Fault,
    pub log: String,
    /// The fix, where a shim knows it.
    pub help: Option<String>,
}

impl From<Fault> for Box<NoStart> {
    fn from(fault: Fault) -> Self {
        Box::new(NoStart {
            fault,
            log: String::new(),
            help: None,
        })
    }
}

impl From<NoStart> for Attempt {
    fn from(NoStart { fault, log, .. }: NoStart) -> Self {
        let transcript = Transcript {
            log,
            ..Transcript::default()
        };
        Self {
            transcript,
            ..fault.into()
        }
    }
}

pub(super) type Started = Result<Worker, Box<NoStart>>;

/// How a worker stands after a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum After {
    InStep,
    Ended,
    /// It exited with its first request unread, so the request is not to blame.
    NeverStarted,
}

impl Worker {
    pub(super) fn spawn(launch: &Launch, is_shim: bool, server: Option<&Arc<Server>>) -> Started {
        let address = open_address(server)?;
        let marker = is_shim
            .then(random_token)
            .transpose()
            .map_err(cannot_start)?;
        let mut environment = address
            .as_ref()
            .map(Address::environment)
            .unwrap_or_default();
        environment.extend(
            marker
                .clone()
                .map(|marker| ("AGENT_EVAL_MARKER".to_owned(), marker)),
        );
        let Process {
            group,
            stdin,
            stdout,
            stderr,
        } = launch.spawn(None, &environment).map_err(cannot_start)?;
        Ok(Self {
            group,
            stdin,
            stdout: BufReader::new(stdout),
            stderr,
            log: Log::default(),
            address,
            marker,
            is_ready: false,
            has_exited: false,
        })
    }

    /// Waits for a shim to say that its function is imported.
    pub(super) async fn imported(mut self) -> Started {
        let too_slow = async {
            tokio::time::sleep(START_UP).await;
            too_slow_to_start()
        };
        let said = self
            .exchange(b"", too_slow)
            .await
            .and_then(|line| protocol::parse(&line));
        let (fault, help) = match said {
            Ok(said) if said["error"].is_null() => {
                self.is_ready = true;
                return Ok(self);
            }
            Ok(said) => {
                // Node says where a syntax error is only as it exits.
                self.log.drain_briefly(&mut self.stderr).await;
                let help = word(&said["error"], &["help"]);
                (
                    failure::of_reported(&said["error"]),
                    (!help.is_empty()).then(|| help.to_owned()),
                )
            }
            Err(fault) => (fault, None),
        };
        let log = self.log.take();
        Err(Box::new(NoStart { fault, log, help }))
    }

    pub(super) async fn answer(&mut self, call: &mut Call<'_>) -> (Attempt, After) {
        call.connect(self.address.as_ref());
        let mut request = serde_json::to_vec(&call.request).unwrap_or_default();
        request.push(b'\n');

        let started = Cell::new(Instant::now());
        // A plain worker does not say when it is up, so its time starts when it takes its first
        // request.
        let inbox = (!self.is_ready).then(|| Inbox::of(&self.stdin)).flatten();
        self.is_ready = true;
        // An empty inbox means nothing until something has been put in it.
        let first_write = match inbox {
            Some(_) => self.stdin.write(&request).await,
            None => Ok(0),
        };
        let sent = first_write.as_ref().copied().unwrap_or_default();
        let overrun = async {
            let spawned = Instant::now();
            while let Some(inbox) = &inbox {
                tokio::time::sleep(Duration::from_millis(2) + spawned.elapsed() / 50).await;
                if inbox.is_empty() {
                    break;
                }
                if spawned.elapsed() > START_UP {
                    return too_slow_to_start();
                }
                started.set(Instant::now());
            }
            call.overrun().await
        };
        let reply = self
            .exchange(&request[sent..], overrun)
            .await
            .and_then(|line| parse_reply(&line, &call.request.id));
        let is_unread = first_write.is_err()
            || (sent == request.len() && inbox.is_some_and(|inbox| !inbox.is_empty()));
        let after = match reply {
            Ok(_) => After::InStep,
            Err(_) if self.has_exited && is_unread => After::NeverStarted,
            Err(_) => After::Ended,
        };
        let mut attempt = reply.map_or_else(Attempt::from, |reply| call.read(reply));
        attempt.transcript.seconds = call.seconds(started.get());
        attempt.transcript.log = self.log.take();
        self.address.iter().for_each(|address| address.bind(None));
        (attempt, after)
    }

    /// Closes the worker's input, and gives it `time` and a moment more to leave.
    /// It is no `async fn`, so that the other pipes close at once and not after the wait.
    pub(super) fn dismiss(self, time: Duration) -> impl Future<Output = ()> {
        let Self {
            mut group, stdin, ..
        } = self;
        async move {
            drop(stdin);
            if tokio::time::timeout(time, group.wait()).await.is_err() {
                group.wait_briefly().await;
            }
        }
    }

    /// Sends `request` and reads one reply line, unless `stop` resolves first. After an error the
    /// worker is in no known state, and has been ended.
    async fn exchange(
        &mut self,
        request: &[u8],
        stop: impl Future<Output = Fault>,
    ) -> Result<Vec<u8>, Fault> {
        let mut line = Vec::new();
        let mut printed = Log::default();
        let marker = self.marker.as_deref().unwrap_or_default().as_bytes();
        let read = async {
            loop {
                line.clear();
                match (&mut self.stdout)
                    .take(REPLY_BYTES as u64)
                    .read_until(b'\n', &mut line)
                    .await
                {
                    Ok(REPLY_BYTES) => return Some(Err(flood_fault())),
                    Ok(1..) if line.trim_ascii().is_empty() => {}
                    Ok(1..) if line.starts_with(marker) => {
                        return Some(Ok(line.split_off(marker.len())));
                    }
                    Ok(1..) => printed.push(&line),
                    _ => return None,
                }
            }
        };
        let others = async {
            let _ = tokio::join!(
                self.stdin.write_all(request),
                self.log.drain(&mut self.stderr)
            );
            std::future::pending().await
        };
        let exited = async {
            self.group.wait().await;
            // Its last line may still be in the pipe, and a child that left its group may hold that
            // open.
            tokio::time::sleep(LAST_LINE_TIME).await;
        };
        let result = tokio::select! {
            biased;
            fault = stop => Some(Err(fault)),
            () = others => None,
            reply = read => reply,
            () = exited => None,
        };
        self.log.push(printed.take().as_bytes());
        let fault = match result {
            Some(Ok(line)) => {
                // What it logged before this reply may be in the pipe without our having heard so
                // yet.
                tokio::task::yield_now().await;
                self.log.drain(&mut self.stderr).now_or_never();
                return Ok(line);
            }
            Some(Err(fault)) => {
                self.group.stop().await;
                fault
            }
            None => {
                let status = self.group.wait_briefly().await;
                self.has_exited = true;
                self.log.drain_briefly(&mut self.stderr).await;
                return Err(exit_fault(status, &self.log.text()));
            }
        };
        self.log.drain_briefly(&mut self.stderr).await;
        Err(fault)
    }
}

fn parse_reply(line: &[u8], id: &str) -> Result<serde_json::Value, Fault> {
    let reply = protocol::parse(line).map_err(|fault| Fault {
        message: fault.message + " A worker logs to stderr, since stdout is for replies.",
        ..fault
    })?;
    if reply["id"] != *id {
        return Err(FaultKind::Crashed.because(format!(
            "unreadable reply: it must echo the request's `id`. It was: {reply}"
        )));
    }
    Ok(reply)
}
