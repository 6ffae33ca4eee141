//! One sitting of labelling. Each answer is on disk before the next item is shown.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::file::cell;
use super::sample::Sampled;
use crate::base::diagnostic::{Diagnostic, Result, cannot};
use crate::input::table;
use crate::io::files;
use crate::store;

/// An answer that can be taken back.
struct Given {
    item: usize,
    /// Where the file ended before it.
    length: u64,
}

pub(crate) struct Sitting<'a> {
    path: &'a Path,
    file: File,
    annotator: &'a str,
    /// The items that this annotator had not labelled when the sitting began.
    open: Vec<&'a Sampled>,
    total: usize,
    at: usize,
    given: Vec<Given>,
}

impl<'a> Sitting<'a> {
    pub(crate) fn open(items: &'a [Sampled], path: &'a Path, annotator: &'a str) -> Result<Self> {
        if files::extension(path) != "jsonl" {
            let problem = Diagnostic::new("labels are saved as JSON Lines");
            return Err(problem
                .help("end the name in .jsonl, or write a CSV with --sheet")
                .into());
        }
        let mut file = store::append_to(path).map_err(cannot("write", path))?;
        let source = files::read(path, &path.display().to_string())?;
        let rows = table::json_lines(&source)?;
        let own = rows
            .iter()
            .filter(|row| cell(row, "annotator") == annotator);
        let done: HashSet<_> = own
            .map(|row| (cell(row, "id"), cell(row, "criterion")))
            .collect();
        let open = items
            .iter()
            .filter(|item| !done.contains(&(&item.id, &item.criterion)))
            .collect();
        if !source.text.is_empty() && !source.text.ends_with('\n') {
            file.write_all(b"\n").map_err(cannot("write", path))?;
        }
        Ok(Self {
            path,
            file,
            annotator,
            open,
            total: items.len(),
            at: 0,
            given: Vec::new(),
        })
    }

    pub(crate) fn current(&self) -> Option<&'a Sampled> {
        self.open.get(self.at).copied()
    }

    /// The current item's place among all of them, from 1.
    pub(crate) fn position(&self) -> usize {
        self.total - self.open.len() + self.at + 1
    }

    pub(crate) fn labelled(&self) -> usize {
        self.total - self.open.len() + self.given.len()
    }

    pub(crate) fn answer(&mut self, passes: bool) -> Result<(), Diagnostic> {
        let length = self
            .file
            .metadata()
            .map_err(cannot("write", self.path))?
            .len();
        let mut line = serde_json::json!(self.open[self.at]);
        line["human"] = if passes { "pass" } else { "fail" }.into();
        line["annotator"] = self.annotator.into();
        let written = self.file.write_all(format!("{line}\n").as_bytes());
        written
            .and_then(|()| self.file.sync_data())
            .map_err(cannot("write", self.path))?;
        self.given.push(Given {
            item: self.at,
            length,
        });
        self.at += 1;
        Ok(())
    }

    pub(crate) fn skip(&mut self) {
        self.at += 1;
    }

    pub(crate) fn undo(&mut self) -> Result<(), Diagnostic> {
        if let Some(Given { item, length }) = self.given.pop() {
            self.file
                .set_len(length)
                .map_err(cannot("write", self.path))?;
            self.at = item;
        }
        Ok(())
    }
}
