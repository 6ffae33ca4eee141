//! One HTML file that loads nothing from outside.
//!
//! The data goes in as JSON, and `page.js` builds the page from it with text nodes alone, so
//! nothing that an agent wrote is ever parsed as markup.

mod trials;

use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::trials::Trials;
use super::{calibration, words};
use crate::base::text::sentence;
use crate::domain::trial::Outcome;
use crate::results::calibration::Calibration;
use crate::results::summary::{CaseSummary, Conclusion, Status, Summary};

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

#[derive(Serialize)]
struct CaseRow<'a> {
    id: &'a str,
    status: &'static str,
    /// The colour of its status.
    tone: Outcome,
    fails_gate: bool,
    improved: bool,
    tally: String,
    baseline_rate: Option<f64>,
    context: String,
    place: String,
}

fn case_row(case: &CaseSummary) -> CaseRow<'_> {
    let tone = match case.status {
        Status::Critical | Status::Regressed | Status::UnderFloor | Status::NeedsBaseline => {
            Outcome::Failed
        }
        Status::Unknown | Status::Tolerated => Outcome::Errored,
        Status::Improved | Status::Pass => Outcome::Passed,
    };
    CaseRow {
        id: &case.id,
        status: words::status(case.status),
        tone,
        fails_gate: case.status.fails_gate(),
        improved: case.status == Status::Improved,
        tally: case.tally().to_string(),
        baseline_rate: case.baseline.map(|tally| tally.rate()),
        context: words::context(case),
        place: case.place.to_string(),
    }
}

pub(crate) fn run(summary: &Summary, trials: Trials) -> String {
    let wording = super::ruling::of(summary);
    let tone = match summary.verdict {
        Conclusion::Pass => Outcome::Passed,
        Conclusion::Fail => Outcome::Failed,
        Conclusion::Incomplete => Outcome::Errored,
    };
    let report = json!({
        "kind": "run",
        "tone": tone,
        "headline": words::headline(summary.verdict),
        "explanation": sentence(&wording.explanation),
        "next": wording.next,
        "subtitle": format!("Run {}", summary.run),
        "remarks": summary.remarks,
        "facts": words::facts(summary),
        "notes": summary.notes,
        "measures": summary.measures,
        "cases": summary.by_urgency().into_iter().map(case_row).collect::<Vec<_>>(),
    });
    page(
        words::headline(summary.verdict),
        &format!(r#"{{"report":{report},"trials":{}}}"#, trials.into_json()),
    )
}

pub(crate) fn calibration(report: &Calibration) -> String {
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
    page(headline, &json!({"report": head}).to_string())
}
