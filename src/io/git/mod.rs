//! The little that is asked of git.

pub(crate) mod base;
pub(crate) mod source;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Git sets these for its hooks. Passed on, they would point git in a workspace at the user's own
/// repository.
pub(crate) const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
];

fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder);
    output_of(command)
}

fn output_of(mut command: Command) -> Result<String, String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("cannot run git: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

pub(crate) fn commit(root: &Path) -> Option<String> {
    // Outside a repository this saves starting a process.
    root.ancestors()
        .find(|folder| folder.join(".git").exists())?;
    git(root, &["rev-parse", "HEAD"]).ok()
}

/// The files of the whole repository that differ from its commit, or are new and not ignored.
pub(crate) fn uncommitted(root: &Path) -> Option<Vec<PathBuf>> {
    let top = root
        .ancestors()
        .find(|folder| folder.join(".git").exists())?;
    let status = git(
        top,
        &[
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
        ],
    )
    .ok()?;
    Some(
        status
            .split('\0')
            .filter_map(|entry| Some(top.join(entry.get(3..)?)))
            .collect(),
    )
}
