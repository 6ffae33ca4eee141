//! What a trial sends to an endpoint: its address, headers, session and cookies.

use serde_json::json;

use super::TWO_TURNS;
use crate::support::server::{DEAD_URL, Reply, Server};
use crate::support::{Suite, cases};

fn with_session(url: &str) -> Suite {
    let config = format!(
        r#"
agent:
  http:
    url: {url}
    body:
      thread: "{{{{ session }}}}"
      own: "{{{{ server_session }}}}"
    output: $.answer
    session: $.id
"#
    );
    Suite::new(&config, TWO_TURNS)
}

fn with_user(url: &str, user: &str) -> Suite {
    let config = r#"
agent:
  http:
    url: URL/users/{{ vars.user }}/chat?key=in-the-address-123
    headers:
      X-User: "{{ user }}"
      Authorization: Bearer token-{{ trial }}-of-the-case
"#;
    let cases = format!(
        "\
- id: odd-user
  input: q
  vars: {{{user}}}
  checks:
    - contains: ok
"
    );
    Suite::new(&config.replace("URL", url), &cases)
}

#[test]
fn a_servers_own_id_is_sent_from_the_next_turn_on() {
    let server = Server::start(|request| json!({"answer": "ok", "id": request.number}).into());
    with_session(&server.url)
        .run("run --trials 2 -j 1")
        .exits(0);
    let sent = server.requests();
    assert_eq!(sent[1].body, json!({"thread": 0, "own": 0}));
    assert_eq!(sent[2].body["thread"].as_str().unwrap().len(), 36);
    assert!(sent[2].body["own"].is_null());
    assert_eq!(sent[3].body["thread"], 2);
}

#[test]
fn a_conversation_does_not_go_on_without_the_servers_id() {
    let server = Server::start(|_| json!({"answer": "ok"}).into());
    let suite = with_session(&server.url);
    suite
        .run("run --trials 1")
        .exits(3)
        .says("gave no id at $.id");
    assert_eq!(server.count(), suite.trials().len());
}

#[test]
fn cookies_last_one_trial_and_are_never_stored() {
    let server = Server::start(|request| {
        let value = format!("crumb-{}-9f8e7d", request.number);
        Reply::from(json!({"output": format!("ok {value}")}))
            .header(&format!("set-cookie: sid={value}; HttpOnly"))
    });
    let suite = Suite::new(&format!("agent:\n  http: {}", server.url), TWO_TURNS);
    suite.run("run --trials 2 -j 1").exits(0);
    let requests = server.requests();
    let sent: Vec<_> = requests
        .iter()
        .map(|request| request.headers.get("cookie").map(String::as_str))
        .collect();
    assert_eq!(
        sent,
        [
            None,
            Some("sid=crumb-0-9f8e7d"),
            None,
            Some("sid=crumb-2-9f8e7d")
        ]
    );
    assert!(!json!(suite.trials()).to_string().contains("crumb"));
}

#[test]
fn values_are_escaped_for_their_place_and_secrets_stay_hidden() {
    let server =
        Server::start(|_| json!({"output": "ok in-the-address-123 token-1-of-the-case"}).into());
    let suite = with_user(&server.url, "user: ../a b?c#d");
    suite.edit("cases/main.yaml", "../a b?c#d", "'../a b?c#d'");
    suite.run("run --trials 1").exits(0);
    let request = server.requests().remove(0);
    assert_eq!(
        request.path,
        "/users/..%2Fa%20b%3Fc%23d/chat?key=in-the-address-123"
    );
    assert_eq!(request.headers["x-user"], "../a b?c#d");
    assert_eq!(
        suite.trials()[0]["transcript"]["output"],
        "ok [redacted] [redacted]"
    );
}

#[test]
fn a_case_that_cannot_be_sent_is_named_before_any_trial() {
    let server = Server::start(|_| json!({"output": "ok"}).into());
    for (user, why) in [
        ("name: a", "`vars.user` is not defined"),
        ("user: ..", "another address"),
        (r#"user: "a\r\nX-Admin: 1""#, "line end"),
    ] {
        with_user(&server.url, user)
            .run("run")
            .exits(2)
            .says("odd-user")
            .says(why);
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn a_template_cannot_choose_the_host() {
    with_user("http://127.0.0.1:1{{ user }}", "user: a")
        .run("validate")
        .exits(2)
        .says("cannot choose the host");
}

#[test]
fn a_refused_connection_says_what_to_do() {
    Suite::new(&format!("agent:\n  http: {DEAD_URL}"), &cases(1))
        .run("run --trials 1")
        .exits(3)
        .says("Start the server");
}
