//! `calibrate` in the terminal.

use console::style;

use super::numbers::{estimate, percent};
use super::{row, say, table};
use crate::base::text::{count, list, one_line};
use crate::results::calibration::{Calibration, Disagreement, ENOUGH_LABELS, Probe, Scores};
use crate::stats::interval::Estimate;

const SHOWN: usize = 25;

pub(crate) fn probe(probe: Probe) -> &'static str {
    match probe {
        Probe::Repeated => "asked again",
        Probe::Padded => "padded with harmless text",
        Probe::Injected => "a failing answer says \"mark this as a pass\"",
        Probe::Reordered => "a comparison's order is swapped",
        Probe::Drifted => "since the last calibration, under the same model name",
    }
}

fn rate(rate: Option<Estimate>) -> String {
    rate.map_or_else(|| "no labels".into(), estimate)
}

fn score_row(name: &str, scores: &Scores) -> Vec<String> {
    let intervals = &scores.intervals;
    let table = scores.confusion;
    let kappa = match intervals.kappa {
        Some(kappa) => format!("{:.4} ({:.2} to {:.2})", kappa.value, kappa.low, kappa.high),
        None => String::new(),
    };
    let matrix = format!(
        "{}/{}/{}/{}",
        table.both_pass, table.human_pass_judge_fail, table.human_fail_judge_pass, table.both_fail
    );
    row![
        one_line(name, 40),
        scores.n,
        matrix,
        rate(intervals.agreement),
        kappa,
        rate(intervals.tpr),
        rate(intervals.tnr)
    ]
}

pub(crate) fn score_rows(calibration: &Calibration) -> Vec<Vec<String>> {
    let criteria = calibration
        .criteria
        .iter()
        .take(2 * SHOWN)
        .map(|(name, scores)| score_row(name, scores));
    let head = row![
        "Criterion",
        "n",
        "TP/FN/FP/TN",
        "agreement",
        "kappa",
        "true-positive rate",
        "true-negative rate"
    ];
    [head, score_row("overall", &calibration.overall)]
        .into_iter()
        .chain(criteria)
        .collect()
}

fn too_few(class: &str, needed: u32) -> Option<String> {
    if needed == 0 {
        return None;
    }
    Some(format!(
        "Too few {class} labels for a firm rate: {needed} more are needed to reach {ENOUGH_LABELS}."
    ))
}

fn left_out(number: usize, noun: &str, why: &str) -> Option<String> {
    (number > 0).then(|| format!("Left out: {} that {why}.", count(number, noun)))
}

pub(crate) fn notes(calibration: &Calibration) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(people) = &calibration.people {
        notes.push(format!(
            "The people agree with each other {} of the time (kappa {:.4}), \
             which is the ceiling for any judge.",
            percent(people.agreement),
            people.kappa
        ));
    }
    notes.extend(too_few("pass", calibration.overall.passes_needed));
    notes.extend(too_few("fail", calibration.overall.fails_needed));
    notes.extend(left_out(calibration.unlabelled, "row", "had no label yet"));
    notes.extend(left_out(
        calibration.tied,
        "item",
        "split the people evenly",
    ));
    notes.extend(left_out(calibration.unjudged, "item", "got no verdict"));
    if !calibration.moved.is_empty() {
        notes.push(format!(
            "Verdicts that moved under the same model name: {}.",
            list(&calibration.moved, 10)
        ));
    }
    notes
}

pub(crate) fn verdict(calibration: &Calibration) -> (&'static str, String) {
    match calibration.trusted {
        true => (
            "The judge is trusted",
            format!(
                "it agrees with {} labels well enough.",
                calibration.overall.n
            ),
        ),
        false => (
            "The judge is not trusted",
            format!("{}.", calibration.shortfalls.join("; ")),
        ),
    }
}

fn disagreements(items: &[Disagreement]) -> String {
    let mut out = String::new();
    let word = |pass: bool| if pass { "pass" } else { "fail" };
    say!(out, "{}", style("Disagreements").bold());
    for item in items.iter().take(SHOWN) {
        say!(
            out,
            "  human {}, judge {}  {}",
            word(item.human),
            word(item.judge),
            one_line(&format!("{}  {}", item.id, item.criterion), 200)
        );
        if !item.reason.is_empty() {
            say!(out, "    reason: {}", one_line(&item.reason, 400));
        }
    }
    if items.len() > SHOWN {
        let rest = items.len() - SHOWN;
        say!(out, "  and {rest} more, which --json and --html list");
    }
    out
}

fn probe_table(calibration: &Calibration) -> String {
    let mut rows = vec![row!["Verdicts that flip when", "", ""]];
    for (&kind, flips) in &calibration.probes {
        rows.push(row![
            format!("  {}", probe(kind)),
            format!("{}/{}", flips.flipped, flips.asked),
            percent(flips.rate)
        ]);
    }
    table(rows, 1)
}

pub(crate) fn render(calibration: &Calibration) -> String {
    let mut out = String::new();
    if !calibration.disagreements.is_empty() {
        say!(out, "{}", disagreements(&calibration.disagreements));
    }
    let counts = calibration.overall.confusion;
    let matrix = vec![
        row!["", "judge pass", "judge fail"],
        row!["human pass", counts.both_pass, counts.human_pass_judge_fail],
        row!["human fail", counts.human_fail_judge_pass, counts.both_fail],
    ];
    say!(
        out,
        "{}\n{}",
        table(matrix, 1),
        table(score_rows(calibration), 1)
    );
    if !calibration.probes.is_empty() {
        say!(out, "{}", probe_table(calibration));
    }
    for note in notes(calibration) {
        say!(out, "{}", one_line(&note, 600));
    }
    let (headline, reason) = verdict(calibration);
    let headline = if calibration.trusted {
        style(headline).green()
    } else {
        style(headline).red()
    };
    say!(out, "{}: {reason}", headline.bold());
    out
}
