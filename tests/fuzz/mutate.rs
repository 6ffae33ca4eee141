//! Damages a valid input in a few places. Most damage keeps the syntax whole, to get past it.

use std::sync::LazyLock;

use fastrand::Rng;
use regex::bytes::Regex;

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*"|[\w.$-]+"#).unwrap());
static GROUP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^{}]*\}|\[[^\[\]]*\]").unwrap());
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]+").unwrap());
static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[^\n]*\n").unwrap());

const VALUES: [&str; 20] = [
    "null",
    "true",
    "-1",
    "0.5",
    "1e308",
    "[]",
    "{}",
    "[[]]",
    "[null]",
    "[{}]",
    r#"{"a":{}}"#,
    r#""""#,
    r#""é€𝄞""#,
    r#""{{ x""#,
    r#""(""#,
    r#""$..*""#,
    r#""\u0000""#,
    r#""\u001b[2J""#,
    r#""${""#,
    r#""99999999999y""#,
];
const NUMBERS: [&str; 5] = [
    "0",
    "1",
    "4294967295",
    "18446744073709551615",
    "99999999999999999999999",
];
const SPLINTERS: [&str; 16] = [
    "\n", "\r", "\t", " ", ",", ";", ":", "\"", "'", "é", "\u{feff}", "&a ", "*a", "<<: ", "---\n",
    "|\n",
];

fn pick(pattern: &Regex, bytes: &[u8], rng: &mut Rng) -> std::ops::Range<usize> {
    rng.choice(
        pattern
            .find_iter(bytes)
            .map(|found| found.range())
            .collect::<Vec<_>>(),
    )
    .unwrap_or(0..0)
}

pub fn mutate(seed: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let one_of = |texts: &[&str], rng: &mut Rng| rng.choice(texts).unwrap().as_bytes().to_vec();
        let (range, new) = match rng.u8(..12) {
            0..=2 => (pick(&TOKEN, &bytes, rng), one_of(&VALUES, rng)),
            3 => (pick(&GROUP, &bytes, rng), one_of(&VALUES, rng)),
            4 | 5 => (pick(&NUMBER, &bytes, rng), one_of(&NUMBERS, rng)),
            6 | 7 => (
                pick(&TOKEN, &bytes, rng),
                bytes[pick(&TOKEN, &bytes, rng)].to_vec(),
            ),
            8 => (
                pick(&LINE, &bytes, rng),
                bytes[pick(&LINE, &bytes, rng)].repeat(rng.usize(..3)),
            ),
            9 => (at..at, one_of(&SPLINTERS, rng)),
            10 => (
                pick(&TOKEN, &bytes, rng),
                one_of(&["[", "{\"a\":", "(", "- "], rng).repeat(rng.usize(..3000)),
            ),
            _ => (at..bytes.len().min(at + rng.usize(..40)), vec![rng.u8(..)]),
        };
        bytes.splice(range, new);
    }
    bytes
}
