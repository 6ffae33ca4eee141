//! What an agent did in one trial: the one shape that all grading reads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// Something said. An assistant's message also stands for the next `calls` tool calls of its transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: usize,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), calls: 0 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// Only for pairing a call with its result, so it is not stored.
    #[serde(skip)]
    pub id: String,
    pub name: String,
    /// Arguments that were not valid JSON stay as their text.
    pub arguments: Value,
    pub result: Value,
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

impl ToolCall {
    /// MCP clients put their server's name in front of a tool's, as in `mcp__shop__get_order`.
    pub fn is_to(&self, tool: &str) -> bool {
        self.name.strip_suffix(tool).is_some_and(|start| start.is_empty() || start.ends_with("__"))
    }

    pub fn new(id: &str, name: &str, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::Null => Map::new().into(),
            Value::String(text) if text.trim().is_empty() => Map::new().into(),
            other => structured(other).into_owned(),
        };
        Self { id: id.into(), name: name.into(), arguments, ..Self::default() }
    }

    /// Most wire formats have no error flag, so the usual ways of writing an error count as one.
    pub fn finish(&mut self, result: Value, is_error: bool) {
        let field =
            structured(&result).get("error").filter(|error| is_set(error)).map(|error| as_text(error).into_owned());
        let worded =
            result.as_str().is_some_and(|text| text.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("error:")));
        self.error = field.or_else(|| (is_error || worded).then(|| as_text(&result).into_owned()));
        self.result = result;
    }

    /// `name({"a":1})`
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.arguments)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn tokens(self) -> Option<u64> {
        Some(self.input_tokens?.saturating_add(self.output_tokens?))
    }

    /// A total with an unknown part is unknown: it must not pass a budget by being too low.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Self, b: Self| Self {
            input_tokens: a.input_tokens.zip(b.input_tokens).map(|(a, b)| a.saturating_add(b)),
            output_tokens: a.output_tokens.zip(b.output_tokens).map(|(a, b)| a.saturating_add(b)),
            cost_usd: a.cost_usd.zip(b.cost_usd).map(|(a, b)| a + b),
        };
        parts.into_iter().reduce(add).unwrap_or_default()
    }
}

/// A workspace file after a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    /// Before the agent ran, and after.
    pub existed: bool,
    pub exists: bool,
    pub changed: bool,
    /// None for a folder, or a file that is missing or too large.
    pub text: Option<String>,
}

/// A part of a transcript that a check reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Output,
    Messages,
    ToolCalls,
    Metadata,
    Files,
}

/// A stretch of messages and the tool calls that they stand for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialogue {
    pub messages: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
}

impl Dialogue {
    pub fn of_user(text: &str) -> Self {
        Self { messages: vec![Message::new(Role::User, text)], tool_calls: Vec::new() }
    }

    pub fn say(&mut self, role: Role, content: impl Into<String>, calls: Vec<ToolCall>) {
        self.messages.push(Message { role, content: content.into(), calls: calls.len() });
        self.tool_calls.extend(calls);
    }

    /// Gives a result to the call that waits for it. Some servers repeat or omit ids, so the
    /// earliest waiting call of the latest message wins.
    pub fn answer(&mut self, id: &str, result: Value, is_error: bool) {
        let latest = self.messages.iter().rev().map(|message| message.calls).find(|&calls| calls > 0).unwrap_or(0);
        let count = self.tool_calls.len();
        let waits = |index: &usize| self.tool_calls[*index].result.is_null() && self.tool_calls[*index].error.is_none();
        let same_id = |index: &usize| self.tool_calls[*index].id == id && waits(index);
        let unnamed = |index: &usize| (id.is_empty() || self.tool_calls[*index].id.is_empty()) && waits(index);
        let recent = count - latest..count;
        let found = recent
            .clone()
            .find(same_id)
            .or_else(|| (0..count).rev().find(same_id))
            .or_else(|| recent.clone().find(unnamed));
        if let Some(index) = found {
            self.tool_calls[index].finish(result, is_error);
        }
    }

    pub fn append(&mut self, other: Self) {
        self.messages.extend(other.messages);
        self.tool_calls.extend(other.tool_calls);
    }

    /// Keeps the first `messages` and returns the rest.
    pub fn split_off(&mut self, messages: usize) -> Self {
        let rest = self.messages.split_off(messages.min(self.messages.len()));
        let calls: usize = self.messages.iter().map(|message| message.calls).sum();
        Self { messages: rest, tool_calls: self.tool_calls.split_off(calls.min(self.tool_calls.len())) }
    }

    /// The last thing that `role` said, or nothing.
    pub fn last_text(&self, role: Role) -> &str {
        self.messages
            .iter()
            .rev()
            .find(|message| message.role == role && !message.content.is_empty())
            .map_or("", |message| &message.content)
    }

    pub fn timeline(&self) -> Vec<Entry<'_>> {
        timeline(&self.messages, &self.tool_calls)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    /// What the agent was given.
    pub input: Dialogue,
    /// What followed, where more is known than `output`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    pub output: String,
    /// None when the agent did not say, which is not the same as none made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<Vec<ToolCall>>,
    /// The calls are only those that reached a mock, so they say nothing of any other tool.
    #[serde(skip_serializing_if = "is_default")]
    pub mocks_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The agent's own time, without waits for a provider's rate limit. None for a replay that recorded none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// The argument schemas of the tools that were called, as the agent offered them to its model.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tool_schemas: BTreeMap<String, Value>,
    /// The workspace files that checks name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, FileState>,
    /// What changed in the workspace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// In a conversation, what each turn added.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<TurnEnd>,
    /// The parts that were redacted or cut before being stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnEnd {
    /// How many messages the transcript had when the turn ended.
    pub messages: usize,
    pub usage: Usage,
    pub seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    Said(Role, &'a str),
    /// A tool call and its step, counted from 1.
    Called(usize, &'a ToolCall),
}

fn timeline<'a>(messages: &'a [Message], calls: &'a [ToolCall]) -> Vec<Entry<'a>> {
    let mut calls = calls.iter().enumerate().map(|(index, call)| Entry::Called(index + 1, call));
    let mut entries = Vec::new();
    for message in messages {
        entries.extend((!message.content.is_empty()).then_some(Entry::Said(message.role, &message.content)));
        entries.extend(calls.by_ref().take(message.calls));
    }
    entries.extend(calls);
    entries
}

impl Transcript {
    pub fn of_output(output: impl Into<String>) -> Self {
        Self { output: output.into(), ..Self::default() }
    }

    /// What an agent would leave that gave this answer and did nothing else.
    pub fn idle(output: &str) -> Self {
        let usage = Usage { input_tokens: Some(0), output_tokens: Some(0), cost_usd: Some(0.0) };
        Self { tool_calls: Some(Vec::new()), usage, seconds: Some(0.0), ..Self::of_output(output) }
    }

    pub fn of_dialogue(dialogue: Dialogue) -> Self {
        let output = dialogue.last_text(Role::Assistant).to_owned();
        Self { output, messages: dialogue.messages, tool_calls: Some(dialogue.tool_calls), ..Self::default() }
    }

    pub fn calls(&self) -> &[ToolCall] {
        self.tool_calls.as_deref().unwrap_or_default()
    }

    /// Puts better knowledge of the calls in place of what the messages implied.
    pub fn set_calls(&mut self, calls: Vec<ToolCall>) {
        if calls.len() != self.calls().len() {
            // There is no telling where they belong, except before the answer.
            self.messages.retain(|message| !message.content.is_empty());
            self.messages.iter_mut().for_each(|message| message.calls = 0);
            let answer = self.messages.iter().rposition(|message| message.role == Role::Assistant);
            self.messages.splice(
                answer.map_or(0..0, |at| at..at),
                answer.map(|_| Message { calls: calls.len(), ..Message::new(Role::Assistant, "") }),
            );
        }
        self.tool_calls = Some(calls);
    }

    /// A step is a tool call, or the answer at the end.
    pub fn steps(&self) -> Option<usize> {
        self.tool_calls.as_ref().map(|calls| calls.len() + self.turns.len().max(1))
    }

    /// What followed the input, with every call and the output placed in a message.
    pub fn dialogue(&self) -> Dialogue {
        let mut dialogue = Dialogue { messages: self.messages.clone(), tool_calls: self.calls().to_vec() };
        let placed: usize = self.messages.iter().map(|message| message.calls).sum();
        if let calls @ 1.. = self.calls().len().saturating_sub(placed) {
            dialogue.messages.push(Message { calls, ..Message::new(Role::Assistant, "") });
        }
        if dialogue.last_text(Role::Assistant) != self.output || dialogue.messages.is_empty() {
            dialogue.say(Role::Assistant, self.output.clone(), Vec::new());
        }
        dialogue
    }

    /// What followed the input, in order, ending with the output.
    pub fn timeline(&self) -> Vec<Entry<'_>> {
        let mut entries = timeline(&self.messages, self.calls());
        let last = entries
            .iter()
            .rev()
            .find_map(|entry| if let Entry::Said(Role::Assistant, text) = entry { Some(*text) } else { None });
        if last != Some(&self.output) {
            entries.push(Entry::Said(Role::Assistant, &self.output));
        }
        entries
    }

    /// One turn of a conversation, as a transcript of its own.
    pub fn turn(&self, index: usize) -> Option<Self> {
        let end = self.turns.get(index)?;
        let mut before = self.dialogue();
        before.split_off(end.messages);
        // The turn starts after its user message.
        let own = before.split_off(index.checked_sub(1).map_or(0, |previous| self.turns[previous].messages + 1));
        let mut turn =
            Self { input: self.input.clone(), usage: end.usage, seconds: end.seconds, ..Self::of_dialogue(own) };
        turn.input.append(before);
        turn.tool_calls = turn.tool_calls.filter(|_| self.tool_calls.is_some());
        (turn.metadata, turn.tool_schemas, turn.mocks_only) =
            (self.metadata.clone(), self.tool_schemas.clone(), self.mocks_only);
        Some(turn)
    }
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whether an `error` field really reports one.
pub fn is_set(error: &Value) -> bool {
    !(error.is_null() || error == false || error == "")
}

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// Wire formats carry objects and lists as JSON inside a string. This takes them out.
pub fn structured(value: &Value) -> Cow<'_, Value> {
    let inner = value
        .as_str()
        .filter(|text| text.trim_start().starts_with(['{', '[']))
        .and_then(|text| serde_json::from_str(text).ok());
    inner.map_or(Cow::Borrowed(value), Cow::Owned)
}
