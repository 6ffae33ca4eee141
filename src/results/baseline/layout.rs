//! A baseline as text that git can merge.
//!
//! Recording a case changes that case's line and no other. So a blank line parts neighbours, a
//! small run is described on its own lines, and no comma is ever added to a line that is there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Baseline, Line, Provenance, Reason, VERSION};

/// A run with more lines than this is described once, under `runs`.
const MOST_REPEATS: usize = 20;
/// Those of a time to the millisecond, with which run ids start too.
const TIME_DIGITS: usize = 17;

/// An object's entries, with any that repeat a key.
struct Entries<T>(Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<PhantomData<T>> {
    type Value = Entries<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Entries(entries))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(stored: D) -> Result<Self, D::Error> {
        stored.deserialize_map(Entries::<PhantomData<T>>(Vec::new()))
    }
}

/// The entries of every section of that name. A merge can leave two.
fn section<'a, T: Deserialize<'a>>(
    text: &'a str,
    name: &str,
) -> serde_json::Result<Vec<(String, T)>> {
    let Entries::<&RawValue>(sections) = serde_json::from_str(text)?;
    let mut all = Vec::new();
    for (_, body) in sections.into_iter().filter(|(key, _)| key == name) {
        let Entries(entries) = serde_json::from_str(body.get())?;
        all.extend(entries);
    }
    Ok(all)
}

/// `text` with one comma wherever two lines need one, which a merge does not see to.
pub(crate) fn with_commas_mended(text: &str) -> String {
    let mut mended = String::with_capacity(text.len());
    let mut follows_value = false;
    for line in text.lines() {
        let line = line.trim_matches([' ', '\t', ',']);
        if !line.is_empty() {
            if follows_value && line.starts_with('"') {
                mended.push(',');
            }
            follows_value = !line.ends_with(['{', '[', ':']);
        }
        mended.push_str(line);
        mended.push('\n');
    }
    mended
}

fn time_of(run: &str) -> String {
    let digits = run.chars().filter(char::is_ascii_digit);
    digits.take(TIME_DIGITS).collect()
}

fn is_newer(line: &Line, other: &Line) -> bool {
    (&line.run, &line.regraded) >= (&other.run, &other.regraded)
}

#[derive(Deserialize)]
struct Described {
    run: String,
    provenance: Option<Provenance>,
}

/// Of two entries for one case, the newer counts.
pub(crate) fn read(text: &str) -> serde_json::Result<Baseline> {
    let mut all = Baseline {
        pins: section(text, "pins")?.into_iter().collect(),
        runs: section(text, "runs")?.into_iter().collect(),
        ..Baseline::default()
    };
    for (id, stored) in section::<&RawValue>(text, "cases")? {
        let line: Line = serde_json::from_str(stored.get())?;
        let Described { run, provenance } = serde_json::from_str(stored.get())?;
        all.runs
            .extend(provenance.map(|described| (run, described)));
        if all
            .cases
            .get(&id)
            .is_none_or(|other| is_newer(&line, other))
        {
            all.cases.insert(id, line);
        }
    }
    let mut removed = section::<Reason>(text, "removed")?;
    removed.sort_by_key(|(_, reason)| time_of(&reason.run));
    let mut baseline = Baseline::default();
    for (id, reason) in removed {
        let line = all.cases.get(&id);
        if line.is_none_or(|line| time_of(&line.run) < time_of(&reason.run)) {
            all.cases.remove(&id);
        }
        // The other branch may have recorded the case later, and the merged suite still lack it.
        baseline.removed.insert(id, reason);
    }
    for id in all.cases.keys() {
        baseline.adopt(id, &all);
    }
    Ok(baseline)
}

/// Entries before the one that had no comma in `earlier` end with theirs, and later ones start
/// with it. Whatever two branches add on either side of it, the sum is JSON.
fn section_text<T: Serialize>(name: &str, entries: &BTreeMap<&String, T>, earlier: &str) -> String {
    let bare: BTreeSet<_> = earlier
        .lines()
        .filter(|line| line.starts_with("    \"") && line.ends_with('}'))
        .filter_map(|line| Some(line.trim_start().split_once(": {")?.0))
        .collect();
    let keys: Vec<_> = entries.keys().map(|key| json!(key).to_string()).collect();
    let middle = keys.iter().position(|key| bare.contains(key.as_str()));
    let middle = middle.unwrap_or(keys.len().saturating_sub(1));
    let mut text = format!("  \"{name}\": {{\n");
    for (at, (key, value)) in keys.iter().zip(entries.values()).enumerate() {
        let gap = if at > 0 { "\n" } else { "" };
        let start = if at > middle { ',' } else { ' ' };
        let end = if at < middle { "," } else { "" };
        text += &format!("{gap}   {start}{key}: {}{end}\n", json!(value));
    }
    text + "  }"
}

#[derive(Serialize)]
struct StoredLine<'a> {
    #[serde(flatten)]
    line: &'a Line,
    #[serde(skip_serializing_if = "Option::is_none")]
    provenance: Option<&'a Provenance>,
}

/// The runs that are described under `runs`.
fn shared_runs<'a>(baseline: &'a Baseline, earlier: &str) -> BTreeMap<&'a String, &'a Provenance> {
    let before = section::<&RawValue>(&with_commas_mended(earlier), "runs")
        .map(|runs| {
            runs.into_iter()
                .map(|(run, _)| run)
                .collect::<BTreeSet<_>>()
        })
        .unwrap_or_default();
    let mut shared = BTreeMap::new();
    for (run, provenance) in &baseline.runs {
        let lines = baseline.cases.values().filter(|line| line.run == *run);
        let lines = lines.count();
        if before.contains(run) || lines == baseline.cases.len() || lines > MOST_REPEATS {
            shared.insert(run, provenance);
        }
    }
    shared
}

/// `earlier` is the text that this replaces.
pub(crate) fn write(baseline: &Baseline, earlier: &str) -> String {
    let runs = shared_runs(baseline, earlier);
    let mut cases = BTreeMap::new();
    for (id, line) in &baseline.cases {
        let provenance = baseline.runs.get(&line.run);
        let provenance = provenance.filter(|_| !runs.contains_key(&line.run));
        cases.insert(id, StoredLine { line, provenance });
    }
    let sections = [
        section_text("cases", &cases, earlier),
        section_text("removed", &baseline.removed.iter().collect(), earlier),
        section_text("pins", &baseline.pins.iter().collect(), earlier),
        section_text("runs", &runs, earlier),
    ];
    let sections = sections.join(",\n");
    format!("{{\n  \"version\": {VERSION},\n{sections}\n}}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(baseline: &mut Baseline, random: &mut fastrand::Rng, run: u32) {
        let run = format!("{run:017}");
        for _ in 0..random.usize(1..4) {
            let line = Line {
                run: run.clone(),
                trials: 1,
                ..Line::default()
            };
            let id = random
                .choice(["a", "b,", "\"c\": {", "d}", "e", "é"])
                .unwrap();
            baseline.cases.insert(id.into(), line);
        }
        baseline.runs.insert(run, Provenance::default());
    }

    #[test]
    fn any_mix_of_two_files_lines_reads_as_the_newest_of_each() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut ours = Baseline::default();
            record(&mut ours, &mut random, 1);
            let base = write(&ours, "");
            let mut theirs = ours.clone();
            record(&mut ours, &mut random, 2);
            record(&mut theirs, &mut random, 3);
            let (our_text, their_text) = (write(&ours, &base), write(&theirs, &base));
            let back = read(&our_text).unwrap();
            assert_eq!(back.cases, ours.cases);
            assert!(
                back.cases
                    .values()
                    .all(|line| back.runs.contains_key(&line.run))
            );

            let mut lines: Vec<_> = our_text.lines().collect();
            let end = lines.iter().position(|line| *line == "  },").unwrap();
            for line in their_text
                .lines()
                .filter(|line| line.contains("\"trials\""))
            {
                lines.insert(random.usize(3..=end), line);
            }
            let merged = read(&with_commas_mended(&lines.join("\n"))).unwrap();
            for (id, line) in ours.cases.iter().chain(&theirs.cases) {
                assert!(merged.cases[id].run >= line.run);
            }
        }
    }
}
