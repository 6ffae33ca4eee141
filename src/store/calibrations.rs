//! `baselines/calibrations/PIN.json`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::Diagnostic;
use crate::io::files;
use crate::results::calibration::stored::{Stored, VERSION};

pub(crate) const FOLDER: &str = "baselines/calibrations";

fn paths(root: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let folder = root.join(FOLDER);
    let mut paths = if folder.is_dir() {
        files::under(&folder)?
    } else {
        Vec::new()
    };
    paths.retain(|path| files::extension(path) == "json");
    Ok(paths)
}

pub(crate) fn names(root: &Path) -> Result<BTreeSet<String>, Diagnostic> {
    let paths = paths(root)?;
    Ok(paths
        .iter()
        .map(|path| files::name_from(root, path))
        .collect())
}

pub(crate) fn load_all(root: &Path) -> Result<Vec<Stored>, Diagnostic> {
    paths(root)?
        .iter()
        .map(|path| super::parse(&files::read(path, &files::name_from(root, path))?, VERSION))
        .collect()
}

/// Returns the file's name.
pub(crate) fn save(root: &Path, calibration: &Stored) -> Result<String, Diagnostic> {
    let name = format!("{FOLDER}/{}.json", calibration.pin.id());
    files::write(
        &root.join(&name),
        &format!("{:#}\n", serde_json::json!(calibration)),
    )
    .map(|()| name)
}
