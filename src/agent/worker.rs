//! Long-lived processes that each take one request at a time. Function agents are workers too,
//! behind the shims in `shims/`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::Notify;

use super::command::{exit_fault, flood_fault};
use super::{Call, cannot_start, open_address};
use crate::agent::observe::{Address, Server, random_token};
use crate::base::diagnostic::Diagnostic;
use crate::base::limits::REPLY_BYTES;
use crate::domain::spec::Config;
use crate::domain::spec::case::Case;
use crate::domain::spec::function::{Function, Language};
use crate::domain::transcript::Transcript;
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::io::process::{Group, Inbox, Launch, Log, Process};
use crate::wire::{failure, protocol};

/// How long a function's imports, or a worker's start-up, may take. That time counts against no
/// trial.
const START_UP: Duration = Duration::from_secs(120);
/// How long a reply is still waited for after the worker has exited.
const LAST_LINE_TIME: Duration = Duration::from_millis(300);

struct Worker {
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
}

fn too_slow_to_start() -> Fault {
    FaultKind::Crashed.because(format!(
        "the agent took more than {}s to start",
        START_UP.as_secs()
    ))
}

impl Worker {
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
                self.log.drain_briefly(&mut self.stderr).await;
                return Err(exit_fault(status, &self.log.text()));
            }
        };
        self.log.drain_briefly(&mut self.stderr).await;
        Err(fault)
    }
}

/// A worker that is ready, or the attempt of the trial that its failure to start falls on.
type Started = Result<Worker, Box<Attempt>>;

#[derive(Default)]
struct Stock {
    idle: RefCell<Vec<Started>>,
    changed: Notify,
    starting: Cell<usize>,
    waiting: Cell<usize>,
    /// One function has been imported.
    warm: Cell<bool>,
}

/// Waits for a shim to say that its function is imported.
async fn import(mut worker: Worker, stock: Rc<Stock>) {
    let too_slow = async {
        tokio::time::sleep(START_UP).await;
        too_slow_to_start()
    };
    let imported = worker
        .exchange(b"", too_slow)
        .await
        .and_then(|line| protocol::parse(&line));
    let started = match imported.and_then(|said| {
        said.get("error")
            .map(failure::of_reported)
            .map_or(Ok(()), Err)
    }) {
        Ok(()) => Ok(Worker {
            is_ready: true,
            ..worker
        }),
        Err(fault) => {
            let transcript = Transcript {
                log: worker.log.take(),
                ..Transcript::default()
            };
            Err(Box::new(Attempt {
                transcript,
                ..fault.into()
            }))
        }
    };
    stock.idle.borrow_mut().push(started);
    stock.starting.update(|starting| starting - 1);
    stock.warm.set(true);
    stock.changed.notify_waiters();
}

/// The worker that a trial has for its turns.
#[derive(Default)]
pub(crate) struct Held {}

pub(crate) struct Pool {
    launch: Launch,
    is_shim: bool,
    stock: Rc<Stock>,
}

impl Pool {
    pub(crate) fn of_workers(launch: Launch) -> Self {
        Self {
            launch,
            is_shim: false,
            stock: Rc::default(),
        }
    }

    pub(crate) fn of_functions(
        config: &Config,
        function: &Function,
        _cases: &[Arc<Case>],
    ) -> Result<Self, Diagnostic> {
        let interpreter = super::launch(config, &function.interpreter)?;
        let reset = function.reset.as_deref().unwrap_or_default();
        let names = [&function.module, &function.name, reset];
        let shim: &[&str] = match function.language {
            Language::Python => &["-u", "-c", include_str!("../../shims/function.py")],
            // Through `import`, since `--input-type` would be inherited by the agent's own worker
            // threads.
            Language::Node => &[
                "-e",
                "import('data:text/javascript,' + encodeURIComponent(process.argv[1]))",
                "--",
                include_str!("../../shims/function.mjs"),
            ],
        };
        Ok(Self {
            is_shim: true,
            ..Self::of_workers(interpreter.with_arguments(shim.iter().chain(&names)))
        })
    }

    pub(crate) async fn start(&self, _server: Option<&Arc<Server>>) -> Result<(), Diagnostic> {
        Ok(())
    }

    fn spawn(&self, server: Option<&Arc<Server>>) -> Result<Worker, Fault> {
        let address = open_address(server)?;
        let marker = self
            .is_shim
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
        } = self
            .launch
            .spawn(None, &environment)
            .map_err(cannot_start)?;
        Ok(Worker {
            group,
            stdin,
            stdout: BufReader::new(stdout),
            stderr,
            log: Log::default(),
            address,
            marker,
            is_ready: false,
        })
    }

    /// The first worker to be free, whether an old one or a new.
    async fn take(&self, server: Option<&Arc<Server>>) -> Started {
        let stock = &self.stock;
        stock.waiting.update(|waiting| waiting + 1);
        let taken = loop {
            if let Some(worker) = stock.idle.borrow_mut().pop() {
                break worker;
            }
            // Imports that are bound by the CPU slow each other down, so the first goes alone, and
            // a quick function may have done the whole run before the others are up.
            if stock.starting.get()
                < if stock.warm.get() {
                    stock.waiting.get()
                } else {
                    1
                }
            {
                match self.spawn(server) {
                    Ok(worker) if self.is_shim => {
                        stock.starting.update(|starting| starting + 1);
                        tokio::task::spawn_local(import(worker, stock.clone()));
                    }
                    plain => break plain.map_err(|fault| Box::new(fault.into())),
                }
            }
            stock.changed.notified().await;
        };
        stock.waiting.update(|waiting| waiting - 1);
        taken
    }

    pub(crate) async fn run(&self, server: Option<&Arc<Server>>, mut call: Call<'_>) -> Attempt {
        let mut worker = match self.take(server).await {
            Ok(worker) => worker,
            Err(attempt) => return *attempt,
        };
        call.connect(worker.address.as_ref());
        let mut request = serde_json::to_vec(&call.request).unwrap_or_default();
        request.push(b'\n');

        let started = Cell::new(Instant::now());
        // A plain worker does not say when it is up, so its time starts when it takes its first
        // request.
        let inbox = (!worker.is_ready)
            .then(|| Inbox::of(&worker.stdin))
            .flatten();
        worker.is_ready = true;
        // An empty inbox means nothing until something has been put in it.
        let sent = if inbox.is_some() {
            worker.stdin.write(&request).await.unwrap_or_default()
        } else {
            0
        };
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
        let reply = worker
            .exchange(&request[sent..], overrun)
            .await
            .and_then(|line| parse_reply(&line, &call.request.id));
        let in_step = reply.is_ok();
        let mut attempt = reply.map_or_else(Attempt::from, |reply| call.read(reply));
        attempt.transcript.seconds = call.seconds(started.get());
        attempt.transcript.log = worker.log.take();
        if in_step {
            worker.address.iter().for_each(|address| address.bind(None));
            self.stock.idle.borrow_mut().push(Ok(worker));
            self.stock.changed.notify_one();
        }
        attempt
    }

    pub(crate) async fn shut_down(&self) {
        let idle = self.stock.idle.take().into_iter().flatten();
        futures_util::future::join_all(idle.map(dismiss)).await;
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

/// Closes the worker's input and waits for it to leave.
/// It is no `async fn`, so that the other pipes close at once and not after the wait.
fn dismiss(worker: Worker) -> impl Future<Output = ()> {
    let Worker {
        mut group, stdin, ..
    } = worker;
    async move {
        drop(stdin);
        group.wait_briefly().await;
    }
}
