//! Open reasoning models think between tags, and many servers leave that in the text of the answer.

const TAGS: [[&str; 2]; 3] = [
    ["<think>", "</think>"],
    ["<thinking>", "</thinking>"],
    ["[THINK]", "[/THINK]"],
];

/// What follows the thinking, if `text` starts with some.
fn after_thinking<'a>(text: &'a str, [open, close]: [&str; 2]) -> Option<&'a str> {
    if let Some(thought) = text.trim_start().strip_prefix(open) {
        // Thinking that never ends was cut off before any answer.
        return Some(thought.split_once(close).map_or("", |(_, answer)| answer));
    }
    // Some chat templates open the tag themselves. An answer that only mentions it has words on
    // both sides.
    let (thought, answer) = text.split_once(close)?;
    let is_at_line_end = thought.is_empty() || thought.ends_with('\n') || answer.starts_with('\n');
    let is_unspaced = !thought.ends_with([' ', '`', '"']) && !answer.starts_with([' ', '`', '"']);
    (!thought.contains(open) && (is_at_line_end || is_unspaced)).then_some(answer)
}

pub(crate) fn remove(text: &mut String) {
    while let Some(answer) = TAGS.into_iter().find_map(|tags| after_thinking(text, tags)) {
        *text = answer.trim_start().to_owned();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_answer_is_left() {
        for (text, answer) in [
            ("<think>Say refunded?</think>\n\nNo.", "No."),
            ("Say refunded?\n</think>\nNo.", "No."),
            ("<think>One.</think><think>Two.</think>No.", "No."),
            ("<think>Say refunded", ""),
            ("Close it with `</think>`.", "Close it with `</think>`."),
            (
                "Write <think>this</think>\nso.",
                "Write <think>this</think>\nso.",
            ),
        ] {
            let mut text = text.to_owned();
            super::remove(&mut text);
            assert_eq!(text, answer);
        }
    }
}
