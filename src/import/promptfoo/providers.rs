//! promptfoo's providers, as agents and a judge.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::Findings;
use super::source::{Folder, each, file_of, is_code};
use crate::base::json::word;
use crate::base::text;
use crate::import::{slug, unique};

pub(crate) struct Agents {
    /// The config's `agent` and `agents`.
    pub config: Map<String, Value>,
    pub count: usize,
    pub has_tools: bool,
}

/// A service that speaks OpenAI's chat API.
struct Service {
    /// What promptfoo's ids start with.
    prefix: &'static str,
    url: &'static str,
    key_variable: &'static str,
}

const COMPATIBLE: [Service; 6] = [
    Service {
        prefix: "groq",
        url: "https://api.groq.com/openai/v1",
        key_variable: "GROQ_API_KEY",
    },
    Service {
        prefix: "openrouter",
        url: "https://openrouter.ai/api/v1",
        key_variable: "OPENROUTER_API_KEY",
    },
    Service {
        prefix: "togetherai",
        url: "https://api.together.xyz/v1",
        key_variable: "TOGETHER_API_KEY",
    },
    Service {
        prefix: "mistral",
        url: "https://api.mistral.ai/v1",
        key_variable: "MISTRAL_API_KEY",
    },
    Service {
        prefix: "deepseek",
        url: "https://api.deepseek.com/v1",
        key_variable: "DEEPSEEK_API_KEY",
    },
    Service {
        prefix: "xai",
        url: "https://api.x.ai/v1",
        key_variable: "XAI_API_KEY",
    },
];
/// What may stand between the vendor and the model in an id.
const KINDS: [&str; 8] = [
    "chat",
    "responses",
    "messages",
    "completion",
    "assistant",
    "embedding",
    "image",
    "agents",
];
/// promptfoo honours this variable, as OpenAI's own clients do.
const OPENAI_URL: &str = "${OPENAI_BASE_URL:-https://api.openai.com/v1}";
const NAME_WORDS: usize = 8;
const AGENTS_LISTED: usize = 8;

#[derive(Default)]
struct Provider {
    id: String,
    label: String,
    settings: Value,
}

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

/// A provider, however it was written.
fn parts(provider: &Value) -> Provider {
    let keyed_by_id = provider
        .as_object()
        .filter(|fields| !fields.contains_key("id"))
        .and_then(|fields| fields.iter().next());
    let (id, rest) = match keyed_by_id {
        Some((id, rest)) => (id.as_str(), rest),
        None => (
            provider.as_str().unwrap_or_else(|| word(provider, &["id"])),
            provider,
        ),
    };
    Provider {
        id: id.into(),
        label: word(rest, &["label"]).into(),
        settings: respell(&rest["config"]),
    }
}

fn load(providers: &Value, folder: &Folder) -> Vec<Result<Value, String>> {
    let mut all = Vec::new();
    for provider in each(providers) {
        let names_data_file = provider
            .as_str()
            .is_some_and(|text| text.starts_with("file://") && !is_code(file_of(text)));
        if !names_data_file {
            all.push(Ok(provider.clone()));
            continue;
        }
        match folder.inline(provider) {
            Ok(listed) => all.extend(each(&listed).iter().cloned().map(Ok)),
            Err(why) => all.push(Err(why)),
        }
    }
    all
}

pub(crate) fn agents(providers: &Value, folder: &Folder, findings: &mut Findings) -> Agents {
    let mut agents = Vec::new();
    let mut taken = HashSet::new();
    let all = load(providers, folder);
    for provider in &all {
        let Provider {
            id,
            label,
            settings,
        } = provider.as_ref().map(parts).unwrap_or_default();
        let converted = match provider {
            Err(why) => Err(why.clone()),
            Ok(provider) if provider.get("transform").is_some() => {
                Err("its `transform` is code".into())
            }
            Ok(_) => agent(&id, &settings, folder, findings),
        };
        match converted {
            Ok(agent) => {
                let name = slug(if label.is_empty() { &id } else { &label }, NAME_WORDS);
                agents.push((unique(&name, &mut taken), agent));
            }
            Err(why) => findings.note(format!("The provider `{id}` is not carried over: {why}.")),
        }
    }
    Agents {
        config: config(&agents, findings),
        count: all.len(),
        has_tools: agents.iter().any(|(_, agent)| offers_tools(agent)),
    }
}

fn offers_tools(agent: &Value) -> bool {
    let parameters = &agent["model"]["params"];
    parameters.get("tools").is_some() || parameters.get("functions").is_some()
}

fn config(agents: &[(String, Value)], findings: &mut Findings) -> Map<String, Value> {
    let mut config = Map::new();
    match agents {
        [] => {
            findings.note(
                "No provider was carried over. \
                 Set AGENT_COMMAND, or put your agent under `agent` in agent-eval.yaml.",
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
                    "A run tests one agent. The first provider is the default; \
                     pick another with --agent: {}.",
                    text::list(rest.iter().map(|(name, _)| name), AGENTS_LISTED)
                ));
                config.insert("agents".into(), rest.iter().cloned().collect());
            }
        }
    }
    config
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
        findings.note(
            "An `exec:` provider gets its input as an argument through `sh`, \
             and runs in the suite's folder, so its files must be there.",
        );
        let words = shlex::split(command.trim()).ok_or("a quote in its command is never closed")?;
        let wrapper = ["sh", "-c", "exec \"$@\" \"$(cat)\" '{}' '{}'", "sh"].map(str::to_owned);
        return Ok(json!({"command": wrapper.into_iter().chain(words).collect::<Vec<_>>()}));
    }
    if id.starts_with("http") {
        return endpoint(id, settings);
    }
    if is_code(file_of(id)) {
        return Err(
            "it is code written for promptfoo; wrap what it calls as a `python:` or `node:` agent"
                .into(),
        );
    }
    Ok(json!({"model": model(id, settings, folder, findings)?}))
}

fn endpoint(id: &str, settings: &Value) -> Result<Value, String> {
    let url = settings["url"].as_str().unwrap_or(id);
    let is_post = matches!(
        word(settings, &["method"]).to_uppercase().as_str(),
        "" | "POST"
    );
    let shapes_request = settings.get("request").is_some() || settings.get("queryParams").is_some();
    if !is_post || shapes_request || url.contains("{{") {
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
    let body = settings
        .get("body")
        .cloned()
        .unwrap_or(json!({"prompt": "{{ input }}"}));
    let mut http = json!({"url": url, "output": format!("${path}"), "body": body});
    if let Some(headers) = settings.get("headers") {
        http["headers"] = headers.clone();
    }
    Ok(json!({"http": http}))
}

/// The model that an id names, before its settings.
fn bare_model(id: &str, settings: &Value) -> Result<Value, String> {
    const UNKNOWN: &str = "it is of a kind that has no counterpart";
    let (vendor, rest) = id.split_once(':').ok_or(UNKNOWN)?;
    let (kind, name) = rest
        .split_once(':')
        .filter(|(kind, _)| KINDS.contains(kind))
        .unwrap_or(("chat", rest));
    if matches!(kind, "assistant" | "embedding" | "image" | "agents") {
        return Err(format!("`{kind}` providers have no counterpart"));
    }
    Ok(match vendor {
        "openai" => {
            let api = if kind == "responses" { kind } else { "chat" };
            json!({"provider": "openai", "model": name, "api": api, "base_url": OPENAI_URL})
        }
        "anthropic" | "ollama" => json!({"provider": vendor, "model": name}),
        "google" => json!({"provider": "gemini", "model": name}),
        "azure" | "azureopenai" => {
            let host = settings["apiHost"].as_str().unwrap_or("${AZURE_API_HOST}");
            let url = format!("https://{host}/openai/v1");
            json!({"provider": "azure", "model": name, "base_url": url})
        }
        _ => {
            let service = COMPATIBLE
                .iter()
                .find(|service| service.prefix == vendor)
                .ok_or(UNKNOWN)?;
            json!({
                "provider": "openai",
                "model": name,
                "base_url": service.url,
                "api_key_env": service.key_variable,
            })
        }
    })
}

/// One flat list, where an item may name a file that holds several.
fn inline_list(list: &Value, folder: &Folder) -> Result<Value, String> {
    let mut all = Vec::new();
    for item in each(list) {
        all.extend_from_slice(each(&folder.inline(item)?));
    }
    Ok(all.into())
}

fn model(
    id: &str,
    settings: &Value,
    folder: &Folder,
    findings: &mut Findings,
) -> Result<Value, String> {
    let mut model = bare_model(id, settings)?;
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
            "passthrough" => {
                for (key, value) in value.as_object().into_iter().flatten() {
                    model["params"][key] = value.clone();
                }
            }
            "tools" | "functions" | "tool_choice" | "function_call" | "response_format"
            | "stop" | "frequency_penalty" | "presence_penalty" | "thinking" | "top_k" => {
                model["params"][key] = if key.ends_with('s') {
                    inline_list(value, folder)?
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
    if let Some(provider) = provider
        && let Some(Ok(last)) = load(provider.get("text").unwrap_or(provider), folder).pop()
    {
        let Provider { id, settings, .. } = parts(&last);
        if let Ok(model) = model(&id, &settings, folder, findings) {
            return model;
        }
    }
    findings.note(
        "promptfoo picks a judge by the keys that it finds, and here one must be named. \
         Set JUDGE_MODEL, or edit `judge` in agent-eval.yaml.",
    );
    json!({"provider": "openai", "model": "${JUDGE_MODEL}", "base_url": OPENAI_URL})
}
