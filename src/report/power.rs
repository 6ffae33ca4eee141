//! `power` in the terminal.

use super::numbers::{dollars, percent};
use super::{row, say, table};
use crate::base::text::{count, list, one_line};
use crate::gate::power::{Power, Row};
use crate::gate::simulate::Scenario;

/// A harm counts as caught when this share of runs go red.
const RELIABLY: f64 = 0.8;
/// A larger baseline is advised where it turns this much more of the runs red.
const WORTHWHILE_GAIN: f64 = 0.1;

fn name(row: &Row) -> String {
    let points = format!("{} points", (row.drop * 1000.0).round() / 10.0);
    match row.scenario {
        Scenario::Unchanged | Scenario::Improved => "nothing gets worse".into(),
        Scenario::OneBreaks | Scenario::ThreeFixedThreeBroken => "one solid case breaks".into(),
        Scenario::OneHalves => "one solid case halves".into(),
        Scenario::FiveHalve => "five solid cases halve".into(),
        Scenario::Scaled => format!("the suite loses {points}, evenly"),
        Scenario::Shifted => format!("the suite loses {points}, on its flaky cases"),
        Scenario::Masked => format!("the worst fifth is fixed and the rest lose {points}"),
    }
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
        format!("red with a {}-trial baseline", power.larger_baseline)
    ]];
    rows.extend(power.scenarios.iter().map(|row| {
        row![
            name(row),
            percent(row.red),
            format!("{:.0}", row.calls),
            percent(row.red_with_larger_baseline)
        ]
    }));
    out += &table(rows, 1);

    let unchanged = &power.scenarios[0];
    let cost = power.cost_per_call_usd.map_or_else(
        || "at an unknown cost".into(),
        |each| format!("about {}", dollars(each * unchanged.calls)),
    );
    say!(
        out,
        "\nFalse alarms  {} of unchanged runs",
        percent(power.false_alarms)
    );
    say!(
        out,
        "A usual run   {:.0} agent calls ({:.1} a case) in {:.1} rounds, {cost}",
        unchanged.calls,
        unchanged.calls / power.cases as f64,
        unchanged.rounds
    );
    out + &reach(power)
}

fn names(rows: &[Row], keep: fn(&Row) -> bool) -> String {
    let names: Vec<_> = rows.iter().filter(|row| keep(row)).map(name).collect();
    names.join("; ")
}

/// What the gate catches and misses, and whether a larger baseline would help.
fn reach(power: &Power) -> String {
    let mut out = String::new();
    let harms = &power.scenarios[1..];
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
        ("Would miss", names(harms, |row| row.red < RELIABLY)),
        ("Weak cases", weak),
        ("Not covered", list(&power.uncovered, 5)),
    ];
    for (label, text) in lines.into_iter().filter(|(_, text)| !text.is_empty()) {
        say!(out, "{label:<13} {}", one_line(&text, 1000));
    }
    let gained = names(harms, |row| {
        row.red_with_larger_baseline > row.red + WORTHWHILE_GAIN
    });
    if gained.is_empty() {
        say!(out, "\nA larger baseline would buy little.");
    } else {
        let trials = power.larger_baseline;
        say!(out, "\nA larger baseline would help most where {gained}.");
        say!(out, "Next: agent-eval baseline record --trials {trials}");
    }
    out
}
