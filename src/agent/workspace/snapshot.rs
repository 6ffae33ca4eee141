//! A folder's files at one moment. Only their hashes are in memory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::base::limits::WORKSPACE_FILE_BYTES;
use crate::io::files;

/// Where `path` really is, if it is a regular file and no link takes it out of `folder`.
pub(super) fn real_file(folder: &Path, path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    (real.starts_with(folder.canonicalize().ok()?) && real.is_file()).then_some(real)
}

fn read_unless_large(path: &Path) -> Option<Vec<u8>> {
    path.metadata()
        .ok()
        .filter(|file| file.len() <= WORKSPACE_FILE_BYTES as u64)
        .and_then(|_| fs::read(path).ok())
}

/// A regular file's bytes, unless it is too large or a link takes it out of the workspace.
pub(crate) fn contents(folder: &Path, path: &Path) -> Option<Vec<u8>> {
    read_unless_large(&real_file(folder, path)?)
}

/// These hashes are compared within one trial, and never stored.
fn hash_of_file(path: &Path) -> io::Result<u64> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut hasher = DefaultHasher::new();
    loop {
        let piece = reader.fill_buf()?;
        if piece.is_empty() {
            return Ok(hasher.finish());
        }
        hasher.write(piece);
        let read = piece.len();
        reader.consume(read);
    }
}

/// None if nothing is there. A folder's covers all that is in it.
pub(crate) fn fingerprint(folder: &Path, path: &Path) -> Option<u64> {
    let about = path.symlink_metadata().ok()?;
    if let Some(hash) = real_file(folder, path).and_then(|real| hash_of_file(&real).ok()) {
        return Some(hash);
    }
    let mut hasher = DefaultHasher::new();
    if about.is_dir() {
        files::stable_under(path)
            .for_each(|file| (fingerprint(folder, &file), file).hash(&mut hasher));
    } else {
        (about.len(), about.modified().ok()).hash(&mut hasher);
    }
    Some(hasher.finish())
}

struct Stored {
    hash: Option<u64>,
    /// Where its bytes can be read. None for a link that leads outside.
    path: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Snapshot {
    files: BTreeMap<String, Stored>,
    copies: Option<tempfile::TempDir>,
}

impl Snapshot {
    /// True only for as long as the folder is left alone.
    pub(crate) fn of(folder: &Path) -> Self {
        let mut stored = BTreeMap::new();
        for path in files::stable_under(folder) {
            let file = Stored {
                hash: fingerprint(folder, &path),
                path: real_file(folder, &path),
            };
            stored.insert(files::name_from(folder, &path), file);
        }
        Self {
            files: stored,
            copies: None,
        }
    }

    /// Makes it last while the folder changes. A file is read from `fixture` if it is the same
    /// there, and copied otherwise.
    pub(crate) fn kept(mut self, fixture: Option<&Path>) -> io::Result<Self> {
        for (number, (name, file)) in self.files.iter_mut().enumerate() {
            let original = fixture
                .map(|fixture| fixture.join(name))
                .filter(|original| hash_of_file(original).ok() == file.hash);
            file.path = match (original, &file.path) {
                (None, Some(path)) => {
                    let copies = match &mut self.copies {
                        Some(copies) => copies,
                        none => {
                            none.insert(tempfile::Builder::new().prefix("agent-eval-").tempdir()?)
                        }
                    };
                    let copy = copies.path().join(number.to_string());
                    // One byte past the limit is enough to show that a file is past it.
                    io::copy(
                        &mut File::open(path)?.take(WORKSPACE_FILE_BYTES as u64 + 1),
                        &mut File::create(&copy)?,
                    )?;
                    Some(copy)
                }
                (original, _) => original,
            };
        }
        Ok(self)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    pub(crate) fn hash(&self, name: &str) -> Option<u64> {
        self.files.get(name)?.hash
    }

    pub(crate) fn contents(&self, name: &str) -> Option<Vec<u8>> {
        read_unless_large(self.files.get(name)?.path.as_ref()?)
    }

    /// Told as git tells it: by having no zero byte near its start.
    pub(crate) fn is_large_text(&self, name: &str) -> bool {
        let mut start = Vec::new();
        let file = self
            .files
            .get(name)
            .and_then(|file| File::open(file.path.as_ref()?).ok());
        file.is_some_and(|file| file.take(8000).read_to_end(&mut start).is_ok())
            && !start.contains(&0)
    }
}
