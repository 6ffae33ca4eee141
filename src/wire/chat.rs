//! OpenAI Chat Completions, which Gemini, Azure, Ollama, vLLM and llama.cpp also speak.

use serde_json::{Map, Value, json};

use super::{Finish, Prompt, Reply, Wire, extend, openai_tokens};
use crate::base::json::{items, word};
use crate::domain::spec::tool::Tool;

pub(crate) struct Chat;

pub(crate) fn function(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
}

fn first_choice(event: &Value) -> Option<&Value> {
    items(&event["choices"])
        .iter()
        .find(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
}

impl Wire for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn reply_list(&self) -> &'static str {
        "choices"
    }

    fn max_tokens_field(&self, provider: &str) -> &'static str {
        // Reasoning models refuse the older name, and Ollama does not know the newer.
        if provider == "ollama" {
            "max_tokens"
        } else {
            "max_completion_tokens"
        }
    }

    fn set_effort(&self, parameters: &mut Map<String, Value>, effort: &str) {
        parameters.insert("reasoning_effort".into(), effort.into());
    }

    fn takes_seed(&self) -> bool {
        true
    }

    fn asking_for_usage(&self, request: &[u8]) -> Option<Vec<u8>> {
        super::stream_usage::ask(request)
    }

    fn write(&self, prompt: Prompt, body: &mut Map<String, Value>) {
        let system = prompt
            .system
            .map(|text| json!({"role": "system", "content": text}));
        body.insert(
            "messages".into(),
            system
                .into_iter()
                .chain(prompt.history.iter().cloned())
                .collect(),
        );
        if !prompt.tools.is_empty() {
            body.insert(
                "tools".into(),
                prompt
                    .tools
                    .iter()
                    .map(|tool| json!({"type": "function", "function": function(tool)}))
                    .collect(),
            );
        }
        if let Some(schema) = prompt.schema {
            let format = json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": true}});
            body.entry("response_format").or_insert(format);
        }
    }

    fn translate(&self, message: &Value) -> Vec<Value> {
        vec![message.clone()]
    }

    fn read(&self, mut body: Value) -> Option<Reply> {
        let mut message = body
            .pointer_mut("/choices/0/message")
            .filter(|message| message.is_object())?
            .take();
        message["role"] = "assistant".into();
        let stop = word(&body["choices"][0], &["finish_reason"]);
        let ending = match stop {
            "error" => return None,
            "length" => Finish::Truncated,
            "content_filter" => Finish::Refused,
            _ if !word(&message, &["refusal"]).is_empty() => Finish::Refused,
            _ => Finish::Complete,
        };
        let tokens = openai_tokens(&body["usage"], "prompt_tokens", "completion_tokens");
        Some(Reply {
            items: vec![message],
            ending,
            stop: stop.into(),
            model: body["model"].as_str().map(Into::into),
            tokens,
        })
    }

    fn closes(&self, event: &Value) -> bool {
        first_choice(event).is_some_and(|choice| choice["finish_reason"].is_string())
    }

    fn assemble(&self, events: &[Value]) -> Option<Value> {
        let mut body = json!({});
        let mut message = json!({});
        let mut finish = None;
        let mut calls = Vec::<(Option<u64>, Value)>::new();
        for event in events {
            for key in ["model", "usage"]
                .into_iter()
                .filter(|&key| !event[key].is_null() && event[key] != "")
            {
                body[key] = event[key].clone();
            }
            let Some(choice) = first_choice(event) else {
                continue;
            };
            finish = choice["finish_reason"].as_str().or(finish);
            for key in ["content", "refusal"] {
                extend(&mut message, key, &choice["delta"][key]);
            }
            if let Some(older_call) = choice["delta"]
                .get("function_call")
                .filter(|call| call.is_object())
            {
                let call = message
                    .as_object_mut()?
                    .entry("function_call")
                    .or_insert(json!({}));
                for key in ["name", "arguments"] {
                    extend(call, key, &older_call[key]);
                }
            }
            for piece in items(&choice["delta"]["tool_calls"]) {
                let name = word(&piece["function"], &["name"]);
                let id = word(piece, &["id"]);
                let index = piece["index"].as_u64();
                // Some compatible servers give every call the same index, or none. There, a name starts a
                // new call, unless it comes with the open call's id or that call has no arguments yet.
                let continues = |call: &Value| {
                    name.is_empty()
                        || if id.is_empty() {
                            word(&call["function"], &["arguments"]).is_empty()
                        } else {
                            call["id"] == id
                        }
                };
                let at = calls
                    .iter()
                    .rposition(|(own, _)| *own == index)
                    .filter(|&at| continues(&calls[at].1))
                    .unwrap_or_else(|| {
                        calls.push((index, json!({"type": "function", "function": {}})));
                        calls.len() - 1
                    });
                let call = &mut calls[at].1;
                extend(
                    &mut call["function"],
                    "arguments",
                    &piece["function"]["arguments"],
                );
                if !name.is_empty() {
                    call["function"]["name"] = name.into();
                }
                if !id.is_empty() {
                    call["id"] = id.into();
                }
            }
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into_iter().map(|(_, call)| call).collect();
        }
        body["choices"] = json!([{"message": message, "finish_reason": finish}]);
        Some(body)
    }
}
