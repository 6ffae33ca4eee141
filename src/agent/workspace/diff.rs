//! What changed in a workspace, as one text of bounded size in which no file crowds out another.

use std::collections::BTreeSet;
use std::time::Duration;

use super::snapshot::Snapshot;
use crate::base::limits::DIFF_BYTES;
use crate::domain::redact::holds_private_key;
use crate::domain::transcript::Cut;

const GENERATED_FILES: [&str; 8] = [
    ".lock",
    ".lockb",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
    ".map",
];
/// Deeper down, these are names of source packages too.
const GENERATED_AT_THE_TOP: [&str; 2] = ["target/", "build/"];
const GENERATED_FOLDERS: [&str; 5] = ["dist", ".next", "htmlcov", ".mypy_cache", ".ruff_cache"];

fn is_generated(name: &str) -> bool {
    GENERATED_FILES.iter().any(|end| name.ends_with(end))
        || GENERATED_AT_THE_TOP
            .iter()
            .any(|start| name.starts_with(start))
        || name
            .split('/')
            .rev()
            .skip(1)
            .any(|folder| GENERATED_FOLDERS.contains(&folder))
}

/// One side of a file's change.
enum Version {
    Text(String),
    /// Binary, or a private key: a hunk from the middle of one has nothing that redaction could
    /// know it by.
    NotForReading,
    TooLarge,
}

fn side(snapshot: &Snapshot, name: &str) -> Version {
    if !snapshot.has(name) {
        return Version::Text(String::new());
    }
    match snapshot
        .contents(name)
        .map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    {
        Some(text) if !text.contains('\0') && !holds_private_key(&text) => Version::Text(text),
        None if snapshot.is_large_text(name) => Version::TooLarge,
        Some(_) | None => Version::NotForReading,
    }
}

/// None for text that is too large to compare.
fn hunks(before: &Snapshot, after: &Snapshot, name: &str) -> Option<String> {
    match (side(before, name), side(after, name)) {
        (Version::NotForReading, _) | (_, Version::NotForReading) => {
            Some("(not shown: binary, or a private key)\n".into())
        }
        (Version::TooLarge, _) | (_, Version::TooLarge) => None,
        (Version::Text(old), Version::Text(new)) => Some(
            similar::TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(&old, &new)
                .unified_diff()
                .to_string(),
        ),
    }
}

struct ChangedFile<'a> {
    name: &'a str,
    size: usize,
    room: usize,
}

fn label(snapshot: &Snapshot, side: &str, name: &str) -> String {
    if snapshot.has(name) {
        format!("{side}/{name}")
    } else {
        "/dev/null".into()
    }
}

/// Small changes are shown whole, the large ones share what is left equally, and generated files
/// come last.
fn share_out(changes: &mut [ChangedFile]) {
    let mut left = DIFF_BYTES;
    for generated in [false, true] {
        let mut group: Vec<_> = changes
            .iter_mut()
            .filter(|change| is_generated(change.name) == generated)
            .collect();
        group.sort_by_key(|change| change.size);
        let count = group.len();
        for (done, change) in group.into_iter().enumerate() {
            change.room = change.size.min(left / (count - done));
            left -= change.room;
        }
    }
}

/// The diff, and the files that it does not show in full.
pub(crate) fn between(before: &Snapshot, after: &Snapshot) -> (String, Vec<Cut>) {
    let names: BTreeSet<&str> = before
        .names()
        .chain(after.names())
        .filter(|name| before.hash(name) != after.hash(name))
        .collect();
    // Each file is compared twice, so that only one is in memory at a time.
    let measured = |name| ChangedFile {
        name,
        size: hunks(before, after, name).map_or(0, |hunks| hunks.len()),
        room: 0,
    };
    let mut changes: Vec<_> = names.into_iter().map(measured).collect();
    share_out(&mut changes);

    let mut text = String::new();
    let mut cuts = Vec::new();
    for ChangedFile { name, size, room } in changes {
        let old = label(before, "a", name);
        let new = label(after, "b", name);
        text += &format!("--- {old}\n+++ {new}\n");
        match hunks(before, after, name) {
            Some(hunks) if hunks.len() <= room => {
                text += &hunks;
                continue;
            }
            Some(hunks) => {
                // Whole lines only, since part of a secret would not be known for one.
                let shown = hunks[..hunks.floor_char_boundary(room)]
                    .rfind('\n')
                    .map_or(0, |end| end + 1);
                text += &format!(
                    "{}(cut: {} more bytes are not shown)\n",
                    &hunks[..shown],
                    size.saturating_sub(shown)
                );
            }
            None => text += "(not shown: too large)\n",
        }
        cuts.push(Cut {
            what: name.to_owned(),
            generated: is_generated(name),
        });
    }
    (text, cuts)
}
