//! One OpenTelemetry span, with GenAI or OpenInference attributes, from OTLP JSON, Jaeger JSON or a plain map.

use crate::base::json::{as_text, items, structured, word};
use crate::domain::price::{Prices, Tokens};
use crate::domain::transcript::{Dialogue, ToolCall, Usage};
use crate::wire::dialogue;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// The keys under which envelopes hold spans, or further envelopes.
const ENVELOPES: [&str; 6] = [
    "resourceSpans",
    "batches",
    "scopeSpans",
    "instrumentationLibrarySpans",
    "spans",
    "data",
];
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

pub(crate) struct Span {
    pub trace: String,
    pub id: String,
    pub parent: String,
    name: String,
    /// In nanoseconds.
    pub start: u64,
    pub end: u64,
    error: Option<String>,
    attributes: Map<String, Value>,
}

fn id_of(span: &Value) -> &str {
    Some(word(span, &["spanId", "spanID", "span_id"]))
        .filter(|id| !id.is_empty())
        .unwrap_or_else(|| word(&span["context"], &["span_id"]))
}

pub(crate) fn recognises(value: &Value) -> bool {
    !id_of(value).is_empty()
        || ENVELOPES
            .iter()
            .any(|key| items(&value[key]).iter().any(recognises))
}

/// OTLP wraps each value in an object that names its type, and may write a number as a string.
fn unwrap(value: &Value) -> Value {
    match value
        .as_object()
        .and_then(|typed| typed.iter().next())
        .map(|(kind, inner)| (kind.as_str(), inner))
    {
        Some(("arrayValue", list)) => items(&list["values"]).iter().map(unwrap).collect(),
        Some(("kvlistValue", pairs)) => items(&pairs["values"])
            .iter()
            .map(|pair| (word(pair, &["key"]), unwrap(&pair["value"])))
            .collect(),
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
pub(crate) fn collect(value: &Value, spans: &mut Vec<Span>) {
    if id_of(value).is_empty() {
        return ENVELOPES
            .iter()
            .flat_map(|key| items(&value[key]))
            .chain(items(value))
            .for_each(|inner| collect(inner, spans));
    }
    let listed = value.get("attributes").unwrap_or(&value["tags"]);
    let mut attributes: Map<_, _> = listed.as_object().cloned().unwrap_or_default();
    attributes.extend(
        items(listed)
            .iter()
            .map(|pair| (word(pair, &["key"]).to_owned(), unwrap(&pair["value"]))),
    );
    let status = &value["status"];
    let failed = status["code"] == 2
        || word(status, &["code", "status_code"]).ends_with("ERROR")
        || attributes.get("error").is_some_and(|flag| flag == true);
    attributes.retain(|key, _| {
        KEPT.iter().any(|start| key.starts_with(start)) && !key.starts_with("llm.tools")
    });
    // Jaeger counts in microseconds.
    let micros = |key: &str| {
        value[key]
            .as_u64()
            .map(|micros| micros.saturating_mul(1000))
    };
    let start = nanoseconds(value, ["startTimeUnixNano", "start_time"])
        .or(micros("startTime"))
        .unwrap_or(0);
    spans.push(Span {
        trace: [
            word(value, &["traceId", "traceID", "trace_id"]),
            word(&value["context"], &["trace_id"]),
        ]
        .concat(),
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
pub(crate) enum Side {
    Input,
    Output,
}

impl Span {
    pub(crate) fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().find_map(|key| self.attributes.get(*key))
    }

    fn kind(&self) -> &str {
        self.get(&["gen_ai.operation.name", "openinference.span.kind"])
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub(crate) fn is_model(&self) -> bool {
        matches!(
            self.kind(),
            "chat" | "generate_content" | "text_completion" | "LLM"
        ) || (self.kind().is_empty() && self.get(&["gen_ai.request.model"]).is_some())
    }

    pub(crate) fn call(&self) -> Option<ToolCall> {
        let name = self
            .get(&["gen_ai.tool.name", "tool.name", "ai.toolCall.name"])
            .and_then(Value::as_str)
            .unwrap_or(self.name.trim_start_matches("execute_tool "));
        // Google's ADK adds one span that stands for several parallel calls, which have their own.
        let names_a_tool = self.kind().is_empty()
            && self
                .get(&["gen_ai.tool.name", "tool.name", "ai.toolCall.name"])
                .is_some();
        if !(matches!(self.kind(), "execute_tool" | "TOOL") || names_a_tool)
            || name == "(merged tools)"
        {
            return None;
        }
        let id = self
            .get(&["gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"])
            .map(as_text)
            .unwrap_or_default();
        let arguments = self.get(&[
            "gen_ai.tool.call.arguments",
            "input.value",
            "gcp.vertex.agent.tool_call_args",
            "ai.toolCall.args",
            "ai.toolCall.input",
        ]);
        let mut call = arguments.map_or_else(
            || ToolCall::named(&id, name),
            |arguments| ToolCall::new(&id, name, arguments),
        );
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
                    .fold(rest, |rest, wrapper| {
                        rest.strip_prefix(wrapper).unwrap_or(rest)
                    });
                groups
                    .entry(index)
                    .or_default()
                    .insert(plain.to_owned(), value.clone());
            }
        }
        groups.into_values().collect()
    }

    pub(crate) fn messages(&self, side: Side) -> Dialogue {
        let [whole, openinference, older, adk] = match side {
            Side::Input => [
                "gen_ai.input.messages",
                "llm.input_messages.",
                "gen_ai.prompt.",
                "gcp.vertex.agent.llm_request",
            ],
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
        if let Some(body) = self
            .get(&[adk])
            .filter(|_| messages.is_empty())
            .map(structured)
        {
            messages.extend(
                items(&body["contents"])
                    .iter()
                    .chain(body.get("content"))
                    .cloned(),
            );
        }
        if matches!(side, Side::Output)
            && messages.is_empty()
            && self
                .get(&["ai.response.text", "ai.response.toolCalls"])
                .is_some()
        {
            let calls = self.get(&["ai.response.toolCalls"]).map(structured);
            messages
                .push(json!({"role": "assistant", "content": self.get(&["ai.response.text"]), "tool_calls": calls}));
        }
        // A model's own message may leave its role out.
        for message in messages
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .filter(|_| matches!(side, Side::Output))
        {
            message.entry("role").or_insert("assistant".into());
        }
        dialogue::read(&messages)
    }

    /// Whether a model call whose output was not recorded may have asked for a tool.
    pub(crate) fn may_have_called(&self) -> bool {
        let reason = self.get(&[
            "gen_ai.response.finish_reasons",
            "llm.finish_reason",
            "ai.response.finishReason",
        ]);
        reason.is_none_or(|reason| {
            ["tool", "function"]
                .iter()
                .any(|sign| as_text(reason).to_lowercase().contains(sign))
        })
    }

    pub(crate) fn usage(&self, prices: &Prices) -> Option<Usage> {
        let count = |keys: &[&str]| self.get(keys).and_then(number);
        let tokens = Tokens {
            input: count(&[
                "gen_ai.usage.input_tokens",
                "gen_ai.usage.prompt_tokens",
                "llm.token_count.prompt",
            ])?,
            output: count(&[
                "gen_ai.usage.output_tokens",
                "gen_ai.usage.completion_tokens",
                "llm.token_count.completion",
            ])
            .unwrap_or(0),
            cache_read: count(&[
                "gen_ai.usage.cache_read.input_tokens",
                "llm.token_count.prompt_details.cache_read",
            ])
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

    pub(crate) fn model(&self) -> Option<&str> {
        self.get(&[
            "gen_ai.response.model",
            "llm.response.model_name",
            "llm.model_name",
            "gen_ai.request.model",
        ])?
        .as_str()
    }
}
