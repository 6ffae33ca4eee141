//! `show`: what the agent did in a trial, and a run's failures grouped by cause.

use std::collections::BTreeMap;

use comfy_table::{ContentArrangement, Table};
use console::style;

use super::terminal::explain;
use super::{numbers, say, words};
use crate::base::text::{clip, count, inert, list, one_line, shell_word};
use crate::domain::matcher::same;
use crate::domain::transcript::{Moment, Progress, Role, Source, ToolCall, Transcript};
use crate::domain::trial::{Outcome, Trial, Verdict};
use crate::results::summary::cause::Cause;
use crate::results::summary::{CaseSummary, Summary};
use crate::wire::dialogue::result_text;

/// One labelled piece of a trial. `step` is set on a tool call of the trial's own.
pub(crate) struct Row {
    pub label: &'static str,
    pub text: String,
    pub step: Option<usize>,
    /// For such a call: who saw it, and whether it ran.
    pub origin: String,
}

fn origin(call: &ToolCall) -> String {
    let name = |source: &Source| match source {
        Source::Reply => "the agent's reply",
        Source::Stream => "the event stream",
        Source::Proxy => "the proxy",
        Source::Mock => "the mock",
        Source::Loop => "the built-in loop",
    };
    let progress = match call.progress {
        Progress::Made => None,
        Progress::Asked => Some("asked for, and not seen to run".to_owned()),
        Progress::Declined => Some("asked for, and declined".to_owned()),
        Progress::Deferred => Some("asked for, and made in a later turn".to_owned()),
    };
    let sources: Vec<_> = call.sources.iter().map(name).collect();
    let sources = (!sources.is_empty()).then(|| format!("from {}", sources.join(" and ")));
    progress
        .into_iter()
        .chain(sources)
        .collect::<Vec<_>>()
        .join("; ")
}

pub(crate) fn lines(transcript: &Transcript) -> Vec<Row> {
    let line = |label, text: &str| Row {
        label,
        text: text.to_owned(),
        step: None,
        origin: String::new(),
    };
    let entries = transcript
        .input
        .timeline()
        .into_iter()
        .map(|entry| (false, entry))
        .chain(transcript.timeline().into_iter().map(|entry| (true, entry)));
    let mut lines = Vec::new();
    for (own, entry) in entries {
        match entry {
            Moment::Said(role, text) => lines.push(line(
                match role {
                    Role::System => "system",
                    Role::User => "user",
                    Role::Assistant => "agent",
                },
                if text.is_empty() { "(nothing)" } else { text },
            )),
            Moment::Called(step, call) => {
                lines.push(Row {
                    label: "call",
                    text: call.signature(),
                    step: own.then_some(step),
                    origin: if own { origin(call) } else { String::new() },
                });
                if call.error.is_some() || !call.result.is_null() {
                    lines.push(line(
                        if call.error.is_some() {
                            "error"
                        } else {
                            "result"
                        },
                        &result_text(call),
                    ));
                }
            }
        }
    }
    lines.extend(
        transcript
            .gap
            .iter()
            .map(|gap| line("unseen", &gap.to_string())),
    );
    lines.extend(
        [("files", &transcript.diff), ("stderr", &transcript.log)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(label, text)| line(label, text.trim_end())),
    );
    lines
}

/// The first step at which two trials' tool calls differ.
pub(super) fn parting(a: &[ToolCall], b: &[ToolCall]) -> Option<usize> {
    let alike = a
        .iter()
        .zip(b)
        .take_while(|(a, b)| a.is_to(&b.name) && same(&a.arguments, &b.arguments))
        .count();
    (alike < a.len().max(b.len())).then_some(alike + 1)
}

fn heading(trial: &Trial, run: &str) -> String {
    let transcript = &trial.transcript;
    let figures = [
        transcript.seconds.map(numbers::seconds),
        transcript
            .usage
            .tokens()
            .map(|tokens| count(tokens, "token")),
        transcript.usage.cost_usd.map(numbers::dollars),
    ];
    let origin = if trial.run == run {
        String::new()
    } else {
        format!(" of run {}", trial.run)
    };
    let parts: Vec<_> = [Some(format!(
        "Trial {}{origin} {}",
        trial.trial,
        trial.outcome.name()
    ))]
    .into_iter()
    .chain(figures)
    .flatten()
    .collect();
    parts.join(", ")
}

/// Each entry as its label and its text, with the step where the calls part marked.
fn entries(trial: &Trial, parts_at: Option<usize>, most: usize) -> Vec<(String, String)> {
    let entry = |line: Row| {
        let label = line.step.map_or_else(
            || line.label.to_owned(),
            |step| {
                format!(
                    "{}step {step}",
                    if parts_at == Some(step) { "> " } else { "" }
                )
            },
        );
        let origin = if line.origin.is_empty() {
            String::new()
        } else {
            format!("  [{}]", line.origin)
        };
        (label, inert(&clip(&line.text, most)).into_owned() + &origin)
    };
    let verdict = |verdict: &Verdict| {
        (
            "judge".to_owned(),
            one_line(
                &format!(
                    "{} {}: {}",
                    verdict.criterion,
                    verdict.outcome.name(),
                    verdict.reason
                ),
                most,
            ),
        )
    };
    lines(&trial.transcript)
        .into_iter()
        .map(entry)
        .chain(trial.verdicts.iter().map(verdict))
        .collect()
}

pub(crate) struct Layout {
    /// The terminal's width, if the output goes to one.
    pub width: Option<u16>,
    /// The most characters of one entry.
    pub most: usize,
}

/// `trial`, beside one that passed if there is one.
pub(crate) fn case(
    case: &CaseSummary,
    run: &str,
    trial: &Trial,
    passing: Option<&Trial>,
    layout: &Layout,
) -> String {
    let mut out = String::new();
    say!(
        out,
        "{}  {}  {}  {}",
        words::status(case.status),
        style(one_line(&case.id, 200)).bold(),
        case.tally(),
        words::context(case)
    );
    say!(
        out,
        "{}, run {run}\n",
        one_line(&case.place.to_string(), 200)
    );

    let parts_at =
        passing.and_then(|passing| parting(trial.transcript.calls(), passing.transcript.calls()));
    let shown: Vec<_> = [Some(trial), passing]
        .into_iter()
        .flatten()
        .map(|trial| (heading(trial, run), entries(trial, parts_at, layout.most)))
        .collect();
    match (&shown[..], layout.width) {
        ([left, right], Some(width @ 110..)) => {
            let mut table = Table::new();
            table
                .load_style(comfy_table::presets::UTF8_FULL_CONDENSED)
                .set_width(width)
                .set_content_arrangement(ContentArrangement::Dynamic);
            table.set_header(["", &left.0, "", &right.0]);
            for at in 0..left.1.len().max(right.1.len()) {
                table.add_row([left, right].into_iter().flat_map(|side| {
                    <[String; 2]>::from(side.1.get(at).cloned().unwrap_or_default())
                }));
            }
            say!(out, "{table}\n");
        }
        _ => {
            for (heading, entries) in &shown {
                say!(out, "{}", style(heading).bold());
                for (label, text) in entries {
                    say!(
                        out,
                        "{:>10} │ {}",
                        style(label).dim(),
                        text.replace('\n', "\n           │ ")
                    );
                }
                say!(out);
            }
        }
    }
    if let Some(passing) = passing.filter(|passing| {
        passing.transcript.tool_calls.is_some() && trial.transcript.tool_calls.is_some()
    }) {
        let at = |trial: &Trial, step: usize| {
            trial.transcript.calls().get(step - 1).map_or_else(
                || "made no further call".into(),
                |call| format!("called {}", one_line(&call.signature(), 200)),
            )
        };
        match parts_at {
            Some(step) => say!(
                out,
                "Their tool calls part at step {step}: this trial {}, and the passing one {}.\n",
                at(trial, step),
                at(passing, step)
            ),
            None => say!(out, "Both made the same tool calls.\n"),
        }
    }
    if !case.causes.is_empty() {
        say!(out, "{}", style("Causes").bold());
        out.extend(case.causes.iter().map(|cause| explain(cause, "  ")));
    }
    out.trim_end().to_owned() + "\n"
}

/// Every cause in a run, the most common first, with the cases that it struck.
pub(crate) fn causes(summary: &Summary) -> String {
    let mut groups = BTreeMap::<_, Vec<(&CaseSummary, &Cause)>>::new();
    for case in summary.by_urgency() {
        for cause in &case.causes {
            groups
                .entry((cause.outcome, &cause.title, &cause.mismatch.expected))
                .or_default()
                .push((case, cause));
        }
    }
    let mut groups: Vec<_> = groups
        .into_values()
        .map(|members| {
            (
                members.iter().map(|(_, cause)| cause.trials).sum::<u32>(),
                members,
            )
        })
        .collect();
    groups.sort_by_key(|(trials, members)| {
        (
            !members[0].0.status.fails_gate(),
            std::cmp::Reverse(*trials),
        )
    });
    let mut out = String::new();
    for (trials, members) in &groups {
        let cause = members[0].1;
        let ids = list(members.iter().map(|(case, _)| one_line(&case.id, 200)), 12);
        let verb = if cause.outcome == Outcome::Failed {
            style("failed").red()
        } else {
            style("errored").yellow()
        };
        say!(
            out,
            "{} {verb} in {ids}\n{}",
            count(trials, "trial"),
            explain(cause, "  ")
        );
    }
    match groups.first() {
        Some((_, members)) => say!(
            out,
            "Next: agent-eval show {}",
            one_line(&shell_word(&members[0].0.id), 400)
        ),
        None => say!(out, "No trial of run {} failed or errored.", summary.run),
    }
    out
}
