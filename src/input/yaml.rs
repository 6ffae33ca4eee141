//! The one YAML reader and writer. serde-saphyr changes often, so nothing else names it.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use crate::base::diagnostic::{Diagnostic, SourceFile, Span};
use crate::base::limits::{FILE_BYTES, NESTING, YAML_NODES};
use crate::input::node::{Field, Kind, Node};

enum Raw {
    Scalar(Box<Value>),
    Text(String),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

struct RawVisitor;

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Box::new(Value::Null)))
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Raw, E> {
        Ok(Raw::Scalar(Box::new(value.into())))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Raw, E> {
        Ok(Raw::Scalar(Box::new(value.into())))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Raw, E> {
        Ok(Raw::Scalar(Box::new(value.into())))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Raw, E> {
        Ok(Raw::Scalar(Box::new(value.into())))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

fn span(source: &Arc<SourceFile>, location: Location) -> Span {
    let span = location.span();
    let start = match span.byte_offset() {
        Some(at) => at as usize,
        None => source
            .text
            .char_indices()
            .nth(span.offset() as usize)
            .map_or(source.text.len(), |(at, _)| at),
    };
    source.span(start, span.byte_len().unwrap_or(1) as usize)
}

fn node(raw: Spanned<Raw>, source: &Arc<SourceFile>) -> Node {
    let span = span(source, raw.defined);
    let kind = match raw.value {
        Raw::Scalar(value) if value.is_null() => Kind::Null,
        Raw::Scalar(value) => Kind::Literal(value, span.text().to_owned()),
        Raw::Text(text) => Kind::Text(text),
        Raw::List(items) => Kind::List(items.into_iter().map(|item| node(item, source)).collect()),
        Raw::Map(fields) => {
            let field = |(key, value): (Spanned<String>, _)| Field {
                span: self::span(source, key.defined),
                key: key.value,
                value: node(value, source),
            };
            Kind::Map(fields.into_iter().map(field).collect())
        }
    };
    Node { kind, span }
}

/// The file's documents. JSON is read here too, being YAML.
pub(crate) fn documents(source: &Arc<SourceFile>) -> Result<Vec<Node>, Diagnostic> {
    let options = serde_saphyr::options! {
        // `no`, `007` and `1_000` stay text, as in YAML 1.2.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: YAML_NODES / 2 },
        budget: serde_saphyr::budget! {
            // The default ratio refuses 150 cases that merge one shared anchor.
            enforce_alias_anchor_ratio: false,
            max_depth: NESTING,
            max_nodes: YAML_NODES,
            max_events: 2 * YAML_NODES,
            max_aliases: YAML_NODES,
            max_merge_keys: YAML_NODES,
            max_documents: YAML_NODES,
            max_total_scalar_bytes: FILE_BYTES,
        },
    };
    match serde_saphyr::from_multiple_with_options(&source.text, options) {
        Ok(documents) => Ok(documents.into_iter().map(|raw| node(raw, source)).collect()),
        Err(error) => Err(explain(&error, source)),
    }
}

fn explain(error: &serde_saphyr::Error, source: &Arc<SourceFile>) -> Diagnostic {
    let mut at = error
        .location()
        .map_or_else(|| source.span(0, 0), |location| span(source, location));
    let said = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let said = said.split(" at line ").next().unwrap_or_default();
    // The parser blames the value before a tab, and the tab is what needs mending.
    if said.contains("tab")
        && let Some(line) = next_tab_indent(source, &at)
    {
        at = line;
    }
    let lower = said.to_lowercase();
    if ["budget", "limit", "too large", "too complex"]
        .iter()
        .any(|word| lower.contains(word))
    {
        let message = format!(
            "this file is past a limit: {NESTING} levels of nesting, \
             or {YAML_NODES} values once aliases are expanded"
        );
        return at
            .error(message)
            .help("flatten it, or split it into several files");
    }
    if lower.contains("duplicate") {
        return at
            .error(said)
            .help("remove one of the two, or start a new list item with `- `");
    }
    let help = syntax_help(&lower, &source.text, &at.quote().text);
    at.error(format!("invalid YAML: {said}")).help(help)
}

fn next_tab_indent(source: &Arc<SourceFile>, from: &Span) -> Option<Span> {
    source.lines().map(|(span, _)| span).find(|span| {
        span.text().trim_start_matches(' ').starts_with('\t')
            && span.place().line >= from.place().line
    })
}

/// `said` is the parser's message in lower case.
fn syntax_help(said: &str, file: &str, line: &str) -> &'static str {
    if said.contains("tab") {
        "indent with spaces, not tabs"
    } else if file.trim_start().starts_with("```") {
        "remove the ``` lines"
    } else if file.contains(":\u{a0}") {
        "a `:` is followed by a no-break space; replace it with a plain one"
    } else if line.contains(": {{") || line.contains("- {{") {
        "put quotes around a value that starts with `{{`"
    } else {
        "check the indentation, and quote text that holds `: ` or starts with a symbol"
    }
}

/// A file of one document. An empty file is null.
pub(crate) fn parse(source: &Arc<SourceFile>) -> Result<Node, Diagnostic> {
    let mut documents = documents(source)?;
    match documents.get(1) {
        Some(second) => Err(second
            .error("a second YAML document starts here")
            .help("remove the `---` line above it")),
        None => Ok(documents.pop().unwrap_or(Node {
            kind: Kind::Null,
            span: source.span(0, 0),
        })),
    }
}

pub(crate) fn write(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON values are all valid YAML")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Node, Diagnostic> {
        parse(&SourceFile::new("f.yaml", text.into()))
    }

    #[test]
    fn scalars_keep_their_spelling() {
        let node =
            read("é: 1.10\nb: no\nc: 007\nd: &x 1e3\ne: *x\n404: \"\\ud83d\\ude00\"").unwrap();
        assert_eq!(
            ["é", "b", "c", "d", "e", "404"].map(|key| node.text_at(key).unwrap()),
            ["1.10", "no", "007", "1e3", "1e3", "😀"]
        );
        assert_eq!(node.json()["b"], "no");
        assert_eq!(node.get("c").unwrap().span.place().line, 3);
    }

    #[test]
    fn duplicates_are_refused_and_merges_kept() {
        assert_eq!(
            read("a: 1\nb: 2\na: 3")
                .unwrap_err()
                .span
                .unwrap()
                .place()
                .line,
            3
        );
        assert_eq!(
            read("a: &x {p: 1}\nb: {<<: *x, q: 2}").unwrap().json()["b"],
            json!({"p": 1, "q": 2})
        );
    }

    #[test]
    fn what_is_written_reads_back_the_same() {
        let pieces = [
            "no", "007", "1.10", ": ", "#", "\n", " ", "- ", "{{ x }}", "'", "\"", "é", "\t",
            "null", "~", "\r", "\u{1b}", "<<", "word ",
        ];
        let mut rng = fastrand::Rng::with_seed(8);
        let mut text = || {
            (0..rng.usize(0..6))
                .map(|_| rng.choice(pieces).unwrap())
                .collect::<String>()
        };
        for _ in 0..2000 {
            let value = json!([{text(): text(), "list": [text(), {"deep": text().repeat(30)}]}]);
            assert_eq!(
                read(&write(&value)).unwrap().json(),
                value,
                "{}",
                write(&value)
            );
        }
    }
}
