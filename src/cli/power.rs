//! `power`.

use super::{Context, Exit, args, output};
use crate::diagnostic::{Diagnostic, Result};
use crate::gate::Entry;
use crate::gate::power::Power;
use crate::report;
use crate::spec::policy::Measure;
use crate::stats::mean;
use crate::store::baselines::BaselineFile;
use crate::suite::Pick;

/// Simulated runs times cases, which keeps the wait about the same for any suite.
const EFFORT: usize = 50_000;

pub fn power(context: &Context, args: args::Power) -> Result<Exit> {
    output::check_paths([&args.json])?;
    let suite = context.suite(Pick::Any)?;
    let baseline = BaselineFile::new(&suite.config.root, args.baseline.as_deref().unwrap_or("default"))?.require()?;
    let (mut covered, mut uncovered) = (Vec::new(), Vec::new());
    for case in &suite.cases {
        match baseline.cases.get(&case.id).filter(|line| line.covers(&case.input_hash, &case.grading_hash)) {
            Some(line) => covered.push((case, line)),
            None => uncovered.push(case.id.clone()),
        }
    }
    if covered.is_empty() {
        return Err(Diagnostic::new("the baseline covers none of the suite's cases")
            .help("record it with: agent-eval baseline record")
            .into());
    }
    let entries = covered.iter().map(|(case, line)| Entry {
        baseline: Some(line.tally()),
        floor: case.min_pass_rate,
        critical: case.critical_checks() > 0,
        available: None,
    });
    let runs = (EFFORT / covered.len()).clamp(100, 1000) as u32;
    let power = Power {
        cost_per_call_usd: mean(
            covered.iter().filter_map(|(_, line)| mean(line.measures.get(&Measure::Cost)?.iter().copied())),
        ),
        weak: covered.iter().filter(|(_, line)| line.tally().rate() < 0.5).map(|(case, _)| case.id.clone()).collect(),
        uncovered,
        ..Power::of(
            &entries.collect::<Vec<_>>(),
            &suite.config.policy,
            args.trials.unwrap_or(suite.config.trials),
            runs,
        )
    };
    output::deliver(&[(&args.json, &|| Ok(output::json(&power)))], || report::power::render(&power))?;
    Ok(Exit::Pass)
}
