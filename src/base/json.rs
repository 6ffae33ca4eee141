//! Reads JSON whose shape is not ours to choose.

use std::borrow::Cow;

use serde_json::Value;

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The first of `keys` that holds a string, or nothing.
pub(crate) fn word<'a>(value: &'a Value, keys: &[&str]) -> &'a str {
    keys.iter()
        .find_map(|key| value.get(key)?.as_str())
        .unwrap_or_default()
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whether an `error` field really reports one.
pub(crate) fn is_set(error: &Value) -> bool {
    !(error.is_null() || error == false || error == "")
}

/// A string as it is, and anything else as JSON.
pub(crate) fn as_text(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Cow::from)
}

/// Wire formats carry objects and lists as JSON inside a string. This takes them out.
pub(crate) fn structured(value: &Value) -> Cow<'_, Value> {
    let inner = value
        .as_str()
        .filter(|text| text.trim_start().starts_with(['{', '[']))
        .and_then(|text| serde_json::from_str(text).ok());
    inner.map_or(Cow::Borrowed(value), Cow::Owned)
}
