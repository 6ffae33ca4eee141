//! The project that a folder lies in, and its own Python.

use std::path::{Path, PathBuf};

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];
const INTERPRETERS: [&str; 3] = ["bin/python", "bin/python3", "Scripts/python.exe"];
const TOP_FILES: [&str; 5] = ["pyproject.toml", "setup.py", ".venv", "venv", ".git"];

/// `start` and the folders above it, up to the repository's top. Those that many projects share,
/// such as the home folder, belong to none.
fn folders(start: &Path) -> Vec<&Path> {
    let shared = [std::env::home_dir(), Some(std::env::temp_dir())];
    let mut found = vec![start];
    for folder in start.ancestors() {
        let Some(above) = folder.parent() else { break };
        if folder.join(".git").exists() || shared.iter().flatten().any(|own| own.starts_with(above))
        {
            break;
        }
        found.push(above);
    }
    found
}

/// The nearest folder that looks like the top of a project, or else `start`.
pub(crate) fn top(start: &Path) -> &Path {
    folders(start)
        .into_iter()
        .find(|folder| TOP_FILES.iter().any(|name| folder.join(name).exists()))
        .unwrap_or(start)
}

/// The interpreter of the nearest virtual environment. Its folder holds the environment's other
/// programs. A link that leads nowhere counts, so that a broken environment is reported and not
/// passed over.
pub(crate) fn virtual_python(start: &Path) -> Option<PathBuf> {
    folders(start)
        .into_iter()
        .flat_map(|folder| ENVIRONMENTS.map(|name| folder.join(name)))
        .flat_map(|environment| INTERPRETERS.map(|name| environment.join(name)))
        .find(|python| python.symlink_metadata().is_ok())
}

/// The command that runs the project's own Python, if it has one.
pub(crate) fn python(start: &Path) -> Option<Vec<String>> {
    let python = virtual_python(start);
    let locked = folders(start)
        .into_iter()
        .find(|folder| folder.join("uv.lock").is_file());
    // An environment further up is some other project's.
    let unbuilt =
        locked.filter(|folder| !python.as_ref().is_some_and(|own| own.starts_with(folder)));
    if let Some(folder) = unbuilt
        && which::which("uv").is_ok()
    {
        let words = [
            "uv",
            "run",
            "--frozen",
            "--project",
            folder.to_str()?,
            "python",
        ];
        return Some(words.map(String::from).into());
    }
    Some(vec![python?.to_str()?.to_owned()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_environment_inside_the_repository_is_found() {
        let table: [(&[&str], _); 5] = [
            (
                &["app/evals/.venv/bin/python", "app/.venv/bin/python"],
                Some(0),
            ),
            (&["app/venv/bin/python", "app/.git"], Some(0)),
            (&["app/.venv/Scripts/python.exe"], Some(0)),
            (&[".venv/bin/python", "app/.git"], None),
            (&["app/venv/notes.txt"], None),
        ];
        for (files, expected) in table {
            let top = tempfile::tempdir().unwrap();
            for file in files {
                let path = top.path().join(file);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, "").unwrap();
            }
            assert_eq!(
                virtual_python(&top.path().join("app/evals")),
                expected.map(|at: usize| top.path().join(files[at])),
                "{files:?}"
            );
        }
    }
}
