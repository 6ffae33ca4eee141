//! `baselines/NAME.json`, and the transcripts behind its lines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::journal::Reader;
use super::runs;
use crate::base::diagnostic::{Diagnostic, cannot};
use crate::base::text::suggest;
use crate::domain::trial::{Outcome, Trial};
use crate::io::files::{self, Staged};
use crate::results::baseline::{Baseline, VERSION};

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

    fn transcripts_path(&self) -> PathBuf {
        self.root
            .join(format!("baselines/{}.transcripts.jsonl", self.name))
    }

    pub(crate) fn load(&self) -> Result<Option<Baseline>, Diagnostic> {
        let path = self.root.join(self.shown());
        if !path.exists() {
            return Ok(None);
        }
        let baseline: Baseline = super::parse(&files::read(&path, &self.shown())?, VERSION)?;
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
            let mut staged = Staged::beside(&self.transcripts_path())?;
            staged.write(format!("{{\"version\":{VERSION}}}\n").as_bytes())?;
            self.each_trial(
                baseline,
                &baseline.cases.keys().cloned().collect(),
                |trial| {
                    staged
                        .write(&serde_json::to_vec(&trial).unwrap_or_default())
                        .and_then(|()| staged.write(b"\n"))
                },
            )?;
            staged.commit()?;
        }
        files::write(&self.root.join(self.shown()), &baseline.to_text())
    }

    /// Those of `cases` whose trials are not all at hand.
    pub(crate) fn without_transcripts(
        &self,
        baseline: &Baseline,
        cases: &BTreeSet<String>,
    ) -> Result<Vec<String>, Diagnostic> {
        let mut found = BTreeMap::<String, u32>::new();
        self.each_trial(baseline, cases, |trial| {
            *found.entry(trial.case).or_default() += u32::from(trial.outcome != Outcome::Errored);
            Ok(())
        })?;
        Ok(cases
            .iter()
            .filter(|id| found.get(*id) != baseline.cases.get(*id).map(|line| &line.trials))
            .cloned()
            .collect())
    }

    /// The stored trials behind the lines of `cases`: from their own run if it is still here, and
    /// otherwise from the committed transcripts.
    pub(crate) fn each_trial(
        &self,
        baseline: &Baseline,
        cases: &BTreeSet<String>,
        mut each: impl FnMut(Trial) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let sources: BTreeMap<_, _> = cases
            .iter()
            .filter_map(|id| Some((id, &baseline.cases.get(id)?.run)))
            .collect();
        let (here, gone): (BTreeSet<&String>, BTreeSet<_>) = sources
            .values()
            .partition(|run| runs::exists(&runs::folder(&self.root, run)));
        let mut offer = |trial: Trial| {
            if sources.get(&trial.case) == Some(&&trial.run) {
                each(trial)
            } else {
                Ok(())
            }
        };
        for run in here {
            let mut reader = Reader::open(&runs::folder(&self.root, run))?;
            while let Some(trial) = reader.trial()? {
                offer(trial)?;
            }
        }
        let path = self.transcripts_path();
        if gone.is_empty() || !path.exists() {
            return Ok(());
        }
        let mut values = serde_json::Deserializer::from_reader(
            files::open_text(&path).map_err(cannot("read", &path))?,
        );
        let first: serde_json::Value =
            serde::Deserialize::deserialize(&mut values).map_err(cannot("read", &path))?;
        super::check_version(
            first["version"].as_u64(),
            VERSION,
            &files::name_from(&self.root, &path),
        )?;
        for trial in values.into_iter::<Trial>() {
            Some(trial.map_err(cannot("read", &path))?)
                .filter(|trial| gone.contains(&trial.run))
                .map(&mut offer)
                .transpose()?;
        }
        Ok(())
    }
}
