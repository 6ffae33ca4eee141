//! Finds the line of a case whose id changed, so that a rename neither loses it nor hides a fall.

use std::collections::{BTreeMap, BTreeSet};

use super::{Baseline, Line};
use crate::domain::spec::Suite;

/// The old id of each renamed case, by its new one.
pub(crate) type Renames = BTreeMap<String, String>;

/// What a case is known by.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub id: &'a str,
    pub input: &'a str,
    pub grading: &'a str,
}

/// The cases of today's suite.
pub(crate) struct Roster<'a> {
    cases: BTreeMap<&'a str, Identity<'a>>,
    skipped: &'a BTreeMap<String, String>,
}

/// The reason for which the case, or the one that `inject` made it from, is skipped.
pub(crate) fn skip_of<'a>(skipped: &'a BTreeMap<String, String>, id: &str) -> Option<&'a String> {
    let mut ends = id.match_indices('/').map(|(at, _)| at).chain([id.len()]);
    ends.find_map(|end| skipped.get(&id[..end]))
}

impl<'a> Roster<'a> {
    pub(crate) fn of(suite: &'a Suite) -> Self {
        let cases = suite.cases.iter().map(|case| Identity {
            id: &case.id,
            input: &case.input_hash,
            grading: &case.grading_hash,
        });
        Self {
            cases: cases.map(|case| (case.id, case)).collect(),
            skipped: &suite.skipped,
        }
    }

    fn has(&self, id: &str) -> bool {
        self.cases.contains_key(id) || skip_of(self.skipped, id).is_some()
    }

    /// Whether the line's id now names no case, or one with another input.
    fn has_left(&self, id: &str, line: &Line) -> bool {
        match self.cases.get(id) {
            Some(case) => case.input != line.input,
            None => !self.has(id),
        }
    }
}

/// Lines and cases that look alike, each in the order of their ids.
#[derive(Default)]
struct Alike<'a> {
    lines: Vec<(&'a str, &'a Line)>,
    cases: Vec<&'a str>,
}

impl Alike<'_> {
    /// Where it is not plain which case is which, the doubt goes to the stricter line.
    fn pair_up(mut self, renames: &mut Renames) {
        self.lines
            .sort_by(|a, b| b.1.tally().rate().total_cmp(&a.1.tally().rate()));
        let Some(&(strictest, _)) = self.lines.first() else {
            return;
        };
        self.lines.truncate(self.cases.len());
        self.lines.sort_by_key(|(id, _)| *id);
        for (at, new) in self.cases.into_iter().enumerate() {
            let old = self.lines.get(at).map_or(strictest, |(id, _)| id);
            renames.insert(new.to_owned(), old.to_owned());
        }
    }
}

fn match_up(baseline: &Baseline, roster: &Roster, by_grading: bool, renames: &mut Renames) {
    let taken: BTreeSet<_> = renames.values().cloned().collect();
    let mut groups = BTreeMap::<_, Alike>::new();
    for (id, line) in &baseline.cases {
        if roster.has_left(id, line) && !taken.contains(id) {
            let key = (&*line.input, by_grading.then_some(&*line.grading));
            groups.entry(key).or_default().lines.push((id, line));
        }
    }
    for case in roster.cases.values() {
        let own = baseline.cases.get(case.id);
        if own.is_none_or(|line| line.input != case.input)
            && !renames.contains_key(case.id)
            && let Some(group) = groups.get_mut(&(case.input, by_grading.then_some(case.grading)))
        {
            group.cases.push(case.id);
        }
    }
    for group in groups.into_values() {
        group.pair_up(renames);
    }
}

/// A case gives up its own line only to another case, as when ids are swapped. Otherwise it was
/// edited, and taking a second line would lose the first unseen.
fn keep_unclaimed_lines(baseline: &Baseline, renames: &mut Renames) {
    loop {
        let taken: BTreeSet<_> = renames.values().cloned().collect();
        let before = renames.len();
        renames.retain(|new, _| !baseline.cases.contains_key(new) || taken.contains(new));
        if renames.len() == before {
            return;
        }
    }
}

impl Baseline {
    /// Moves each renamed case's line to its new id. `later` is a baseline that may know of
    /// renames whose inputs were edited afterwards.
    pub(crate) fn follow_renames(&mut self, roster: &Roster, later: Option<&Self>) -> Renames {
        // A merge can bring back a line that one branch had moved.
        let mut moved = BTreeMap::new();
        for line in self.cases.values() {
            moved.extend(
                line.formerly
                    .iter()
                    .map(|old| (old.clone(), line.input.clone())),
            );
        }
        self.cases
            .retain(|id, line| roster.has(id) || moved.get(id) != Some(&line.input));

        let mut renames = Renames::new();
        match_up(self, roster, true, &mut renames);
        match_up(self, roster, false, &mut renames);
        keep_unclaimed_lines(self, &mut renames);
        for (new, line) in later.iter().flat_map(|later| &later.cases) {
            let mut gone = line.formerly.iter().filter(|old| !roster.has(old));
            if roster.has(new)
                && !self.cases.contains_key(new)
                && let Some(old) = gone.find(|old| self.cases.contains_key(*old))
            {
                renames.entry(new.clone()).or_insert_with(|| old.clone());
            }
        }
        self.rename(&renames);
        renames
    }

    fn rename(&mut self, renames: &Renames) {
        let mut moved = BTreeMap::new();
        for (new, old) in renames {
            let mut line = self.cases[old].clone();
            line.ran_as = Some(line.id_in_run(old).to_owned()).filter(|id| id != new);
            line.formerly.remove(new);
            line.formerly.insert(old.clone());
            moved.insert(new.clone(), line);
        }
        for old in renames.values() {
            self.cases.remove(old);
        }
        self.removed.retain(|id, _| !moved.contains_key(id));
        self.cases.extend(moved);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word is a case's id, input and grading, and for a line its passes in 9 trials.
    fn renames(lines: &str, cases: &str) -> String {
        let mut baseline = Baseline::default();
        for word in lines.split(' ') {
            let line = Line {
                input: word[1..2].into(),
                grading: word[2..3].into(),
                passed: word[3..].parse().unwrap(),
                trials: 9,
                ..Line::default()
            };
            baseline.cases.insert(word[..1].into(), line);
        }
        let cases = cases.split(' ').map(|word| Identity {
            id: &word[..1],
            input: &word[1..2],
            grading: &word[2..],
        });
        let roster = Roster {
            cases: cases.map(|case| (case.id, case)).collect(),
            skipped: &[("s".to_owned(), "why".to_owned())].into(),
        };
        let found = baseline.follow_renames(&roster, None);
        let words: Vec<_> = found.iter().map(|(new, old)| old.clone() + new).collect();
        words.join(" ")
    }

    #[test]
    fn a_line_follows_its_input() {
        let table = [
            ("a1G9", "x1G", "ax"),
            ("a1G9", "x1H", "ax"),
            ("a1G9", "x2G", ""),
            ("a1G9", "a1G x1G", ""),
            ("s1G9", "x1G", ""),
            ("a1G9 b1H0", "x1H y1G", "bx ay"),
            ("a1G0 b1H9", "x1J", "bx"),
            ("a1G9", "x1H y1J", "ax ay"),
            ("a1G9 b2G0", "a2G b1G", "ba ab"),
            ("a1G9 b2G0", "a3G b1G c2G", "ab bc"),
            ("a1G9 b2G0", "a2G", ""),
        ];
        for (lines, cases, expected) in table {
            assert_eq!(renames(lines, cases), expected, "{lines} to {cases}");
        }
    }
}
