//! One judge's verdicts from earlier runs. Any trouble with the cache only costs a call, so none is
//! reported.

use std::borrow::Cow;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::verdicts::Answer;
use crate::base::hash;
use crate::base::limits::CACHE_BYTES;
use crate::domain::pin::Pin;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Cached {
    version: u32,
    key: String,
    /// How many times its run had already seen the same question and transcript.
    seen: u32,
    served: String,
    answer: Answer,
}

/// The part of a line that it is looked up by.
#[derive(Deserialize)]
struct Draw<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
    seen: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    draw: u64,
    start: u64,
}

pub(crate) struct Cache {
    root: PathBuf,
    name: String,
    reader: Option<File>,
    writer: Option<File>,
    /// Sorted. The verdicts themselves stay on disk.
    places: Vec<Place>,
}

fn draw(key: &str, seen: u32) -> u64 {
    let mut hasher = DefaultHasher::new();
    (key, seen).hash(&mut hasher);
    hasher.finish()
}

/// Keeps the newer half of a file that has outgrown its limit.
fn trim(path: &Path) -> io::Result<()> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() > CACHE_BYTES as u64 {
        let mut newer = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.seek(SeekFrom::End(-(CACHE_BYTES as i64 / 2)))?;
        io::copy(&mut file, &mut newer)?;
        newer.persist(path)?;
    }
    Ok(())
}

fn index(file: &File) -> Vec<Place> {
    let mut places = Vec::new();
    let mut start = 0;
    for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
        if let Ok(Draw { key, seen }) = serde_json::from_slice(&line) {
            places.push(Place {
                draw: draw(&key, seen),
                start,
            });
        }
        start += line.len() as u64 + 1;
    }
    places.sort_unstable();
    places
}

impl Cache {
    /// `pin` has no served model yet. Each entry has its own. Two servers may give one name to
    /// different models, as a stub does, so each `url` has a cache of its own.
    pub(crate) fn open(root: &Path, pin: &Pin, url: &str) -> Self {
        let name = format!("{}.jsonl", hash::of(&(pin, url)));
        let path = root.join(super::STATE).join("cache").join(&name);
        let reader = trim(&path).and_then(|()| File::open(&path)).ok();
        Self {
            root: root.to_owned(),
            name,
            places: reader.as_ref().map(index).unwrap_or_default(),
            reader,
            writer: None,
        }
    }

    fn read(&self, place: &Place) -> Option<Cached> {
        let mut reader = BufReader::with_capacity(1024, self.reader.as_ref()?);
        let mut line = Vec::new();
        reader
            .seek(SeekFrom::Start(place.start))
            .and_then(|_| reader.read_until(b'\n', &mut line))
            .ok()?;
        serde_json::from_slice(&line).ok()
    }

    /// The answers to this draw, each with the model that gave it.
    pub(crate) fn get(&self, key: &str, seen: u32) -> Vec<(String, Answer)> {
        let wanted = draw(key, seen);
        let places = self.places[self.places.partition_point(|place| place.draw < wanted)..].iter();
        let found = places
            .take_while(|place| place.draw == wanted)
            .filter_map(|place| self.read(place));
        let is_it =
            |cached: &Cached| cached.version == VERSION && cached.key == key && cached.seen == seen;
        found
            .filter(is_it)
            .map(|cached| (cached.served, cached.answer))
            .collect()
    }

    pub(crate) fn put(&mut self, key: &str, seen: u32, served: &str, answer: &Answer) {
        if self.writer.is_none() {
            let folder = super::state_folder(&self.root, "cache").ok();
            self.writer = folder.and_then(|folder| super::append_to(&folder.join(&self.name)).ok());
        }
        let entry = Cached {
            version: VERSION,
            key: key.into(),
            seen,
            served: served.into(),
            answer: answer.clone(),
        };
        // The line end goes first, so that a line torn by a crash does not spoil the next.
        let line = format!("\n{}", serde_json::to_string(&entry).unwrap_or_default());
        let _ = self
            .writer
            .as_mut()
            .map(|file| file.write_all(line.as_bytes()));
    }
}
