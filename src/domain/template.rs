//! Fills `{{ name }}` in rubrics, prompts and requests. Values are never read as templates
//! themselves.

use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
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

/// All but the unreserved characters of RFC 3986, which mean nothing in any part of an address.
const ESCAPED_IN_ADDRESS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Writes values for the place that the template's name gives: `address` or `header`.
static FOR_HTTP: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = ENVIRONMENT.clone();
    environment.set_formatter(|out, state, value| {
        let text = if value.is_none() || value.is_undefined() {
            String::new()
        } else {
            as_text(&serde_json::to_value(value).unwrap_or_default()).into_owned()
        };
        if state.name() == "address" {
            write!(out, "{}", utf8_percent_encode(&text, ESCAPED_IN_ADDRESS))?;
        } else {
            out.write_str(&text)?;
        }
        Ok(())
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

fn render_as(
    environment: &Environment,
    kind: &str,
    template: &str,
    names: &Names,
) -> Result<String, String> {
    let compiled = environment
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

pub(crate) fn has_blanks(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

pub(crate) fn render(template: &str, names: &Names) -> Result<String, String> {
    if !has_blanks(template) {
        return Ok(template.to_owned());
    }
    match lone_name(template).and_then(|name| look_up(name, names)) {
        Some(value) if template.trim() == template => Ok(as_text(value).into_owned()),
        _ => render_as(&ENVIRONMENT, "text", template, names),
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
        Some((text, Err(_))) => {
            serde_json::from_str(&render_as(&ENVIRONMENT, "json", text, names)?)
                .map_err(|error| format!("the body is not JSON: {error}"))
        }
    }
}

/// The path and query of an address. Each value is percent-encoded, and so stays in its place.
pub(crate) fn render_path(template: &str, names: &Names) -> Result<String, String> {
    if !has_blanks(template) {
        return Ok(template.to_owned());
    }
    let filled = render_as(&FOR_HTTP, "address", template, names)?;
    // No encoding protects these: clients and servers take `%2E%2E` for `..` too.
    let path = filled.split(['?', '#']).next().unwrap_or_default();
    match path.split('/').find(|part| matches!(*part, "." | "..")) {
        Some(part) => Err(format!(
            "`{part}` as a part of the path would lead to another address"
        )),
        None => Ok(filled),
    }
}

/// A header's value. HTTP has no escape for a line end, so one is refused.
pub(crate) fn render_header(template: &str, names: &Names) -> Result<String, String> {
    if !has_blanks(template) {
        return Ok(template.to_owned());
    }
    let filled = render_as(&FOR_HTTP, "header", template, names)?;
    if filled.contains(|letter: char| letter.is_ascii_control() && letter != '\t') {
        return Err("a header cannot hold a line end or a control character".into());
    }
    Ok(filled.trim().to_owned())
}

/// `text` with `port` for each `{{ port }}`. Nothing else in it is read as a template.
pub(crate) fn with_port(text: &str, port: &str) -> String {
    let mut pieces = text.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("}}") {
            Some((name, rest)) if name.trim() == "port" => filled.extend([port, rest]),
            _ => filled.extend(["{{", piece]),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_user(user: Value) -> Names {
        Names::from_iter([("user".to_owned(), user)])
    }

    #[test]
    fn a_value_stays_in_its_part_of_an_address() {
        for (user, path) in [
            (json!("a.b-c"), Some("/u/a.b-c/chat")),
            (
                json!("../x?y=#é %"),
                Some("/u/..%2Fx%3Fy%3D%23%C3%A9%20%25/chat"),
            ),
            (json!("%2e%2e"), Some("/u/%252e%252e/chat")),
            (json!("{{ user }}"), Some("/u/%7B%7B%20user%20%7D%7D/chat")),
            (json!(true), Some("/u/true/chat")),
            (json!(".."), None),
            (json!("."), None),
        ] {
            for template in ["/u/{{ user }}/chat", "/u/{{ user if user }}/chat"] {
                let filled = render_path(template, &with_user(user.clone()));
                assert_eq!(filled.ok().as_deref(), path);
            }
        }
        assert!(render_path("/{{ usr }}", &with_user(json!(1))).is_err());
    }

    #[test]
    fn a_value_cannot_start_another_header() {
        assert!(render_header("{{ user }}", &with_user(json!("a\r\nX-Admin: 1"))).is_err());
        assert_eq!(
            render_header("u {{ user }}", &with_user(json!("a/b é"))).unwrap(),
            "u a/b é"
        );
    }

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
