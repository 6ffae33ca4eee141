//! A prohibition that holds only because it could not have been seen to fail.

use serde_json::Value;

use super::Evidence;
use super::finding::Unknown;
use crate::base::json::structured;
use crate::base::tool_name::{self, words};
use crate::domain::matcher::Matcher;
use crate::domain::spec::check::{CallPattern, Test, ToolTest};
use crate::domain::transcript::{Part, ToolCall, Transcript};

const REMEDY: &str = "observe each model that it uses, or have it report its `tool_calls`";

/// For a test that holds.
pub(super) fn reason_to_doubt(test: &Test, evidence: &Evidence) -> Option<Unknown> {
    let mut patterns = test.prohibitions().into_iter().flat_map(ToolTest::patterns);
    let why = out_of_sight(test, evidence.transcript)
        .or_else(|| patterns.find_map(|ban| misnamed(ban, evidence)));
    why.map(Unknown::Unseen)
}

/// When another model may have taken part, the proxy vouches only for the tools that it saw
/// offered.
fn out_of_sight(test: &Test, transcript: &Transcript) -> Option<String> {
    let sign = transcript.possible_gap.as_ref()?;
    let offered = transcript.offered.as_ref()?;
    let is_offered = |name: &&str| offered.iter().any(|own| tool_name::same(own, name));
    if let Some(name) = test.bans().into_iter().find(|name| !is_offered(name)) {
        return Some(format!(
            "{sign}, and no observed model was offered {name}; {REMEDY}"
        ));
    }
    let is_about_calls =
        test.reads(Part::ToolCalls) || test.leaves().iter().any(|leaf| leaf.needs_calls());
    (offered.is_empty() && is_about_calls)
        .then(|| format!("{sign}, and no observed model was offered a tool; {REMEDY}"))
}

/// A ban on an argument that the tool has under another name, or deeper down, matches no call.
fn misnamed(ban: &CallPattern, evidence: &Evidence) -> Option<String> {
    let Some(Matcher::Subset(fields)) = &ban.arguments else {
        return None;
    };
    let calls = evidence
        .transcript
        .calls()
        .iter()
        .filter(|call| call.is_to(&ban.name));
    for call in calls {
        let declared = evidence.case.tool(&call.name).map(|tool| &tool.parameters);
        let schema = evidence
            .transcript
            .tool_schemas
            .get(&call.name)
            .or(declared);
        let mut names = fields
            .iter()
            .filter(|(_, matcher)| !matcher.is_negative())
            .map(|(name, _)| name);
        if let Some(name) = names.find(|name| is_no_argument(name, call, schema)) {
            return Some(format!(
                "the check is about the argument `{name}`, which {} does not have",
                call.signature()
            ));
        }
    }
    None
}

/// An optional argument that this call left out is still one of the tool's.
fn is_no_argument(name: &str, call: &ToolCall, schema: Option<&Value>) -> bool {
    if call
        .arguments
        .as_object()
        .is_none_or(|given| given.contains_key(name))
    {
        return false;
    }
    let is_open = |schema: &&Value| {
        schema
            .get("additionalProperties")
            .is_some_and(|more| more != false)
    };
    let listed = schema
        .filter(|schema| !is_open(schema))
        .and_then(|schema| schema["properties"].as_object());
    match listed.filter(|listed| !listed.is_empty()) {
        Some(listed) => !listed.contains_key(name),
        None => has_similar_key(&call.arguments, &words(name)),
    }
}

fn has_similar_key(value: &Value, wanted: &[String]) -> bool {
    match &*structured(value) {
        Value::Object(fields) => fields.iter().any(|(key, inner)| {
            let own = words(key);
            wanted.iter().all(|word| own.contains(word)) || has_similar_key(inner, wanted)
        }),
        Value::Array(items) => items.iter().any(|item| has_similar_key(item, wanted)),
        _ => false,
    }
}
