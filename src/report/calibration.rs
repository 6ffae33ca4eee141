//! `calibrate` in the terminal.

use console::style;

use super::numbers::{estimate, percent};
use super::{row, say, table};
use crate::base::text::{count, list, one_line};
use crate::results::calibration::{Calibration, ENOUGH_LABELS, Probe, Scores};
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

pub(crate) fn score_rows(calibration: &Calibration) -> Vec<Vec<String>> {
    let rate = |rate: Option<Estimate>| rate.map_or_else(|| "no labels".into(), estimate);
    let cells = |name: &str, scores: &Scores| {
        let intervals = &scores.intervals;
        let table = scores.confusion;
        let kappa = intervals
            .kappa
            .map(|kappa| format!("{:.4} ({:.2} to {:.2})", kappa.value, kappa.low, kappa.high))
            .unwrap_or_default();
        let matrix = format!(
            "{}/{}/{}/{}",
            table.both_pass,
            table.human_pass_judge_fail,
            table.human_fail_judge_pass,
            table.both_fail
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
    };
    let criteria = calibration
        .criteria
        .iter()
        .take(2 * SHOWN)
        .map(|(name, scores)| cells(name, scores));
    let head = row![
        "Criterion",
        "n",
        "TP/FN/FP/TN",
        "agreement",
        "kappa",
        "true-positive rate",
        "true-negative rate"
    ];
    [head, cells("overall", &calibration.overall)]
        .into_iter()
        .chain(criteria)
        .collect()
}

pub(crate) fn notes(calibration: &Calibration) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(people) = &calibration.people {
        notes.push(format!(
            "The people agree with each other {} of the time (kappa {:.4}), which is the ceiling for any judge.",
            percent(people.agreement),
            people.kappa
        ));
    }
    for (needed, class) in [
        (calibration.overall.passes_needed, "pass"),
        (calibration.overall.fails_needed, "fail"),
    ]
    .into_iter()
    .filter(|(needed, _)| *needed > 0)
    {
        notes.push(format!(
            "Too few {class} labels for a firm rate: {needed} more are needed to reach {ENOUGH_LABELS}."
        ));
    }
    let left_out = [
        (calibration.unlabelled, "row", "have no label yet"),
        (calibration.tied, "item", "split the people evenly"),
        (calibration.unjudged, "item", "got no verdict"),
    ];
    notes.extend(
        left_out
            .into_iter()
            .filter(|(number, ..)| *number > 0)
            .map(|(number, noun, why)| format!("Left out: {} that {why}.", count(number, noun))),
    );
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

pub(crate) fn render(calibration: &Calibration) -> String {
    let mut out = String::new();
    let word = |pass: bool| if pass { "pass" } else { "fail" };
    if !calibration.disagreements.is_empty() {
        say!(out, "{}", style("Disagreements").bold());
        for item in calibration.disagreements.iter().take(SHOWN) {
            say!(
                out,
                "  human {}, judge {}  {}",
                word(item.human),
                word(item.judge),
                one_line(&format!("{}  {}", item.id, item.criterion), 200)
            );
            out.extend(
                (!item.reason.is_empty())
                    .then(|| format!("    reason: {}\n", one_line(&item.reason, 400))),
            );
        }
        out.extend(
            calibration
                .disagreements
                .len()
                .checked_sub(SHOWN + 1)
                .map(|rest| format!("  and {} more, which --json and --html list\n", rest + 1)),
        );
        say!(out);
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
        let rows = calibration.probes.iter().map(|(&kind, flips)| {
            row![
                format!("  {}", probe(kind)),
                format!("{}/{}", flips.flipped, flips.asked),
                percent(flips.rate)
            ]
        });
        say!(
            out,
            "{}",
            table(
                std::iter::once(row!["Verdicts that flip when", "", ""])
                    .chain(rows)
                    .collect(),
                1
            )
        );
    }
    out.extend(
        notes(calibration)
            .iter()
            .map(|note| one_line(note, 600) + "\n"),
    );
    let (headline, reason) = verdict(calibration);
    let headline = if calibration.trusted {
        style(headline).green()
    } else {
        style(headline).red()
    };
    say!(out, "{}: {reason}", headline.bold());
    out
}
