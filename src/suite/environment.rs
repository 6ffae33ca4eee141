//! The variables that a project's `.env` adds to the machine's.

use std::path::Path;

use super::loader::Environment;
use super::variables;
use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::agent::{Agent, AgentKind, MockRoute};
use crate::input::dotenv::{self, Assignment};

fn is_in_force(assignment: &Assignment) -> bool {
    let is_of_a_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    !assignment.is_off
        && !assignment.name.is_empty()
        && assignment.name.chars().all(is_of_a_name)
        && !assignment.value.contains('\0')
}

/// `real`, with what `.env` has at the repository's top and, over that, in `root`.
pub(super) fn with_dotenv(real: &Environment, root: &Path) -> Environment {
    let mut all = real.clone();
    let top = dotenv::top_of(root).filter(|&top| top != root);
    for folder in top.into_iter().chain([root]) {
        for assignment in dotenv::read(&folder.join(".env")) {
            if is_in_force(&assignment) && !real.contains_key(&assignment.name) {
                let value = variables::fill(&assignment.value, &all, &mut |_| {});
                all.insert(assignment.name, value);
            }
        }
    }
    all
}

/// What of `.env` the suite's programs are given. Loaders leave a variable alone once it is set, so
/// one that a program may take from another file is left to it: a test database must not give way
/// to the real one. `folders` are those of the agent's files.
pub(super) fn for_programs(
    real: &Environment,
    all: &Environment,
    root: &Path,
    folders: &[&Path],
) -> Vec<(String, String)> {
    let mut added = all.clone();
    added.retain(|name, _| !real.contains_key(name));
    if added.is_empty() {
        return Vec::new();
    }
    let top = dotenv::top_of(root).unwrap_or(root);
    for &folder in folders.iter().chain([&root, &top]) {
        let own = (folder != root && folder != top).then_some(&".env");
        for file in dotenv::VARIANTS.iter().chain(own) {
            for other in dotenv::read(&folder.join(file))
                .into_iter()
                .filter(is_in_force)
            {
                added.retain(|name, value| *name != other.name || *value == other.value);
            }
        }
    }
    added.into_iter().collect()
}

/// For a suite with mocks, which a model call that goes around the proxy would not meet.
pub(super) fn keep_to_the_proxy(agent: &mut Agent, root: &Path) -> Option<Diagnostic> {
    if agent.mock_route != Some(MockRoute::Proxy) {
        return None;
    }
    agent.observe.append(&mut agent.other_upstreams);
    // A function's shim guards the addresses itself.
    if matches!(agent.kind, AgentKind::Function(_)) {
        return None;
    }
    let addresses: Vec<&str> = agent
        .observe
        .iter()
        .flat_map(|upstream| upstream.variables)
        .copied()
        .collect();
    // `load_dotenv(override=True)` would put the file's address over the proxy's. The agent is
    // given the file's values, so python-dotenv can be switched off.
    let in_dotenv = with_dotenv(&Environment::new(), root);
    if addresses.iter().any(|&name| in_dotenv.contains_key(name)) {
        agent
            .environment
            .insert(0, ("PYTHON_DOTENV_DISABLED".into(), "1".into()));
    }
    let mut local = dotenv::read(&root.join(".env.local"))
        .into_iter()
        .filter(is_in_force);
    let name = local
        .find(|own| addresses.contains(&own.name.as_str()))?
        .name;
    let problem = format!(".env.local sets {name}, which could lead this agent past its mocks");
    Some(agent.span.error(problem).help("move that line to .env"))
}
