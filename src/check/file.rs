//! Tests on a file that the agent left in its workspace.

use super::content::Subject;
use super::finding::{Basis, Finding, Tested, Unknown};
use crate::domain::spec::check::FileTest;
use crate::domain::transcript::{FileState, Transcript};
use crate::domain::trial::Mismatch;

fn basis(was_done: bool) -> Basis {
    if was_done { Basis::Act } else { Basis::Absence }
}

/// A finding on whether the file is there or was changed.
fn of_state(
    path: &str,
    file: &FileState,
    wanted: &str,
    holds: bool,
    basis: Basis,
) -> Finding<'static> {
    let state = match (file.exists, file.changed) {
        (false, _) => "no such file",
        (true, true) => "a new or changed file",
        (true, false) => "an unchanged file",
    };
    let mismatch = Mismatch::new(format!("{path} {wanted}"), state);
    Finding::new(holds, basis, || mismatch)
}

/// The first part of the test that fails answers for it, or else the last part.
pub(crate) fn test(test: &FileTest, transcript: &Transcript) -> Tested<'static> {
    let path = &test.path;
    let Some(file) = transcript.files.get(path) else {
        return Err(Unknown::Unseen(format!(
            "{path} was not kept from the workspace"
        )));
    };
    let holds = file.exists == test.exists;
    if !holds || (test.content.is_empty() && test.unchanged.is_none()) {
        let wanted = if test.exists {
            "to exist"
        } else {
            "to be absent"
        };
        return Ok(of_state(
            path,
            file,
            wanted,
            holds,
            basis(file.exists != file.existed),
        ));
    }
    if let Some(unchanged) = test.unchanged {
        let holds = unchanged != file.changed;
        if !holds || test.content.is_empty() {
            let wanted = if unchanged {
                "to be unchanged"
            } else {
                "to be changed"
            };
            return Ok(of_state(path, file, wanted, holds, basis(file.changed)));
        }
    }
    let Some(text) = file.text.as_deref() else {
        return Err(Unknown::Unreadable(format!(
            "{path} is a folder, a link or too large to read"
        )));
    };
    let mut finding = Subject::new(path, text.into()).test_all(&test.content)?;
    if !file.changed {
        // What was in the file from the start is none of the agent's doing.
        finding.basis = Basis::Absence;
    }
    Ok(finding)
}
