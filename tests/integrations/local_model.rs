//! A real model, served by llama.cpp on loopback. It is too small to be right, so only the plumbing
//! is asserted.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::own;
use crate::support::server::post;
use crate::support::{Suite, counts, wait_until};

struct Llama(Child);

impl Llama {
    fn start(port: u16, alias: &str) -> Self {
        let model = std::env::var("AGENT_EVAL_GGUF").expect("AGENT_EVAL_GGUF is not set");
        let arguments = [
            "-m",
            &model,
            "--alias",
            alias,
            "--chat-template-file",
            &own("chat_template.jinja"),
            "--host",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "-c",
            "4096",
            "-np",
            "1",
        ];
        let server = Self(
            Command::new("llama-server")
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let is_up = || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
                && post(
                    &format!("http://127.0.0.1:{port}/tokenize"),
                    &serde_json::json!({"content": "x"}),
                )
                .0 == 200
        };
        wait_until("the model is loaded", is_up);
        server
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs llama-server, and a model at AGENT_EVAL_GGUF"]
fn it_is_agent_and_judge_uses_a_tool_and_trips_the_pin_when_renamed() {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let model = |more: &str| {
        format!(
            "{{model: local, base_url: 'http://127.0.0.1:{port}/v1', temperature: 0, max_tokens: 400, {more}}}"
        )
    };
    let others = ["responses", "messages"]
        .map(|api| format!("  {api}: {{model: {}}}\n", model(&format!("api: {api}"))))
        .concat();
    let config = format!(
        "agent: {{model: {0}}}\nagents:\n{others}judge: {0}\nconcurrency: 1\nlimits: {{time: 10m}}\n",
        model("")
    );
    let cases = "
- {id: capital, input: What is the capital of France?, checks: [contains: Paris], rubric: Does the agent name a city?}
- id: tool
  input: Use a tool_call to get_weather, with the city Paris.
  tools:
    get_weather:
      description: Gets the weather in a city.
      parameters: {type: object, required: [city], properties: {city: {type: string}}}
      result: 21 degrees and sunny
  checks: [tool_called: {name: get_weather, args: {city: {contains: Paris}}}, contains_any: ['21', sunny]]
";
    let suite = Suite::new(&config, cases);
    let server = Llama::start(port, "first");
    suite.run("baseline record --trials 1").exits(0);
    let trials = suite.trials();
    assert!(
        trials[0]["verdicts"][0]["outcome"] != "errored"
            && trials[0]["grading_usage"][0]["output_tokens"].as_u64() > Some(0),
        "{:#}",
        trials[0]
    );
    assert!(
        trials[1]["outcome"] == "passed" && trials[1]["transcript"]["model"] == "first",
        "{:#}",
        trials[1]
    );
    for api in ["responses", "messages"] {
        assert_eq!(
            counts(&suite.json(&format!("run tool --trials 1 --agent {api}"), 0)),
            [1, 0, 0],
            "{api}"
        );
    }

    drop(server);
    let _server = Llama::start(port, "second");
    suite
        .run("run capital --trials 1")
        .exits(3)
        .says("served model was first, now second");
}
