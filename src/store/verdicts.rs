//! The files of verdicts that `judge: {replay: FILE}` answers from.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Span};
use crate::domain::pin::Pin;
use crate::io::files;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub pass: bool,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct KeptVerdict {
    pub key: String,
    /// For people who read the file. Only `key` is looked up.
    pub question: String,
    #[serde(flatten)]
    pub answer: Answer,
}

/// A real judge's verdicts, kept so that a suite can run without it.
pub(crate) struct Recorded {
    pub pin: Pin,
    pub entries: BTreeMap<String, KeptVerdict>,
}

impl Recorded {
    pub(crate) fn load(path: &Path, name: &str) -> Result<Self, Diagnostic> {
        let help = "record verdicts from a live judge with: agent-eval run --record-verdicts FILE";
        let source = files::read(path, name).map_err(|problem| problem.help(help))?;
        let damaged = |span: &Span, error: serde_json::Error| {
            span.error(format!("this is not a recorded verdict: {error}"))
                .help(help)
        };
        let mut lines = source.lines();
        let (span, first) = lines.next().unwrap_or((source.span(0, 0), ""));
        let mut first: serde_json::Value =
            serde_json::from_str(first).map_err(|error| damaged(&span, error))?;
        super::check_version(first["version"].as_u64(), VERSION, name).map_err(|problem| {
            if first["version"].is_null() {
                problem.help(help)
            } else {
                problem
            }
        })?;
        let pin =
            serde_json::from_value(first["pin"].take()).map_err(|error| damaged(&span, error))?;
        let mut entries = BTreeMap::new();
        for (span, line) in lines {
            let entry: KeptVerdict =
                serde_json::from_str(line).map_err(|error| damaged(&span, error))?;
            entries.insert(entry.key.clone(), entry);
        }
        Ok(Self { pin, entries })
    }

    /// Adds to the file if it holds the same judge's verdicts, and refuses to mix in another's.
    pub(crate) fn save(mut self, path: &Path) -> Result<(), Diagnostic> {
        if path.metadata().is_ok_and(|file| file.len() > 0) {
            let earlier = Self::load(path, &path.display().to_string())?;
            if let Some(change) = self.pin.change_from(&earlier.pin) {
                return Err(Diagnostic::new(format!(
                    "{} holds another judge's verdicts: {change}",
                    path.display()
                ))
                .help("record into a new file"));
            }
            self.entries.extend(earlier.entries);
        }
        let lines = self.entries.values().map(|entry| serde_json::json!(entry));
        let text: String =
            std::iter::once(serde_json::json!({"version": VERSION, "pin": self.pin}))
                .chain(lines)
                .map(|line| format!("{line}\n"))
                .collect();
        files::write(path, &text)
    }
}
