//! The suite as it was where this branch left another, wherever it was kept then.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Problems, Result};
use crate::domain::spec::Suite;
use crate::io::files;
use crate::io::git::base::MergeBase;
use crate::results::baseline::review::Rules;
use crate::store::baselines::BaselineFile;
use crate::store::calibrations;
use crate::suite::{CONFIG_NAMES, Environment, Location};

/// A config file at the merge base. The folder is from the repository's top, and is empty or ends
/// in `/`.
struct Place<'a> {
    folder: &'a str,
    file: &'a str,
}

impl<'a> Place<'a> {
    fn of(path: &'a str) -> Self {
        let (folder, file) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        Self { folder, file }
    }
}

pub(super) struct Earlier<'a> {
    pub suite: &'a Suite,
    pub reference: &'a str,
    pub baseline_name: &'a str,
    pub environment: &'a Environment,
}

impl Earlier<'_> {
    /// None if the suite is new since.
    pub(super) fn rules(&self) -> Result<Option<Rules>> {
        let config = &self.suite.config;
        let base = MergeBase::find(&config.root, self.reference)?;
        let here = base.files_in(&base.folder)?;
        let mut names = [config.file.as_str()].into_iter().chain(CONFIG_NAMES);
        if let Some(file) = names.find(|name| here.iter().any(|file| file == name)) {
            let folder = &base.folder;
            return self.read(&base, &Place { folder, file }).map(Some);
        }
        let all = base.all_files()?;
        let mut best = None;
        let mut most_shared = 0;
        for place in self.configs_gone(&base, &all) {
            let rules = self.read(&base, &place)?;
            let shared = self.cases_shared_with(&rules);
            if shared > most_shared {
                most_shared = shared;
                best = Some(rules);
            }
        }
        Ok(best)
    }

    /// The YAML files beside a `cases` folder that the working tree no longer has. A folder's
    /// other YAML files count only if it had none with a config's name.
    fn configs_gone<'p>(&self, base: &MergeBase, all: &'p [String]) -> Vec<Place<'p>> {
        let mut suites = BTreeSet::new();
        for path in all {
            suites.extend(path.match_indices("cases/").map(|(at, _)| &path[..at]));
        }
        let (named, others): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(|path| ["yaml", "yml"].contains(&files::extension(Path::new(path)).as_str()))
            .map(|path| Place::of(path))
            .filter(|place| suites.contains(place.folder))
            .partition(|place| {
                place.file == self.suite.config.file || CONFIG_NAMES.contains(&place.file)
            });
        let settled: BTreeSet<_> = named.iter().map(|place| place.folder).collect();
        let others = others
            .into_iter()
            .filter(|place| !settled.contains(place.folder));
        named
            .into_iter()
            .chain(others)
            .filter(|place| !base.top.join(place.folder).join(place.file).exists())
            .collect()
    }

    fn cases_shared_with(&self, rules: &Rules) -> usize {
        let lines = rules.baseline.iter().flat_map(|old| old.cases.values());
        let inputs: BTreeSet<_> = lines.map(|line| &line.input).collect();
        let cases = self.suite.cases.iter();
        cases
            .filter(|case| rules.cases.contains_key(&case.id) || inputs.contains(&case.input_hash))
            .count()
    }

    fn at_reference(&self, problem: Diagnostic) -> Diagnostic {
        Diagnostic {
            message: format!("at {}: {}", self.reference, problem.message),
            ..problem
        }
    }

    fn read(&self, base: &MergeBase, place: &Place) -> Result<Rules> {
        let baseline = BaselineFile::new(Path::new(""), self.baseline_name)?.shown();
        let paths = [place.file, "cases", &baseline, calibrations::FOLDER];
        let checkout = base.check_out(place.folder, &paths)?;
        let there = Location {
            root: checkout.path().to_owned(),
            file: place.file.to_owned(),
        };
        let mut rules = there.rules(self.environment).map_err(|problems| {
            let all = problems.0.into_iter();
            Problems(all.map(|problem| self.at_reference(problem)).collect())
        })?;
        rules.baseline = BaselineFile::new(&there.root, self.baseline_name)?
            .load()
            .map_err(|problem| self.at_reference(problem))?;
        rules.calibrations = calibrations::names(&there.root)?;
        Ok(rules)
    }
}
