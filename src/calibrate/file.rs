//! Reads a labels file: CSV, xlsx or JSON Lines.

use std::collections::HashMap;
use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Problems, Result};
use crate::base::text::suggest;
use crate::input::node::{Kind, Node};
use crate::input::table::{self, Header, plain_name};
use crate::results::calibration::Item;

pub(crate) const COLUMNS: [&str; 16] = [
    "id",
    "human",
    "annotator",
    "rubric",
    "criterion",
    "judge",
    "reason",
    "case",
    "input",
    "output",
    "expected",
    "transcript",
    "question",
    "vars",
    "sample",
    "version",
];
/// A file with a wrong column is wrong in every row, and a few of them tell the story.
const SHOWN: usize = 20;

pub(crate) struct Labels {
    pub items: Vec<Item>,
    /// The first row of each item, with our own column names.
    pub rows: Vec<Node>,
    /// Rows whose label is still blank.
    pub unlabelled: usize,
}

fn verdict(row: &Node, column: &str) -> Result<Option<bool>, Diagnostic> {
    let Some(cell) = row
        .get(column)
        .filter(|cell| !matches!(cell.kind, Kind::Null))
    else {
        return Ok(None);
    };
    let written = cell
        .text()
        .map_or_else(|| cell.json().to_string(), |text| text.trim().to_owned());
    if let Some(passes) = crate::base::text::yes_or_no(&written) {
        return Ok(Some(passes));
    }
    match written.to_lowercase().as_str() {
        "pass" | "passed" | "y" | "1" | "1.0" | "1,0" | "1.00" | "1,00" => Ok(Some(true)),
        "fail" | "failed" | "n" | "0" | "0.0" | "0,0" | "0.00" | "0,00" => Ok(Some(false)),
        "" => Ok(None),
        _ => Err(row
            .error(format!(
                "unknown label `{written}` under `{column}` in row {}",
                row.span.place().line
            ))
            .help("write pass or fail; yes/no, true/false and 1/0 also do")),
    }
}

pub(crate) fn cell<'a>(row: &'a Node, column: &str) -> &'a str {
    row.text_at(column).unwrap_or_default().trim()
}

/// `columns` maps our names to the file's headers.
pub(crate) fn read(path: &Path, columns: &[(String, String)]) -> Result<Labels> {
    let mut ours = HashMap::new();
    for (name, header) in columns {
        let known = COLUMNS
            .into_iter()
            .find(|column| *column == plain_name(name));
        let known = known.ok_or_else(|| {
            Diagnostic::new(format!("--column: a labels file has no `{name}`"))
                .help(suggest(name, COLUMNS))
        })?;
        ours.insert(plain_name(header), known);
    }
    let human = ours
        .iter()
        .find(|(_, name)| **name == "human")
        .map_or("human", |(header, _)| header)
        .to_owned();
    let wanted = format!("a `{human}` column; name yours with --column human=HEADER");
    let name = path.display().to_string();
    let mut rows = table::read(
        path,
        &name,
        &Header {
            is_header: &|names| names.contains(&human),
            wanted: &wanted,
        },
    )?;
    if let Some(header) = ours.keys().find(|header| !has_column(&rows, header)) {
        return Err(
            Diagnostic::new(format!("{name} has nothing under `{header}`"))
                .help("check the header given with --column")
                .into(),
        );
    }
    for row in &mut rows {
        rename_columns(row, &ours);
    }
    let labels = group(rows, &name)?;
    if labels.items.is_empty() {
        return Err(Diagnostic::new(format!("{name} holds no labels"))
            .help(format!("fill in {wanted}"))
            .into());
    }
    Ok(labels)
}

fn has_column(rows: &[Node], header: &str) -> bool {
    rows.iter()
        .flat_map(Node::fields)
        .any(|field| plain_name(&field.key) == header)
}

/// `ours` gives our name for each header that `--column` chose.
fn rename_columns(row: &mut Node, ours: &HashMap<String, &str>) {
    let Kind::Map(fields) = &mut row.kind else {
        return;
    };
    fields.retain_mut(|field| {
        let plain = plain_name(&field.key);
        match (ours.get(&plain), COLUMNS.contains(&plain.as_str())) {
            (Some(name), _) => field.key = (*name).into(),
            // A column of that name is not the one that --column chose.
            (None, true) if ours.values().any(|name| *name == plain) => return false,
            (None, true) => field.key = plain,
            (None, false) => {}
        }
        true
    });
}

/// `RUBRIC/CRITERION`, or whichever of the two the row has.
fn criterion_id(row: &Node) -> String {
    let rubric = cell(row, "rubric");
    let criterion = cell(row, "criterion");
    if rubric.is_empty() || criterion.is_empty() {
        return [rubric, criterion].concat();
    }
    let prefix = format!("{rubric}/");
    let name = criterion.strip_prefix(&prefix).unwrap_or(criterion);
    prefix + name
}

/// One item for each id and criterion, with a label for each person.
fn group(rows: Vec<Node>, name: &str) -> Result<Labels> {
    let mut labels = Labels {
        items: Vec::new(),
        rows: Vec::new(),
        unlabelled: 0,
    };
    let mut problems = Problems::default();
    let mut index = HashMap::with_capacity(rows.len());
    for row in rows {
        if let Some(version) = row
            .count_at("version")
            .filter(|_| row.get("sample").is_some())
        {
            crate::store::check_version(Some(version), super::VERSION, name)?;
        }
        problems.keep(add(&mut labels, &mut index, row));
        if problems.0.len() == SHOWN {
            break;
        }
    }
    // Each labelled item of a sample's group stands for its share of that group.
    let mut labelled = HashMap::<&str, f64>::new();
    labels
        .rows
        .iter()
        .for_each(|row| *labelled.entry(cell(row, "sample")).or_default() += 1.0);
    for (item, sample) in labels
        .items
        .iter_mut()
        .zip(labels.rows.iter().map(|row| cell(row, "sample")))
    {
        item.weight = super::sample::group_size(sample).map_or(1.0, |size| size / labelled[sample]);
    }
    problems.or(labels)
}

fn add(
    labels: &mut Labels,
    index: &mut HashMap<(String, String), usize>,
    row: Node,
) -> Result<(), Diagnostic> {
    let (Some(human), judge) = (verdict(&row, "human")?, verdict(&row, "judge")?) else {
        labels.unlabelled += 1;
        return Ok(());
    };
    let id = match cell(&row, "id") {
        "" => format!("row {}", row.span.place().line),
        id => id.to_owned(),
    };
    let criterion = criterion_id(&row);
    let person = cell(&row, "annotator").to_lowercase();
    let at = *index
        .entry((id.clone(), criterion.to_lowercase()))
        .or_insert(labels.items.len());
    let Some((item, first)) = labels.items.get_mut(at).zip(labels.rows.get(at)) else {
        labels.items.push(Item {
            id,
            criterion,
            labels: vec![(person, human)],
            weight: 1.0,
            judge,
            reason: cell(&row, "reason").to_owned(),
        });
        labels.rows.push(row);
        return Ok(());
    };

    let clash = |what: &str, help: &str| {
        Err(row
            .error(format!(
                "row {} gives `{id}` {what}; `{id}` is first in row {}",
                row.span.place().line,
                first.span.place().line
            ))
            .help(help))
    };
    let differs =
        |column| !cell(&row, column).is_empty() && cell(&row, column) != cell(first, column);
    match item.labels.iter().find(|(other, _)| *other == person) {
        Some((_, earlier)) if *earlier != human => {
            return clash(
                "a conflicting label by the same person",
                "keep one of the two, or tell people apart with an `annotator` column",
            );
        }
        _ if differs("output") || item.judge.zip(judge).is_some_and(|(a, b)| a != b) => {
            return clash(
                "another output or judge's verdict",
                "give each answer its own id",
            );
        }
        Some(_) => {}
        None => item.labels.push((person, human)),
    }
    item.judge = item.judge.or(judge);
    Ok(())
}
