//! A description of what a file may hold. One description both checks a file, listing every
//! problem, and gives editors its JSON Schema, so the two cannot drift apart.

use serde_json::{Map, Value, json};

use crate::base::diagnostic::{Diagnostic, Problems, Span};
use crate::base::text::{closest, suggest};
use crate::input::node::{Kind, Node};

pub(crate) enum Shape {
    Any,
    Text,
    Flag,
    True,
    /// A whole number, from this one upward.
    Count(u64),
    Number,
    /// A number that is not negative.
    Amount,
    /// From 0 to 1, or a percentage.
    Share,
    Duration,
    Word(&'static [&'static str]),
    List(&'static Shape),
    /// One, or a list.
    Many(&'static Shape),
    /// A map whose keys are the user's to choose.
    Map(&'static Shape),
    /// A map with these keys and no others. The noun names a key in messages.
    Keys(&'static str, &'static [&'static [Key]]),
    Either(&'static [Shape]),
    /// A shape that holds itself needs a name to be written as a schema.
    Named(&'static str, &'static Shape),
}

pub(crate) struct Key {
    pub name: &'static str,
    shape: &'static Shape,
    about: &'static str,
    required: bool,
}

pub(crate) const fn key(name: &'static str, shape: &'static Shape, about: &'static str) -> Key {
    Key {
        name,
        shape,
        about,
        required: false,
    }
}

pub(crate) const fn required(
    name: &'static str,
    shape: &'static Shape,
    about: &'static str,
) -> Key {
    Key {
        name,
        shape,
        about,
        required: true,
    }
}

impl Shape {
    fn describe(&self) -> String {
        match self {
            Self::Any => "any value".into(),
            Self::Text => "text".into(),
            Self::Flag => "true or false".into(),
            Self::True => "true (for the opposite, put the check under `not`)".into(),
            Self::Count(least) => format!("a whole number, {least} or more"),
            Self::Number => "a number, such as 1.5".into(),
            Self::Amount => "a number that is not negative, such as 0.25".into(),
            Self::Share => "a share from 0 to 1, such as 0.8 or 80%".into(),
            Self::Duration => "a time with a unit, such as 30s or 2m".into(),
            Self::Word(words) => format!("one of {}", words.join(", ")),
            Self::List(_) => "a list".into(),
            Self::Many(inner) => format!("{} or a list", inner.describe()),
            Self::Map(_) | Self::Keys(..) => "a map of keys".into(),
            Self::Either(shapes) => shapes
                .iter()
                .map(Self::describe)
                .collect::<Vec<_>>()
                .join(", or "),
            Self::Named(_, inner) => inner.describe(),
        }
    }

    /// Whether the node is of the right kind, without looking inside it.
    fn admits(&self, node: &Node) -> bool {
        match self {
            Self::Any => true,
            Self::Text => node.text().is_some(),
            Self::Flag => node.flag().is_some(),
            Self::True => node.flag() == Some(true),
            Self::Count(least) => node.count().is_some_and(|count| count >= *least),
            Self::Number => node.number().is_some(),
            Self::Amount => node.number().is_some_and(|number| number >= 0.0),
            Self::Share => node
                .share()
                .is_some_and(|share| (0.0..=1.0).contains(&share)),
            Self::Duration => node.duration().is_some(),
            Self::Word(words) => node
                .text()
                .is_some_and(|text| words.contains(&&*text.trim().to_lowercase())),
            Self::List(_) => node.is_list(),
            Self::Many(inner) => node.is_list() || inner.admits(node),
            Self::Map(_) | Self::Keys(..) => node.is_map(),
            Self::Either(shapes) => shapes.iter().any(|shape| shape.admits(node)),
            Self::Named(_, inner) => inner.admits(node),
        }
    }

    /// `name` and `at` are the key that holds the node, for messages.
    pub(crate) fn check(&self, node: &Node, name: &str, at: &Span, problems: &mut Problems) {
        if !self.admits(node) {
            return problems.push(self.refusal(node, name, at));
        }
        match self {
            Self::List(inner) | Self::Many(inner) => node
                .items()
                .iter()
                .for_each(|item| inner.check(item, name, &item.span, problems)),
            Self::Map(inner) => node
                .fields()
                .iter()
                .for_each(|field| inner.check(&field.value, &field.key, &field.span, problems)),
            Self::Keys(noun, groups) => check_keys(noun, groups, node, problems),
            Self::Either(shapes) => shapes
                .iter()
                .filter(|shape| shape.admits(node))
                .take(1)
                .for_each(|shape| shape.check(node, name, at, problems)),
            Self::Named(_, inner) => inner.check(node, name, at, problems),
            _ => {}
        }
    }

    fn refusal(&self, node: &Node, name: &str, at: &Span) -> Diagnostic {
        let wanted = self.describe();
        let (span, found, help) = match (&node.kind, self) {
            (Kind::Null, _) => (
                at,
                "nothing".into(),
                "give it a value, quoting any that starts with `#`, or remove the key".into(),
            ),
            (Kind::Map(_), Self::Text) => (
                at,
                "a map".into(),
                "put quotes around text that holds `: ` or starts with `{`".into(),
            ),
            (Kind::Map(_), Self::List(_)) => {
                (at, "a map".into(), "start each item with `- `".into())
            }
            (Kind::Map(_), _) => (at, "a map".into(), format!("write {wanted}")),
            (Kind::List(_), Self::Text) if name == "contains" => (
                at,
                "a list".into(),
                "use `contains_all` or `contains_any`".into(),
            ),
            (Kind::List(_), _) => (at, "a list".into(), format!("write {wanted}")),
            (Kind::Text(text) | Kind::Literal(_, text), shape) => {
                let help = if let Self::Word(words) = shape {
                    suggest(text, words.iter().copied())
                } else {
                    format!("write {wanted}")
                };
                (&node.span, format!("`{text}`"), help)
            }
        };
        span.error(format!("`{name}` needs {wanted}, but has {found}"))
            .help(help)
    }

    fn schema(&self, definitions: &mut Map<String, Value>) -> Value {
        // `${NAME}` and `80%` make any number a possible string.
        let numeric = |kind: &str| json!({"type": [kind, "string"]});
        match self {
            Self::Any => json!({}),
            Self::Text => json!({"type": ["string", "number", "boolean"]}),
            Self::Flag => json!({"type": "boolean"}),
            Self::True => json!({"const": true}),
            Self::Count(least) => json!({"type": ["integer", "string"], "minimum": least}),
            Self::Number | Self::Amount | Self::Share => numeric("number"),
            Self::Duration => json!({"type": "string"}),
            Self::Word(words) => json!({"enum": words}),
            Self::List(inner) => json!({"type": "array", "items": inner.schema(definitions)}),
            Self::Many(inner) => {
                let one = inner.schema(definitions);
                let list = json!({"type": "array", "items": inner.schema(definitions)});
                json!({"anyOf": [one, list]})
            }
            Self::Map(inner) => {
                json!({"type": "object", "additionalProperties": inner.schema(definitions)})
            }
            Self::Keys(_, groups) => object_schema(groups, definitions),
            Self::Either(shapes) => {
                let choices: Value = shapes
                    .iter()
                    .map(|shape| shape.schema(definitions))
                    .collect();
                json!({"anyOf": choices})
            }
            Self::Named(name, inner) => {
                if !definitions.contains_key(*name) {
                    definitions.insert((*name).into(), Value::Null);
                    definitions[*name] = inner.schema(definitions);
                }
                json!({"$ref": format!("#/definitions/{name}")})
            }
        }
    }
}

fn object_schema(groups: &[&[Key]], definitions: &mut Map<String, Value>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for key in groups.iter().copied().flatten() {
        properties.insert(key.name.into(), property_schema(key, definitions));
        if key.required {
            required.push(key.name);
        }
    }
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn property_schema(key: &Key, definitions: &mut Map<String, Value>) -> Value {
    let mut schema = key.shape.schema(definitions);
    // Draft 7 ignores whatever stands beside a `$ref`.
    if schema.get("$ref").is_some() {
        return json!({"description": key.about, "allOf": [schema]});
    }
    schema["description"] = key.about.into();
    schema
}

/// A schema that takes a file of any of `shapes`.
pub(crate) fn json_schema(shapes: &[&Shape]) -> Value {
    let mut definitions = Map::new();
    let mut choices: Vec<_> = shapes
        .iter()
        .map(|shape| shape.schema(&mut definitions))
        .collect();
    let mut schema = if choices.len() == 1 {
        choices.remove(0)
    } else {
        json!({"anyOf": choices})
    };
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["definitions"] = definitions.into();
    schema
}

fn check_keys(noun: &str, groups: &[&[Key]], node: &Node, problems: &mut Problems) {
    let keys = groups.iter().copied().flatten();
    let names = keys.clone().map(|key| key.name);
    let mut meant = Vec::new();
    for field in node.fields() {
        match keys.clone().find(|key| key.name == field.key) {
            Some(key) => key
                .shape
                .check(&field.value, key.name, &field.span, problems),
            None => {
                meant.extend(closest(&field.key, names.clone()));
                problems.push(
                    field
                        .span
                        .error(format!("unknown {noun} `{}`", field.key))
                        .help(suggest(&field.key, names.clone())),
                );
            }
        }
    }
    for key in keys
        .filter(|key| key.required && node.field(key.name).is_none() && !meant.contains(&key.name))
    {
        problems.push(
            node.error(format!("`{}` is missing here", key.name))
                .help(format!("add `{}:`. {}", key.name, key.about)),
        );
    }
}
