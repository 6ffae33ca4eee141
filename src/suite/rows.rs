//! Turns a row of a table into a case as YAML would have it.

use serde_json::Value;

use super::checks::check_names;
use super::grammar::CASE_KEYS;
use crate::base::diagnostic::{Diagnostic, SourceFile, Span};
use crate::base::{hash, text};
use crate::input::node::{Field, Kind, Node};
use crate::input::table::{Header, plain_name};
use crate::input::yaml;

pub(crate) const HEADER: Header = Header {
    is_header: &|names| names.iter().any(|name| INPUTS.contains(&name.as_str())),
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
const TEXTS: [&str; 14] = [
    "id",
    "input",
    "expected",
    "description",
    "source",
    "skip",
    "quarantine",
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
/// Checks that a cell of `false` leaves out.
const SWITCHES: [&str; 4] = [
    "is_json",
    "tool_args_valid",
    "no_tool_errors",
    "no_repeated_calls",
];
const CHECK_OPTIONS: [&str; 2] = ["critical", "ignore_case"];
const INPUTS: [&str; 3] = ["input", "messages", "turns"];
const SHORTEST_WITH_ONE_SLIP: usize = 5;
const SHORTEST_WITH_TWO_SLIPS: usize = 9;
const ID_DIGITS: usize = 10;

fn node(kind: Kind, span: &Span) -> Node {
    Node {
        kind,
        span: span.clone(),
    }
}

fn field(key: &str, kind: Kind, span: &Span) -> Field {
    Field {
        key: key.into(),
        span: span.clone(),
        value: node(kind, span),
    }
}

/// What a cell of `column` means. Values from JSON Lines already have their shape.
fn cell(column: &str, cell: &Field, from_cells: bool) -> Result<Kind, Diagnostic> {
    let Some(text) = cell.value.text().filter(|_| from_cells) else {
        return Ok(cell.value.kind.clone());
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
                    .map(|item| node(Kind::Text(item.into()), &cell.span))
                    .collect(),
            )
        }
        trimmed => Kind::Text(trimmed.into()),
    })
}

/// A row's cells, sorted by where in a case they belong.
#[derive(Default)]
struct Parts {
    fields: Vec<Field>,
    checks: Vec<Node>,
    vars: Vec<Field>,
}

impl Parts {
    fn add(&mut self, given: &Field, from_cells: bool) -> Result<(), Diagnostic> {
        let column = plain_name(&given.key);
        // `contains 2` is a second `contains` column, and `not contains` its opposite.
        let unnumbered =
            column.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '.');
        let bare = unnumbered.strip_prefix("not_").unwrap_or(unnumbered);
        let check =
            check_names().find(|name| *name == bare && (*name != "file" || given.value.is_map()));
        if let Some(name) = check {
            let kind = cell(name, given, from_cells)?;
            self.add_check(name, kind, unnumbered.starts_with("not_"), given);
        } else if column == "checks" {
            let list = node(cell(&column, given, from_cells)?, &given.span);
            self.checks.extend_from_slice(list.items());
        } else if column == "vars" && (from_cells || given.value.is_map()) {
            let map = node(cell(&column, given, from_cells)?, &given.span);
            self.vars.extend_from_slice(map.fields());
        } else if CASE_KEYS.iter().any(|key| key.name == column) {
            let kind = cell(&column, given, from_cells)?;
            self.fields.push(field(&column, kind, &given.span));
        } else if let Some(problem) =
            misspelt(given, bare).or_else(|| check_in_words(given, &column))
        {
            return Err(problem);
        } else {
            self.vars.push(Field {
                key: variable_name(&given.key, from_cells),
                ..given.clone()
            });
        }
        Ok(())
    }

    fn add_check(&mut self, name: &str, value: Kind, negated: bool, given: &Field) {
        if SWITCHES.contains(&name) && given.value.flag() == Some(false) {
            return;
        }
        let mut check = Kind::Map(vec![field(name, value, &given.span)]);
        if negated {
            check = Kind::Map(vec![field("not", check, &given.span)]);
        }
        self.checks.push(node(check, &given.span));
    }

    /// From the content rather than the row's number, so that sorting the sheet keeps the baseline.
    fn id(&self, stem: &str) -> String {
        let content: Value = self
            .fields
            .iter()
            .filter(|field| INPUTS.contains(&field.key.as_str()))
            .chain(&self.vars)
            .map(|field| (&field.key, field.value.json()))
            .collect();
        format!("{stem}-{}", &hash::of(&content)[..ID_DIGITS])
    }
}

/// As a variable, a misspelt check would be skipped in silence.
fn misspelt(given: &Field, bare: &str) -> Option<Diagnostic> {
    let column = &given.key;
    let meant = CASE_KEYS
        .iter()
        .map(|key| key.name)
        .chain(check_names())
        .chain(CHECK_OPTIONS)
        .find(|name| resembles(bare, name))?;
    let help = if CHECK_OPTIONS.contains(&meant) {
        "write that check in a `checks` column, as JSON".to_owned()
    } else {
        format!("did you mean `{meant}`? If it is a variable, name it `vars.{column}`")
    };
    let message = format!("unknown column `{column}`");
    Some(given.span.error(message).help(help))
}

fn check_in_words(given: &Field, plain: &str) -> Option<Diagnostic> {
    if plain.starts_with("vars.") || !plain.split('_').any(|word| CHECK_WORDS.contains(&word)) {
        return None;
    }
    let column = &given.key;
    let message = format!("the column `{column}` reads like a check, but is none");
    let help = format!(
        "name it `contains`, `not contains` or `regex`; if it is a variable, `vars.{column}`"
    );
    Some(given.span.error(message).help(help))
}

/// `stem` names the cases of a table that has no `id` column.
pub(crate) fn to_case(row: &Node, stem: &str, from_cells: bool) -> Result<Node, Diagnostic> {
    let mut parts = Parts::default();
    for given in row.fields() {
        if !matches!(given.value.kind, Kind::Null) {
            parts.add(given, from_cells)?;
        }
    }
    if !parts.fields.iter().any(|field| field.key == "id") {
        let id = Kind::Text(parts.id(stem));
        parts.fields.push(field("id", id, &row.span));
    }
    parts.fields.extend([
        field("checks", Kind::List(parts.checks), &row.span),
        field("vars", Kind::Map(parts.vars), &row.span),
    ]);
    Ok(node(Kind::Map(parts.fields), &row.span))
}

/// A sheet's `ORDER` and `Order` are both `order`, as for any other column. A name like `orderId`
/// is meant as typed.
fn variable_name(column: &str, from_cells: bool) -> String {
    let name = column
        .split_once('.')
        .filter(|(head, _)| head.eq_ignore_ascii_case("vars"))
        .map_or(column, |(_, name)| name);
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
    let slips = match name.len() {
        ..SHORTEST_WITH_ONE_SLIP => return false,
        SHORTEST_WITH_ONE_SLIP..SHORTEST_WITH_TWO_SLIPS => 1,
        SHORTEST_WITH_TWO_SLIPS.. => 2,
    };
    text::is_within_slips(column, name, slips) && column != "input"
}
