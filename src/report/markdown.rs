//! Markdown that is short enough for a pull-request comment at any suite size.

use super::{say, words};
use crate::base::text::{count, one_line};
use crate::results::summary::{Conclusion, Status, Summary};

const ROWS: usize = 20;

/// Our own sentences, which may hold users' names and agents' words.
fn prose(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => format!("\\{c}"),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        // GitHub finds mentions and references after it has removed any backslash.
        '@' | '#' => format!("{c}&#8203;"),
        _ => c.to_string(),
    };
    one_line(text, 600)
        .chars()
        .map(escaped)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

pub(crate) fn render(summary: &Summary) -> String {
    let mut out = String::new();
    let wording = super::ruling::of(summary);
    let mark = match summary.verdict {
        Conclusion::Pass => "✅",
        Conclusion::Fail => "❌",
        Conclusion::Incomplete => "⚠️",
    };
    say!(
        out,
        "### {mark} agent-eval: {}\n\n{}\n",
        words::headline(summary.verdict).to_lowercase(),
        prose(&crate::base::text::sentence(&wording.explanation))
    );
    if !summary.remarks.is_empty() {
        for remark in summary.remarks.iter().take(ROWS) {
            say!(
                out,
                "- **{}** {}",
                if remark.fails { "Refused:" } else { "Review:" },
                prose(&one_line(&remark.text, 200))
            );
        }
        out.extend(
            summary
                .remarks
                .len()
                .checked_sub(ROWS + 1)
                .map(|rest| format!("- and {} more\n", rest + 1)),
        );
        say!(out);
    }

    let notable: Vec<_> = summary
        .by_urgency()
        .into_iter()
        .filter(|case| case.status != Status::Pass)
        .collect();
    if !notable.is_empty() {
        say!(out, "| | Case | Passed | | Why |\n|---|---|--:|---|---|");
        for case in notable.iter().take(ROWS) {
            let why = case
                .causes
                .first()
                .map(|cause| prose(&one_line(&words::cause(cause), 160)))
                .unwrap_or_default();
            let status = words::status(case.status).to_lowercase();
            let status = if case.status.fails_gate() {
                format!("**{status}**")
            } else {
                status
            };
            say!(
                out,
                "| {status} | {} | {} | {} | {why} |",
                prose(&one_line(&case.id, 80)),
                case.tally(),
                prose(&words::context(case))
            );
        }
        out.extend(
            notable
                .len()
                .checked_sub(ROWS + 1)
                .map(|rest| format!("\nAnd {}.\n", count(rest + 1, "more case"))),
        );
        say!(out);
    }
    for (label, fact) in words::facts(summary)
        .into_iter()
        .chain(summary.notes.iter().map(|note| ("Note", note.clone())))
    {
        say!(out, "- **{label}:** {}", prose(&fact));
    }
    if let Some(next) = &wording.next {
        say!(out, "\nNext:\n\n    {}", one_line(next, 400));
    }
    out
}
