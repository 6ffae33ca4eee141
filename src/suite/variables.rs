//! `${NAME}` and `${NAME:-default}` in the config file.

use super::loader::Environment;
use crate::base::diagnostic::Diagnostic;
use crate::input::node::{Kind, Node};

/// Fills in every text under `node`, after parsing, so that no value can change the file's
/// structure. A name that is not set stays as it was, and is added to `unset`.
pub(crate) fn expand(node: &mut Node, environment: &Environment, unset: &mut Vec<Diagnostic>) {
    match &mut node.kind {
        Kind::List(items) => items
            .iter_mut()
            .for_each(|item| expand(item, environment, unset)),
        Kind::Map(fields) => fields
            .iter_mut()
            .for_each(|field| expand(&mut field.value, environment, unset)),
        Kind::Text(text) if text.contains("${") => {
            *text = fill(text, environment, &mut |name| {
                let help = format!(
                    "export {name}, or give a default with ${{{name}:-value}}; `$${{` is a plain `${{`"
                );
                unset.push(
                    node.span
                        .error(format!("the environment variable {name} is not set"))
                        .help(help),
                );
            });
        }
        _ => {}
    }
}

pub(super) fn fill(
    mut text: &str,
    environment: &Environment,
    unset: &mut dyn FnMut(&str),
) -> String {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        filled.push_str(before);
        let (inner, rest) = after.split_once('}').unwrap_or_default();
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |(name, default)| (name, Some(default)));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let value = environment
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty() || default.is_none())
            .or(default);
        text = after;
        match value {
            _ if before.ends_with('$') => filled.push('{'),
            Some(value) if is_name => {
                filled.push_str(value);
                text = rest;
            }
            _ => {
                filled.push_str("${");
                is_name.then(|| unset(name));
            }
        }
    }
    filled + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_filled_once_and_never_read_again() {
        let environment = [("A".to_owned(), "${B}".to_owned())].into();
        let mut unset = Vec::new();
        let filled = fill(
            "${A} ${B:-b} $${A} ${C} ${1} ${",
            &environment,
            &mut |name| unset.push(name.to_owned()),
        );
        assert_eq!(
            (filled.as_str(), unset),
            ("${B} b ${A} ${C} ${1} ${", vec!["C".to_owned()])
        );
    }
}
