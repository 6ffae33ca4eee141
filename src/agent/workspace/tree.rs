//! Copies, moves and removes folders. Only a link in the suite's own files is ever followed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use crate::domain::spec::check::HiddenFiles;

/// Where earlier versions of a hidden file, or what it printed, could be read.
const RECORDS: [&str; 2] = [".git", ".agent-eval"];

fn place_in(to: &Path, from: &Path, entry: &DirEntry) -> io::Result<PathBuf> {
    Ok(to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?))
}

/// `hidden` are real paths, with no link in them.
fn gives_away(entry: &DirEntry, hidden: &[PathBuf]) -> bool {
    if hidden.is_empty() {
        return false;
    }
    let Ok(real) = entry.path().canonicalize() else {
        return false;
    };
    let is_record = RECORDS.iter().any(|name| entry.file_name() == *name);
    hidden.iter().any(|path| {
        real.starts_with(path)
            || (is_record && real.parent().is_some_and(|top| path.starts_with(top)))
    })
}

/// Where a link must lead in the copy, if a copy of what it leads to would not do. A package that
/// is linked into `node_modules` must be the one that the agent edits, and a virtual environment's
/// Python finds its library from where it really is.
fn kept_link(entry: &DirEntry, from: &Path, to: &Path) -> Option<PathBuf> {
    if !cfg!(unix) || !entry.path_is_symlink() {
        return None;
    }
    let real = entry.path().canonicalize().ok()?;
    let place = entry.path().strip_prefix(from).ok()?;
    let is_package = place.parent()?.iter().any(|part| part == "node_modules");
    let is_python = entry.file_name().to_string_lossy().starts_with("python")
        && entry.path().parent()?.with_file_name("pyvenv.cfg").exists();
    match real.strip_prefix(from.canonicalize().ok()?) {
        Ok(inside) => is_package.then(|| to.join(inside)),
        Err(_) => is_python.then_some(real),
    }
}

/// Links are followed, so that nothing in the copy leads back to the fixture. Gives the place of
/// each `.git` and `pyvenv.cfg`, which may lead back in other ways.
pub(super) fn copy_fixture(from: &Path, hidden: &[PathBuf], to: &Path) -> io::Result<Vec<PathBuf>> {
    let mut marks = Vec::new();
    let mut entries = WalkDir::new(from)
        .min_depth(1)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| !gives_away(entry, hidden));
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let target = place_in(to, from, &entry)?;
        if entry.file_name() == ".git" || entry.file_name() == "pyvenv.cfg" {
            marks.push(place_in(Path::new(""), from, &entry)?);
        }
        if let Some(real) = kept_link(&entry, from, to) {
            link(&real, &target)?;
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
        } else if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(marks)
}

#[cfg(unix)]
fn link(real: &Path, at: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(real, at)
}

#[cfg(windows)]
fn link(real: &Path, at: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(real, at)
}

/// Keeps links as links, and the times by which build tools tell what is stale. Pipes and sockets
/// are left out.
pub(super) fn copy_exactly(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let target = place_in(to, from, &entry)?;
        let kind = entry.file_type();
        if kind.is_dir() {
            fs::create_dir(target)?;
        } else if kind.is_symlink() {
            copy_link(entry.path(), &target)?;
        } else if kind.is_file() {
            copy_file(entry.path(), &target, entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

fn copy_file(from: &Path, to: &Path, modified: SystemTime) -> io::Result<()> {
    let mut source = File::open(from)?;
    let mut copy = File::create_new(to)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(modified)?;
    copy.set_permissions(source.metadata()?.permissions())
}

#[cfg(unix)]
fn copy_link(from: &Path, to: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(fs::read_link(from)?, to)
}

#[cfg(windows)]
fn copy_link(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        std::os::windows::fs::symlink_dir(fs::read_link(from)?, to)
    } else {
        std::os::windows::fs::symlink_file(fs::read_link(from)?, to)
    }
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|about| about.is_dir())
}

/// A folder must be writable to be moved or emptied.
fn unlock(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if is_real_folder(path) {
        use std::os::unix::fs::PermissionsExt;
        let mode = path.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(path, fs::Permissions::from_mode(mode | 0o700))?;
        }
    }
    Ok(())
}

/// Removes whatever is at `path`: a link itself, and not what it leads to.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    if !is_real_folder(path) {
        // Windows takes a link to a folder for a folder.
        return match fs::remove_file(path).or_else(|_| fs::remove_dir(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        };
    }
    fs::remove_dir_all(path).or_else(|_| {
        empty(path)?;
        fs::remove_dir(path)
    })
}

fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    if !is_real_folder(folder) {
        return Err(io::Error::other("its folder was removed or replaced"));
    }
    unlock(folder)?;
    fs::read_dir(folder)?.collect()
}

pub(super) fn empty(folder: &Path) -> io::Result<()> {
    entries(folder)?
        .iter()
        .try_for_each(|entry| remove(&entry.path()))
}

pub(super) fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    for entry in entries(from)? {
        unlock(&entry.path())?;
        fs::rename(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}

/// Removes whatever stands at `name` or in the way to it, so no link can lead a write elsewhere.
pub(super) fn make_way(folder: &Path, name: &Path) -> io::Result<PathBuf> {
    let mut target = folder.to_owned();
    for part in name {
        if !is_real_folder(&target) {
            remove(&target)?;
            fs::create_dir(&target)?;
        }
        target.push(part);
    }
    remove(&target)?;
    Ok(target)
}

pub(super) fn lay_over(hidden: &HiddenFiles, folder: &Path) -> io::Result<()> {
    for name in &hidden.names {
        let target = make_way(folder, name)?;
        copy_file(&hidden.folder.join(name), &target, SystemTime::now())?;
    }
    Ok(())
}
