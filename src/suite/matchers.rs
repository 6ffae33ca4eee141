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

impl Loader<'_> {
    /// One matcher key of `owner`. `of_text` says that the value will be text, where `equals: 42` means "42".
    pub(crate) fn matcher(
        &mut self,
        field: &Field,
        owner: &Node,
        of_text: bool,
    ) -> Option<Matcher> {
        let node = &field.value;
        let ignore_case = owner.flag_at("ignore_case") == Some(true);
        let text = |loader: &mut Self, position, node: &Node| match node.text()? {
            "" if position != Position::Whole => loader.refuse(
                node.error(CANNOT_FAIL),
                "every text holds the empty text; write what to look for",
            ),
            text => Some(Matcher::Text {
                position,
                text: text.to_owned(),
                ignore_case,
            }),
        };
        let each =
            |loader: &mut Self, read: &dyn Fn(&mut Self, &Node) -> Option<Matcher>| match node
                .items()
            {
                [] if node.is_list() => loader.refuse(
                    field
                        .span
                        .error(format!("`{}` has an empty list", field.key)),
                    "list at least one value",
                ),
                items => items
                    .iter()
                    .map(|item| read(loader, item))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .collect(),
            };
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
                    text(self, Position::Whole, node)
                }
                (None, Kind::Literal(..)) if of_text => text(self, Position::Whole, node),
                _ => Some(Matcher::Equals(node.json())),
            },
            "contains" => text(self, Position::Anywhere, node),
            "starts_with" => text(self, Position::Start, node),
            "ends_with" => text(self, Position::End, node),
            "contains_any" => {
                each(self, &|loader, item| text(loader, Position::Anywhere, item)).map(Matcher::Any)
            }
            "contains_all" => {
                each(self, &|loader, item| text(loader, Position::Anywhere, item)).map(Matcher::All)
            }
            "regex" => {
                let regex = self.regex(node, ignore_case)?;
                let anchored = ["^", "$", "\\b", "\\B", "\\A", "\\z", "\\Z", "(?!", "(?<!"]
                    .iter()
                    .any(|anchor| regex.as_str().contains(anchor));
                if of_text && !anchored && regex.is_match("").unwrap_or(false) {
                    return self.refuse(
                        node.error(CANNOT_FAIL),
                        "this pattern matches every text; use `+` for `*`, or anchor it with `^` and `$`",
                    );
                }
                Some(Matcher::Regex(regex))
            }
            "gt" => compare(Bound::Above),
            "gte" => compare(Bound::AtLeast),
            "lt" => compare(Bound::Below),
            "lte" => compare(Bound::AtMost),
            "one_of" => each(self, &|loader, item| loader.pattern(item)).map(Matcher::Any),
            "exists" => node.flag().map(Matcher::Exists),
            "not" => self
                .pattern(node)
                .map(|inner| Matcher::Not(Box::new(inner))),
            "schema" | "json_schema" => {
                let (schema, validator) = self.schema(node)?;
                let keywords = [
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
                let limits = |key: &String| {
                    keywords.contains(&key.as_str())
                        || ["min", "max", "exclusive", "prefix", "additional"]
                            .iter()
                            .any(|start| key.starts_with(start))
                };
                if !schema.as_object()?.keys().any(limits) {
                    return self.refuse(
                        field.span.error(CANNOT_FAIL),
                        "this schema allows everything; give it a `type`, `required` or `properties`",
                    );
                }
                // Validators skip keywords that they do not know, so a misspelt one would check nothing.
                let misspelt = |key: &String| {
                    keywords.into_iter().find(|keyword| {
                        keyword.len() > 3
                            && key != keyword
                            && is_within_slips(key, keyword, 1)
                            && !limits(key)
                    })
                };
                if let Some((key, meant)) = schema
                    .as_object()?
                    .keys()
                    .find_map(|key| Some((key, misspelt(key)?)))
                {
                    return self.refuse(
                        field.span.error(format!("unknown schema keyword `{key}`")),
                        format!("did you mean `{meant}`?"),
                    );
                }
                Some(Matcher::Schema(validator))
            }
            _ => None,
        }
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
                let is_option =
                    |field: &Field| MATCHER_OPTIONS.iter().any(|key| key.name == field.key);
                // A misspelt matcher would be a field that never matches, and `tool_not_called` would always pass.
                let resembles = |field: &Field| {
                    matcher_names()
                        .any(|name| is_within_slips(&field.key, name, usize::from(name.len() > 4)))
                };
                if fields.iter().any(resembles)
                    && fields
                        .iter()
                        .all(|field| resembles(field) || is_option(field))
                {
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
