//! Which old runs may be deleted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::baselines::BaselineFile;
use super::journal::Journal;
use super::{baselines, runs};
use crate::base::diagnostic::{Diagnostic, cannot};

pub(crate) struct Pruning {
    pub doomed: Vec<PathBuf>,
    /// Old runs that a baseline came from, or that are still going.
    pub spared: usize,
}

/// Runs sort by their ids, so this is the id of a run that started `age` ago.
fn id_at(age: Duration) -> String {
    let time = SystemTime::now()
        .checked_sub(age)
        .unwrap_or(SystemTime::UNIX_EPOCH)
        .max(SystemTime::UNIX_EPOCH);
    runs::new_id(&runs::timestamp(time))
}

impl Pruning {
    pub(crate) fn plan(
        root: &Path,
        keep: usize,
        older_than: Option<Duration>,
    ) -> Result<Self, Diagnostic> {
        let mut sources = BTreeSet::new();
        for name in baselines::names(root) {
            // A baseline that cannot be read stops this, since its runs cannot be told from the
            // rest.
            sources.extend(
                BaselineFile::new(root, &name)?
                    .require()?
                    .cases
                    .into_values()
                    .map(|line| line.run),
            );
        }
        let mut old = runs::list(root);
        old.truncate(old.len().saturating_sub(keep));
        if let Some(newest) = older_than.map(id_at) {
            old.retain(|run| *run < newest);
        }
        let unused = old
            .iter()
            .filter(|run| !sources.contains(*run))
            .map(|run| runs::folder(root, run));
        let doomed: Vec<_> = unused.filter(|folder| !Journal::is_open(folder)).collect();
        Ok(Self {
            spared: old.len() - doomed.len(),
            doomed,
        })
    }

    pub(crate) fn carry_out(&self) -> Result<(), Diagnostic> {
        self.doomed.iter().try_for_each(|folder| {
            std::fs::remove_dir_all(folder).map_err(cannot("delete", folder))
        })
    }
}
