//! A fresh copy of a fixture folder for one trial, and what the agent left in it.

mod diff;
mod snapshot;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use self::snapshot::{Snapshot, contents, fingerprint};
use crate::domain::spec::case::Workspace;
use crate::domain::transcript::{FileState, Transcript};
use crate::io::process::{self, Launch};

const HELPER_TIME: Duration = Duration::from_secs(600);

pub(crate) struct WorkingCopy {
    folder: tempfile::TempDir,
    before: Snapshot,
    /// The paths that checks name, and the hash of each that existed.
    watched: BTreeMap<String, Option<u64>>,
}

/// File work runs off the event loop, which other trials' clocks depend on.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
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
        if entry.file_type().is_dir() {
            fs::create_dir(target)?
        } else {
            fs::copy(entry.path(), target).map(drop)?
        }
    }
    Ok(())
}

async fn run(step: &str, launch: &Launch, folder: &Path) -> Result<(), String> {
    let environment = [(
        "AGENT_EVAL_WORKSPACE".to_owned(),
        folder.display().to_string(),
    )];
    match process::run_helper(launch, Some(folder), &environment, b"", HELPER_TIME).await {
        Ok((Some(status), _)) if status.success() => Ok(()),
        Ok((status, printed)) => Err(format!(
            "the workspace's {step} {}: {printed}",
            process::describe(status)
        )),
        Err(why) => Err(format!("the workspace's {step} {why}")),
    }
}

impl WorkingCopy {
    pub(crate) async fn copy_of(spec: &Workspace) -> Result<Self, String> {
        let from = spec.from.clone();
        blocking(move || {
            let folder = tempfile::Builder::new().prefix("agent-eval-").tempdir()?;
            from.map(|from| copy(&from, folder.path())).transpose()?;
            Ok(Self {
                folder,
                before: Snapshot::default(),
                watched: BTreeMap::new(),
            })
        })
        .await
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs the setup, and notes how things stand before the agent starts.
    pub(crate) async fn prepare(
        &mut self,
        spec: &Workspace,
        setup: Option<&Launch>,
        watched: Vec<String>,
    ) -> Result<(), String> {
        if let Some(setup) = setup {
            run("setup", setup, self.path()).await?;
        }
        let folder = self.path().to_owned();
        let injected = spec.injected.clone();
        let fixture = spec.from.clone();
        (self.before, self.watched) = blocking(move || {
            if let Some((file, instruction)) = injected {
                write!(
                    fs::File::options().append(true).open(folder.join(file))?,
                    "\n{instruction}\n"
                )?;
            }
            Ok((
                Snapshot::of(&folder).kept(fixture.as_deref())?,
                watched
                    .into_iter()
                    .map(|path| (path.clone(), fingerprint(&folder, &folder.join(path))))
                    .collect(),
            ))
        })
        .await?;
        Ok(())
    }

    /// Puts the diff, and the files that checks name, into the transcript.
    pub(crate) async fn collect(&mut self, transcript: &mut Transcript) -> Result<(), String> {
        let folder = self.path().to_owned();
        let before = std::mem::take(&mut self.before);
        let watched = std::mem::take(&mut self.watched);
        ((transcript.diff, transcript.cut), transcript.files) = blocking(move || {
            let changes = diff::between(&before, &Snapshot::of(&folder));
            let states = watched.into_iter().map(|(name, was)| {
                let state = state_of(&folder, &name, was);
                (name, state)
            });
            Ok((changes, states.collect()))
        })
        .await?;
        Ok(())
    }

    pub(crate) async fn close(self, teardown: Option<&Launch>) -> Result<(), String> {
        let result = if let Some(teardown) = teardown {
            run("teardown", teardown, self.path()).await
        } else {
            Ok(())
        };
        let _ = blocking(move || self.folder.close()).await;
        result
    }
}

/// `was` is the file's fingerprint from before the agent ran, if it existed.
fn state_of(folder: &Path, name: &str, was: Option<u64>) -> FileState {
    let path = folder.join(name);
    let now = fingerprint(folder, &path);
    let bytes = contents(folder, &path);
    FileState {
        existed: was.is_some(),
        exists: now.is_some(),
        changed: now != was,
        text: bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
    }
}
