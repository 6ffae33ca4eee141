//! Long-lived processes that each take one trial at a time. Function agents are workers too,
//! behind the shims in `shims/`.

mod loading;
mod no_start;
mod originals;
mod process;
mod shim;
mod stock;

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::loading::Loading;
use self::no_start::Explainer;
use self::originals::Originals;
use self::process::{After, NoStart, Started, Worker};
use self::shim::Shim;
pub(crate) use self::stock::Held;
use self::stock::Stock;
use super::Call;
use crate::agent::observe::Server;
use crate::agent::workspace::{Origin, WorkingCopy};
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Config;
use crate::domain::spec::agent::Program;
use crate::domain::spec::case::{Case, Workspace};
use crate::domain::spec::function::Function;
use crate::domain::trial::{Attempt, Fault, FaultKind};
use crate::io::process::Launch;

/// How long a function has to write out the files that it holds open in a workspace.
const CLOSING_TIME: Duration = Duration::from_secs(2);

struct Functions {
    shim: Shim,
    /// A case in whose workspace the first import is tried, if no case runs without one.
    first_import: Option<Arc<Case>>,
    /// Where the project keeps the files that a workspace has copies of.
    folders: Vec<PathBuf>,
    /// Once one of those has changed, no trial may run and change more.
    trespass: OnceCell<Fault>,
}

enum Kind {
    Plain(Launch),
    Functions(Box<Functions>),
}

pub(crate) struct Pool {
    kind: Kind,
    stock: Rc<Stock>,
    explainer: Box<Explainer>,
    /// A worker has taken a request.
    has_started: Cell<bool>,
    first_failure: OnceCell<NoStart>,
}

impl Pool {
    fn new(kind: Kind, explainer: Explainer) -> Self {
        Self {
            kind,
            stock: Rc::default(),
            explainer: Box::new(explainer),
            has_started: Cell::new(false),
            first_failure: OnceCell::new(),
        }
    }

    pub(crate) fn of_workers(config: &Config, program: &Program) -> Result<Self, Diagnostic> {
        let kind = Kind::Plain(super::launch(config, program)?);
        Ok(Self::new(
            kind,
            Explainer::new(config, program, &program.span),
        ))
    }

    pub(crate) fn of_functions(
        config: &Config,
        function: &Function,
        cases: &[Arc<Case>],
    ) -> Result<Self, Diagnostic> {
        let all_have_workspaces = cases.iter().all(|case| case.workspace.is_some());
        let mut folders = vec![config.root.clone(), function.project.clone()];
        folders.extend(
            config
                .root
                .join(&function.module)
                .parent()
                .map(Path::to_owned),
        );
        folders.dedup();
        let functions = Functions {
            shim: Shim::new(config, function)?,
            first_import: cases.first().filter(|_| all_have_workspaces).cloned(),
            folders,
            trespass: OnceCell::new(),
        };
        let explainer = Explainer::new(config, &function.interpreter, &function.span);
        Ok(Self::new(Kind::Functions(Box::new(functions)), explainer))
    }

    /// Imports a function. The process then serves the first trial, unless that has a workspace.
    pub(crate) async fn start(
        &self,
        server: Option<&Arc<Server>>,
        origin_of: impl Fn(&Workspace) -> Origin,
    ) -> Result<(), Diagnostic> {
        let Kind::Functions(functions) = &self.kind else {
            return Ok(());
        };
        let workspace = functions
            .first_import
            .as_ref()
            .and_then(|case| case.workspace.as_ref());
        let Some(workspace) = workspace else {
            let started = import(&functions.shim, None, server).await;
            self.refuse_unless_outage(&started)?;
            self.stock.put(started);
            return Ok(());
        };
        // A workspace that cannot be made is for its own trials to report.
        let Ok(copy) = WorkingCopy::copy_of(origin_of(workspace), Vec::new()).await else {
            return Ok(());
        };
        match import(&functions.shim, Some(copy.path()), server).await {
            // A setup runs once a trial and never here, so what it makes is missing.
            Err(failed) if workspace.setup.is_some() && !no_start::is_about_the_code(&failed) => {
                Ok(())
            }
            started => self.refuse_unless_outage(&started),
        }
    }

    /// A provider that is down during an import may be back for the next.
    fn refuse_unless_outage(&self, started: &Started) -> Result<(), Diagnostic> {
        match started {
            Err(failed) if is_lasting(failed) => Err(self.explainer.explain(failed)),
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// Refuses a run in which no worker ever came to read a request.
    pub(crate) fn check_started(&self) -> Result<(), Diagnostic> {
        match self.first_failure.get() {
            Some(failed) if !self.has_started.get() => Err(self.explainer.explain(failed)),
            Some(_) | None => Ok(()),
        }
    }

    pub(crate) async fn run(&self, server: Option<&Arc<Server>>, mut call: Call<'_>) -> Attempt {
        let (Kind::Functions(functions), Some(workspace)) = (&self.kind, call.request.workspace)
        else {
            let started = match call.kept.worker.worker.take() {
                Some(worker) => Ok(worker),
                None => self.take(server).await,
            };
            call.kept.worker.stock = Some(self.stock.clone());
            return self.take_turn(started, &mut call).await;
        };
        if let Some(fault) = functions.trespass.get() {
            return fault.clone().into();
        }
        // What a module opens as it is imported must be this trial's own.
        let originals = Originals::of(call.case, &functions.folders);
        let started = match call.kept.worker.worker.take() {
            Some(worker) => Ok(worker),
            None => import(&functions.shim, Some(workspace), server).await,
        };
        let mut attempt = self.take_turn(started, &mut call).await;
        let is_last = call.case.user.is_none() && call.request.turn >= call.case.turns.len();
        if let Some(worker) = call.kept.worker.worker.take_if(|_| is_last) {
            worker.dismiss(CLOSING_TIME).await;
        }
        if let Some(fault) = originals.fault() {
            attempt.fault = Some(functions.trespass.get_or_init(|| fault).clone());
        }
        attempt
    }

    async fn take(&self, server: Option<&Arc<Server>>) -> Started {
        match &self.kind {
            Kind::Plain(launch) => self
                .stock
                .pop()
                .unwrap_or_else(|| Worker::spawn(launch, false, server)),
            Kind::Functions(functions) => {
                self.stock
                    .take_shim(|| Worker::spawn(&functions.shim.launch(None), true, server))
                    .await
            }
        }
    }

    /// Leaves the worker with the trial, if it can take another request.
    async fn take_turn(&self, started: Started, call: &mut Call<'_>) -> Attempt {
        let mut worker = match started {
            Ok(worker) => worker,
            Err(failed) => return self.without_worker(*failed),
        };
        let (attempt, after) = worker.answer(call).await;
        if after == After::NeverStarted
            && let Some(fault) = attempt.fault.clone()
        {
            let log = attempt.transcript.log;
            return self.without_worker(NoStart {
                fault,
                log,
                help: None,
            });
        }
        self.has_started.set(true);
        call.kept.worker.worker = (after == After::InStep).then_some(worker);
        attempt
    }

    /// Until some worker has started, one that cannot says nothing of the agent's answers.
    fn without_worker(&self, mut failed: NoStart) -> Attempt {
        if !self.has_started.get() && is_lasting(&failed) {
            self.first_failure.get_or_init(|| failed.clone());
            failed.fault.kind = FaultKind::Fatal;
        }
        failed.into()
    }

    pub(crate) async fn shut_down(&self) {
        let leaving = self
            .stock
            .take_all()
            .map(|worker| worker.dismiss(Duration::ZERO));
        futures_util::future::join_all(leaving).await;
    }
}

impl Held {
    /// Lets a function that was imported for this trial's workspace close its files. A simulated
    /// user may end the trial after any turn.
    pub(super) async fn close(&mut self) {
        if let Some(worker) = self.worker.take_if(|_| self.stock.is_none()) {
            worker.dismiss(CLOSING_TIME).await;
        }
    }
}

fn is_lasting(failed: &NoStart) -> bool {
    !matches!(
        failed.fault.kind,
        FaultKind::Unavailable | FaultKind::Unanswered
    )
}

async fn import(shim: &Shim, workspace: Option<&Path>, server: Option<&Arc<Server>>) -> Started {
    Worker::spawn(&shim.launch(workspace), true, server)?
        .imported()
        .await
}
