//! What a matcher asks for, in words.

use std::fmt;

use super::{Bound, Matcher, Position, quoted};

fn join(parts: &[Matcher], word: &str) -> String {
    let parts: Vec<_> = parts.iter().map(Matcher::to_string).collect();
    parts.join(word)
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equals(value) => f.write_str(&quoted(value)),
            Self::Text {
                position,
                text,
                ignore_case,
            } => {
                let verb = match position {
                    Position::Whole => "",
                    Position::Anywhere => "containing ",
                    Position::Start => "starting with ",
                    Position::End => "ending with ",
                };
                write!(
                    f,
                    "{verb}\"{text}\"{}",
                    if *ignore_case { " in any case" } else { "" }
                )
            }
            Self::Regex(regex) => write!(f, "matching /{}/", regex.as_str()),
            Self::Near { value, tolerance } => write!(f, "{value} ± {tolerance}"),
            Self::Compare(bound, limit) => {
                let words = match bound {
                    Bound::Above => "above",
                    Bound::AtLeast => "at least",
                    Bound::Below => "below",
                    Bound::AtMost => "at most",
                };
                write!(f, "{words} {limit}")
            }
            Self::Exists(wanted) => f.write_str(if *wanted { "present" } else { "absent" }),
            Self::Schema(_) => f.write_str("fitting the schema"),
            Self::Subset(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|(key, field)| format!("{key}: {field}"))
                    .collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
            Self::Items(items) => write!(f, "[{}]", join(items, ", ")),
            Self::All(parts) => f.write_str(&join(parts, " and ")),
            Self::Any(parts) => f.write_str(&join(parts, " or ")),
            Self::Not(inner) => write!(f, "not {inner}"),
        }
    }
}
