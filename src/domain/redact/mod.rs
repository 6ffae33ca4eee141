//! Hides secrets, and cuts oversized text.
//!
//! The journal takes only [`Redacted`] events, and every report and baseline is made from those.
//! The judge's requests and the diagnostics go through [`Redactor::hide`] in the one place that
//! sends each.

mod names;
mod secret;
mod shapes;
mod stored;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use regex::Regex;
use serde_json::{Map, Value};

pub(crate) use self::names::{is_secret_name, is_secret_variable, is_unnamed_key, looks_random};
use self::secret::Secret;
pub(crate) use self::shapes::holds_private_key;
pub(crate) use self::stored::knowing;

pub(crate) const MARK: &str = "[redacted]";
/// Hiding a shorter value, such as the `mock` that local servers take as a key, would mangle
/// ordinary text.
const SHORTEST_SECRET: usize = 6;

pub trait Redact {
    fn redact(&mut self, redactor: &Redactor);
}

/// Something that has been redacted. Only [`Redactor::clear`] makes one.
pub struct Redacted<T>(T);

impl<T> Redacted<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> std::ops::Deref for Redacted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// Longest first, so that a secret which holds another goes whole.
    secrets: Vec<Secret>,
    patterns: Vec<Regex>,
}

/// A header's value, without a scheme such as `Bearer` before the secret.
fn without_scheme(value: &str) -> &str {
    value
        .split_once(' ')
        .filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic))
        .map_or(value, |(_, secret)| secret)
}

/// A model's parameters without those that are named as secrets.
pub(crate) fn without_secret_names(parameters: &Map<String, Value>) -> Map<String, Value> {
    let mut kept = Map::new();
    for (name, value) in parameters {
        let value = match value {
            Value::String(_) if names::names_a_secret(name) => continue,
            Value::Object(fields) => without_secret_names(fields).into(),
            other => other.clone(),
        };
        kept.insert(name.clone(), value);
    }
    kept
}

impl Redactor {
    pub fn add_variable(&mut self, name: &str, value: &str) {
        if is_secret_variable(name, value) {
            self.add_secret(value);
            // A program may print one key of a list, or the key inside an address.
            let parts = value.split([',', ';', '=', '/', '@', ':', '"', ' ', '\n']);
            parts
                .filter(|part| looks_random(part) && !part.contains('.'))
                .for_each(|part| self.add_secret(part));
            // An HTTP client's error gives a webhook's host and its path apart.
            let path = value
                .split_once("://")
                .and_then(|(_, rest)| rest.split_once('/'))
                .map(|(_, path)| path);
            if let Some(path) = path
                && looks_random(path)
            {
                self.add_secret(path);
            }
        }
        if value.trim_start().starts_with(['{', '[']) {
            // A `.env` loader may have turned a key's `\n` into line ends.
            let parsed = serde_json::from_str(value)
                .or_else(|_| serde_json::from_str(&value.replace('\n', "\\n")));
            self.add_fields(name, &parsed.unwrap_or_default());
        }
        // Looking for a shape costs a compiled pattern, which most variables need not pay for.
        if value.contains(['@', '=']) {
            for password in shapes::passwords_in(value)
                .into_iter()
                .filter(|password| !names::is_plain_word(password))
            {
                self.add_secret(password);
                self.add_secret(
                    &percent_encoding::percent_decode_str(password).decode_utf8_lossy(),
                );
            }
        }
    }

    fn add_fields(&mut self, name: &str, value: &Value) {
        match value {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(name, value)| self.add_fields(name, value)),
            Value::Array(items) => items.iter().for_each(|item| self.add_fields(name, item)),
            Value::String(text) if looks_random(text) || names::is_secret_field(name, text) => {
                self.add_variable(name, text.strip_prefix("Bearer ").unwrap_or(text));
            }
            _ => {}
        }
    }

    pub fn add_secret(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() >= SHORTEST_SECRET && self.secrets.iter().all(|known| known.plain != secret)
        {
            self.secrets.push(Secret::new(secret));
            self.secrets
                .sort_by_key(|secret| std::cmp::Reverse(secret.plain.len()));
        }
    }

    pub fn add_credential(&mut self, header_value: &str) {
        self.add_secret(without_scheme(header_value));
    }

    pub fn add_pattern(&mut self, pattern: Regex) {
        self.patterns.push(pattern);
    }

    /// Borrowed if there was nothing to hide.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        self.secrets
            .iter()
            .for_each(|secret| secret.hide(&mut text));
        shapes::hide(&mut text);
        for pattern in &self.patterns {
            // A text may pass here twice, and a pattern must not match inside an earlier mark.
            if text.split(MARK).any(|piece| pattern.is_match(piece)) {
                text = text
                    .split(MARK)
                    .map(|piece| pattern.replace_all(piece, MARK))
                    .collect::<Vec<_>>()
                    .join(MARK)
                    .into();
            }
        }
        text
    }

    pub fn clear<T: Redact>(&self, mut value: T) -> Redacted<T> {
        value.redact(self);
        Redacted(value)
    }

    /// A model's parameters as its pin holds them, the same before and after a key is rotated.
    pub fn parameters(&self, parameters: &Map<String, Value>) -> Map<String, Value> {
        // The user's patterns are left out, so that adding one does not make another judge.
        let of_keys = Self {
            secrets: self.secrets.clone(),
            patterns: Vec::new(),
        };
        let mut parameters = without_secret_names(parameters);
        parameters
            .values_mut()
            .for_each(|value| value.redact(&of_keys));
        parameters
    }
}
