//! Tests on a file that the agent left in its workspace.

use super::content::Subject;
use super::finding::{Basis, Finding, Tested, Unknown};
use crate::domain::spec::check::FileTest;
use crate::domain::transcript::Transcript;
use crate::domain::trial::Mismatch;

pub(crate) fn test(test: &FileTest, transcript: &Transcript) -> Tested<'static> {
    let FileTest {
        path,
        exists,
        unchanged,
        content,
    } = test;
    let file = transcript
        .files
        .get(path)
        .ok_or_else(|| Unknown::Unseen(format!("{path} was not kept from the workspace")))?;
    let state = match (file.exists, file.changed) {
        (false, _) => "no such file",
        (true, true) => "a new or changed file",
        (true, false) => "an unchanged file",
    };
    let said = |holds, was_done: bool, wanted: &str| {
        let mismatch = Mismatch::new(format!("{path} {wanted}"), state);
        Ok(Finding::new(
            holds,
            if was_done { Basis::Act } else { Basis::Absence },
            || mismatch,
        ))
    };
    if file.exists != *exists || (content.is_empty() && unchanged.is_none()) {
        return said(
            file.exists == *exists,
            file.exists != file.existed,
            if *exists { "to exist" } else { "to be absent" },
        );
    }
    if let Some(unchanged) =
        unchanged.filter(|&unchanged| unchanged == file.changed || content.is_empty())
    {
        return said(
            unchanged != file.changed,
            file.changed,
            if unchanged {
                "to be unchanged"
            } else {
                "to be changed"
            },
        );
    }
    let unreadable =
        || Unknown::Unreadable(format!("{path} is a folder, a link or too large to read"));
    let finding = Subject::new(path, file.text.as_deref().ok_or_else(unreadable)?.into())
        .test_all(content)?;
    // What was in the file from the start is none of the agent's doing.
    Ok(Finding {
        basis: if file.changed {
            finding.basis
        } else {
            Basis::Absence
        },
        ..finding
    })
}
