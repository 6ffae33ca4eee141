//! Fills `{{ name }}` in rubrics, prompts and request bodies. Values are never read as templates
//! themselves.

use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::base::json::as_text;
use crate::base::limits::TEMPLATE_STEPS;
use crate::base::text::suggest;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(TEMPLATE_STEPS));
    environment.set_auto_escape_callback(|name| {
        if name == "json" {
            AutoEscape::Json
        } else {
            AutoEscape::None
        }
    });
    environment
});

pub(crate) type Names = Map<String, Value>;

/// The name in a template that is nothing but `{{ name }}`.
fn lone_name(template: &str) -> Option<&str> {
    let inner = template
        .trim()
        .strip_prefix("{{")?
        .strip_suffix("}}")?
        .trim();
    (!inner.is_empty()
        && inner
            .chars()
            .all(|c| c.is_alphanumeric() || c == '_' || c == '.'))
    .then_some(inner)
}

fn look_up<'a>(path: &str, names: &'a Names) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let first = names.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

fn render_as(kind: &str, template: &str, names: &Names) -> Result<String, String> {
    let compiled = ENVIRONMENT
        .template_from_named_str(kind, template)
        .map_err(|error| format!("bad template: {}", error.detail().unwrap_or("syntax error")))?;
    compiled.render(Serde(names)).map_err(|error| {
        let mut unknown: Vec<_> = compiled
            .undeclared_variables(true)
            .into_iter()
            .filter(|name| look_up(name, names).is_none())
            .collect();
        unknown.sort();
        match unknown.first() {
            Some(name) => format!(
                "`{name}` is not defined; {}",
                suggest(name, names.keys().map(String::as_str))
            ),
            None => format!(
                "the template failed: {}",
                error
                    .detail()
                    .map_or_else(|| error.kind().to_string(), str::to_owned)
            ),
        }
    })
}

pub(crate) fn render(template: &str, names: &Names) -> Result<String, String> {
    if !template.contains("{{") && !template.contains("{%") {
        return Ok(template.to_owned());
    }
    match lone_name(template).and_then(|name| look_up(name, names)) {
        Some(value) if template.trim() == template => Ok(as_text(value).into_owned()),
        _ => render_as("text", template, names),
    }
}

/// Fills each string of a JSON value by itself, so that quotes in data cannot reshape it. A string
/// that is only `{{ name }}` becomes that value, whatever its type.
pub(crate) fn render_json(template: &Value, names: &Names) -> Result<Value, String> {
    match template {
        Value::String(text) => match lone_name(text).and_then(|name| look_up(name, names)) {
            Some(value) => Ok(value.clone()),
            None => render(text, names).map(Value::from),
        },
        Value::Array(items) => items.iter().map(|item| render_json(item, names)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| Ok((key.clone(), render_json(value, names)?)))
            .collect(),
        other => Ok(other.clone()),
    }
}

/// A request body. One written as text must give JSON, and its values are written as JSON.
pub(crate) fn render_body(template: &Value, names: &Names) -> Result<Value, String> {
    match template
        .as_str()
        .map(|text| (text, serde_json::from_str(text)))
    {
        None => render_json(template, names),
        Some((_, Ok(parsed))) => render_json(&parsed, names),
        Some((text, Err(_))) => serde_json::from_str(&render_as("json", text, names)?)
            .map_err(|error| format!("the body is not JSON: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_stay_data() {
        let hostile = "\"}, {# {{ other }} <b>\n";
        let names = json!({"input": hostile, "n": [1]})
            .as_object()
            .unwrap()
            .clone();
        assert_eq!(
            render("Q: {{ input }}", &names).unwrap(),
            format!("Q: {hostile}")
        );
        for body in [
            json!({"q": "{{ input }}", "n": "{{n}}"}),
            json!(r#"{"q": "{{ input }}", "n": "{{ n }}"}"#),
            json!(r#"{"q": {{ input }}, "n": {{ n | tojson }}}"#),
        ] {
            assert_eq!(
                render_body(&body, &names).unwrap(),
                json!({"q": hostile, "n": [1]})
            );
        }
        assert_eq!(
            render("{{ inptu }}", &names).unwrap_err(),
            "`inptu` is not defined; did you mean `input`?"
        );
    }
}
