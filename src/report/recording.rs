//! What `baseline record` and `baseline regrade` say.

use console::style;

use super::terminal::explain;
use super::{numbers, row, say, table};
use crate::baseline::Baseline;
use crate::gate::THIN;
use crate::stats::mean;
use crate::summary::Summary;
use crate::text::{count, list, one_line};

const LISTED: usize = 40;

/// `fresh` has the lines that were written.
pub fn written(old: &Baseline, fresh: &Baseline, whole: &Baseline, dropped: &[String], file: &str) -> String {
    let Some(rate) = mean(fresh.cases.values().map(|line| line.first.rate())) else {
        return match dropped {
            [] => format!("{file} already covers every case.\n"),
            _ => format!("Dropped {} from {file}.\n", one_line(&list(dropped, 10), 1000)),
        };
    };
    let mut lines: Vec<_> =
        fresh.cases.iter().map(|(id, line)| (id, line.tally(), old.cases.get(id).map(|line| line.tally()))).collect();
    lines.sort_by(|a, b| a.1.rate().total_cmp(&b.1.rate()));
    let rows = lines.iter().take(LISTED).map(|(id, now, was)| {
        row![one_line(id, 60), now, was.map_or_else(|| "new".into(), |was| format!("was {was}"))]
    });
    let mut out =
        table(rows.chain(dropped.iter().take(LISTED).map(|id| row![one_line(id, 60), "", "dropped"])).collect(), 1);
    if lines.len() > LISTED {
        say!(out, "and {}", count(lines.len() - LISTED, "more case"));
    }
    say!(out);
    let never: Vec<_> = lines.iter().filter(|line| line.1.passed == 0).map(|line| line.0).collect();
    if !never.is_empty() {
        say!(out, "Never passed, so guarding nothing: {}. `agent-eval show` says why.", one_line(&list(never, 5), 600));
    }
    if lines.iter().any(|line| line.1.trials() <= THIN) {
        say!(out, "With {THIN} trials a case or fewer, only large falls can show.");
    }
    let trials: u32 = lines.iter().map(|line| line.1.trials()).sum();
    let kept = match whole.cases.len() - lines.len() {
        0 => String::new(),
        others => format!(", beside {} kept from before", count(others, "case")),
    };
    say!(
        out,
        "{} {file}: {}, {}, pass rate {}{kept}. Commit it.",
        style("Wrote").green().bold(),
        count(lines.len(), "case"),
        count(trials, "trial"),
        numbers::percent(rate)
    );
    out
}

pub fn refused(summary: &Summary, why: &str, next: Option<&str>) -> String {
    let mut out = String::new();
    for case in summary.by_urgency().into_iter().filter(|case| !case.causes.is_empty()).take(3) {
        say!(
            out,
            "{}  {}  {}\n{}",
            one_line(&case.id, 200),
            case.tally(),
            case.baseline.map(|was| format!("was {was}")).unwrap_or_default(),
            explain(&case.causes[0], "  ")
        );
    }
    say!(out, "{} {}", style("The baseline was not written:").red().bold(), one_line(why, 1000));
    out.extend(next.map(|next| format!("Next: {}\n", one_line(next, 400))));
    out
}
