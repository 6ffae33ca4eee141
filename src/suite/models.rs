//! Reads a model's settings: where its API is, and what to send it.

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::loader::Loader;
use crate::http::is_loopback;
use crate::node::Node;
use crate::spec::model::{Api, Model};

/// The current version. It has no `temperature` or `top_p`, so setting one selects the version before.
const ANTHROPIC_VERSIONS: [&str; 2] = ["2026-10-21", "2023-06-01"];

/// A verdict takes seconds, and even a reasoning model's seldom takes a minute.
const USUAL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

/// A provider's usual address, and the variable that usually holds its key.
pub fn usual(provider: &str) -> (Option<&'static str>, Option<&'static str>) {
    match provider {
        "anthropic" => (Some("https://api.anthropic.com"), Some("ANTHROPIC_API_KEY")),
        "gemini" => (Some("https://generativelanguage.googleapis.com/v1beta/openai"), Some("GEMINI_API_KEY")),
        "azure" => (None, Some("AZURE_OPENAI_API_KEY")),
        "ollama" => (Some("http://localhost:11434/v1"), None),
        "vllm" => (Some("http://localhost:8000/v1"), None),
        _ => (Some("https://api.openai.com/v1"), Some("OPENAI_API_KEY")),
    }
}

impl Loader<'_> {
    /// A value that still holds `${NAME}` is reported elsewhere, and only if it is used.
    pub fn url(&mut self, node: &Node) -> Option<Url> {
        match node.text()?.trim() {
            unset if unset.contains("${") => Url::parse("http://unset.invalid").ok(),
            text => match Url::parse(text) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => Some(url),
                _ => self.refuse(node.error("this is not a web address"), "start it with http:// or https://"),
            },
        }
    }

    pub fn headers(&mut self, owner: &Node) -> Vec<(String, String)> {
        let header = |field: &crate::node::Field| {
            let value = field.value.text()?.trim();
            if HeaderName::try_from(&field.key).is_err() || HeaderValue::try_from(value).is_err() {
                return self.refuse(
                    field.span.error(format!("`{}` is not a valid header", field.key)),
                    "a name has no spaces, and a value no line ends",
                );
            }
            Some((field.key.to_lowercase(), value.to_owned()))
        };
        owner.get("headers").map_or(&[][..], Node::fields).iter().filter_map(header).collect()
    }

    pub fn model(&mut self, node: &Node) -> Option<Model> {
        let word = |key| node.text_at(key).map(|word| word.trim().to_lowercase());
        let Some(model) = node.string_at("model").filter(|model| !model.trim().is_empty()) else {
            return node.is_map().then(|| {
                self.refuse(
                    node.error("`model` is missing here"),
                    "add `model:` with a dated model id; there is no default",
                )
            })?;
        };
        let Some(provider) = word("provider").or_else(|| node.get("base_url").map(|_| "openai".into())) else {
            return self.refuse(
                node.error("`provider` is missing here"),
                "add `provider: openai`, `anthropic` or `gemini`, or a `base_url`",
            );
        };
        let (usual_url, usual_key) = usual(&provider);
        let custom = node.get("base_url");
        let mut url = match (custom, usual_url) {
            (Some(custom), _) => self.url(custom)?,
            (None, Some(usual)) => Url::parse(usual).ok()?,
            (None, None) => {
                return self.refuse(
                    node.error("Azure needs a `base_url`"),
                    "add `base_url: https://RESOURCE.openai.azure.com/openai/v1`",
                );
            }
        };
        let api = match (word("api").as_deref(), provider.as_str()) {
            (Some("messages"), _) | (None, "anthropic") => Api::Messages,
            (Some("responses"), _) => Api::Responses,
            // OpenAI's newest models take tools only through Responses; compatible servers mostly know chat.
            (None, "openai") if custom.is_none() => Api::Responses,
            _ => Api::Chat,
        };

        if let Some(seed) = node.field("seed").filter(|_| api != Api::Chat) {
            return self.refuse(
                seed.span.error("only Chat Completions takes a `seed`"),
                "remove it, or for OpenAI add `api: chat`",
            );
        }

        // A provider's key goes to another host only when the user has said so.
        let same_host = |other: &str| Url::parse(other).is_ok_and(|other| other.host() == url.host());
        let from_environment = self.environment.get(&format!("{}_BASE_URL", provider.to_uppercase()));
        let home = usual_url.is_none_or(same_host)
            || is_loopback(&url)
            || from_environment.is_some_and(|other| same_host(other));
        let variable = node.text_at("api_key_env").or(usual_key.filter(|_| home));
        if variable.is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
            return self.refuse(
                node.error("`api_key_env` is not the name of a variable"),
                "write the name, such as OPENAI_API_KEY, and never the key",
            );
        }
        let key =
            variable.and_then(|name| self.environment.get(name)).map(|key| key.trim()).filter(|key| !key.is_empty());
        let unusable = variable.filter(|_| key.is_none() && custom.is_none()).map(|name| {
            node.error(format!("{name} is not set, and {model} needs a key"))
                .help(format!("export {name}, or name another variable with `api_key_env`"))
        });

        let parameters = parameters(node, api, &provider);
        let mut headers = Vec::new();
        if api == Api::Messages {
            let samples = ["temperature", "top_p", "top_k"].iter().any(|name| parameters.contains_key(*name));
            headers.push(("anthropic-version".to_owned(), ANTHROPIC_VERSIONS[usize::from(samples)].to_owned()));
        }
        headers.extend(key.map(|key| match (api, provider.as_str()) {
            (Api::Messages, _) => ("x-api-key".into(), key.into()),
            (_, "azure") => ("api-key".into(), key.into()),
            _ => ("authorization".into(), format!("Bearer {key}")),
        }));
        headers.extend(self.headers(node));

        let base = url.path().trim_end_matches('/');
        let endpoint = ["/chat/completions", "/responses", "/messages"][api as usize];
        let version = match base {
            "" if provider == "azure" => "/openai/v1",
            _ if base.is_empty() || (api == Api::Messages && !base.contains("/v1")) => "/v1",
            _ => "",
        };
        url.set_path(&format!("{}{version}{endpoint}", base.trim_end_matches(endpoint)));
        Some(Model {
            provider,
            model,
            api,
            url: url.into(),
            headers,
            parameters,
            pinned_parameters: Map::new(),
            timeout: node.get("timeout").and_then(Node::duration).unwrap_or(USUAL_TIMEOUT),
            unset_key: variable.filter(|_| key.is_none()).map(Into::into),
            unusable,
        })
    }
}

fn parameters(node: &Node, api: Api, provider: &str) -> Map<String, Value> {
    let mut parameters: Map<_, _> = node
        .get("params")
        .map_or(&[][..], Node::fields)
        .iter()
        .map(|field| (field.key.clone(), field.value.json()))
        .collect();
    parameters.extend(
        ["temperature", "top_p"].into_iter().filter_map(|key| Some((key.to_owned(), node.number_at(key)?.into()))),
    );
    parameters.extend(node.count_at("seed").map(|seed| ("seed".to_owned(), seed.into())));
    let limit = match api {
        Api::Responses => "max_output_tokens",
        // Reasoning models refuse the older name, and Ollama does not know the newer.
        Api::Chat if provider != "ollama" => "max_completion_tokens",
        Api::Chat | Api::Messages => "max_tokens",
    };
    parameters.extend(node.count_at("max_tokens").map(|most| (limit.to_owned(), most.into())));
    if let Some(effort) = node.text_at("effort") {
        match api {
            Api::Chat => drop(parameters.insert("reasoning_effort".into(), effort.into())),
            Api::Responses => crate::wire::object_at(&mut parameters, "reasoning")["effort"] = effort.into(),
            Api::Messages => crate::wire::object_at(&mut parameters, "output_config")["effort"] = effort.into(),
        }
    }
    parameters
}
