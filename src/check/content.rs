//! Text and JSON tests, on the output, a file or a tool's result.

use std::cell::OnceCell;

use serde_json::Value;
use serde_json_path::JsonPath;

use super::finding::{Finding, Tested, Truth, Unknown};
use crate::domain::matcher::{Matcher, Position, Quotes, Undecided, fold, quoted};
use crate::domain::spec::check::Content;
use crate::domain::trial::Mismatch;

/// The JSON that a text is, or that its one fenced block holds. Models often wrap their JSON so.
pub(crate) fn json_in(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|error| {
        let fenced = text
            .split_once("```")
            .and_then(|(_, rest)| rest.rsplit_once("```"));
        let block = fenced.map(|(block, _)| {
            block
                .trim_start()
                .trim_start_matches(|letter: char| letter.is_ascii_alphabetic())
        });
        block
            .and_then(|block| serde_json::from_str(block).ok())
            .ok_or(error)
    })
}

/// The thing under test, parsed as JSON at most once.
pub(crate) struct Subject {
    name: String,
    value: Value,
    parsed: OnceCell<serde_json::Result<Value>>,
}

impl Subject {
    pub(crate) fn new(name: &str, value: Value) -> Self {
        Self {
            name: name.into(),
            value,
            parsed: OnceCell::new(),
        }
    }

    fn json(&self) -> Result<&Value, &serde_json::Error> {
        match &self.value {
            Value::String(text) => self.parsed.get_or_init(|| json_in(text)).as_ref(),
            structured => Ok(structured),
        }
    }

    fn not_json(&self, error: &serde_json::Error) -> Mismatch {
        Mismatch::new(
            format!("{} that is JSON", self.name),
            format!("not JSON ({error}): {}", quoted(&self.value)),
        )
    }

    pub(crate) fn test<'a>(&'a self, test: &'a Content) -> Tested<'a> {
        match test {
            Content::Text(matcher) => self.test_text(matcher),
            Content::IsJson => Ok(self.is_json()),
            Content::Json(matcher) => match self.json() {
                Ok(json) => at("$", matcher, Some(json)),
                Err(error) => Ok(Finding::unfit(|| self.not_json(error))),
            },
            Content::JsonPath {
                source,
                path,
                matcher,
            } => match self.json() {
                Ok(json) => at_path(source, path, matcher, json),
                Err(error) => Ok(Finding::unfit(|| self.not_json(error))),
            },
        }
    }

    fn is_json(&self) -> Finding<'_> {
        let error = self
            .value
            .as_str()
            .and_then(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).err());
        Finding::of_requirement(error.is_none(), move || match error {
            Some(error) => self.not_json(&error),
            None => Mismatch::new(format!("{} that is JSON", self.name), quoted(&self.value)),
        })
    }

    fn test_text<'a>(&'a self, matcher: &'a Matcher) -> Tested<'a> {
        let wants_json = matches!(matcher, Matcher::Equals(Value::Object(_) | Value::Array(_)));
        let value = wants_json
            .then(|| self.json().ok())
            .flatten()
            .unwrap_or(&self.value);
        let holds = match matcher.differs(Some(value), Quotes::Kept) {
            Ok(difference) => difference.is_none(),
            Err(undecided) => {
                return unfit_or_unknown(undecided, format!("{} {matcher}", self.name), value);
            }
        };
        Ok(Finding::of_requirement(holds, move || {
            let marks = self
                .value
                .as_str()
                .filter(|text| !holds && matcher.matches_folded(text))
                .map(typographic_hint);
            let actual = marks.unwrap_or_default() + &quoted(&self.value);
            Mismatch {
                diff: self.diff(matcher),
                ..Mismatch::new(format!("{} {matcher}", self.name), actual)
            }
        }))
    }

    /// The first test that fails, or else the last.
    pub(crate) fn test_all(&self, tests: &[Content]) -> Tested<'static> {
        let mut last = Err(Unknown::Unseen("there is nothing to test".into()));
        for test in tests {
            let finding = self.test(test)?.into_owned();
            if !finding.holds() {
                return Ok(finding);
            }
            last = Ok(finding);
        }
        last
    }

    /// A diff helps only where the whole was expected and it has several lines.
    fn diff(&self, matcher: &Matcher) -> Option<[String; 2]> {
        let texts = match matcher {
            Matcher::Text {
                position: Position::Whole,
                text,
                ..
            } => [text.clone(), self.value.as_str()?.to_owned()],
            Matcher::Equals(wanted) => [wanted, self.json().ok()?].map(|value| {
                let mut value = value.clone();
                value.sort_all_objects();
                format!("{value:#}")
            }),
            _ => return None,
        };
        texts
            .iter()
            .any(|text| text.contains('\n'))
            .then_some(texts)
    }
}

/// Such a difference cannot be seen in a report, so it is named.
fn typographic_hint(text: &str) -> String {
    let mark = text
        .chars()
        .find(|letter| fold(&letter.to_string()) != letter.to_string());
    let example = mark
        .map(|mark| format!(", such as {mark} (U+{:04X})", u32::from(mark)))
        .unwrap_or_default();
    format!("differs only in typographic quotes, dashes or spaces{example}: ")
}

/// An answer with a word where a number belongs is wrong, whichever way the number was to be
/// tested.
fn unfit_or_unknown(undecided: Undecided, expected: String, value: &Value) -> Tested<'_> {
    match undecided {
        Undecided::Incomparable(_) => Ok(Finding::unfit(move || {
            Mismatch::new(expected, format!("not a number: {}", quoted(value)))
        })),
        Undecided::GaveUp(why) => Err(Unknown::Unreadable(why)),
    }
}

/// Every value that the path finds must match, and finding none is "nothing". When only some do,
/// the check fails under `not` too, which would otherwise let a banned value pass in the company of
/// another.
fn at_path<'a>(
    source: &'a str,
    path: &JsonPath,
    matcher: &'a Matcher,
    json: &'a Value,
) -> Tested<'a> {
    let found = path.query(json).all();
    let findings = found
        .iter()
        .map(|value| at(source, matcher, Some(value)))
        .collect::<Result<Vec<_>, _>>()?;
    let (mut holding, failing): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::holds);
    match (failing.into_iter().next(), holding.pop()) {
        (Some(failed), Some(_)) => Ok(Finding {
            answer: Truth::Unfit,
            ..failed
        }),
        (Some(only), None) | (None, Some(only)) => Ok(only),
        (None, None) => at(source, matcher, None),
    }
}

fn at<'a>(path: &'a str, matcher: &'a Matcher, value: Option<&'a Value>) -> Tested<'a> {
    let difference = match matcher.differs(value, Quotes::Kept) {
        Ok(difference) => difference,
        Err(undecided) => {
            return unfit_or_unknown(
                undecided,
                format!("{path} {matcher}"),
                value.unwrap_or(&Value::Null),
            );
        }
    };
    let holds = difference.is_none();
    let account = move || match difference {
        Some(difference) => Mismatch::new(
            format!("{path}{} {}", difference.path, difference.expected),
            difference.actual,
        ),
        None => Mismatch::new(
            format!("{path} {matcher}"),
            value.map_or_else(|| "nothing".into(), quoted),
        ),
    };
    // The right value in quotes is the wrong type for a requirement, and still the value that a ban
    // is about.
    let differs_by_quotes =
        value.is_some_and(|value| value.is_string() && matcher.matches(value) == Ok(!holds));
    Ok(match (differs_by_quotes, matcher.is_negative()) {
        (true, _) => Finding::unfit(account),
        (false, true) => Finding::of_prohibition(holds, account),
        (false, false) => Finding::of_requirement(holds, account),
    })
}
