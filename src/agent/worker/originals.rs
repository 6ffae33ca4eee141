//! An agent that opens a file by its full path reaches past the workspace to the project's own. The
//! copy then stays as it was, and a check on it would pass for nothing.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::domain::spec::case::Case;
use crate::domain::spec::check::Test;
use crate::domain::trial::{Fault, FaultKind};

/// The project's files that have the names which a case's checks look at, as they stood.
pub(super) struct Originals(Vec<(PathBuf, Option<SystemTime>)>);

fn modified(path: &Path) -> Option<SystemTime> {
    let metadata = path.metadata().ok().filter(|found| found.is_file())?;
    metadata.modified().ok()
}

impl Originals {
    pub(super) fn of(case: &Case, folders: &[PathBuf]) -> Self {
        let mut files = Vec::new();
        for test in case.tests() {
            let Test::File(file) = test else { continue };
            for folder in folders {
                // SQLite may write only to its log for a while.
                for ending in ["", "-wal"] {
                    let path = folder.join(format!("{}{ending}", file.path));
                    let was = modified(&path);
                    files.push((path, was));
                }
            }
        }
        Self(files)
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        let (path, _) = self.0.iter().find(|(path, was)| modified(path) != *was)?;
        Some(FaultKind::Fatal.because(format!(
            "the project's own {} changed, where the checks look at the workspace's copy. \
             Have the agent open it from the current folder, or from AGENT_EVAL_WORKSPACE",
            path.display()
        )))
    }
}
