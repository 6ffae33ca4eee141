//! Small operations on text that users or agents wrote.

use std::borrow::Cow;

/// At most `most` characters, with an ellipsis where some were dropped.
pub(crate) fn clip(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Spells out the characters that a terminal would obey, or that XML forbids. Line ends and tabs
/// stay.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut spelt = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_active(c) {
            spelt.extend(c.escape_default());
        } else {
            spelt.push(c);
        }
    }
    spelt.into()
}

fn is_active(c: char) -> bool {
    let sets_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_noncharacter = matches!(c, '\u{fffe}' | '\u{ffff}');
    (c.is_control() && c != '\n' && c != '\t') || sets_direction || is_noncharacter
}

/// [`inert`], clipped, on one line.
pub(crate) fn one_line(text: &str, most: usize) -> String {
    inert(&clip(text.trim(), most))
        .replace('\n', "\\n")
        .replace('\t', " ")
}

/// With its first letter in upper case.
pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// "1 case", "2 cases".
pub(crate) fn count<N: std::fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    match (number.as_str(), noun) {
        ("1", _) => format!("1 {noun}"),
        (_, "criterion") => format!("{number} criteria"),
        _ => format!("{number} {noun}s"),
    }
}

/// "a, b, c and 4 more".
pub(crate) fn list<S: AsRef<str>>(items: impl IntoIterator<Item = S>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(most)
        .map(|item| item.as_ref().to_owned())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// The choice that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = clip(word, 100).to_lowercase().replace(['-', ' '], "_");
    let scored = choices.into_iter().map(|choice| {
        (
            strsim::normalized_damerau_levenshtein(&word, &choice.to_lowercase().replace('-', "_")),
            choice,
        )
    });
    scored
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}

/// Whether `word` is `name`, or is at most `slips` wrong, missing, added or swapped letters away
/// from it.
pub(crate) fn is_within_slips(word: &str, name: &str, slips: usize) -> bool {
    word.chars().count().abs_diff(name.chars().count()) <= slips
        && strsim::osa_distance(word, name) <= slips
}

/// The plainest words for yes and no, in any letter case.
pub(crate) fn yes_or_no(word: &str) -> Option<bool> {
    match word.trim().to_lowercase().as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    }
}

/// A help line for a `word` that is none of `choices`.
pub(crate) fn suggest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str> + Clone,
) -> String {
    match closest(word, choices.clone()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.clone().into_iter().next().is_none() => {
            "there are none to choose from".into()
        }
        None => format!("choose from: {}", list(choices, 40)),
    }
}

/// A word as it must be typed in a shell, for the commands that reports suggest.
pub(crate) fn shell_word(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "''".into(), Cow::into_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_never_reach_a_terminal() {
        assert_eq!(
            inert("a\x1b[2Jb\r\nc\u{9b}\u{202e}\r"),
            "a\\u{1b}[2Jb\nc\\u{9b}\\u{202e}\\r"
        );
        assert_eq!(one_line("é\nééé", 3), "é\\né…");
    }

    #[test]
    fn suggestions_forgive_case_and_dashes() {
        assert_eq!(
            closest("Tool-Caled", ["tool_called", "tool_order"]),
            Some("tool_called")
        );
        assert_eq!(closest("banana", ["tool_called"]), None);
    }
}
