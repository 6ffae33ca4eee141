//! What a provider's error reply means for the run.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{items, word};
use crate::transcript::as_text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Slow down and try again.
    RateLimited,
    /// Try again.
    Passing,
    /// This one request can never succeed: it is too long, or a filter blocked it.
    Rejected,
    /// No request can succeed: a bad key, a spent quota, an unknown model or a refused parameter.
    Fatal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into(), retry_after: None }
    }
}

const SPENT: [&str; 7] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "enforced_spend_limit_reached",
];
const ONE_REQUEST_CODES: [&str; 10] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "string_above_max_length",
    "request_too_large",
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
    "bio_policy",
    "cyber_policy",
    "misalignment_policy_violation",
];
const ONE_REQUEST_PHRASES: [&str; 7] = [
    "prompt is too long",
    "context length",
    "context window",
    "maximum model length",
    "request too large",
    "input token count",
    "must have non-empty content",
];

fn said(error: &Value) -> std::borrow::Cow<'_, str> {
    as_text(error.get("message").unwrap_or(error))
}

/// What an error's own words settle, whatever status it came with.
fn by_content(error: &Value) -> Option<FailureKind> {
    let codes = [word(error, &["type"]), word(error, &["code"]), word(&error["details"], &["error_code"])];
    let mut quotas = items(&error["details"]).iter().flat_map(|detail| items(&detail["violations"]));
    let said = said(error).to_lowercase();
    let spent = codes.iter().any(|code| SPENT.contains(code))
        || said.contains("limit: 0,")
        || quotas.any(|quota| word(quota, &["quotaId"]).contains("PerDay") || quota["quotaValue"] == "0");
    let one_request = codes.iter().any(|code| ONE_REQUEST_CODES.contains(code))
        || ONE_REQUEST_PHRASES.iter().any(|phrase| said.contains(phrase));
    spent.then_some(FailureKind::Fatal).or(one_request.then_some(FailureKind::Rejected))
}

/// An error in the body or the stream of a 200.
pub fn after_success(error: &Value) -> Failure {
    by_content(error)
        .unwrap_or(FailureKind::Passing)
        .because(format!("the provider reported an error: {}", said(error)))
}

pub fn classify<'a>(status: u16, header: impl Fn(&str) -> Option<&'a str>, body: &[u8], now: SystemTime) -> Failure {
    let parsed: Value = serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).trim().into());
    // Gemini's compatible endpoint wraps its error in a list.
    let outer = parsed.get(0).unwrap_or(&parsed);
    let error = outer.get("error").unwrap_or(outer);
    let (said, details) = (said(error), items(&error["details"]));
    let kind = by_content(error).unwrap_or(match (status, header("x-should-retry")) {
        (413, _) => FailureKind::Rejected,
        (_, Some("false")) => FailureKind::Fatal,
        (429 | 529, _) => FailureKind::RateLimited,
        (408 | 409 | 500.., _) | (_, Some("true")) => FailureKind::Passing,
        _ => FailureKind::Fatal,
    });

    let seconds = |text: &str, unit: f64| Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * unit).ok();
    let date = |text: &str| Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default());
    let retry_after = header("retry-after-ms")
        .and_then(|text| seconds(text, 0.001))
        .or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| date(text))))
        .or_else(|| details.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0)));
    let said =
        if (300..400).contains(&status) { "a redirect to another host, which is never followed".into() } else { said };
    Failure { kind, message: format!("HTTP {status}: {said}"), retry_after }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, headers: &[(&str, &str)], body: &str) -> Failure {
        let header = |name: &str| headers.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
        classify(status, header, body.as_bytes(), SystemTime::UNIX_EPOCH)
    }

    #[test]
    fn a_429_is_classified_by_its_body() {
        assert_eq!(read(429, &[], r#"{"error": {"type": "insufficient_quota"}}"#).kind, FailureKind::Fatal);
        assert_eq!(
            read(429, &[], r#"[{"error": {"code": 429, "message": "check your billing"}}]"#).kind,
            FailureKind::RateLimited
        );
        let daily = r#"[{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}}]"#;
        assert_eq!(read(429, &[], daily).kind, FailureKind::Fatal);
        assert_eq!(read(502, &[], "<html>").kind, FailureKind::Passing);
    }

    #[test]
    fn the_delay_is_read_in_every_spelling() {
        let delay = |headers: &[(&str, &str)]| read(429, headers, "").retry_after.map(|delay| delay.as_millis());
        assert_eq!(delay(&[("retry-after", "9"), ("retry-after-ms", "250")]), Some(250));
        assert_eq!(delay(&[("retry-after", "1.5")]), Some(1500));
        assert_eq!(delay(&[("retry-after", "Thu, 01 Jan 1970 00:00:07 GMT")]), Some(7000));
        assert!(["-1", "NaN", "inf", "soon"].iter().all(|text| delay(&[("retry-after", text)]).is_none()));
    }
}
