use serde_json::json;

use super::*;
use crate::wire::{self, chat::Chat, responses::Responses};

/// `u:` is the user, `a:` the model, `s:` the system, `c:` a call and `r:` its result.
fn chat(conversation: &str) -> Value {
    let message = |entry: &str| match entry.split_once(':').unwrap() {
        ("c", tool) => {
            json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": tool, "arguments": "{}"}}]})
        }
        ("r", text) => json!({"role": "tool", "tool_call_id": "1", "content": text}),
        ("u", text) => json!({"role": "user", "content": text}),
        ("s", text) => json!({"role": "system", "content": text}),
        (_, text) => json!({"role": "assistant", "content": text}),
    };
    json!({"messages": conversation.split(' ').map(message).collect::<Value>()})
}

fn said(entry: &str) -> Reply {
    let body = json!({"choices": [{"message": chat(entry)["messages"][0]}]});
    Chat.read(body).unwrap()
}

#[test]
fn a_round_goes_back_where_it_was_however_the_agent_keeps_its_history() {
    // The request, the reply that the agent got, a later request, and how many messages of that
    // one stand before the round.
    let table = [
        ("u:pay", "a:done", "u:pay a:done u:more", Some(1)),
        ("u:pay", "a:done", "s:new u:pay a:done u:more", Some(2)),
        ("u:pay", "a:done", "u:pay a:DONE! u:more", Some(1)),
        ("u:<q>pay</q>", "a:done", "u:pay a:DONE! u:more", Some(1)),
        (
            "u:hi a:done u:pay",
            "a:done",
            "u:hi a:done u:pay a:done u:more",
            Some(3),
        ),
        (
            "u:hi a:done u:pay",
            "a:done",
            "u:pay a:done u:more",
            Some(1),
        ),
        (
            "u:pay a:done u:pay",
            "a:done",
            "u:pay a:done u:pay a:done u:more",
            Some(3),
        ),
        ("u:pay", "c:look", "u:pay c:look r:seen", Some(1)),
        ("u:pay", "c:look", "u:pay a:done u:more", Some(1)),
        (
            "u:pay c:look r:seen",
            "c:look",
            "u:pay c:look r:seen c:look r:seen",
            Some(3),
        ),
        (
            "u:pay c:look r:seen",
            "a:done",
            "u:pay a:done u:more",
            Some(1),
        ),
        ("u:pay", "c:hand_off", "u:pay u:it_called_hand_off", Some(1)),
        ("u:pay", "c:hand_off", "s:new a:pay,hand_off", Some(2)),
        ("u:use_look", "c:look", "u:use_look", None),
        ("u:pay", "a:done", "u:pay", None),
        ("u:pay", "a:done", "u:pay c:look r:seen", None),
        ("u:pay", "a:done", "u:other a:thing u:more", None),
    ];
    let round = items(&chat("c:refund r:mocked")["messages"]).to_vec();
    for (request, reply, later, at) in table {
        let rounds = Rounds {
            items: round.clone(),
            ..Rounds::default()
        };
        let withheld = Withheld::new(&Chat, &chat(request), &said(reply), rounds, Vec::new());
        let mut expected = items(&chat(later)["messages"]).to_vec();
        if let Some(at) = at {
            expected.splice(at..at, round.clone());
        }
        let restored = restore(&Chat, &chat(later), &[withheld]).unwrap();
        assert_eq!(
            restored["messages"],
            json!(expected),
            "{request} | {reply} | {later}"
        );
    }
}

#[test]
fn a_round_goes_before_the_reasoning_that_a_client_only_refers_to() {
    let output = json!([
        {"type": "reasoning", "id": "rs", "summary": []},
        {"type": "message", "id": "msg", "role": "assistant", "content": "done"},
    ]);
    let shown = Responses.read(json!({"output": output})).unwrap();
    let rounds = Rounds {
        items: vec![json!("round")],
        ..Rounds::default()
    };
    let withheld = Withheld::new(
        &Responses,
        &json!({"input": "pay"}),
        &shown,
        rounds,
        Vec::new(),
    );
    let later = json!({"input": [
        {"role": "user", "content": "shortened"},
        {"type": "item_reference", "id": "rs"},
        {"type": "item_reference", "id": "msg"},
    ]});
    assert_eq!(
        restore(&Responses, &later, &[withheld]).unwrap()["input"][1],
        "round"
    );
}

#[test]
fn reasoning_that_was_not_stored_is_not_sent_back() {
    let said = vec![
        json!({"type": "reasoning", "id": "rs"}),
        json!({"type": "function_call", "id": "fc", "call_id": "1"}),
    ];
    assert_eq!(Responses.echo(&json!({}), said.clone()), said);
    assert_eq!(
        Responses.echo(&json!({"store": false}), said),
        [json!({"type": "function_call", "call_id": "1"})]
    );
}

#[test]
fn a_forced_choice_is_dropped_only_where_it_leaves_nothing_but_mocks() {
    let gemini = |names: Value| json!({"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": names}});
    for (key, choice, tools, stays) in [
        ("tool_choice", json!("required"), vec!["pay"], false),
        (
            "tool_choice",
            json!("required"),
            vec!["pay", "final_result"],
            true,
        ),
        (
            "tool_choice",
            json!({"type": "tool", "name": "pay"}),
            vec!["pay", "look"],
            false,
        ),
        (
            "toolConfig",
            gemini(json!(["pay"])),
            vec!["pay", "look"],
            false,
        ),
        (
            "toolConfig",
            gemini(json!(["pay", "look"])),
            vec!["pay", "look"],
            true,
        ),
    ] {
        let tools: Value = tools.iter().map(|name| json!({"name": name})).collect();
        let mut request = json!({key: choice, "tools": tools});
        stop_forcing_mocks(&mut request, &|name| name == "pay");
        assert_eq!(request.get(key).is_some(), stays, "{choice}");
    }
}

#[test]
fn a_gemini_stream_that_ends_on_a_mocked_call_keeps_its_ending() {
    let event = |tool: &str, finish: Option<&str>| json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": tool}}]}, "finishReason": finish}]});
    let stream = json!([event("look", None), event("pay", Some("STOP"))]).to_string();
    let gemini = wire::at(":streamGenerateContent").unwrap();
    let shown = without_mocked(gemini, stream.as_bytes(), &|name| name == "pay");
    let calls = wire::reply(gemini, &shown).unwrap().dialogue().tool_calls;
    assert_eq!(
        calls.iter().map(ToolCall::signature).collect::<Vec<_>>(),
        ["look({})"]
    );
}
