//! In Chat Completions, calls are listed beside a message, and each result is a message.

use serde_json::{Value, json};

use super::{Answered, IsMocked, Splice, call_in, drop_from};
use crate::base::json::items;
use crate::domain::transcript::ToolCall;
use crate::wire::chat::Chat;
use crate::wire::{Wire, dialogue};

impl Splice for Chat {
    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn call_pieces(&self, said: &[Value]) -> Vec<Value> {
        let mut pieces = Vec::new();
        for message in said {
            pieces.extend_from_slice(items(&message["tool_calls"]));
            pieces.extend(
                message
                    .get("function_call")
                    .filter(|call| call.is_object())
                    .cloned(),
            );
        }
        pieces
    }

    fn result_piece(&self, piece: &Value, call: &ToolCall) -> Value {
        let is_older_call = piece["name"].is_string() && call.id.is_empty();
        if is_older_call {
            json!({"role": "function", "name": call.name, "content": dialogue::result_text(call)})
        } else {
            dialogue::result_message(&call.id, call)
        }
    }

    fn hide(&self, body: &mut Value, is_mocked: IsMocked) {
        drop_from(body, "/choices/0/message/tool_calls", |piece| {
            is_mocked(&call_in(piece).name)
        });
    }

    /// Servers number a call's pieces in several ways, so the calls that stay are sent whole.
    fn hide_in_stream(&self, events: &mut Vec<Value>, is_mocked: IsMocked) {
        let mut whole = self.assemble(events).unwrap_or_default();
        self.hide(&mut whole, is_mocked);
        let mut kept = items(&whole["choices"][0]["message"]["tool_calls"]).to_vec();
        for (index, call) in kept.iter_mut().enumerate() {
            call["index"] = index.into();
        }
        for event in events {
            let delta = event
                .pointer_mut("/choices/0/delta")
                .and_then(Value::as_object_mut);
            if let Some(delta) = delta
                && delta
                    .shift_remove("tool_calls")
                    .is_some_and(|pieces| !items(&pieces).is_empty())
                && !kept.is_empty()
            {
                delta.insert("tool_calls".into(), std::mem::take(&mut kept).into());
            }
        }
    }

    fn end_of_stream(&self) -> &'static str {
        "data: [DONE]\n\n"
    }

    fn put_back(&self, history: &mut Vec<Value>, at: usize, answered: &Answered) {
        let Some(calls) = history[at]["tool_calls"].as_array_mut() else {
            return;
        };
        calls.insert(answered.position.min(calls.len()), answered.call.clone());
        let is_result = |message: &Value| message["role"] == "tool";
        let results = history[at + 1..]
            .iter()
            .take_while(|message| is_result(message))
            .count();
        history.insert(
            at + 1 + answered.position.min(results),
            answered.result.clone(),
        );
    }
}
