//! A ban on a tool that does not exist holds for ever. This finds those that were meant for one
//! that does.

use std::collections::BTreeSet;

use super::ledger::Ledger;
use crate::base::tool_name::{is_extended_by, is_slip_for, same};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum IdleBan {
    Misspelt {
        name: String,
        known: String,
    },
    /// The agent offered its model this tool in the baseline, and no longer does.
    Gone {
        name: String,
    },
}

fn has<'a>(names: impl IntoIterator<Item = &'a String>, name: &str) -> bool {
    names.into_iter().any(|own| same(own, name))
}

/// Whether a case that shows its tools in this run always had this one in the baseline.
fn was_offered(ledger: &Ledger, name: &str) -> bool {
    let header = &ledger.header;
    let showing = header
        .cases
        .iter()
        .zip(&ledger.cases)
        .filter(|(_, trials)| trials.always_offered.is_some());
    let lines: Vec<_> = showing.filter_map(|(case, _)| header.line(case)).collect();
    // Which case called a tool is not stored, so a call counts only when every case is here to
    // offer it again.
    let was_called = header.baseline.as_ref().is_some_and(|baseline| {
        lines.len() == baseline.cases.len()
            && !baseline.runs.is_empty()
            && baseline
                .runs
                .values()
                .all(|run| has(run.tool_use.keys(), name))
    });
    was_called || lines.iter().any(|line| has(&line.offered, name))
}

pub(crate) fn idle(ledger: &Ledger) -> Option<IdleBan> {
    let header = &ledger.header;
    let seen_now: BTreeSet<&String> = ledger.offered.iter().chain(ledger.tools_called()).collect();
    let called_before = header
        .baseline
        .iter()
        .flat_map(|baseline| baseline.runs.values())
        .flat_map(|run| run.tool_use.keys());
    let known: BTreeSet<&String> = seen_now
        .iter()
        .copied()
        .chain(&header.declared_tools)
        .chain(called_before)
        .collect();

    for name in &header.bans {
        if has(seen_now.iter().copied(), name) {
            continue;
        }
        if was_offered(ledger, name) {
            return Some(IdleBan::Gone { name: name.clone() });
        }
        if !has(known.iter().copied(), name)
            && let Some(meant) = likely_meant(name, &known, ledger)
        {
            return Some(IdleBan::Misspelt {
                name: name.clone(),
                known: meant.clone(),
            });
        }
    }
    None
}

fn likely_meant<'a>(
    name: &str,
    known: &BTreeSet<&'a String>,
    ledger: &'a Ledger,
) -> Option<&'a String> {
    if let Some(slip) = known.iter().find(|known| is_slip_for(name, known)) {
        return Some(slip);
    }
    // Where the offered tools were seen, the name is known to be none of them, and a looser
    // likeness is enough.
    ledger
        .offered
        .iter()
        .find(|offered| is_extended_by(name, offered))
}
