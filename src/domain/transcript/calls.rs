//! Two accounts of a trial's tool calls, as one in which every call stands once.

use serde_json::Value;

use super::{Source, ToolCall};
use crate::domain::matcher::{Likeness, likeness};

/// Whether `part` says nothing that `whole` does not. Frameworks fill in defaults and drop nulls
/// between the model and the tool, so one account of a call often has fewer arguments than another.
fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Null, _) => true,
        (Value::Object(part), Value::Object(whole)) => part
            .iter()
            .all(|(key, value)| is_within(value, whole.get(key).unwrap_or(&Value::Null))),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len()
                && part
                    .iter()
                    .zip(whole)
                    .all(|(part, whole)| is_within(part, whole))
        }
        _ => likeness(part, whole) == Likeness::Same || likeness(whole, part) == Likeness::Same,
    }
}

fn are_identical(a: &ToolCall, b: &ToolCall) -> bool {
    a.is_to(&b.name)
        && is_within(&a.arguments, &b.arguments)
        && is_within(&b.arguments, &a.arguments)
}

/// Whether these could be two accounts of one call. Calls whose arguments disagree are two calls.
pub(crate) fn are_twins(a: &ToolCall, b: &ToolCall) -> bool {
    a.is_to(&b.name)
        && (is_within(&a.arguments, &b.arguments) || is_within(&b.arguments, &a.arguments))
}

/// Adds what another account knows of the same call.
fn absorb(call: &mut ToolCall, other: ToolCall) {
    if call.arguments.is_null() || !is_within(&other.arguments, &call.arguments) {
        call.arguments = other.arguments;
    }
    let is_from_mock = other.sources.contains(&Source::Mock);
    if is_from_mock {
        // Scripts are written for the suite's own name of a tool.
        call.name = other.name;
    }
    if !other.unanswered && (call.unanswered || is_from_mock) {
        call.result = other.result;
        call.progress = other.progress;
        call.unanswered = false;
    } else if call.unanswered
        && other.progress == super::Progress::Made
        && call.sources != other.sources
    {
        call.progress = other.progress;
    }
    call.error = call.error.take().or(other.error);
    call.with_previous |= other.with_previous;
    call.seconds = other.seconds.or(call.seconds);
    let new_sources: Vec<Source> = other
        .sources
        .into_iter()
        .filter(|source| !call.sources.contains(source))
        .collect();
    call.sources.extend(new_sources);
}

/// For each of `others`, the place in `known` of the same call. Identical calls are paired first,
/// so that one with few arguments does not take the twin of one with many.
fn pair(known: &[ToolCall], others: &[ToolCall]) -> Vec<Option<usize>> {
    let mut twins = vec![None; others.len()];
    let mut free: std::collections::BTreeSet<usize> = (0..known.len()).collect();
    for fits in [are_identical, are_twins] {
        for (other, twin) in others
            .iter()
            .zip(&mut twins)
            .filter(|(_, twin)| twin.is_none())
        {
            *twin = free.iter().copied().find(|&at| fits(&known[at], other));
            twin.inspect(|at| {
                free.remove(at);
            });
        }
    }
    twins
}

/// Every call of both accounts, in the order of `known`. A call that only `others` has goes before
/// the next call that both have, or at the end.
pub(crate) fn union(mut known: Vec<ToolCall>, others: Vec<ToolCall>) -> Vec<ToolCall> {
    if known.is_empty() {
        return others;
    }
    let twins = pair(&known, &others);
    let mut before = vec![Vec::new(); known.len()];
    let mut unplaced = Vec::new();
    for (other, twin) in others.into_iter().zip(twins) {
        match twin {
            Some(at) => {
                before[at] = std::mem::take(&mut unplaced);
                absorb(&mut known[at], other);
            }
            None => unplaced.push(other),
        }
    }
    let placed = before
        .into_iter()
        .zip(known)
        .flat_map(|(before, call)| before.into_iter().chain([call]));
    placed.chain(unplaced).collect()
}
