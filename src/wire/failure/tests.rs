use serde_json::json;

use super::*;
use crate::domain::trial::FaultKind::{Crashed, Fatal, Limit, Refused, Unanswered, Unavailable};

fn read(status: u16, headers: &[(&str, &str)], body: &str) -> Failure {
    let header = |name: &str| {
        headers
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| *value)
    };
    classify(status, header, body.as_bytes(), SystemTime::UNIX_EPOCH)
}

fn saying(message: &str) -> String {
    json!({"error": {"type": "invalid_request_error", "message": message}}).to_string()
}

#[test]
fn one_reply_means_the_same_wherever_it_is_met() {
    let daily =
        r#"[{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}}]"#;
    // The status and body, and the fault for the built-in loop, for an agent's own call, and for an
    // endpoint.
    let table = [
        (
            429,
            saying("You exceeded your current quota, check your billing"),
            [Unavailable; 3],
        ),
        (503, "<html>".into(), [Unavailable; 3]),
        (500, saying("boom"), [Unavailable, Unavailable, Crashed]),
        (502, "<html>".into(), [Unavailable, Unavailable, Unanswered]),
        (504, "<html>".into(), [Unavailable, Unavailable, Unanswered]),
        (401, saying("no"), [Fatal; 3]),
        (402, saying("no"), [Fatal; 3]),
        (
            429,
            r#"{"error": {"type": "insufficient_quota"}}"#.into(),
            [Fatal; 3],
        ),
        (429, daily.into(), [Fatal; 3]),
        (
            400,
            saying("Your credit balance is too low to access the Anthropic API."),
            [Fatal; 3],
        ),
        (
            400,
            saying("You have reached your specified API usage limits."),
            [Fatal; 3],
        ),
        (
            400,
            r#"[{"error": {"message": "no", "details": [{"reason": "API_KEY_INVALID"}]}}]"#.into(),
            [Fatal; 3],
        ),
        (
            422,
            r#"{"error": {"type": "budget_exceeded", "message": "no"}}"#.into(),
            [Fatal; 3],
        ),
        (
            429,
            saying("Request too large for gpt-4o on tokens per min"),
            [Crashed; 3],
        ),
        (400, saying("prompt is too long"), [Crashed; 3]),
        (
            400,
            r#"{"error": {"code": "tool_use_failed", "failed_generation": "invalid api key"}}"#
                .into(),
            [Crashed; 3],
        ),
        (
            500,
            saying("error parsing tool call: raw='{'"),
            [Crashed; 3],
        ),
        (
            400,
            saying("Unknown parameter"),
            [Refused, Crashed, Crashed],
        ),
    ];
    for (status, body, [in_loop, of_agent, at_endpoint]) in table {
        let failure = read(status, &[], &body);
        let raised = json!({"message": "m", "raised": [{"classes": ["openai.APIError"], "status": status, "body": body}]});
        let found = [
            failure.clone().fault(Author::Suite).kind,
            failure.clone().fault(Author::Agent).kind,
            of_reported(&raised).kind,
            of_stream(Some(status), &body, true).kind,
            of_endpoint(status, failure).fault(Author::Suite).kind,
        ];
        assert_eq!(
            found,
            [in_loop, of_agent, of_agent, of_agent, at_endpoint],
            "{status} {body}"
        );
    }
}

#[test]
fn only_an_sdks_exception_is_an_outage() {
    let table = [
        (
            json!([{"classes": ["litellm.exceptions.BadGatewayError"], "status": 502}]),
            Unavailable,
        ),
        (
            json!([{"classes": ["AI_RetryError"]}, {"classes": ["AI_APICallError"], "status": 429}]),
            Unavailable,
        ),
        (
            json!([{"classes": ["AI_APICallError"], "message": "Cannot connect to API: refused"}]),
            Unavailable,
        ),
        (
            json!([{"classes": ["builtins.RuntimeError"]}, {"classes": ["openai.APIConnectionError"]}]),
            Unavailable,
        ),
        (
            json!([{"classes": ["openai.APITimeoutError", "openai.APIConnectionError"]}]),
            Unanswered,
        ),
        (
            json!([{"classes": ["openai.APIConnectionError"], "origin": ["builtins.TypeError"]}]),
            Unanswered,
        ),
        (
            json!([{"classes": ["openai.BadRequestError"], "status": 400, "body": {"type": "server_error"}}]),
            Crashed,
        ),
        (
            json!([{"classes": ["AI_NoOutputGeneratedError"]}]),
            Unanswered,
        ),
        (
            json!([{"classes": ["TypeError"], "message": "terminated"}]),
            Unanswered,
        ),
        (json!([{"classes": ["AI_LoadAPIKeyError"]}]), Fatal),
        (
            json!([{"classes": ["builtins.TypeError"], "message": "Could not resolve authentication method."}]),
            Fatal,
        ),
        (
            json!([{"classes": ["openai.RateLimitError"], "message": "Request too large for gpt-4o"}]),
            Crashed,
        ),
        (
            json!([{"classes": ["httpx.HTTPStatusError"], "status": 503}]),
            Crashed,
        ),
        (
            json!([{"classes": ["builtins.ValueError"], "message": "the budget has been exceeded"}]),
            Crashed,
        ),
    ];
    for (chain, expected) in table {
        assert_eq!(
            of_reported(&json!({"message": "m", "raised": chain})).kind,
            expected,
            "{chain}"
        );
    }
}

#[test]
fn a_process_is_judged_by_the_exception_that_it_died_of() {
    let python = |last: &str| {
        format!("Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\n{last}\n")
    };
    let limited =
        python("openai.RateLimitError: Error code: 429 - slow down\nDuring task with name 'model'");
    let node = "a.js:1\n  throw e\n  ^\n\nAPICallError [AI_APICallError]: no\n    at f {\n  statusCode: 503\n}\n\nNode.js v24\n";
    let caused = "\nThe above exception was the direct cause of the following exception:\n\n";
    let table = [
        (75, String::new(), Unavailable),
        (1, limited.clone(), Unavailable),
        (1, node.into(), Unavailable),
        (
            1,
            format!(
                "{limited}{caused}{}",
                python("RuntimeError: the graph failed")
            ),
            Unavailable,
        ),
        (
            1,
            format!(
                "{}{caused}{}",
                python("TypeError: no"),
                python("openai.APIConnectionError: no")
            ),
            Unanswered,
        ),
        (
            1,
            python("anthropic.BadRequestError: Error code: 400 - Your credit balance is too low"),
            Fatal,
        ),
        (
            1,
            format!("{limited}retrying\n{}", python("KeyError: 'order'")),
            Crashed,
        ),
        (
            1,
            "warning: openai.RateLimitError: retrying\n".into(),
            Crashed,
        ),
    ];
    for (code, stderr, expected) in table {
        assert_eq!(
            of_exit(Some(code), "ended", &stderr).kind,
            expected,
            "{stderr}"
        );
    }
}

#[test]
fn a_coding_tools_last_error_is_read_with_or_without_a_status() {
    let table = [
        ("Not logged in · Please run /login", true, Fatal),
        (
            "API Error: Connection refused (ECONNREFUSED)",
            true,
            Unavailable,
        ),
        ("unexpected status 402 Payment Required: no", false, Fatal),
        (
            "unexpected status 504 Gateway Timeout: no",
            false,
            Unavailable,
        ),
        (
            "exceeded retry limit, last status: 429 Too Many Requests",
            false,
            Unavailable,
        ),
        ("Missing environment variable: `KEY`.", false, Fatal),
        (
            "Codex ran out of room in the model's context window.",
            false,
            Crashed,
        ),
        ("cannot open line 429 of a file", false, Crashed),
    ];
    for (message, blames_api, expected) in table {
        let fault = of_stream(None, message, blames_api);
        assert_eq!((fault.kind, &*fault.message), (expected, message));
    }
}

#[test]
fn a_stall_is_told_from_a_slow_loop() {
    // Of a limit of 120 s: the seconds that the open call had taken, and the slowest answered one.
    for (open, slowest, expected) in [
        (119, 0, Unanswered),
        (70, 40, Unanswered),
        (30, 2, Unanswered),
        (0, 0, Limit),
        (8, 1, Limit),
        (30, 35, Limit),
    ] {
        let waiting = Waiting {
            open: Duration::from_secs(open),
            slowest_answered: Duration::from_secs(slowest),
        };
        assert_eq!(
            at_time_limit(Duration::from_secs(120), waiting).kind,
            expected,
            "{waiting:?}"
        );
    }
}

#[test]
fn the_delay_is_read_in_every_spelling() {
    let delay = |headers: &[(&str, &str)]| {
        read(429, headers, "")
            .retry_after
            .map(|delay| delay.as_millis())
    };
    assert_eq!(
        delay(&[("retry-after", "9"), ("retry-after-ms", "250")]),
        Some(250)
    );
    assert_eq!(delay(&[("retry-after", "1.5")]), Some(1500));
    assert_eq!(
        delay(&[("retry-after", "Thu, 01 Jan 1970 00:00:07 GMT")]),
        Some(7000)
    );
    assert!(
        ["-1", "NaN", "inf", "soon"]
            .iter()
            .all(|text| delay(&[("retry-after", text)]).is_none())
    );
}
