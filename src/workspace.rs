//! A fresh copy of a fixture folder for one trial, and what the agent left in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::limits::WORKSPACE_FILE_BYTES;
use crate::process::{self, Launch};
use crate::spec::case::Workspace;
use crate::transcript::{FileState, Transcript};
use crate::{files, hash};

const HELPER_TIME: Duration = Duration::from_secs(600);
/// Larger files are named in the diff but not shown, and the diff as a whole stops here.
const DIFF_BYTES: usize = 256 * 1024;

/// A file's hash, and its text if it is small enough to diff.
type Snapshot = BTreeMap<String, (u64, Option<String>)>;

pub struct Sandbox {
    folder: tempfile::TempDir,
    before: Snapshot,
    /// The paths that checks name, and the hash of each that existed.
    watched: BTreeMap<String, Option<u64>>,
}

/// File work runs off the event loop, which other trials' clocks depend on.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(io::Error::other)
        .flatten()
        .map_err(|error| format!("the workspace broke: {error}"))
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    // Links are followed, so that nothing in the copy leads back to the fixture.
    for entry in walkdir::WalkDir::new(from).min_depth(1).follow_links(true) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() { fs::create_dir(target)? } else { fs::copy(entry.path(), target).map(drop)? }
    }
    Ok(())
}

/// A regular file's bytes, unless it is too large or a link takes it out of the workspace.
fn contents(folder: &Path, path: &Path) -> Option<Vec<u8>> {
    let real =
        path.canonicalize().ok().filter(|real| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)))?;
    real.metadata()
        .ok()
        .filter(|file| file.is_file() && file.len() <= WORKSPACE_FILE_BYTES as u64)
        .and_then(|_| fs::read(real).ok())
}

/// None if nothing is there. A folder's covers all that is in it.
fn fingerprint(folder: &Path, path: &Path) -> Option<u64> {
    let about = path.symlink_metadata().ok()?;
    Some(hash::number(&match contents(folder, path) {
        Some(bytes) => bytes,
        None if about.is_dir() => format!(
            "{:?}",
            files::stable_under(path).map(|file| (fingerprint(folder, &file), file)).collect::<Vec<_>>()
        )
        .into(),
        None => format!("{:?}", (about.len(), about.modified().ok())).into(),
    }))
}

/// A hunk from the middle of a private key has nothing that redaction could know it by.
fn may_show(text: &str) -> bool {
    text.len() <= DIFF_BYTES && !text.contains("PRIVATE KEY-----")
}

fn snapshot(folder: &Path) -> Snapshot {
    let file = |path: PathBuf| {
        let state = match contents(folder, &path) {
            Some(bytes) => (hash::number(&bytes), String::from_utf8(bytes).ok().filter(|text| may_show(text))),
            None => (fingerprint(folder, &path).unwrap_or(0), None),
        };
        (files::name_from(folder, &path), state)
    };
    files::stable_under(folder).map(file).collect()
}

fn diff(before: &Snapshot, after: &Snapshot) -> String {
    let mut text = String::new();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(name), after.get(name));
        if old.map(|file| file.0) == new.map(|file| file.0) {
            continue;
        }
        let label = |file: Option<_>, side| if file.is_some() { format!("{side}/{name}") } else { "/dev/null".into() };
        text += &format!("--- {}\n+++ {}\n", label(old, "a"), label(new, "b"));
        match [old, new].map(|file| file.map_or(Some(""), |file| file.1.as_deref())) {
            [Some(old), Some(new)] if text.len() < DIFF_BYTES => {
                text += &similar::TextDiff::configure()
                    .timeout(Duration::from_secs(1))
                    .diff_lines(old, new)
                    .unified_diff()
                    .to_string();
            }
            _ => text += "(not shown: binary, too large or a private key)\n",
        }
    }
    text
}

async fn run(step: &str, launch: &Launch, folder: &Path) -> Result<(), String> {
    let environment = [("AGENT_EVAL_WORKSPACE".to_owned(), folder.display().to_string())];
    match process::run_helper(launch, Some(folder), &environment, b"", HELPER_TIME).await {
        Ok((Some(status), _)) if status.success() => Ok(()),
        Ok((status, printed)) => Err(format!("the workspace's {step} {}: {printed}", process::describe(status))),
        Err(why) => Err(format!("the workspace's {step} {why}")),
    }
}

impl Sandbox {
    pub async fn copy_of(spec: &Workspace) -> Result<Self, String> {
        let from = spec.from.clone();
        blocking(move || {
            let folder = tempfile::Builder::new().prefix("agent-eval-").tempdir()?;
            from.map(|from| copy(&from, folder.path())).transpose()?;
            Ok(Self { folder, before: Snapshot::new(), watched: BTreeMap::new() })
        })
        .await
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs the setup, and notes how things stand before the agent starts.
    pub async fn prepare(
        &mut self,
        spec: &Workspace,
        setup: Option<&Launch>,
        watched: Vec<String>,
    ) -> Result<(), String> {
        if let Some(setup) = setup {
            run("setup", setup, self.path()).await?;
        }
        let (folder, injected) = (self.path().to_owned(), spec.injected.clone());
        (self.before, self.watched) = blocking(move || {
            if let Some((file, instruction)) = injected {
                write!(fs::File::options().append(true).open(folder.join(file))?, "\n{instruction}\n")?;
            }
            Ok((
                snapshot(&folder),
                watched.into_iter().map(|path| (path.clone(), fingerprint(&folder, &folder.join(path)))).collect(),
            ))
        })
        .await?;
        Ok(())
    }

    /// Puts the diff, and the files that checks name, into the transcript.
    pub async fn collect(&mut self, transcript: &mut Transcript) -> Result<(), String> {
        let (folder, before, watched) =
            (self.path().to_owned(), std::mem::take(&mut self.before), std::mem::take(&mut self.watched));
        (transcript.diff, transcript.files) = blocking(move || {
            let state = |(name, was): (String, Option<u64>)| {
                let (now, bytes) = (fingerprint(&folder, &folder.join(&name)), contents(&folder, &folder.join(&name)));
                (
                    name,
                    FileState {
                        existed: was.is_some(),
                        exists: now.is_some(),
                        changed: now != was,
                        text: bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
                    },
                )
            };
            Ok((diff(&before, &snapshot(&folder)), watched.into_iter().map(state).collect()))
        })
        .await?;
        Ok(())
    }

    pub async fn close(self, teardown: Option<&Launch>) -> Result<(), String> {
        let result = if let Some(teardown) = teardown { run("teardown", teardown, self.path()).await } else { Ok(()) };
        let _ = blocking(move || self.folder.close()).await;
        result
    }
}
