//! An agent that is another one with a few settings changed.

use super::agents::is_for_other_kinds;
use super::grammar::AgentKey;
use crate::base::diagnostic::{Diagnostic, Problems};
use crate::base::text::suggest;
use crate::input::node::{Kind, Node};

/// What `extends` calls the one under `agent`.
pub(super) const DEFAULT: &str = "default";
/// Settings whose own keys are inherited one by one. Any other is replaced whole.
const MERGED: [&str; 6] = ["env", "model", "http", "headers", "params", "tools"];

/// Writes out each agent of `config` that extends another.
pub(super) fn resolve(config: &mut Node, problems: &mut Problems) {
    let written = config.clone();
    let Kind::Map(sections) = &mut config.kind else {
        return;
    };
    for section in sections {
        let agents = match (section.key.as_str(), &mut section.value) {
            ("agent", agent) => vec![agent],
            (
                "agents",
                Node {
                    kind: Kind::Map(named),
                    ..
                },
            ) => named.iter_mut().map(|field| &mut field.value).collect(),
            _ => Vec::new(),
        };
        for agent in agents {
            if let Some(whole) = problems.keep(written_out(agent, &written, &mut Vec::new())) {
                *agent = whole;
            }
        }
    }
}

fn written_out<'a>(
    agent: &'a Node,
    config: &'a Node,
    passed: &mut Vec<&'a str>,
) -> Result<Node, Diagnostic> {
    let Some((node, name)) = agent
        .get("extends")
        .and_then(|node| Some((node, node.text()?.trim())))
    else {
        return Ok(agent.clone());
    };
    if passed.contains(&name) {
        return Err(node
            .error(format!("`{name}` extends itself"))
            .help("let one of these agents stand on its own"));
    }
    passed.push(name);
    let named = config.get("agents");
    let parent = named.and_then(|named| named.get(name));
    let Some(parent) = parent.or(config.get("agent").filter(|_| name == DEFAULT)) else {
        let names = named
            .map_or(&[][..], Node::fields)
            .iter()
            .map(|field| field.key.as_str());
        let default = config.get("agent").map(|_| DEFAULT);
        return Err(node
            .error(format!("there is no agent `{name}` to extend"))
            .help(suggest(name, names.chain(default))));
    };
    let mut whole = written_out(parent, config, passed)?;
    let is_kind = |key: &str| AgentKey::named(key).is_some();
    if let Kind::Map(fields) = &mut whole.kind
        && let Some(own) = agent.fields().iter().find(|field| is_kind(&field.key))
        && fields.iter().all(|field| field.key != own.key)
    {
        let has_serve = agent.get("serve").is_some();
        fields.retain(|field| {
            !is_kind(&field.key) && !is_for_other_kinds(&field.key, &own.key, has_serve)
        });
    }
    overlay(&mut whole, agent);
    Ok(whole)
}

fn overlay(base: &mut Node, over: &Node) {
    base.span = over.span.clone();
    let Kind::Map(fields) = &mut base.kind else {
        return;
    };
    for field in over.fields().iter().filter(|field| field.key != "extends") {
        match fields.iter_mut().find(|own| own.key == field.key) {
            Some(own)
                if MERGED.contains(&own.key.as_str())
                    && own.value.is_map()
                    && field.value.is_map() =>
            {
                overlay(&mut own.value, &field.value);
            }
            Some(own) => *own = field.clone(),
            None => fields.push(field.clone()),
        }
    }
}
