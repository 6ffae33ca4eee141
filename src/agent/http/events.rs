//! Splits a streamed body into its events: server-sent events, or JSON Lines.

use std::borrow::Cow;

use serde::de::IgnoredAny;

pub(super) const DONE: &str = "[DONE]";
const UNFINISHED: &str = "the stream broke off in the middle of an event";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    ServerSent,
    Lines,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Event<'a> {
    /// Empty if it has none.
    pub name: &'a str,
    pub data: Cow<'a, str>,
}

#[derive(Debug, Default)]
pub(super) struct Events<'a> {
    /// With an unfinished last one, since that may show a call.
    pub all: Vec<Event<'a>>,
    /// Why they are not the whole of what was sent.
    pub flaw: Option<String>,
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn is_field(line: &str) -> bool {
    ["data:", "event:", "id:", "retry:", ":"]
        .iter()
        .any(|start| line.starts_with(start))
}

/// None for one document. Servers often give the wrong type, so the body has the last word. Where
/// text is a good answer, it takes more to show that it is a stream.
pub(super) fn framing(content_type: &str, body: &str, takes_text: bool) -> Option<Framing> {
    let content_type = content_type.to_ascii_lowercase();
    let says_events = content_type.contains("event-stream");
    let says_lines = ["ndjson", "jsonl", "json-l", "stream+json"]
        .iter()
        .any(|name| content_type.contains(name));
    let says_stream = says_events || says_lines;
    let first = body
        .split(['\r', '\n'])
        .find(|line| !line.trim().is_empty());
    let Some(first) = first else {
        return says_stream.then_some(Framing::Lines);
    };
    if is_field(first) {
        let has_event =
            body.contains("data:") && (body.contains("\n\n") || body.contains("\n\r\n"));
        return (says_stream || !takes_text || has_event).then_some(Framing::ServerSent);
    }
    if says_events && body.contains("\ndata:") {
        return Some(Framing::ServerSent);
    }
    let has_more = first.trim().len() < body.trim().len();
    let looks_like_lines =
        first.starts_with('{') && (says_events || (has_more && !takes_text)) && is_json(first);
    (says_lines || looks_like_lines).then_some(Framing::Lines)
}

pub(super) fn split(framing: Framing, body: &str) -> Events<'_> {
    match framing {
        Framing::ServerSent => server_sent(body),
        Framing::Lines => json_lines(body),
    }
}

fn json_lines(body: &str) -> Events<'_> {
    // One document may be spread over many lines.
    let lines: Vec<_> = if is_json(body) {
        vec![body]
    } else {
        body.lines().collect()
    };
    let mut events = Events::default();
    for line in lines
        .into_iter()
        .map(str::trim)
        .filter(|line| !line.is_empty())
    {
        if line == DONE || is_json(line) {
            events.all.push(Event {
                name: "",
                data: line.into(),
            });
        } else if body.ends_with(line) {
            events.flaw.get_or_insert(UNFINISHED.into());
        } else {
            events
                .flaw
                .get_or_insert_with(|| format!("a line of the stream is not JSON: {line}"));
        }
    }
    events
}

/// The next line, and what follows it. A line ends with CRLF, CR or LF.
fn next_line(text: &str) -> (&str, &str) {
    let Some(end) = text.find(['\r', '\n']) else {
        return (text, "");
    };
    let width = if text[end..].starts_with("\r\n") {
        2
    } else {
        1
    };
    (&text[..end], &text[end + width..])
}

/// An event whose blank line has not come yet.
#[derive(Default)]
struct Open<'a> {
    name: &'a str,
    data: Option<Cow<'a, str>>,
}

impl<'a> Open<'a> {
    fn add_data(&mut self, line: &'a str) {
        match &mut self.data {
            Some(data) => data.to_mut().extend(["\n", line]),
            None => self.data = Some(line.into()),
        }
    }

    /// A name with no data is kept, since the name may be `error`.
    fn close(&mut self) -> Option<Event<'a>> {
        let Self { name, data } = std::mem::take(self);
        (data.is_some() || !name.is_empty()).then(|| Event {
            name,
            data: data.unwrap_or_default(),
        })
    }
}

/// As in <https://html.spec.whatwg.org/multipage/server-sent-events.html#event-stream-interpretation>,
/// except that text which a browser would drop is a flaw.
fn server_sent(body: &str) -> Events<'_> {
    let mut events = Events::default();
    let mut open = Open::default();
    let mut rest = body;
    while !rest.is_empty() {
        let (line, after) = next_line(rest);
        rest = after;
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        let is_a_name = field
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        match field {
            _ if line.is_empty() => events.all.extend(open.close()),
            "data" => open.add_data(value),
            "event" => open.name = value,
            // llama.cpp reports an error in a field of its own.
            "error" => events.all.push(Event {
                name: field,
                data: value.into(),
            }),
            "id" | "retry" => {}
            _ if line.trim().is_empty() || (is_a_name && line.contains(':')) => {}
            _ => {
                events.flaw.get_or_insert_with(|| {
                    format!("a line of the stream does not start with `data:`: {line}")
                });
            }
        }
    }
    let last = open.close();
    let is_whole = match &last {
        Some(event) => event.data == DONE,
        None => body.ends_with(['\r', '\n']),
    };
    if !is_whole {
        events.flaw = Some(UNFINISHED.into());
    }
    events.all.extend(last);
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_settles_a_sloppy_type() {
        use Framing::{Lines, ServerSent};
        for (content_type, body, takes_text, expected) in [
            (
                "Text/Event-Stream; charset=utf-8",
                "data: a",
                true,
                Some(ServerSent),
            ),
            (
                "text/plain",
                ": hi\r\ndata: a\r\n\r\n",
                true,
                Some(ServerSent),
            ),
            (
                "application/x-ndjson",
                "data: {}\n\n",
                false,
                Some(ServerSent),
            ),
            ("text/plain", "data: 5 rows", true, None),
            ("text/event-stream", "Just words", true, None),
            ("text/event-stream", "{}\n{}\n", false, Some(Lines)),
            ("text/event-stream", "", true, Some(Lines)),
            ("application/json", "{}\n{", false, Some(Lines)),
            ("application/json", "{\n}\n", false, None),
            ("application/json", "{}\n", false, None),
            ("text/plain", "{}\nis an object", true, None),
        ] {
            assert_eq!(framing(content_type, body, takes_text), expected, "{body}");
        }
    }

    #[test]
    fn events_read_back_as_written_and_a_cut_inside_one_is_a_flaw() {
        let mut rng = fastrand::Rng::with_seed(14);
        let pieces = [" ", "é", "\n", ":", "data: ", "{", "a", "\u{2028}"];
        for _ in 0..2000 {
            let end = rng.choice(["\n", "\r\n", "\r"]).unwrap();
            let mut body = String::new();
            let mut sent = Vec::new();
            let mut last_start = 0;
            for _ in 0..rng.usize(1..4) {
                let data: String = (0..rng.usize(0..6))
                    .map(|_| rng.choice(pieces).unwrap())
                    .collect();
                body += &format!(": ping{end}id: 1{end}");
                last_start = body.len();
                body.extend(data.split('\n').map(|line| format!("data: {line}{end}")));
                body += end;
                sent.push(data);
            }
            let events = server_sent(&body);
            assert_eq!(events.flaw, None);
            assert!(events.all.iter().map(|event| &*event.data).eq(&sent));
            let cut = body.floor_char_boundary(rng.usize(last_start + 1..=body.len() - end.len()));
            assert!(
                server_sent(&body[..cut]).flaw.is_some(),
                "{:?}",
                &body[..cut]
            );
        }
    }

    #[test]
    fn a_last_line_counts_only_if_it_is_whole() {
        assert_eq!(json_lines("{}\r\n\n{}").flaw, None);
        assert_eq!(json_lines("{}\n{\"a\":").flaw.unwrap(), UNFINISHED);
        assert!(json_lines("{}\nTraceback\n{}\n").flaw.is_some());
    }
}
