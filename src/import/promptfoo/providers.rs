//! promptfoo's providers, as agents and a judge.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::Findings;
use super::source::{Folder, each, is_code, reference};
use crate::base::json::word;
use crate::base::text;
use crate::import::{slug, unique};

pub(crate) struct Agents {
    /// The config's `agent` and `agents`.
    pub config: Map<String, Value>,
    pub count: usize,
    pub has_tools: bool,
}

/// Services that speak OpenAI's chat API: promptfoo's prefix, the address, and the key's variable.
const COMPATIBLE: [[&str; 3]; 6] = [
    ["groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"],
    [
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
    ],
    [
        "togetherai",
        "https://api.together.xyz/v1",
        "TOGETHER_API_KEY",
    ],
    ["mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"],
    [
        "deepseek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
    ],
    ["xai", "https://api.x.ai/v1", "XAI_API_KEY"],
];

/// `{{ env.NAME }}` as `${NAME}`, and `{{ prompt }}` as `{{ input }}`.
fn respell(value: &Value) -> Value {
    let text = value.to_string().replace("${", "$${");
    let patterns = [
        (r"\{\{\s*env\.(\w+)\s*\}\}", "$${$1}"),
        (r"\{\{(\s*)prompt\b", "{{${1}input"),
        (r"\|\s*dump\b", "| tojson"),
    ];
    let text = patterns.iter().fold(text, |text, (pattern, to)| {
        regex::Regex::new(pattern).map_or(text.clone(), |pattern| {
            pattern.replace_all(&text, *to).into_owned()
        })
    });
    serde_json::from_str(&text).unwrap_or_default()
}

/// A provider's id, label and settings, however it was written.
fn parts(provider: &Value) -> (String, String, Value) {
    match provider
        .as_object()
        .filter(|fields| !fields.contains_key("id"))
        .and_then(|fields| fields.iter().next())
    {
        Some((id, rest)) => (
            id.clone(),
            word(rest, &["label"]).into(),
            respell(&rest["config"]),
        ),
        None => (
            provider
                .as_str()
                .unwrap_or_else(|| word(provider, &["id"]))
                .into(),
            word(provider, &["label"]).into(),
            respell(&provider["config"]),
        ),
    }
}

fn load(providers: &Value, folder: &Folder) -> Vec<Result<Value, String>> {
    let load = |provider: &Value| match provider
        .as_str()
        .filter(|text| text.starts_with("file://") && !is_code(reference(text).0))
    {
        Some(_) => folder.inline(provider).map_or_else(
            |why| vec![Err(why)],
            |listed| each(&listed).iter().cloned().map(Ok).collect(),
        ),
        None => vec![Ok(provider.clone())],
    };
    each(providers).iter().flat_map(load).collect()
}

pub(crate) fn agents(providers: &Value, folder: &Folder, findings: &mut Findings) -> Agents {
    let mut agents = Vec::new();
    let mut taken = HashSet::new();
    let all = load(providers, folder);
    for provider in &all {
        let (id, label, settings) = provider.as_ref().map(parts).unwrap_or_default();
        let converted = provider
            .clone()
            .and_then(|provider| match provider.get("transform") {
                Some(_) => Err("its `transform` is code".into()),
                None => agent(&id, &settings, folder, findings),
            });
        match converted {
            Ok(agent) => agents.push((
                unique(
                    &slug(if label.is_empty() { &id } else { &label }, 8),
                    &mut taken,
                ),
                agent,
            )),
            Err(why) => findings.note(format!("The provider `{id}` is not carried over: {why}.")),
        }
    }
    let has_tools = agents.iter().any(|(_, agent)| {
        agent["model"]["params"]
            .get("tools")
            .or(agent["model"]["params"].get("functions"))
            .is_some()
    });
    let mut config = Map::new();
    match &agents[..] {
        [] => {
            findings.note(
                "No provider was carried over. Set AGENT_COMMAND, or put your agent under `agent` in agent-eval.yaml.",
            );
            config.insert(
                "agent".into(),
                json!({"command": "${AGENT_COMMAND}", "format": "json"}),
            );
        }
        [(_, first), rest @ ..] => {
            config.insert("agent".into(), first.clone());
            if !rest.is_empty() {
                findings.note(format!(
                    "A run tests one agent. The first provider is the default; pick another with --agent: {}.",
                    text::list(rest.iter().map(|(name, _)| name), 8)
                ));
                config.insert("agents".into(), rest.iter().cloned().collect());
            }
        }
    }
    Agents {
        config,
        count: all.len(),
        has_tools,
    }
}

fn agent(
    id: &str,
    settings: &Value,
    folder: &Folder,
    findings: &mut Findings,
) -> Result<Value, String> {
    if id == "echo" {
        return Ok(json!({"command": "cat"}));
    }
    if let Some(command) = id.strip_prefix("exec:") {
        findings.note("An `exec:` provider gets its input as an argument through `sh`, and runs in the suite's folder, so its files must be there.");
        let words = shlex::split(command.trim()).ok_or("a quote in its command is never closed")?;
        let wrapper = ["sh", "-c", "exec \"$@\" \"$(cat)\" '{}' '{}'", "sh"].map(str::to_owned);
        return Ok(json!({"command": wrapper.into_iter().chain(words).collect::<Vec<_>>()}));
    }
    if id.starts_with("http") {
        return endpoint(id, settings);
    }
    if is_code(reference(id).0) {
        return Err(
            "it is code written for promptfoo; wrap what it calls as a `python:` or `node:` agent"
                .into(),
        );
    }
    Ok(json!({"model": model(id, settings, folder, findings)?}))
}

fn endpoint(id: &str, settings: &Value) -> Result<Value, String> {
    let url = settings["url"].as_str().unwrap_or(id);
    if !matches!(
        word(settings, &["method"]).to_uppercase().as_str(),
        "" | "POST"
    ) || settings
        .get("request")
        .or(settings.get("queryParams"))
        .is_some()
        || url.contains("{{")
    {
        return Err("only a POST with a JSON body to a fixed address is supported".into());
    }
    let code = word(settings, &["transformResponse", "responseParser"]).trim();
    let path = ["json", "data", "text"]
        .iter()
        .find_map(|start| code.strip_prefix(start))
        .or(code.is_empty().then_some(""));
    let path = path
        .filter(|path| {
            path.chars()
                .all(|c| c.is_alphanumeric() || "._[]".contains(c))
        })
        .ok_or("its `transformResponse` is more than a path; write `output` as a JSONPath")?;
    let mut http = json!({"url": url, "output": format!("${path}"), "body": settings.get("body").cloned().unwrap_or(json!({"prompt": "{{ input }}"}))});
    if let Some(headers) = settings.get("headers") {
        http["headers"] = headers.clone();
    }
    Ok(json!({"http": http}))
}

fn model(
    id: &str,
    settings: &Value,
    folder: &Folder,
    findings: &mut Findings,
) -> Result<Value, String> {
    let (vendor, rest) = id
        .split_once(':')
        .ok_or("it is of a kind that has no counterpart")?;
    let (kind, name) = rest
        .split_once(':')
        .filter(|(kind, _)| {
            [
                "chat",
                "responses",
                "messages",
                "completion",
                "assistant",
                "embedding",
                "image",
                "agents",
            ]
            .contains(kind)
        })
        .unwrap_or(("chat", rest));
    let mut model = match (
        vendor,
        kind,
        COMPATIBLE.iter().find(|service| service[0] == vendor),
    ) {
        (_, "assistant" | "embedding" | "image" | "agents", _) => {
            return Err(format!("`{kind}` providers have no counterpart"));
        }
        ("openai", _, _) => {
            json!({"provider": "openai", "model": name, "api": if kind == "responses" { kind } else { "chat" }})
        }
        ("anthropic" | "ollama", ..) => json!({"provider": vendor, "model": name}),
        ("google", ..) => json!({"provider": "gemini", "model": name}),
        ("azure" | "azureopenai", ..) => {
            json!({"provider": "azure", "model": name, "base_url": format!("https://{}/openai/v1", settings["apiHost"].as_str().unwrap_or("${AZURE_API_HOST}"))})
        }
        (_, _, Some([_, url, key])) => {
            json!({"provider": "openai", "model": name, "base_url": url, "api_key_env": key})
        }
        _ => return Err("it is of a kind that has no counterpart".into()),
    };
    if vendor == "openai" {
        // promptfoo honours this variable, as OpenAI's own clients do.
        model["base_url"] = "${OPENAI_BASE_URL:-https://api.openai.com/v1}".into();
    }
    for (key, value) in settings.as_object().into_iter().flatten() {
        match key.as_str() {
            "temperature" | "top_p" | "seed" | "max_tokens" | "headers" => {
                model[key] = value.clone()
            }
            "max_completion_tokens" | "max_output_tokens" => model["max_tokens"] = value.clone(),
            "reasoning_effort" => model["effort"] = value.clone(),
            "apiBaseUrl" => model["base_url"] = value.clone(),
            "apiKeyEnvar" => model["api_key_env"] = value.clone(),
            "apiKey" => match value
                .as_str()
                .and_then(|key| key.strip_prefix("${")?.strip_suffix('}'))
            {
                Some(variable) => model["api_key_env"] = variable.into(),
                None => {
                    findings.note("An `apiKey` is not copied. Keys are read from the environment.")
                }
            },
            "passthrough" => value
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| model["params"][key] = value.clone()),
            "tools" | "functions" | "tool_choice" | "function_call" | "response_format"
            | "stop" | "frequency_penalty" | "presence_penalty" | "thinking" | "top_k" => {
                let listed = |value: &Value| {
                    each(value)
                        .iter()
                        .map(|item| folder.inline(item))
                        .collect::<Result<Vec<_>, _>>()
                        .map(|all| all.iter().flat_map(each).cloned().collect())
                };
                model["params"][key] = if key.ends_with('s') {
                    listed(value)?
                } else {
                    folder.inline(value)?
                };
            }
            "apiHost" => {}
            _ => findings.note(format!("The provider setting `{key}` is not carried over.")),
        }
    }
    Ok(model)
}

pub(crate) fn judge(provider: Option<&Value>, folder: &Folder, findings: &mut Findings) -> Value {
    let named = provider
        .and_then(|provider| {
            load(provider.get("text").unwrap_or(provider), folder)
                .pop()?
                .ok()
        })
        .map(|provider| parts(&provider));
    match named.map(|(id, _, settings)| model(&id, &settings, folder, findings)) {
        Some(Ok(model)) => model,
        _ => {
            findings.note("promptfoo picks a judge by the keys that it finds, and here one must be named. Set JUDGE_MODEL, or edit `judge` in agent-eval.yaml.");
            json!({"provider": "openai", "model": "${JUDGE_MODEL}", "base_url": "${OPENAI_BASE_URL:-https://api.openai.com/v1}"})
        }
    }
}
