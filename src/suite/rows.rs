//! Turns a row of a table into a case as YAML would have it.

use serde_json::Value;

use super::checks::check_names;
use super::grammar::CASE_KEYS;
use crate::base::diagnostic::{Diagnostic, SourceFile};
use crate::base::{hash, text};
use crate::input::node::{Field, Kind, Node};
use crate::input::table::{Header, plain_name};
use crate::input::yaml;

pub(crate) const HEADER: Header = Header {
    is_header: &|names| {
        names
            .iter()
            .any(|name| ["input", "messages", "turns"].contains(&name.as_str()))
    },
    wanted: "an `input` column, and usually `id` and a check such as `contains`",
};

/// Columns whose cell is a list, with commas or line ends between its items.
const LISTS: [&str; 7] = [
    "tags",
    "contains_any",
    "contains_all",
    "tools_only",
    "tool_order",
    "tool_not_called",
    "rubric",
];
/// Columns whose cell is text, whatever it looks like.
const TEXTS: [&str; 13] = [
    "id",
    "input",
    "expected",
    "description",
    "source",
    "skip",
    "equals",
    "contains",
    "starts_with",
    "ends_with",
    "regex",
    "expr",
    "script",
];

/// As a variable, a column such as `must not contain` would be skipped in silence.
const CHECK_WORDS: [&str; 5] = ["contain", "contains", "regex", "assert", "assertion"];

fn field(key: &str, kind: Kind, like: &Field) -> Field {
    Field {
        key: key.into(),
        span: like.span.clone(),
        value: Node {
            kind,
            span: like.span.clone(),
        },
    }
}

/// What a cell of `column` means. Values from JSON Lines already have their shape.
fn cell(column: &str, cell: &Field, from_cells: bool) -> Result<Kind, Diagnostic> {
    let Some(text) = cell.value.text().filter(|_| from_cells) else {
        return Ok(cell.value.kind.clone());
    };
    let text_node = |text: &str| Node {
        kind: Kind::Text(text.into()),
        span: cell.span.clone(),
    };
    Ok(match text.trim() {
        _ if column == "input" => Kind::Text(text.into()),
        trimmed if TEXTS.contains(&column) => Kind::Text(trimmed.into()),
        trimmed if trimmed.starts_with(['[', '{']) && !trimmed.starts_with("{{") => {
            let parsed = yaml::parse(&SourceFile::new("", trimmed.into()));
            let parsed = parsed.map_err(|problem| {
                cell.span
                    .error(format!(
                        "the `{}` cell cannot be read: {}",
                        cell.key, problem.message
                    ))
                    .help("write it as JSON")
            })?;
            Node::from_json(parsed.json(), &cell.span).kind
        }
        // A question may hold commas, where a list of rubric names has no other spaces.
        trimmed
            if column == "rubric"
                && trimmed
                    .split([',', ';'])
                    .any(|part| part.trim().contains(' ')) =>
        {
            Kind::Text(trimmed.into())
        }
        trimmed if LISTS.contains(&column) => {
            let separators: &[char] = if trimmed.contains('\n') {
                &['\n']
            } else {
                &[',', ';', '|']
            };
            Kind::List(
                trimmed
                    .split(separators)
                    .map(str::trim)
                    .filter(|item| !item.is_empty())
                    .map(text_node)
                    .collect(),
            )
        }
        trimmed => Kind::Text(trimmed.into()),
    })
}

/// `stem` names the cases of a table that has no `id` column.
pub(crate) fn to_case(row: &Node, stem: &str, from_cells: bool) -> Result<Node, Diagnostic> {
    let mut fields = Vec::new();
    let mut checks = Vec::new();
    let mut vars = Vec::new();
    let known = CASE_KEYS.iter().map(|key| key.name).chain(check_names());
    for given in row
        .fields()
        .iter()
        .filter(|field| !matches!(field.value.kind, Kind::Null))
    {
        let column = plain_name(&given.key);
        // `contains 2` is a second `contains` column, and `not contains` its opposite.
        let unnumbered =
            column.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '.');
        let negated = unnumbered.strip_prefix("not_");
        let check = check_names().find(|name| {
            *name == negated.unwrap_or(unnumbered) && (*name != "file" || given.value.is_map())
        });
        let map = |field| Kind::Map(vec![field]);
        if let Some(name) = check {
            let kind = cell(name, given, from_cells)?;
            let switched_off = [
                "is_json",
                "tool_args_valid",
                "no_tool_errors",
                "no_repeated_calls",
            ]
            .contains(&name)
                && given.value.flag() == Some(false);
            let plain = map(field(name, kind, given));
            checks.extend((!switched_off).then(|| Node {
                kind: if negated.is_some() {
                    map(field("not", plain, given))
                } else {
                    plain
                },
                span: given.span.clone(),
            }));
        } else if column == "checks" {
            checks.extend_from_slice(
                field("", cell(&column, given, from_cells)?, given)
                    .value
                    .items(),
            );
        } else if column == "vars" && (from_cells || given.value.is_map()) {
            vars.extend_from_slice(
                field("", cell(&column, given, from_cells)?, given)
                    .value
                    .fields(),
            );
        } else if CASE_KEYS.iter().any(|key| key.name == column) {
            fields.push(field(&column, cell(&column, given, from_cells)?, given));
        } else if let Some(meant) = known
            .clone()
            .chain(["critical", "ignore_case"])
            .find(|name| resembles(negated.unwrap_or(unnumbered), name))
        {
            // As a variable, a misspelt check would be skipped in silence.
            let help = match meant {
                "critical" | "ignore_case" => {
                    "write that check in a `checks` column, as JSON".to_owned()
                }
                _ => format!(
                    "did you mean `{meant}`? If it is a variable, name it `vars.{}`",
                    given.key
                ),
            };
            return Err(given
                .span
                .error(format!("unknown column `{}`", given.key))
                .help(help));
        } else if !column.starts_with("vars.")
            && column.split('_').any(|word| CHECK_WORDS.contains(&word))
        {
            return Err(given
                .span
                .error(format!(
                    "the column `{}` reads like a check, but is none",
                    given.key
                ))
                .help(format!(
                    "name it `contains`, `not contains` or `regex`; if it is a variable, `vars.{}`",
                    given.key
                )));
        } else {
            vars.push(Field {
                key: variable_name(&given.key, from_cells),
                ..given.clone()
            });
        }
    }
    let like = Field {
        key: String::new(),
        span: row.span.clone(),
        value: Node {
            kind: Kind::Null,
            span: row.span.clone(),
        },
    };
    if !fields.iter().any(|field| field.key == "id") {
        // From the content rather than the row's number, so that sorting the sheet keeps the baseline.
        let content: Value = fields
            .iter()
            .filter(|field| ["input", "messages", "turns"].contains(&field.key.as_str()))
            .chain(&vars)
            .map(|f| (&f.key, f.value.json()))
            .collect();
        fields.push(field(
            "id",
            Kind::Text(format!("{stem}-{}", &hash::of(&content)[..10])),
            &like,
        ));
    }
    fields.extend([
        field("checks", Kind::List(checks), &like),
        field("vars", Kind::Map(vars), &like),
    ]);
    Ok(Node {
        kind: Kind::Map(fields),
        span: row.span.clone(),
    })
}

/// A sheet's `ORDER` and `Order` are both `order`, as for any other column. A name like `orderId` is meant as typed.
fn variable_name(column: &str, from_cells: bool) -> String {
    let name = column
        .split_once('.')
        .filter(|(head, _)| head.eq_ignore_ascii_case("vars"))
        .map_or(column, |parts| parts.1);
    let is_camel = name
        .chars()
        .zip(name.chars().skip(1))
        .any(|(one, next)| one.is_lowercase() && next.is_uppercase());
    if from_cells && !is_camel {
        name.to_lowercase()
    } else {
        name.into()
    }
}

fn resembles(column: &str, name: &str) -> bool {
    name.len() > 4
        && text::is_within_slips(column, name, if name.len() > 8 { 2 } else { 1 })
        && column != "input"
}
