//! Plays the gate against a suite's own baseline.

use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Suite;
use crate::domain::spec::policy::{Measure, Trials};
use crate::gate::GatedCase;
use crate::gate::power::Power;
use crate::results::baseline::renames::Roster;
use crate::stats::mean;
use crate::store::baselines::BaselineFile;

/// Simulated runs times cases, which keeps the wait about the same for any suite.
const EFFORT: usize = 50_000;

pub(crate) fn of(
    suite: &Suite,
    baseline_name: &str,
    trials: Option<Trials>,
) -> Result<Power, Diagnostic> {
    let config = &suite.config;
    let mut baseline = BaselineFile::new(&config.root, baseline_name)?.require()?;
    baseline.follow_renames(&Roster::of(suite), None);
    let mut entries = Vec::new();
    let mut costs = Vec::new();
    let mut weak = Vec::new();
    let mut uncovered = Vec::new();
    for case in &suite.cases {
        let Some(line) = baseline
            .cases
            .get(&case.id)
            .filter(|_| case.quarantine.is_none())
        else {
            uncovered.push(case.id.clone());
            continue;
        };
        entries.push(GatedCase {
            baseline: Some(line.tally()),
            floor: case.min_pass_rate,
            critical: case.critical_checks() > 0,
            tags: case.distinct_tags(),
            ..GatedCase::default()
        });
        costs.extend(
            line.measures
                .get(&Measure::Cost)
                .and_then(|costs| mean(costs.iter().copied())),
        );
        if line.tally().rate() < 0.5 {
            weak.push(case.id.clone());
        }
    }
    if entries.is_empty() {
        return Err(
            Diagnostic::new("the baseline covers none of the suite's cases")
                .help("record it with: agent-eval baseline record"),
        );
    }
    let runs = (EFFORT / entries.len()).clamp(100, 1000) as u32;
    let played = Power::of(
        &entries,
        &config.policy,
        trials.unwrap_or(config.trials),
        runs,
    );
    Ok(Power {
        cost_per_call_usd: mean(costs),
        weak,
        uncovered,
        ..played
    })
}
