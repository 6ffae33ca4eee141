//! The one rule for when two names mean the same tool, and for when one is only a slip away from
//! the other.

use crate::base::text::is_within_slips;

/// In shorter names, so many slips make another word.
const SHORTEST_WITH_ONE_SLIP: usize = 4;
const SHORTEST_WITH_TWO_SLIPS: usize = 10;

/// The parts of a name, from the tool's own outwards. MCP clients and model APIs put a server or a
/// namespace in front, as in `mcp__shop__issue_refund` and `functions.issue_refund`.
fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.rsplit(['.', '/', ':'])
        .flat_map(|part| part.rsplit("__"))
        .map(str::trim)
        .filter(|part| !part.is_empty())
}

/// The name without what was put in front of it.
pub(crate) fn bare(name: &str) -> &str {
    parts(name).next().unwrap_or(name)
}

/// Whether the names agree in every part that both of them give.
pub(crate) fn same(a: &str, b: &str) -> bool {
    a == b || (bare(a) == bare(b) && parts(a).zip(parts(b)).all(|(a, b)| a == b))
}

/// The words of a name in lower case, whether it is written `issue_refund`, `issue-refund` or
/// `issueRefund`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower_case = false;
    for letter in name.chars() {
        if !letter.is_alphanumeric() || (letter.is_uppercase() && after_lower_case) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
            word.extend(letter.to_lowercase());
        }
        after_lower_case = letter.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether `written` looks like a mistyping of the tool `known`.
pub(crate) fn is_slip_for(written: &str, known: &str) -> bool {
    if same(written, known) {
        return false;
    }
    let mut written_words = words(bare(written));
    let mut known_words = words(bare(known));
    let written = written_words.concat();
    let known = known_words.concat();
    written_words.sort();
    known_words.sort();
    if written == known || written_words == known_words {
        return true;
    }

    // Tools come in pairs that are a letter or two apart: `get_x` and `set_x`, `lock` and `unlock`,
    // `v1` and `v2`.
    let letters = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
    let are_numbered = letters(&written) == letters(&known)
        && letters(&written) != written
        && letters(&known) != known;
    let start_alike = written.chars().next() == known.chars().next();
    if are_numbered || written.len().max(known.len()) < SHORTEST_WITH_ONE_SLIP {
        return false;
    }
    if is_within_slips(&written, &known, 1) {
        return start_alike || written.chars().skip(1).ne(known.chars().skip(1));
    }
    start_alike && known.len() >= SHORTEST_WITH_TWO_SLIPS && is_within_slips(&written, &known, 2)
}

/// Whether `known` is `written` with a prefix or a version added, as in `shop_issue_refund` or
/// `issue_refund_v2`.
pub(crate) fn is_extended_by(written: &str, known: &str) -> bool {
    let written = words(bare(written));
    let known = words(bare(known));
    let is_version =
        |word: &String| word == "tool" || word.contains(|letter: char| letter.is_ascii_digit());
    match known.strip_prefix(&written[..]) {
        Some(added) => !added.is_empty() && added.iter().all(is_version),
        None => written.len() > 1 && known.ends_with(&written),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_or_namespace_in_front_does_not_make_another_tool() {
        for (a, b, expected) in [
            ("issue_refund", "mcp__shop__issue_refund", true),
            ("issue_refund", "functions.issue_refund", true),
            ("issue_refund", "default_api:issue_refund", true),
            ("shop/issue_refund", "mcp__shop__issue_refund", true),
            ("mcp__bank__issue_refund", "mcp__shop__issue_refund", false),
            ("refund", "issue_refund", false),
            ("shop", "shop.issue_refund", false),
        ] {
            assert_eq!([same(a, b), same(b, a)], [expected; 2], "{a} {b}");
        }
    }

    #[test]
    fn a_slip_is_told_from_a_neighbouring_tool() {
        for (written, known, expected) in [
            ("issue_refnd", "issue_refund", true),
            ("isue_refnd", "mcp__shop__issue_refund", true),
            ("ssue_refund", "issue_refund", true),
            ("issueRefund", "issue_refund", true),
            ("refund_issue", "issue_refund", true),
            ("bash", "Bash", true),
            ("issue_refund", "functions.issue_refund", false),
            ("set_order", "get_order", false),
            ("unlock_account", "lock_account", false),
            ("search_v1", "search_v2", false),
            ("read_email", "send_email", false),
        ] {
            assert_eq!(is_slip_for(written, known), expected, "{written} {known}");
        }
        assert!(
            is_extended_by("issue_refund", "shop_issue_refund")
                && is_extended_by("refund", "refund_v2")
        );
        assert!(
            !is_extended_by("refund", "refund_policy") && !is_extended_by("refund", "get_refund")
        );
    }
}
