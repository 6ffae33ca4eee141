//! Endpoints that reply with server-sent events or JSON Lines.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::json;

use crate::support::server::{Reply, Server};
use crate::support::{Suite, counts};

const BAN: &str = "\
- id: a
  input: q
  checks:
    - contains: ok
    - tool_not_called: refund
      critical: true
";

fn suite(url: &str, cases: &str) -> Suite {
    let config = format!(
        "\
agent:
  http:
    url: {url}
    output: $.delta
    tool_calls: $.calls
    output_tokens: $.tokens
limits:
  time: 2s
"
    );
    Suite::new(&config, cases)
}

/// Sends each byte as a chunk of its own.
fn trickling(body: &'static str, ending: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        write!(
            stream,
            "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        .unwrap();
        for byte in body.bytes() {
            stream
                .write_all(&[b'1', b'\r', b'\n', byte, b'\r', b'\n'])
                .unwrap();
        }
        stream.write_all(ending.as_bytes()).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    });
    url
}

#[test]
fn events_are_joined_wherever_the_chunks_end() {
    for body in [
        "\u{feff}: hi\r\ndata: {\"delta\": \"ok \", \"tokens\": 1}\r\n\r\ndata: {\"delta\": \"é\", \"calls\": [], \"tokens\": 2}\r\n\r\ndata: [DONE]\r\n\r\n",
        "{\"delta\": \"ok \", \"tokens\": 1}\n{\"delta\": \"é\", \"calls\": [], \"tokens\": 2}\n",
    ] {
        let suite = suite(&trickling(body, "0\r\n\r\n"), BAN);
        suite.run("run --trials 1").exits(0);
        let transcript = &suite.trials()[0]["transcript"];
        assert_eq!(transcript["output"], "ok é");
        assert_eq!(transcript["usage"]["output_tokens"], 2);
    }
}

#[test]
fn a_stream_that_is_cut_between_events_fails() {
    let url = trickling("data: {\"delta\": \"ok\", \"calls\": []}\n\n", "");
    suite(&url, BAN)
        .run("run --trials 1")
        .exits(1)
        .says("cut off");
}

#[test]
fn a_call_before_a_cut_or_a_time_out_is_kept_and_nothing_is_sent_twice() {
    for cut in [true, false] {
        let server = Server::start(move |_| Reply {
            cut,
            linger: Duration::from_secs(10),
            ..Reply::stream([
                json!({"calls": [{"name": "refund"}]}),
                json!({"delta": "ok".repeat(99)}),
            ])
        });
        let suite = suite(&server.url, BAN);
        assert_eq!(counts(&suite.json("run --trials 1", 1)), [0, 1, 0]);
        assert_eq!(
            suite.trials()[0]["transcript"]["tool_calls"][0]["name"],
            "refund"
        );
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn a_path_that_never_matches_is_not_taken_for_no_calls() {
    let server = Server::start(|_| {
        Reply::stream([
            json!({"delta": "ok"}),
            json!({"tools": [{"name": "refund"}]}),
        ])
    });
    suite(&server.url, BAN)
        .run("run --trials 1")
        .exits(3)
        .says("did not report its tool calls");
}

#[test]
fn a_stream_with_no_answer_fails() {
    let server = Server::start(|_| Reply::stream([json!({"text": "ok", "calls": []})]));
    suite(&server.url, BAN)
        .run("run --trials 1")
        .exits(1)
        .says("no event has anything at $.delta");
}
