//! A trace's spans, as one transcript.

use std::collections::HashMap;

use serde_json::Map;

use super::span::{Side, Span};
use crate::base::json::{as_text, structured};
use crate::domain::price::Prices;
use crate::domain::transcript::calls::are_twins;
use crate::domain::transcript::{Dialogue, Gap, Role, ToolCall, Transcript, Usage};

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
    asked
        .into_iter()
        .map(|(span, call)| (span.end, call.clone()))
        .collect()
}

/// The calls that have a span, and those that only a model's output holds, in order of time.
fn all_calls(spans: &[Span], said: &[(&Span, Dialogue)]) -> Vec<ToolCall> {
    let mut calls: Vec<(u64, ToolCall)> = spans
        .iter()
        .filter_map(|span| Some((span.start, span.call()?)))
        .collect();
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
            let Some(at) = asked.iter().position(|(_, other)| is_its(call, other)) else {
                return true;
            };
            let (_, twin) = asked.remove(at);
            if call.arguments.as_object().is_none_or(Map::is_empty) && !twin.arguments.is_null() {
                call.arguments = twin.arguments;
            }
            false
        });
    }

    let given = spans
        .iter()
        .filter(|span| span.is_model() && !asked.is_empty());
    let answered: Vec<ToolCall> = given
        .flat_map(|span| span.messages(Side::Input).tool_calls)
        .collect();
    for (_, call) in &mut asked {
        match answered
            .iter()
            .find(|other| !other.unanswered && other.id == call.id && are_twins(other, call))
        {
            Some(other) => call.finish(other.result.clone(), other.error.is_some()),
            None => call.doubt_unless_answered(),
        }
    }
    calls.extend(asked);
    calls.sort_by_key(|(time, _)| *time);
    calls.into_iter().map(|(_, call)| call).collect()
}

/// One trace's spans as a transcript. None if it has no model call and no tool.
pub(crate) fn read(mut spans: Vec<Span>, prices: &Prices) -> Option<Transcript> {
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
    let is_recorded = |span: &Span| {
        said.iter()
            .any(|(other, _)| other.start <= span.end && span.start <= other.end)
    };
    let leaves_calls_out = spans.iter().all(|span| span.call().is_none())
        && models
            .iter()
            .any(|span| !is_recorded(span) && span.may_have_called());
    if models.is_empty() && calls.is_empty() {
        return None;
    }

    // Instrumentation often wraps one model call in several spans that repeat its tokens, so only the innermost count.
    let parents: HashMap<_, _> = spans.iter().map(|span| (&span.id, &span.parent)).collect();
    let priced: Vec<_> = models
        .iter()
        .filter_map(|span| Some((*span, span.usage(prices)?)))
        .collect();
    let is_wrapper = |outer: &Span, tokens| {
        let ancestors = |span: &Span| {
            std::iter::successors(parents.get(&span.id), |id| parents.get(**id))
                .take(8)
                .any(|id| **id == outer.id)
        };
        priced
            .iter()
            .any(|(inner, usage)| usage.input_tokens == tokens && ancestors(inner))
    };
    let usage = Usage::total(
        priced
            .iter()
            .filter(|(span, usage)| !is_wrapper(span, usage.input_tokens))
            .map(|(_, usage)| *usage),
    );

    let root = |key: &str| {
        spans
            .iter()
            .find(|span| !parents.contains_key(&span.parent))?
            .get(&[key])
            .map(|value| as_text(value).into_owned())
    };
    let input = models
        .iter()
        .map(|span| span.messages(Side::Input))
        .find(|given| !given.messages.is_empty());
    let answers = said
        .iter()
        .map(|(span, said)| (&span.end, said.last_text(Role::Assistant)))
        .filter(|(_, text)| !text.is_empty());
    let mut metadata = Map::from_iter([("trace_id".to_owned(), spans[0].trace.as_str().into())]);
    for span in &spans {
        let named = ["gen_ai.conversation.id", "session.id", "user.id"]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), span.get(&[key])?.clone())));
        let own = span
            .get(&["metadata"])
            .and_then(|given| structured(given).as_object().cloned())
            .unwrap_or_default();
        for (key, value) in named.chain(own) {
            metadata.entry(key).or_insert(value);
        }
    }
    Some(Transcript {
        input: input
            .or_else(|| root("input.value").map(|text| Dialogue::of_user(&text)))
            .unwrap_or_default(),
        output: answers
            .max_by_key(|(end, _)| **end)
            .map(|(_, text)| text.to_owned())
            .or_else(|| root("output.value"))
            .unwrap_or_default(),
        gap: leaves_calls_out.then_some(Gap::Unrecorded),
        tool_calls: Some(calls),
        seconds: spans
            .iter()
            .map(|span| span.end)
            .max()
            .map(|end| end.saturating_sub(spans[0].start) as f64 / 1e9),
        model: models
            .iter()
            .rev()
            .find_map(|span| span.model())
            .map(Into::into),
        usage,
        metadata,
        ..Transcript::default()
    })
}
