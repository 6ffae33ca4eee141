//! A run in the terminal: what moved, why, the figures, and the verdict last. Words carry all that colour does.

use console::{Style, style};

use super::{numbers, row, say, table, words};
use crate::base::text::{count, inert, one_line};
use crate::domain::trial::Outcome;
use crate::results::baseline::ToolUse;
use crate::results::summary::cause::Cause;
use crate::results::summary::{CaseSummary, Conclusion, Status, Summary};
use crate::stats::spread::Spread;

/// A suite this small is listed whole.
const FEW_CASES: usize = 20;
/// The most cases whose causes are spelt out, and that are listed at all.
const EXPLAINED: usize = 10;
const LISTED: usize = 100;
const INDENT: &str = "           ";

fn colour(status: Status) -> Style {
    match status {
        Status::Critical | Status::Regressed | Status::UnderFloor | Status::NeedsBaseline => {
            Style::new().red().bold()
        }
        Status::Unknown | Status::Tolerated => Style::new().yellow(),
        Status::Improved | Status::Pass => Style::new().green(),
    }
}

pub(crate) fn render(summary: &Summary) -> String {
    let mut out = String::new();
    let wording = super::ruling::of(summary);
    for remark in &summary.remarks {
        say!(
            out,
            "{:>9}  {}",
            if remark.fails {
                style("REFUSED").red().bold()
            } else {
                style("REVIEW").yellow()
            },
            one_line(&remark.text, 400)
        );
    }
    if !summary.remarks.is_empty() {
        say!(out);
    }
    out += &cases(summary, &wording.explanation);
    out += &measures(summary);
    out += &tools(summary);
    for (label, fact) in words::facts(summary) {
        say!(out, "{:<12} {}", style(label).bold(), one_line(&fact, 600));
    }
    for note in &summary.notes {
        say!(out, "{:<12} {}", style("Note").bold(), one_line(note, 600));
    }
    let colour = match summary.verdict {
        Conclusion::Pass => Style::new().green().bold(),
        Conclusion::Fail => Style::new().red().bold(),
        Conclusion::Incomplete => Style::new().yellow().bold(),
    };
    say!(
        out,
        "\n{} {}",
        colour.apply_to(format!("{}:", words::headline(summary.verdict))),
        one_line(&wording.explanation, 1000)
    );
    if let Some(next) = &wording.next {
        say!(out, "Next: {}", one_line(next, 400));
    }
    out
}

fn cases(summary: &Summary, explanation: &str) -> String {
    let all = summary.by_urgency();
    let mut tolerated = 0;
    let worth_listing = |case: &&CaseSummary| {
        tolerated += usize::from(case.status == Status::Tolerated);
        all.len() <= FEW_CASES
            || case.status < Status::Tolerated
            || (case.status == Status::Tolerated && tolerated <= EXPLAINED)
    };
    let listed: Vec<_> = all
        .iter()
        .copied()
        .filter(worth_listing)
        .take(LISTED)
        .collect();
    let width = listed
        .iter()
        .map(|case| console::measure_text_width(&one_line(&case.id, 200)))
        .max()
        .unwrap_or(0)
        .min(50);
    // When no case is to blame for a red gate, the ones that fell are the best lead there is.
    let unexplained = summary.verdict == Conclusion::Fail
        && !listed.first().is_some_and(|case| case.status.fails_gate());
    let mut out = String::new();
    let mut told = Vec::new();
    for (index, case) in listed.iter().enumerate() {
        let id = one_line(&case.id, 200);
        let id = console::pad_str(&id, width, console::Alignment::Left, None);
        let line = format!(
            "{:>9}  {id}  {:>5}  {}",
            colour(case.status).apply_to(words::status(case.status)),
            case.tally(),
            words::context(case)
        );
        say!(out, "{}", line.trim_end());
        let explained = index < EXPLAINED
            && (case.status <= Status::Unknown
                || unexplained
                || (case.errored > 0 && summary.verdict == Conclusion::Incomplete));
        for cause in case.causes.iter().filter(|_| explained).take(3) {
            // One outage or crash is one message, however many cases met it.
            let same = cause.outcome == Outcome::Errored
                && (told.contains(&&cause.mismatch.actual)
                    || explanation.contains(&cause.mismatch.actual));
            if !same {
                let mut shown = cause.clone();
                if told.contains(&&cause.log) {
                    shown.log.clear();
                }
                told.extend([&cause.mismatch.actual, &cause.log]);
                out += &explain(&shown, INDENT);
            }
        }
    }
    let rest = all.len() - listed.len();
    if rest > 0 {
        let flaky = all.iter().filter(|case| case.failed > 0).count()
            - listed.iter().filter(|case| case.failed > 0).count();
        let detail = if flaky > 0 {
            format!(", {flaky} with failed trials; `agent-eval show` lists them")
        } else {
            ", with no failed trial".into()
        };
        say!(
            out,
            "{INDENT}{}{detail}",
            count(
                rest,
                if listed.is_empty() {
                    "case"
                } else {
                    "more case"
                }
            )
        );
    }
    if out.is_empty() { out } else { out + "\n" }
}

/// The user's own line, then what was expected and what came.
pub(crate) fn explain(cause: &Cause, indent: &str) -> String {
    let mut out = String::new();
    let when = if cause.trials == 1 {
        format!("trial {}", cause.first_trial)
    } else {
        format!(
            "{} trials, first in trial {}",
            cause.trials, cause.first_trial
        )
    };
    let what = match &cause.place {
        Some(place) => format!(
            "{place}  {}",
            if place.text.is_empty() {
                &cause.title
            } else {
                &place.text
            }
        ),
        None => cause.title.clone(),
    };
    say!(
        out,
        "{indent}{}  {}",
        one_line(&what, 200),
        style(format!("({when})")).dim()
    );
    let mismatch = &cause.mismatch;
    match &mismatch.diff {
        Some([expected, actual]) => {
            say!(
                out,
                "{indent}  {}, {}",
                style("- expected").red(),
                style("+ actual").green()
            );
            let diff = similar::TextDiff::from_lines(expected, actual);
            let changes = diff.grouped_ops(2).concat();
            for change in changes
                .iter()
                .flat_map(|operation| diff.iter_changes(operation))
                .take(24)
            {
                let line = inert(&crate::base::text::clip(
                    change.value().trim_end_matches('\n'),
                    200,
                ))
                .into_owned();
                let shown = match change.tag() {
                    similar::ChangeTag::Delete => style(format!("- {line}")).red(),
                    similar::ChangeTag::Insert => style(format!("+ {line}")).green(),
                    similar::ChangeTag::Equal => style(format!("│ {line}")),
                };
                say!(out, "{indent}  {shown}");
            }
        }
        None if mismatch.expected.is_empty() => {
            say!(
                out,
                "{indent}  {:<8}  {}",
                cause.outcome.name(),
                one_line(&mismatch.actual, 500)
            )
        }
        None => {
            say!(
                out,
                "{indent}  expected  {}",
                one_line(&mismatch.expected, 300)
            );
            say!(
                out,
                "{indent}  actual    {}",
                one_line(&mismatch.actual, 300)
            );
        }
    }
    for line in inert(&cause.log).lines() {
        say!(out, "{indent}  stderr  │ {line}");
    }
    out
}

fn spread(spread: Option<Spread>, show: impl Fn(f64) -> String) -> Vec<String> {
    spread.map_or_else(
        || vec![String::new(); 3],
        |spread| [spread.median, spread.p95, spread.worst].map(show).into(),
    )
}

fn measures(summary: &Summary) -> String {
    let compared = summary
        .measures
        .values()
        .any(|measured| measured.baseline.is_some());
    let mut rows = vec![row!["Per trial", "median", "p95", "worst"]];
    rows[0].extend(if compared {
        row!["baseline:", "median", "p95", "worst"]
    } else {
        Vec::new()
    });
    for (&measure, measured) in summary
        .measures
        .iter()
        .filter(|(_, measured)| measured.now.is_some())
    {
        let show = |value| numbers::measure(measure, value);
        let before = if compared {
            [row![""], spread(measured.baseline, show)].concat()
        } else {
            Vec::new()
        };
        rows.push(
            [
                row![format!("  {}", measure.name())],
                spread(measured.now, show),
                before,
            ]
            .concat(),
        );
    }
    if rows.len() == 1 {
        String::new()
    } else {
        table(rows, 1) + "\n"
    }
}

/// Only the tools with something to tell: errors, or times.
fn tools(summary: &Summary) -> String {
    let is_timed = |tool: &ToolUse| tool.seconds.is_some_and(|seconds| seconds.worst > 0.0);
    let mut telling: Vec<_> = summary
        .tools
        .iter()
        .filter(|(_, tool)| {
            tool.now
                .as_ref()
                .is_some_and(|now| now.errors > 0 || is_timed(now))
        })
        .collect();
    telling.sort_by_key(|(_, tool)| {
        std::cmp::Reverse(tool.now.as_ref().map(|now| (now.errors, now.calls)))
    });
    let timed = telling
        .iter()
        .any(|(_, tool)| tool.now.iter().chain(&tool.baseline).any(is_timed));
    let compared = telling.iter().any(|(_, tool)| tool.baseline.is_some());
    let heads = [
        row!["calls", "errors"],
        if timed {
            row!["median", "p95", "worst"]
        } else {
            Vec::new()
        },
    ]
    .concat();
    let cells = |tool: &Option<ToolUse>| {
        let cells = tool.iter().flat_map(|tool| {
            [
                row![tool.calls, tool.errors],
                spread(tool.seconds, numbers::seconds),
            ]
            .concat()
        });
        cells
            .chain(std::iter::repeat(String::new()))
            .take(heads.len())
            .collect::<Vec<_>>()
    };
    let mut rows = vec![
        [
            row![if timed { "Tool" } else { "Tool with errors" }],
            heads.clone(),
            if compared {
                [row!["baseline:"], heads.clone()].concat()
            } else {
                Vec::new()
            },
        ]
        .concat(),
    ];
    for (name, tool) in telling.iter().take(8) {
        let before = if compared {
            [row![""], cells(&tool.baseline)].concat()
        } else {
            Vec::new()
        };
        rows.push(
            [
                row![format!("  {}", one_line(name, 40))],
                cells(&tool.now),
                before,
            ]
            .concat(),
        );
    }
    if rows.len() == 1 {
        String::new()
    } else {
        table(rows, 1) + "\n"
    }
}
