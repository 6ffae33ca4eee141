//! `expr` checks, in CEL. A misspelt name or a mismatched type is an error there, never a quiet pass.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program, RuntimeOptions};
use serde_json::{Value, json};

use super::Evidence;
use super::content::json_in;
use super::finding::{Basis, Finding, Tested, Unknown};
use crate::base::limits::{EXPRESSION_BYTES, EXPRESSION_STEPS};
use crate::base::text::suggest;
use crate::domain::matcher::quoted;
use crate::domain::transcript::ToolCall;
use crate::domain::trial::Mismatch;

const NAMES: [&str; 8] = [
    "output",
    "json",
    "tool_calls",
    "usage",
    "metadata",
    "vars",
    "expected",
    "input",
];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [
        cel::extensions::strings,
        cel::extensions::lists,
        cel::extensions::math,
        cel::extensions::sets,
    ] {
        environment
            .add_extension(extension)
            .expect("the standard extensions do not overlap");
    }
    environment.set_options(RuntimeOptions::default().with_max_iterations(EXPRESSION_STEPS));
    Arc::new(environment)
});

pub(crate) fn compile(source: &str) -> Result<Program, String> {
    // Evaluation recurses once for each operator in a chain.
    if source.len() > EXPRESSION_BYTES
        || source
            .matches([
                '+', '-', '*', '/', '%', '.', '[', '(', '!', '?', '<', '>', '=',
            ])
            .count()
            > 300
    {
        return Err(format!(
            "it is longer than {EXPRESSION_BYTES} bytes or 300 operators; use a `script` check"
        ));
    }
    let program = ENVIRONMENT.compile(source).map_err(|errors| {
        errors
            .errors
            .first()
            .map_or_else(String::new, |error| error.msg.clone())
    })?;
    // A dry run finds misspelt names before anything is spent. Other errors may only mean that the stand-ins are wrong.
    let dry_run = run(&program, |name| {
        Some(if name == "tool_calls" {
            json!([])
        } else if name == "output" {
            json!("")
        } else {
            json!({})
        })
    });
    match dry_run {
        Err(ExecutionError::UndeclaredReference(name)) => Err(format!(
            "`{name}` is not defined; {}",
            suggest(&name, NAMES)
        )),
        _ if !NAMES
            .iter()
            .any(|name| program.references().has_variable(name)) =>
        {
            Err("it reads nothing, so its result never changes".into())
        }
        _ => Ok(program),
    }
}

/// JSON integers become `int`. As `uint`, which serde would make them, `n + 1` would be a type error.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => number.as_i64().map_or_else(
            || cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)),
            cel::Value::Int,
        ),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), convert(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn used(program: &Program) -> Vec<&'static str> {
    let references = program.references();
    NAMES
        .into_iter()
        .filter(|name| references.has_variable(name))
        .collect()
}

fn run(
    program: &Program,
    look_up: impl Fn(&str) -> Option<Value>,
) -> Result<cel::Value, ExecutionError> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    for name in used(program) {
        if let Some(value) = look_up(name) {
            context.add_variable_from_value(name, convert(&value));
        }
    }
    program.execute(&context)
}

/// How many of a trial's earlier states are tried, to learn whether an answer rests on an act.
const EARLIER_STATES: usize = 100;

/// A call as an expression sees it. What was not seen has no key, so that reading it is an error.
fn listed(call: &ToolCall, source: &str) -> Value {
    let mut listed = call.to_reply();
    // Expressions compare names exactly, so a call goes by the spelling of its tool that this one uses.
    let mut literals = source.split(['"', '\'']).skip(1).step_by(2);
    if let Some(spelling) = literals.find(|literal| call.is_to(literal)) {
        listed["name"] = spelling.into();
    }
    listed
}

/// What an expression reads of a trial, or of an earlier state of it.
#[derive(Clone, Copy)]
struct Scope<'a> {
    source: &'a str,
    evidence: &'a Evidence<'a>,
    output: &'a str,
    calls: usize,
}

impl Scope<'_> {
    fn look_up(self, name: &str) -> Option<Value> {
        let Evidence {
            case,
            transcript,
            steps,
            ..
        } = self.evidence;
        match name {
            "output" => Some(json!(self.output)),
            "json" => json_in(self.output).ok(),
            // One that reads `made` tells asked calls from made ones itself.
            "tool_calls" if self.source.contains(".made") => Some(
                transcript
                    .tool_calls
                    .as_ref()?
                    .iter()
                    .take(self.calls)
                    .map(|call| listed(call, self.source))
                    .collect(),
            ),
            "tool_calls" => Some(
                steps
                    .as_ref()?
                    .iter()
                    .take(self.calls)
                    .map(|step| listed(step.call, self.source))
                    .collect(),
            ),
            "usage" => Some(json!(transcript.usage)),
            "metadata" => Some(json!(transcript.metadata)),
            "vars" => Some(json!(case.vars)),
            "input" => Some(json!(case.input_text())),
            _ => case.expected.clone(),
        }
    }

    /// An answer rests on an act if it was the other one before the agent had answered, or had made some call.
    fn basis(self, program: &Program, holds: bool) -> Basis {
        let states =
            (0..=self.evidence.transcript.calls().len().min(EARLIER_STATES)).map(|calls| Self {
                output: "",
                calls,
                ..self
            });
        let mut answers = states.map(|earlier| run(program, |name| earlier.look_up(name)));
        let has_turned = self.evidence.needs_basis
            && answers.any(|answer| answer == Ok(cel::Value::Bool(!holds)));
        if has_turned {
            Basis::Act
        } else {
            Basis::Absence
        }
    }
}

pub(super) fn test<'a>(
    source: &'a str,
    program: &'a Program,
    evidence: &'a Evidence,
) -> Tested<'a> {
    let scope = Scope {
        source,
        evidence,
        output: evidence.output,
        calls: usize::MAX,
    };
    let account = move |note: String| {
        let shown = used(program)
            .into_iter()
            .filter_map(|name| Some(format!("{name} = {}", quoted(&scope.look_up(name)?))));
        Mismatch::new(
            source,
            format!("{note}; {}", shown.collect::<Vec<_>>().join(", ")).trim_end_matches("; "),
        )
    };
    match run(program, |name| scope.look_up(name)) {
        Ok(cel::Value::Bool(holds)) => Ok(Finding::new(
            holds,
            scope.basis(program, holds),
            move || account(holds.to_string()),
        )),
        Ok(other) => Err(Unknown::Unseen(format!(
            "`{source}` gave a {}, where true or false is needed",
            other.type_of()
        ))),
        // An agent that stops answering in JSON has got worse, and must go red rather than stay unknown.
        Err(ExecutionError::UndeclaredReference(name)) if *name == "json" => {
            Ok(Finding::unfit(move || {
                account(format!("output that is not JSON: \"{}\"", scope.output))
            }))
        }
        Err(ExecutionError::UndeclaredReference(name)) if *name == "tool_calls" => {
            Err(super::tools::unreported())
        }
        Err(error @ ExecutionError::NoSuchKey(_)) => Err(Unknown::Unseen(format!(
            "`{source}` could not be evaluated: {error}"
        ))),
        Err(error) => Err(Unknown::Unreadable(format!(
            "`{source}` could not be evaluated: {error}"
        ))),
    }
}
