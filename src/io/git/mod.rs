//! The little that is asked of git.

pub(crate) mod source;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::diagnostic::Diagnostic;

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

/// Writes `paths` of the suite at `root`, as they were at `reference`, into a new folder.
pub(crate) fn checkout(
    root: &Path,
    reference: &str,
    paths: &[&str],
) -> Result<tempfile::TempDir, Diagnostic> {
    let failed =
        |why: String| Diagnostic::new(format!("cannot read the suite at `{reference}`: {why}"));
    let commit = git(
        root,
        &[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ],
    )
    .map_err(|why| {
        failed(why)
            .help("fetch that branch first; in GitHub Actions, check out with `fetch-depth: 0`")
    })?;
    let folder = tempfile::tempdir().map_err(|error| failed(error.to_string()))?;
    let names = git(
        root,
        &[&["ls-tree", "-r", "-z", &commit, "--"], paths].concat(),
    )
    .map_err(failed)?;

    let blobs = names.split('\0').filter_map(Blob::parse);
    write_blobs(root, blobs, folder.path()).map_err(|error| failed(error.to_string()))?;
    Ok(folder)
}

struct Blob<'a> {
    object: &'a str,
    name: &'a str,
}

impl<'a> Blob<'a> {
    /// Reads an entry of `ls-tree`: `MODE blob OBJECT`, a tab, and the name.
    fn parse(entry: &'a str) -> Option<Self> {
        let (about, name) = entry.split_once('\t')?;
        let (_mode, object) = about.split_once(" blob ")?;
        Some(Self { object, name })
    }
}

/// One `cat-file` for all of them, since a suite may have thousands of files.
fn write_blobs<'a>(
    root: &Path,
    blobs: impl Iterator<Item = Blob<'a>>,
    folder: &Path,
) -> io::Result<()> {
    let mut child = Command::new("git")
        .args(["cat-file", "--batch=%(objectsize)"])
        .current_dir(root)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    if let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) {
        let mut stdout = BufReader::new(stdout);
        for Blob { object, name } in blobs {
            let mut size = String::new();
            let path = folder.join(name);
            writeln!(stdin, "{object}")?;
            stdout.read_line(&mut size)?;
            std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
            let size = size.trim().parse().map_err(io::Error::other)?;
            io::copy(
                &mut stdout.by_ref().take(size),
                &mut std::fs::File::create(path)?,
            )?;
            stdout.read_exact(&mut [0])?;
        }
    }
    child.wait().map(drop)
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
