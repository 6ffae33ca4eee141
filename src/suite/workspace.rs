//! Reads a workspace, and the `tests` that run in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::loader::{Loader, hash_of_file};
use crate::base::diagnostic::Problems;
use crate::base::hash;
use crate::domain::spec::case::{Case, Repository, Source, Workspace};
use crate::domain::spec::check::{HiddenFiles, Test, Tests};
use crate::input::node::Node;
use crate::io::files;
use crate::io::git::source;
use crate::io::process::words;

const USUAL_TESTS_TIME: Duration = Duration::from_secs(10 * 60);
const FROM_THE_SUITE: &str = "paths are relative to the folder of agent-eval.yaml";
/// These differ from one checkout to the next.
const NO_TESTS: [&str; 4] = [".git", "__pycache__", ".pytest_cache", ".DS_Store"];

impl Loader<'_> {
    pub(crate) fn workspace(&mut self, node: &Node) -> Option<Workspace> {
        let setup = node.get("setup").and_then(|command| self.program(command));
        let teardown = node
            .get("teardown")
            .and_then(|command| self.program(command));
        let scripts = self.sources_in(setup.as_ref().map_or(&[], |setup| &setup.words));
        let source = self.source(node)?;
        let hash = match &source {
            Source::Empty => hash::of(&(node.json(), scripts)),
            Source::Folder(folder) => {
                let contents = self
                    .folders
                    .entry(folder.clone())
                    .or_insert_with(|| hash_of_folder(folder));
                hash::of(&(node.json(), scripts, &*contents))
            }
            // A commit is the same under any name, and from any address.
            Source::Git(repository, _) => {
                let steps = ["setup", "teardown"].map(|key| node.get(key).map(Node::json));
                hash::of(&(steps, scripts, &repository.commit))
            }
        };
        let real_folder = match &source {
            Source::Empty => None,
            Source::Folder(folder) => folder.canonicalize().ok(),
            Source::Git(repository, _) => Path::new(&repository.address).canonicalize().ok(),
        };
        Some(Workspace {
            source,
            real_folder,
            setup,
            teardown,
            injected: None,
            hash,
        })
    }

    fn source(&mut self, node: &Node) -> Option<Source> {
        if let Some(address) = node.get("git") {
            self.one_of(node, ["git", "from"].into_iter(), "keep one of them")?;
            let repository = self.repository(address, node.get("ref"))?;
            return Some(Source::Git(repository, address.span.clone()));
        }
        if let Some(stray) = node.field("ref") {
            return self.refuse(
                stray.span.error("`ref` has no effect without `git`"),
                "name the repository with `git`, in place of `from`",
            );
        }
        let Some(from) = node.get("from").or((!node.is_map()).then_some(node)) else {
            return Some(Source::Empty);
        };
        let folder = self.root.join(from.text()?);
        if !folder.is_dir() {
            return self.refuse(
                from.error(format!("there is no folder {}", from.text()?)),
                FROM_THE_SUITE,
            );
        }
        Some(Source::Folder(folder))
    }

    fn repository(&mut self, address: &Node, reference: Option<&Node>) -> Option<Repository> {
        for node in [address].into_iter().chain(reference) {
            if node.text()?.is_empty() || node.text()?.starts_with('-') {
                return self.refuse(
                    node.error("this is empty, or starts with `-` as an option does"),
                    "give `git` a path or an address, and `ref` a branch, a tag or a commit",
                );
            }
        }
        let name = reference.map_or(Some("HEAD"), Node::text)?;
        let key = [address.text()?.to_owned(), name.to_owned()];
        // Asked once, so that all cases get the same commit and a failure is one message.
        if !self.repositories.contains_key(&key) {
            let found = self.resolve(address, reference.unwrap_or(address), name);
            self.repositories.insert(key.clone(), found);
        }
        self.repositories[&key].clone()
    }

    fn resolve(&mut self, address: &Node, reference: &Node, name: &str) -> Option<Repository> {
        let written = address.text()?;
        let path = self
            .root
            .join(written.strip_prefix("file://").unwrap_or(written));
        let location = if path.exists() {
            path.to_string_lossy().into_owned()
        } else {
            written.to_owned()
        };
        let found = if path.is_dir() {
            source::check_is_repository(&path).map(|()| source::local_commit(&path, name))
        } else if path.exists() || written.contains(':') {
            source::remote_commit(self.root, &location, name)
        } else {
            Err("there is no such folder".into())
        };
        match found {
            Ok(Some(commit)) => Some(Repository {
                address: location,
                commit,
            }),
            Ok(None) => self.refuse(
                reference.error(format!("the repository has no commit `{name}`")),
                "give `ref` a branch, a tag or a full hash; a shallow clone may have to fetch it",
            ),
            Err(why) => self.refuse(
                address.error(format!("cannot read this git repository: {why}")),
                format!("give its address or its top folder; {FROM_THE_SUITE}"),
            ),
        }
    }

    pub(super) fn tests(&mut self, node: &Node) -> Option<Test> {
        let command = if node.is_map() {
            node.get("run")?
        } else {
            node
        };
        let program = self.program(command)?;
        let sources = self.sources_in(&program.words);
        self.files_read
            .extend(sources.into_iter().map(|(_, hash)| hash));
        let hidden = match node.get("files") {
            Some(files) => Some(self.hidden_files(files)?),
            None => None,
        };
        self.files_read
            .extend(hidden.iter().map(|hidden| hidden.hash.clone()));
        let time = node.get("time").and_then(Node::duration);
        Some(Test::Tests(Arc::new(Tests {
            program,
            hidden,
            time: time.unwrap_or(USUAL_TESTS_TIME),
        })))
    }

    fn hidden_files(&mut self, node: &Node) -> Option<Arc<HiddenFiles>> {
        let name = node.text()?;
        if !self.hidden.contains_key(name) {
            match read_hidden(&self.root.join(name)) {
                Ok(hidden) if hidden.names.is_empty() => {
                    return self.refuse(
                        node.error(format!("{name} is not a folder with files in it")),
                        "put the tests in a folder, laid out as they should be in the workspace",
                    );
                }
                Ok(hidden) => self.hidden.insert(name.to_owned(), Arc::new(hidden)),
                Err(error) => {
                    return self.refuse(
                        node.error(format!("cannot read the folder {name}: {error}")),
                        FROM_THE_SUITE,
                    );
                }
            };
        }
        Some(self.hidden[name].clone())
    }
}

fn read_hidden(folder: &Path) -> std::io::Result<HiddenFiles> {
    let folder = folder.canonicalize()?;
    let entries = walkdir::WalkDir::new(&folder)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !NO_TESTS.iter().any(|name| entry.file_name() == *name));
    let mut names = Vec::new();
    let mut hashes = Vec::new();
    for entry in entries {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = files::name_from(&folder, entry.path());
            names.push(PathBuf::from(&name));
            hashes.push((name, hash_of_file(&std::fs::read(entry.path())?)));
        }
    }
    Ok(HiddenFiles {
        folder,
        names,
        hash: hash::of(&hashes),
    })
}

fn hash_of_folder(folder: &Path) -> String {
    let mut contents = Vec::new();
    for path in files::stable_under(folder) {
        let name = files::name_from(folder, &path);
        contents.push((name, hash_of_file(&std::fs::read(path).unwrap_or_default())));
    }
    hash::of(&contents)
}

/// Whether a case's `tests` and scripts can work in its workspace.
pub(super) fn check_fit(case: &Case, root: &Path, problems: &mut Problems) {
    let Some(workspace) = &case.workspace else {
        return;
    };
    for (turn, check) in case.all_checks() {
        for test in check.test.leaves() {
            match test {
                Test::Tests(_) if turn.is_some() => problems.push(
                    check
                        .span
                        .error("`tests` run once the last turn has ended")
                        .help("move this to the case's own `checks`"),
                ),
                Test::Tests(tests) if covers(tests, workspace) => problems.push(
                    check
                        .span
                        .error("`files` holds the whole of the workspace's source")
                        .help("give the hidden tests a folder of their own"),
                ),
                Test::Script(program) => {
                    let Some(name) = suites_code(&program.words, root, &workspace.source) else {
                        continue;
                    };
                    let problem = program.span.error(format!(
                        "{name} here is the workspace's file, and not the suite's"
                    ));
                    let help = "to run the suite's tests there, use `tests` with `files`";
                    problems.push(problem.help(help).warning());
                }
                _ => {}
            }
        }
    }
}

fn covers(tests: &Tests, workspace: &Workspace) -> bool {
    tests
        .hidden
        .as_ref()
        .zip(workspace.real_folder.as_ref())
        .is_some_and(|(hidden, source)| source.starts_with(&hidden.folder))
}

/// An argument that looks meant as the suite's code, which an agent could supply in its place.
fn suites_code<'w>(all: &'w [String], root: &Path, source: &Source) -> Option<&'w String> {
    let scripts = words::scripts(all);
    let arguments = all.iter().enumerate().skip(1);
    arguments
        .filter(|(at, word)| !scripts.contains(at) && words::has_script_extension(word))
        .map(|(_, word)| word)
        .filter(|word| Path::new(word).is_relative())
        .find(|word| root.join(word).is_file() && !may_have(source, word))
}

pub(super) fn may_have(source: &Source, path: &str) -> bool {
    match source {
        Source::Empty => false,
        Source::Folder(folder) => folder.join(path).is_file(),
        // It is not fetched until a run needs it.
        Source::Git(..) => true,
    }
}
