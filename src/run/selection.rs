//! Which cases a command is about.

use std::sync::Arc;

use globset::GlobMatcher;

use crate::base::diagnostic::Diagnostic;
use crate::base::text::suggest;
use crate::domain::spec::Suite;
use crate::domain::spec::case::Case;
use crate::results::event::Options;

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

/// The cases that match any glob and have any tag. Each glob and tag must match something, so that
/// a typo cannot shrink a run unseen; `also_known` are further ids that a glob may name.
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
    if let Some(idle) = options.tags.iter().find(|tag| !is_used(tag)) {
        let tags: std::collections::BTreeSet<_> = suite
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
    cases.retain(|case| options.shard.is_none_or(|shard| shard.holds(&case.id)));
    Ok(cases)
}
