//! In Messages, calls are blocks of the model's message, and results are blocks of the next.

use serde_json::{Value, json};

use super::{Answered, IsMocked, Splice, drop_from, drop_numbered, put_back_in_parts};
use crate::base::json::{items, word};
use crate::domain::transcript::ToolCall;
use crate::wire::anthropic::{Messages, result_block};

fn is_hidden(block: &Value, is_mocked: IsMocked) -> bool {
    block["type"] == "tool_use" && is_mocked(word(block, &["name"]))
}

/// The API takes back no empty text, and no arguments that were cut off.
fn is_fit_to_send(block: &mut Value) -> bool {
    if block["type"] == "tool_use" && !block["input"].is_object() {
        block["input"] = json!({});
    }
    block["text"] != ""
}

impl Splice for Messages {
    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn call_pieces(&self, said: &[Value]) -> Vec<Value> {
        let blocks = said.iter().flat_map(|message| items(&message["content"]));
        blocks
            .filter(|block| block["type"] == "tool_use")
            .cloned()
            .collect()
    }

    fn result_piece(&self, _piece: &Value, call: &ToolCall) -> Value {
        result_block(call)
    }

    fn echo(&self, _request: &Value, mut said: Vec<Value>) -> Vec<Value> {
        for blocks in said
            .iter_mut()
            .filter_map(|message| message["content"].as_array_mut())
        {
            blocks.retain_mut(is_fit_to_send);
        }
        said
    }

    fn result_items(&self, results: Vec<Value>) -> Vec<Value> {
        vec![json!({"role": "user", "content": results})]
    }

    fn hide(&self, body: &mut Value, is_mocked: IsMocked) {
        drop_from(body, "/content", |block| is_hidden(block, is_mocked));
    }

    fn hide_in_stream(&self, events: &mut Vec<Value>, is_mocked: IsMocked) {
        drop_numbered(events, "index", |event| {
            is_hidden(&event["content_block"], is_mocked)
        });
    }

    fn put_back(&self, history: &mut Vec<Value>, at: usize, answered: &Answered) {
        let mut answered = answered.clone();
        is_fit_to_send(&mut answered.call);
        put_back_in_parts(history, at, "content", &answered);
    }
}
