use serde_json::{Value, json};

use super::observed::{Exchange, Watcher};
use super::*;
use crate::domain::transcript::Progress;
use crate::wire::dialogue;

/// A call whose result was seen.
fn made(name: &str, arguments: Value, source: Source) -> ToolCall {
    let mut call = ToolCall {
        sources: vec![source],
        ..ToolCall::new("", name, &arguments)
    };
    call.finish("done".into(), false);
    call
}

fn asks(id: &str, name: &str) -> Value {
    json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": name, "arguments": "{\"id\": 7}"}}]})
}

fn result(id: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": "done"})
}

fn says(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

/// Each pair is the messages of a request, and the model's reply to it.
fn watch(watcher: &mut Watcher, exchanges: &[(Vec<Value>, Value)]) -> Observed {
    watcher.begin_turn("hi");
    for (number, (messages, reply)) in exchanges.iter().enumerate() {
        let request = json!({"messages": messages});
        watcher.add_request(number, &request);
        let said = dialogue::read(std::slice::from_ref(reply));
        let interrupted = reply["interrupted"] == true;
        watcher.add_reply(
            &request,
            Exchange {
                number,
                said,
                usage: Some(Usage::default()),
                model: None,
                interrupted,
            },
        );
    }
    watcher.end_turn()
}

fn proxy(exchanges: &[(Vec<Value>, Value)]) -> Option<Observed> {
    Some(watch(&mut Watcher::default(), exchanges))
}

fn looked() -> Option<Observed> {
    let hi = says("user", "hi");
    proxy(&[
        (vec![hi.clone()], asks("1", "look")),
        (
            vec![hi, asks("1", "look"), result("1")],
            says("assistant", "Found."),
        ),
    ])
}

fn replied(output: &str, calls: Option<Vec<ToolCall>>) -> Transcript {
    Transcript {
        tool_calls: calls,
        ..Transcript::of_output(output)
    }
}

fn listing(transcript: &Transcript) -> String {
    let shown = |call: &ToolCall| {
        format!(
            "{} {:?} {:?}",
            call.signature(),
            call.progress,
            call.sources
        )
    };
    transcript
        .calls()
        .iter()
        .map(shown)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn every_source_adds_and_a_call_seen_twice_stands_once() {
    let reports = |calls| replied("Found.", Some(calls));
    let table = [
        (
            reports(vec![made("pay", json!({}), Source::Reply)]),
            Seen {
                proxy: looked(),
                mocks: None,
            },
            r#"look({"id":7}) Made [Proxy], pay({}) Made [Reply]"#,
        ),
        (
            reports(vec![made(
                "mcp__shop__look",
                json!({"id": "7", "page": 1}),
                Source::Stream,
            )]),
            Seen {
                proxy: looked(),
                mocks: Some(vec![made("look", json!({"id": 7}), Source::Mock)]),
            },
            r#"look({"id":"7","page":1}) Made [Proxy, Stream, Mock]"#,
        ),
        (
            reports(vec![made("look", json!({"id": 8}), Source::Reply)]),
            Seen {
                proxy: looked(),
                mocks: None,
            },
            r#"look({"id":7}) Made [Proxy], look({"id":8}) Made [Reply]"#,
        ),
        (
            reports(vec![made("pay", json!({}), Source::Reply)]),
            Seen {
                proxy: None,
                mocks: Some(
                    ["look", "pay", "pay"]
                        .map(|name| made(name, json!({}), Source::Mock))
                        .into(),
                ),
            },
            "look({}) Made [Mock], pay({}) Made [Reply, Mock], pay({}) Made [Mock]",
        ),
        (
            reports(vec![]),
            Seen {
                proxy: looked(),
                mocks: Some(vec![]),
            },
            r#"look({"id":7}) Made [Proxy]"#,
        ),
    ];
    for (own, seen, expected) in table {
        let merged = merge(own, seen);
        assert_eq!(
            (&*listing(&merged), merged.gap, merged.mocks_only),
            (expected, None, false)
        );
    }
}

#[test]
fn a_call_is_made_only_once_its_result_goes_back() {
    let hi = says("user", "hi");
    let done = says("assistant", "Done.");
    let pay = asks("1", "pay");
    let mut broken_off = pay.clone();
    broken_off["interrupted"] = true.into();
    let table = [
        (
            "held",
            vec![(vec![hi.clone()], pay.clone())],
            vec![Progress::Asked],
        ),
        (
            "the provider keeps the history",
            vec![
                (vec![hi.clone()], pay.clone()),
                (vec![result("1")], done.clone()),
            ],
            vec![Progress::Made],
        ),
        (
            "the same id again, and held",
            vec![
                (vec![hi.clone()], pay.clone()),
                (vec![hi.clone(), pay.clone(), result("1")], pay.clone()),
            ],
            vec![Progress::Made, Progress::Asked],
        ),
        (
            "asked again after a broken stream",
            vec![
                (vec![hi.clone()], broken_off),
                (vec![hi.clone()], asks("2", "pay")),
                (
                    vec![hi.clone(), asks("2", "pay"), result("2")],
                    done.clone(),
                ),
            ],
            vec![Progress::Made],
        ),
        (
            "an example in the prompt",
            vec![(vec![pay.clone(), result("1"), hi.clone()], done.clone())],
            vec![],
        ),
        (
            "another model's call",
            vec![(vec![hi.clone(), pay.clone(), result("1")], done.clone())],
            vec![Progress::Made],
        ),
    ];
    for (story, exchanges, expected) in table {
        let merged = merge(
            replied("Done.", None),
            Seen {
                proxy: proxy(&exchanges),
                mocks: None,
            },
        );
        assert_eq!(
            merged
                .calls()
                .iter()
                .map(|call| call.progress)
                .collect::<Vec<_>>(),
            expected,
            "{story}"
        );
    }
}

#[test]
fn signs_of_a_partial_view_are_kept() {
    let hands_off = || proxy(&[(vec![says("user", "hi")], asks("1", "transfer"))]);
    let transfer = made("transfer", json!({"id": 7}), Source::Reply);
    let handed_off = Some(Gap::HandedOff("transfer".into()));
    let table = [
        (
            replied("Order 7 is refunded.", None),
            hands_off(),
            handed_off.clone(),
        ),
        (
            replied("Order 7 is refunded.", Some(vec![])),
            hands_off(),
            handed_off,
        ),
        (
            replied("Order 7 is refunded.", Some(vec![transfer])),
            hands_off(),
            None,
        ),
        (replied("id=7", None), hands_off(), None),
        (
            replied(r#"{"id": 7, "note": "a default"}"#, None),
            hands_off(),
            None,
        ),
        (replied("Written by code.", None), looked(), None),
        (
            replied("Done.", Some(vec![])),
            proxy(&[]),
            Some(Gap::NoModelCall),
        ),
    ];
    for (own, proxy, expected) in table {
        let shown = format!("{own:?}");
        assert_eq!(
            merge(own, Seen { proxy, mocks: None }).gap,
            expected,
            "{shown}"
        );
    }
}

#[test]
fn weaker_signs_of_another_model_are_kept_apart() {
    let hi = || vec![says("user", "hi")];
    let routes = || proxy(&[(hi(), says("assistant", "billing"))]);
    let polishes = proxy(&[
        (hi(), asks("1", "transfer_to_billing")),
        (hi(), says("assistant", "It is all done now.")),
    ]);
    let table = [
        (
            replied("Our billing team has paid you back.", None),
            routes(),
            Some(Gap::Unauthored),
        ),
        (
            replied("Our billing team has paid you back.", Some(vec![])),
            routes(),
            None,
        ),
        (replied("Sent to billing", None), routes(), None),
        (replied("Order 7: done, and found.", None), looked(), None),
        (
            replied("It is all done now.", None),
            polishes,
            Some(Gap::OpenHandOff("transfer_to_billing".into())),
        ),
    ];
    for (own, proxy, expected) in table {
        let answer = own.output.clone();
        let merged = merge(own, Seen { proxy, mocks: None });
        assert_eq!(
            (merged.gap, merged.possible_gap),
            (None, expected),
            "{answer}"
        );
    }
}

#[test]
fn a_call_that_is_held_in_one_turn_and_made_in_the_next_is_one_call() {
    let mut watcher = Watcher::default();
    let mut whole = Transcript::default();
    let hi = says("user", "hi");
    let pay = asks("1", "pay");
    let turns = [
        ("May I?", (vec![hi.clone()], pay.clone())),
        (
            "Done.",
            (vec![pay, result("1"), hi], says("assistant", "Done.")),
        ),
    ];
    for (answer, exchange) in turns {
        let seen = Seen {
            proxy: Some(watch(&mut watcher, &[exchange])),
            mocks: None,
        };
        turns::add(&mut whole, merge(replied(answer, None), seen), 0);
    }
    assert_eq!(
        (&*listing(&whole), &whole.gap),
        (
            r#"pay({"id":7}) Deferred [Proxy], pay({"id":7}) Made [Proxy]"#,
            &None
        )
    );
    turns::add(&mut whole, replied("Bye.", None), 0);
    assert_eq!((whole.calls().len(), whole.gap), (2, Some(Gap::Unrecorded)));
}

#[test]
fn an_answer_that_only_shares_a_field_with_an_open_call_is_not_that_call() {
    for (tool, answer) in [
        ("transfer_to_billing", r#"{"id": 7, "state": "paid back"}"#),
        ("ask_billing", r#"{"id": 8, "state": "paid back"}"#),
    ] {
        let proxy = proxy(&[(vec![says("user", "hi")], asks("1", tool))]);
        let merged = merge(replied(answer, None), Seen { proxy, mocks: None });
        assert_eq!(merged.gap, Some(Gap::HandedOff(tool.into())));
    }
}
