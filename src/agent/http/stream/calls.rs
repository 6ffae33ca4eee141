//! The tool calls of a stream, where one call may take several events.

use std::collections::HashMap;

use serde_json::Value;
use serde_json_path::JsonPath;

use crate::base::json::word;
use crate::wire::parts;

/// Keys that say what an event is, and so differ between a call and its result.
const LABELS: [&str; 4] = ["type", "event", "status", "state"];

#[derive(Default)]
pub(super) struct Calls {
    /// The list that the path's wildcard ranges over.
    parent: Option<JsonPath>,
    list: Vec<Value>,
    /// The places in `list` of calls whose arguments come in pieces, by their `index`.
    growing: HashMap<u64, usize>,
    /// The places of calls with no result yet, by their id.
    unanswered: HashMap<String, usize>,
    /// An event had a list of calls, even an empty one.
    is_shown: bool,
    /// An event had items in which the path found nothing, as a misspelt one would.
    is_in_doubt: bool,
}

impl Calls {
    pub(super) fn new(parent: Option<JsonPath>) -> Self {
        Self {
            parent,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, event: &Value, has_match: bool, calls: Vec<&Value>) {
        self.is_shown |= has_match;
        if let Some(parent) = self.parent.as_ref().filter(|_| !has_match) {
            for list in parent.query(event).into_iter().filter_map(Value::as_array) {
                self.is_shown |= list.is_empty();
                self.is_in_doubt |= !list.is_empty();
            }
        }
        for call in calls {
            if !self.add_piece(call) && !self.add_result(call) {
                self.begin(call);
            }
        }
    }

    fn begin(&mut self, call: &Value) {
        let at = self.list.len();
        if let Some(index) = call["index"].as_u64() {
            self.growing.insert(index, at);
        }
        if !id(call).is_empty() && parts::call(call).unanswered {
            self.unanswered.insert(id(call).to_owned(), at);
        }
        self.list.push(call.clone());
    }

    /// Chat Completions names a call once, and then sends the text of its arguments.
    fn add_piece(&mut self, piece: &Value) -> bool {
        if word(&piece["function"], &["name"]).is_empty()
            && let Some(text) = piece["function"]["arguments"].as_str()
            && let Some(&at) = piece["index"]
                .as_u64()
                .and_then(|index| self.growing.get(&index))
            && let Some(function) = self.list[at]
                .get_mut("function")
                .and_then(Value::as_object_mut)
            && let Value::String(arguments) = function.entry("arguments").or_insert("".into())
        {
            arguments.push_str(text);
            return true;
        }
        false
    }

    /// Ids are reused, so only a result that agrees with an open call belongs to it.
    fn add_result(&mut self, result: &Value) -> bool {
        if let Some(&at) = self.unanswered.get(id(result))
            && !parts::call(result).unanswered
            && let Value::Object(call) = &mut self.list[at]
            && let Value::Object(fields) = result
            && fields.iter().all(|(key, value)| {
                LABELS.contains(&key.as_str()) || call.get(key).is_none_or(|known| known == value)
            })
        {
            call.extend(fields.clone());
            self.unanswered.remove(id(result));
            return true;
        }
        false
    }

    /// Null unless the stream showed its calls, or showed that there were none.
    pub(super) fn into_list(self) -> Value {
        if self.list.is_empty() && (!self.is_shown || self.is_in_doubt) {
            return Value::Null;
        }
        self.list.into()
    }
}

fn id(call: &Value) -> &str {
    word(call, &["call_id", "toolCallId", "toolUseId", "id"])
}
