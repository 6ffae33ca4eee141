//! Verdicts on disk: the private cache, and the files that `judge: {replay: FILE}` answers from.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Span};
use crate::files;
use crate::pin::Pin;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub pass: bool,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
struct Cached {
    version: u32,
    key: String,
    /// How many times its run had already seen the same question and transcript.
    seen: u32,
    served: String,
    answer: Answer,
}

/// One judge's cache. Any trouble with it only costs a call, so none is reported.
pub struct Cache {
    root: PathBuf,
    name: String,
    file: Option<File>,
    entries: HashMap<(String, u32), Vec<(String, Answer)>>,
}

impl Cache {
    /// `pin` has no served model yet. Each entry has its own.
    pub fn open(root: &Path, pin: &Pin) -> Self {
        let name = format!("{}.jsonl", pin.id());
        let stored = std::fs::read(root.join(super::STATE).join("cache").join(&name)).unwrap_or_default();
        let mut entries = HashMap::<_, Vec<_>>::new();
        for line in stored.split(|&byte| byte == b'\n') {
            if let Ok(Cached { version: VERSION, key, seen, served, answer }) = serde_json::from_slice(line) {
                entries.entry((key, seen)).or_default().push((served, answer));
            }
        }
        Self { root: root.to_owned(), name, file: None, entries }
    }

    /// The answers to this draw, each with the model that gave it.
    pub fn take(&mut self, key: &str, seen: u32) -> Vec<(String, Answer)> {
        self.entries.remove(&(key.to_owned(), seen)).unwrap_or_default()
    }

    pub fn put(&mut self, key: &str, seen: u32, served: &str, answer: &Answer) {
        if self.file.is_none() {
            self.file = super::state_folder(&self.root, "cache")
                .ok()
                .and_then(|folder| super::append_to(&folder.join(&self.name)).ok());
        }
        let entry = Cached { version: VERSION, key: key.into(), seen, served: served.into(), answer: answer.clone() };
        // The line end goes first, so that a line torn by a crash does not spoil the next.
        let line = format!("\n{}", serde_json::to_string(&entry).unwrap_or_default());
        let _ = self.file.as_mut().map(|file| file.write_all(line.as_bytes()));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub key: String,
    /// For people who read the file. Only `key` is looked up.
    pub question: String,
    #[serde(flatten)]
    pub answer: Answer,
}

/// A real judge's verdicts, kept so that a suite can run without it.
pub struct Recorded {
    pub pin: Pin,
    pub entries: BTreeMap<String, Entry>,
}

impl Recorded {
    pub fn load(path: &Path, name: &str) -> Result<Self, Diagnostic> {
        let help = "record verdicts from a live judge with: agent-eval run --record-verdicts FILE";
        let source = files::read(path, name).map_err(|problem| problem.help(help))?;
        let damaged = |span: &Span, error: serde_json::Error| {
            span.error(format!("this is not a recorded verdict: {error}")).help(help)
        };
        let mut lines = source.lines();
        let (span, first) = lines.next().unwrap_or((source.span(0, 0), ""));
        let mut first: serde_json::Value = serde_json::from_str(first).map_err(|error| damaged(&span, error))?;
        super::check_version(first["version"].as_u64(), VERSION, name)
            .map_err(|problem| if first["version"].is_null() { problem.help(help) } else { problem })?;
        let pin = serde_json::from_value(first["pin"].take()).map_err(|error| damaged(&span, error))?;
        let entry = |(span, line): (Span, &str)| {
            serde_json::from_str(line)
                .map(|entry: Entry| (entry.key.clone(), entry))
                .map_err(|error| damaged(&span, error))
        };
        Ok(Self { pin, entries: lines.map(entry).collect::<Result<_, _>>()? })
    }

    /// Adds to the file if it holds the same judge's verdicts, and refuses to mix in another's.
    pub fn save(mut self, path: &Path) -> Result<(), Diagnostic> {
        if path.metadata().is_ok_and(|file| file.len() > 0) {
            let earlier = Self::load(path, &path.display().to_string())?;
            if let Some(change) = self.pin.change_from(&earlier.pin) {
                return Err(Diagnostic::new(format!("{} holds another judge's verdicts: {change}", path.display()))
                    .help("record into a new file"));
            }
            self.entries.extend(earlier.entries);
        }
        let lines = self.entries.values().map(|entry| serde_json::json!(entry));
        let text: String = std::iter::once(serde_json::json!({"version": VERSION, "pin": self.pin}))
            .chain(lines)
            .map(|line| format!("{line}\n"))
            .collect();
        files::write(path, &text)
    }
}
