//! Imported promptfoo suites, against promptfoo itself.

use serde_json::{Value, json};

use crate::support::server::{Server, chat, chat_call};
use crate::support::{Ran, Suite, counts};

/// A model whose answer depends on the prompt, so that some assertions hold and some do not.
fn mock() -> Server {
    Server::start(|request| {
        let prompt = request.body["messages"].to_string();
        let word = |words: &[&'static str]| {
            words
                .iter()
                .copied()
                .find(|word| prompt.contains(word))
                .unwrap_or("other")
        };
        match request.body["tools"][0]["function"]["name"].as_str() {
            Some(_) if prompt.contains("New York") => chat_call("get_time", &json!({})),
            Some(tool) => chat_call(tool, &json!({"location": word(&["Boston", "Paris"]).replace("Boston", "Boston, MA")})),
            None if prompt.contains("`color`") => chat(&json!({"color": if word(&["Banana"]) == "Banana" { "yellow" } else { "red" }, "countries": ["Ecuador", "India"]}).to_string()),
            None if prompt.contains("French") => chat("Bonjour le monde"),
            None => chat("Ahoy, arrr"),
        }
        .into()
    })
}

fn ours(suite: &Suite, config: &str) -> Vec<(Value, bool)> {
    suite
        .run(&format!("import promptfoo {config} --out imported"))
        .exits(0);
    let report: Value = serde_json::from_str(
        &suite
            .run("run --config imported --trials 1 --json -")
            .stdout,
    )
    .unwrap();
    let cases: Vec<Value> =
        serde_saphyr::from_str(&suite.read("imported/cases/imported.yaml")).unwrap();
    assert_eq!(counts(&report)[2], 0, "{report:#}");
    let result = |ran: &Value| {
        (
            cases
                .iter()
                .find(|case| case["id"] == ran["id"])
                .unwrap()
                .clone(),
            ran["passed"] == 1,
        )
    };
    report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(result)
        .collect()
}

#[test]
#[ignore = "needs Python and Node"]
fn javascript_and_python_assertions_become_scripts() {
    let table = [
        (
            json!({"type": "javascript", "value": "JSON.parse(output).n === context.vars.n"}),
            true,
        ),
        (
            json!({"type": "not-javascript", "value": "const n = output.length;\nreturn {pass: n > 0, reason: 'long'};"}),
            false,
        ),
        (
            json!({"type": "javascript", "value": "0.4", "threshold": 0.5}),
            false,
        ),
        (
            json!({"type": "javascript", "value": "output.no.such"}),
            false,
        ),
        (
            json!({"type": "javascript", "value": "file://own.cjs:named"}),
            true,
        ),
        (
            json!({"type": "python", "value": "json.loads(output)['n'] == 2"}),
            true,
        ),
        (json!({"type": "python", "value": "file://own.py"}), false),
        (
            json!({"type": "python", "transform": "JSON.parse(output)", "value": "output['n'] > 1"}),
            true,
        ),
        (
            json!({"type": "equals", "transform": "JSON.parse(output).n + 1", "value": 3}),
            true,
        ),
        (
            json!({"type": "contains-json", "value": {"type": "object", "required": ["m"]}}),
            false,
        ),
        (
            json!({"type": "levenshtein", "value": "{\"n\":3}", "threshold": 1}),
            true,
        ),
    ];
    let tests: Vec<_> = table
        .iter()
        .map(|(assertion, _)| json!({"vars": {"n": 2}, "assert": [assertion]}))
        .collect();
    let suite = Suite::empty();
    suite.write(
        "p.json",
        json!({"prompts": ["{\"n\":{{n}}}"], "providers": ["echo"], "tests": tests}).to_string(),
    );
    suite
        .write(
            "own.cjs",
            "exports.named = (output) => output.includes('n');",
        )
        .write(
            "own.py",
            "def get_assert(output, context):\n    return {'pass': False, 'reason': 'no'}\n",
        );
    assert_eq!(
        ours(&suite, "p.json")
            .iter()
            .map(|(_, passed)| *passed)
            .collect::<Vec<_>>(),
        table.map(|(_, passed)| passed)
    );
}

#[test]
#[ignore = "needs AGENT_EVAL_DATA and promptfoo, in a network namespace with only loopback"]
fn promptfoo_itself_gives_the_same_results() {
    let server = mock();
    let data = std::env::var("AGENT_EVAL_DATA").expect("AGENT_EVAL_DATA is not set");
    let url = format!("{}/v1", server.url);
    for name in [
        "simple-csv",
        "json-output",
        "getting-started",
        "openai-tools-call",
    ] {
        let suite = Suite::empty().with("OPENAI_BASE_URL", &url);
        let config = format!("{data}/promptfoo-configs/promptfoo-2025/{name}/promptfooconfig.yaml");
        let mut theirs = std::process::Command::new("promptfoo");
        theirs
            .args([
                "eval",
                "-c",
                &config,
                "--no-cache",
                "--no-share",
                "-o",
                "out.json",
            ])
            .current_dir(suite.path(""))
            .env("PROMPTFOO_CONFIG_DIR", suite.path("state"));
        theirs.envs([
            ("OPENAI_BASE_URL", &*url),
            ("OPENAI_API_KEY", "mock"),
            ("PROMPTFOO_DISABLE_TELEMETRY", "1"),
            ("PROMPTFOO_DISABLE_UPDATE", "1"),
        ]);
        let said = Ran::from(theirs.output().unwrap()).all();
        let results: Value =
            serde_json::from_str(&std::fs::read_to_string(suite.path("out.json")).expect(&said))
                .unwrap();
        let compared = ours(&suite, &config);
        for (case, passed) in &compared {
            let mut rows = results["results"]["results"].as_array().unwrap().iter();
            let row = rows
                .find(|row| row["prompt"]["raw"] == case["input"])
                .unwrap_or_else(|| panic!("{name}: no result for {case}"));
            assert_eq!(row["success"], *passed, "{name}: {case}");
        }
        let passes = compared.iter().filter(|(_, passed)| *passed).count();
        assert!(
            (1..compared.len()).contains(&passes),
            "{name}: {passes} of {}",
            compared.len()
        );
    }
}
