//! OpenTelemetry spans, with GenAI or OpenInference attributes, as OTLP JSON, Jaeger JSON or plain maps.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use crate::base::json::{as_text, items, structured, word};
use crate::domain::price::{Prices, Tokens};
use crate::domain::transcript::calls::are_twins;
use crate::domain::transcript::{Dialogue, Gap, Role, ToolCall, Transcript, Usage};
use crate::wire::dialogue;

/// The keys under which envelopes hold spans, or further envelopes.
const ENVELOPES: [&str; 6] = ["resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans", "data"];
const KEPT: [&str; 12] = [
    "gen_ai.",
    "ai.toolCall.",
    "ai.response.",
    "llm.",
    "tool.",
    "input.",
    "output.",
    "openinference.",
    "gcp.vertex.",
    "session.",
    "user.",
    "metadata",
];

pub struct Span {
    pub trace: String,
    id: String,
    parent: String,
    name: String,
    /// In nanoseconds.
    start: u64,
    end: u64,
    error: Option<String>,
    attributes: Map<String, Value>,
}

fn id_of(span: &Value) -> &str {
    Some(word(span, &["spanId", "spanID", "span_id"]))
        .filter(|id| !id.is_empty())
        .unwrap_or_else(|| word(&span["context"], &["span_id"]))
}

pub fn recognises(value: &Value) -> bool {
    !id_of(value).is_empty() || ENVELOPES.iter().any(|key| items(&value[key]).iter().any(recognises))
}

/// OTLP wraps each value in an object that names its type, and may write a number as a string.
fn unwrap(value: &Value) -> Value {
    match value.as_object().and_then(|typed| typed.iter().next()).map(|(kind, inner)| (kind.as_str(), inner)) {
        Some(("arrayValue", list)) => items(&list["values"]).iter().map(unwrap).collect(),
        Some(("kvlistValue", pairs)) => {
            items(&pairs["values"]).iter().map(|pair| (word(pair, &["key"]), unwrap(&pair["value"]))).collect()
        }
        Some((kind, inner)) if kind.ends_with("Value") => inner.clone(),
        _ => value.clone(),
    }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn nanoseconds(span: &Value, keys: [&str; 2]) -> Option<u64> {
    let value = keys.iter().find_map(|key| span.get(key))?;
    let date = || {
        Some(
            humantime::parse_rfc3339_weak(value.as_str()?.trim_end_matches("+00:00"))
                .ok()?
                .duration_since(std::time::UNIX_EPOCH)
                .ok()?
                .as_nanos() as u64,
        )
    };
    number(value).or_else(date)
}

/// Adds the spans in `value`, however deep its envelopes go.
pub fn collect(value: &Value, spans: &mut Vec<Span>) {
    if id_of(value).is_empty() {
        return ENVELOPES
            .iter()
            .flat_map(|key| items(&value[key]))
            .chain(items(value))
            .for_each(|inner| collect(inner, spans));
    }
    let listed = value.get("attributes").unwrap_or(&value["tags"]);
    let mut attributes: Map<_, _> = listed.as_object().cloned().unwrap_or_default();
    attributes.extend(items(listed).iter().map(|pair| (word(pair, &["key"]).to_owned(), unwrap(&pair["value"]))));
    let status = &value["status"];
    let failed = status["code"] == 2
        || word(status, &["code", "status_code"]).ends_with("ERROR")
        || attributes.get("error").is_some_and(|flag| flag == true);
    attributes.retain(|key, _| KEPT.iter().any(|start| key.starts_with(start)) && !key.starts_with("llm.tools"));
    // Jaeger counts in microseconds.
    let micros = |key: &str| value[key].as_u64().map(|micros| micros.saturating_mul(1000));
    let start = nanoseconds(value, ["startTimeUnixNano", "start_time"]).or(micros("startTime")).unwrap_or(0);
    spans.push(Span {
        trace: [word(value, &["traceId", "traceID", "trace_id"]), word(&value["context"], &["trace_id"])].concat(),
        id: id_of(value).into(),
        parent: [
            word(value, &["parentSpanId", "parent_span_id", "parent_id"]),
            word(&value["references"][0], &["spanID"]),
        ]
        .concat(),
        name: word(value, &["name", "operationName"]).into(),
        end: nanoseconds(value, ["endTimeUnixNano", "end_time"])
            .unwrap_or(start.saturating_add(micros("duration").unwrap_or(0))),
        error: failed.then(|| {
            Some(word(status, &["message", "description"]))
                .filter(|said| !said.is_empty())
                .unwrap_or("the span failed")
                .to_owned()
        }),
        start,
        attributes,
    });
}

#[derive(Clone, Copy)]
enum Side {
    Input,
    Output,
}

impl Span {
    fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().find_map(|key| self.attributes.get(*key))
    }

    fn kind(&self) -> &str {
        self.get(&["gen_ai.operation.name", "openinference.span.kind"]).and_then(Value::as_str).unwrap_or_default()
    }

    fn is_model(&self) -> bool {
        matches!(self.kind(), "chat" | "generate_content" | "text_completion" | "LLM")
            || (self.kind().is_empty() && self.get(&["gen_ai.request.model"]).is_some())
    }

    fn call(&self) -> Option<ToolCall> {
        let name = self
            .get(&["gen_ai.tool.name", "tool.name", "ai.toolCall.name"])
            .and_then(Value::as_str)
            .unwrap_or(self.name.trim_start_matches("execute_tool "));
        // Google's ADK adds one span that stands for several parallel calls, which have their own.
        let names_a_tool =
            self.kind().is_empty() && self.get(&["gen_ai.tool.name", "tool.name", "ai.toolCall.name"]).is_some();
        if !(matches!(self.kind(), "execute_tool" | "TOOL") || names_a_tool) || name == "(merged tools)" {
            return None;
        }
        let id = self.get(&["gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"]).map(as_text).unwrap_or_default();
        let arguments = self.get(&[
            "gen_ai.tool.call.arguments",
            "input.value",
            "gcp.vertex.agent.tool_call_args",
            "ai.toolCall.args",
            "ai.toolCall.input",
        ]);
        let mut call =
            arguments.map_or_else(|| ToolCall::named(&id, name), |arguments| ToolCall::new(&id, name, arguments));
        call.finish(
            self.get(&[
                "gen_ai.tool.call.result",
                "output.value",
                "gcp.vertex.agent.tool_response",
                "ai.toolCall.result",
                "ai.toolCall.output",
            ])
            .cloned()
            .unwrap_or_default(),
            false,
        );
        Some(ToolCall {
            error: self.error.clone().or(call.error.take()),
            seconds: Some(self.end.saturating_sub(self.start) as f64 / 1e9),
            ..call
        })
    }

    /// Attributes such as `PREFIX.0.role`, by their index.
    fn indexed(attributes: &Map<String, Value>, prefix: &str) -> Vec<Map<String, Value>> {
        let mut groups = BTreeMap::<u32, Map<_, _>>::new();
        for (key, value) in attributes {
            if let Some((Ok(index), rest)) = key
                .strip_prefix(prefix)
                .and_then(|rest| rest.split_once('.'))
                .map(|(index, rest)| (index.parse(), rest))
            {
                let plain = ["message.", "tool_call.", "function.", "message_content."]
                    .iter()
                    .fold(rest, |rest, wrapper| rest.strip_prefix(wrapper).unwrap_or(rest));
                groups.entry(index).or_default().insert(plain.to_owned(), value.clone());
            }
        }
        groups.into_values().collect()
    }

    fn messages(&self, side: Side) -> Dialogue {
        let [whole, openinference, older, adk] = match side {
            Side::Input => {
                ["gen_ai.input.messages", "llm.input_messages.", "gen_ai.prompt.", "gcp.vertex.agent.llm_request"]
            }
            Side::Output => [
                "gen_ai.output.messages",
                "llm.output_messages.",
                "gen_ai.completion.",
                "gcp.vertex.agent.llm_response",
            ],
        };
        if let Some(listed) = self.get(&[whole]) {
            return dialogue::read(items(&structured(listed)));
        }
        let message = |mut flat: Map<String, Value>| {
            let calls = Self::indexed(&flat, "tool_calls.");
            let parts = Self::indexed(&flat, "contents.");
            flat.entry("content").or_insert(json!(parts));
            flat.insert("tool_calls".into(), json!(calls));
            Value::from(flat)
        };
        let mut messages: Vec<_> = [openinference, older]
            .iter()
            .flat_map(|prefix| Self::indexed(&self.attributes, prefix))
            .map(message)
            .collect();
        if let Some(body) = self.get(&[adk]).filter(|_| messages.is_empty()).map(structured) {
            messages.extend(items(&body["contents"]).iter().chain(body.get("content")).cloned());
        }
        if matches!(side, Side::Output)
            && messages.is_empty()
            && self.get(&["ai.response.text", "ai.response.toolCalls"]).is_some()
        {
            let calls = self.get(&["ai.response.toolCalls"]).map(structured);
            messages
                .push(json!({"role": "assistant", "content": self.get(&["ai.response.text"]), "tool_calls": calls}));
        }
        // A model's own message may leave its role out.
        for message in messages.iter_mut().filter_map(Value::as_object_mut).filter(|_| matches!(side, Side::Output)) {
            message.entry("role").or_insert("assistant".into());
        }
        dialogue::read(&messages)
    }

    /// Whether a model call whose output was not recorded may have asked for a tool.
    fn may_have_called(&self) -> bool {
        let reason = self.get(&["gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason"]);
        reason
            .is_none_or(|reason| ["tool", "function"].iter().any(|sign| as_text(reason).to_lowercase().contains(sign)))
    }

    fn usage(&self, prices: &Prices) -> Option<Usage> {
        let count = |keys: &[&str]| self.get(keys).and_then(number);
        let tokens = Tokens {
            input: count(&["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"])?,
            output: count(&[
                "gen_ai.usage.output_tokens",
                "gen_ai.usage.completion_tokens",
                "llm.token_count.completion",
            ])
            .unwrap_or(0),
            cache_read: count(&["gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"])
                .unwrap_or(0),
            cache_write: count(&[
                "gen_ai.usage.cache_write.input_tokens",
                "gen_ai.usage.cache_creation.input_tokens",
                "llm.token_count.prompt_details.cache_write",
            ])
            .unwrap_or(0),
        };
        Some(prices.usage(&[self.model().unwrap_or_default()], Some(tokens)))
    }

    fn model(&self) -> Option<&str> {
        self.get(&["gen_ai.response.model", "llm.response.model_name", "llm.model_name", "gen_ai.request.model"])?
            .as_str()
    }
}

/// The calls in the models' outputs, each once. Instrumentation often wraps one model call in several spans.
fn asked_calls(said: &[(&Span, Dialogue)]) -> Vec<(u64, ToolCall)> {
    let mut asked: Vec<(&Span, &ToolCall)> = Vec::new();
    for (span, dialogue) in said {
        let earlier = asked.len();
        for call in &dialogue.tool_calls {
            let is_repeat = |(other_span, other): &(&Span, &ToolCall)| {
                let overlaps = other_span.start < span.end && span.start < other_span.end;
                let ids_agree = other.id == call.id || other.id.is_empty() || call.id.is_empty();
                overlaps && ids_agree && are_twins(other, call)
            };
            if !asked[..earlier].iter().any(is_repeat) {
                asked.push((span, call));
            }
        }
    }
    asked.into_iter().map(|(span, call)| (span.end, call.clone())).collect()
}

/// The calls that have a span, and those that only a model's output holds, in order of time.
fn all_calls(spans: &[Span], said: &[(&Span, Dialogue)]) -> Vec<ToolCall> {
    let mut calls: Vec<(u64, ToolCall)> = spans.iter().filter_map(|span| Some((span.start, span.call()?))).collect();
    let mut asked = asked_calls(said);
    // A call and the span that ran it are one call. The model's request may still know its arguments better.
    let rules: [fn(&ToolCall, &ToolCall) -> bool; 3] = [
        |a, b| !a.id.is_empty() && a.id == b.id && a.is_to(&b.name),
        are_twins,
        |a, b| a.is_to(&b.name) && !a.arguments.is_object(),
    ];
    let mut unpaired: Vec<&mut ToolCall> = calls.iter_mut().map(|(_, call)| call).collect();
    for is_its in rules {
        unpaired.retain_mut(|call| {
            let Some(at) = asked.iter().position(|(_, other)| is_its(call, other)) else { return true };
            let (_, twin) = asked.remove(at);
            if call.arguments.as_object().is_none_or(Map::is_empty) && !twin.arguments.is_null() {
                call.arguments = twin.arguments;
            }
            false
        });
    }

    let given = spans.iter().filter(|span| span.is_model() && !asked.is_empty());
    let answered: Vec<ToolCall> = given.flat_map(|span| span.messages(Side::Input).tool_calls).collect();
    for (_, call) in &mut asked {
        match answered.iter().find(|other| !other.unanswered && other.id == call.id && are_twins(other, call)) {
            Some(other) => call.finish(other.result.clone(), other.error.is_some()),
            None => call.doubt_unless_answered(),
        }
    }
    calls.extend(asked);
    calls.sort_by_key(|(time, _)| *time);
    calls.into_iter().map(|(_, call)| call).collect()
}

/// One trace's spans as a transcript. None if it has no model call and no tool.
pub fn read(mut spans: Vec<Span>, prices: &Prices) -> Option<Transcript> {
    spans.sort_by(|a, b| (a.start, &a.id).cmp(&(b.start, &b.id)));
    spans.dedup_by(|a, b| a.id == b.id);
    let models: Vec<_> = spans.iter().filter(|span| span.is_model()).collect();
    let said: Vec<_> = models
        .iter()
        .map(|span| (*span, span.messages(Side::Output)))
        .filter(|(_, said)| !said.messages.is_empty())
        .collect();

    let calls = all_calls(&spans, &said);
    // With no tool span, only the models' outputs can show a call, and recording those is opt-in.
    let is_recorded = |span: &Span| said.iter().any(|(other, _)| other.start <= span.end && span.start <= other.end);
    let leaves_calls_out = spans.iter().all(|span| span.call().is_none())
        && models.iter().any(|span| !is_recorded(span) && span.may_have_called());
    if models.is_empty() && calls.is_empty() {
        return None;
    }

    // Instrumentation often wraps one model call in several spans that repeat its tokens, so only the innermost count.
    let parents: HashMap<_, _> = spans.iter().map(|span| (&span.id, &span.parent)).collect();
    let priced: Vec<_> = models.iter().filter_map(|span| Some((*span, span.usage(prices)?))).collect();
    let is_wrapper = |outer: &Span, tokens| {
        let ancestors = |span: &Span| {
            std::iter::successors(parents.get(&span.id), |id| parents.get(**id)).take(8).any(|id| **id == outer.id)
        };
        priced.iter().any(|(inner, usage)| usage.input_tokens == tokens && ancestors(inner))
    };
    let usage = Usage::total(
        priced.iter().filter(|(span, usage)| !is_wrapper(span, usage.input_tokens)).map(|(_, usage)| *usage),
    );

    let root = |key: &str| {
        spans
            .iter()
            .find(|span| !parents.contains_key(&span.parent))?
            .get(&[key])
            .map(|value| as_text(value).into_owned())
    };
    let input = models.iter().map(|span| span.messages(Side::Input)).find(|given| !given.messages.is_empty());
    let answers = said
        .iter()
        .map(|(span, said)| (&span.end, said.last_text(Role::Assistant)))
        .filter(|(_, text)| !text.is_empty());
    let mut metadata = Map::from_iter([("trace_id".to_owned(), spans[0].trace.as_str().into())]);
    for span in &spans {
        let named = ["gen_ai.conversation.id", "session.id", "user.id"]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), span.get(&[key])?.clone())));
        let own = span.get(&["metadata"]).and_then(|given| structured(given).as_object().cloned()).unwrap_or_default();
        for (key, value) in named.chain(own) {
            metadata.entry(key).or_insert(value);
        }
    }
    Some(Transcript {
        input: input.or_else(|| root("input.value").map(|text| Dialogue::of_user(&text))).unwrap_or_default(),
        output: answers
            .max_by_key(|(end, _)| **end)
            .map(|(_, text)| text.to_owned())
            .or_else(|| root("output.value"))
            .unwrap_or_default(),
        gap: leaves_calls_out.then_some(Gap::Unrecorded),
        tool_calls: Some(calls),
        seconds: spans.iter().map(|span| span.end).max().map(|end| end.saturating_sub(spans[0].start) as f64 / 1e9),
        model: models.iter().rev().find_map(|span| span.model()).map(Into::into),
        usage,
        metadata,
        ..Transcript::default()
    })
}
