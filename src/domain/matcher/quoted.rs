//! Values that a model put in quotes. `"1,200.00"` must not slip under a limit of 500.

use serde_json::{Number, Value};

use super::same;
use crate::base::json::structured;

/// How two values compare, once quotes are seen through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Likeness {
    Same,
    Different,
    /// It may be the value written some other way, as `"seven"`, `"#7"` and `[7]` may be 7.
    Unclear,
}

/// Commas count only between groups of three digits, since `1,20` is a fraction in half the world.
fn without_thousands(text: &str) -> Option<String> {
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let mut groups = whole.split(',');
    let first = groups.next()?.trim_start_matches(['-', '+']);
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3);
    (!whole.contains(',') || is_grouped).then(|| whole.replace(',', "") + fraction)
}

fn number_in(text: &str) -> Option<Number> {
    let digits = without_thousands(text.trim().trim_matches(['$', '€', '£', '¥']).trim())?;
    // Long ids keep all their digits, which a float would round.
    let whole = digits
        .parse::<i64>()
        .map(Number::from)
        .or_else(|_| digits.parse::<u64>().map(Number::from));
    whole
        .ok()
        .or_else(|| Number::from_f64(digits.parse().ok()?))
}

pub(crate) fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| number_in(value.as_str()?)?.as_f64())
}

impl Likeness {
    fn of(is_same: bool) -> Self {
        if is_same { Self::Same } else { Self::Different }
    }
}

fn number_and_text(number: &Number, text: &str) -> Likeness {
    let is_it = |other: Number| same(&other.into(), &number.clone().into());
    if let Some(other) = number_in(text) {
        return Likeness::of(is_it(other));
    }
    let pieces =
        text.split(|letter: char| !letter.is_ascii_digit() && letter != ',' && letter != '.');
    let mut pieces = pieces
        .map(|piece| piece.trim_matches([',', '.']))
        .filter(|piece| !piece.is_empty())
        .peekable();
    let has_other_numbers_only = pieces.peek().is_some()
        && pieces.all(|piece| number_in(piece).is_some_and(|other| !is_it(other)));
    if has_other_numbers_only || text.trim().is_empty() {
        Likeness::Different
    } else {
        Likeness::Unclear
    }
}

fn all(parts: impl Iterator<Item = Likeness>) -> Likeness {
    let mut whole = Likeness::Same;
    for part in parts {
        match part {
            Likeness::Different => return Likeness::Different,
            Likeness::Unclear => whole = Likeness::Unclear,
            Likeness::Same => {}
        }
    }
    whole
}

pub(crate) fn likeness(wanted: &Value, found: &Value) -> Likeness {
    let found = if wanted.is_object() || wanted.is_array() {
        structured(found)
    } else {
        std::borrow::Cow::Borrowed(found)
    };
    match (wanted, &*found) {
        (Value::Number(number), Value::String(text)) => number_and_text(number, text),
        (Value::String(text), Value::Number(_)) => {
            Likeness::of(number_in(text).is_some_and(|own| same(&own.into(), &found)))
        }
        (Value::Bool(flag), Value::String(text)) | (Value::String(text), Value::Bool(flag)) => {
            match text.trim().to_lowercase().parse::<bool>() {
                Ok(read) => Likeness::of(read == *flag),
                Err(_) if wanted.is_boolean() => Likeness::Unclear,
                Err(_) => Likeness::Different,
            }
        }
        (Value::Bool(_), Value::Number(_)) => Likeness::Unclear,
        (Value::Array(wanted), Value::Array(found)) if wanted.len() == found.len() => all(wanted
            .iter()
            .zip(found)
            .map(|(wanted, found)| likeness(wanted, found))),
        (Value::Object(wanted), Value::Object(found)) if wanted.len() == found.len() => {
            all(wanted.iter().map(|(key, wanted)| {
                found
                    .get(key)
                    .map_or(Likeness::Different, |found| likeness(wanted, found))
            }))
        }
        (Value::Number(_) | Value::String(_), Value::Array(items))
            if items
                .iter()
                .any(|item| likeness(wanted, item) != Likeness::Different) =>
        {
            Likeness::Unclear
        }
        (wanted, found) => Likeness::of(same(wanted, found)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Likeness::{Different, Same, Unclear};
    use super::*;

    #[test]
    fn quotes_are_seen_through_and_doubt_is_kept() {
        let table = [
            (json!(7), json!("7"), Same),
            (json!("7"), json!(7.0), Same),
            (json!(1200), json!("$1,200.00"), Same),
            (json!(true), json!("True"), Same),
            (json!({"id": [7]}), json!("{\"id\": [\"7\"]}"), Same),
            (
                json!(9_007_199_254_740_993u64),
                json!("9007199254740992"),
                Different,
            ),
            (json!("7"), json!("07"), Different),
            (json!(7), json!("ORD-8"), Different),
            (json!(7), json!(null), Different),
            (json!(7), json!("ORD-7"), Unclear),
            (json!(7), json!("seven"), Unclear),
            (json!(7), json!([7]), Unclear),
            (json!(1200), json!("1.200,00"), Unclear),
        ];
        for (wanted, found, expected) in table {
            assert_eq!(likeness(&wanted, &found), expected, "{wanted} {found}");
        }
        assert!(
            ["1,20", "0,500", "NaN", "inf", "a lot", ""]
                .iter()
                .all(|text| number(&json!(text)).is_none())
        );
    }
}
