//! The secrets that a suite holds or names, and those that its agent can read.

use std::path::Path;

use super::loader::Environment;
use crate::domain::redact::{Redactor, is_secret_name, is_unnamed_key, looks_random};
use crate::input::dotenv;
use crate::input::node::Node;

/// Knows the secret-looking variables, and those in the `.env` files of `folders`.
pub(crate) fn of_environment<'a>(
    environment: &Environment,
    folders: impl IntoIterator<Item = &'a Path>,
) -> Redactor {
    let mut redactor = Redactor::default();
    environment
        .iter()
        .for_each(|(name, value)| redactor.add_variable(name, value));
    for found in dotenv::values(folders) {
        redactor.add_variable(&found.name, &found.value.replace("\\n", "\n"));
        if is_unnamed_key(&found.name, &found.value) {
            redactor.add_secret(&found.value);
        }
    }
    redactor
}

/// Adds the keys, header values and credentials under `node` of the config.
pub(crate) fn add_configured(node: &Node, environment: &Environment, redactor: &mut Redactor) {
    for field in node.items().iter().flat_map(Node::fields) {
        let texts = field
            .value
            .fields()
            .iter()
            .filter_map(|inner| Some((inner.key.as_str(), inner.value.text()?)));
        match (field.key.as_str(), field.value.text()) {
            ("api_key_env", Some(name)) => environment
                .get(name)
                .into_iter()
                .for_each(|key| redactor.add_secret(key)),
            ("headers", _) => {
                let secret = texts.filter(|(name, value)| is_secret_header(name, value));
                secret.for_each(|(_, value)| redactor.add_credential(value));
            }
            ("url" | "base_url" | "http" | "openai" | "anthropic" | "gemini", Some(url)) => {
                add_address(url, environment, redactor)
            }
            ("env", _) => texts.for_each(|(name, value)| redactor.add_variable(name, value)),
            ("body" | "params", _) => add_fields(&field.value, redactor),
            ("checks" | "tools", _) => {}
            _ => add_configured(&field.value, environment, redactor),
        }
    }
}

fn is_secret_header(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let is_public = ["content-type", "accept", "user-agent", "anthropic-beta"]
        .iter()
        .any(|start| name.starts_with(start))
        || name.ends_with("version");
    is_secret_name(&name) || (looks_random(value) && !is_public)
}

fn is_secret_parameter(name: &str, value: &str, environment: &Environment) -> bool {
    let is_signature = name == "code" || name.to_lowercase().ends_with("signature");
    let is_from_a_variable = environment.values().any(|own| own.contains(value));
    is_secret_name(name)
        || (is_signature && looks_random(value))
        || (is_from_a_variable && is_unnamed_key(name, value))
}

fn add_address(url: &str, environment: &Environment, redactor: &mut Redactor) {
    let Ok(url) = reqwest::Url::parse(&crate::domain::template::with_port(url, "1")) else {
        return;
    };
    for (name, value) in environment {
        let is_sent =
            url.path().contains(value) || url.query().is_some_and(|query| query.contains(value));
        if is_sent && is_unnamed_key(name, value) {
            redactor.add_secret(value);
        }
    }
    let query = url
        .query_pairs()
        .filter(|(name, value)| is_secret_parameter(name, value, environment))
        .map(|(_, value)| value);
    query
        .chain(url.password().map(Into::into))
        .for_each(|value| redactor.add_secret(&value));
}

fn add_fields(node: &Node, redactor: &mut Redactor) {
    for field in node.fields() {
        match field.value.text() {
            Some(value) if value.contains("{{") => {}
            Some(value) => {
                redactor.add_variable(&field.key, value.strip_prefix("Bearer ").unwrap_or(value))
            }
            None => add_fields(&field.value, redactor),
        }
    }
}
