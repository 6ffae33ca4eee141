//! The commands for setting a suite up: `validate`, `schema` and `completions`.

use std::path::Path;

use clap::CommandFactory;
use serde_json::Value;

use super::args::{Cli, SchemaOf};
use super::{Context, Exit, output};
use crate::base::diagnostic::{Diagnostic, Result, cannot};
use crate::base::text::count;
use crate::example;
use crate::io::files;
use crate::run::validate;
use crate::suite::{Pick, grammar, shape};

pub(crate) fn validate(context: &Context, agent: Option<String>) -> Result<Exit> {
    let (suite, mut problems) = context.location()?.load(
        agent.as_deref().map_or(Pick::First, Pick::Named),
        &context.environment,
    )?;
    validate::add_problems(&suite, &mut problems);
    if problems.has_errors() {
        return Err(problems.tidied());
    }
    context.complain(&problems);
    let mut parts = vec![
        count(suite.cases.len(), "case"),
        count(suite.rubrics.len(), "rubric"),
    ];
    parts.extend((!suite.skipped.is_empty()).then(|| format!("{} skipped", suite.skipped.len())));
    parts.extend((!problems.0.is_empty()).then(|| count(problems.0.len(), "warning")));
    output::print(&format!("The suite is valid: {}.\n", parts.join(", ")));
    std::mem::forget(suite);
    Ok(Exit::Pass)
}

pub(crate) fn schema(file: SchemaOf) -> Exit {
    let shapes: &[_] = match file {
        SchemaOf::All => &[&grammar::CONFIG, &grammar::CASES, &grammar::RUBRIC],
        SchemaOf::Config => &[&grammar::CONFIG],
        SchemaOf::Cases => &[&grammar::CASES],
        SchemaOf::Rubric => &[&grammar::RUBRIC],
    };
    output::print_data(&output::json(&shape::json_schema(shapes)));
    Exit::Pass
}

pub(crate) fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "agent-eval", &mut script);
    output::print_data(&String::from_utf8_lossy(&script));
    Exit::Pass
}

pub(crate) fn example_agent(shop: &Path, second_version: bool) -> Result<Exit> {
    let records: Value = serde_json::from_str(&files::read(shop, &shop.to_string_lossy())?.text)
        .map_err(cannot("read", shop))?;
    let request = serde_json::from_reader(std::io::stdin().lock())
        .map_err(|_| Diagnostic::new("the example agent needs `format: json`"))?;
    output::print_data(&format!(
        "{}\n",
        example::agent::reply(&request, records, 1 + u8::from(second_version))
    ));
    Ok(Exit::Pass)
}
