//! Reads an agent's settings.

use std::collections::BTreeMap;

use super::grammar::AGENT_KINDS;
use super::loader::{Loader, hash_of_file};
use super::models::usual;
use crate::files;
use crate::node::Node;
use crate::spec::agent::{Agent, AgentKind, Endpoint, Format, Language, Program, Upstream};

/// The built-in loop's keys may stand inside `model` or beside it.
pub fn loop_key<'n>(agent: &'n Node, key: &str) -> Option<&'n Node> {
    agent.get("model").and_then(|model| model.get(key)).or_else(|| agent.get(key))
}

impl Loader<'_> {
    pub fn agent(&mut self, node: &Node, name: Option<&str>) -> Option<Agent> {
        let before = self.problems.0.len();
        let kinds = || AGENT_KINDS.iter().map(|key| key.name);
        let Some((kind, field)) = self.one_of(node, kinds(), "an agent is of one kind; put others under `agents`")
        else {
            let misspelt = node.fields().iter().any(|field| crate::text::closest(&field.key, kinds()).is_some());
            let quiet = misspelt || !node.is_map() || self.problems.0.len() > before;
            return (!quiet).then(|| {
                self.refuse(
                    node.error("this does not say how to run the agent"),
                    format!("add one of: {}", crate::text::list(kinds(), 9)),
                )
            })?;
        };
        let processes = ["command", "worker", "python", "node"];
        let options: [(&str, &[&str]); 7] = [
            ("format", &["command"]),
            ("interpreter", &processes[2..]),
            ("reset", &processes[2..]),
            ("env", &processes),
            ("observe", &processes),
            ("system", &["model"]),
            ("allow", &["model"]),
        ];
        for (option, kinds) in options.into_iter().filter(|(_, kinds)| !kinds.contains(&kind)) {
            // The others all speak JSON, so saying so is harmless.
            if let Some(stray) =
                node.field(option).filter(|stray| option != "format" || stray.value.text() != Some("json"))
            {
                self.report(
                    stray.span.error(format!("`{option}` has no effect on a `{kind}` agent")),
                    format!("remove it; it is for: {}", kinds.join(", ")),
                );
            }
        }

        let value = &field.value;
        let kind = match kind {
            "command" => {
                let format = match node.text_at("format").map(|word| word.trim().to_lowercase()).as_deref() {
                    Some("json") => Format::Json,
                    Some("claude-code") => Format::ClaudeCode,
                    Some("codex") => Format::Codex,
                    _ => Format::Text,
                };
                AgentKind::Command { program: self.program(value)?, format }
            }
            "worker" => AgentKind::Worker(self.program(value)?),
            "python" => self.function(node, value, Language::Python)?,
            "node" => self.function(node, value, Language::Node)?,
            "http" => AgentKind::Http(self.endpoint(value)?),
            "model" => {
                if let Some(stray) = value.field("timeout") {
                    self.report(
                        stray.span.error("`timeout` has no effect on the agent's model"),
                        "set `limits: {time: …}` for the whole trial",
                    );
                }
                let system = loop_key(node, "system").and_then(|system| match system.get("file") {
                    Some(file) => self.file(file).map(|source| source.text.replace("\r\n", "\n")),
                    None => system.text().map(str::to_owned),
                });
                AgentKind::Model { model: Box::new(self.model(value)?), system }
            }
            _ => AgentKind::Replay(self.root.join(value.text()?), value.span.clone()),
        };
        let mut tracks: BTreeMap<_, _> =
            node.list_at("tracks").iter().filter_map(|pattern| self.tracked(pattern)).flatten().collect();
        tracks.extend(match &kind {
            AgentKind::Command { program, .. } | AgentKind::Worker(program) => self.sources_in(&program.words),
            AgentKind::Function { module, .. } => self.sources_in(std::slice::from_ref(module)),
            _ => Vec::new(),
        });
        let variables = node.get("env").map_or(&[][..], Node::fields).iter();
        Some(Agent {
            name: name.map(str::to_owned),
            environment: variables
                .filter_map(|field| Some((field.key.clone(), field.value.text()?.to_owned())))
                .collect(),
            observe: node.get("observe").map(|observe| self.upstreams(observe)).unwrap_or_default(),
            hash: String::new(),
            unusable: Vec::new(),
            kind,
            tracks,
        })
    }

    fn function(&mut self, agent: &Node, node: &Node, language: Language) -> Option<AgentKind> {
        let Some((module, function)) =
            node.text()?.rsplit_once(':').filter(|(module, function)| !module.is_empty() && !function.is_empty())
        else {
            return self.refuse(node.error("this names no function"), "write FILE:FUNCTION, such as agent.py:run");
        };
        let usual = match language {
            Language::Python if cfg!(windows) => "python",
            Language::Python => "python3",
            Language::Node => "node",
        };
        let interpreter = match agent.get("interpreter") {
            Some(own) => self.program(own)?,
            None => Program { words: vec![usual.into()], span: node.span.clone() },
        };
        // Python can also import by a dotted name.
        let is_file = language == Language::Node || module.ends_with(".py");
        if is_file && !module.contains("${") && !self.root.join(module).is_file() {
            return self.refuse(
                node.error(format!("there is no file {module}")),
                "paths are relative to the folder of agent-eval.yaml",
            );
        }
        Some(AgentKind::Function {
            language,
            interpreter,
            module: module.into(),
            function: function.into(),
            reset: agent.string_at("reset"),
        })
    }

    fn endpoint(&mut self, node: &Node) -> Option<Endpoint> {
        let url = self.url(node.get("url").unwrap_or(node));
        let mut paths = Vec::new();
        for field in node.fields().iter().filter(|field| !["url", "headers", "body"].contains(&field.key.as_str())) {
            let group = if field.key.ends_with("_tokens") || field.key == "cost_usd" { "usage." } else { "" };
            if super::grammar::REPLY_PATHS.iter().any(|key| key.name == field.key) {
                paths.extend(self.json_path(&field.value).map(|path| (format!("{group}{}", field.key), path)));
            }
        }
        if !paths.is_empty() && node.get("output").or(node.get("messages")).is_none() {
            return self.refuse(
                node.error("these paths do not say where the answer is"),
                "add `output`, such as `output: $.answer`",
            );
        }
        Some(Endpoint { headers: self.headers(node), body: node.get("body").map(Node::json), url: url?.into(), paths })
    }

    fn upstreams(&mut self, node: &Node) -> Vec<Upstream> {
        let given = node
            .fields()
            .iter()
            .filter_map(|field| Some((field.key.clone(), self.url(&field.value)?.to_string())))
            .collect::<Vec<_>>();
        // The usual address is the one that the agent's SDK would have used.
        let named = node.strings().into_iter().map(|name| name.trim().to_lowercase()).filter_map(|name| {
            let set = self.environment.get(&format!("{}_BASE_URL", name.to_uppercase())).filter(|url| !url.is_empty());
            Some((name.clone(), set.map(String::as_str).or(usual(&name).0)?.to_owned()))
        });
        given
            .into_iter()
            .chain(named)
            .map(|(provider, url)| Upstream { provider, url: url.trim_end_matches('/').to_owned() })
            .collect()
    }

    fn tracked(&mut self, node: &Node) -> Option<Vec<(String, String)>> {
        let pattern = node.text()?.trim_start_matches("./").trim_end_matches('/');
        let glob = match globset::GlobBuilder::new(pattern).literal_separator(true).build() {
            Ok(glob) => glob.compile_matcher(),
            Err(error) => {
                return self.refuse(
                    node.error(format!("invalid pattern: {}", error.kind())),
                    "write a path, or a glob such as prompts/**",
                );
            }
        };
        // Only the part before the first wildcard is walked, so a large repository costs nothing.
        let fixed: Vec<_> = pattern.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
        let start = fixed.join("/");
        let names = files::stable_under(&self.root.join(&start)).map(|path| (files::name_from(self.root, &path), path));
        let hashed = |(name, path)| Some((name, hash_of_file(&std::fs::read(path).ok()?)));
        let found: Vec<_> =
            names.filter(|(name, _)| start == pattern || glob.is_match(name)).filter_map(hashed).collect();
        if found.is_empty() {
            self.report(
                node.error(format!("no file matches `{pattern}`")).warning(),
                "paths are relative to the folder of agent-eval.yaml",
            );
        }
        Some(found)
    }
}
