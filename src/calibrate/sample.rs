//! Picks what to label from a run.
//!
//! Failures are usually rare, so half of the sample is drawn from what the judge failed. Each item
//! notes its group and that group's size, from which `calibrate` weights the rates back.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::diagnostic::Diagnostic;
use crate::base::hash;
use crate::base::json::as_text;
use crate::domain::spec::Suite;
use crate::domain::transcript::Transcript;
use crate::domain::trial::{Outcome, Trial, Verdict};
use crate::judge::prompt::Exhibit;
use crate::store::journal::Reader;

/// One thing to label. With a label, it is a line of the labels file.
#[derive(Clone, Serialize)]
pub(crate) struct Sampled {
    pub version: u32,
    /// A hash of the transcript, so that the same answer has the same id in every run and on every
    /// machine.
    pub id: String,
    pub case: String,
    pub criterion: String,
    pub question: String,
    /// The group, under a name that does not give the judge's verdict away, and its size.
    pub sample: String,
    pub expected: Option<Value>,
    pub vars: Map<String, Value>,
    pub transcript: Transcript,
}

pub(crate) fn group_size(sample: &str) -> Option<f64> {
    sample
        .strip_prefix("group-")?
        .rsplit_once("-of-")?
        .1
        .parse()
        .ok()
        .filter(|size: &f64| *size >= 1.0 && size.is_finite())
}

/// The id of the item that shows `exhibit`. The letter keeps spreadsheets from reading it as a
/// number.
pub(crate) fn id_of(exhibit: &Exhibit) -> String {
    format!(
        "t{}",
        hash::of(&exhibit.0.split_whitespace().collect::<Vec<_>>())
    )
}

/// The same run always gives the same items in the same order, so labelling can stop and resume,
/// and several people label the same ones.
pub(crate) fn draw(folder: &Path, suite: &Suite, count: usize) -> Result<Vec<Sampled>, Diagnostic> {
    let mut reader = Reader::open(folder)?;
    let mut failed = Vec::new();
    let mut passed = Vec::new();
    let mut seen = HashSet::new();
    while let Some(trial) = reader.trial()? {
        if trial.verdicts.is_empty() {
            continue;
        }
        let id = id_of(&Exhibit::of(&trial.transcript));
        for verdict in &trial.verdicts {
            let group = match verdict.outcome {
                Outcome::Failed => &mut failed,
                Outcome::Passed => &mut passed,
                Outcome::Errored => continue,
            };
            let key = (id.clone(), verdict.criterion.clone());
            if seen.insert(key.clone()) {
                group.push(key);
            }
        }
    }
    let run = reader.header.run;
    let mut rng = fastrand::Rng::with_seed(hash::number(run.as_bytes()));
    let groups = [failed, passed];
    let sizes = groups.each_ref().map(Vec::len);
    let mut chosen = Vec::new();
    for (side, mut group) in groups.into_iter().enumerate() {
        rng.shuffle(&mut group);
        let share = ((count + side) / 2).max(count.saturating_sub(sizes[1 - side]));
        let name = format!("group-{}-of-{}", &hash::of(&(&run, side))[..8], sizes[side]);
        chosen.extend(group.into_iter().take(share).map(|key| (key, name.clone())));
    }
    rng.shuffle(&mut chosen);

    // Transcripts are read a second time, so that only the chosen ones are ever held.
    let mut wanted: HashMap<_, _> = chosen
        .into_iter()
        .enumerate()
        .map(|(position, (key, sample))| (key, (position, sample)))
        .collect();
    let mut reader = Reader::open(folder)?;
    let mut items = Vec::new();
    while let Some(trial) = reader.trial()? {
        if trial.verdicts.is_empty() {
            continue;
        }
        let id = id_of(&Exhibit::of(&trial.transcript));
        for verdict in &trial.verdicts {
            let Some((position, sample)) = wanted.remove(&(id.clone(), verdict.criterion.clone()))
            else {
                continue;
            };
            let item = sampled(suite, &trial, verdict, &id, sample);
            items.push((position, item));
        }
    }
    items.sort_by_key(|(position, _)| *position);
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

fn sampled(suite: &Suite, trial: &Trial, verdict: &Verdict, id: &str, sample: String) -> Sampled {
    let case = suite.cases.iter().find(|case| case.id == trial.case);
    let known = serde_json::json!([
        case.and_then(|case| case.expected.as_ref()),
        case.map(|case| &case.vars)
    ]);
    let mut known = suite.config.redactor.clear(known).into_inner();
    let question = if verdict.comparison {
        format!(
            "Is the final answer at least as good as the expected one in this respect? {}",
            verdict.question
        )
    } else {
        verdict.question.clone()
    };
    Sampled {
        version: super::VERSION,
        id: id.to_owned(),
        case: trial.case.clone(),
        criterion: verdict.criterion.clone(),
        expected: Some(known[0].take()).filter(|expected| !expected.is_null()),
        vars: known[1].as_object().cloned().unwrap_or_default(),
        transcript: Transcript {
            log: String::new(),
            ..trial.transcript.clone()
        },
        question,
        sample,
    }
}

/// Spreadsheets run a cell that starts with one of these.
const FORMULA: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The text of a cell that [`sheet`] wrote.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'')
        .filter(|rest| rest.trim_start_matches([' ', '\'']).starts_with(FORMULA))
        .unwrap_or(cell)
}

/// CSV with a byte-order mark, without which Excel misreads anything but ASCII.
pub(crate) fn sheet(items: &[Sampled], annotator: &str) -> String {
    let guarded = |cell: &str| {
        if cell.trim_start_matches([' ', '\'']).starts_with(FORMULA) {
            format!("'{cell}")
        } else {
            cell.to_owned()
        }
    };
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    let _ = writer.write_record([
        "id",
        "question",
        "transcript",
        "expected",
        "human",
        "annotator",
        "case",
        "criterion",
        "vars",
        "sample",
        "version",
    ]);
    for item in items {
        let shown = Exhibit::of(&item.transcript).0;
        let expected = item.expected.as_ref().map(as_text).unwrap_or_default();
        let vars = Value::from(item.vars.clone()).to_string();
        let version = item.version.to_string();
        let cells: [&str; 11] = [
            &item.id,
            &item.question,
            &shown,
            &expected,
            "",
            annotator,
            &item.case,
            &item.criterion,
            &vars,
            &item.sample,
            &version,
        ];
        let _ = writer.write_record(cells.map(guarded));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
