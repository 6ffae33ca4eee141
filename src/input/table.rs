//! The one reader of CSV, xlsx and JSON Lines rows, for cases and labels.
//!
//! Spreadsheets add title rows, empty rows and other separators. The caller says what a header
//! looks like, and that settles all three.

use std::path::Path;
use std::sync::Arc;

use calamine::Reader;

use crate::base::diagnostic::{Diagnostic, Problems, Result, SourceFile, Span, cannot};
use crate::base::limits::FILE_BYTES;
use crate::base::text;
use crate::input::node::{Field, Kind, Node};
use crate::io::files;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down a header is looked for.
const TITLE_ROWS: usize = 50;

/// A column's name with letter case, spaces and dashes made uniform.
pub(crate) fn plain_name(name: &str) -> String {
    name.trim()
        .chars()
        .map(|c| {
            if c.is_whitespace() || c == '-' {
                '_'
            } else {
                c.to_ascii_lowercase()
            }
        })
        .collect()
}

/// What the header row holds.
pub(crate) struct Header<'a> {
    /// Takes [`plain_name`]s.
    pub is_header: &'a dyn Fn(&[String]) -> bool,
    /// For the message when no row is one.
    pub wanted: &'a str,
}

type Row = (Span, Vec<String>);

/// One map for each row, by column name as written, without its empty cells.
pub(crate) fn read(path: &Path, name: &str, header: &Header) -> Result<Vec<Node>> {
    match files::extension(path).as_str() {
        "xlsx" | "xlsm" | "xls" | "ods" => workbook(path, name, header),
        "jsonl" | "ndjson" => json_lines(&files::read(path, name)?),
        _ => separated(&files::read(path, name)?, header),
    }
}

fn json_row(span: &Span, line: &str) -> Result<Node, Diagnostic> {
    match serde_json::from_str(line) {
        Ok(object @ serde_json::Value::Object(_)) => Ok(Node::from_json(object, span)),
        Ok(_) => Err(span
            .error("this line is not a JSON object")
            .help("write one `{…}` on each line")),
        Err(error) => Err(span
            .error(format!(
                "this line is not JSON: {}",
                error.to_string().replace("line 1 ", "")
            ))
            .help("write one whole `{…}` on each line")),
    }
}

pub(crate) fn json_lines(source: &Arc<SourceFile>) -> Result<Vec<Node>> {
    let mut problems = Problems::default();
    let rows = source
        .lines()
        .filter_map(|(span, line)| problems.keep(json_row(&span, line)))
        .collect();
    problems.or(rows)
}

fn records(source: &Arc<SourceFile>, separator: u8) -> impl Iterator<Item = Row> {
    // A last row of our own shows whether an open quote swallowed the rest of the file.
    let bytes = std::io::Read::chain(source.text.as_bytes(), &b"\n\0"[..]);
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(bytes);
    reader.into_records().filter_map(Result::ok).map(|record| {
        let start =
            (record.position().map_or(0, csv::Position::byte) as usize).min(source.text.len());
        let blank = source.text.as_bytes()[start..]
            .iter()
            .take_while(|byte| matches!(byte, b'\r' | b'\n'))
            .count();
        (
            source.span(start + blank, record.as_slice().len() + record.len()),
            record
                .iter()
                .map(|cell| cell.replace("\r\n", "\n"))
                .collect(),
        )
    })
}

fn header_row(
    rows: impl Iterator<Item = impl AsRef<[String]>>,
    header: &Header,
) -> Option<(usize, usize)> {
    let names = rows.take(TITLE_ROWS).map(|cells| {
        cells
            .as_ref()
            .iter()
            .map(|cell| plain_name(cell))
            .collect::<Vec<_>>()
    });
    let found = names
        .enumerate()
        .filter(|(_, names)| (header.is_header)(names));
    let mut found =
        found.map(|(at, names)| (at, names.iter().filter(|name| !name.is_empty()).count()));
    // A title may be a single word that is also a column's name.
    let first = found.next()?;
    Some(if first.1 == 1 {
        found.find(|row| row.1 > 1).unwrap_or(first)
    } else {
        first
    })
}

fn no_header(span: &Span, header: &Header) -> Problems {
    span.error("no header row was found")
        .help(format!("the header needs {}", header.wanted))
        .into()
}

/// People who type a table put a space after each separator. It is no part of the cell, and would
/// hide an opening quote.
fn unpadded(source: &SourceFile, separator: u8) -> Arc<SourceFile> {
    let padding = regex::Regex::new(&format!(r#"("[^"]*")|(\x{separator:02x}) +"#))
        .expect("the pattern is valid");
    SourceFile::new(
        &source.name,
        padding.replace_all(&source.text, "$1$2").into(),
    )
}

fn separated(source: &Arc<SourceFile>, header: &Header) -> Result<Vec<Node>> {
    let tried = SEPARATORS.into_iter().rev().filter_map(|separator| {
        Some((
            header_row(records(source, separator).map(|row| row.1), header)?,
            separator,
        ))
    });
    let ((at, _), separator) = tried
        .max_by_key(|((_, columns), _)| *columns)
        .ok_or_else(|| no_header(&source.span(0, 1), header))?;
    let names = records(source, separator)
        .nth(at)
        .map(|row| row.1)
        .unwrap_or_default();
    let is_padded = names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '));
    let source = if is_padded {
        &unpadded(source, separator)
    } else {
        source
    };
    let mut rows: Vec<_> = records(source, separator).skip(at).collect();
    match rows.pop() {
        Some((span, cells)) if cells != ["\0"] => Err(span
            .error("a quote in this row is never closed")
            .help("close it, and double any quote inside a cell")
            .into()),
        _ => to_nodes(rows),
    }
}

fn workbook(path: &Path, name: &str, header: &Header) -> Result<Vec<Node>> {
    if std::fs::metadata(path).map_err(cannot("read", path))?.len() > FILE_BYTES as u64 {
        return Err(files::too_large(name, FILE_BYTES).into());
    }
    let mut workbook = calamine::open_workbook_auto(path)
        .map_err(|error| cannot("read", path)(error).help("save it again as .xlsx or as CSV"))?;
    let mut found = Vec::new();
    for (sheet, range) in workbook.worksheets() {
        let rows: Vec<Vec<String>> = range
            .rows()
            .map(|row| row.iter().map(ToString::to_string).collect())
            .collect();
        found.extend(header_row(rows.iter(), header).map(|(at, _)| {
            (
                sheet,
                range.start().map_or(0, |start| start.0 as usize),
                rows,
                at,
            )
        }));
    }
    if found.len() > 1 {
        let sheets = text::list(found.iter().map(|sheet| &sheet.0), 5);
        return Err(Diagnostic::new(format!(
            "{name} has several sheets with such a header: {sheets}"
        ))
        .help("keep one of them in this file")
        .into());
    }
    let (_, first_row, rows, at) = found
        .pop()
        .ok_or_else(|| no_header(&SourceFile::new(name, String::new()).span(0, 0), header))?;
    // One line of text for each row of the sheet, so that a message's line number is the row's.
    let lines: Vec<_> = rows
        .iter()
        .map(|cells| text::one_line(&cells.join(", "), 200) + "\n")
        .collect();
    let source = SourceFile::new(name, "\n".repeat(first_row) + &lines.concat());
    let spans = lines.iter().scan(first_row, |end, line| {
        Some(source.span(std::mem::replace(end, *end + line.len()), line.len()))
    });
    to_nodes(spans.zip(rows).skip(at).collect())
}

fn to_nodes(rows: Vec<Row>) -> Result<Vec<Node>> {
    let mut rows = rows.into_iter();
    let Some((span, written)) = rows.next() else {
        return Ok(Vec::new());
    };
    let names: Vec<_> = written.iter().map(|name| plain_name(name)).collect();
    let mut problems = Problems::default();
    if let Some(at) =
        (0..names.len()).find(|&at| !names[at].is_empty() && names[..at].contains(&names[at]))
    {
        problems.push(
            span.error(format!("two columns are named `{}`", written[at].trim()))
                .help("rename or remove one of them"),
        );
    }
    let mut nodes = Vec::new();
    // Pasting two sheets together repeats the header.
    for (span, cells) in rows.filter(|(_, cells)| *cells != written) {
        let mut fields = Vec::with_capacity(cells.len());
        for (at, cell) in cells
            .into_iter()
            .enumerate()
            .filter(|(_, cell)| !cell.trim().is_empty())
        {
            match written.get(at).map(|name| name.trim()) {
                None => problems.push(
                    span.error("this row has more cells than the header")
                        .help("put quotes around a cell that holds the separator"),
                ),
                // Exports often number their rows in a first column with no name.
                Some("") if at == 0 => {}
                Some("") => problems.push(
                    span.error(format!("column {} has a value here but no name", at + 1))
                        .help("name it in the header"),
                ),
                Some(key) => fields.push(Field {
                    key: key.to_owned(),
                    span: span.clone(),
                    value: Node {
                        kind: Kind::Text(cell),
                        span: span.clone(),
                    },
                }),
            }
        }
        nodes.extend((!fields.is_empty()).then_some(Node {
            kind: Kind::Map(fields),
            span,
        }));
    }
    problems.or(nodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Result<Vec<Node>> {
        separated(
            &SourceFile::new("t.csv", text.into()),
            &Header {
                is_header: &|names| names.contains(&"id".into()),
                wanted: "id",
            },
        )
    }

    #[test]
    fn any_cell_survives_any_separator_and_title() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let cell: String = (0..rng.usize(0..8))
                .map(|_| {
                    rng.choice([',', ';', '\t', '"', '\n', '|', 'é', '{'])
                        .unwrap()
                })
                .chain(['x'])
                .collect();
            let mut writer = csv::WriterBuilder::new()
                .delimiter(rng.choice(SEPARATORS).unwrap())
                .flexible(true)
                .terminator(csv::Terminator::CRLF)
                .from_writer(vec![]);
            for record in [
                &["Labels, week 3"][..],
                &["", ""],
                &[" ID ", "text"],
                &["", ""],
                &["1", &cell],
            ] {
                writer.write_record(record).unwrap();
            }
            let read = rows(&String::from_utf8(writer.into_inner().unwrap()).unwrap()).unwrap();
            assert_eq!(
                (
                    read.len(),
                    read[0].text_at("text"),
                    read[0].span.place().line
                ),
                (1, Some(&*cell), 5)
            );
        }
    }

    #[test]
    fn a_space_after_each_separator_is_dropped_only_where_the_header_has_it() {
        let read = rows("id, text, more\n1, \"a, b\", c\n").unwrap();
        assert_eq!(
            (read[0].text_at("text"), read[0].text_at("more")),
            (Some("a, b"), Some("c"))
        );
        assert_eq!(
            rows("id,text\n1, a\n").unwrap()[0].text_at("text"),
            Some(" a")
        );
    }

    #[test]
    fn an_open_quote_is_named_rather_than_swallowing_rows() {
        let problems = rows("id,text\n1,a\n2,\"b\n3,c\n").unwrap_err();
        assert_eq!(problems.0[0].span.as_ref().unwrap().place().line, 3);
    }
}
