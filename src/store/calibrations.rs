//! `baselines/calibrations/PIN.json`.

use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::io::files;
use crate::results::calibration::stored::{Stored, VERSION};

const FOLDER: &str = "baselines/calibrations";

pub(crate) fn load_all(root: &Path) -> Result<Vec<Stored>, Diagnostic> {
    let folder = root.join(FOLDER);
    let paths = if folder.is_dir() {
        files::under(&folder)?
    } else {
        Vec::new()
    };
    let stored = paths.iter().filter(|path| files::extension(path) == "json");
    stored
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
