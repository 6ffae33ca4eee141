//! Reads log files of any known format into transcripts. JSON Lines is streamed, on all cores.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, cannot};
use crate::base::json::{as_text, items};
use crate::base::limits::RECORD_BYTES;
use crate::domain::price::Prices;
use crate::domain::transcript::Transcript;
use crate::io::files;
use crate::wire::dialogue;
use crate::wire::logs::{claude_code, codex, otel, record, span};

pub(crate) const FORMATS: [&str; 6] = [
    "openai-chat",
    "openai-responses",
    "anthropic",
    "claude-code",
    "codex",
    "otel",
];
const BATCH_BYTES: usize = 4 << 20;
const EXPECTED: &str = "the formats are OpenAI chat messages or Responses items, Anthropic messages, Claude Code or Codex streams, and OpenTelemetry spans; --format names one";

/// A transcript, and where it came from.
pub(crate) struct Logged {
    pub transcript: Transcript,
    /// The case that its record names, if any.
    pub case: Option<String>,
    pub file: String,
    /// Its line, or its place among the file's records.
    pub number: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    /// Each value is a conversation or an exchange.
    Records,
    /// Each value is one message of a single conversation.
    Messages,
    ClaudeCode,
    Codex,
    Spans,
}

impl Format {
    fn of(named: Option<&str>, first: &Value) -> Self {
        match named {
            Some("claude-code") => Self::ClaudeCode,
            Some("codex") => Self::Codex,
            Some("otel") => Self::Spans,
            _ if record::is_message(first) && first.get("stop_reason").is_none() => Self::Messages,
            Some(_) => Self::Records,
            None if span::recognises(first) && first.get("messages").is_none() => Self::Spans,
            None if codex::recognises(first) => Self::Codex,
            None if claude_code::recognises(first) && first.get("messages").is_none() => {
                Self::ClaudeCode
            }
            None => Self::Records,
        }
    }
}

/// Takes transcripts through `convert`, which runs on any core, and then in order through `accept`.
pub(crate) struct Reader<'a, T> {
    pub format: Option<&'a str>,
    pub filters: &'a [(String, String)],
    pub prices: &'a Prices,
    pub convert: &'a (dyn Fn(Logged) -> Result<T, String> + Sync),
    pub accept: &'a mut dyn FnMut(T) -> Result<(), Diagnostic>,
    /// Requests that were refused, and transcripts that the filters left out.
    pub refused: usize,
    pub filtered: usize,
}

enum Taken<T> {
    Kept(T),
    Refused,
    Filtered,
}

/// `key` may reach into the metadata with dots. Numbers compare by value, and text in any case.
pub(crate) fn passes(transcript: &Transcript, filters: &[(String, String)]) -> bool {
    filters.iter().all(|(key, wanted)| {
        let Some(value) = look_up(transcript, key) else {
            return false;
        };
        as_text(value).eq_ignore_ascii_case(wanted)
            || value
                .as_f64()
                .is_some_and(|number| wanted.parse() == Ok(number))
    })
}

pub(crate) fn look_up<'a>(transcript: &'a Transcript, key: &str) -> Option<&'a Value> {
    let key = key.strip_prefix("metadata.").unwrap_or(key);
    transcript.metadata.get(key).or_else(|| {
        let mut parts = key.split('.');
        let first = transcript.metadata.get(parts.next()?)?;
        parts.try_fold(first, |value, part| value.get(part))
    })
}

fn not_json(error: &serde_json::Error) -> String {
    format!(
        "this is not JSON: {}",
        error
            .to_string()
            .split(" at line ")
            .next()
            .unwrap_or_default()
    )
}

impl<T: Send> Reader<'_, T> {
    pub(crate) fn read(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let mut paths = files::under(path)?;
        paths.retain(|file| {
            file == path || ["json", "jsonl", "ndjson"].contains(&files::extension(file).as_str())
        });
        paths.iter().try_for_each(|file| self.file(file))
    }

    fn file(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let name = path.display().to_string();
        let mut text = files::open_text(path).map_err(cannot("read", path))?;
        let mut head = Vec::new();
        let mut line = Vec::new();
        let mut skipped = 0;
        while line.trim_ascii().is_empty()
            && files::read_line(&mut text, &mut line).map_err(cannot("read", path))?
        {
            head.extend_from_slice(&line);
            skipped += 1;
        }
        let is_last = text
            .fill_buf()
            .map_err(cannot("read", path))?
            .trim_ascii()
            .is_empty();
        if let Some(first) = serde_json::from_slice::<Value>(&line)
            .ok()
            .filter(|first| !(is_last && first.is_array()))
        {
            return self.lines(
                &name,
                Format::of(self.format, &first),
                line.chain(text),
                skipped - 1,
            );
        }
        // Not JSON Lines, so one document.
        text.take(RECORD_BYTES as u64)
            .read_to_end(&mut head)
            .map_err(cannot("read", path))?;
        if head.len() > RECORD_BYTES {
            return Err(files::too_large(&name, RECORD_BYTES)
                .help("convert it to JSON Lines, which may be any size"));
        }
        let documents: Result<Vec<Value>, _> = serde_json::Deserializer::from_slice(&head)
            .into_iter()
            .collect();
        let documents = documents.map_err(|error| {
            // In JSON Lines with a bad first line, the parser stumbles only on the second.
            let is_lines = head
                .split(|&byte| byte == b'\n')
                .nth(skipped)
                .is_some_and(|second| second.starts_with(b"{"));
            Diagnostic::new(format!(
                "{name}:{}: {}",
                if is_lines { skipped } else { error.line() },
                not_json(&error)
            ))
            .help(EXPECTED)
        })?;
        let spread = |document: Value| match document {
            Value::Array(values) => values,
            // Benchmarks and exports often wrap their list of records in an object.
            mut wrapper => match wrapper.as_object_mut().and_then(|fields| {
                fields.values_mut().find(|list| {
                    items(list)
                        .first()
                        .is_some_and(|first| first["messages"].is_array())
                })
            }) {
                Some(Value::Array(records)) => std::mem::take(records),
                _ => vec![wrapper],
            },
        };
        let values: Vec<_> = documents.into_iter().flat_map(spread).collect();
        let format = Format::of(self.format, values.first().unwrap_or(&Value::Null));
        match format {
            Format::Records => {
                self.records(&name, values.into_iter().zip(1..).collect(), Ok, "record ")
            }
            _ => self.whole(&name, format, values.into_iter().map(Ok)),
        }
    }

    fn lines(
        &mut self,
        name: &str,
        format: Format,
        mut text: impl BufRead,
        mut number: usize,
    ) -> Result<(), Diagnostic> {
        let mut lines = std::iter::from_fn(|| {
            let mut line = Vec::new();
            number += 1;
            files::read_line(&mut text, &mut line)
                .map(|more| more.then_some((line, number)))
                .map_err(cannot("read", Path::new(name)))
                .transpose()
        })
        .filter(|line| {
            !line
                .as_ref()
                .is_ok_and(|(line, _)| line.trim_ascii().is_empty())
        });
        let parse = |line: Vec<u8>| serde_json::from_slice(&line).map_err(|error| not_json(&error));
        if format != Format::Records {
            let values = lines.map(|line| {
                line.and_then(|(line, number)| {
                    parse(line).map_err(|why| {
                        Diagnostic::new(format!("{name}:{number}: {why}"))
                            .help("mend or remove that line")
                    })
                })
            });
            return self.whole(name, format, values);
        }
        loop {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some(line) = lines.next().transpose()?
            {
                bytes += line.0.len() + 256;
                batch.push(line);
            }
            if batch.is_empty() {
                return Ok(());
            }
            self.records(name, batch, parse, "")?;
        }
    }

    /// `unit` is what stands before a number that is not a line's.
    fn records<R: Send>(
        &mut self,
        name: &str,
        batch: Vec<(R, usize)>,
        parse: impl Fn(R) -> Result<Value, String> + Sync,
        unit: &str,
    ) -> Result<(), Diagnostic> {
        let prices = self.prices;
        let filters = self.filters;
        let convert = self.convert;
        let take = |(raw, number): (R, usize)| {
            let read = || {
                let value = parse(raw)?;
                let case = value.get("case").map(|case| as_text(case).into_owned());
                Ok::<_, String>(match record::read(value, prices)? {
                    None => Taken::Refused,
                    Some(transcript) if !passes(&transcript, filters) => Taken::Filtered,
                    Some(transcript) => Taken::Kept(convert(Logged {
                        transcript,
                        case,
                        file: name.to_owned(),
                        number,
                    })?),
                })
            };
            read().map_err(|why| {
                Diagnostic::new(format!("{name}:{unit}{number}: {why}")).help(EXPECTED)
            })
        };
        for taken in batch.into_par_iter().map(take).collect::<Vec<_>>() {
            match taken? {
                Taken::Kept(kept) => (self.accept)(kept)?,
                Taken::Refused => self.refused += 1,
                Taken::Filtered => self.filtered += 1,
            }
        }
        Ok(())
    }

    /// The formats in which many values make one transcript.
    fn whole(
        &mut self,
        name: &str,
        format: Format,
        values: impl Iterator<Item = Result<Value, Diagnostic>>,
    ) -> Result<(), Diagnostic> {
        let transcripts = if format == Format::Spans {
            let mut spans = Vec::new();
            for value in values {
                span::collect(&value?, &mut spans);
            }
            let mut traces = Vec::<Vec<_>>::new();
            let mut order = HashMap::new();
            for span in spans {
                let at = *order.entry(span.trace.clone()).or_insert(traces.len());
                traces.resize_with(traces.len().max(at + 1), Vec::new);
                traces[at].push(span);
            }
            traces
                .into_iter()
                .filter_map(|spans| otel::read(spans, self.prices))
                .collect()
        } else {
            let events: Vec<_> = values.collect::<Result<_, _>>()?;
            // Streams of several sessions may have been appended to one file.
            let sessions = events.chunk_by(|before, next| {
                before["type"] != "result" && next["type"] != "thread.started"
            });
            let read = |events: &[Value]| match format {
                Format::ClaudeCode => Ok(claude_code::read(events).transcript),
                Format::Codex => Ok(codex::read(events).transcript),
                Format::Messages | Format::Records | Format::Spans => {
                    dialogue::read_strictly(events).map(record::from_dialogue)
                }
            };
            let read = sessions.map(read).collect::<Result<Vec<_>, _>>();
            let mut transcripts =
                read.map_err(|why| Diagnostic::new(format!("{name}: {why}")).help(EXPECTED))?;
            transcripts.retain(|transcript| !transcript.messages.is_empty());
            transcripts
        };
        if transcripts.is_empty() {
            return Err(Diagnostic::new(format!(
                "{name} holds no model call, tool call or answer"
            ))
            .help(EXPECTED));
        }
        for (transcript, number) in transcripts.into_iter().zip(1..) {
            if passes(&transcript, self.filters) {
                let converted = (self.convert)(Logged {
                    transcript,
                    case: None,
                    file: name.to_owned(),
                    number,
                });
                (self.accept)(converted.map_err(|why| Diagnostic::new(format!("{name}: {why}")))?)?;
            } else {
                self.filtered += 1;
            }
        }
        Ok(())
    }
}
