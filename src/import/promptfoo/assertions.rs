//! promptfoo's assertions, as checks and criteria.

use serde_json::{Value, json};

use super::Findings;
use super::source::{Folder, each, is_code, reference, render_each};
use super::test_cases::transform;
use crate::base::diagnostic::SourceFile;
use crate::base::hash;
use crate::base::json::{as_text, items, word};
use crate::input::yaml;

const RUNNERS: [(&str, &str); 2] = [
    (
        "promptfoo/check.mjs",
        include_str!("../../../shims/promptfoo_check.mjs"),
    ),
    (
        "promptfoo/check.py",
        include_str!("../../../shims/promptfoo_check.py"),
    ),
];

#[derive(Default)]
pub(crate) struct Carried {
    pub checks: Vec<Value>,
    pub criteria: Vec<Value>,
    /// Why an assertion was not.
    pub lost: Vec<String>,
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
fn listed(value: &Value) -> Vec<String> {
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

/// A JavaScript pattern in Rust's dialect, where `\d`, `\w` and `\s` would otherwise take in all of Unicode.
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
                } else if kind == "assert-set" && depth < 8 {
                    self.findings.notes.extend(
                        assertion.get("threshold").map(|_| {
                            "Every member of an `assert-set` must hold here, whatever its `threshold`.".into()
                        }),
                    );
                    self.set(assertion, carried, depth + 1);
                } else {
                    match self.one(kind, assertion) {
                        Ok(Converted::Checks(checks)) => carried.checks.extend(checks),
                        Ok(Converted::Criterion(question)) => carried.criteria.push(
                            json!({format!("{}-{}", kind.replace(':', "-"), carried.criteria.len() + 1): question}),
                        ),
                        Err(why) => {
                            carried.lost.push(why);
                            continue;
                        }
                    }
                    *self.findings.carried.entry(kind.into()).or_default() += 1;
                }
            }
        }
    }

    fn value(&self, assertion: &Value) -> Result<Value, String> {
        match assertion["value"]
            .as_str()
            .filter(|text| text.starts_with("file://"))
            .map(reference)
        {
            Some((name, _)) if name.ends_with(".txt") => {
                self.folder.text(name).map(|text| text.trim().into())
            }
            Some(_) => self.folder.inline(&assertion["value"]),
            None if assertion["value"].is_object() => Ok(assertion["value"].clone()),
            None => render_each(&assertion["value"], &self.test["vars"]),
        }
    }

    fn one(&mut self, written: &str, assertion: &Value) -> Result<Converted, String> {
        let (negated, kind) = written
            .strip_prefix("not-")
            .map_or((false, written), |kind| (true, kind));
        let transforms: Vec<_> = [transform(self.test), word(assertion, &["transform"])]
            .into_iter()
            .filter(|code| !code.is_empty())
            .collect();
        let is_script = matches!(kind, "javascript" | "python");
        let value = if is_script && word(assertion, &["value"]).starts_with("file://") {
            assertion["value"].clone()
        } else {
            self.value(assertion)?
        };
        let text = as_text(&value).into_owned();
        let no_counterpart = || format!("`{written}` has no counterpart");

        if let Some(question) = question(kind, &value) {
            if !transforms.is_empty()
                || self.test["options"]
                    .get("rubricPrompt")
                    .or(assertion.get("rubricPrompt"))
                    .is_some()
            {
                return Err(format!(
                    "`{written}` with a `transform` or its own `rubricPrompt` has no counterpart"
                ));
            }
            if value.is_null() {
                return Err(format!("a `{written}` has an empty value"));
            }
            *self.judge = self.judge.take().or_else(|| {
                assertion
                    .get("provider")
                    .or(self.test["options"].get("provider"))
                    .cloned()
            });
            self.findings
                .notes
                .extend(assertion["threshold"].as_f64().map(|_| {
                    "The judge answers yes or no, so a rubric's `threshold` is not used.".into()
                }));
            let question = if negated {
                format!("Is the following false? {question}")
            } else {
                question
            };
            // A criterion is a template, and this text is already filled in.
            return Ok(Converted::Criterion(
                if question.contains("{{") || question.contains("{%") {
                    format!("{{% raw %}}{question}{{% endraw %}}")
                } else {
                    question
                },
            ));
        }
        let on_text = [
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
        ]
        .contains(&kind);
        if is_script
            || ["contains-json", "levenshtein", "is-refusal"].contains(&kind)
            || (on_text && (!transforms.is_empty() || self.has_tools))
        {
            let value = if kind.ends_with("-any") || kind.ends_with("-all") {
                json!(listed(&value))
            } else {
                value
            };
            let schema = if kind.ends_with("-json") && !value.is_null() {
                Some(schema(&value)?)
            } else {
                None
            };
            return self
                .script(
                    kind,
                    negated,
                    schema.unwrap_or(value),
                    assertion,
                    &transforms,
                )
                .map(|check| Converted::Checks(vec![check]));
        }
        if on_text
            && kind != "is-json"
            && kind != "equals"
            && (text.is_empty()
                || value.is_null()
                || listed(&value).is_empty() && kind.contains("-a"))
        {
            return Err(format!("a `{written}` has an empty value"));
        }

        let threshold = || {
            assertion["threshold"]
                .as_f64()
                .ok_or_else(|| format!("a `{written}` has no threshold"))
        };
        let mut checks = match kind
            .strip_prefix('i')
            .filter(|rest| rest.starts_with("contains"))
            .unwrap_or(kind)
        {
            "equals" => {
                vec![
                    json!({"equals": if value.is_object() || value.is_array() { value } else { text.into() }}),
                ]
            }
            "contains" => vec![json!({"contains": text})],
            "contains-any" => vec![json!({"contains_any": listed(&value)})],
            "contains-all" => vec![json!({"contains_all": listed(&value)})],
            "starts-with" => vec![json!({"starts_with": text})],
            "regex" => vec![json!({"regex": pattern(&text)})],
            "is-json" if value.is_null() => vec![json!({"is_json": true})],
            "is-json" => vec![json!({"json_schema": schema(&value)?})],
            "latency" => vec![json!({"max_time": format!("{}ms", threshold()?.ceil())})],
            "cost" => vec![json!({"max_cost": threshold()?})],
            "word-count" => {
                let bound = |key: &str| {
                    value
                        .as_u64()
                        .or_else(|| text.parse().ok())
                        .or_else(|| value[key].as_u64())
                };
                let words =
                    |count: u64| json!({"regex": format!(r"^\s*(?:\S+(?:\s+|$)){{{count}}}")});
                let least = bound("min").filter(|&least| least > 0).map(words);
                least
                    .into_iter()
                    .chain(bound("max").map(|most| json!({"not": words(most.saturating_add(1))})))
                    .collect()
            }
            "is-valid-openai-tools-call"
            | "is-valid-function-call"
            | "is-valid-openai-function-call" => {
                vec![
                    json!({"not": {"max_tool_calls": 0}}),
                    json!({"tool_args_valid": true}),
                ]
            }
            _ => tool_checks(kind, negated, &value, assertion).ok_or_else(no_counterpart)?,
        };
        if kind.starts_with("icontains") {
            checks[0]["ignore_case"] = true.into();
        }
        if checks.is_empty() {
            return Err(format!("a `{written}` has an empty value"));
        }
        if negated && kind != "trajectory:tool-used" {
            let mut opposites: Vec<_> = checks
                .into_iter()
                .map(|check| json!({"not": check}))
                .collect();
            checks = vec![if opposites.len() == 1 {
                opposites.remove(0)
            } else {
                json!({"any_of": opposites})
            }];
        }
        Ok(Converted::Checks(checks))
    }

    /// Writes the assertion into a file of its own, for one of the two runners to carry out.
    fn script(
        &mut self,
        kind: &str,
        negated: bool,
        value: Value,
        assertion: &Value,
        transforms: &[&str],
    ) -> Result<Value, String> {
        let own = value
            .as_str()
            .filter(|_| matches!(kind, "javascript" | "python"));
        for (name, _) in transforms
            .iter()
            .copied()
            .chain(own)
            .filter(|code| code.starts_with("file://"))
            .map(reference)
        {
            let code = self
                .folder
                .text(name)
                .map_err(|_| format!("the script {name} is missing"))?;
            if !is_code(name)
                || name.ends_with(".rb")
                || name.split('/').any(|part| part == ".." || part.is_empty())
            {
                return Err(format!(
                    "the script {name} must be JavaScript or Python, inside the config's folder"
                ));
            }
            self.findings.note("Scripts were copied to promptfoo/files/. Anything that they import or read must be copied beside them.");
            self.findings
                .files
                .insert(format!("promptfoo/files/{name}"), code);
        }
        let in_python = kind == "python" && transforms.is_empty();
        let needs_python = kind == "python"
            || transforms
                .iter()
                .any(|code| reference(code).0.ends_with(".py"));
        self.findings.files.extend(
            RUNNERS
                .into_iter()
                .zip([!in_python, needs_python])
                .filter(|(_, needed)| *needed)
                .map(|((name, code), _)| (name.into(), code.into())),
        );
        let spec = json!({"type": kind, "not": negated, "value": value, "threshold": assertion["threshold"], "config": assertion["config"], "transforms": transforms, "calls": self.has_tools});
        // The name holds the hash, so that an edit made by importing again counts as an edit of the case.
        let name = format!("promptfoo/{kind}-{}.json", &hash::of(&spec)[..8]);
        self.findings
            .files
            .insert(name.clone(), format!("{spec:#}\n"));
        Ok(
            json!({"script": if in_python { ["python3", RUNNERS[1].0, &name] } else { ["node", RUNNERS[0].0, &name] }}),
        )
    }
}

fn schema(value: &Value) -> Result<Value, String> {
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

fn tool_checks(kind: &str, negated: bool, value: &Value, assertion: &Value) -> Option<Vec<Value>> {
    let name = |step: &Value| {
        step.as_str()
            .or_else(|| step["name"].as_str())
            .map(str::to_owned)
    };
    let names = |steps: &Value| each(steps).iter().map(name).collect::<Option<Vec<_>>>();
    Some(match kind {
        // Negated, a list means that none of them is used.
        "trajectory:tool-used" if value.get("min").or(value.get("max")).is_none() => names(value)?
            .into_iter()
            .map(|name| json!({if negated { "tool_not_called" } else { "tool_called" }: name}))
            .collect(),
        "trajectory:tool-used" => {
            let mut times = json!({"min": value["min"].as_u64().unwrap_or(1).min(value["max"].as_u64().unwrap_or(u64::MAX))});
            value
                .get("max")
                .into_iter()
                .for_each(|most| times["max"] = most.clone());
            let check = json!({"tool_called": {"name": name(value)?, "times": times}});
            vec![if negated {
                json!({"not": check})
            } else {
                check
            }]
        }
        "trajectory:tool-args-match" => {
            let arguments = value
                .get("args")
                .or(value.get("arguments"))
                .filter(|arguments| arguments.is_object())?;
            vec![match word(value, &["mode"]) {
                "exact" => {
                    json!({"expr": format!("tool_calls.exists(call, call.name == {} && call.arguments == {arguments})", json!(name(value)?))})
                }
                _ => json!({"tool_called": {"name": name(value)?, "args": arguments}}),
            }]
        }
        "trajectory:tool-sequence" => {
            let steps =
                names(value.get("steps").unwrap_or(value)).filter(|steps| !steps.is_empty())?;
            vec![
                json!({"tool_order": {if value["mode"] == "exact" { "exact" } else { "in_order" }: steps}}),
            ]
        }
        "trajectory:step-count" if value["type"] == "tool" && value.get("pattern").is_none() => {
            let calls = name(value).map_or_else(
                || "tool_calls".into(),
                |name| format!("tool_calls.filter(call, call.name == {})", json!(name)),
            );
            [("min", ">="), ("max", "<=")]
                .into_iter()
                .filter_map(|(key, sign)| {
                    Some(json!({"expr": format!("size({calls}) {sign} {}", value[key].as_u64()?)}))
                })
                .collect()
        }
        "tool-call-f1" => {
            let wanted = json!(listed(value));
            let least = assertion["threshold"].as_f64().unwrap_or(1.0);
            let made = "tool_calls.map(call, call.name).distinct()";
            let f1 = format!(
                "2.0 * double(size({made}.filter(name, name in {wanted}))) >= {least:?} * double(size({made}) + {})",
                items(&wanted).len()
            );
            vec![json!({"expr": f1})]
        }
        _ => return None,
    })
}
