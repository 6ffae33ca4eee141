//! `runs`, `runs prune` and `diff`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use serde_json::json;

use super::args::{Prune, Runs};
use super::{Context, Exit, output};
use crate::diagnostic::{Diagnostic, Result, cannot};
use crate::report::history;
use crate::store::baselines::{self, BaselineFile};
use crate::store::journal::{Journal, Reader};
use crate::store::runs;
use crate::summary::difference::Difference;
use crate::text::count;

pub fn runs(context: &Context, args: Runs) -> Result<Exit> {
    let root = context.location()?.root;
    let ids = runs::list(&root);
    if let Some(Prune::Prune { keep, older_than, dry_run }) = args.prune {
        return prune(&root, &ids[..ids.len().saturating_sub(keep.unwrap_or(0))], older_than.map(Into::into), dry_run);
    }
    output::check_paths([&args.json])?;
    let loaded: Vec<_> = ids[ids.len().saturating_sub(args.last)..]
        .par_iter()
        .map(|run| runs::digest(&runs::folder(&root, run)))
        .collect();
    // One damaged run must not hide the others.
    let digests: Vec<_> = loaded
        .into_iter()
        .filter_map(|digest| digest.map_err(|problem| context.complain(&problem.warning().into())).ok())
        .collect();
    output::deliver(&[(&args.json, &|| Ok(output::json(&json!({"version": 1, "runs": digests}))))], || {
        history::runs(&digests, ids.len())
    })?;
    Ok(Exit::Pass)
}

fn prune(root: &Path, candidates: &[String], older_than: Option<Duration>, dry_run: bool) -> Result<Exit> {
    let mut sources = BTreeSet::new();
    for name in baselines::names(root) {
        // A baseline that cannot be read stops this, since its runs cannot be told from the rest.
        sources.extend(BaselineFile::new(root, &name)?.require()?.cases.into_values().map(|line| line.run));
    }
    let before = |age| SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH).max(SystemTime::UNIX_EPOCH);
    let newest = older_than.map(|age| runs::new_id(&runs::timestamp(before(age))));
    let old = candidates.iter().filter(|run| newest.as_ref().is_none_or(|newest| *run < newest));
    let (kept, doomed): (Vec<_>, Vec<_>) =
        old.partition(|run| sources.contains(*run) || Journal::is_open(&runs::folder(root, run)));
    for folder in doomed.iter().filter(|_| !dry_run).map(|run| runs::folder(root, run)) {
        std::fs::remove_dir_all(&folder).map_err(cannot("delete", &folder))?;
    }
    let spared = if kept.is_empty() {
        String::new()
    } else {
        format!(" Kept {} that a baseline came from or that is still going.", count(kept.len(), "run"))
    };
    output::print(&format!(
        "{} {}.{spared}\n",
        if dry_run { "Would delete" } else { "Deleted" },
        count(doomed.len(), "run")
    ));
    Ok(Exit::Pass)
}

pub fn diff(context: &Context, [first, second]: [&str; 2], json: Option<PathBuf>) -> Result<Exit> {
    output::check_paths([&json])?;
    let folders = [context.find_run(first)?, context.find_run(second)?];
    let load = |folder: &Path| Reader::open(folder)?.fold(drop);
    let (before, after) = rayon::join(|| load(&folders[0]), || load(&folders[1]));
    let difference = Difference::between(&before?, &after?).map_err(|why| {
        Diagnostic::new(format!("cannot compare: {why}"))
            .help("`agent-eval regrade RUN` grades an older run as today's are")
    })?;
    output::deliver(&[(&json, &|| Ok(output::json(&difference)))], || history::difference(&difference))?;
    Ok(Exit::Pass)
}
