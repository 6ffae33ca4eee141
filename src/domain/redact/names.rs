//! Which variables, headers and fields hold secrets. Hiding an ordinary word would hide it from the
//! judge too.

use crate::base::tool_name::words;

const SECRET_WORDS: [&str; 21] = [
    "key",
    "keys",
    "sk",
    "apikey",
    "token",
    "secret",
    "password",
    "passwd",
    "pass",
    "passphrase",
    "pwd",
    "pw",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "cookie",
    "sig",
    "dsn",
    "pat",
    "webhook",
];
/// A name that ends so is about a secret, and does not hold one.
const ABOUT_A_SECRET: [&str; 20] = [
    "path", "file", "dir", "sock", "url", "uri", "name", "type", "mode", "method", "provider",
    "domain", "host", "user", "username", "region", "scheme", "env", "prefix", "suffix",
];
/// Fields of a tool's arguments or result that are secret whatever they hold, in lower case with no
/// separators.
const SECRET_FIELDS: [&str; 14] = [
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "secretkey",
    "privatekey",
    "secretaccesskey",
    "clientsecret",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "apitoken",
    "bearertoken",
    "sessiontoken",
];

fn is_secret_word(word: &str) -> bool {
    let word = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    SECRET_WORDS.contains(&word)
        || ["password", "token", "secret"]
            .iter()
            .any(|end| word.ends_with(end))
}

/// Whether a variable, header or parameter of this name may hold a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let is_address_with_key = words.iter().any(|word| word == "webhook")
        && matches!(words.last().map(String::as_str), Some("url" | "uri"));
    let is_about_one = words
        .last()
        .is_some_and(|last| ABOUT_A_SECRET.contains(&last.as_str()));
    // The shell's own `PWD` is the working folder.
    name != "PWD"
        && words.iter().any(|word| is_secret_word(word))
        && (is_address_with_key || !is_about_one)
}

/// Whether the name says outright that its value is the secret, as `api_key` does and
/// `token_budget` does not.
pub(crate) fn names_a_secret(name: &str) -> bool {
    is_secret_name(name) && words(name).last().is_some_and(|last| is_secret_word(last))
}

/// Lengths in bytes. A jumble need not mix digits with letters to look random.
const SHORTEST_RANDOM: usize = 12;
const SHORTEST_JUMBLE: usize = 24;
const LONGEST_WORD: usize = 15;

/// Whether `value` is unlike anything that ordinary text has in it.
pub(crate) fn looks_random(value: &str) -> bool {
    let has = |kind: fn(char) -> bool| value.contains(kind);
    let is_long_jumble = value.len() >= SHORTEST_JUMBLE
        && value.chars().all(|letter| letter.is_ascii_alphanumeric());
    value.len() >= SHORTEST_RANDOM
        && ((has(|letter| letter.is_ascii_digit()) && has(char::is_alphabetic)) || is_long_jumble)
}

/// Plain words, as in POSTGRES_PASSWORD=postgres, also stand in ordinary text.
pub(crate) fn is_plain_word(value: &str) -> bool {
    value.len() < SHORTEST_RANDOM
        && (value.chars().all(|letter| letter.is_ascii_lowercase()) || value.parse::<f64>().is_ok())
}

pub(crate) fn is_secret_variable(name: &str, value: &str) -> bool {
    let is_only_words = value
        .split([' ', '-', '_', '.'])
        .all(|word| word.len() <= LONGEST_WORD && word.chars().all(char::is_alphabetic));
    let last_word = words(name).pop().unwrap_or_default();
    match last_word.as_str() {
        "password" | "pass" | "passwd" if value.parse::<u64>().is_ok() => true,
        "headers" => value.contains('=') && looks_random(value),
        "keys" => looks_random(value),
        _ => {
            is_secret_name(name)
                && !is_plain_word(value)
                && (names_a_secret(name) || !is_only_words)
        }
    }
}

fn contains_in_any_case(name: &str, sign: &str) -> bool {
    name.as_bytes()
        .windows(sign.len())
        .any(|part| part.eq_ignore_ascii_case(sign.as_bytes()))
}

/// Whether a field of an agent's own data holds a secret. There, `key` and `token` mostly mean
/// something else.
pub(crate) fn is_secret_field(name: &str, value: &str) -> bool {
    // Most fields end here, without the work of splitting their names.
    let signs = ["pass", "pwd", "key", "secret", "token", "auth", "cookie"];
    if value.is_empty() || !signs.iter().any(|sign| contains_in_any_case(name, sign)) {
        return false;
    }
    let joined = words(name).concat();
    SECRET_FIELDS.iter().any(|field| joined.ends_with(field))
        || joined == "secret"
        || (joined == "pwd" && !value.starts_with('/'))
        || (matches!(joined.as_str(), "cookie" | "setcookie") && value.contains('='))
        || (matches!(joined.as_str(), "pass" | "token" | "authorization") && looks_random(value))
}

/// A name that ends so holds something that checks and readers need, however random it looks.
const PUBLIC: [&str; 22] = [
    "id",
    "ids",
    "uuid",
    "model",
    "deployment",
    "version",
    "sha",
    "commit",
    "ref",
    "hash",
    "bucket",
    "project",
    "org",
    "account",
    "tenant",
    "index",
    "order",
    "customer",
    "sku",
    "number",
    "tag",
    "folder",
];

/// Whether a value is taken for a key by its looks, under a name that does not say so. Models,
/// hosts and paths are made of short words, or have dots in them.
pub(crate) fn is_unnamed_key(name: &str, value: &str) -> bool {
    let last_word = words(name).pop().unwrap_or_default();
    let is_of_a_key = |letter: char| letter.is_ascii_alphanumeric() || "-_+/=".contains(letter);
    !PUBLIC.contains(&last_word.as_str())
        && !ABOUT_A_SECRET.contains(&last_word.as_str())
        && !value.starts_with('/')
        && value.chars().all(is_of_a_key)
        && value.split(['-', '_', '/']).any(looks_random)
}
