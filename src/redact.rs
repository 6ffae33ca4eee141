//! Hides secrets, and cuts oversized text, before anything is stored, printed or sent to the judge.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::hash;
use crate::limits::{NESTING, STORED_TEXT_BYTES};
use crate::transcript::{Dialogue, Message, Part, ToolCall, Transcript};
use crate::trial::Trial;

pub const MARK: &str = "[redacted]";
/// Hiding a shorter value, such as the `mock` that local servers take as a key, would mangle ordinary text.
const SHORTEST_SECRET: usize = 6;
/// A failed check quotes what it saw, and the transcript has all of that already.
const MISMATCH_BYTES: usize = 8 * 1024;

/// Token shapes that their issuers document, each behind a prefix that a text must hold before the
/// patterns are worth compiling.
const TOKENS: [(&str, &str); 17] = [
    ("sk-", "[A-Za-z0-9_-]{20,}"),
    ("k_live_", "[A-Za-z0-9]{16,}"),
    ("k_test_", "[A-Za-z0-9]{16,}"),
    ("AKIA", "[A-Z0-9]{16}"),
    ("ASIA", "[A-Z0-9]{16}"),
    ("AIza", "[A-Za-z0-9_-]{35}"),
    ("ghp_", "[A-Za-z0-9]{30,}"),
    ("gho_", "[A-Za-z0-9]{30,}"),
    ("ghs_", "[A-Za-z0-9]{30,}"),
    ("github_pat_", "[A-Za-z0-9_]{30,}"),
    ("glpat-", "[A-Za-z0-9_-]{20,}"),
    ("xox", "[abeprs]-[A-Za-z0-9-]{10,}"),
    ("hf_", "[A-Za-z0-9]{30,}"),
    ("eyJ", r"[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*"),
    ("Bearer ", "[A-Za-z0-9._~+/=-]{16,}"),
    ("-----BEGIN ", "[A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$)"),
    ("://", r#"[^/:@\x00-\x20"]{1,100}:[^/@\x00-\x20"]{3,200}@"#),
];

static TOKEN_PREFIXES: LazyLock<aho_corasick::AhoCorasick> =
    LazyLock::new(|| aho_corasick::AhoCorasick::new(TOKENS.map(|(prefix, _)| prefix)).expect("a few short literals"));

static TOKEN_SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    // A token starts a word, so that "task-management-and-planning" is not taken for an `sk-` key.
    let shape = |(prefix, rest): (&str, &str)| match prefix.as_bytes()[0] {
        b'k' => format!(r"(?-u:\b)[sr]{prefix}{rest}"),
        b'-' | b':' => format!("{prefix}{rest}"),
        _ => format!(r"(?:(?-u:\b)|\\[nt]){prefix}{rest}"),
    };
    Regex::new(&TOKENS.map(shape).join("|")).expect("the patterns are fixed")
});

/// Whether an environment variable, header or query parameter of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let secret = [
        "KEY",
        "APIKEY",
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASS",
        "CREDENTIAL",
        "CREDENTIALS",
        "AUTH",
        "AUTHORIZATION",
        "COOKIE",
        "SIG",
        "DSN",
        "PAT",
    ];
    let about_a_secret = ["PATH", "FILE", "DIR", "SOCK", "URL", "NAME", "TYPE", "MODE", "METHOD"];
    let words: Vec<_> = name.split(['_', '-']).collect();
    words.iter().any(|word| secret.contains(word) || word.ends_with("PASSWORD"))
        && !words.last().is_some_and(|last| about_a_secret.contains(last))
}

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// Longest first, so that a secret which holds another goes whole.
    secrets: Vec<String>,
    patterns: Vec<Regex>,
}

impl Redactor {
    /// Starts from the secret-looking values among environment variables.
    pub fn from_environment<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut redactor = Self::default();
        for (name, value) in variables {
            // Plain words, as in POSTGRES_PASSWORD=postgres, also stand in ordinary text.
            let is_word =
                value.len() < 12 && (value.chars().all(|c| c.is_ascii_lowercase()) || value.parse::<f64>().is_ok());
            if is_secret_name(name) && !is_word {
                redactor.add_secret(value);
            }
        }
        redactor
    }

    pub fn add_secret(&mut self, secret: &str) {
        let secret = secret.trim();
        let escaped = Value::from(secret).to_string();
        for form in [secret, &escaped[1..escaped.len() - 1]] {
            if form.len() >= SHORTEST_SECRET && !self.secrets.iter().any(|known| known == form) {
                self.secrets.push(form.to_owned());
            }
        }
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// A header's value, where a scheme such as `Bearer` may stand before the secret.
    pub fn add_credential(&mut self, value: &str) {
        self.add_secret(
            value
                .split_once(' ')
                .filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic))
                .map_or(value, |(_, secret)| secret),
        );
    }

    pub fn add_pattern(&mut self, pattern: Regex) {
        self.patterns.push(pattern);
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in &self.secrets {
            if text.contains(secret.as_str()) {
                text = text.replace(secret, MARK).into();
            }
        }
        let shapes = TOKEN_PREFIXES.is_match(text.as_bytes()).then(|| &*TOKEN_SHAPES);
        for pattern in shapes.into_iter().chain(&self.patterns) {
            let mark = |found: &regex::Captures| {
                if found[0].starts_with("://") { format!("://{MARK}@") } else { MARK.to_owned() }
            };
            if let Cow::Owned(hidden) = pattern.replace_all(&text, mark) {
                text = hidden.into();
            }
        }
        text
    }

    /// Says whether it changed anything.
    fn cut_to(&self, text: &mut String, most: usize) -> bool {
        let hidden = if let Cow::Owned(hidden) = self.hide(text) { Some(hidden) } else { None };
        let changed = hidden.map(|hidden| *text = hidden).is_some();
        if text.len() <= most {
            return changed;
        }
        let note = format!("… [cut from {} bytes, sha256 {}]", text.len(), hash::of_bytes(text.as_bytes()));
        *text = text[..text.floor_char_boundary(most - note.len())].to_owned() + &note;
        true
    }

    pub fn text(&self, text: &mut String) -> bool {
        self.cut_to(text, STORED_TEXT_BYTES)
    }

    pub fn value(&self, value: &mut Value) -> bool {
        self.nested(value, 0)
    }

    fn nested(&self, value: &mut Value, depth: usize) -> bool {
        match value {
            // Stored any deeper, it could not be read back, so it is kept as its JSON text.
            Value::Array(_) | Value::Object(_) if depth == NESTING => {
                *value = value.to_string().into();
                self.nested(value, depth);
                true
            }
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().fold(false, |changed, item| self.nested(item, depth + 1) | changed),
            Value::Object(fields) => self.object(fields, depth + 1),
            // A card or phone number may be a JSON number.
            Value::Number(number) if !self.patterns.is_empty() => {
                let mut digits = number.to_string();
                self.text(&mut digits).then(|| *value = digits.into()).is_some()
            }
            _ => false,
        }
    }

    fn object(&self, fields: &mut serde_json::Map<String, Value>, depth: usize) -> bool {
        let in_keys = fields.keys().any(|key| matches!(self.hide(key), Cow::Owned(_)));
        if in_keys {
            *fields =
                std::mem::take(fields).into_iter().map(|(key, value)| (self.hide(&key).into_owned(), value)).collect();
        }
        fields.values_mut().fold(in_keys, |changed, field| self.nested(field, depth) | changed)
    }

    fn messages(&self, messages: &mut [Message]) -> bool {
        messages.iter_mut().fold(false, |changed, message| self.text(&mut message.content) | changed)
    }

    fn calls(&self, calls: &mut [ToolCall]) -> bool {
        calls.iter_mut().fold(false, |changed, call| {
            let error = call.error.as_mut().is_some_and(|error| self.text(error));
            self.text(&mut call.name) | self.value(&mut call.arguments) | self.value(&mut call.result) | error | changed
        })
    }

    pub fn transcript(&self, transcript: &mut Transcript) {
        let Transcript {
            input: Dialogue { messages: given, tool_calls: earlier_calls },
            messages,
            output,
            tool_calls,
            ..
        } = transcript;
        let files = transcript.files.values_mut().filter_map(|file| file.text.as_mut());
        let changes = [
            (Part::Output, self.text(output)),
            (Part::Messages, self.messages(given) | self.calls(earlier_calls) | self.messages(messages)),
            (Part::ToolCalls, self.calls(tool_calls.as_deref_mut().unwrap_or_default())),
            (Part::Metadata, self.object(&mut transcript.metadata, 0)),
            (Part::Files, files.fold(false, |changed, text| self.text(text) | changed)),
        ];
        for text in [&mut transcript.log, &mut transcript.diff].into_iter().chain(&mut transcript.model) {
            self.text(text);
        }
        for schema in transcript.tool_schemas.values_mut() {
            self.value(schema);
        }
        for (part, changed) in changes {
            if changed && !transcript.altered.contains(&part) {
                transcript.altered.push(part);
            }
        }
    }

    /// Everything in a trial but its transcript.
    pub fn findings(&self, trial: &mut Trial) {
        let checks = trial.checks.iter_mut().flat_map(|check| {
            let texts = check
                .mismatch
                .iter_mut()
                .flat_map(|m| [&mut m.expected, &mut m.actual].into_iter().chain(m.diff.iter_mut().flatten()));
            texts.chain(check.place.iter_mut().map(|place| &mut place.text))
        });
        let verdicts = trial.verdicts.iter_mut().flat_map(|verdict| [&mut verdict.reason, &mut verdict.question]);
        for text in checks.chain(verdicts).chain(trial.fault.iter_mut().map(|fault| &mut fault.message)) {
            self.cut_to(text, MISMATCH_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_shapes_go_and_ordinary_text_stays() {
        let redactor = Redactor::default();
        let key = format!("sk-proj-{}", "a1".repeat(12));
        assert_eq!(redactor.hide(&format!("use {key}.")), "use [redacted].");
        assert!(!redactor.hide(&Value::from(format!("key:\n{key}")).to_string()).contains("a1a1"));
        assert_eq!(redactor.hide("postgres://app:hunter22@db/x"), "postgres://[redacted]@db/x");
        let removed = ["-----BEGIN RSA PRIVATE", " KEY-----\n-body\n------END RSA PRIVATE KEY-----\nafter"].concat();
        assert_eq!(redactor.hide(&removed), "[redacted]\nafter");
        for plain in ["a task-management-and-planning-tool", "the Bearer of bad news", "https://example.com:8080/a@b"] {
            assert_eq!(redactor.hide(plain), plain);
        }
    }

    #[test]
    fn environment_secrets_are_known_by_name() {
        let variables = [
            ("SHOP_API_KEY", "q\"7zz-41kd"),
            ("SSH_AUTH_SOCK", "/run/agent.1"),
            ("DB_PASSWORD", "postgres"),
            ("MONKEY", "Bananas-12"),
        ];
        let variables: std::collections::BTreeMap<_, _> =
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let text = r#"q"7zz-41kd q\"7zz-41kd /run/agent.1 postgres Bananas-12"#;
        assert_eq!(
            Redactor::from_environment(&variables).hide(text),
            "[redacted] [redacted] /run/agent.1 postgres Bananas-12"
        );
    }

    #[test]
    fn oversized_text_is_cut_once_with_its_hash() {
        let mut transcript = Transcript::of_output("é".repeat(STORED_TEXT_BYTES));
        let hash = hash::of_bytes(transcript.output.as_bytes());
        Redactor::default().transcript(&mut transcript);
        Redactor::default().transcript(&mut transcript);
        assert!(transcript.output.len() <= STORED_TEXT_BYTES && transcript.output.contains(&hash));
        assert_eq!(transcript.altered, [Part::Output]);
    }
}
