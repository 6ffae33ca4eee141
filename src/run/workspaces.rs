//! What a run's workspaces are made from, fetched and checked before the first trial.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::installs::Installs;
use super::test_command;
use crate::agent::workspace::{Origin, WorkingCopy, discard};
use crate::base::diagnostic::{Diagnostic, Problems, Result};
use crate::domain::spec::Suite;
use crate::domain::spec::agent::Program;
use crate::domain::spec::case::{Case, Repository, Source, Workspace};
use crate::domain::trial::{Outcome, Trial};
use crate::io::git::source;
use crate::io::process::{self, Launch};

pub(crate) struct Workspaces {
    /// Each commit, checked out once.
    checkouts: HashMap<Repository, tempfile::TempDir>,
    /// The hidden tests of the whole suite, since one case's may give away another's.
    hidden: BTreeSet<PathBuf>,
    pub(super) installs: Installs,
    /// Setups and teardowns.
    steps: HashMap<Vec<String>, Launch>,
    /// The folders that this process has kept. None without `--keep`.
    kept: Option<Mutex<HashSet<PathBuf>>>,
}

impl Workspaces {
    fn unfetched(suite: &Suite, keep: bool) -> Self {
        let tests = suite.cases.iter().flat_map(|case| case.test_commands());
        Self {
            checkouts: HashMap::new(),
            hidden: tests
                .filter_map(|tests| Some(tests.hidden.as_ref()?.folder.clone()))
                .collect(),
            installs: Installs::default(),
            steps: HashMap::new(),
            kept: keep.then(Mutex::default),
        }
    }

    /// Looks for the programs, and fetches and runs nothing.
    pub(crate) fn check(suite: &Suite) -> Result<()> {
        Self::unfetched(suite, false).find_programs(&suite.config.root, &suite.cases)
    }

    pub(crate) async fn prepare(suite: &Suite, cases: &[Arc<Case>], keep: bool) -> Result<Self> {
        let root = &suite.config.root;
        let mut workspaces = Self::unfetched(suite, keep);
        for spec in cases.iter().filter_map(|case| case.workspace.as_ref()) {
            workspaces.fetch(spec)?;
        }
        workspaces.find_programs(root, cases)?;
        test_command::check_modules(root, cases).await?;
        workspaces.installs = Installs::find(root, cases).await;
        Ok(workspaces)
    }

    fn fetch(&mut self, spec: &Workspace) -> Result<(), Diagnostic> {
        let Source::Git(repository, span) = &spec.source else {
            return Ok(());
        };
        if self.checkouts.contains_key(repository) {
            return Ok(());
        }
        let hidden: Vec<_> = self
            .hidden
            .iter()
            .filter_map(|path| path.strip_prefix(spec.real_folder.as_ref()?).ok())
            .filter(|path| !path.as_os_str().is_empty())
            .map(Path::to_owned)
            .collect();
        let failed = |why: String| {
            span.error(format!("cannot fetch {}: {why}", repository.commit))
                .help("check that `git fetch` can get that commit from there")
        };
        let folder = tempfile::Builder::new()
            .prefix("agent-eval-")
            .tempdir()
            .map_err(|error| failed(error.to_string()))?;
        source::check_out(repository, &hidden, folder.path()).map_err(failed)?;
        self.checkouts.insert(repository.clone(), folder);
        Ok(())
    }

    /// Where the files of `source` are. None if it has none, or has not been fetched.
    fn folder_of<'a>(&'a self, source: &'a Source) -> Option<&'a Path> {
        match source {
            Source::Empty => None,
            Source::Folder(folder) => Some(folder),
            Source::Git(repository, _) => Some(self.checkouts.get(repository)?.path()),
        }
    }

    fn find_programs(&mut self, root: &Path, cases: &[Arc<Case>]) -> Result<()> {
        let mut problems = Problems::default();
        let mut found = HashMap::new();
        for case in cases {
            let Some(spec) = &case.workspace else {
                continue;
            };
            let folder = self.folder_of(&spec.source);
            let is_unfetched = matches!(spec.source, Source::Git(..)) && folder.is_none();
            for program in spec.setup.iter().chain(&spec.teardown) {
                if !found.contains_key(&program.words) {
                    let launch = problems.keep(Launch::of_step(program, root));
                    found.extend(launch.map(|launch| (program.words.clone(), launch)));
                }
            }
            // A teardown's script may be one that the setup makes.
            let first = spec.setup.as_ref().or(spec.teardown.as_ref());
            if let Some(program) = first.filter(|_| !is_unfetched) {
                problems.keep(process::require_scripts(program, |name| {
                    let mut folders = folder.into_iter().chain([root]);
                    folders.any(|folder| process::has_script(folder, name))
                }));
            }
            let may_gain_files = is_unfetched || spec.setup.is_some();
            for tests in case.test_commands() {
                problems.keep(test_command::check_runner(
                    tests,
                    root,
                    folder,
                    may_gain_files,
                ));
            }
        }
        self.steps = found;
        problems.tidied().or(())
    }

    pub(crate) fn step(&self, program: Option<&Program>) -> Option<&Launch> {
        self.steps.get(&program?.words)
    }

    pub(crate) fn origin(&self, spec: &Workspace) -> Origin {
        let Some(folder) = self.folder_of(&spec.source).map(Path::to_owned) else {
            return Origin::Empty;
        };
        if matches!(spec.source, Source::Git(..)) {
            return Origin::Checkout(folder);
        }
        // One case's hidden tests may be another's whole workspace.
        let real = spec.real_folder.clone().unwrap_or_default();
        let hidden = self.hidden.iter().filter(|path| !real.starts_with(path));
        Origin::Fixture {
            folder,
            hidden: hidden.cloned().collect(),
        }
    }

    /// Removes the workspace, unless it is to be kept. `may_fail` is false once the trial is known
    /// to have passed.
    pub(crate) async fn close(&self, copy: WorkingCopy, may_fail: bool) -> Option<String> {
        let folder = copy.into_path();
        match &self.kept {
            Some(kept) if may_fail => {
                let name = folder.display().to_string();
                kept.lock().ok()?.insert(folder);
                Some(name)
            }
            _ => {
                discard(folder).await;
                None
            }
        }
    }

    /// Removes a workspace that was kept only in case the judge failed the trial.
    pub(crate) async fn release_if_passed(&self, trial: &mut Trial) {
        if trial.outcome != Outcome::Passed {
            return;
        }
        let Some(folder) = trial.kept_workspace.take().map(PathBuf::from) else {
            return;
        };
        // A resumed trial's path comes from a file, which must not be able to name what is removed.
        let is_ours = self
            .kept
            .as_ref()
            .is_some_and(|kept| kept.lock().is_ok_and(|mut kept| kept.remove(&folder)));
        if is_ours {
            discard(folder).await;
        }
    }
}
