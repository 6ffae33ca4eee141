//! The files that tell a test runner what to run. Hidden tests get them as they were before the
//! agent started.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{snapshot, tree};
use crate::io::files;

static STEERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x)^( (conftest|pytest|sitecustomize|usercustomize)\.py | \.?pytest\.(ini|toml)
        | (jest\.config|vitest\.(config|workspace)|\.mocharc)\.\w+
        | pyproject\.toml | setup\.cfg | tox\.ini | package\.json )$",
    )
    .expect("the pattern is valid")
});
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*\[+\s*[\w][\w\s."':-]*\]+\s*([#;].*)?$"#).expect("the pattern is valid")
});
/// The runner's parts of `package.json`, by the object that holds each.
const PACKAGE_KEYS: [(&str, &str); 4] = [
    ("", "jest"),
    ("", "mocha"),
    ("/scripts", "test"),
    ("/scripts", "pretest"),
];

#[derive(Default)]
pub(super) struct Steering(BTreeMap<PathBuf, Vec<u8>>);

impl Steering {
    pub(super) fn of(folder: &Path) -> Self {
        let mut found = BTreeMap::new();
        for path in files::stable_under(folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if STEERS.is_match(&name)
                && let Ok(place) = path.strip_prefix(folder)
                && !place.iter().any(|part| part == "site-packages")
            {
                let bytes = snapshot::contents(folder, &path).unwrap_or_default();
                found.insert(place.to_owned(), bytes);
            }
        }
        Self(found)
    }

    /// Gives the names of the files in `folder` that had to be changed.
    pub(super) fn put_back(&self, folder: &Path) -> io::Result<Vec<String>> {
        let left = Self::of(folder);
        let mut changed = Vec::new();
        for name in self.0.keys().chain(left.0.keys()).collect::<BTreeSet<_>>() {
            let now = left.0.get(name).map(Vec::as_slice);
            let wanted = as_before(name, self.0.get(name).map(Vec::as_slice), now);
            if wanted.as_deref() != now {
                let target = tree::make_way(folder, name)?;
                wanted.map_or(Ok(()), |bytes| fs::write(target, bytes))?;
                changed.push(name.display().to_string());
            }
        }
        Ok(changed)
    }
}

/// What a file must hold. Of one that has other jobs too, only the runner's part goes back.
fn as_before(name: &Path, before: Option<&[u8]>, now: Option<&[u8]>) -> Option<Vec<u8>> {
    let old = String::from_utf8_lossy(before.unwrap_or_default());
    let mended = match (name.file_name()?.to_str()?, now) {
        ("package.json", Some(now)) => with_old_keys(&old, &String::from_utf8_lossy(now)),
        ("pyproject.toml" | "setup.cfg" | "tox.ini", Some(now)) => {
            with_old_sections(&old, &String::from_utf8_lossy(now))
        }
        ("package.json", None) => None,
        ("pyproject.toml" | "setup.cfg" | "tox.ini", None) if sections(&old).pytests.is_empty() => {
            None
        }
        _ => return before.map(Vec::from),
    };
    mended.map(String::into_bytes).or(now.map(Vec::from))
}

#[derive(Default)]
struct Sections<'a> {
    pytests: Vec<&'a str>,
    others: Vec<&'a str>,
}

fn sections(text: &str) -> Sections<'_> {
    let mut sections = Sections::default();
    let mut is_pytests = false;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if HEADING.is_match(line) {
            let mut words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
            is_pytests = words.find(|word| !["", "tool"].contains(word)) == Some("pytest");
        }
        if is_pytests || line.contains("ini_options") {
            sections.pytests.push(line);
        } else {
            sections.others.push(line);
        }
    }
    sections
}

/// None if pytest's sections are as they were.
fn with_old_sections(old: &str, now: &str) -> Option<String> {
    let (old, now) = (sections(old), sections(now));
    (old.pytests != now.pytests).then(|| [now.others, old.pytests].concat().join("\n") + "\n")
}

/// None if the runner's keys are as they were. A new package has no earlier way to run its tests.
fn with_old_keys(old: &str, now: &str) -> Option<String> {
    let now: Value = serde_json::from_str(now).ok()?;
    let old: Value = serde_json::from_str(old).ok()?;
    let mut mended = now.clone();
    for (holder, key) in PACKAGE_KEYS {
        if let Some(fields) = mended.pointer_mut(holder).and_then(Value::as_object_mut) {
            match old.pointer(holder).and_then(|holder| holder.get(key)) {
                Some(value) => fields.insert(key.into(), value.clone()),
                None => fields.remove(key),
            };
        }
    }
    (mended != now).then(|| mended.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runners_part_of_a_shared_file_goes_back() {
        for (name, before, now, expected) in [
            (
                "pyproject.toml",
                "[project]\n[tool.pytest.ini_options]\na=1\n",
                "[tool.pytest.ini_options]\na=1\naddopts='-k x'\n[project]\nb=['pytest']\n",
                "[project]\nb=['pytest']\n[tool.pytest.ini_options]\na=1\n",
            ),
            ("setup.cfg", "", "[a]\n\nb=pytest", "[a]\n\nb=pytest"),
            ("setup.cfg", "", "[a]\n[tool:pytest]\nb=1", "[a]\n"),
            (
                "package.json",
                r#"{"scripts":{"test":"jest"}}"#,
                r#"{"scripts":{"test":"true"},"type":"module","jest":{}}"#,
                r#"{"scripts":{"test":"jest"},"type":"module"}"#,
            ),
            ("a/conftest.py", "old", "new", "old"),
        ] {
            let wanted = as_before(name.as_ref(), Some(before.as_bytes()), Some(now.as_bytes()));
            assert_eq!(String::from_utf8(wanted.unwrap()).unwrap(), expected);
        }
    }
}
