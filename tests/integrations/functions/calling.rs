//! What a function is given, and what it may return.

use serde_json::Value;

use crate::support::{Suite, cases};

fn suite(file: &str, source: &str) -> Suite {
    let kind = if file == "a.py" { "python" } else { "node" };
    let suite = Suite::new(&format!("agent:\n  {kind}: {file}:run"), &cases(1));
    suite.write(file, source);
    suite
}

/// What each item of the answer is.
fn roles(suite: &Suite) -> String {
    suite.run("run --trials 1");
    let output = suite.trials()[0]["transcript"]["output"].take();
    let given: Vec<Value> = serde_json::from_str(output.as_str().unwrap()).unwrap();
    let names = given.iter().map(|value| match value.as_str() {
        Some("q0") => "input",
        Some(text) if text.len() == 36 => "session",
        _ if value["case"] == "c0" => "request",
        _ => "default",
    });
    names.collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs Python"]
fn pythons_parameters_are_filled_by_name_and_place() {
    for (parameters, expected) in [
        ("text, other", "input request"),
        ("text, history=None", "input default"),
        ("text='', top=3, request=None", "input default request"),
        ("session_id, text", "session input"),
        ("text, *, thread_id='1'", "input session"),
        ("request, loud=False", "request default"),
        ("request: str", "input"),
    ] {
        let source = format!("def run({parameters}): return list(locals().values())");
        assert_eq!(roles(&suite("a.py", &source)), expected, "{parameters}");
    }
}

#[test]
#[ignore = "needs Node"]
fn javascripts_parameters_are_filled_by_name_and_place() {
    for (function, expected) in [
        ("a => [String(a)]", "input"),
        ("async (a, b) => [a, b]", "input request"),
        (
            "(a, b = [1, ')'], /* c, */ threadId) => [a, b, threadId]",
            "input default session",
        ),
        (
            "function named(session, a, request = {}) { return [session, a, request]; }",
            "session input request",
        ),
        ("(a, { input } = {}) => [a, input]", "input input"),
        (
            "(a, { input } = { input: 1 }) => [a, input]",
            "input default",
        ),
        ("(...all) => all", "input request"),
        ("(a, ...rest) => [a, ...rest]", "input request"),
    ] {
        let source = format!("export const run = {function};");
        assert_eq!(roles(&suite("a.mjs", &source)), expected, "{function}");
    }
}

#[test]
#[ignore = "needs Python and Node"]
fn a_nan_or_an_empty_error_fails_no_trial() {
    for (file, source) in [
        (
            "a.py",
            "def run(text): return {'output': 'ok', 'tool_calls': [{'name': 't', 'result': float('nan')}]}",
        ),
        (
            "a.py",
            "def run(text): return {'answer': 'ok', 'error': None}",
        ),
        (
            "a.mjs",
            "export const run = () => ({ output: 'ok', tool_calls: [{ name: 't', result: [NaN, 1n] }] });",
        ),
        (
            "a.mjs",
            "export const run = () => ({ answer: 'ok', error: null });",
        ),
    ] {
        suite(file, source).run("run --trials 1").exits(0);
    }
}
