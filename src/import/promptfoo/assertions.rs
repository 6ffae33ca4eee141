//! promptfoo's assertions, as checks and criteria.

use serde_json::{Value, json};

use super::source::{Folder, each, file_of, render_each};
use super::test_cases::transform;
use super::{Findings, trajectory};
use crate::base::diagnostic::SourceFile;
use crate::base::json::{as_text, word};
use crate::input::yaml;

const SET_NESTING: usize = 8;
/// The assertions that test the output as text.
const ON_TEXT: [&str; 10] = [
    "equals",
    "contains",
    "icontains",
    "contains-any",
    "icontains-any",
    "contains-all",
    "icontains-all",
    "starts-with",
    "regex",
    "is-json",
];
/// Those that no check can stand in for, but a runner can carry out.
const ONLY_BY_RUNNER: [&str; 3] = ["contains-json", "levenshtein", "is-refusal"];

#[derive(Default)]
pub(crate) struct Carried {
    pub checks: Vec<Value>,
    pub criteria: Vec<Value>,
    /// Why an assertion was not.
    pub lost: Vec<String>,
}

/// One assertion, with its value read and filled in.
pub(super) struct Assertion<'a> {
    /// Its type as written, with any `not-`.
    pub written: &'a str,
    pub kind: &'a str,
    pub negated: bool,
    pub value: Value,
    pub settings: &'a Value,
    pub transforms: Vec<&'a str>,
}

impl Assertion<'_> {
    fn empty(&self) -> String {
        format!("a `{}` has an empty value", self.written)
    }

    fn threshold(&self) -> Result<f64, String> {
        self.settings["threshold"]
            .as_f64()
            .ok_or_else(|| format!("a `{}` has no threshold", self.written))
    }
}

pub(super) fn is_script(kind: &str) -> bool {
    matches!(kind, "javascript" | "python")
}

enum Converted {
    Checks(Vec<Value>),
    Criterion(String),
}

pub(crate) struct Converter<'a> {
    pub folder: &'a Folder,
    pub findings: &'a mut Findings,
    pub test: &'a Value,
    /// Whether a provider offers tools, in which case promptfoo's output may be the calls.
    pub has_tools: bool,
    /// The first judge that any test names.
    pub judge: &'a mut Option<Value>,
}

/// The items of an `any` or `all` assertion, which one string gives with commas.
pub(super) fn listed(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .trim(csv::Trim::All)
                .from_reader(text.as_bytes());
            reader
                .records()
                .flatten()
                .flat_map(|record| record.iter().map(str::to_owned).collect::<Vec<_>>())
                .filter(|item| !item.is_empty())
                .collect()
        }
        list => each(list)
            .iter()
            .map(|item| as_text(item).into_owned())
            .collect(),
    }
}

/// A JavaScript pattern in Rust's dialect, where `\d`, `\w` and `\s` would otherwise take in all of
/// Unicode.
fn pattern(javascript: &str) -> String {
    let mut out = String::new();
    let mut letters = javascript.chars();
    let mut in_class = false;
    while let Some(letter) = letters.next() {
        match (letter, if letter == '\\' { letters.next() } else { None }) {
            (_, Some('d')) => out += "[0-9]",
            (_, Some('D')) => out += "[^0-9]",
            (_, Some('w')) => out += "[0-9A-Za-z_]",
            (_, Some('W')) => out += "[^0-9A-Za-z_]",
            (_, Some(plain @ ('/' | '<' | '>'))) => out.push(plain),
            (_, Some(escaped)) => out.extend(['\\', escaped]),
            ('[' | '&' | '~', _) if in_class => out.extend(['\\', letter]),
            _ => {
                in_class = letter == '[' || (in_class && letter != ']');
                out.push(letter);
            }
        }
    }
    out
}

impl Converter<'_> {
    pub(crate) fn all(&mut self) -> Carried {
        let mut carried = Carried::default();
        self.set(self.test, &mut carried, 0);
        carried
    }

    fn set(&mut self, owner: &Value, carried: &mut Carried, depth: usize) {
        for written in each(&owner["assert"]) {
            let assertions = self.folder.inline(written).unwrap_or_else(|why| {
                carried.lost.push(why);
                Value::Null
            });
            for assertion in each(&assertions) {
                let kind = word(assertion, &["type"]);
                if assertion["weight"] == 0 {
                    self.findings
                        .note("An assertion of weight 0 cannot fail, so it is left out.");
                } else if kind == "assert-set" && depth < SET_NESTING {
                    if assertion.get("threshold").is_some() {
                        self.findings.note(
                            "Every member of an `assert-set` must hold here, \
                             whatever its `threshold`.",
                        );
                    }
                    self.set(assertion, carried, depth + 1);
                } else {
                    self.carry(kind, assertion, carried);
                }
            }
        }
    }

    fn carry(&mut self, kind: &str, assertion: &Value, carried: &mut Carried) {
        match self.one(kind, assertion) {
            Ok(Converted::Checks(checks)) => carried.checks.extend(checks),
            Ok(Converted::Criterion(question)) => {
                let id = format!("{}-{}", kind.replace(':', "-"), carried.criteria.len() + 1);
                carried.criteria.push(json!({id: question}));
            }
            Err(why) => {
                carried.lost.push(why);
                return;
            }
        }
        *self.findings.carried.entry(kind.into()).or_default() += 1;
    }

    fn value(&self, assertion: &Value) -> Result<Value, String> {
        match assertion["value"]
            .as_str()
            .filter(|text| text.starts_with("file://"))
            .map(file_of)
        {
            Some(name) if name.ends_with(".txt") => {
                self.folder.text(name).map(|text| text.trim().into())
            }
            Some(_) => self.folder.inline(&assertion["value"]),
            None if assertion["value"].is_object() => Ok(assertion["value"].clone()),
            None => render_each(&assertion["value"], &self.test["vars"]),
        }
    }

    fn one(&mut self, written: &str, settings: &Value) -> Result<Converted, String> {
        let kind = written.strip_prefix("not-").unwrap_or(written);
        let transforms = [transform(self.test), word(settings, &["transform"])]
            .into_iter()
            .filter(|code| !code.is_empty())
            .collect();
        let value = if is_script(kind) && word(settings, &["value"]).starts_with("file://") {
            settings["value"].clone()
        } else {
            self.value(settings)?
        };
        let assertion = Assertion {
            written,
            kind,
            negated: written.starts_with("not-"),
            value,
            settings,
            transforms,
        };

        if let Some(question) = question(kind, &assertion.value) {
            return self
                .criterion(&assertion, question)
                .map(Converted::Criterion);
        }
        if self.needs_runner(&assertion) {
            let check = self.script(assertion)?;
            return Ok(Converted::Checks(vec![check]));
        }
        checks(&assertion).map(Converted::Checks)
    }

    fn needs_runner(&self, assertion: &Assertion) -> bool {
        let may_not_be_the_answer = !assertion.transforms.is_empty() || self.has_tools;
        is_script(assertion.kind)
            || ONLY_BY_RUNNER.contains(&assertion.kind)
            || (ON_TEXT.contains(&assertion.kind) && may_not_be_the_answer)
    }

    fn criterion(&mut self, assertion: &Assertion, mut question: String) -> Result<String, String> {
        let settings = assertion.settings;
        let options = &self.test["options"];
        let has_own_prompt =
            options.get("rubricPrompt").is_some() || settings.get("rubricPrompt").is_some();
        if !assertion.transforms.is_empty() || has_own_prompt {
            return Err(format!(
                "`{}` with a `transform` or its own `rubricPrompt` has no counterpart",
                assertion.written
            ));
        }
        if assertion.value.is_null() {
            return Err(assertion.empty());
        }
        if self.judge.is_none() {
            *self.judge = settings
                .get("provider")
                .or(options.get("provider"))
                .cloned();
        }
        if settings["threshold"].as_f64().is_some() {
            self.findings
                .note("The judge answers yes or no, so a rubric's `threshold` is not used.");
        }
        if assertion.negated {
            question = format!("Is the following false? {question}");
        }
        // A criterion is a template, and this text is already filled in.
        if question.contains("{{") || question.contains("{%") {
            question = format!("{{% raw %}}{question}{{% endraw %}}");
        }
        Ok(question)
    }
}

fn checks(assertion: &Assertion) -> Result<Vec<Value>, String> {
    let kind = assertion.kind;
    let text = as_text(&assertion.value);
    if looks_for_nothing(assertion, &text) {
        return Err(assertion.empty());
    }
    let mut checks = plain_checks(assertion, &text)?;
    if kind.starts_with("icontains") {
        checks[0]["ignore_case"] = true.into();
    }
    if checks.is_empty() {
        return Err(assertion.empty());
    }
    if assertion.negated && kind != "trajectory:tool-used" {
        return Ok(vec![opposite_of_all(checks)]);
    }
    Ok(checks)
}

fn looks_for_nothing(assertion: &Assertion, text: &str) -> bool {
    let Assertion { kind, value, .. } = assertion;
    if !ON_TEXT.contains(kind) || matches!(*kind, "is-json" | "equals") {
        return false;
    }
    text.is_empty() || value.is_null() || (takes_list(kind) && listed(value).is_empty())
}

pub(super) fn takes_list(kind: &str) -> bool {
    kind.ends_with("-any") || kind.ends_with("-all")
}

/// The checks for an assertion, before letter case and `not-` are applied.
fn plain_checks(assertion: &Assertion, text: &str) -> Result<Vec<Value>, String> {
    let value = &assertion.value;
    let check = match assertion.kind {
        "equals" if value.is_object() || value.is_array() => json!({"equals": value}),
        "equals" => json!({"equals": text}),
        "contains" | "icontains" => json!({"contains": text}),
        "contains-any" | "icontains-any" => json!({"contains_any": listed(value)}),
        "contains-all" | "icontains-all" => json!({"contains_all": listed(value)}),
        "starts-with" => json!({"starts_with": text}),
        "regex" => json!({"regex": pattern(text)}),
        "is-json" if value.is_null() => json!({"is_json": true}),
        "is-json" => json!({"json_schema": schema(value)?}),
        "latency" => json!({"max_time": format!("{}ms", assertion.threshold()?.ceil())}),
        "cost" => json!({"max_cost": assertion.threshold()?}),
        "word-count" => return Ok(word_count(value, text)),
        "is-valid-openai-tools-call"
        | "is-valid-function-call"
        | "is-valid-openai-function-call" => {
            return Ok(vec![
                json!({"not": {"max_tool_calls": 0}}),
                json!({"tool_args_valid": true}),
            ]);
        }
        _ => {
            return trajectory::checks(assertion)
                .ok_or_else(|| format!("`{}` has no counterpart", assertion.written));
        }
    };
    Ok(vec![check])
}

fn word_count(value: &Value, text: &str) -> Vec<Value> {
    let exact = value.as_u64().or_else(|| text.parse().ok());
    let mut checks = Vec::new();
    if let Some(least) = exact.or(value["min"].as_u64())
        && least > 0
    {
        checks.push(at_least_words(least));
    }
    if let Some(most) = exact.or(value["max"].as_u64()) {
        checks.push(json!({"not": at_least_words(most.saturating_add(1))}));
    }
    checks
}

fn at_least_words(count: u64) -> Value {
    json!({"regex": format!(r"^\s*(?:\S+(?:\s+|$)){{{count}}}")})
}

fn opposite_of_all(checks: Vec<Value>) -> Value {
    let mut opposites: Vec<_> = checks
        .into_iter()
        .map(|check| json!({"not": check}))
        .collect();
    if opposites.len() == 1 {
        opposites.remove(0)
    } else {
        json!({"any_of": opposites})
    }
}

pub(super) fn schema(value: &Value) -> Result<Value, String> {
    let Some(text) = value.as_str() else {
        return Ok(value.clone());
    };
    yaml::parse(&SourceFile::new("", text.into()))
        .map(|node| node.json())
        .map_err(|problem| format!("a JSON schema cannot be read: {}", problem.message))
}

/// The yes/no question that a model-graded assertion asks.
fn question(kind: &str, value: &Value) -> Option<String> {
    let text = each(value)
        .iter()
        .map(as_text)
        .collect::<Vec<_>>()
        .join(" ");
    Some(match kind {
        "llm-rubric" | "model-graded-closedqa" | "g-eval" => {
            format!("Does the final answer meet this rubric? {text}")
        }
        "factuality" | "model-graded-factuality" => {
            format!("Is the final answer factually consistent with this reference? {text}")
        }
        "trajectory:goal-success" => {
            format!(
                "Did the agent achieve this goal? {}",
                value["goal"].as_str().unwrap_or(&text)
            )
        }
        _ => return None,
    })
}
