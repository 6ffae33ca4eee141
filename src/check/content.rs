//! Text and JSON tests, on the output, a file or a tool's result.

use std::cell::OnceCell;

use serde_json::Value;
use serde_json_path::JsonPath;

use super::{Finding, Tested};
use crate::matcher::{Matcher, Position, quoted};
use crate::spec::check::Content;
use crate::trial::Mismatch;

/// The thing under test, parsed as JSON at most once.
pub struct Subject {
    name: String,
    value: Value,
    parsed: OnceCell<serde_json::Result<Value>>,
}

impl Subject {
    pub fn new(name: &str, value: Value) -> Self {
        Self { name: name.into(), value, parsed: OnceCell::new() }
    }

    fn json(&self) -> Result<&Value, &serde_json::Error> {
        match &self.value {
            Value::String(text) => self.parsed.get_or_init(|| serde_json::from_str(text)).as_ref(),
            structured => Ok(structured),
        }
    }

    pub fn test<'a>(&'a self, test: &'a Content) -> Tested<'a> {
        let wanted_json = || format!("{} that is JSON", self.name);
        match test {
            Content::Text(matcher) => Ok(Finding::new(matcher.matches(&self.value)?, move || Mismatch {
                diff: self.diff(matcher),
                ..Mismatch::new(format!("{} {matcher}", self.name), quoted(&self.value))
            })),
            _ if self.json().is_err() => Ok(Finding::new(false, move || {
                let error = self.json().err().map(ToString::to_string).unwrap_or_default();
                Mismatch::new(wanted_json(), format!("not JSON ({error}): {}", quoted(&self.value)))
            })),
            Content::IsJson => Ok(Finding::new(true, move || Mismatch::new(wanted_json(), quoted(&self.value)))),
            Content::Json(matcher) => at("$", matcher, self.json().ok()),
            Content::JsonPath { source, path, matcher } => self.at_path(source, path, matcher),
        }
    }

    /// The first test that fails, or else the last.
    pub fn test_all(&self, tests: &[Content]) -> Tested<'static> {
        let mut last = Err("there is nothing to test".to_owned());
        for test in tests {
            let Finding { holds, account } = self.test(test)?;
            let mismatch = account();
            last = Ok(Finding::new(holds, || mismatch));
            if !holds {
                break;
            }
        }
        last
    }

    /// Every value that the path finds must match, and finding none is "nothing".
    fn at_path<'a>(&'a self, source: &'a str, path: &JsonPath, matcher: &'a Matcher) -> Tested<'a> {
        let found = self.json().map(|json| path.query(json).all()).unwrap_or_default();
        for value in found.iter().skip(1) {
            let finding = at(source, matcher, Some(value))?;
            if !finding.holds {
                return Ok(finding);
            }
        }
        at(source, matcher, found.first().copied())
    }

    /// A diff helps only where the whole was expected and it has several lines.
    fn diff(&self, matcher: &Matcher) -> Option<[String; 2]> {
        let texts = match matcher {
            Matcher::Text { position: Position::Whole, text, .. } => [text.clone(), self.value.as_str()?.to_owned()],
            Matcher::Equals(wanted) => [wanted, self.json().ok()?].map(|value| {
                let mut value = value.clone();
                value.sort_all_objects();
                format!("{value:#}")
            }),
            _ => return None,
        };
        texts.iter().any(|text| text.contains('\n')).then_some(texts)
    }
}

fn at<'a>(path: &'a str, matcher: &'a Matcher, value: Option<&'a Value>) -> Tested<'a> {
    let difference = matcher.differs(value)?;
    Ok(Finding::new(difference.is_none(), move || match difference {
        Some(difference) => {
            Mismatch::new(format!("{path}{} {}", difference.path, difference.expected), difference.actual)
        }
        None => Mismatch::new(format!("{path} {matcher}"), value.map_or_else(|| "nothing".into(), quoted)),
    }))
}
