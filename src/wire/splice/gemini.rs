//! In Gemini's API, calls are parts of the model's message, and results are parts of the next.

use serde_json::{Value, json};

use super::{Answered, IsMocked, Splice, put_back_in_parts};
use crate::base::json::{items, structured, word};
use crate::domain::transcript::ToolCall;
use crate::wire::gemini::Gemini;

/// Arguments that come in pieces cannot be answered.
fn is_whole_call(part: &Value) -> bool {
    part["functionCall"].is_object() && part["functionCall"]["willContinue"] != true
}

/// A result must be an object. The API's reference names the keys for anything else.
fn response(call: &ToolCall) -> Value {
    match (structured(&call.result).into_owned(), &call.error) {
        (Value::Null, Some(error)) => json!({"error": error}),
        (fields @ Value::Object(_), _) => fields,
        (other, _) => json!({"output": other}),
    }
}

impl Splice for Gemini {
    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn call_pieces(&self, said: &[Value]) -> Vec<Value> {
        let parts = said.iter().flat_map(|content| items(&content["parts"]));
        parts.filter(|part| is_whole_call(part)).cloned().collect()
    }

    fn result_piece(&self, _piece: &Value, call: &ToolCall) -> Value {
        let mut result = json!({"name": call.name, "response": response(call)});
        if !call.id.is_empty() {
            result["id"] = call.id.as_str().into();
        }
        json!({"functionResponse": result})
    }

    fn result_items(&self, results: Vec<Value>) -> Vec<Value> {
        vec![json!({"role": "user", "parts": results})]
    }

    fn hide(&self, body: &mut Value, is_mocked: IsMocked) {
        let parts = body.pointer_mut("/candidates/0/content/parts");
        let Some(parts) = parts.and_then(Value::as_array_mut) else {
            return;
        };
        parts.retain(|part| {
            !is_whole_call(part) || !is_mocked(word(&part["functionCall"], &["name"]))
        });
    }

    /// Clients stop their tool loop at an event with no parts, so one that is left empty goes,
    /// and the last event that stays takes over its ending.
    fn hide_in_stream(&self, events: &mut Vec<Value>, is_mocked: IsMocked) {
        let mut kept: Vec<Value> = Vec::new();
        for mut event in events.drain(..) {
            self.hide(&mut event, is_mocked);
            let candidate = &event["candidates"][0];
            if candidate["content"]["parts"] != json!([]) {
                kept.push(event);
            } else if let Some(ending) = candidate.get("finishReason")
                && let Some(last) = kept
                    .iter_mut()
                    .rfind(|last| last["candidates"][0].is_object())
            {
                last["candidates"][0]["finishReason"] = ending.clone();
                last["usageMetadata"] = event["usageMetadata"].clone();
            }
        }
        *events = kept;
    }

    fn put_back(&self, history: &mut Vec<Value>, at: usize, answered: &Answered) {
        put_back_in_parts(history, at, "parts", answered);
    }
}
