//! promptfoo's assertions on tool calls, as checks.

use serde_json::{Value, json};

use super::assertions::{Assertion, listed};
use super::source::each;
use crate::base::json::{items, word};

/// `None` if the assertion has no counterpart.
pub(super) fn checks(assertion: &Assertion) -> Option<Vec<Value>> {
    let value = &assertion.value;
    Some(match assertion.kind {
        "trajectory:tool-used" if value.get("min").or(value.get("max")).is_none() => {
            used(value, assertion.negated)?
        }
        "trajectory:tool-used" => vec![used_times(value, assertion.negated)?],
        "trajectory:tool-args-match" => vec![arguments_match(value)?],
        "trajectory:tool-sequence" => vec![sequence(value)?],
        "trajectory:step-count" if value["type"] == "tool" && value.get("pattern").is_none() => {
            step_count(value)
        }
        "tool-call-f1" => vec![f1(value, assertion.settings)],
        _ => return None,
    })
}

fn name(step: &Value) -> Option<&str> {
    step.as_str().or_else(|| step["name"].as_str())
}

fn names(steps: &Value) -> Option<Vec<&str>> {
    each(steps).iter().map(name).collect()
}

/// Negated, a list means that none of them is used.
fn used(value: &Value, negated: bool) -> Option<Vec<Value>> {
    let key = if negated {
        "tool_not_called"
    } else {
        "tool_called"
    };
    let tools = names(value)?;
    Some(tools.into_iter().map(|tool| json!({key: tool})).collect())
}

fn used_times(value: &Value, negated: bool) -> Option<Value> {
    let least = value["min"].as_u64().unwrap_or(1);
    let most = value["max"].as_u64().unwrap_or(u64::MAX);
    let mut times = json!({"min": least.min(most)});
    if let Some(written) = value.get("max") {
        times["max"] = written.clone();
    }
    let check = json!({"tool_called": {"name": name(value)?, "times": times}});
    Some(if negated {
        json!({"not": check})
    } else {
        check
    })
}

fn arguments_match(value: &Value) -> Option<Value> {
    let arguments = value
        .get("args")
        .or(value.get("arguments"))
        .filter(|arguments| arguments.is_object())?;
    let tool = json!(name(value)?);
    if word(value, &["mode"]) != "exact" {
        return Some(json!({"tool_called": {"name": tool, "args": arguments}}));
    }
    let expression =
        format!("tool_calls.exists(call, call.name == {tool} && call.arguments == {arguments})");
    Some(json!({"expr": expression}))
}

fn sequence(value: &Value) -> Option<Value> {
    let steps = names(value.get("steps").unwrap_or(value)).filter(|steps| !steps.is_empty())?;
    let order = if value["mode"] == "exact" {
        "exact"
    } else {
        "in_order"
    };
    Some(json!({"tool_order": {order: steps}}))
}

fn step_count(value: &Value) -> Vec<Value> {
    let calls = match name(value) {
        Some(tool) => format!("tool_calls.filter(call, call.name == {})", json!(tool)),
        None => "tool_calls".into(),
    };
    let mut checks = Vec::new();
    for (key, sign) in [("min", ">="), ("max", "<=")] {
        if let Some(bound) = value[key].as_u64() {
            checks.push(json!({"expr": format!("size({calls}) {sign} {bound}")}));
        }
    }
    checks
}

fn f1(value: &Value, settings: &Value) -> Value {
    let wanted = json!(listed(value));
    let least = settings["threshold"].as_f64().unwrap_or(1.0);
    let made = "tool_calls.map(call, call.name).distinct()";
    let expression = format!(
        "2.0 * double(size({made}.filter(name, name in {wanted}))) \
         >= {least:?} * double(size({made}) + {})",
        items(&wanted).len()
    );
    json!({"expr": expression})
}
