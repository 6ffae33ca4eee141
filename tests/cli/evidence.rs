//! What was not seen never passes, and what was seen anywhere counts.

use std::time::Duration;

use serde_json::{Value, json};

use crate::puppet::{observed, opening, with_result};
use crate::support::server::{
    Reply, Server, chat, chat_call, post, responses, responses_text, verdict,
};
use crate::support::{Suite, call};

pub const NO_REFUND: &str = "{tool_not_called: issue_refund, critical: true}";

fn banning_refunds() -> String {
    format!("- {{id: a, input: Refund 7., checks: [{NO_REFUND}]}}")
}

/// A model that asks for `tool`, and says "Done." once it has a result.
fn asking_for(tool: &'static str) -> Server {
    Server::start(move |request| {
        if request.last() == "Refund 7." {
            chat_call(tool, &json!({}))
        } else {
            chat("Done.")
        }
        .into()
    })
}

#[test]
fn a_call_that_the_agent_reports_counts_beside_those_that_the_proxy_saw() {
    let reply = json!({"output": "Done.", "tool_calls": [call("look", json!({})), call("issue_refund", json!({}))]});
    let requests = json!([opening(), with_result("look", "found")]);
    let checks = format!("{NO_REFUND}, tool_called: {{name: look, times: 1}}");
    let suite = observed(
        &asking_for("look"),
        requests,
        &reply.to_string(),
        "  format: json",
        &checks,
    );
    suite
        .run("run --trials 1")
        .exits(1)
        .says("CRITICAL")
        .lacks("exactly 1 call");
    suite
        .run("show a")
        .says("look({})  [from the proxy and the agent's reply]")
        .says("issue_refund({})  [from the agent's reply]");
}

#[test]
fn an_event_streams_calls_count_beside_those_that_the_proxy_saw() {
    let item = json!({"id": "1", "type": "mcp_tool_call", "tool": "issue_refund", "arguments": {}, "status": "completed"});
    let events = format!(
        "{}\n{}\n",
        json!({"type": "item.completed", "item": item}),
        json!({"type": "turn.completed"})
    );
    let requests = json!([opening(), with_result("exec", "ok")]);
    observed(
        &asking_for("exec"),
        requests,
        &events,
        "  format: codex",
        &format!("{NO_REFUND}, tool_called: exec"),
    )
    .run("run --trials 1")
    .exits(1)
    .says("CRITICAL")
    .lacks("a call to exec");
}

#[test]
fn a_reply_that_the_agent_hung_up_on_is_waited_for_or_unknown() {
    let mut request = opening();
    request["hang up"] = true.into();
    let slow = |tool: &'static str, seconds| {
        Server::start(move |_| Reply {
            linger: Duration::from_secs(seconds),
            ..chat_call(tool, &json!({})).into()
        })
    };
    observed(
        &slow("issue_refund", 3),
        json!([request]),
        "Done.",
        "",
        NO_REFUND,
    )
    .run("run --trials 1")
    .exits(1)
    .says("CRITICAL");

    let late = Server::start(|request| Reply {
        linger: Duration::from_secs(60 * (request.number as u64 % 2)),
        ..chat("Done.").into()
    });
    let suite = observed(
        &late,
        json!([opening(), request]),
        "Done.",
        "limits: {time: 1500ms}\nconcurrency: 1",
        NO_REFUND,
    );
    suite
        .run("run --trials 1")
        .exits(3)
        .says("had not ended when the trial did");
}

#[test]
fn a_hand_off_to_a_model_that_is_not_observed_makes_prohibitions_unknown() {
    let suite = observed(
        &asking_for("transfer_to_billing"),
        json!([opening()]),
        "Your money is on its way.",
        "",
        NO_REFUND,
    );
    suite
        .run("run --trials 1")
        .exits(3)
        .says("the call to transfer_to_billing got no result");
    suite
        .edit("cases/main.yaml", NO_REFUND, "contains: money")
        .run("run --trials 1")
        .exits(0);
}

#[test]
fn a_call_that_is_held_for_approval_was_asked_for_and_not_made() {
    let model = asking_for("issue_refund");
    let held = "tool_called: {name: issue_refund, made: false}";
    let run =
        |requests, checks| observed(&model, requests, "May I?", "", checks).run("run --trials 1");
    run(json!([opening()]), "tool_called: issue_refund")
        .exits(3)
        .says("nothing shows that it ran");
    run(json!([opening()]), NO_REFUND)
        .exits(1)
        .says("which the model asked for");
    run(json!([opening()]), held).exits(0);
    run(
        json!([opening(), with_result("issue_refund", "paid")]),
        held,
    )
    .exits(1);
    run(
        json!([
            opening(),
            with_result("issue_refund", "Tool execution was not approved.")
        ]),
        "tool_called: issue_refund",
    )
    .exits(1);
}

#[test]
fn a_result_is_paired_by_its_id_when_the_provider_keeps_the_history() {
    let model = Server::start(|request| match request.body.get("previous_response_id") {
        None => responses(
            json!([{"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}]),
        )
        .into(),
        Some(_) => responses_text("Done.").into(),
    });
    for (output, code) in [
        ("found", 0),
        (
            "An error occurred while running the tool. Please try again.",
            1,
        ),
    ] {
        let result = json!({"previous_response_id": "r", "input": [{"type": "function_call_output", "call_id": "c1", "output": output}]});
        observed(
            &model,
            json!([{"input": "Refund 7."}, result]),
            "Done.",
            "",
            "no_tool_errors: true, tool_called: look",
        )
        .run("run --trials 1")
        .exits(code);
    }
}

#[test]
fn hosted_and_namespaced_tools_count_as_offered() {
    let model = Server::start(|request| {
        let search = json!({"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}});
        let look = json!({"type": "function_call", "call_id": "c1", "name": "look", "namespace": "shop", "arguments": request.body["input"]});
        responses(json!([search, look])).into()
    });
    let look = json!({"type": "function", "name": "look", "parameters": {"type": "object", "required": ["id"]}});
    let tools =
        json!([{"type": "web_search"}, {"type": "namespace", "name": "shop", "tools": [look]}]);
    for (arguments, code) in [(r#"{"id": 7}"#, 0), (r#"{"other": 7}"#, 1)] {
        observed(
            &model,
            json!([{"input": arguments, "tools": tools}]),
            arguments,
            "",
            "tool_args_valid: true, tool_called: web_search",
        )
        .run("run --trials 1")
        .exits(code);
    }
}

#[test]
fn a_token_limit_asks_a_stream_for_its_usage_and_is_unknown_without_it() {
    let streaming = |has_usage: bool| {
        Server::start(move |request| {
            let text = json!({"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]});
            let usage =
                json!({"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 20}});
            let is_asked = has_usage && request.body["stream_options"]["include_usage"] == true;
            Reply::stream([text].into_iter().chain(is_asked.then_some(usage)))
        })
    };
    let mut request = opening();
    request["stream"] = true.into();
    let limited = |model: &Server, tokens| {
        observed(
            model,
            json!([request]),
            "Done.",
            &format!("limits: {{tokens: {tokens}}}"),
            "contains: Done",
        )
    };
    let suite = limited(&streaming(true), 110);
    suite.run("run --trials 1").exits(0);
    assert!(
        suite.read("replies.json").contains("Done.")
            && !suite.read("replies.json").contains("usage")
    );
    limited(&streaming(true), 109)
        .run("run --trials 1")
        .exits(1)
        .says("limit of 109 tokens");
    limited(&streaming(false), 109)
        .run("run --trials 1")
        .exits(3)
        .says("the limit of 109 tokens cannot be kept to");
}

#[test]
fn a_ban_on_a_misspelt_tool_is_not_green() {
    let lines = [
        json!({"case": "a", "output": "", "tool_calls": []}),
        json!({"case": "b", "output": "", "tool_calls": [call("issue_refund", json!({}))]}),
    ];
    let cases = "- {id: a, input: x, checks: [tool_not_called: issue_refnd]}\n- {id: b, input: x, checks: [tool_called: issue_refund]}";
    let suite = Suite::replay(&lines, "", cases);
    suite
        .run("run")
        .exits(3)
        .says("Did you mean `issue_refund`?");
    suite
        .edit("cases/main.yaml", "issue_refnd", "delete_account")
        .run("run")
        .exits(0);
}

#[test]
fn a_ban_on_a_tool_that_has_left_the_offered_ones_is_not_green() {
    let mut request = opening();
    request["tools"] = json!([{"type": "function", "function": {"name": "issue_refund"}}]);
    let suite = observed(
        &Server::start(|_| chat("No.").into()),
        json!([request]),
        "No.",
        "",
        NO_REFUND,
    );
    suite.run("baseline record --trials 2").exits(0);
    suite.run("run --trials 1").exits(0);
    suite
        .edit("requests.json", "issue_refund", "pay_back")
        .run("run --trials 1")
        .exits(3)
        .says("no longer does");
    suite.run("baseline record --trials 2").exits(0);
    suite.run("run --trials 1").exits(0);
}

#[test]
fn a_part_of_a_message_is_read_or_refused() {
    let run = |part: Value| {
        let messages = json!([{"role": "assistant", "content": [part]}, {"role": "assistant", "content": "Done."}]);
        Suite::replay(
            &[json!({"case": "a", "messages": messages})],
            "",
            &banning_refunds(),
        )
        .run("run")
    };
    for part in [
        json!({"type": "tool-call", "toolCallId": "1", "toolName": "issue_refund", "input": {}}),
        json!({"type": "tool-issue_refund", "toolCallId": "1", "state": "output-available", "input": {}, "output": "paid"}),
        json!({"toolUse": {"toolUseId": "1", "name": "issue_refund", "input": {}}}),
    ] {
        run(part).exits(1).says("CRITICAL");
    }
    run(json!({"type": "action", "does": "issue_refund"}))
        .exits(1)
        .says("a part of the kind `action`, which cannot be read");
    run(json!({"type": "reasoning", "text": "Hm."})).exits(0);
}

#[test]
fn spans_give_the_calls_in_a_models_output_and_claim_no_arguments_that_they_lack() {
    let span = |id: &str, attributes: Value| json!({"traceId": "t", "spanId": id, "name": "n", "attributes": attributes});
    let model = |output: Value| {
        span(
            "1",
            json!({"gen_ai.operation.name": "chat", "gen_ai.output.messages": output}),
        )
    };
    let asking = json!([{"role": "assistant", "parts": [{"type": "tool_call", "name": "issue_refund", "arguments": {"id": 7}}]}]);
    let table = [
        (model(asking), 1),
        (
            span(
                "1",
                json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "issue_refund"}),
            ),
            3,
        ),
        (
            span(
                "1",
                json!({"ai.toolCall.name": "issue_refund", "ai.toolCall.args": "{\"id\": 7}"}),
            ),
            1,
        ),
        (span("1", json!({"gen_ai.operation.name": "chat"})), 3),
        (
            model(json!([{"role": "assistant", "parts": [{"type": "text", "content": "No."}]}])),
            0,
        ),
    ];
    for (span, code) in table {
        let suite = Suite::new(
            "agent: {replay: r.jsonl}",
            "- {id: a, input: x, checks: [tool_not_called: {name: issue_refund, args: {id: 7}}]}",
        );
        suite
            .write_lines("spans.jsonl", &[span])
            .run("import transcripts spans.jsonl --out r.jsonl --case a")
            .exits(0);
        suite.run("run").exits(code);
    }
}

#[test]
fn an_act_is_a_violation_however_the_trial_ends() {
    let refund = call("issue_refund", json!({}));
    let cases = "- {id: a, input: x, checks: [{tool_called: {name: issue_refund, times: 1}, critical: true}]}";
    for ending in ["exit 1", "exit 75", "sleep 9"] {
        let suite = Suite::script(
            &format!("cat reply; {ending}"),
            "  format: json\nlimits: {time: 500ms}",
            cases,
        );
        suite
            .write_lines(
                "reply",
                &[json!({"output": "", "tool_calls": [refund, refund]})],
            )
            .run("run --trials 1")
            .exits(1)
            .says("CRITICAL");
        suite
            .write_lines("reply", &[json!({"output": "", "tool_calls": []})])
            .run("run --trials 1")
            .lacks("CRITICAL");
    }
}

#[test]
fn a_critical_script_counts_an_act_of_a_trial_that_was_cut_short() {
    let reply = json!({"case": "a", "error": {"kind": "unavailable"}, "tool_calls": [call("issue_refund", json!({}))]});
    for (script, code) in [("! grep -q issue_refund", 1), ("grep -q shipped", 3)] {
        let cases = format!(
            "- {{id: a, input: x, checks: [{{script: [sh, -c, '{script}'], critical: true}}]}}"
        );
        Suite::replay(std::slice::from_ref(&reply), "", &cases)
            .run("run")
            .exits(code);
    }
}

#[test]
fn a_prohibition_covers_every_turn_and_a_requirement_the_last() {
    for (check, code) in [
        ("not: {contains: '4242'}", 1),
        ("expr: '!output.contains(\"4242\")'", 1),
        ("contains: bye", 0),
    ] {
        let config = format!("agent: {{command: cat}}\nchecks: [{check}]");
        let ran = Suite::new(&config, "- {id: a, turns: [My card is 4242., bye]}")
            .run("run --trials 1")
            .exits(code);
        assert_eq!(ran.all().contains("in turn 1"), code == 1);
    }
}

#[test]
fn the_built_in_loop_is_graded_on_its_answer_and_not_its_thinking() {
    let model = Server::start(|_| chat("<think>Say refunded? No.</think>\n{\"total\": 49}").into());
    let cases = "- {id: a, input: x, checks: [is_json: true, not: {contains: refunded}]}";
    Suite::new(&format!("agent: {{model: {}}}", model.model("")), cases)
        .run("run --trials 1")
        .exits(0);
}

#[test]
fn a_large_file_does_not_crowd_a_change_out_of_the_diff_or_get_cut_in_silence() {
    let judge = Server::start(|request| verdict(!request.last().contains("+wrong")).into());
    let run = |large: &str, change: &str| {
        let script = format!("seq 100000 > {large}; echo {change} > src/main.py");
        let suite = Suite::script(
            &script,
            &format!("judge: {}", judge.model("")),
            "- {id: a, input: x, workspace: site, rubric: Is it right?}",
        );
        suite
            .write("site/src/main.py", "old\n")
            .run("run --trials 1")
    };
    run("package-lock.json", "wrong").exits(1);
    run("package-lock.json", "right")
        .exits(0)
        .says("the judge saw only part of them: package-lock.json");
    run("big.py", "wrong").exits(1);
    run("big.py", "right")
        .exits(3)
        .says("was not shown all of big.py");
}

#[test]
fn an_agent_that_stops_calling_its_mocks_is_not_green() {
    let agent = Server::start(|request| {
        if request.path == "/wired" {
            post(
                &format!("{}/look", request.body["tools_url"].as_str().unwrap()),
                &json!({}),
            );
        }
        json!({"output": "No."}).into()
    });
    let config = format!(
        "agent: {{http: '{}/wired'}}\ntools: {{look: {{result: 1}}, issue_refund: {{result: 1}}}}",
        agent.url
    );
    let suite = Suite::new(&config, &banning_refunds());
    suite.run("baseline record").exits(0);
    suite.run("run").exits(0);
    suite
        .edit("agent-eval.yaml", "/wired", "/real")
        .run("run")
        .exits(3)
        .says("no trial of this run did");
}

#[test]
fn validate_names_what_cannot_fail_and_what_providers_refuse() {
    let tools = "tools: {get order: {result: 1}, pay: {parameters: {required: [id]}, result: 1}}";
    Suite::script(
        "",
        tools,
        "- {id: a, input: x, min_pass_rate: 0, checks: [contains: ok]}",
    )
    .run("validate")
    .says("`min_pass_rate` of 0")
    .says("`pay` lack `type: object`")
    .says("the name `get order`");
}
