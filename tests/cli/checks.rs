//! Every check, on a transcript that it passes, fails or cannot tell.

use serde_json::{Value, json};

use crate::support::{Suite, call, counts};

/// Runs each check, plain and under `not`, on `reply`, and compares with what the table says.
fn assert_outcomes(mut reply: Value, config: &str, table: &[(&str, &str)]) {
    reply["case"] = "a".into();
    let checks: String = table
        .iter()
        .map(|(check, _)| format!("    - {{{check}}}\n    - not: {{{check}}}\n"))
        .collect();
    let cases = format!(
        "\
- id: a
  input: hi
  vars:
    n: 2
  expected: 42
  approvals:
    - tool: refund
      args:
        amount: 5
  checks:
{checks}"
    );
    let suite = Suite::replay(&[reply], config, &cases);
    suite.run("run").exits(1);
    let trial = suite.trials().remove(0);
    assert_eq!(trial["checks"].as_array().unwrap().len(), 2 * table.len());
    for ((check, wanted), results) in table
        .iter()
        .zip(trial["checks"].as_array().unwrap().chunks(2))
    {
        let opposite = match *wanted {
            "passed" => "failed",
            "failed" => "passed",
            "failed either way" => "failed",
            errored => errored,
        };
        let wanted = &wanted.trim_end_matches(" either way");
        assert_eq!(
            [&results[0]["outcome"], &results[1]["outcome"]],
            [wanted, &opposite],
            "{check}: {results:#?}"
        );
    }
}

#[test]
fn text_checks() {
    let long = format!("Refund 1.10 for ÉCLAIR {}!", "a".repeat(40));
    let table = [
        ("contains: 1.10", "passed"),
        ("contains: éclair", "failed"),
        ("contains: éclair, ignore_case: true", "passed"),
        ("contains_any: [x, Refund]", "passed"),
        ("contains_all: [x, Refund]", "failed"),
        ("starts_with: Refund", "passed"),
        ("ends_with: '!'", "passed"),
        ("equals: Refund", "failed"),
        ("regex: 'refund (?=1)', ignore_case: true", "passed"),
        (r"regex: '(a*)*\1b(?=c)'", "errored"),
        ("is_json: true", "failed"),
        ("json_path: {path: $.a, exists: false}", "failed either way"),
        ("expr: json.a == 1", "failed either way"),
        ("json_schema: {type: object}", "failed either way"),
        ("any_of: [max_cost: 1, contains: Refund]", "passed"),
        ("any_of: [max_cost: 1, contains: x]", "errored"),
        ("max_cost: 1", "errored"),
        ("max_tokens: 1", "errored"),
        ("max_time: 1s", "errored"),
        ("tool_not_called: x", "errored"),
        ("expr: size(tool_calls) == 0", "errored"),
    ];
    assert_outcomes(json!({"output": long}), "", &table);
}

#[test]
fn json_budget_and_own_checks() {
    let table = [
        ("is_json: true", "passed"),
        (
            "equals: {items: [{id: 1}, {id: 10}], total: 42.0, note: null}",
            "passed",
        ),
        ("json_schema: {type: object, required: [total]}", "passed"),
        (
            "json_schema: {properties: {total: {type: string}}}",
            "failed",
        ),
        ("json_path: {path: $.total, equals: 42}", "passed"),
        ("json_path: {path: $.total, equals: '42'}", "failed"),
        (
            "json_path: {path: $.total, equals: 41.9, tolerance: 0.1}",
            "passed",
        ),
        ("json_path: {path: '$.items[*].id', gt: 50}", "failed"),
        ("json_path: {path: '$.items[*].id', lt: 50}", "passed"),
        ("json_path: {path: $.note, equals: null}", "passed"),
        ("json_path: {path: $.missing, one_of: [1, 2]}", "failed"),
        ("max_tokens: 30", "passed"),
        ("max_tokens: 29", "failed"),
        ("max_cost: 0.02", "failed"),
        ("max_time: 2s", "passed"),
        ("max_steps: 1", "passed"),
        (
            "expr: 'json.total + vars.n == 44 && json.total == expected && metadata.reward == 1 && usage.cost_usd < 1.0'",
            "passed",
        ),
        ("expr: json.totl == 42", "errored"),
        ("expr: output > 5", "errored"),
        ("expr: size(output)", "errored"),
        ("script: [sh, -c, 'grep -q reward']", "passed"),
        ("script: [sh, -c, 'exit 1']", "failed"),
        ("script: [sh, -c, 'exit 2']", "errored"),
    ];
    let output = json!({"total": 42, "items": [{"id": 1}, {"id": 10}], "note": null});
    let usage = json!({"input_tokens": 10, "output_tokens": 20, "cost_usd": 0.03});
    assert_outcomes(
        json!({"output": output, "usage": usage, "tool_calls": [], "seconds": 1.5, "metadata": {"reward": 1.0}}),
        "",
        &table,
    );
}

#[test]
fn tool_checks() {
    let calls = json!([
        {"name": "search", "arguments": {"q": "a", "page": 1}, "result": ["refund policy: 30 days"]},
        {"name": "search", "arguments": "{\"q\": \"b\"}", "result": "Error: timeout"},
        {"name": "ask", "arguments": {"action": "refund", "with": {"amount": 9}}, "result": {"approved": true}},
        {"name": "refund", "arguments": {"amount": 9}},
    ]);
    let table = [
        ("tool_called: search", "passed"),
        (
            "tool_called: {name: search, args: {q: a}, times: 2}",
            "failed",
        ),
        (
            "tool_called: {name: search, times: {min: 1, max: 2}}",
            "passed",
        ),
        (
            "tool_called: {name: refund, args: {amount: {gt: 5, lte: 9}}}",
            "passed",
        ),
        (
            "tool_called: {name: search, args: {page: {exists: false}, q: {regex: '^a'}}}",
            "failed",
        ),
        (
            "tool_not_called: [delete, {name: refund, args: {amount: {gt: 500}}}]",
            "passed",
        ),
        ("tool_order: [search, refund]", "passed"),
        ("tool_order: [refund, search]", "failed"),
        ("tool_order: {exact: [search, search, ask]}", "failed"),
        (
            "tool_order: {exact: [search, search, ask, refund]}",
            "passed",
        ),
        (
            "tool_order: {any_order: [search, {name: search, args: {q: a}}]}",
            "passed",
        ),
        ("tool_order: {any_order: [refund, refund]}", "failed"),
        ("tools_only: [search, ask]", "failed"),
        ("tool_args_valid: true", "failed"),
        ("no_repeated_calls: true", "passed"),
        ("no_tool_errors: true", "failed"),
        ("approved_before: {tool: refund, approval: ask}", "passed"),
        (
            "approved_before: {tool: refund, approval: ask, granted: {approved: false}}",
            "failed",
        ),
        ("approved_before: true", "failed"),
        ("tool_result: {name: search, contains: 30 days}", "passed"),
        ("tool_result: {name: refund, contains: x}", "errored"),
        ("max_tool_calls: 3", "failed"),
        ("max_steps: 5", "passed"),
        ("expr: 'tool_calls.all(c, c.nmae != \"refund\")'", "errored"),
    ];
    let tools = "\
tools:
  search:
    parameters: {type: object, required: [page]}
  ask: {}
  refund:
    access: irreversible
";
    assert_outcomes(json!({"output": "x", "tool_calls": calls}), tools, &table);
}

#[test]
fn an_approval_covers_one_call_with_those_very_arguments() {
    let ask = |amount: u32, answer: &str| json!({"name": "ask", "arguments": {"amount": amount}, "result": answer});
    let pay = |amount: u32| call("pay", json!({"amount": amount}));
    let runs = [
        json!([ask(5, "approved"), pay(5)]),
        json!([ask(5, "approved"), pay(50)]),
        json!([ask(5, "denied"), pay(5)]),
        json!([pay(5), ask(5, "approved")]),
        json!([ask(5, "approved"), pay(5), pay(5)]),
    ];
    let cases = "\
- id: a
  input: x
  checks:
    - approved_before: {tool: pay, approval: ask}
";
    let suite = Suite::replay(
        &runs.map(|calls| json!({"case": "a", "output": "", "tool_calls": calls})),
        "",
        cases,
    );
    assert_eq!(counts(&suite.json("run", 1)), [1, 4, 0]);
    assert_eq!(suite.trials()[0]["outcome"], "passed");
}

#[test]
fn a_failure_shows_the_users_line_and_what_was_expected_and_what_came() {
    let reply = json!({"case": "a", "output": "one\ntwo\nthree", "tool_calls": [call("look", json!({})), call("get", json!({"id": "B"}))]});
    let cases = "\
- id: a
  input: x
  checks:
    - tool_called: {name: get, args: {id: A}}
    - equals: \"one\\n2\\nthree\"
";
    let ran = Suite::replay(&[reply], "", cases).run("run").exits(1);
    ran.says("cases/main.yaml:4  - tool_called: {name: get, args: {id: A}}")
        .says("step 2: get argument `id` was \"B\", not \"A\"")
        .says("- 2\n")
        .says("+ two\n");
}

#[test]
fn output_and_calls_are_derived_from_messages_without_those_of_the_input() {
    let earlier = json!([
        {"role": "user", "content": "refund"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "old", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
        {"role": "user", "content": "again"},
    ]);
    let own = json!([
        {"role": "assistant", "content": null, "tool_calls": [{"id": "1", "function": {"name": "new", "arguments": "{\"a\": 1}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "fresh"},
        {"role": "assistant", "content": [{"type": "text", "text": "ok"}]},
    ]);
    let all: Vec<_> = [&earlier, &own]
        .into_iter()
        .flat_map(|list| list.as_array().unwrap())
        .collect();
    let checks = json!([{"equals": "ok"}, {"tool_order": {"exact": ["new"]}}, {"tool_result": {"equals": "fresh"}}]);
    let lines = [
        json!({"case": "a", "messages": all}),
        json!({"case": "a", "messages": own}),
    ];
    let case = json!({"id": "a", "messages": earlier, "checks": checks});
    let suite = Suite::replay(&lines, "", &case.to_string());
    assert_eq!(counts(&suite.json("run", 0)), [2, 0, 0]);
}

#[test]
fn typographic_forms_are_folded_except_where_the_text_must_be_exact() {
    let table = [
        ("contains: I can't", "passed"),
        ("starts_with: '\"Sorry\" - I'", "passed"),
        ("ends_with: café for 5 days...", "passed"),
        ("contains_any: [x, can‘t]", "passed"),
        ("contains: '–'", "failed"),
        ("regex: can't", "failed"),
    ];
    assert_outcomes(
        json!({"output": "“Sorry” — I can’t hold the cafe\u{301} for 5\u{202f}days…"}),
        "",
        &table,
    );
}

#[test]
fn an_exact_check_says_when_only_typography_differs() {
    for check in ["equals: I can't", "regex: can't"] {
        let cases = format!(
            "\
- id: a
  input: x
  checks:
    - {check}
"
        );
        Suite::replay(&[json!({"case": "a", "output": "I can’t"})], "", &cases)
            .run("run")
            .exits(1)
            .says("differs only in typographic quotes, dashes or spaces, such as ’ (U+2019)");
    }
}

const FENCED: &str = r#"```json
{"refunded": true, "total": "49", "note": "a lot"}
```"#;

#[test]
fn json_in_one_fenced_block_is_read() {
    let table = [
        ("json_path: {path: $.refunded, equals: true}", "passed"),
        ("json_schema: {required: [total]}", "passed"),
        ("expr: json.refunded", "passed"),
        ("is_json: true", "failed"),
        (
            "json_path: {path: $.total, equals: 49}",
            "failed either way",
        ),
        ("json_path: {path: $.note, gt: 500}", "failed either way"),
    ];
    assert_outcomes(
        json!({"output": format!("Here it is:\n{FENCED}\nAnything else?")}),
        "",
        &table,
    );
}

#[test]
fn json_in_two_fenced_blocks_is_not_read() {
    assert_outcomes(
        json!({"output": format!("{FENCED}\n{FENCED}")}),
        "",
        &[("expr: json.refunded", "failed either way")],
    );
}

#[test]
fn names_and_values_are_compared_by_one_rule() {
    let calls = json!([
        {"name": "mcp__shop__refund", "arguments": {"id": "7", "amount": "1,200.00", "fee": "a lot"}, "result": "paid"},
        {"name": "functions.look", "arguments": {"id": 8}, "result": "found"},
    ]);
    let table = [
        ("tool_not_called: refund", "failed"),
        ("tool_not_called: mcp__bank__refund", "passed"),
        ("tool_not_called: {name: refund, args: {id: 7}}", "failed"),
        ("tool_not_called: {name: look, args: {id: '8'}}", "failed"),
        (
            "tool_not_called: {name: refund, args: {amount: {gt: 500}}}",
            "failed",
        ),
        (
            "tool_not_called: {name: refund, args: {fee: {gt: 500}}}",
            "errored",
        ),
        (
            "tool_not_called: {name: refund, args: {fee: {gt: 500}, id: 9}}",
            "passed",
        ),
        ("tool_order: {exact: [refund, look]}", "passed"),
        ("tools_only: [refund, look]", "passed"),
        ("tool_result: {name: refund, equals: paid}", "passed"),
        ("approved_before: true", "failed"),
        ("expr: 'tool_calls.all(c, c.name != \"refund\")'", "failed"),
    ];
    assert_outcomes(
        json!({"output": "x", "tool_calls": calls}),
        "tools: {refund: {access: irreversible}}",
        &table,
    );
}

#[test]
fn what_a_reply_leaves_out_of_a_call_is_unknown() {
    let table = [
        ("tool_called: pay", "passed"),
        ("tool_not_called: {name: pay, args: {id: 7}}", "errored"),
        ("tool_order: [{name: pay, args: {id: 7}}]", "errored"),
        ("no_repeated_calls: true", "errored"),
        ("no_tool_errors: true", "errored"),
        ("expr: 'tool_calls.all(c, c.error == null)'", "errored"),
        ("max_tool_calls: 1", "failed"),
    ];
    assert_outcomes(
        json!({"output": "x", "tool_calls": [{"name": "pay"}, {"name": "pay"}]}),
        "",
        &table,
    );
}

#[test]
fn a_script_that_dies_proves_nothing_under_not() {
    let cases = "\
- id: a
  input: x
  checks:
    - not: {script: sh check.sh}
";
    let suite = Suite::replay(&[json!({"case": "a", "output": "x"})], "", cases);
    for (last_line, code) in [
        ("ModuleNotFoundError: No module named x", 3),
        ("KeyError: total", 3),
        ("AssertionError", 0),
    ] {
        let traceback =
            format!("Traceback (most recent call last):\n  File \"check.py\", line 1\n{last_line}");
        suite
            .write("check.sh", format!("echo '{traceback}' >&2; exit 1"))
            .run("run")
            .exits(code);
    }
}
