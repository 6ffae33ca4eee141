//! `baselines/NAME.json`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::transcripts::Transcripts;
use crate::base::diagnostic::{Diagnostic, SourceFile, cannot};
use crate::base::text::suggest;
use crate::io::files;
use crate::results::baseline::{Baseline, VERSION, layout};

/// Git's own `union` driver keeps both sides' lines, which is always right for these files.
const ATTRIBUTES: &str = "\
# Where two branches changed the same lines, keep both. Of two lines for one case, the newer counts.
/*.json merge=union
/*.transcripts.jsonl merge=union
";

/// A file as a merge left it, if it reads as a baseline once its commas are mended.
fn merged(text: &str) -> Option<Baseline> {
    let text = layout::with_commas_mended(text);
    let whole: serde_json::Value = serde_json::from_str(&text).ok()?;
    (whole["version"] == VERSION && whole["cases"].is_object()).then_some(())?;
    layout::read(&text).ok()
}

fn parse(source: &Arc<SourceFile>) -> Result<Baseline, Diagnostic> {
    match super::parse::<Baseline>(source, VERSION) {
        Ok(_) => layout::read(&source.text).map_err(|error| super::damaged(source, &error)),
        Err(problem) => merged(&source.text).ok_or(problem),
    }
}

/// One named baseline of a suite, which may not exist yet.
pub(crate) struct BaselineFile {
    root: PathBuf,
    name: String,
}

/// The names of a suite's baselines.
pub(crate) fn names(root: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(root.join("baselines"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| {
            Some(
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".json")?
                    .to_owned(),
            )
        })
        .collect()
}

impl BaselineFile {
    pub(crate) fn new(root: &Path, name: &str) -> Result<Self, Diagnostic> {
        if name.is_empty()
            || name.starts_with('.')
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || "-_.".contains(c))
        {
            return Err(
                Diagnostic::new(format!("`{name}` is not a baseline's name"))
                    .help("use letters, digits, `-`, `_` and `.`, as in `release-2.1`"),
            );
        }
        Ok(Self {
            root: root.to_owned(),
            name: name.to_owned(),
        })
    }

    pub(crate) fn shown(&self) -> String {
        format!("baselines/{}.json", self.name)
    }

    pub(crate) fn transcripts(&self) -> Transcripts<'_> {
        let name = format!("baselines/{}.transcripts.jsonl", self.name);
        Transcripts {
            root: &self.root,
            path: self.root.join(name),
        }
    }

    pub(crate) fn load(&self) -> Result<Option<Baseline>, Diagnostic> {
        let path = self.root.join(self.shown());
        if !path.exists() {
            return Ok(None);
        }
        let baseline = parse(&files::read(&path, &self.shown())?)?;
        match baseline
            .cases
            .iter()
            .find(|(_, line)| line.trials == 0 || line.passed > line.trials)
        {
            Some((id, line)) => Err(Diagnostic::new(format!(
                "{} is damaged: `{id}` has {} passes in {} trials",
                self.shown(),
                line.passed,
                line.trials
            ))
            .help("restore it from git")),
            None => Ok(Some(baseline)),
        }
    }

    pub(crate) fn require(&self) -> Result<Baseline, Diagnostic> {
        self.load()?.ok_or_else(|| {
            let others = names(&self.root);
            let help = if others.is_empty() {
                "record one with: agent-eval baseline record".into()
            } else {
                suggest(&self.name, others.iter().map(String::as_str))
            };
            Diagnostic::new(format!("there is no baseline {}", self.shown())).help(help)
        })
    }

    /// Held from reading a baseline to writing it, so that two recordings do not lose each other's
    /// lines.
    pub(crate) fn lock(&self) -> Result<File, Diagnostic> {
        let path = super::state_folder(&self.root, "")?.join("baselines.lock");
        super::append_to(&path)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(cannot("lock", &path))
    }

    pub(crate) fn save(
        &self,
        baseline: &Baseline,
        with_transcripts: bool,
    ) -> Result<(), Diagnostic> {
        if with_transcripts {
            self.transcripts().save(baseline)?;
        }
        let path = self.root.join(self.shown());
        let earlier = std::fs::read_to_string(&path).unwrap_or_default();
        files::write(&path, &layout::write(baseline, &earlier))?;
        let attributes = path.with_file_name(".gitattributes");
        if attributes.exists() {
            return Ok(());
        }
        files::write(&attributes, ATTRIBUTES)
    }
}
