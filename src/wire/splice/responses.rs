//! In Responses, every call and every result is an item of its own.

use serde_json::{Value, json};

use super::{Answered, IsMocked, Splice, drop_from, drop_numbered, is_call, weave};
use crate::base::json::word;
use crate::domain::transcript::ToolCall;
use crate::wire::responses::Responses;
use crate::wire::{dialogue, parts};

fn is_for_the_agent(item: &Value) -> bool {
    matches!(word(item, &["type"]), "function_call" | "custom_tool_call")
}

fn is_hidden(item: &Value, is_mocked: IsMocked) -> bool {
    is_for_the_agent(item) && is_mocked(word(item, &["name"]))
}

fn forget_id(item: &mut Value) {
    if let Some(fields) = item.as_object_mut() {
        fields.shift_remove("id");
    }
}

impl Splice for Responses {
    fn history_key(&self) -> &'static str {
        "input"
    }

    fn call_pieces(&self, items: &[Value]) -> Vec<Value> {
        items
            .iter()
            .filter(|item| is_for_the_agent(item))
            .cloned()
            .collect()
    }

    fn result_piece(&self, piece: &Value, call: &ToolCall) -> Value {
        let kind = format!("{}_output", word(piece, &["type"]));
        json!({"type": kind, "call_id": call.id, "output": dialogue::result_text(call)})
    }

    /// Reasoning that was neither stored nor sent along cannot be referred to, and an item with an
    /// id is refused without the reasoning that came before it.
    fn echo(&self, request: &Value, mut items: Vec<Value>) -> Vec<Value> {
        let is_lost =
            |item: &Value| item["type"] == "reasoning" && item["encrypted_content"].is_null();
        if request["store"] == false && items.iter().any(is_lost) {
            items.retain(|item| !is_lost(item));
            items.iter_mut().for_each(forget_id);
        }
        items
    }

    fn hide(&self, body: &mut Value, is_mocked: IsMocked) {
        drop_from(body, "/output", |item| is_hidden(item, is_mocked));
    }

    fn hide_in_stream(&self, events: &mut Vec<Value>, is_mocked: IsMocked) {
        drop_numbered(events, "output_index", |event| {
            is_hidden(&event["item"], is_mocked)
        });
        for (number, event) in events.iter_mut().enumerate() {
            drop_from(event, "/response/output", |item| is_hidden(item, is_mocked));
            if let Some(own) = event.get_mut("sequence_number") {
                *own = number.into();
            }
        }
    }

    fn put_back(&self, history: &mut Vec<Value>, at: usize, answered: &Answered) {
        let mut call = answered.call.clone();
        // An agent that drops the ids has dropped the reasoning too.
        if history[at]["id"].is_null() {
            forget_id(&mut call);
        }
        let calls = history[at..]
            .iter()
            .take_while(|item| is_call(item) || item["type"] == "item_reference")
            .count();
        let place = at + answered.position.min(calls);
        history.insert(place, call);
        weave(
            history,
            at + calls + 1,
            answered.position,
            parts::is_result,
            answered.result.clone(),
        );
    }
}
