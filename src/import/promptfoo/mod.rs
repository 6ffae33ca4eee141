//! A promptfoo config, as a suite.
//!
//! Nothing is dropped in silence. A case that would be weaker than its source is written with `skip`
//! and the reason, and the report counts what was carried over and what was not.

mod assertions;
mod prompts;
mod providers;
mod source;
mod test_cases;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde_json::{Map, Value, json};

use self::assertions::{Carried, Converter};
use self::source::Folder;
use super::{slug, unique};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{items, word};
use crate::base::text::{count, list};
use crate::domain::redact::Redactor;
use crate::input::yaml;

/// Keys that change nothing about what passes.
const HARMLESS: [&str; 14] = [
    "description",
    "tags",
    "providers",
    "targets",
    "prompts",
    "tests",
    "defaultTest",
    "scenarios",
    "outputPath",
    "metadata",
    "sharing",
    "writeLatestResults",
    "evaluateOptions",
    "tracing",
];

pub(crate) struct Imported {
    /// Each file's path in the suite, and its text.
    pub files: Vec<(String, String)>,
    pub report: Vec<String>,
}

/// What the parts of an import add to as they go.
#[derive(Default)]
pub(crate) struct Findings {
    files: BTreeMap<String, String>,
    carried: BTreeMap<String, usize>,
    /// Each reason that a case is skipped for, and how many it struck.
    lost: BTreeMap<String, usize>,
    notes: BTreeSet<String>,
}

impl Findings {
    fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }
}

pub(crate) fn import(path: &Path, redactor: &Redactor) -> Result<Imported> {
    let (folder, config) = Folder::open(path)?;
    if config
        .get("prompts")
        .or(config.get("providers"))
        .or(config.get("targets"))
        .is_none()
    {
        return Err(
            Diagnostic::new(format!("{} is not a promptfoo config", path.display()))
                .help("one has `prompts` and `providers`")
                .into(),
        );
    }
    let mut findings = Findings::default();
    for key in config
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .filter(|key| {
            !HARMLESS.contains(&key.as_str())
                && !key.starts_with(['$', 'x'])
                && !key.ends_with("Templates")
        })
    {
        findings.note(format!("The top-level `{key}` is not carried over."));
    }
    let agents = providers::agents(
        config.get("providers").unwrap_or(&config["targets"]),
        &folder,
        &mut findings,
    );
    let prompts = prompts::read(&config["prompts"], &folder);
    let tests = test_cases::expand(&config, &folder, &mut findings)?;

    let mut cases = Vec::new();
    let mut taken = HashSet::new();
    let mut judge = None;
    for (test, number) in tests.iter().zip(1..) {
        let name = Some(slug(word(test, &["description"]), 8))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("test-{number}"));
        let wanted = |prompt: &&prompts::Prompt| {
            test.get("prompts").is_none()
                || items(&test["prompts"])
                    .iter()
                    .any(|label| *label == *prompt.label)
        };
        for prompt in prompts.iter().filter(wanted) {
            let id = if prompts.len() > 1 {
                format!("{name}/{}", slug(&prompt.label, 5))
            } else {
                name.clone()
            };
            let mut converter = Converter {
                folder: &folder,
                findings: &mut findings,
                test,
                has_tools: agents.has_tools,
                judge: &mut judge,
            };
            cases.push(case(
                unique(&id, &mut taken),
                test,
                prompt,
                &mut converter,
                &agents,
            ));
        }
    }

    let mut suite = Map::new();
    suite.extend(
        config
            .get("description")
            .filter(|text| text.is_string())
            .map(|text| ("description".into(), text.clone())),
    );
    suite.extend(agents.config);
    if cases.iter().any(|case| case.get("rubric").is_some()) {
        suite.insert(
            "judge".into(),
            providers::judge(judge.as_ref(), &folder, &mut findings),
        );
    }
    let options = &config["evaluateOptions"];
    suite.extend(
        options["repeat"]
            .as_u64()
            .filter(|&repeat| repeat > 1)
            .map(|repeat| ("trials".into(), repeat.into())),
    );
    suite.extend(
        options["maxConcurrency"]
            .as_u64()
            .filter(|&most| most > 0)
            .map(|most| ("concurrency".into(), most.into())),
    );
    suite.extend(
        options["timeoutMs"]
            .as_u64()
            .filter(|&most| most > 0)
            .map(|most| ("limits".into(), json!({"time": format!("{most}ms")}))),
    );
    let mut suite = Value::from(suite);
    let written = cases.len();
    let unredacted = suite.clone();
    suite = redactor.clear(suite).into_inner();
    if suite != unredacted {
        findings
            .note("A secret in the config was replaced with [redacted]; read it from the environment with ${NAME}.");
    }
    let skipped = cases
        .iter()
        .filter(|case| case.get("skip").is_some())
        .count();
    findings
        .files
        .insert("agent-eval.yaml".into(), yaml::write(&suite));
    findings
        .files
        .insert("cases/imported.yaml".into(), yaml::write(&cases.into()));
    Ok(Imported {
        report: report(&findings, written, skipped),
        files: findings.files.into_iter().collect(),
    })
}

fn case(
    id: String,
    test: &Value,
    prompt: &prompts::Prompt,
    converter: &mut Converter,
    agents: &providers::Agents,
) -> Value {
    let mut lost: Vec<String> = items(&test["lost"])
        .iter()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect();
    let mut case = json!({"id": id});
    if let Some(description) = test.get("description").filter(|text| text.is_string()) {
        case["description"] = description.clone();
    }
    match prompt.render(test) {
        Ok(Value::String(text)) => case["input"] = text.into(),
        Ok(messages) => case["messages"] = messages,
        Err(why) => lost.push(why),
    }
    let Carried {
        checks,
        criteria,
        lost: not_carried,
    } = converter.all();
    lost.extend(not_carried);
    if checks.is_empty() && criteria.is_empty() && lost.is_empty() {
        lost.push("it has no assertions, so it could never fail".into());
    }
    let only: Vec<_> = items(&test["providers"])
        .iter()
        .filter_map(Value::as_str)
        .collect();
    if test.get("providers").is_some() && agents.count > 1 {
        lost.push(format!(
            "it runs only on {}, and a suite runs each case on any agent",
            list(only, 3)
        ));
    }
    let parts = [
        ("vars", test["vars"].clone()),
        ("checks", checks.into()),
        ("rubric", criteria.into()),
        ("metadata", test["metadata"].clone()),
    ];
    for (key, value) in parts.into_iter().filter(|(_, value)| {
        !items(value).is_empty() || value.as_object().is_some_and(|map| !map.is_empty())
    }) {
        case[key] = value;
    }
    let lost: BTreeSet<_> = lost.into_iter().collect();
    if !lost.is_empty() {
        case["skip"] = lost
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("; ")
            .into();
    }
    lost.into_iter()
        .for_each(|why| *converter.findings.lost.entry(why).or_default() += 1);
    case
}

fn report(findings: &Findings, written: usize, skipped: usize) -> Vec<String> {
    let mut lines = vec![format!(
        "Wrote {}, of which {skipped} are marked `skip`.",
        count(written, "case")
    )];
    if !findings.carried.is_empty() {
        lines.push(format!(
            "Carried over: {}.",
            list(
                findings
                    .carried
                    .iter()
                    .map(|(kind, times)| format!("{kind} x{times}")),
                50
            )
        ));
    }
    lines.extend(
        findings
            .lost
            .iter()
            .map(|(why, cases)| format!("Not carried over ({}): {why}.", count(cases, "case"))),
    );
    lines.extend(findings.notes.iter().map(|note| format!("Note: {note}")));
    lines
}
