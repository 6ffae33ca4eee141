//! Reads `agent-eval.yaml`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::agents::loop_key;
use super::grammar::CONFIG;
use super::loader::Loader;
use super::{cases, secrets, variables};
use crate::base::diagnostic::Diagnostic;
use crate::base::text::suggest;
use crate::base::{hash, limits};
use crate::domain::price::{Price, Prices};
use crate::domain::redact::Redactor;
use crate::domain::spec::Config;
use crate::domain::spec::agent::{Agent, AgentKind};
use crate::domain::spec::case::{Limits, Workspace};
use crate::domain::spec::check::Check;
use crate::domain::spec::model::{Judge, JudgeSource, Model, Trust};
use crate::domain::spec::policy::{MOST_TRIALS, Measure, Policy, Trials};
use crate::domain::spec::tool::Tool;
use crate::input::node::{Field, Kind, Node};

/// What the config adds to every case.
#[derive(Default)]
pub(crate) struct Shared {
    pub checks: Vec<Check>,
    /// True even if they were all refused.
    pub has_checks: bool,
    pub limits: Limits,
    /// Defaults that come with the agent's kind.
    pub agent_limits: Limits,
    pub tools: Vec<Arc<Tool>>,
    pub allow: Option<Vec<String>>,
    pub workspace: Option<Workspace>,
    pub has_judge: bool,
}

/// Which agent a command is about.
#[derive(Clone, Copy)]
pub enum Pick<'a> {
    Default,
    Named(&'a str),
    /// The default, or else the first of `agents`.
    First,
    /// The command calls no agent, so any will do.
    Any,
}

impl<'a> From<&'a Option<String>> for Pick<'a> {
    fn from(name: &'a Option<String>) -> Self {
        name.as_deref().map_or(Self::Default, Self::Named)
    }
}

pub(crate) fn trials(config: &Node) -> Trials {
    config
        .text_at("trials")
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(Trials::Auto)
}

pub(crate) fn requires_calibration(config: &Node) -> bool {
    config
        .get("judge")
        .and_then(|judge| judge.flag_at("require_calibration"))
        == Some(true)
}

pub(crate) fn trust(config: &Node) -> Trust {
    let least = |key, usual| {
        config
            .get("judge")
            .and_then(|judge| judge.get("trust")?.get(key)?.share())
            .unwrap_or(usual)
    };
    let Trust {
        min_tpr,
        min_tnr,
        min_kappa,
    } = Trust::default();
    Trust {
        min_tpr: least("tpr", min_tpr),
        min_tnr: least("tnr", min_tnr),
        min_kappa: least("kappa", min_kappa),
    }
}

impl Loader<'_> {
    pub(crate) fn config(
        &mut self,
        mut node: Node,
        file: &str,
        pick: Pick,
    ) -> (Option<Config>, Shared) {
        let mut unset = self.expand(&mut node);
        let mut unset_in = |section: &str| unset.remove(section).unwrap_or_default();
        CONFIG.check(&node, file, &node.span, &mut self.problems);
        for (key, most) in [
            ("trials", MOST_TRIALS),
            ("concurrency", limits::CONCURRENCY),
        ] {
            if let Some(value) = node
                .get(key)
                .filter(|value| value.count() > Some(most.into()))
            {
                self.report(
                    value.error(format!("`{key}` is past the limit of {most}")),
                    "lower it",
                );
            }
        }

        let redactor = self.redactor(&node);
        let picked = self.pick_agent(&node, pick);
        let agent_node = picked.as_ref().map(|(_, node)| *node);
        let suite_tools = self.tools(node.get("tools"), &[]);
        let tools = self.tools(
            agent_node.and_then(|agent| loop_key(agent, "tools")),
            &suite_tools,
        );
        let agent = picked.map(|(agent, node)| Agent {
            hash: settings_hash(node, &redactor),
            unusable: unset_in(&section_of(agent.name.as_deref())),
            ..agent
        });
        let shared = Shared {
            checks: self.checks(&node),
            has_checks: !node.list_at("checks").is_empty(),
            limits: cases::limits(&node),
            agent_limits: if matches!(
                agent,
                Some(Agent {
                    kind: AgentKind::Model { .. },
                    ..
                })
            ) {
                Limits::BUILT_IN_LOOP
            } else {
                Limits::default()
            },
            allow: agent_node
                .and_then(|agent| loop_key(agent, "allow"))
                .map(Node::strings),
            workspace: node
                .get("workspace")
                .and_then(|workspace| self.workspace(workspace)),
            has_judge: node.get("judge").is_some(),
            tools,
        };

        let usable_unless = |model: Model, unset: Vec<Diagnostic>| Model {
            unusable: unset.into_iter().next().or(model.unusable),
            pinned_parameters: redactor.parameters(&model.parameters),
            ..model
        };
        let judge = node.get("judge").and_then(|judge| {
            let source = match judge.text_at("replay") {
                Some(path) => JudgeSource::Recorded(self.root.join(path)),
                None => JudgeSource::Live(Box::new(usable_unless(
                    self.model(judge)?,
                    unset_in("judge"),
                ))),
            };
            Some(Judge {
                source,
                require_calibration: requires_calibration(&node),
                trust: trust(&node),
            })
        });
        let user = match (node.get("simulated_user"), &judge) {
            (Some(user), _) => self
                .model(user)
                .map(|model| usable_unless(model, unset_in("simulated_user"))),
            (
                None,
                Some(Judge {
                    source: JudgeSource::Live(model),
                    ..
                }),
            ) => Some((**model).clone()),
            (None, _) => None,
        };
        let price = |field: &Field| {
            let rate = |key| field.value.number_at(key);
            Some((
                field.key.clone(),
                Price {
                    input: rate("input")?,
                    output: rate("output")?,
                    cached_input: rate("cached_input"),
                },
            ))
        };
        let policy = self.policy(&node);
        let tool_hashes: Vec<_> = suite_tools
            .iter()
            .chain(&shared.tools)
            .map(|tool| &tool.hash)
            .collect();
        let config = agent.map(|agent| Config {
            root: self.root.to_owned(),
            trials: trials(&node),
            concurrency: node.count_at("concurrency").unwrap_or(16) as u32,
            prices: Arc::new(Prices(
                node.get("prices")
                    .map_or(&[][..], Node::fields)
                    .iter()
                    .filter_map(price)
                    .collect(),
            )),
            commit_transcripts: node
                .get("baseline")
                .and_then(|baseline| baseline.flag_at("transcripts"))
                == Some(true),
            tools_hash: (!tool_hashes.is_empty()).then(|| hash::of(&(tool_hashes, &shared.allow))),
            file: file.to_owned(),
            agent,
            judge,
            user,
            policy,
            redactor,
        });
        (config, shared)
    }

    pub(crate) fn redactor(&mut self, config: &Node) -> Redactor {
        // An agent often keeps its `.env` beside its own code.
        let agents = config.get("agent").into_iter().chain(
            config
                .get("agents")
                .map_or(&[][..], Node::fields)
                .iter()
                .map(|field| &field.value),
        );
        let written = agents
            .flat_map(Node::fields)
            .flat_map(|field| field.value.strings());
        let words: Vec<String> = written
            .flat_map(|text| text.split([' ', ':']).map(String::from).collect::<Vec<_>>())
            .collect();
        let files: Vec<_> = words
            .iter()
            .map(|word| self.root.join(word))
            .filter(|path| path.is_file())
            .collect();
        let folders: BTreeSet<_> = files
            .iter()
            .filter_map(|file| file.parent())
            .chain([self.root])
            .collect();
        let mut redactor = secrets::of_environment(self.environment, folders);
        secrets::add_configured(config, self.environment, &mut redactor);
        for pattern in config.list_at("redact") {
            match pattern.text().map(regex::Regex::new) {
                Some(Ok(regex)) if !regex.is_match("") => redactor.add_pattern(regex),
                Some(Ok(_)) => self.report(
                    pattern.error("this pattern matches everywhere"),
                    "use `+` for `*`",
                ),
                Some(Err(error)) => self.report(
                    pattern.error(format!("invalid regex: {error}")),
                    "these patterns take no look-around",
                ),
                None => {}
            }
        }
        redactor
    }

    /// Fills in `${NAME}`. A name that is not set is an error at once, except in an agent or a model,
    /// where it matters only when that is called. Those are returned by section.
    pub(crate) fn expand(
        &mut self,
        config: &mut Node,
    ) -> std::collections::HashMap<String, Vec<Diagnostic>> {
        let mut deferred = std::collections::HashMap::<_, Vec<_>>::new();
        let Kind::Map(sections) = &mut config.kind else {
            return deferred;
        };
        for section in sections {
            match (section.key.as_str(), &mut section.value.kind) {
                ("agents", Kind::Map(agents)) => agents.iter_mut().for_each(|agent| {
                    variables::expand(
                        &mut agent.value,
                        self.environment,
                        deferred.entry(section_of(Some(&agent.key))).or_default(),
                    );
                }),
                (key @ ("agent" | "judge" | "simulated_user"), _) => variables::expand(
                    &mut section.value,
                    self.environment,
                    deferred.entry(key.to_owned()).or_default(),
                ),
                _ => variables::expand(&mut section.value, self.environment, &mut self.problems.0),
            }
        }
        deferred
    }

    /// Reads every agent, for its problems, and returns the one asked for.
    fn pick_agent<'n>(&mut self, config: &'n Node, pick: Pick) -> Option<(Agent, &'n Node)> {
        let named = config.get("agents").map_or(&[][..], Node::fields);
        let all = config
            .get("agent")
            .map(|node| (None, node))
            .into_iter()
            .chain(
                named
                    .iter()
                    .map(|field| (Some(field.key.as_str()), &field.value)),
            );
        let mut all: Vec<_> = all
            .map(|(name, node)| (name, self.agent(node, name).map(|agent| (agent, node))))
            .collect();
        let names = named.iter().map(|field| field.key.as_str());
        let at = match pick {
            Pick::Named(name) => match all.iter().position(|(own, _)| *own == Some(name)) {
                Some(at) => at,
                None => {
                    return self.refuse(
                        Diagnostic::new(format!("there is no agent `{name}` under `agents`")),
                        suggest(name, names),
                    );
                }
            },
            _ if all.is_empty() => {
                return self.refuse(
                    config.error("`agent` is missing"),
                    "add one, such as `agent: {command: python agent.py}`",
                );
            }
            Pick::Default if all.len() > 1 && all[0].0.is_some() => {
                return self.refuse(
                    config.error("there is no `agent`, and several `agents`"),
                    format!(
                        "pick one with --agent: {}",
                        crate::base::text::list(names, 20)
                    ),
                );
            }
            _ => 0,
        };
        all.swap_remove(at).1
    }

    pub(crate) fn policy(&mut self, config: &Node) -> Policy {
        let mut policy = Policy::default();
        let Some(gate) = config.get("gate") else {
            return policy;
        };
        for (key, slot, least, most) in [
            ("false_alarms", &mut policy.false_alarms, 0.001, 0.25),
            ("drop", &mut policy.drop, 0.01, 0.9),
        ] {
            match gate.get(key).and_then(|node| {
                Some((
                    node,
                    node.share().filter(|share| (0.0..=1.0).contains(share))?,
                ))
            }) {
                Some((_, share)) if (least..=most).contains(&share) => *slot = share,
                Some((node, _)) => self.report(
                    node.error(format!("`{key}` is out of range")),
                    format!("write a share from {least} to {most}"),
                ),
                None => {}
            }
        }
        let trials = |key| {
            gate.count_at(key)
                .map(|count| count.min(MOST_TRIALS.into()) as u32)
        };
        policy.min_trials = trials("min_trials").unwrap_or(policy.min_trials);
        policy.max_trials =
            trials("max_trials").unwrap_or(policy.max_trials.max(policy.min_trials));
        if policy.min_trials > policy.max_trials {
            self.report(
                gate.error("`min_trials` is above `max_trials`"),
                "swap them",
            );
        }
        for measure in Measure::ALL {
            let Some(node) = gate
                .get("max_growth")
                .and_then(|growth| growth.get(measure.name()))
            else {
                continue;
            };
            // A bare 2 could be double, 200% more or 2% more.
            match node
                .share()
                .filter(|share| *share >= 0.0 && (*share < 1.0 || node.number().is_none()))
            {
                Some(share) => drop(policy.max_growth.insert(measure, share)),
                None => self.report(
                    node.error("this is not a percentage"),
                    "write how much more is allowed, such as 25%",
                ),
            }
        }
        policy
    }
}

fn section_of(agent: Option<&str>) -> String {
    agent.map_or_else(|| "agent".into(), |name| format!("agents.{name}"))
}

/// Addresses and secrets differ between machines, and prompts and tools are reported by name.
fn settings_hash(agent: &Node, redactor: &Redactor) -> String {
    fn strip(value: &mut Value) {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|key, value| {
                let is_address = value.as_str().is_some_and(|text| {
                    text.starts_with("http://") || text.starts_with("https://")
                });
                !is_address
                    && !["headers", "system", "tools", "allow", "tracks"].contains(&key.as_str())
            });
            fields.values_mut().for_each(strip);
        }
    }
    let mut settings = agent.json();
    // The model is reported by name too, from what the trials say.
    settings
        .get_mut("model")
        .and_then(Value::as_object_mut)
        .map(|model| model.remove("model"));
    strip(&mut settings);
    hash::of(&*redactor.clear(settings))
}
