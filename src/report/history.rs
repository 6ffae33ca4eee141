//! `runs` and `diff`: more than one run at a time.

use std::collections::BTreeSet;

use super::numbers::percent;
use super::{numbers, row, say, table, words};
use crate::base::text::{count, list, one_line};
use crate::results::summary::difference::{Difference, Moved};
use crate::results::summary::digest::Digest;
use crate::stats::{Tally, mean};

const TRENDS: usize = 30;

/// `runs` are oldest first.
pub(crate) fn runs(runs: &[Digest], stored: usize) -> String {
    if runs.is_empty() {
        return "No runs are stored yet. Start one with: agent-eval run\n".into();
    }
    let mut rows = vec![row![
        "Run",
        "verdict",
        "agent",
        "commit",
        "cases",
        "trials",
        "pass rate",
        "cost"
    ]];
    for run in runs {
        let commit: String = run
            .commit
            .iter()
            .flat_map(|commit| commit.chars().take(8))
            .collect();
        let verdict = if run.recording {
            "baseline"
        } else {
            run.verdict.name()
        };
        let agent = one_line(run.agent.as_deref().unwrap_or_default(), 20);
        rows.push(row![
            run.run,
            verdict,
            agent,
            commit,
            run.cases.len(),
            run.trials,
            percent(run.pass_rate),
            run.cost_usd.map(numbers::dollars).unwrap_or_default()
        ]);
    }
    let mut out = table(rows, 4);
    if stored > runs.len() {
        say!(
            out,
            "These are the last {} of {stored}; --last N shows more.",
            runs.len()
        );
    }

    let ids: BTreeSet<_> = runs.iter().flat_map(|run| run.cases.keys()).collect();
    let mut trends: Vec<_> = ids.iter().filter_map(|id| trend(id, runs)).collect();
    trends.sort_by(|a, b| a.0.total_cmp(&b.0));
    let steady = ids.len() - trends.len();
    if !trends.is_empty() {
        let rows = std::iter::once(row!["Case", "trend, oldest first", "earlier", "later"])
            .chain(trends.iter().take(TRENDS).map(|trend| trend.1.clone()));
        out += &format!("\n{}", table(rows.collect(), 2));
    }
    if trends.len() > TRENDS {
        say!(
            out,
            "{} with failed trials fell less; --json has them all.",
            count(trends.len() - TRENDS, "more case")
        );
    }
    say!(out, "{} never failed in these runs.", count(steady, "case"));
    out
}

/// How far a case moved from the earlier half of its runs to the later, and its row. None if it never failed.
fn trend(id: &str, runs: &[Digest]) -> Option<(f64, Vec<String>)> {
    let rate = |run: &Digest| {
        run.cases
            .get(id)
            .filter(|counts| counts[0] + counts[1] > 0)
            .map(|counts| Tally::new(counts[0], counts[1]).rate())
    };
    let rates: Vec<_> = runs.iter().map(rate).collect();
    let known: Vec<_> = rates.iter().flatten().copied().collect();
    known.iter().find(|&&rate| rate < 1.0)?;
    let bar = |rate: &Option<f64>| {
        rate.map_or(' ', |rate| {
            ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(rate * 7.0) as usize]
        })
    };
    let (earlier, later) = known.split_at(known.len() / 2);
    let earlier = mean(earlier.iter().copied());
    let later = mean(later.iter().copied())?;
    let cells = row![
        one_line(id, 50),
        rates.iter().map(bar).collect::<String>(),
        earlier.map(percent).unwrap_or_default(),
        percent(later)
    ];
    Some((later - earlier.unwrap_or(1.0), cells))
}

pub(crate) fn difference(difference: &Difference) -> String {
    let Difference {
        runs: [first, second],
        moved,
        pass_rates,
        difference: change,
        ..
    } = difference;
    let mut out = format!("A is run {first}, and B is run {second}.\n\n");
    if !moved.is_empty() {
        let word = |case: &Moved| match (case.clear, case.after.fell_from(case.before)) {
            (true, true) => "WORSE",
            (true, false) => "BETTER",
            (false, true) => "lower",
            (false, false) => "higher",
        };
        let rows = moved
            .iter()
            .take(50)
            .map(|case| row![word(case), one_line(&case.id, 60), case.before, case.after]);
        out += &table(
            std::iter::once(row!["", "Case", "A", "B"])
                .chain(rows)
                .collect(),
            2,
        );
        say!(
            out,
            "{} of {} moved; capitals mark a move that chance does not explain.\n",
            moved.len(),
            count(difference.cases, "case")
        );
    }
    let measures = difference.measures.iter().map(|(&measure, [a, b])| {
        row![
            format!("mean {}", measure.name()),
            numbers::measure(measure, *a),
            numbers::measure(measure, *b)
        ]
    });
    out += &table(
        [
            row!["", "A", "B"],
            row!["pass rate", percent(pass_rates[0]), percent(pass_rates[1])],
        ]
        .into_iter()
        .chain(measures)
        .collect(),
        1,
    );
    say!(out);
    if let Some(changes) = words::changes(&difference.changes) {
        say!(out, "Changed: {}", one_line(&changes, 600));
    }
    if !difference.unpaired.is_empty() {
        say!(
            out,
            "Not compared, being in one run only, edited or ungraded: {}.",
            one_line(&list(&difference.unpaired, 8), 600)
        );
    }
    let reading = if change.high < 0.0 {
        "B is worse"
    } else if change.low > 0.0 {
        "B is better"
    } else {
        "too close to call for the suite as a whole"
    };
    let [value, low, high] = [change.value, change.low, change.high].map(|share| share * 100.0);
    say!(
        out,
        "B minus A: {value:+.1} points ({low:+.1} to {high:+.1}) over {}; {reading}.",
        count(difference.cases, "case")
    );
    out
}
