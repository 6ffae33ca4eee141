//! A run, from a loaded suite to a finished journal.

pub mod dispatcher;
pub mod executor;
pub mod merge;
pub mod plan;
mod queueing;
mod refusals;
pub mod regrade;
pub mod selection;
mod sources;
mod time_outs;

use crate::diagnostic::Diagnostic;
use crate::event::{Ending, Event, Header};
use crate::redact::Redactor;
use crate::store::journal::Journal;
use crate::summary::ledger::Ledger;

/// A run being written. An event is redacted before it is on disk, and on disk before it is counted.
pub struct Recorder {
    pub journal: Journal,
    pub ledger: Ledger,
    pub redactor: Redactor,
}

impl Recorder {
    pub fn create(root: &std::path::Path, header: Header, redactor: &Redactor) -> Result<Self, Diagnostic> {
        let header = redactor.clear(header);
        Ok(Self {
            journal: Journal::create(root, &header)?,
            ledger: Ledger::new(header.into_inner()),
            redactor: redactor.clone(),
        })
    }

    /// Gives the event back as it was stored.
    pub fn record(&mut self, event: Event) -> Result<Event, Diagnostic> {
        let event = self.redactor.clear(event);
        self.journal.append(&event)?;
        self.ledger.record(&event);
        Ok(event.into_inner())
    }

    /// The ending is counted even on a full disk, since the report must still say why the run stopped.
    pub fn end(&mut self, ending: Ending) -> Result<(), Diagnostic> {
        let event = self.redactor.clear(Event::RunStopped(ending));
        self.ledger.record(&event);
        self.journal.append(&event)
    }
}
