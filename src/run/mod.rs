//! A run, from a loaded suite to a finished journal.

pub mod dispatcher;
pub mod executor;
pub mod merge;
pub mod plan;
pub mod regrade;
pub mod selection;

use crate::diagnostic::Diagnostic;
use crate::event::{Event, Header};
use crate::store::journal::Journal;
use crate::summary::ledger::Ledger;

/// A run being written. An event is on disk before it is counted.
pub struct Recorder {
    pub journal: Journal,
    pub ledger: Ledger,
}

impl Recorder {
    pub fn create(root: &std::path::Path, header: Header) -> Result<Self, Diagnostic> {
        Ok(Self { journal: Journal::create(root, &header)?, ledger: Ledger::new(header) })
    }

    pub fn record(&mut self, event: &Event) -> Result<(), Diagnostic> {
        self.journal.append(event)?;
        self.ledger.record(event);
        Ok(())
    }
}
