//! A scripted HTTP server on a free loopback port, and replies in the providers' shapes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests came before it.
    pub number: usize,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    pub at: std::time::Instant,
}

impl Request {
    /// The text of the last chat message.
    pub fn last(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: String,
    pub body: String,
    /// Close the connection halfway through the body.
    pub cut: bool,
    /// Wait this long before the body's last byte.
    pub linger: Duration,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: "content-type: application/json\r\n".into(),
            body: body.to_string(),
            cut: false,
            linger: Duration::ZERO,
        }
    }

    pub fn stream(events: impl IntoIterator<Item = Value>) -> Self {
        let event = |event: Value| {
            format!(
                "{}data: {event}\n\n",
                event["type"]
                    .as_str()
                    .map(|name| format!("event: {name}\n"))
                    .unwrap_or_default()
            )
        };
        Self {
            headers: "content-type: text/event-stream\r\n".into(),
            ..Self::new(200, events.into_iter().map(event).collect::<String>())
        }
    }

    pub fn header(mut self, line: &str) -> Self {
        self.headers += &format!("{line}\r\n");
        self
    }
}

impl From<Value> for Reply {
    fn from(body: Value) -> Self {
        Self::new(200, body)
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let shared = Arc::new((answer, server.requests.clone()));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || serve(stream, &shared.0, &shared.1));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// A model's settings, as a YAML map.
    pub fn model(&self, more: &str) -> String {
        format!("{{model: m, base_url: '{}/v1', {more}}}", self.url)
    }
}

fn serve(
    mut stream: TcpStream,
    answer: &dyn Fn(&Request) -> Reply,
    log: &Mutex<Vec<Request>>,
) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    loop {
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head.first()?.split(' ').nth(1)?.to_owned();
        let headers: HashMap<_, _> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        reader.read_exact(&mut body).ok()?;
        let request = {
            let mut log = log.lock().unwrap();
            let request = Request {
                number: log.len(),
                path,
                headers,
                body: serde_json::from_slice(&body).unwrap_or_default(),
                at: std::time::Instant::now(),
            };
            log.push(request.clone());
            request
        };
        let Reply {
            status,
            headers,
            body,
            cut,
            linger,
        } = answer(&request);
        let whole = format!(
            "HTTP/1.1 {status} Scripted\r\n{headers}content-length: {}\r\n\r\n{body}",
            body.len()
        );
        let held_back = if cut {
            body.len() / 2
        } else {
            usize::from(!linger.is_zero())
        };
        let (first, last) = whole.as_bytes().split_at(whole.len() - held_back);
        stream.write_all(first).ok().filter(|()| !cut)?;
        std::thread::sleep(linger);
        stream
            .write_all(last)
            .ok()
            .filter(|()| head[0].ends_with("1.1"))?;
    }
}

/// An address that nothing listens on. Unlike a port that was just freed, no other test can be
/// given it.
pub const DEAD_URL: &str = "http://127.0.0.1:1";

pub fn chat_message(message: Value, finish: &str) -> Value {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15});
    json!({"id": "c", "object": "chat.completion", "created": 1, "model": "served-1", "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage})
}

pub fn chat(text: &str) -> Value {
    chat_message(json!({"role": "assistant", "content": text}), "stop")
}

pub fn chat_call(name: &str, arguments: &Value) -> Value {
    let call = json!({"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    chat_message(
        json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        "tool_calls",
    )
}

pub fn verdict(pass: bool) -> Value {
    chat(&json!({"reason": "because", "pass": pass}).to_string())
}

pub fn anthropic(content: Value, stop: &str) -> Value {
    json!({"id": "m", "type": "message", "role": "assistant", "model": "served-1", "content": content, "stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": 5}})
}

pub fn responses(output: Value) -> Value {
    let usage = json!({"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}});
    json!({"id": "r", "object": "response", "created_at": 1, "status": "completed", "model": "served-1", "output": output, "usage": usage})
}

pub fn responses_text(text: &str) -> Value {
    responses(
        json!([{"id": "t", "type": "message", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}]),
    )
}

/// Sends a request as an agent under test would, and does not wait for the reply.
pub fn send(url: &str, body: &Value) -> TcpStream {
    let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    let body = body.to_string();
    write!(
        stream,
        "POST /{path} HTTP/1.0\r\nauthorization: Bearer key-in-the-agents-source\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    stream
}

/// One plain HTTP exchange. Gives the status and the body.
pub fn post(url: &str, body: &Value) -> (u16, Value) {
    let mut reply = String::new();
    send(url, body).read_to_string(&mut reply).unwrap();
    let text = reply.split_once("\r\n\r\n").unwrap().1;
    (
        reply[9..12].parse().unwrap(),
        serde_json::from_str(text).unwrap_or(text.into()),
    )
}
