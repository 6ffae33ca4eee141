//! The workers that no trial has just now.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Notify;

use super::process::{Started, Worker};

#[derive(Default)]
pub(super) struct Stock {
    idle: RefCell<Vec<Started>>,
    changed: Notify,
    starting: Cell<usize>,
    waiting: Cell<usize>,
    /// One function has been imported.
    warm: Cell<bool>,
}

/// Counts a trial as waiting until it has a worker or is called off.
struct InQueue<'a>(&'a Cell<usize>);

impl Drop for InQueue<'_> {
    fn drop(&mut self) {
        self.0.update(|waiting| waiting - 1);
    }
}

impl Stock {
    pub(super) fn put(&self, started: Started) {
        self.idle.borrow_mut().push(started);
        self.warm.set(true);
        self.changed.notify_one();
    }

    pub(super) fn pop(&self) -> Option<Started> {
        self.idle.borrow_mut().pop()
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = Worker> + use<> {
        self.idle.take().into_iter().flatten()
    }

    /// The first shim to be free, whether an old one or a new.
    pub(super) async fn take_shim(self: &Rc<Self>, spawn: impl Fn() -> Started) -> Started {
        self.waiting.update(|waiting| waiting + 1);
        let _in_queue = InQueue(&self.waiting);
        loop {
            if let Some(started) = self.pop() {
                return started;
            }
            // Imports that are bound by the CPU slow each other down, so the first goes alone, and
            // a quick function may have done the whole run before the others are up.
            let wanted = if self.warm.get() {
                self.waiting.get()
            } else {
                1
            };
            if self.starting.get() < wanted {
                tokio::task::spawn_local(self.clone().import(spawn()?));
                self.starting.update(|starting| starting + 1);
            }
            self.changed.notified().await;
        }
    }

    async fn import(self: Rc<Self>, worker: Worker) {
        self.put(worker.imported().await);
        self.starting.update(|starting| starting - 1);
        self.changed.notify_waiters();
    }
}

/// The worker that a trial has for its turns. It goes back into stock when the trial ends, however
/// that comes about.
#[derive(Default)]
pub(crate) struct Held {
    /// None during a turn, so that a trial which is called off ends its worker mid-request.
    pub(super) worker: Option<Worker>,
    /// None if the worker is this trial's alone.
    pub(super) stock: Option<Rc<Stock>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some((worker, stock)) = self.worker.take().zip(self.stock.take()) {
            stock.put(Ok(worker));
        }
    }
}
