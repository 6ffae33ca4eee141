//! The workspaces that `run --keep` left.

use serde::Serialize;

use crate::domain::trial::Trial;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct KeptWorkspace {
    pub case: String,
    pub trial: u32,
    pub folder: String,
}

impl KeptWorkspace {
    pub(crate) fn of(trial: &Trial) -> Option<Self> {
        Some(Self {
            folder: trial.kept_workspace.clone()?,
            case: trial.case.clone(),
            trial: trial.trial,
        })
    }
}
