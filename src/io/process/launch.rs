//! Finds a command's program, and settles which folder each of its words refers to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::words;
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::agent::Program;

/// A program that was found, ready to start many times.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub(super) program: PathBuf,
    arguments: Vec<OsString>,
    pub(super) root: PathBuf,
    /// The arguments that name the suite's files, whatever a workspace holds.
    suites_own: Vec<usize>,
    /// Whether any other argument may name a file of the suite that the workspace lacks.
    borrows_files: bool,
    pub environment: Vec<(String, String)>,
}

/// `folder` is where a name with a path in it starts from.
pub(crate) fn find_program(program: &Program, folder: &Path) -> Result<PathBuf, Diagnostic> {
    let name = &program.words[0];
    let found = match name.as_str() {
        // The example's agent is part of this binary, which need not be on the PATH.
        "agent-eval" => std::env::current_exe().ok(),
        _ => which::which_in(name, std::env::var_os("PATH"), folder).ok(),
    };
    found.ok_or_else(|| {
        let help = if folder.join(name).is_file() {
            format!(
                "name its interpreter before it, or make it executable and write ./{}",
                name.trim_start_matches("./")
            )
        } else {
            "install it, or give its path from the folder of agent-eval.yaml".into()
        };
        program
            .span
            .error(format!("cannot find a program `{name}` to run"))
            .help(help)
    })
}

/// Node adds `.js` to a name, and a shell also looks on the PATH.
pub(crate) fn has_script(folder: &Path, name: &str) -> bool {
    folder.join(name).exists()
        || folder.join(format!("{name}.js")).exists()
        || (!words::is_path(name) && which::which(name).is_ok())
}

/// Refuses a command whose script is missing.
pub(crate) fn require_scripts(
    program: &Program,
    exists: impl Fn(&str) -> bool,
) -> Result<(), Diagnostic> {
    let missing = words::scripts(&program.words)
        .into_iter()
        .map(|at| &program.words[at])
        // What a template or an address names is not known here.
        .filter(|name| !["{{", "${", "://"].iter().any(|sign| name.contains(sign)))
        .find(|name| !exists(name));
    match missing {
        None => Ok(()),
        Some(name) => Err(program
            .span
            .error(format!("there is no file {name} to run"))
            .help("paths are relative to the folder of agent-eval.yaml")),
    }
}

impl Launch {
    fn new(found: PathBuf, program: &Program, root: &Path) -> Self {
        Self {
            program: found,
            arguments: program.words[1..].iter().map(Into::into).collect(),
            root: root.to_owned(),
            suites_own: Vec::new(),
            borrows_files: false,
            environment: vec![("AGENT_EVAL".into(), "1".into())],
        }
    }

    fn with_suites_scripts(mut self, program: &Program, is_suites: impl Fn(&str) -> bool) -> Self {
        self.suites_own = words::scripts(&program.words)
            .into_iter()
            .filter(|&at| is_suites(&program.words[at]))
            .map(|at| at - 1)
            .collect();
        self
    }

    /// An agent's command. It is written from the suite's folder, so its files are found from a
    /// workspace too.
    pub(crate) fn find(program: &Program, root: &Path) -> Result<Self, Diagnostic> {
        let found = find_program(program, root)?;
        Ok(Self {
            borrows_files: true,
            ..Self::new(found, program, root)
        })
    }

    /// A `script` check. The code is the suite's, and every other word is the workspace's.
    pub(crate) fn of_script(program: &Program, root: &Path) -> Result<Self, Diagnostic> {
        let found = find_program(program, root)?;
        require_scripts(program, |name| has_script(root, name)).map_err(|problem| {
            problem.help(
                "a script's path starts from the folder of agent-eval.yaml; \
                 to run a file of the workspace, use `tests`",
            )
        })?;
        Ok(
            Self::new(found, program, root).with_suites_scripts(program, |name| {
                root.join(name).exists() || root.join(format!("{name}.js")).exists()
            }),
        )
    }

    /// A setup or a teardown. It may run the workspace's own script, and read the suite's files.
    pub(crate) fn of_step(program: &Program, root: &Path) -> Result<Self, Diagnostic> {
        let launch = Self {
            borrows_files: true,
            ..Self::new(find_program(program, root)?, program, root)
        };
        Ok(launch.with_suites_scripts(program, |name| root.join(name).is_file()))
    }

    /// A `tests` check in `folder`. Its code is the workspace's, but for what `is_suites` names.
    pub(crate) fn of_tests(
        program: &Program,
        root: &Path,
        folder: &Path,
        is_suites: impl Fn(&str) -> bool,
    ) -> Result<Self, Diagnostic> {
        let name = &program.words[0];
        let found = if words::is_path(name) && !is_suites(name) {
            folder.join(name)
        } else {
            find_program(program, root)?
        };
        Ok(Self::new(found, program, root).with_suites_scripts(program, is_suites))
    }

    pub(crate) fn with_arguments(
        mut self,
        more: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        self.arguments.extend(more.into_iter().map(Into::into));
        self
    }

    pub(crate) fn with_variables(mut self, more: &[(String, String)]) -> Self {
        self.environment.extend_from_slice(more);
        self
    }

    pub(crate) fn is_inside(&self, folder: &Path) -> bool {
        self.program.starts_with(folder)
    }

    /// The arguments for a process that starts in `folder`, or else in the suite's.
    pub(super) fn arguments_in(&self, folder: Option<&Path>) -> Vec<OsString> {
        let mut arguments = self.arguments.clone();
        let Some(folder) = folder else {
            return arguments;
        };
        for (at, word) in arguments.iter_mut().enumerate() {
            let in_suite = self.root.join(&word);
            let is_borrowed =
                self.borrows_files && in_suite.is_file() && !folder.join(&word).exists();
            if is_borrowed || self.suites_own.contains(&at) {
                *word = in_suite.into();
            }
        }
        arguments
    }
}
