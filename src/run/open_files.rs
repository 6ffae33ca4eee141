//! Each trial in flight holds sockets or pipes. Running out of them halfway would look like an
//! outage.

use std::sync::Arc;

use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Suite;
use crate::domain::spec::agent::AgentKind;
use crate::domain::spec::case::Case;
use crate::domain::spec::policy::Trials;
use crate::results::event::Header;
use crate::run::grade;

const FOR_A_PROCESS: usize = 4;
/// The journal, the cache, the runtime and the standard streams.
const FOR_THE_RUN: usize = 32;

fn for_each_trial(suite: &Suite, cases: &[Arc<Case>], header: &Header) -> usize {
    let agent = &suite.config.agent;
    let for_agent = match agent.kind {
        AgentKind::Replay(..) => 0,
        // Beside its pipes, a server has its connection and the claim on its port.
        AgentKind::Http(ref endpoint) if endpoint.serve.is_some() => {
            FOR_A_PROCESS + 2 + 2 * agent.observe.len()
        }
        AgentKind::Http(_) | AgentKind::Model { .. } => 1,
        AgentKind::Command { .. } | AgentKind::Worker(_) | AgentKind::Function { .. } => {
            FOR_A_PROCESS + 2 * agent.observe.len()
        }
    };
    let for_judge = usize::from(header.judge.is_some());
    let for_mocks = usize::from(cases.iter().any(|case| case.has_mocks()));
    let for_scripts = if cases
        .iter()
        .any(|case| grade::has_scripts(case) || case.test_commands().next().is_some())
    {
        FOR_A_PROCESS
    } else {
        0
    };
    for_agent + for_judge + for_mocks + for_scripts
}

/// Raises the limit on open files, or says why the run cannot have as many trials at once.
pub(crate) fn make_room(
    suite: &Suite,
    cases: &[Arc<Case>],
    header: &Header,
    concurrency: usize,
) -> Result<(), Diagnostic> {
    let each = for_each_trial(suite, cases, header);
    let most_trials = match header.trials {
        Trials::Exactly(trials) => trials,
        Trials::Auto | Trials::Recording => header.policy.max_trials,
    };
    let at_once = concurrency.min(cases.len().saturating_mul(most_trials as usize));
    let needed = (at_once * each + FOR_THE_RUN) as u64;
    let allowed = rlimit::increase_nofile_limit(needed.saturating_mul(2)).unwrap_or(needed);
    if allowed >= needed {
        return Ok(());
    }
    let fitting = (allowed.saturating_sub(FOR_THE_RUN as u64) / each.max(1) as u64).max(1);
    let problem = format!(
        "{concurrency} trials at once need about {needed} open files, \
         and the open-file limit here is {allowed}"
    );
    Err(Diagnostic::new(problem).help(format!(
        "raise it with `ulimit -n {needed}`, or use -j {fitting}"
    )))
}
