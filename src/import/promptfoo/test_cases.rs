//! promptfoo's tests, read from their files and multiplied out. Why one cannot be carried over goes
//! under its `lost`.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::Findings;
use super::source::{Folder, each, file_of, is_code, render};
use crate::base::diagnostic::Diagnostic;
use crate::base::json::{items, word};
use crate::input::node::Node;
use crate::input::table::{self, Header};
use crate::io::files;

const MOST_TESTS: usize = 100_000;
/// Every assertion type of promptfoo's, so that a CSV cell which names one is not taken for
/// `equals`.
const TYPES: &str = "\
    answer-relevance bleu classifier contains contains-all contains-any contains-html \
    contains-json contains-sql contains-xml context-faithfulness context-recall \
    context-relevance conversation-relevance cost equals factuality finish-reason g-eval gleu \
    guardrails icontains icontains-all icontains-any is-html is-json is-refusal is-sql \
    is-valid-function-call is-valid-openai-function-call is-valid-openai-tools-call is-xml \
    javascript latency levenshtein llm-rubric max-score meteor model-graded-closedqa \
    model-graded-factuality moderation perplexity perplexity-score pi python regex rouge-n ruby \
    select-best similar starts-with tool-call-f1 webhook word-count";
const KNOWN_OPTIONS: [&str; 10] = [
    "prefix",
    "suffix",
    "transform",
    "postprocess",
    "provider",
    "rubricPrompt",
    "disableVarExpansion",
    "disableDefaultAsserts",
    "disableConversationVar",
    "runSerially",
];

pub(crate) fn expand(
    config: &Value,
    folder: &Folder,
    findings: &mut Findings,
) -> Result<Vec<Value>, Diagnostic> {
    let default = folder
        .inline(&config["defaultTest"])
        .unwrap_or_else(|why| json!({"lost": [format!("its defaultTest cannot be read: {why}")]}));
    let mut tests = load(&config["tests"], folder);
    for scenario in load(&config["scenarios"], folder) {
        let own = load(&scenario["tests"], folder);
        let settings = load(&scenario["config"], folder);
        tests.extend(
            settings
                .iter()
                .flat_map(|setting| own.iter().map(|test| merge(setting, test)))
                .take(MOST_TESTS + 1),
        );
        tests.extend(scenario.get("lost").map(|_| scenario.clone()));
    }
    if tests.is_empty() {
        tests.push(json!({}));
    }
    let mut expanded = Vec::new();
    for test in &tests {
        let mut default = default.clone();
        if test["options"]["disableDefaultAsserts"] == true && default.is_object() {
            default["assert"] = json!([]);
        }
        let mut test = merge(&default, test);
        note_losses(&mut test, findings);
        match combinations(&test, folder) {
            Ok(all) => expanded.extend(
                all.into_iter()
                    .map(|vars| merge(&test, &json!({"vars": vars}))),
            ),
            Err(why) => expanded.push(merge(&test, &json!({"lost": [why]}))),
        }
        if expanded.len() > MOST_TESTS {
            return Err(Diagnostic::new(format!(
                "this config expands to more than the limit of {MOST_TESTS} tests"
            ))
            .help("split it, or set `options.disableVarExpansion`"));
        }
    }
    Ok(expanded)
}

/// Lists are joined, maps merge one level deep, and otherwise `test` wins.
fn merge(base: &Value, test: &Value) -> Value {
    let mut merged = base.as_object().cloned().unwrap_or_default();
    for (key, value) in test.as_object().into_iter().flatten() {
        match (key.as_str(), merged.get_mut(key), value) {
            ("assert" | "lost", Some(Value::Array(earlier)), Value::Array(later)) => {
                earlier.extend_from_slice(later)
            }
            (
                "vars" | "options" | "metadata",
                Some(Value::Object(earlier)),
                Value::Object(later),
            ) => earlier.extend(later.clone()),
            _ => drop(merged.insert(key.clone(), value.clone())),
        }
    }
    merged.into()
}

fn note_losses(test: &mut Value, findings: &mut Findings) {
    let own = ["provider", "providerOutput", "assertScoringFunction"]
        .into_iter()
        .filter(|key| test.get(key).is_some());
    let options = test["options"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .filter(|key| !KNOWN_OPTIONS.contains(&key.as_str()));
    let lost: Vec<_> = own
        .map(|key| format!("a test's own `{key}` has no counterpart"))
        .chain(options.map(|key| format!("the test option `{key}` has no counterpart")))
        .collect();
    if test.get("threshold").is_some() {
        findings.note(
            "A `threshold` let one assertion outvote another. \
             Here every check must hold, which is stricter.",
        );
    }
    *test = merge(test, &json!({"lost": lost}));
}

fn load(tests: &Value, folder: &Folder) -> Vec<Value> {
    let mut loaded = Vec::new();
    for entry in each(tests) {
        let Some(source) = entry.as_str().or_else(|| entry["path"].as_str()) else {
            loaded.push(entry.clone());
            continue;
        };
        match from_source(source, folder) {
            Ok(files) => loaded.extend(files.into_iter().flatten()),
            Err(why) => loaded.push(json!({"lost": [why]})),
        }
    }
    loaded
}

/// The tests of each file that `source` names.
fn from_source(source: &str, folder: &Folder) -> Result<Vec<Vec<Value>>, String> {
    if source.contains("://") && !source.starts_with("file://") {
        return Err(format!(
            "its tests come from {source}, and an import fetches nothing"
        ));
    }
    folder.read_matching(file_of(source), |name| from_file(name, folder))
}

fn from_file(name: &str, folder: &Folder) -> Result<Vec<Value>, String> {
    if is_code(name) {
        return Err(format!("its tests come from {name}, which is code"));
    }
    let without_sheet = name.split('#').next().unwrap_or(name);
    if !matches!(
        files::extension(Path::new(without_sheet)).as_str(),
        "csv" | "xlsx"
    ) {
        return Ok(each(&folder.data(name)?).to_vec());
    }
    let path = folder.path(name);
    if !path.is_file() {
        return Err(format!("the file {name} is missing"));
    }
    let header = Header {
        is_header: &|names| names.iter().any(|name| !name.is_empty()),
        wanted: "column names",
    };
    let rows =
        table::read(&path, name, &header).map_err(|problems| format!("{name}: {problems}"))?;
    Ok(rows.iter().map(from_row).collect())
}

fn from_row(row: &Node) -> Value {
    let mut test = json!({"vars": {}, "options": {}, "metadata": {}});
    let mut assertions = Vec::new();
    for field in row.fields() {
        let column = field.key.as_str();
        let cell = field.value.text().unwrap_or_default();
        match column.strip_prefix("__") {
            None => test["vars"][column] = cell.into(),
            Some(name) if name.starts_with("expected") => assertions.push(from_cell(cell.trim())),
            Some(name @ ("prefix" | "suffix")) => test["options"][name] = cell.into(),
            Some(name @ ("description" | "threshold" | "providerOutput")) => {
                test[name] = cell.into()
            }
            Some(name) if name.starts_with("metadata:") || name == "metric" => {
                test["metadata"][name.trim_start_matches("metadata:").trim_end_matches("[]")] =
                    cell.into()
            }
            Some(_) => test["lost"] = json!([format!("the column `{column}` has no counterpart")]),
        }
    }
    test["assert"] = assertions.into();
    test
}

/// `not-type(threshold):value`, where anything that names no type is `equals` on the whole cell.
fn from_cell(cell: &str) -> Value {
    let (head, value) = cell
        .split_once(':')
        .map_or((cell, None), |(head, value)| (head, Some(value.trim())));
    let (kind, threshold) = head
        .strip_suffix(')')
        .and_then(|head| head.split_once('('))
        .map_or((head, None), |(kind, number)| {
            (kind, number.parse::<f64>().ok())
        });
    match kind {
        "fn" | "eval" => json!({"type": "javascript", "value": value}),
        "grade" => json!({"type": "llm-rubric", "value": value}),
        "file" if is_code(file_of(cell)) => {
            let language = if file_of(cell).ends_with(".py") {
                "python"
            } else {
                "javascript"
            };
            json!({"type": language, "value": cell})
        }
        _ if TYPES
            .split(' ')
            .any(|known| known == kind.trim_start_matches("not-")) =>
        {
            json!({"type": kind, "value": value, "threshold": threshold})
        }
        _ => json!({"type": "equals", "value": cell}),
    }
}

/// Every set of variables that a test stands for.
fn combinations(test: &Value, folder: &Folder) -> Result<Vec<Value>, String> {
    let given = match &test["vars"] {
        Value::String(name) => folder.data(file_of(name))?,
        vars => vars.clone(),
    };
    let mut all = vec![json!({})];
    for (name, value) in given.as_object().into_iter().flatten() {
        let expands = items(value).first().is_some_and(Value::is_string)
            && test["options"]["disableVarExpansion"] != true;
        let written = if expands {
            items(value)
        } else {
            std::slice::from_ref(value)
        };
        let mut choices = Vec::new();
        for choice in written {
            choices.extend(values(choice, folder)?);
        }
        all = all
            .iter()
            .flat_map(|vars| choices.iter().map(move |choice| with(vars, name, choice)))
            .take(MOST_TESTS + 1)
            .collect();
    }
    // Values are templates too, and may name each other.
    all.iter().map(|vars| filled(&filled(vars)?)).collect()
}

fn with(vars: &Value, name: &str, value: &Value) -> Value {
    let mut vars = vars.clone();
    vars[name] = value.clone();
    vars
}

fn filled(vars: &Value) -> Result<Value, String> {
    let mut filled = Map::new();
    for (name, value) in vars.as_object().into_iter().flatten() {
        let value = match value.as_str() {
            Some(text) => render(text, vars)?.into(),
            None => value.clone(),
        };
        filled.insert(name.clone(), value);
    }
    Ok(filled.into())
}

fn values(value: &Value, folder: &Folder) -> Result<Vec<Value>, String> {
    let Some(text) = value.as_str() else {
        return Ok(vec![value.clone()]);
    };
    if !text.starts_with("file://") {
        return Ok(vec![text.strip_suffix('\n').unwrap_or(text).into()]);
    }
    folder.read_matching(file_of(text), |name| value_in_file(name, folder))
}

fn value_in_file(name: &str, folder: &Folder) -> Result<Value, String> {
    match files::extension(Path::new(name)).as_str() {
        _ if is_code(name) => Err(format!("a variable comes from {name}, which is code")),
        "yaml" | "yml" => folder.data(name).map(|data| data.to_string().into()),
        _ => folder.text(name).map(|text| text.trim().into()),
    }
}

/// The transform that applies to a test's output before any assertion.
pub(crate) fn transform(test: &Value) -> &str {
    word(&test["options"], &["transform", "postprocess"])
}
