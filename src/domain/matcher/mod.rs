//! Tests on one value, shared by checks and mocks.

mod quoted;
mod typography;
mod words;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::quoted::{Likeness, likeness};
pub(crate) use self::typography::fold;
use crate::base::json::{as_text, structured};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    Whole,
    Anywhere,
    Start,
    End,
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Above,
    AtLeast,
    Below,
    AtMost,
}

#[derive(Clone, Debug)]
pub enum Matcher {
    /// The same JSON value, with `1` equal to `1.0`.
    Equals(Value),
    Text {
        position: Position,
        text: String,
        ignore_case: bool,
    },
    Regex(Arc<fancy_regex::Regex>),
    Near {
        value: f64,
        tolerance: f64,
    },
    Compare(Bound, f64),
    Exists(bool),
    Schema(Arc<jsonschema::Validator>),
    /// An object with at least these fields.
    Subset(Vec<(String, Matcher)>),
    /// A list of exactly these items.
    Items(Vec<Matcher>),
    All(Vec<Matcher>),
    Any(Vec<Matcher>),
    Not(Box<Matcher>),
}

/// Whether `"7"` equals 7.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quotes {
    /// In a call's arguments it does, since frameworks convert them before the tool runs.
    SeenThrough,
    /// In a JSON answer it does not, since the program that reads it would break.
    Kept,
}

/// Where and how a value differs from what was expected.
#[derive(Debug, PartialEq)]
pub struct Difference {
    /// Such as `.items[0].id`; empty for the value itself.
    pub path: String,
    pub expected: String,
    pub actual: String,
}

/// The matcher could not be evaluated, which is neither a match nor a difference.
#[derive(Clone, Debug, PartialEq)]
pub enum Undecided {
    /// The value is not of a kind that it can compare, such as a word where a number belongs.
    Incomparable(String),
    GaveUp(String),
}

impl fmt::Display for Undecided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Incomparable(why) | Self::GaveUp(why)) = self;
        f.write_str(why)
    }
}

pub(crate) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn found(value: &Value, position: Position, needle: &str, ignore_case: bool) -> bool {
    match value {
        Value::Array(items) if position == Position::Anywhere => {
            // In a list, the number 1 is not found in the number 10.
            items.iter().any(|item| {
                found(
                    item,
                    if item.is_number() {
                        Position::Whole
                    } else {
                        position
                    },
                    needle,
                    ignore_case,
                )
            })
        }
        Value::Object(fields)
            if position == Position::Anywhere
                && fields
                    .values()
                    .any(|field| found(field, position, needle, ignore_case)) =>
        {
            true
        }
        _ => found_in_text(&as_text(value), position, needle, ignore_case),
    }
}

fn found_in_text(text: &str, position: Position, needle: &str, ignore_case: bool) -> bool {
    let folds = position != Position::Whole && !typography::is_about_marks(needle);
    let [text, needle] = [text, needle].map(|text| {
        let text = if folds { fold(text) } else { text.into() };
        if ignore_case {
            Cow::Owned(text.to_lowercase())
        } else {
            text
        }
    });
    match position {
        Position::Whole => text == needle,
        Position::Anywhere => text.contains(&*needle),
        Position::Start => text.starts_with(&*needle),
        Position::End => text.ends_with(&*needle),
    }
}

type Compared = Result<Option<Difference>, Undecided>;

impl Matcher {
    /// By the rule for a call's arguments.
    pub fn matches(&self, value: &Value) -> Result<bool, Undecided> {
        Ok(self.differs(Some(value), Quotes::SeenThrough)?.is_none())
    }

    /// Whether it asks for something not to be there.
    pub fn is_negative(&self) -> bool {
        matches!(self, Self::Not(_) | Self::Exists(false))
    }

    /// The first difference, if any. `None` stands for a value that is not there.
    pub fn differs(&self, value: Option<&Value>, quotes: Quotes) -> Compared {
        let holds = match (self, value) {
            (Self::All(parts), _) => {
                return first(parts.iter().map(|part| part.differs(value, quotes)));
            }
            (Self::Any(parts), _) => any(parts
                .iter()
                .map(|part| Ok(part.differs(value, quotes)?.is_none())))?,
            (Self::Not(inner), _) => inner.differs(value, quotes)?.is_some(),
            (Self::Exists(wanted), _) => value.is_some() == *wanted,
            (_, None) => false,
            (Self::Subset(_) | Self::Items(_), Some(value)) => {
                return self.differs_inside(value, quotes);
            }
            (Self::Equals(wanted), Some(value)) if quotes == Quotes::SeenThrough => {
                match likeness(wanted, value) {
                    Likeness::Same => true,
                    Likeness::Different => false,
                    Likeness::Unclear => return Err(self.cannot_compare(value)),
                }
            }
            (Self::Equals(wanted @ (Value::Object(_) | Value::Array(_))), Some(value)) => {
                same(wanted, &structured(value))
            }
            (Self::Equals(wanted), Some(value)) => same(wanted, value),
            (
                Self::Text {
                    position: Position::Start | Position::End | Position::Whole,
                    ..
                }
                | Self::Regex(_),
                Some(list @ Value::Array(items)),
            ) if quotes == Quotes::SeenThrough
                && !self.is_met_by_text_of(list)
                && self.matches_an_item(items)? =>
            {
                // A ban would be broken by one item, and a requirement met only by all.
                if !items.iter().all(|item| self.matches(item) == Ok(true)) {
                    return Err(self.cannot_compare(list));
                }
                true
            }
            (
                Self::Text {
                    position,
                    text,
                    ignore_case,
                },
                Some(value),
            ) => found(value, *position, text, *ignore_case),
            (Self::Regex(regex), Some(value)) => {
                regex.is_match(&*as_text(value)).map_err(|error| {
                    Undecided::GaveUp(format!("the pattern /{}/ gave up: {error}", regex.as_str()))
                })?
            }
            (Self::Near { .. } | Self::Compare(..), Some(Value::Null)) => false,
            (
                Self::Near {
                    value: wanted,
                    tolerance,
                },
                Some(value),
            ) => is_near(self.number(value)?, *wanted, *tolerance),
            (Self::Compare(bound, limit), Some(value)) => match bound {
                Bound::Above => self.number(value)? > *limit,
                Bound::AtLeast => self.number(value)? >= *limit,
                Bound::Below => self.number(value)? < *limit,
                Bound::AtMost => self.number(value)? <= *limit,
            },
            (Self::Schema(schema), Some(value)) => return Ok(schema_difference(schema, value)),
        };
        Ok((!holds).then(|| self.difference_from(value)))
    }

    fn differs_inside(&self, value: &Value, quotes: Quotes) -> Compared {
        let value = if quotes == Quotes::SeenThrough {
            structured(value)
        } else {
            Cow::Borrowed(value)
        };
        let under = |part: &Self, value: Option<&Value>, path: &dyn Fn() -> String| {
            Ok(part
                .differs(value, quotes)?
                .map(|difference| difference.under(path())))
        };
        match (self, &*value) {
            (Self::Subset(fields), Value::Object(object)) => first(
                fields
                    .iter()
                    .map(|(key, field)| under(field, object.get(key), &|| format!(".{key}"))),
            ),
            (Self::Items(wanted), Value::Array(items)) if wanted.len() == items.len() => first(
                wanted
                    .iter()
                    .enumerate()
                    .map(|(at, wanted)| under(wanted, items.get(at), &|| format!("[{at}]"))),
            ),
            (Self::Subset(_), Value::String(_) | Value::Array(_))
                if quotes == Quotes::SeenThrough =>
            {
                Err(self.cannot_compare(&value))
            }
            _ => Ok(Some(self.difference_from(Some(&value)))),
        }
    }

    fn is_met_by_text_of(&self, value: &Value) -> bool {
        self.matches(&as_text(value).into()) == Ok(true)
    }

    fn matches_an_item(&self, items: &[Value]) -> Result<bool, Undecided> {
        any(items.iter().map(|item| self.matches(item)))
    }

    fn number(&self, value: &Value) -> Result<f64, Undecided> {
        quoted::number(value).ok_or_else(|| self.cannot_compare(value))
    }

    fn cannot_compare(&self, value: &Value) -> Undecided {
        Undecided::Incomparable(format!("cannot tell whether {} is {self}", quoted(value)))
    }

    fn difference_from(&self, value: Option<&Value>) -> Difference {
        let actual = value.map_or_else(|| "nothing".into(), quoted);
        Difference {
            path: String::new(),
            expected: self.to_string(),
            actual,
        }
    }

    /// Whether plain quotes, dashes and spaces would have made `text` match.
    pub fn matches_folded(&self, text: &str) -> bool {
        match self {
            Self::Text {
                position,
                text: wanted,
                ignore_case,
            } => found_in_text(&fold(text), *position, &fold(wanted), *ignore_case),
            Self::Regex(regex) => regex.is_match(&*fold(text)).unwrap_or(false),
            Self::Equals(_)
            | Self::Near { .. }
            | Self::Compare(..)
            | Self::Exists(_)
            | Self::Schema(_)
            | Self::Subset(_)
            | Self::Items(_)
            | Self::All(_)
            | Self::Any(_)
            | Self::Not(_) => false,
        }
    }
}

/// Text in plain quotes rather than as JSON, so that redaction still finds a secret in it.
pub(crate) fn quoted(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), |text| format!("\"{text}\""))
}

pub(crate) fn schema_difference(
    schema: &jsonschema::Validator,
    value: &Value,
) -> Option<Difference> {
    schema.validate(value).err().map(|error| Difference {
        path: error.instance_path().to_string().replace('/', "."),
        expected: "to fit the schema".into(),
        actual: error.to_string(),
    })
}

impl Difference {
    fn under(self, parent: String) -> Self {
        Self {
            path: parent + &self.path,
            ..self
        }
    }
}

fn is_near(number: f64, wanted: f64, tolerance: f64) -> bool {
    // The slack keeps 0.3 within 0.1 of 0.4, which binary fractions would deny.
    let slack = 4.0 * f64::EPSILON * wanted.abs().max(tolerance);
    (number - wanted).abs() <= tolerance + slack
}

/// One plain difference settles it, even when other parts are undecided.
fn first(results: impl Iterator<Item = Compared>) -> Compared {
    let mut otherwise = Ok(None);
    for result in results {
        match result {
            Ok(Some(difference)) => return Ok(Some(difference)),
            Ok(None) => {}
            undecided => otherwise = undecided,
        }
    }
    otherwise
}

/// True if any is, even when others are undecided.
pub(crate) fn any(
    results: impl Iterator<Item = Result<bool, Undecided>>,
) -> Result<bool, Undecided> {
    let mut otherwise = Ok(false);
    for result in results {
        match result {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            undecided => otherwise = undecided,
        }
    }
    otherwise
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn random(rng: &mut fastrand::Rng, depth: u32) -> Value {
        match rng.u32(0..if depth == 0 { 3 } else { 5 }) {
            0 => rng.u32(0..3).into(),
            1 => rng.choice(["a", "b", "1"]).into(),
            2 => rng.bool().into(),
            3 => (0..rng.u32(0..3)).map(|_| random(rng, depth - 1)).collect(),
            _ => ["x", "y"][..rng.usize(0..3)]
                .iter()
                .map(|key| (*key, random(rng, depth - 1)))
                .collect(),
        }
    }

    fn subset(value: &Value) -> Matcher {
        match value {
            Value::Object(fields) => Matcher::Subset(
                fields
                    .iter()
                    .map(|(key, value)| (key.clone(), subset(value)))
                    .collect(),
            ),
            Value::Array(items) => Matcher::Items(items.iter().map(subset).collect()),
            other => Matcher::Equals(other.clone()),
        }
    }

    #[test]
    fn mutual_subsets_are_equal_and_not_is_the_opposite() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..5000 {
            let a = random(&mut rng, 2);
            let b = random(&mut rng, 2);
            let fits = |wanted, value| {
                subset(wanted)
                    .differs(Some(value), Quotes::Kept)
                    .unwrap()
                    .is_none()
            };
            assert_eq!(fits(&a, &b) && fits(&b, &a), a == b, "{a} {b}");
            let loosely = subset(&a).matches(&b);
            assert!(!fits(&a, &b) || loosely == Ok(true), "{a} {b}");
            assert_eq!(
                Matcher::Not(Box::new(subset(&a))).matches(&b),
                loosely.map(|matches| !matches)
            );
        }
    }

    #[test]
    fn numbers_compare_by_value_and_large_ids_keep_their_digits() {
        assert!(same(&json!(1), &json!(1.0)));
        assert!(!same(
            &json!(9_007_199_254_740_993u64),
            &json!(9_007_199_254_740_992u64)
        ));
        assert_eq!(
            Matcher::Near {
                value: 0.4,
                tolerance: 0.1
            }
            .matches(&json!(0.3)),
            Ok(true)
        );
        assert_eq!(
            Matcher::Compare(Bound::Above, 500.0).matches(&json!("900")),
            Ok(true)
        );
    }

    #[test]
    fn a_difference_names_its_path() {
        let difference = subset(&json!({"items": [{"id": 1}]}))
            .differs(Some(&json!({"items": [{"id": 2}]})), Quotes::Kept);
        assert_eq!(
            difference,
            Ok(Some(Difference {
                path: ".items[0].id".into(),
                expected: "1".into(),
                actual: "2".into()
            }))
        );
    }
}
