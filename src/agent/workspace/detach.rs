//! Cuts what would lead from a copy back to the folder that it was made from: git's pointers, and
//! the paths that are written into a virtual environment.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use walkdir::WalkDir;

use super::tree;
use crate::io::git::source;

static ACTIVATED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^\s*(?:export )?VIRTUAL_ENV=['"]?(/[^'"\n]+)"#).expect("the pattern is valid")
});

/// `marks` are the places of each `.git` and `pyvenv.cfg`, from the top of either folder.
pub(super) fn detach(from: &Path, to: &Path, marks: &[PathBuf]) -> io::Result<()> {
    for mark in marks {
        let folder = mark.parent().unwrap_or(mark);
        if mark.ends_with(".git") {
            detach_repository(from, to, folder)?;
        } else {
            move_environment(from, to, folder)?;
        }
    }
    Ok(())
}

/// A submodule's pointer may lead to its parent's `.git`, which was copied with it.
fn is_self_contained(git: &Path, top: &Path) -> io::Result<bool> {
    let store = match fs::read_to_string(git) {
        Ok(text) => git.with_file_name(text.trim_start_matches("gitdir:").trim()),
        Err(_) => git.to_owned(),
    };
    let Ok(store) = store.canonicalize() else {
        return Ok(false);
    };
    if !store.starts_with(top.canonicalize()?) || store.join("commondir").exists() {
        return Ok(false);
    }
    // `git worktree` would move or remove the user's folders that are listed there.
    tree::remove(&store.join("worktrees"))?;
    let config = fs::read_to_string(store.join("config")).unwrap_or_default();
    let mut work_trees = config
        .lines()
        .filter_map(|line| line.trim().strip_prefix("worktree = "));
    let own = git.parent().and_then(|folder| folder.canonicalize().ok());
    Ok(work_trees.all(|path| store.join(path).canonicalize().ok() == own))
}

fn detach_repository(from: &Path, to: &Path, folder: &Path) -> io::Result<()> {
    let git = to.join(folder).join(".git");
    if is_self_contained(&git, to)? {
        return Ok(());
    }
    tree::remove(&git)?;
    let original = from.join(folder).canonicalize()?;
    source::give_history(&original, &to.join(folder)).map_err(io::Error::other)
}

/// `text` with each old folder replaced by its new one, where it is a whole path or the start of one.
fn repointed(text: &str, moves: &BTreeMap<String, String>) -> String {
    // Backwards, so that a folder comes before the one that holds it.
    let olds: Vec<_> = moves.keys().rev().map(|old| regex::escape(old)).collect();
    let pattern = format!(r#"(?m)(^|[^\w.-])({})([/\\'"\r]|$)"#, olds.join("|"));
    let Ok(pattern) = Regex::new(&pattern) else {
        return text.to_owned();
    };
    pattern
        .replace_all(text, |found: &Captures| {
            format!("{}{}{}", &found[1], moves[&found[2]], &found[3])
        })
        .into_owned()
}

/// The environment may have been made elsewhere, and copied here with its project.
fn moves(from: &Path, to: &Path, venv: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut moves = vec![(from.canonicalize()?, to.to_owned())];
    let activate = fs::read_to_string(to.join(venv).join("bin/activate")).unwrap_or_default();
    if let Some(found) = ACTIVATED.captures(&activate) {
        let made_at = Path::new(&found[1]);
        let project = made_at.ancestors().nth(venv.components().count());
        let project = project.filter(|path| made_at.ends_with(venv) && path.parent().is_some());
        moves.extend(project.map(|project| (project.to_owned(), to.to_owned())));
        moves.push((made_at.to_owned(), to.join(venv)));
    }
    Ok(moves
        .iter()
        .map(|(old, new)| (old.display().to_string(), new.display().to_string()))
        .collect())
}

/// Scripts, and what an editable install leaves in `site-packages`.
fn may_hold_a_path(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let folder = file.parent().unwrap_or(file);
    folder.ends_with("bin")
        || folder.ends_with("Scripts")
        || (folder.ends_with("site-packages")
            && (name.starts_with('_') || name.ends_with(".pth") || name.ends_with(".egg-link")))
}

fn move_environment(from: &Path, to: &Path, venv: &Path) -> io::Result<()> {
    let moves = moves(from, to, venv)?;
    for entry in WalkDir::new(to.join(venv)).max_depth(4) {
        let entry = entry?;
        if entry.file_type().is_file()
            && may_hold_a_path(entry.path())
            && let Ok(text) = fs::read_to_string(entry.path())
            && moves.keys().any(|old| text.contains(old))
        {
            fs::write(entry.path(), repointed(&text, &moves))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_folder_is_replaced() {
        let moves = [("/p/a".to_owned(), "/new".to_owned())].into();
        for (text, expected) in [
            ("/p/a\n/p/a/src", "/new\n/new/src"),
            ("#!/p/a/.venv/bin/python", "#!/new/.venv/bin/python"),
            ("{'x': '/p/a'}", "{'x': '/new'}"),
            ("/p/ab /q/p/a/src", "/p/ab /q/p/a/src"),
        ] {
            assert_eq!(repointed(text, &moves), expected);
        }
    }
}
