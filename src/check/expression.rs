//! `expr` checks, in CEL. A misspelt name or a mismatched type is an error there, never a quiet pass.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program, RuntimeOptions};
use serde_json::{Value, json};

use super::{Finding, Tested};
use crate::limits::{EXPRESSION_BYTES, EXPRESSION_STEPS};
use crate::spec::case::Case;
use crate::text::suggest;
use crate::transcript::Transcript;
use crate::trial::Mismatch;

const NAMES: [&str; 8] = ["output", "json", "tool_calls", "usage", "metadata", "vars", "expected", "input"];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [cel::extensions::strings, cel::extensions::lists, cel::extensions::math, cel::extensions::sets] {
        environment.add_extension(extension).expect("the standard extensions do not overlap");
    }
    environment.set_options(RuntimeOptions::default().with_max_iterations(EXPRESSION_STEPS));
    Arc::new(environment)
});

pub fn compile(source: &str) -> Result<Program, String> {
    // Evaluation recurses once for each operator in a chain.
    if source.len() > EXPRESSION_BYTES
        || source.matches(['+', '-', '*', '/', '%', '.', '[', '(', '!', '?', '<', '>', '=']).count() > 300
    {
        return Err(format!("it is longer than {EXPRESSION_BYTES} bytes or 300 operators; use a `script` check"));
    }
    let program = ENVIRONMENT
        .compile(source)
        .map_err(|errors| errors.errors.first().map_or_else(String::new, |error| error.msg.clone()))?;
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
        Err(ExecutionError::UndeclaredReference(name)) => {
            Err(format!("`{name}` is not defined; {}", suggest(&name, NAMES)))
        }
        _ if !NAMES.iter().any(|name| program.references().has_variable(name)) => {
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
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn used(program: &Program) -> Vec<&'static str> {
    let references = program.references();
    NAMES.into_iter().filter(|name| references.has_variable(name)).collect()
}

fn run(program: &Program, look_up: impl Fn(&str) -> Option<Value>) -> Result<cel::Value, ExecutionError> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    for name in used(program) {
        if let Some(value) = look_up(name) {
            context.add_variable_from_value(name, convert(&value));
        }
    }
    program.execute(&context)
}

pub fn test<'a>(source: &'a str, program: &'a Program, case: &'a Case, transcript: &'a Transcript) -> Tested<'a> {
    let look_up = move |name: &str| match name {
        "output" => Some(json!(transcript.output)),
        "json" => serde_json::from_str(&transcript.output).ok(),
        "tool_calls" => transcript.tool_calls.as_ref().map(|calls| json!(calls)),
        "usage" => Some(json!(transcript.usage)),
        "metadata" => Some(json!(transcript.metadata)),
        "vars" => Some(json!(case.vars)),
        "input" => Some(json!(case.input_text())),
        _ => case.expected.clone(),
    };
    let finding = |holds, note: String| {
        Ok(Finding::new(holds, move || {
            let shown = used(program)
                .into_iter()
                .filter_map(|name| Some(format!("{name} = {}", crate::matcher::quoted(&look_up(name)?))));
            Mismatch::new(source, format!("{note}; {}", shown.collect::<Vec<_>>().join(", ")).trim_end_matches("; "))
        }))
    };
    match run(program, look_up) {
        Ok(cel::Value::Bool(holds)) => finding(holds, holds.to_string()),
        Ok(other) => Err(format!("`{source}` gave a {}, where true or false is needed", other.type_of())),
        // An agent that stops answering in JSON has got worse, and must go red rather than stay unknown.
        Err(ExecutionError::UndeclaredReference(name)) if *name == "json" => {
            finding(false, format!("output that is not JSON: \"{}\"", transcript.output))
        }
        Err(ExecutionError::UndeclaredReference(name)) if *name == "tool_calls" => Err(super::tools::UNREPORTED.into()),
        Err(error) => Err(format!("`{source}` could not be evaluated: {error}")),
    }
}
