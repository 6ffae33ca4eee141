use serde_json::{Value, json};

use super::super::reply::{Reading, read};
use crate::domain::spec::endpoint::Endpoint;

fn reading(paths: &[(&str, &str)], body: &str) -> Reading {
    let endpoint = Endpoint {
        url: String::new(),
        headers: Vec::new(),
        body: None,
        paths: paths
            .iter()
            .map(|(field, path)| (field.to_string(), path.parse().unwrap()))
            .collect(),
        session: None,
        serve: None,
    };
    read(&endpoint, "text/event-stream", body.as_bytes())
}

fn stream(events: &Value) -> String {
    let events = events.as_array().unwrap().iter();
    events.map(|event| format!("data: {event}\n\n")).collect()
}

#[test]
fn the_matches_of_output_are_joined() {
    for (path, body, output) in [
        (
            "$",
            "\u{feff}data: 1.50\n\ndata:  a\ndata:b\n\n: hi\n\ndata: [DONE]",
            "1.50 a\nb",
        ),
        ("$", "data: \"a\\n\"\n\ndata: \"b\"\n\n", "a\nb"),
        ("$", "data: \"a\"\n\ndata:  b\n\n", "\"a\" b"),
        (
            "$",
            "event: token\ndata: end\n\nevent: ping\ndata: 1\n\nevent: end\ndata: {}\n\n",
            "end",
        ),
        (
            "$.d",
            "data: {\"d\": null}\n\ndata: ping\n\ndata: {\"d\": \"a\", \"error\": null}\n\n",
            "a",
        ),
        (
            "$[?@.event == 'text'].d",
            "event: think\ndata: {\"d\": \"a\"}\n\nevent: text\ndata: {\"d\": \"b\"}\n\n",
            "b",
        ),
        (
            "$.d",
            "data: {\"type\": \"tool_result\", \"error\": \"none left\"}\n\ndata: {\"d\": \"a\"}\n\n",
            "a",
        ),
    ] {
        let reading = reading(&[("output", path)], body);
        assert_eq!(reading.fault, None, "{body}");
        assert_eq!(reading.reply.unwrap()["output"], output, "{body}");
    }
}

#[test]
fn a_good_start_does_not_excuse_a_bad_end() {
    for (rest, why) in [
        ("data: {\"d\": \"b\"}\n", "broke off"),
        ("data: {\"d\": \"b\n\n", "not JSON"),
        ("data: Error: boom\n\n", "not JSON"),
        ("Internal Server Error\n", "does not start with"),
        ("event: error\n\ndata: [DONE]\n\n", "reported an error"),
        ("data: {\"error\": {\"message\": \"boom\"}}\n\n", "boom"),
        (
            "data: {\"type\": \"error\", \"errorText\": \"boom\"}\n\n",
            "boom",
        ),
        ("data: {\"d\": {\"text\": \"b\"}}\n\n", "must find text"),
        ("data: {\"done\": false}\n\n", "broke off"),
        ("data: {\"type\": \"RUN_STARTED\"}\n\n", "RUN_FINISHED"),
        (
            "data: {\"object\": \"chat.completion.chunk\"}\n\n",
            "finish_reason",
        ),
    ] {
        let fault = reading(
            &[("output", "$.d")],
            &format!("data: {{\"d\": \"a\"}}\n\n{rest}"),
        )
        .fault;
        assert!(
            fault.is_some_and(|fault| fault.message.contains(why)),
            "{rest}"
        );
    }
}

#[test]
fn calls_are_gathered_and_no_calls_must_be_shown() {
    let call = json!({"id": "1", "name": "t"});
    for (path, events, calls) in [
        ("$.calls", json!([{"d": "a"}]), json!(null)),
        ("$.calls", json!([{"calls": []}]), json!([])),
        ("$.calls[*]", json!([{"calls": []}]), json!([])),
        (
            "$.steps[*].cal",
            json!([{"steps": []}, {"steps": [{"call": call}]}]),
            json!(null),
        ),
        (
            "$[?@.type == 'tol']",
            json!([{"type": "tool"}]),
            json!(null),
        ),
        (
            "$.c",
            json!([{"c": call}, {"c": [call]}]),
            json!([call, call]),
        ),
        (
            "$.c",
            json!([{"c": call}, {"c": {"id": "1", "result": 2}}]),
            json!([{"id": "1", "name": "t", "result": 2}]),
        ),
        (
            "$.c",
            json!([{"c": [{"index": 0, "function": {"name": "t", "arguments": "{"}}]}, {"c": [{"index": 0, "function": {"arguments": "}"}}]}]),
            json!([{"index": 0, "function": {"name": "t", "arguments": "{}"}}]),
        ),
    ] {
        let reply = reading(&[("tool_calls", path)], &stream(&events)).reply;
        assert_eq!(reply.unwrap()["tool_calls"], calls, "{events}");
    }
}

#[test]
fn vercels_stream_must_finish() {
    let begun = json!([{"type": "start"}, {"type": "text-delta", "delta": "a"}]);
    for (end, is_whole) in [
        (json!([{"type": "finish"}]), true),
        (json!([{"type": "finish-step"}]), false),
        (json!([{"type": "abort"}, {"type": "finish"}]), false),
        (json!([{"type": "finish", "finishReason": "error"}]), false),
    ] {
        let body = stream(&begun) + &stream(&end) + "data: [DONE]\n\n";
        let fault = reading(&[("output", "$.delta")], &body).fault;
        assert_eq!(fault.is_none(), is_whole, "{body}");
    }
}
