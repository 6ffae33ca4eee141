//! Where an agent's settings come from: `.env`, `extends`, and the addresses of models.

use serde_json::json;

use crate::support::Suite;
use crate::support::server::{Reply, Server, responses_text};

fn expecting(answer: &str) -> String {
    format!("- id: a\n  input: x\n  checks:\n    - equals: '{answer}'\n")
}

#[test]
fn dotenv_is_read_beside_the_config_and_at_the_top_and_the_real_environment_wins() {
    let suite = Suite::empty().with("REAL", "real");
    suite
        .write(".git/HEAD", "")
        .write(".env", "TOP=top\nNEAR=top\nREAL=top\n# OFF=on\n")
        .write("evals/.env", "\u{feff}export NEAR=\"near ${TOP}\"\r\n")
        .write("evals/agent.sh", "echo $TOP, $NEAR, $REAL, $OFF, $FILLED")
        .write(
            "evals/agent-eval.yaml",
            "agent:\n  command: sh agent.sh\n  env:\n    FILLED: ${TOP}\n",
        )
        .write(
            "evals/cases/main.yaml",
            expecting("top, near top, real, , top"),
        );
    suite.run("run --trials 1 --config evals").exits(0);
}

#[test]
fn a_secret_from_dotenv_reaches_the_agent_and_no_stored_file() {
    let suite = Suite::script("echo $SHOP_API_KEY", "", &expecting("hunter2hunter2"));
    suite.write(".env", "SHOP_API_KEY=hunter2hunter2");
    suite.run("run --trials 1").exits(0);
    assert!(!json!(suite.trials()).to_string().contains("hunter2hunter2"));
}

#[test]
fn a_variable_that_the_agent_may_load_from_its_test_file_is_left_to_it() {
    let suite = Suite::script("echo ${DATABASE:-unset} $SAME", "", &expecting("unset 1"));
    suite
        .write(".env", "DATABASE=live\nSAME=1")
        .write(".env.test", "DATABASE=test\nSAME=1");
    suite.run("run --trials 1").exits(0);
}

#[test]
fn an_agent_inherits_what_it_does_not_change() {
    let settings = "  env: {MODEL: large, TONE: dry}
agents:
  cheap:
    extends: default
    env: {MODEL: small}
  cheaper:
    extends: cheap
    env: {TONE: curt}
";
    let suite = Suite::script("echo $MODEL $TONE", settings, &expecting("small curt"));
    suite.run("run --trials 1 --agent cheaper").exits(0);
    suite
        .run("run --trials 1 --agent cheap")
        .exits(1)
        .says("small dry");
    suite.edit("agent-eval.yaml", "extends: default", "extends: cheaper");
    suite.run("validate").exits(2).says("extends itself");
    suite.edit("agent-eval.yaml", "extends: cheaper", "extends: defalt");
    suite
        .run("validate")
        .exits(2)
        .says("did you mean `default`");
}

#[test]
fn every_variable_that_could_lead_past_the_proxy_leads_to_it() {
    let script = "[ $OPENAI_API_BASE = $OPENAI_BASE_URL ] && [ $ANTHROPIC_API_URL = $ANTHROPIC_BASE_URL ] && echo same";
    let observe = "  observe:\n    - openai: http://127.0.0.1:1/v1\n    - anthropic\n";
    let suite = Suite::script(script, observe, &expecting("same"));
    suite
        .with("OPENAI_API_BASE", "http://127.0.0.1:1/v1")
        .run("run --trials 1")
        .exits(0);
}

fn responses_only() -> Server {
    Server::start(|request| match request.path.as_str() {
        "/openai/v1/responses" => responses_text("ok").into(),
        "/openai/v1/chat/completions" => {
            let message = "Function tools are not supported for this model in /v1/chat/completions. Use /v1/responses.";
            Reply::new(
                400,
                json!({"error": {"type": "invalid_request_error", "message": message}}),
            )
        }
        other => Reply::new(404, other),
    })
}

#[test]
fn a_base_url_that_ends_in_an_apis_path_picks_that_api() {
    let server = responses_only();
    let config = format!(
        "agent:\n  model:\n    model: m\n    base_url: {}/openai/v1/responses\n",
        server.url
    );
    Suite::new(&config, &expecting("ok"))
        .run("run --trials 1")
        .exits(0);
    assert_eq!(server.count(), 1);
}

#[test]
fn an_azure_model_that_takes_tools_only_through_responses_is_asked_there() {
    let server = responses_only();
    let config = format!(
        "agent:\n  model:\n    provider: azure\n    model: support\n    base_url: {}\ntools:\n  look:\n    result: 1\n",
        server.url
    );
    Suite::new(&config, &expecting("ok"))
        .run("run --trials 3 -j 1")
        .exits(0);
    assert_eq!(server.count(), 1 + 3);
}
