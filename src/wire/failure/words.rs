//! What an error's own words settle, whatever status it came with.

use serde_json::Value;

use super::FailureKind;
use crate::base::json::{as_text, items, word};

/// The key or the budget is gone. "Billing" and "current quota" are not here, since Gemini says
/// both of a limit per minute.
const NO_ACCESS: [&str; 27] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "usage_limit_exceeded",
    "spend_limit_exceeded",
    "spend_limit_reached",
    "billing_hard_limit_reached",
    "billing_error",
    "budget_exceeded",
    "budgetexceedederror",
    "exceededbudget",
    "budget has been exceeded",
    "credit balance is too low",
    "insufficient credits",
    "api usage limit",
    "your usage limit",
    "spend limit",
    "spending limit",
    "limit: 0,",
    "authentication_error",
    "authentication_failed",
    "invalid_api_key",
    "api_key_invalid",
    "invalid api key",
    "incorrect api key",
    "api key not valid",
    "valid api key",
    "api key expired",
];
/// The SDKs' words for a key that is not set, as on a fork's pull request.
const MISSING_KEY: [&str; 5] = [
    "environment variable or pass it via",
    "missing credentials. please pass",
    "api_key client option must be set",
    "could not resolve authentication method",
    "api key is missing. pass it using",
];
/// This request is too long, a filter blocked it, or the model wrote a call that the server could
/// not parse.
const ONE_REQUEST: [&str; 30] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "string_above_max_length",
    "request_too_large",
    "prompt_too_long",
    "prompt is too long",
    "input is too long",
    "context length",
    "context size",
    "context window",
    "maximum model length",
    "request too large",
    "input token count",
    "must have non-empty content",
    "content_filter",
    "content filtering policy",
    "content_policy_violation",
    "invalid_prompt",
    "bio_policy",
    "cyber_policy",
    "misalignment_policy_violation",
    "violate our usage policy",
    "requires moderation",
    "tool_use_failed",
    "json_validate_failed",
    "output_parse_failed",
    "malformed_function_call",
    "error parsing tool call",
    "failed to parse tool call",
    "tool call validation failed",
];
/// An error in the middle of a stream has no status, and only its type tells.
const PASSING_TYPES: [&str; 4] = [
    "overloaded_error",
    "api_error",
    "rate_limit_error",
    "server_error",
];

pub(crate) fn message(error: &Value) -> std::borrow::Cow<'_, str> {
    as_text(error.get("message").unwrap_or(error))
}

/// Only the codes and the message are read. The rest of a body may echo what the user or the model
/// wrote.
pub(crate) fn settle(error: &Value) -> Option<FailureKind> {
    let details = items(&error["details"]);
    let mut said = vec![
        word(error, &["type"]),
        word(error, &["code"]),
        word(&error["details"], &["error_code"]),
    ];
    said.extend(details.iter().map(|detail| word(detail, &["reason"])));
    let has_codes_only = error.get("message").is_none() && said.iter().any(|code| !code.is_empty());
    let message = if has_codes_only {
        "".into()
    } else {
        message(error)
    };
    let said = format!("{} {message}", said.join(" ")).to_lowercase();
    let mut quotas = details
        .iter()
        .flat_map(|detail| items(&detail["violations"]));
    let is_spent = quotas
        .any(|quota| word(quota, &["quotaId"]).contains("PerDay") || quota["quotaValue"] == "0");

    if is_spent || is_missing_key(&said) || has_any(&said, &NO_ACCESS) {
        Some(FailureKind::Fatal)
    } else if has_any(&said, &ONE_REQUEST) {
        Some(FailureKind::Rejected)
    } else {
        None
    }
}

fn has_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

pub(crate) fn is_missing_key(message: &str) -> bool {
    has_any(&message.to_lowercase(), &MISSING_KEY)
}

pub(crate) fn has_passing_type(error: &Value) -> bool {
    [word(error, &["type"]), word(error, &["code"])]
        .iter()
        .any(|code| PASSING_TYPES.contains(code))
}

/// The HTTP status that a program's message quotes, as in `Error code: 429` or
/// `unexpected status 502`.
pub(crate) fn status_in(text: &str) -> Option<u16> {
    [
        "Error code: ",
        "status_code: ",
        "statusCode: ",
        "status: ",
        "status ",
        "API Error: ",
    ]
    .into_iter()
    .find_map(|lead| status_after(text, lead))
}

fn status_after(text: &str, lead: &str) -> Option<u16> {
    let (_, rest) = text.split_once(lead)?;
    let digits = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
    let status = digits.parse().ok()?;
    (400..600).contains(&status).then_some(status)
}

/// What coding tools say when they cannot reach their provider, and quote no status.
pub(crate) fn of_coding_tool(text: &str) -> Option<FailureKind> {
    let text = text.to_lowercase();
    let no_access = [
        "not logged in",
        "missing environment variable",
        "usage limit",
        "quota exceeded",
        "401 unauthorized",
    ];
    let passing = [
        "rate limit",
        "too many requests",
        "service unavailable",
        "stream disconnected",
        "high demand",
        "at capacity",
        "connection failed",
        "reconnecting",
    ];
    if has_any(&text, &no_access) {
        Some(FailureKind::Fatal)
    } else if has_any(&text, &["timed out", "idle timeout"]) {
        Some(FailureKind::Unanswered)
    } else if has_any(&text, &passing) {
        Some(FailureKind::Passing)
    } else {
        None
    }
}
