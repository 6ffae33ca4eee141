use serde_json::json;

use super::*;
use crate::base::limits::STORED_TEXT_BYTES;
use crate::domain::transcript::{Part, ToolCall, Transcript};

fn knowing(variables: &[(&str, &str)]) -> Redactor {
    let mut redactor = Redactor::default();
    variables
        .iter()
        .for_each(|(name, value)| redactor.add_variable(name, value));
    redactor
}

#[test]
fn secrets_with_a_shape_go() {
    let key = format!("sk-proj-{}", "a1".repeat(12));
    let begin = ["-----BEGIN RSA PRIVATE", " KEY-----"].concat();
    let end = "-----END RSA PRIVATE KEY-----";
    let body = "MIIE".repeat(16);
    let table = [
        (format!("use {key}."), "use [redacted]."),
        (format!("key:\\n{key}"), "key:[redacted]"),
        (
            "postgres://app:hunter22@db/x".into(),
            "postgres://[redacted]@db/x",
        ),
        (
            "redis://:hunter22@cache:6379".into(),
            "redis://[redacted]@cache:6379",
        ),
        (
            "Server=db;User Id=app;Password=hunter22;Encrypt=true".into(),
            "Server=db;User Id=app;Password=[redacted];Encrypt=true",
        ),
        (
            " SHOP_API_KEY=w7Kq2x9Lp\n+DEBUG=1".into(),
            " SHOP_API_KEY=[redacted]\n+DEBUG=1",
        ),
        ("+  password: hunter22".into(), "+  password: [redacted]"),
        (
            "mysql --password=hunter22 shop".into(),
            "mysql --password=[redacted] shop",
        ),
        (
            "curl -s -u ann:hunter22 localhost".into(),
            "curl -s -u ann:[redacted] localhost",
        ),
        (
            "host=db password=hunter22 port=1".into(),
            "host=db password=[redacted] port=1",
        ),
        (
            "{'Authorization': 'Basic YXBwOmh1bnRlcjIy'}".into(),
            "{'Authorization': 'Basic [redacted]'}",
        ),
        (
            r#"{"password": "hunter22"}"#.into(),
            r#"{"password": "[redacted]"}"#,
        ),
        (
            format!("{begin}\n-body\n-{end}\nafter"),
            "[redacted]\nafter",
        ),
        (
            format!("{begin}\n+{body}\n+AB==\n+{end}\nafter"),
            "[redacted]\nafter",
        ),
        (
            format!("{begin} {body} AB== {end} after"),
            "[redacted] after",
        ),
        (
            format!("{begin}\\n{body}\\n{body} and it was cut"),
            "[redacted] and it was cut",
        ),
    ];
    for (text, expected) in table {
        assert_eq!(Redactor::default().hide(&text), expected);
        assert!(
            matches!(Redactor::default().hide(expected), Cow::Borrowed(_)),
            "{expected}"
        );
    }
}

#[test]
fn ordinary_text_stays() {
    let redactor = knowing(&[
        ("AUTH_PROVIDER", "Google"),
        ("AUTH_FLOW", "device-code"),
        ("SSH_AUTH_SOCK", "/run/agent.1"),
        ("DB_PASSWORD", "postgres"),
        ("PWD", "/home/app1/shop"),
        ("KEY_PREFIX", "orders:v2"),
        ("MONKEY", "Bananas-12"),
    ]);
    let header = ["-----BEGIN PRIVATE", " KEY-----"].concat();
    for plain in [
        "Google device-code /run/agent.1 postgres /home/app1/shop Bananas-12",
        "orders:v2\nAPI_KEY=os.environ['KEY']\npassword: required",
        "a task-management-and-planning-tool",
        "the Bearer of bad news, and Basic understanding",
        "https://example.com:8080/a@b",
        "connect(user=user, password=password)",
        &format!(
            "The file starts with {header}\nand ends with -----END PRIVATE KEY----- as a rule."
        ),
    ] {
        assert_eq!(redactor.hide(plain), plain);
    }
}

#[test]
fn a_known_secret_goes_in_every_spelling() {
    let redactor = knowing(&[
        ("MYSQL_PWD", "p@ss/w \"ö\"+1"),
        ("SLACK_WEBHOOK_URL", "https://chat.test/in/T01/xq7Zr81k"),
    ]);
    // As Python's quote, quote_plus and json.dumps spell it, and that once more inside JSON.
    for spelling in [
        "p%40ss/w%20%22%C3%B6%22%2B1",
        "p%40ss%2fw+%22%c3%b6%22%2b1",
        r#"p@ss\/w \"\u00f6\"+1"#,
        r#"p@ss/w \\\"\\u00f6\\\"+1"#,
        "in/T01/xq7Zr81k",
    ] {
        assert_eq!(redactor.hide(spelling), MARK);
    }
    // `printf 'USER:hunter22' | base64`, for three lengths of user.
    for encoded in ["YTpodW50ZXIyMg==", "YWI6aHVudGVyMjI=", "YWJjOmh1bnRlcjIy"] {
        assert!(
            knowing(&[("CACHE_URL", "redis://:hunter22@cache")])
                .hide(encoded)
                .ends_with(MARK),
            "{encoded}"
        );
    }
}

#[test]
fn a_part_of_a_secret_variable_goes_when_it_stands_alone() {
    for (name, value, part) in [
        (
            "API_KEYS",
            "a81kd93jf02mz7qp,b72le04kg13na8rq",
            "b72le04kg13na8rq",
        ),
        (
            "SENTRY_DSN",
            "https://4f1c9be07a2d4e6b@errors.test/1",
            "4f1c9be07a2d4e6b",
        ),
        (
            "OTEL_EXPORTER_OTLP_HEADERS",
            "x-team=h38sk20dl47fm59x",
            "h38sk20dl47fm59x",
        ),
        (
            "DATABASE_URL",
            "postgres://app:p%40ss-w0rd@db/shop",
            "p@ss-w0rd",
        ),
        ("DB_PASSWORD", "83920174", "83920174"),
    ] {
        assert_eq!(knowing(&[(name, value)]).hide(part), MARK, "{name}");
    }
}

#[test]
fn an_argument_named_as_a_password_goes_from_the_whole_transcript() {
    let arguments =
        json!({"user": "ann", "newPassword": "sunshine", "key": "colour", "token": "ETH"});
    let call = ToolCall::new("", "log_in", &arguments);
    let transcript = Transcript {
        tool_calls: Some(vec![call]),
        ..Transcript::of_output("It is now sunshine.")
    };
    let cleared = Redactor::default().clear(transcript);
    assert_eq!(cleared.output, "It is now [redacted].");
    assert_eq!(
        cleared.calls()[0].arguments,
        json!({"user": "ann", "newPassword": MARK, "key": "colour", "token": "ETH"})
    );
}

#[test]
fn a_pin_holds_no_key_under_any_name() {
    let given = json!({"api_key": "one", "extra": {"accessToken": "two"}, "user": "q7-key-41kd", "max_tokens": 9, "token_budget": "low"});
    let pinned = knowing(&[("SHOP_TOKEN", "q7-key-41kd")]).parameters(given.as_object().unwrap());
    assert_eq!(
        json!(pinned),
        json!({"extra": {}, "user": MARK, "max_tokens": 9, "token_budget": "low"})
    );
}

#[test]
fn oversized_text_is_cut_once_with_its_hash() {
    let transcript = Transcript::of_output("é".repeat(STORED_TEXT_BYTES));
    let hash = crate::base::hash::of_bytes(transcript.output.as_bytes());
    let twice = Redactor::default().clear(Redactor::default().clear(transcript).into_inner());
    assert!(twice.output.len() <= STORED_TEXT_BYTES && twice.output.contains(&hash));
    assert_eq!(
        (&twice.altered[..], twice.cut.len()),
        (&[Part::Output][..], 1)
    );
}
