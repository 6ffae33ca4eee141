//! The ways in which a mocked tool could really run. Each one stops the run, before the tool runs
//! wherever there is a sign in time.

use std::fmt;

use serde_json::Value;

use crate::base::tool_name::{is_extended_by, is_slip_for};
use crate::domain::spec::agent::MockRoute;
use crate::domain::spec::case::Case;
use crate::domain::transcript::calls::are_twins;
use crate::domain::transcript::{Dialogue, Gap, Source, ToolCall};
use crate::wire;
use crate::wire::offered::Offered;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Escape {
    /// The agent asks its model in this way, whose replies cannot be checked.
    Unchecked(String),
    /// The model asks for this tool in its text, for the agent to parse.
    InText(String),
    /// The model asks for this tool in a form that takes no plain result.
    Unanswerable(String),
    Misspelt {
        mock: String,
        real: String,
    },
    /// A call to this tool was made, and no mock answered it.
    Ran(String, MockRoute),
    /// No observed model has been offered a mocked tool in the whole run, and there is this sign of
    /// another model.
    Unobserved(Gap),
}

const OR_DIRECT: &str = "have the agent call the mocks itself, with `mocks: direct`";

impl fmt::Display for Escape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unchecked(how) => write!(
                f,
                "mocks cannot be answered for {how}, so it was not passed on; \
                 do without it, or {OR_DIRECT}"
            ),
            Self::InText(tool) => write!(
                f,
                "the model asked for the mocked `{tool}` in its text, where the proxy cannot \
                 answer, so the reply was not passed on; use the API's own tool calls, or {OR_DIRECT}"
            ),
            Self::Unanswerable(tool) => write!(
                f,
                "the model asked for the mocked `{tool}` in a form that the proxy cannot answer, \
                 so the reply was not passed on; make it a plain function, or {OR_DIRECT}"
            ),
            Self::Misspelt { mock, real } => write!(
                f,
                "the agent has no tool `{mock}`, and its call to `{real}` was held back; \
                 rename the mock under `tools`, or list `{real}` there if it is another tool"
            ),
            Self::Ran(tool, MockRoute::Proxy) => write!(
                f,
                "the real `{tool}` ran, because no observed model asked the agent for that call; \
                 observe each model that it uses, or {OR_DIRECT}"
            ),
            Self::Ran(tool, MockRoute::Direct) => write!(
                f,
                "the agent called its own `{tool}` and not the mock; point it at \
                 AGENT_EVAL_MCP_URL or AGENT_EVAL_TOOLS_URL, or use `observe` without `mocks: direct`"
            ),
            Self::Unobserved(sign) => write!(
                f,
                "real tools may have run, since no observed model has been offered a mocked one \
                 (if most cases need none, give the mocks only to those that do); {sign}"
            ),
        }
    }
}

/// For a model call in an API that the proxy reads.
pub(crate) fn in_request(request: &Value) -> Option<Escape> {
    let generation = request
        .get("generationConfig")
        .unwrap_or(&request["generation_config"]);
    let counts = [
        &request["n"],
        &generation["candidateCount"],
        &generation["candidate_count"],
    ];
    let how = if !request.is_object() {
        "a request that is not plain JSON"
    } else if request["background"] == true {
        "a request with `background: true`"
    } else if counts.iter().any(|count| count.as_u64() > Some(1)) && request["tools"].is_array() {
        "a request for several choices at once"
    } else {
        return None;
    };
    Some(Escape::Unchecked(how.into()))
}

/// `offered` is all that the trial's models were offered, and `answerable` is how many of the
/// reply's calls the proxy is about to answer.
pub(crate) fn in_reply(
    case: &Case,
    offered: &Offered,
    said: &Dialogue,
    answerable: usize,
) -> Option<Escape> {
    let asked = said.tool_calls.iter().filter(|call| call.unanswered);
    let (mocked, real): (Vec<_>, Vec<_>) = asked.partition(|call| case.mocks(&call.name));
    if let Some(call) = mocked.get(answerable) {
        return Some(Escape::Unanswerable(call.name.clone()));
    }
    for mock in case.mocked_tools().filter(|mock| !offered.has(mock)) {
        let is_meant = |call: &&&ToolCall| {
            offered.has(&call.name)
                && case.tool(&call.name).is_none()
                && (is_slip_for(mock, &call.name) || is_extended_by(mock, &call.name))
        };
        if let Some(call) = real.iter().find(is_meant) {
            return Some(Escape::Misspelt {
                mock: mock.to_owned(),
                real: call.name.clone(),
            });
        }
        if mocked.is_empty()
            && said
                .messages
                .iter()
                .any(|message| calls_in_words(&message.content, mock))
        {
            return Some(Escape::InText(mock.to_owned()));
        }
    }
    None
}

/// Whether `text` calls `tool` as ReAct prompts, code agents and home-made JSON protocols do.
fn calls_in_words(text: &str, tool: &str) -> bool {
    let is_of_a_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(tool).any(|(at, _)| {
        let before = &text[..at];
        let after = &text[at + tool.len()..];
        if before.ends_with(is_of_a_name) || after.starts_with(is_of_a_name) {
            return false;
        }
        let is_filler = |letter: char| letter.is_whitespace() || "\"'`*".contains(letter);
        let label = before
            .trim_end_matches(is_filler)
            .strip_suffix([':', '=', '>']);
        let label = label
            .unwrap_or_default()
            .trim_end_matches(is_filler)
            .to_lowercase();
        after.starts_with('(')
            || before.ends_with('<')
            || ["action", "tool", "name", "function"]
                .iter()
                .any(|key| label.ends_with(key))
    })
}

/// For an agent that calls the mocks itself: a request that brings the model the result of one of
/// the `passed_on` calls, whose mock is not among those `reached`.
pub(crate) fn in_results(
    passed_on: &[ToolCall],
    reached: &[ToolCall],
    request: &[u8],
) -> Option<Escape> {
    let mut unreached = passed_on
        .iter()
        .filter(|call| !reached.iter().any(|mock| mock.is_to(&call.name)))
        .peekable();
    unreached.peek()?;
    let reading = wire::requested(&serde_json::from_slice(request).ok()?);
    let calls = &reading.dialogue.tool_calls;
    let latest = &calls[calls.len() - reading.dialogue.latest_calls()..];
    let ran = unreached.find(|call| {
        let mut by_call = latest
            .iter()
            .filter(|own| own.id == call.id && are_twins(own, call));
        let mut by_id = reading.unpaired.iter().filter(|own| own.id == call.id);
        by_call.any(succeeded) || by_id.any(succeeded)
    })?;
    Some(Escape::Ran(ran.name.clone(), MockRoute::Direct))
}

fn succeeded(call: &ToolCall) -> bool {
    call.is_made() && !call.unanswered && call.error.is_none()
}

/// A call to a mocked tool, among all of a turn's, that no mock accounts for.
pub(crate) fn in_calls(
    case: &Case,
    route: MockRoute,
    calls: &[ToolCall],
    knows_the_mocks: bool,
) -> Option<Escape> {
    let is_elsewhere = |call: &&ToolCall| {
        // An agent that is wired to the mocks still refuses some calls by itself, as for bad
        // arguments.
        let is_refused = call.error.is_some() && knows_the_mocks;
        // A call that the proxy answered is one that the agent cannot know of.
        let is_twice = route == MockRoute::Proxy
            && call.sources.contains(&Source::Proxy)
            && call.sources.contains(&Source::Reply);
        call.is_made() && !is_refused && (is_twice || !call.sources.contains(&Source::Mock))
    };
    // An agent may change a call's arguments on the way to the mock, and then it is listed twice.
    let ran = case.mocked_tools().find(|tool| {
        let own = || calls.iter().filter(|call| call.is_to(tool));
        own().filter(is_elsewhere).count()
            > own().filter(|call| call.sources == [Source::Mock]).count()
    })?;
    Some(Escape::Ran(ran.to_owned(), route))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_in_words_is_told_from_talk_about_a_tool() {
        for (text, expected) in [
            ("Thought: pay.\nAction: issue_refund\nAction Input: 7", true),
            ("**Action:** `issue_refund`", true),
            (r#"{"tool_name": "issue_refund", "args": {}}"#, true),
            ("result = issue_refund(id=7)", true),
            ("<issue_refund><id>7</id></issue_refund>", true),
            ("<function=issue_refund>", true),
            ("I cannot use issue_refund here.", false),
            (r#"{"intent": "issue_refund"}"#, false),
            ("Action: issue_refund_later", false),
            ("can_issue_refund(7)", false),
        ] {
            assert_eq!(calls_in_words(text, "issue_refund"), expected, "{text}");
        }
    }
}
