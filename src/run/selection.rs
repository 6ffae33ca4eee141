//! Which cases a command is about.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use globset::GlobMatcher;

use crate::base::diagnostic::Diagnostic;
use crate::base::text::{list, suggest};
use crate::domain::spec::Suite;
use crate::domain::spec::case::Case;
use crate::results::event::Options;
use crate::store::runs;

pub(crate) struct Pattern<'a> {
    text: &'a str,
    /// None for text that is no valid glob, and so can only be an id.
    glob: Option<GlobMatcher>,
}

impl<'a> Pattern<'a> {
    pub(crate) fn all(texts: &'a [String]) -> Vec<Self> {
        texts
            .iter()
            .map(|text| Self {
                text,
                glob: globset::Glob::new(text)
                    .ok()
                    .map(|glob| glob.compile_matcher()),
            })
            .collect()
    }

    /// The id of a case with `inject` also stands for the cases made from it.
    pub(crate) fn matches(&self, id: &str) -> bool {
        id.strip_prefix(self.text)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            || self.glob.as_ref().is_some_and(|glob| glob.is_match(id))
    }
}

fn has_tag(case: &Case, tag: &str) -> bool {
    case.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))
}

/// The cases that failed a trial in the run at `folder`.
pub(crate) fn failed_in(folder: &Path) -> Result<BTreeSet<String>, Diagnostic> {
    let mut digest = runs::digest(folder)?;
    digest.cases.retain(|_, [_, failed]| *failed > 0);
    if digest.cases.is_empty() {
        let problem = format!("no case failed a trial in the latest run, {}", digest.run);
        return Err(Diagnostic::new(problem).help("leave out --failed"));
    }
    Ok(digest.cases.into_keys().collect())
}

/// The cases that match any glob, have any tag, and have none to skip. Each glob and tag must match
/// something, so that a typo cannot change a run unseen; `also_known` are further ids that a glob
/// may name.
pub(crate) fn select(
    suite: &Suite,
    options: &Options,
    also_known: &[String],
) -> Result<Vec<Arc<Case>>, Diagnostic> {
    let patterns = Pattern::all(&options.globs);
    let ids = suite.cases.iter().map(|case| case.id.as_str());
    if let Some(idle) = patterns.iter().find(|pattern| {
        !ids.clone()
            .chain(also_known.iter().map(String::as_str))
            .any(|id| pattern.matches(id))
    }) {
        let help = suite.skipped.get(idle.text).map_or_else(
            || suggest(idle.text, ids),
            |reason| format!("it is skipped: {reason}"),
        );
        return Err(Diagnostic::new(format!("no case matches `{}`", idle.text)).help(help));
    }
    let is_used = |tag: &str| suite.cases.iter().any(|case| has_tag(case, tag));
    if let Some(idle) = options
        .tags
        .iter()
        .chain(&options.skip_tags)
        .find(|tag| !is_used(tag))
    {
        let tags: BTreeSet<_> = suite
            .cases
            .iter()
            .flat_map(|case| &case.tags)
            .map(String::as_str)
            .collect();
        return Err(
            Diagnostic::new(format!("no case has the tag `{idle}`")).help(suggest(idle, tags))
        );
    }
    let chosen = |case: &&Arc<Case>| {
        (patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(&case.id)))
            && (options.tags.is_empty() || options.tags.iter().any(|tag| has_tag(case, tag)))
    };
    let mut cases: Vec<_> = suite.cases.iter().filter(chosen).cloned().collect();
    if cases.is_empty() && !options.tags.is_empty() {
        return Err(Diagnostic::new("no case has both that name and that tag")
            .help("give only one of the two"));
    }
    if !cases.is_empty() {
        cases.retain(|case| !options.skip_tags.iter().any(|tag| has_tag(case, tag)));
        if cases.is_empty() {
            return Err(Diagnostic::new("--skip-tag leaves no case to run").help("skip fewer tags"));
        }
    }
    if let Some(failed) = &options.failed {
        cases.retain(|case| failed.contains(&case.id));
        if cases.is_empty() {
            let ids = list(failed, 5);
            let problem = format!("none of these cases failed in the latest run, where {ids} did");
            return Err(Diagnostic::new(problem).help("leave out --failed"));
        }
    }
    cases.retain(|case| options.shard.is_none_or(|shard| shard.holds(&case.id)));
    Ok(cases)
}
