//! The servers of a run. Each has one trial at a time, so all that it does is that trial's.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::Notify;

use super::served::{FailedStart, Recipe, Served};
use crate::agent::observe::Server;

pub(super) struct Pool {
    pub recipe: Recipe,
    idle: RefCell<Vec<Served>>,
    /// Starts that failed while no server was up. Each falls on a trial.
    failures: RefCell<Vec<FailedStart>>,
    changed: Notify,
    starting: Cell<usize>,
    waiting: Cell<usize>,
    leased: Cell<usize>,
    /// A server could not start beside the others, as when the first locks a file. The trials then
    /// share those that are up.
    is_full: Cell<bool>,
    /// Start-up is bound by the CPU, and a crowd of them would all miss their limit.
    most_starting: usize,
}

/// A trial's hold on a server, over all its turns.
pub(super) struct Lease {
    pool: Rc<Pool>,
    /// Taken out during a request, so that one which is cut short takes its server with it.
    pub served: Option<Served>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(served) = self.served.take() {
            served.address.iter().for_each(|address| address.bind(None));
            self.pool.idle.borrow_mut().push(served);
        }
        self.pool.leased.update(|leased| leased - 1);
        self.pool.changed.notify_waiters();
    }
}

impl Pool {
    pub(super) fn new(recipe: Recipe) -> Rc<Self> {
        Rc::new(Self {
            recipe,
            idle: RefCell::default(),
            failures: RefCell::default(),
            changed: Notify::new(),
            starting: Cell::new(0),
            waiting: Cell::new(0),
            leased: Cell::new(0),
            is_full: Cell::new(false),
            most_starting: std::thread::available_parallelism().map_or(1, NonZero::get),
        })
    }

    /// The first server to be free, whether an old one or a new.
    pub(super) async fn lease(
        self: &Rc<Self>,
        server: Option<&Arc<Server>>,
    ) -> Result<Lease, FailedStart> {
        self.waiting.update(|waiting| waiting + 1);
        let taken = loop {
            if let Some(served) = self.take_idle() {
                break Ok(served);
            }
            if let Some(failure) = self.failures.borrow_mut().pop() {
                break Err(failure);
            }
            if self.needs_another() {
                self.starting.update(|starting| starting + 1);
                tokio::task::spawn_local(self.clone().add(server.cloned()));
            }
            self.changed.notified().await;
        };
        self.waiting.update(|waiting| waiting - 1);
        let served = taken?;
        // What it printed before now is no part of this trial.
        served.take_printed();
        self.leased.update(|leased| leased + 1);
        Ok(Lease {
            pool: self.clone(),
            served: Some(served),
        })
    }

    fn take_idle(&self) -> Option<Served> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop())
            .find_map(|mut served| served.is_running().then_some(served))
    }

    fn needs_another(&self) -> bool {
        if self.is_full.get() {
            return self.leased.get() + self.starting.get() == 0;
        }
        self.starting.get() < self.waiting.get().min(self.most_starting)
    }

    async fn add(self: Rc<Self>, server: Option<Arc<Server>>) {
        let started = Served::start(&self.recipe, server.as_ref()).await;
        self.starting.update(|starting| starting - 1);
        let others = self.leased.get() + self.starting.get() + self.idle.borrow().len();
        match started {
            Ok(served) => self.idle.borrow_mut().push(served),
            Err(_) if others > 0 => self.is_full.set(true),
            Err(failure) => self.failures.borrow_mut().push(failure),
        }
        self.changed.notify_waiters();
    }

    pub(super) async fn shut_down(&self) {
        let mut idle = self.idle.take();
        futures_util::future::join_all(idle.iter_mut().map(Served::stop)).await;
    }
}
