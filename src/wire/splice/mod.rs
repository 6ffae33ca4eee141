//! Takes the calls to mocked tools out of a model's reply, and puts them and their results into
//! later requests. The agent's conversation then lacks those calls, and the model's has them.

mod anthropic;
mod chat;
mod gemini;
mod place;
mod responses;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::place::{Mark, Place};
use super::offered::Offered;
use super::{Reply, Wire, parts};
use crate::base::json::{items, word};
use crate::domain::transcript::ToolCall;

/// Says from a tool's name whether it is mocked.
pub(crate) type IsMocked<'a> = &'a dyn Fn(&str) -> bool;

/// How one API writes calls and results. A piece is the JSON of one call or one result.
pub(crate) trait Splice {
    /// The key of the conversation in a request.
    fn history_key(&self) -> &'static str;
    /// The calls in a reply's items that an agent is to run and answer with a plain result.
    fn call_pieces(&self, items: &[Value]) -> Vec<Value>;
    /// The result of `call`, which was read from `piece`.
    fn result_piece(&self, piece: &Value, call: &ToolCall) -> Value;
    /// A reply's items, as `request` can have them sent back.
    fn echo(&self, _request: &Value, items: Vec<Value>) -> Vec<Value> {
        items
    }
    /// The results of one reply's calls, as items of the conversation.
    fn result_items(&self, results: Vec<Value>) -> Vec<Value> {
        results
    }
    /// Takes the mocked calls out of a reply that is not streamed.
    fn hide(&self, body: &mut Value, is_mocked: IsMocked);
    fn hide_in_stream(&self, events: &mut Vec<Value>, is_mocked: IsMocked);
    /// What follows a stream's last event.
    fn end_of_stream(&self) -> &'static str {
        ""
    }
    /// Puts a call back beside the others of its reply, the first of which is in `history[at]`.
    fn put_back(&self, history: &mut Vec<Value>, at: usize, answered: &Answered);
}

/// A call that a mock answered.
#[derive(Clone, Debug)]
pub(crate) struct Answered {
    /// How many calls stood before it in its reply.
    pub position: usize,
    pub call: Value,
    pub result: Value,
}

/// The call in one of [`Splice::call_pieces`].
pub(crate) fn call_in(piece: &Value) -> ToolCall {
    let mut call = parts::call(piece.get("functionCall").unwrap_or(piece));
    if call.arguments.is_null() {
        call.arguments = serde_json::Map::new().into();
    }
    call
}

/// The replies to one request of the agent that held only mocked calls, each with its results.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rounds {
    items: Vec<Value>,
    latest_results: Vec<Value>,
    pub count: usize,
}

impl Rounds {
    pub(crate) fn add(
        &mut self,
        wire: &dyn Wire,
        request: &Value,
        reply: Reply,
        answered: Vec<Answered>,
    ) {
        self.latest_results =
            wire.result_items(answered.into_iter().map(|each| each.result).collect());
        self.items.extend(wire.echo(request, reply.items));
        self.items.extend_from_slice(&self.latest_results);
        self.count += 1;
    }

    /// What the agent would send next, had it run those calls itself.
    pub(crate) fn follow(&self, wire: &dyn Wire, request: &Value, is_mocked: IsMocked) -> Value {
        let mut next = request.clone();
        if self.count == 0 {
            return next;
        }
        // The server has added all else to a conversation that it keeps.
        next[wire.history_key()] = if conversation_of(request).is_empty() {
            [history_of(wire, request), self.items.clone()]
                .concat()
                .into()
        } else {
            self.latest_results.clone().into()
        };
        stop_forcing_mocks(&mut next, is_mocked);
        next
    }
}

fn conversation_of(request: &Value) -> &str {
    let conversation = &request["conversation"];
    conversation
        .as_str()
        .unwrap_or_else(|| word(conversation, &["id"]))
}

fn history_of(wire: &dyn Wire, request: &Value) -> Vec<Value> {
    match &request[wire.history_key()] {
        Value::String(text) => vec![serde_json::json!({"role": "user", "content": text})],
        content @ Value::Object(_) => vec![content.clone()],
        list => items(list).to_vec(),
    }
}

/// A model that is left no choice but a mocked tool would call it for ever.
fn stop_forcing_mocks(request: &mut Value, is_mocked: IsMocked) {
    let mut offered = Offered::default();
    offered.add_request(request);
    let has_only_mocks = offered.names().iter().all(|name| is_mocked(name));
    let Some(fields) = request.as_object_mut() else {
        return;
    };
    fields.retain(|key, choice| {
        if !["tool_choice", "function_call", "toolConfig", "tool_config"].contains(&key.as_str()) {
            return true;
        }
        let named = names_in(choice);
        if named.is_empty() {
            !has_only_mocks
        } else {
            !named.into_iter().all(is_mocked)
        }
    });
}

/// The tools that a choice of tools names, however its API nests them.
fn names_in(choice: &Value) -> Vec<&str> {
    let Some(fields) = choice.as_object() else {
        return items(choice).iter().flat_map(names_in).collect();
    };
    let mut names = Vec::new();
    for (key, value) in fields {
        match key.as_str() {
            "name" => names.extend(value.as_str()),
            "allowedFunctionNames" | "allowed_function_names" => {
                names.extend(items(value).iter().filter_map(Value::as_str));
            }
            _ => names.extend(names_in(value)),
        }
    }
    names
}

/// A reply's body without its mocked calls, in the form that it came in.
pub(crate) fn without_mocked(wire: &dyn Wire, body: &[u8], is_mocked: IsMocked) -> Vec<u8> {
    let text = String::from_utf8_lossy(body);
    if text.trim_start().starts_with('{') {
        let mut whole = serde_json::from_str(&text).unwrap_or_default();
        wire.hide(&mut whole, is_mocked);
        return whole.to_string().into();
    }
    let mut events = super::events(&text);
    wire.hide_in_stream(&mut events, is_mocked);
    if text.trim_start().starts_with('[') {
        return Value::from(events).to_string().into();
    }
    let mut stream = String::new();
    for event in events {
        if let Some(name) = event["type"].as_str() {
            stream += &format!("event: {name}\n");
        }
        stream += &format!("data: {event}\n\n");
    }
    (stream + wire.end_of_stream()).into()
}

/// What the model said and was told, and the agent never saw, on the way to one reply.
#[derive(Debug)]
pub(crate) struct Withheld {
    api: &'static str,
    place: Place,
    rounds: Vec<Value>,
    /// The mocked calls that were in the reply itself, beside real ones.
    beside: Vec<Answered>,
    conversation: String,
    reply_id: String,
}

impl Withheld {
    /// `request` is as the agent sent it, and `shown` is the reply as the agent gets it.
    pub(crate) fn new(
        wire: &dyn Wire,
        request: &Value,
        shown: &Reply,
        rounds: Rounds,
        beside: Vec<Answered>,
    ) -> Self {
        Self {
            api: wire.reply_list(),
            place: Place::new(&Mark::of_all(&history_of(wire, request)), &shown.items),
            rounds: rounds.items,
            beside,
            conversation: conversation_of(request).to_owned(),
            reply_id: shown.id.clone(),
        }
    }

    /// Whether the server has the mocked calls already, and `request` is the one to answer them.
    fn is_awaited_by(&self, request: &Value, marks: &[Mark]) -> bool {
        let is_next =
            !self.reply_id.is_empty() && request["previous_response_id"] == *self.reply_id;
        let is_same_conversation =
            !self.conversation.is_empty() && conversation_of(request) == self.conversation;
        (is_next || is_same_conversation) && self.place.is_answered_in(marks)
    }
}

/// The agent's `request`, with all that was withheld from its conversation. None if that is nothing.
pub(crate) fn restore(wire: &dyn Wire, request: &Value, withheld: &[Withheld]) -> Option<Value> {
    if withheld.is_empty() {
        return None;
    }
    let mut history = history_of(wire, request);
    let marks = Mark::of_all(&history);
    let mut found = Vec::new();
    let mut awaited: &[Answered] = &[];
    for part in withheld.iter().filter(|part| part.api == wire.reply_list()) {
        match part.place.find(&marks) {
            Some(spot) => found.push((spot, part)),
            None if part.is_awaited_by(request, &marks) => awaited = &part.beside,
            None => {}
        }
    }
    // From the end backwards, so that no insertion moves the place of one that is still to come.
    found.sort_by_key(|(spot, _)| spot.start);
    for (spot, part) in found.into_iter().rev() {
        if let Some(at) = spot.calls {
            for answered in &part.beside {
                wire.put_back(&mut history, at, answered);
            }
        }
        history.splice(spot.start..spot.start, part.rounds.iter().cloned());
    }
    for Answered {
        position, result, ..
    } in awaited
    {
        weave(&mut history, 0, *position, parts::is_result, result.clone());
    }
    let mut restored = request.clone();
    restored
        .as_object_mut()?
        .insert(wire.history_key().into(), history.into());
    Some(restored)
}

/// Inserts `piece` into `list` with `position` of its own kind between `from` and it, or as many as
/// there are. Providers that send no ids pair calls and results by their order.
fn weave(
    list: &mut Vec<Value>,
    from: usize,
    position: usize,
    is_kin: fn(&Value) -> bool,
    piece: Value,
) {
    let mut kin = (from..list.len()).filter(|&at| is_kin(&list[at]));
    let at = match position {
        0 => kin.next(),
        _ => kin.take(position).last().map(|at| at + 1),
    };
    list.insert(at.unwrap_or(from.min(list.len())), piece);
}

fn is_call(piece: &Value) -> bool {
    matches!(parts::read(piece), parts::ContentPart::Call(call) if call.unanswered)
}

/// Puts a call back where calls and results are parts of messages, under `key`.
fn put_back_in_parts(history: &mut Vec<Value>, at: usize, key: &str, answered: &Answered) {
    let Some(said) = history[at][key].as_array_mut() else {
        return;
    };
    weave(said, 0, answered.position, is_call, answered.call.clone());
    let role = &history[at]["role"];
    let after = (at..history.len())
        .find(|&next| history[next]["role"] != *role)
        .unwrap_or(history.len());
    match history
        .get_mut(after)
        .and_then(|next| next.get_mut(key)?.as_array_mut())
    {
        Some(told) => weave(
            told,
            0,
            answered.position,
            parts::is_result,
            answered.result.clone(),
        ),
        None => history.insert(
            after,
            serde_json::json!({"role": "user", key: [answered.result]}),
        ),
    }
}

/// Drops the events about the parts of a reply that `starts_mocked` finds, and closes the gaps in
/// the numbers under `key`, which clients use as places in a list.
fn drop_numbered(events: &mut Vec<Value>, key: &str, starts_mocked: impl Fn(&Value) -> bool) {
    let dropped: std::collections::BTreeSet<u64> = events
        .iter()
        .filter(|event| starts_mocked(event))
        .filter_map(|event| event[key].as_u64())
        .collect();
    events.retain_mut(|event| {
        let Some(number) = event[key].as_u64() else {
            return true;
        };
        event[key] = (number - dropped.range(..number).count() as u64).into();
        !dropped.contains(&number)
    });
}

/// Drops the items of the list at `pointer` that `is_dropped` finds.
fn drop_from(body: &mut Value, pointer: &str, is_dropped: impl Fn(&Value) -> bool) {
    if let Some(list) = body.pointer_mut(pointer).and_then(Value::as_array_mut) {
        list.retain(|item| !is_dropped(item));
    }
}
