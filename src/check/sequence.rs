//! `tool_order`.

use super::finding::{Basis, Finding, Tested};
use super::tools::{Step, describe, fits, names, near_misses};
use crate::base::text::list;
use crate::domain::spec::check::{CallPattern, Order};
use crate::domain::trial::Mismatch;

/// The first place at which the order is not met. `table` says which calls fit each pattern.
fn first_unmet(order: Order, table: &[Vec<bool>], calls: usize) -> Option<usize> {
    match order {
        Order::Exact => (0..table.len().max(calls))
            .find(|&at| table.get(at).and_then(|row| row.get(at)) != Some(&true)),
        Order::Subsequence => {
            let mut left = 0..calls;
            table.iter().position(|row| !left.any(|call| row[call]))
        }
        Order::Unordered => unpaired(table, calls),
    }
}

/// Whether calls that went unseen, put in anywhere, could make the order exact.
fn could_be_filled_in(table: &[Vec<bool>], calls: usize) -> bool {
    let mut patterns = table.iter();
    (0..calls).all(|call| patterns.any(|row| row[call]))
}

/// `is_partial` says that calls may be missing from among `steps`.
pub(crate) fn test<'a>(
    order: Order,
    patterns: &'a [CallPattern],
    steps: &'a [Step],
    is_partial: bool,
) -> Tested<'a> {
    let fitting: Vec<Vec<_>> = patterns
        .iter()
        .map(|pattern| steps.iter().map(|step| fits(pattern, step)).collect())
        .collect();
    let table = |unknown_fits: bool| -> Vec<Vec<bool>> {
        let row = |row: &Vec<Result<bool, _>>| {
            row.iter()
                .map(|fits| *fits.as_ref().unwrap_or(&unknown_fits))
                .collect()
        };
        fitting.iter().map(row).collect()
    };
    let hopeful = table(true);
    let unmet = first_unmet(order, &hopeful, steps.len());
    if let Some(why) = fitting.iter().flatten().find_map(|fits| fits.clone().err())
        && unmet.is_none()
        && first_unmet(order, &table(false), steps.len()).is_some()
    {
        return Err(why);
    }

    let basis = match (order, unmet) {
        (Order::Exact, _) if is_partial && could_be_filled_in(&hopeful, steps.len()) => {
            Basis::Absence
        }
        (Order::Exact, Some(at)) if at < steps.len() => Basis::Act,
        (Order::Subsequence | Order::Unordered, None) => Basis::Act,
        (Order::Exact, _) | (_, Some(_)) => Basis::Absence,
    };
    Ok(Finding::new(unmet.is_none(), basis, move || {
        let how = match order {
            Order::Exact => "exactly",
            Order::Subsequence => "in this order",
            Order::Unordered => "in any order",
        };
        let why = unmet.map(|at| match (patterns.get(at), steps.get(at)) {
            (Some(pattern), Some(step))
                if order == Order::Exact && !step.call.is_to(&pattern.name) =>
            {
                format!(
                    "step {} is {}, not {}",
                    step.number, step.call.name, pattern.name
                )
            }
            (Some(pattern), _) => near_misses(pattern, steps)
                .unwrap_or_else(|| format!("no call is left for {}", describe(pattern))),
            (None, _) => format!("step {} is one too many", at + 1),
        });
        let actual = why.map_or_else(|| names(steps), |why| format!("{}; {why}", names(steps)));
        Mismatch::new(
            format!("{how}: {}", list(patterns.iter().map(describe), 20)),
            actual,
        )
    }))
}

/// The first pattern left without a call in a maximum matching (Kuhn's algorithm). Pairing greedily
/// would let a loose pattern take the only call that a strict one fits.
fn unpaired(table: &[Vec<bool>], calls: usize) -> Option<usize> {
    fn seat(
        pattern: usize,
        table: &[Vec<bool>],
        owners: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        let free = (0..owners.len()).find(|&call| table[pattern][call] && owners[call].is_none());
        let taken = free.or_else(|| {
            (0..owners.len()).find(|&call| {
                table[pattern][call]
                    && !std::mem::replace(&mut tried[call], true)
                    && owners[call].is_some_and(|owner| seat(owner, table, owners, tried))
            })
        });
        taken.map(|call| owners[call] = Some(pattern)).is_some()
    }
    let mut owners = vec![None; calls];
    (0..table.len()).find(|&pattern| !seat(pattern, table, &mut owners, &mut vec![false; calls]))
}

#[cfg(test)]
mod tests {
    use super::unpaired;

    #[test]
    fn pairing_agrees_with_trying_every_assignment() {
        fn possible(table: &[Vec<bool>], used: u32) -> bool {
            let Some((row, rest)) = table.split_first() else {
                return true;
            };
            (0..row.len())
                .any(|call| row[call] && used & 1 << call == 0 && possible(rest, used | 1 << call))
        }
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let calls = rng.usize(0..6);
            let table: Vec<Vec<bool>> = (0..rng.usize(1..6))
                .map(|_| (0..calls).map(|_| rng.bool()).collect())
                .collect();
            assert_eq!(
                unpaired(&table, calls).is_none(),
                possible(&table, 0),
                "{table:?}"
            );
        }
    }
}
