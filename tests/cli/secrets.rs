//! A secret is in nothing that is stored, printed or sent to the judge, and ordinary words are.

use serde_json::json;

use crate::support::server::{Reply, Server, verdict};
use crate::support::{Suite, call};

const JUDGED: &str = "\
- id: a
  input: x
  rubric: Is it kind?
";

fn passing_judge() -> Server {
    Server::start(|_| verdict(true).into())
}

/// Records a baseline and runs, and gives all that was printed, written and asked of the judge.
fn everything(suite: &Suite, judge: &Server) -> String {
    let commands = [
        "baseline record --trials 1",
        "run --trials 1 --json j --markdown m --html h --junit x",
        "show a",
    ];
    let mut all = commands.map(|command| suite.run(command).all()).concat();
    for written in [".agent-eval", "baselines", "j", "m", "h", "x"] {
        let files = walkdir::WalkDir::new(suite.path(written))
            .into_iter()
            .flatten();
        all.extend(files.filter_map(|entry| std::fs::read_to_string(entry.path()).ok()));
    }
    all + &judge
        .requests()
        .iter()
        .map(|request| request.body["messages"].to_string())
        .collect::<String>()
}

#[test]
fn a_key_in_the_judges_parameters_is_no_part_of_its_pin() {
    let judge = passing_judge();
    let config = format!(
        "judge: {}",
        judge.model("params: {api_key: '${KEY}', extra: {user: '${KEY}'}}")
    );
    let suite = Suite::script("echo ok", &config, JUDGED).with("KEY", "first-key-81zq");
    assert!(!everything(&suite, &judge).contains("first-key"));
    assert_eq!(judge.requests()[0].body["api_key"], "first-key-81zq");
    suite
        .with("KEY", "second-key-7f3a")
        .run("run --trials 1")
        .exits(0)
        .says("was 1/1");
}

#[test]
fn a_key_that_an_earlier_release_stored_is_dropped_on_reading() {
    let judge = passing_judge();
    let suite = Suite::script(
        "echo ok",
        &format!("judge: {}", judge.model("params: {api_key: '${KEY}'}")),
        JUDGED,
    )
    .with("KEY", "new-key-7f3a");
    suite.run("baseline record --trials 1").exits(0);
    suite.edit(
        "baselines/default.json",
        "\"parameters\":{}",
        "\"parameters\":{\"api_key\":\"old-key-81zq\"}",
    );
    suite
        .run("run --trials 1 --markdown -")
        .exits(0)
        .lacks("old-key");
    assert!(!everything(&suite, &judge).contains("old-key"));
}

#[test]
fn a_key_from_a_dotenv_file_is_hidden_in_a_traceback() {
    let cases = "\
- id: a
  input: x
  checks:
    - contains: ok
";
    let script = r#". ./.env; echo "ValueError: bad key $SHOP_KEY" >&2; exit 1"#;
    let suite = Suite::script(script, "", cases);
    let all = everything(
        suite.write(".env", "export SHOP_KEY='from-the-file-81'\n"),
        &passing_judge(),
    );
    assert!(all.contains("bad key [redacted]") && !all.contains("from-the-file"));
}

#[test]
fn a_judges_key_that_is_not_set_is_named() {
    let judge = Server::start(|_| Reply::new(401, "no"));
    Suite::script(
        "echo ok",
        &format!("judge: {}", judge.model("api_key_env: SHOP_JUDGE_KEY")),
        JUDGED,
    )
    .run("run")
    .exits(3)
    .says("SHOP_JUDGE_KEY is not set");
}

#[test]
fn a_secret_is_hidden_in_every_spelling_and_place() {
    let said = "q7%2Fhunter%2B1 YXBwOnE3L2h1bnRlcisx redis://:hunter-two@db Server=db;Password=hunter-three; /services/T0/B1/hunter4x9";
    let reply = json!({"case": "a", "output": said, "tool_calls": [call("log_in", json!({"password": "hunter five"}))]});
    let judge = passing_judge();
    let config = format!(
        "\
judge: {}
baseline:
  transcripts: true
",
        judge.model("")
    );
    let suite = Suite::replay(&[reply], &config, JUDGED)
        .with("MYSQL_PWD", "q7/hunter+1")
        .with(
            "SLACK_WEBHOOK_URL",
            "https://chat.test/services/T0/B1/hunter4x9",
        );
    let all = everything(&suite, &judge);
    assert!(
        suite
            .read("baselines/default.transcripts.jsonl")
            .contains("log_in")
    );
    assert!(!all.contains("hunter") && !all.contains("h1bnRlc"), "{all}");
}

#[test]
fn ordinary_words_reach_the_judge() {
    let said = [
        "Ask support, or sign in with google. A key starts with -----BEGIN PRIVATE",
        " KEY----- and is long. Goodbye.",
    ]
    .concat();
    let answer = said.clone();
    let judge = passing_judge();
    let agent = Server::start(move |_| json!({"output": answer}).into());
    let config = format!(
        "\
agent:
  http:
    url: {}
    headers:
      X-Team: support
agents:
  other:
    command: cat
    env:
      AUTH_PROVIDER: google
judge: {}
",
        agent.url,
        judge.model("")
    );
    Suite::new(&config, JUDGED).run("run --trials 1").exits(0);
    assert!(judge.requests()[0].last().contains(&said));
}

#[test]
fn a_password_that_a_call_gives_away_is_hidden_from_all_of_a_draft() {
    let call = json!({"name": "log_in", "arguments": {"password": "sunshine7"}, "result": "ok"});
    let suite = Suite::empty();
    suite.write_lines(
        "log.jsonl",
        &[json!({"input": "Use sunshine7.", "output": "Used sunshine7.", "tool_calls": [call]})],
    );
    suite
        .run("import cases log.jsonl --out drafts.yaml")
        .exits(0);
    let drafts = suite.read("drafts.yaml");
    assert!(
        drafts.contains("Used [redacted].") && !drafts.contains("sunshine7"),
        "{drafts}"
    );
}
