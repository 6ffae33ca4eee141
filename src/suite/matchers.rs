//! Reads matchers: the keys that test a value, and argument patterns built from them.

use super::grammar::{MATCHER, MATCHER_OPTIONS, TEXT_MATCHERS, VALUE_MATCHERS};
use super::loader::Loader;
use crate::base::text::is_within_slips;
use crate::domain::matcher::{Bound, Matcher, Position};
use crate::input::node::{Field, Kind, Node};

fn matcher_names() -> impl Iterator<Item = &'static str> + Clone {
    TEXT_MATCHERS
        .iter()
        .chain(&VALUE_MATCHERS)
        .map(|key| key.name)
}

const CANNOT_FAIL: &str = "this cannot fail, so it checks nothing";
const ANCHORS: [&str; 9] = ["^", "$", "\\b", "\\B", "\\A", "\\z", "\\Z", "(?!", "(?<!"];
const SCHEMA_KEYWORDS: [&str; 14] = [
    "type",
    "properties",
    "required",
    "items",
    "enum",
    "const",
    "$ref",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "pattern",
    "contains",
];
const SCHEMA_KEYWORD_STARTS: [&str; 5] = ["min", "max", "exclusive", "prefix", "additional"];
/// Shorter names are one slip away from too many ordinary words.
const SHORTEST_MISSPELT_KEYWORD: usize = 4;
const SHORTEST_MISSPELT_MATCHER: usize = 5;

fn is_constraint(key: &str) -> bool {
    SCHEMA_KEYWORDS.contains(&key)
        || SCHEMA_KEYWORD_STARTS
            .iter()
            .any(|start| key.starts_with(start))
}

fn keyword_meant_by(key: &str) -> Option<&'static str> {
    if is_constraint(key) {
        return None;
    }
    SCHEMA_KEYWORDS.into_iter().find(|keyword| {
        keyword.len() >= SHORTEST_MISSPELT_KEYWORD && is_within_slips(key, keyword, 1)
    })
}

fn resembles_matcher(field: &Field) -> bool {
    matcher_names().any(|name| {
        let slips = usize::from(name.len() >= SHORTEST_MISSPELT_MATCHER);
        is_within_slips(&field.key, name, slips)
    })
}

/// A misspelt matcher would be a field that never matches, and `tool_not_called` would always pass.
fn is_meant_as_matcher(fields: &[Field]) -> bool {
    let is_option = |field: &Field| MATCHER_OPTIONS.iter().any(|key| key.name == field.key);
    fields.iter().any(resembles_matcher)
        && fields
            .iter()
            .all(|field| resembles_matcher(field) || is_option(field))
}

impl Loader<'_> {
    /// One matcher key of `owner`. `of_text` says that the value will be text, where `equals: 42`
    /// means "42".
    pub(crate) fn matcher(
        &mut self,
        field: &Field,
        owner: &Node,
        of_text: bool,
    ) -> Option<Matcher> {
        let node = &field.value;
        let ignore_case = owner.flag_at("ignore_case") == Some(true);
        let compare = |bound| Some(Matcher::Compare(bound, node.number()?));
        match field.key.as_str() {
            "equals" => match (owner.number_at("tolerance"), &node.kind) {
                (Some(tolerance), _) => match node.number() {
                    Some(value) => Some(Matcher::Near { value, tolerance }),
                    None => self.refuse(
                        node.error("`tolerance` needs a number to be near"),
                        "write a number here, or remove `tolerance`",
                    ),
                },
                (None, Kind::Null) if of_text => self.refuse(
                    field.span.error("`equals` has no value"),
                    "write \"\" for empty text",
                ),
                (None, Kind::Text(_)) if of_text || ignore_case => {
                    self.text_matcher(node, Position::Whole, ignore_case)
                }
                (None, Kind::Literal(..)) if of_text => {
                    self.text_matcher(node, Position::Whole, ignore_case)
                }
                _ => Some(Matcher::Equals(node.json())),
            },
            "contains" => self.text_matcher(node, Position::Anywhere, ignore_case),
            "starts_with" => self.text_matcher(node, Position::Start, ignore_case),
            "ends_with" => self.text_matcher(node, Position::End, ignore_case),
            "contains_any" => self.contained_texts(field, ignore_case).map(Matcher::Any),
            "contains_all" => self.contained_texts(field, ignore_case).map(Matcher::All),
            "regex" => self.regex_matcher(node, ignore_case, of_text),
            "gt" => compare(Bound::Above),
            "gte" => compare(Bound::AtLeast),
            "lt" => compare(Bound::Below),
            "lte" => compare(Bound::AtMost),
            "one_of" => self.each_item(field, Self::pattern).map(Matcher::Any),
            "exists" => node.flag().map(Matcher::Exists),
            "not" => self
                .pattern(node)
                .map(|inner| Matcher::Not(Box::new(inner))),
            "schema" | "json_schema" => self.schema_matcher(field),
            _ => None,
        }
    }

    fn text_matcher(
        &mut self,
        node: &Node,
        position: Position,
        ignore_case: bool,
    ) -> Option<Matcher> {
        let text = node.text()?;
        if text.is_empty() && position != Position::Whole {
            return self.refuse(
                node.error(CANNOT_FAIL),
                "every text holds the empty text; write what to look for",
            );
        }
        Some(Matcher::Text {
            position,
            text: text.to_owned(),
            ignore_case,
        })
    }

    /// Every item is read before any is missed, so that all their problems are reported.
    fn each_item(
        &mut self,
        field: &Field,
        read: impl Fn(&mut Self, &Node) -> Option<Matcher>,
    ) -> Option<Vec<Matcher>> {
        let items = field.value.items();
        if items.is_empty() && field.value.is_list() {
            return self.refuse(
                field
                    .span
                    .error(format!("`{}` has an empty list", field.key)),
                "list at least one value",
            );
        }
        let parts: Vec<_> = items.iter().map(|item| read(self, item)).collect();
        parts.into_iter().collect()
    }

    fn contained_texts(&mut self, field: &Field, ignore_case: bool) -> Option<Vec<Matcher>> {
        self.each_item(field, |loader, item| {
            loader.text_matcher(item, Position::Anywhere, ignore_case)
        })
    }

    fn regex_matcher(&mut self, node: &Node, ignore_case: bool, of_text: bool) -> Option<Matcher> {
        let regex = self.regex(node, ignore_case)?;
        let anchored = ANCHORS.iter().any(|anchor| regex.as_str().contains(anchor));
        if of_text && !anchored && regex.is_match("").unwrap_or(false) {
            return self.refuse(
                node.error(CANNOT_FAIL),
                "this pattern matches every text; use `+` for `*`, or anchor it with `^` and `$`",
            );
        }
        Some(Matcher::Regex(regex))
    }

    fn schema_matcher(&mut self, field: &Field) -> Option<Matcher> {
        let (schema, validator) = self.schema(&field.value)?;
        let keywords = schema.as_object()?;
        if !keywords.keys().any(|key| is_constraint(key)) {
            return self.refuse(
                field.span.error(CANNOT_FAIL),
                "this schema allows everything; give it a `type`, `required` or `properties`",
            );
        }
        // Validators skip keywords that they do not know, so a misspelt one would check nothing.
        for key in keywords.keys() {
            if let Some(meant) = keyword_meant_by(key) {
                return self.refuse(
                    field.span.error(format!("unknown schema keyword `{key}`")),
                    format!("did you mean `{meant}`?"),
                );
            }
        }
        Some(Matcher::Schema(validator))
    }

    /// All the matcher keys of a map, which must all hold.
    pub(crate) fn matchers(&mut self, node: &Node) -> Option<Matcher> {
        let fields = node
            .fields()
            .iter()
            .filter(|field| matcher_names().any(|name| name == field.key));
        let parts: Vec<_> = fields
            .map(|field| self.matcher(field, node, false))
            .collect();
        let mut parts: Vec<_> = parts.into_iter().collect::<Option<_>>()?;
        Some(match parts.len() {
            0 => Matcher::Exists(true),
            1 => parts.remove(0),
            _ => Matcher::All(parts),
        })
    }

    /// A map whose own keys are always argument names.
    pub(crate) fn arguments(&mut self, node: &Node) -> Option<Matcher> {
        let fields: Vec<_> = node
            .fields()
            .iter()
            .map(|field| Some((field.key.clone(), self.pattern(&field.value)?)))
            .collect();
        fields
            .into_iter()
            .collect::<Option<_>>()
            .map(Matcher::Subset)
    }

    /// A value, where a map of nothing but matcher keys is a matcher and any other map is a subset.
    pub(crate) fn pattern(&mut self, node: &Node) -> Option<Matcher> {
        match &node.kind {
            Kind::List(items) => items
                .iter()
                .map(|item| self.pattern(item))
                .collect::<Option<_>>()
                .map(Matcher::Items),
            Kind::Map(fields) => {
                if is_meant_as_matcher(fields) {
                    MATCHER.check(node, "matcher", &node.span, &mut self.problems);
                    self.matchers(node)
                } else {
                    self.arguments(node)
                }
            }
            _ => Some(Matcher::Equals(node.json())),
        }
    }
}
