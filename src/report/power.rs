//! `power` in the terminal.

use super::numbers::{dollars, percent, points};
use super::{row, say, table};
use crate::base::text::{count, list, one_line};
use crate::gate::power::{Power, Row};
use crate::gate::scenario::Scenario;

/// A harm counts as caught when this share of runs go red.
const RELIABLY: f64 = 0.8;
/// More trials or a larger baseline are advised where they turn this much more of the runs red.
const WORTHWHILE_GAIN: f64 = 0.1;

fn name(row: &Row) -> String {
    let points = points(row.drop);
    match row.scenario {
        Scenario::Unchanged | Scenario::Improved => "nothing gets worse".into(),
        Scenario::OneBreaks | Scenario::ThreeFixedThreeBroken => "one solid case breaks".into(),
        Scenario::AFlakyOneBreaks => "one flaky case breaks".into(),
        Scenario::Gained => format!("the suite gains {points}"),
        Scenario::OneFallsToAQuarter => "one solid case falls to a quarter".into(),
        Scenario::TagFalls => "the cases of one tag lose 30%".into(),
        Scenario::OneHalves => "one solid case halves".into(),
        Scenario::FiveHalve => "five solid cases halve".into(),
        Scenario::Scaled => format!("the suite loses {points}, evenly"),
        Scenario::Shifted => format!("the suite loses {points}, on its flaky cases"),
        Scenario::Masked => format!("the worst fifth is fixed and the rest lose {points}"),
    }
}

fn setting(power: &Power) -> String {
    let key = if power.is_fixed {
        "trials"
    } else {
        "min_trials"
    };
    format!("{key}: {}", power.more_trials)
}

fn calls_and_cost(power: &Power, calls: f64) -> String {
    let cost = power.cost_per_call_usd.map_or_else(
        || "at an unknown cost".into(),
        |each| format!("about {}", dollars(each * calls)),
    );
    let each = calls / power.cases as f64;
    format!("{calls:.0} agent calls ({each:.1} a case), {cost}")
}

pub(crate) fn render(power: &Power) -> String {
    let mut out = format!(
        "{} simulated runs of this gate for each row, over {}.\n\n",
        power.runs,
        count(power.cases, "case")
    );
    let mut rows = vec![row![
        "If",
        "goes red",
        "agent calls",
        format!("red with {}", setting(power)),
        format!("with a {}-trial baseline", power.larger_baseline)
    ]];
    let (gains, others): (Vec<_>, Vec<_>) = power
        .scenarios
        .iter()
        .partition(|row| row.scenario == Scenario::Gained);
    rows.extend(others.iter().map(|row| {
        row![
            name(row),
            percent(row.red),
            format!("{:.0}", row.calls),
            percent(row.red_with_more_trials),
            percent(row.red_with_larger_baseline)
        ]
    }));
    out += &table(rows, 1);

    let unchanged = &power.scenarios[0];
    say!(
        out,
        "\nFalse alarms  {} of unchanged runs",
        percent(power.false_alarms)
    );
    say!(
        out,
        "A usual run   {}",
        calls_and_cost(power, unchanged.calls)
    );
    for gain in gains {
        say!(
            out,
            "A gain        of {} is called better in {} of runs",
            points(gain.drop),
            percent(gain.better)
        );
    }
    out + &reach(power, &others[1..])
}

fn names(rows: &[&Row], keep: fn(&Row) -> bool) -> String {
    let names: Vec<_> = rows
        .iter()
        .filter(|row| keep(row))
        .map(|row| name(row))
        .collect();
    names.join("; ")
}

/// What the gate catches and misses, and whether more trials or a larger baseline would help.
fn reach(power: &Power, harms: &[&Row]) -> String {
    let mut out = String::new();
    let weak = if power.weak.is_empty() {
        String::new()
    } else {
        format!(
            "pass too rarely for a break to show: {}",
            list(&power.weak, 5)
        )
    };
    let lines = [
        ("Catches", names(harms, |row| row.red >= RELIABLY)),
        ("Could miss", names(harms, |row| row.red < RELIABLY)),
        ("Weak cases", weak),
        ("Not covered", list(&power.uncovered, 5)),
    ];
    for (label, text) in lines.into_iter().filter(|(_, text)| !text.is_empty()) {
        say!(out, "{label:<13} {}", one_line(&text, 1000));
    }
    let more = format!(
        "{} would take {}",
        setting(power),
        calls_and_cost(power, power.scenarios[0].calls_with_more_trials)
    );
    match &*names(harms, |row| {
        row.red_with_more_trials > row.red + WORTHWHILE_GAIN
    }) {
        "" => say!(out, "\n{more}, and buy little."),
        gained => say!(out, "\n{more}. It would help most where {gained}."),
    }
    let gained = names(harms, |row| {
        row.red_with_larger_baseline > row.red + WORTHWHILE_GAIN
    });
    if gained.is_empty() {
        say!(out, "A larger baseline would buy little.");
    } else {
        let trials = power.larger_baseline;
        say!(out, "A larger baseline would help most where {gained}.");
        say!(out, "Next: agent-eval baseline record --trials {trials}");
    }
    out
}
