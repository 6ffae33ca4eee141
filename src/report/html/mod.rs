//! One HTML file that loads nothing from outside.
//!
//! The data goes in as JSON, and `page.js` builds the page from it with text nodes alone, so nothing
//! that an agent wrote is ever parsed as markup.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{calibration, timeline, words};
use crate::calibration::Calibration;
use crate::summary::Summary;
use crate::summary::ledger::causes;
use crate::text::{clip, sentence};
use crate::trial::{Outcome, Trial};

/// Past this, only each case's first transcript of each outcome goes in, so that the page still opens.
const TRANSCRIPT_BYTES: usize = 24 << 20;
const ENTRY_CHARACTERS: usize = 6000;

fn page(title: &str, data: &str) -> String {
    // Inside a script element, only `<` can end the data early.
    let data = data.replace('<', "\\u003c");
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>agent-eval: {title}</title>\n<style>\n{}</style>\n\
         <body>\n<noscript>{title}. The rest of this report needs JavaScript.</noscript>\n\
         <script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n{}</script>\n</body>\n</html>\n",
        include_str!("page.css"),
        include_str!("page.js"),
    )
}

/// Collects a run's trials one at a time, as JSON text.
#[derive(Default)]
pub struct Trials {
    list: String,
    shown: HashSet<(String, Outcome)>,
}

impl Trials {
    /// `earlier` marks a passing trial of another run, which is there to be compared with.
    pub fn add(&mut self, trial: &Trial, earlier: bool) {
        let transcript = &trial.transcript;
        let is_first = self.shown.insert((trial.case.clone(), trial.outcome));
        let has_room = self.list.len() < TRANSCRIPT_BYTES;
        let lines = (has_room || is_first).then(|| {
            let most = if has_room { ENTRY_CHARACTERS } else { ENTRY_CHARACTERS / 6 };
            timeline::lines(transcript)
                .into_iter()
                .map(|line| (line.label, clip(&line.text, most).into_owned(), line.step))
                .collect::<Vec<_>>()
        });
        let problems = causes(trial).into_iter().filter(|cause| !cause.title.starts_with("judge"));
        let problems: Vec<_> = problems
            .map(|cause| {
                (
                    cause.place.as_ref().map(ToString::to_string),
                    cause.title,
                    cause.mismatch.expected,
                    cause.mismatch.actual,
                )
            })
            .collect();
        let verdicts: Vec<_> =
            trial.verdicts.iter().map(|verdict| (verdict.outcome, &verdict.question, &verdict.reason)).collect();
        let figures = (transcript.usage.cost_usd, transcript.seconds, transcript.steps());
        let record = (
            &trial.case,
            trial.trial,
            trial.outcome,
            earlier.then_some(&trial.run),
            figures,
            lines,
            problems,
            verdicts,
        );
        self.list.push_str(if self.list.is_empty() { "" } else { "," });
        self.list.push_str(&serde_json::to_string(&record).unwrap_or_default());
    }
}

pub fn run(summary: &Summary, trials: &Trials) -> String {
    let case = |case: &crate::summary::CaseSummary| {
        let tone = if case.status.fails_gate() {
            "failed"
        } else if case.status == crate::summary::Status::Unknown {
            "errored"
        } else {
            "passed"
        };
        let baseline = case.baseline.map(|tally| [tally.passed, tally.trials()]);
        json!({"id": case.id, "status": words::status(case.status), "tone": tone, "tally": case.tally().to_string(), "baseline": baseline, "context": words::context(case), "place": case.place.to_string()})
    };
    let wording = super::ruling::of(summary);
    let head = json!({
        "kind": "run",
        "tone": (["passed", "failed", "errored"][summary.verdict as usize]),
        "headline": words::headline(summary.verdict),
        "explanation": sentence(&wording.explanation),
        "next": wording.next,
        "subtitle": format!("Run {}", summary.run),
        "remarks": summary.remarks,
        "facts": words::facts(summary),
        "notes": summary.notes,
        "measures": summary.measures,
        "cases": summary.by_urgency().into_iter().map(case).collect::<Value>(),
    });
    page(words::headline(summary.verdict), &format!("[{head},[{}]]", trials.list))
}

pub fn calibration(report: &Calibration) -> String {
    let (headline, reason) = calibration::verdict(report);
    let probes = report.probes.iter().map(|(&probe, flips)| {
        json!([
            calibration::probe(probe),
            format!("{}/{}", flips.flipped, flips.asked),
            super::numbers::percent(flips.rate)
        ])
    });
    let head = json!({
        "kind": "calibration",
        "tone": if report.trusted { "passed" } else { "failed" },
        "headline": headline,
        "explanation": sentence(&reason),
        "subtitle": report.judge.as_ref().map_or_else(|| "Verdicts from the labels file".into(), |judge| format!("Judge {judge}")),
        "notes": calibration::notes(report),
        "confusion": report.overall.confusion,
        "scores": calibration::score_rows(report),
        "probes": probes.collect::<Value>(),
        "disagreements": report.disagreements,
    });
    page(headline, &json!([head, []]).to_string())
}
