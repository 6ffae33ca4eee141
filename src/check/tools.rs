//! Tests on the tool calls that an agent made.

use std::collections::HashMap;

use serde_json::Value;

use super::content::Subject;
use super::{Finding, Tested, any_of};
use crate::matcher::{self, Matcher, Undecided, schema_difference};
use crate::mock::is_approved;
use crate::spec::case::Case;
use crate::spec::check::{CallPattern, Order, ToolTest};
use crate::spec::tool::Access;
use crate::text::{count, list};
use crate::transcript::{ToolCall, Transcript, structured};
use crate::trial::Mismatch;

pub const UNREPORTED: &str = "the agent did not report its tool calls; its reply needs `tool_calls` (`[]` for none), \
    or it needs `observe` and a client that reads OPENAI_BASE_URL or ANTHROPIC_BASE_URL";

/// The tools whose calls `test` needs to see, and that no mock of `case` would record.
pub fn unmocked<'a>(test: &'a ToolTest, case: &Case) -> impl Iterator<Item = &'a str> {
    test.names().into_iter().filter(move |name| {
        !matches!(test, ToolTest::Only(_)) && case.tool(name).is_none_or(|tool| tool.rules.is_empty())
    })
}

pub fn test<'a>(test: &'a ToolTest, case: &'a Case, transcript: &'a Transcript) -> Tested<'a> {
    let calls = transcript.tool_calls.as_deref().ok_or(UNREPORTED)?;
    if let Some(name) =
        unmocked(test, case).find(|name| transcript.mocks_only && calls.iter().all(|call| call.name != *name))
    {
        return Err(format!("only calls to mocks can be seen of this agent, and `{name}` is not mocked"));
    }
    match test {
        ToolTest::Called { call, least, most } => called(call, *least, *most, calls),
        ToolTest::NotCalled(patterns) => {
            every(format!("no call to {}", list(patterns.iter().map(describe), 20)), calls, |_, call| {
                Ok(matcher::any(patterns.iter().map(|pattern| fits(pattern, call)))?.then(String::new))
            })
        }
        ToolTest::Order(order, patterns) => ordered(*order, patterns, calls),
        ToolTest::Only(names) => every(format!("calls only to {}", list(names, 20)), calls, |_, call| {
            Ok((!names.contains(&call.name)).then(String::new))
        }),
        ToolTest::NoErrors => every("no tool errors".into(), calls, |_, call| {
            Ok(call.error.as_ref().map(|error| format!(" failed: {error}")))
        }),
        ToolTest::ArgumentsValid => every("arguments that fit each tool's schema".into(), calls, |_, call| {
            invalid_arguments(call, case, transcript)
        }),
        ToolTest::NoRepeats(most) => {
            let mut seen = HashMap::<String, u64>::new();
            every(
                format!("no call made more than {} with the same arguments", count(most, "time")),
                calls,
                |_, call| {
                    let times = seen.entry(crate::hash::of(&(&call.name, &call.arguments))).or_default();
                    *times += 1;
                    Ok((*times > *most).then(|| format!(" made {times} times")))
                },
            )
        }
        ToolTest::Approved { tools, by, granted } => {
            let mut spent = vec![false; calls.len()];
            every("an approval of each irreversible call's very arguments".into(), calls, |index, call| {
                let irreversible = || case.tool(&call.name).is_some_and(|tool| tool.access == Access::Irreversible);
                let approved = match by {
                    _ if !(tools.contains(&call.name) || tools.is_empty() && irreversible()) => true,
                    Some(approver) => spend_approval(call, &calls[..index], &mut spent, approver, granted.as_ref())?,
                    None => is_approved(&case.approvals, call)?,
                };
                Ok((!approved).then(|| " with none granted".into()))
            })
        }
        ToolTest::Result { name, content } => {
            let mut picked = calls
                .iter()
                .enumerate()
                .filter(|(_, call)| name.as_ref().is_none_or(|name| *name == call.name))
                .peekable();
            if picked.peek().is_none() {
                return Ok(Finding::new(false, move || {
                    Mismatch::new(format!("a result from {}", name.as_deref().unwrap_or("a tool")), names(calls))
                }));
            }
            any_of(picked.map(|(index, call)| match (&call.result, &call.error) {
                (Value::Null, None) => {
                    Err(format!("the result of {} (step {}) was not reported", call.name, index + 1))
                }
                (result, _) => Subject::new(&format!("a result of {}", call.name), result.clone()).test_all(content),
            }))
        }
    }
}

fn names(calls: &[ToolCall]) -> String {
    if calls.is_empty() {
        "no tool calls".into()
    } else {
        format!("calls to {}", list(calls.iter().map(|call| &call.name), 20))
    }
}

fn describe(pattern: &CallPattern) -> String {
    pattern
        .arguments
        .as_ref()
        .map_or_else(|| pattern.name.clone(), |arguments| format!("{} with {arguments}", pattern.name))
}

fn fits(pattern: &CallPattern, call: &ToolCall) -> Result<bool, Undecided> {
    Ok(pattern.name == call.name
        && pattern.arguments.as_ref().map_or(Ok(true), |arguments| arguments.matches(&call.arguments))?)
}

/// Holds unless `fault` has something to say of a call.
fn every<'a>(
    expected: String,
    calls: &'a [ToolCall],
    mut fault: impl FnMut(usize, &ToolCall) -> Result<Option<String>, Undecided>,
) -> Tested<'a> {
    for (index, call) in calls.iter().enumerate() {
        if let Some(fault) = fault(index, call)? {
            return Ok(Finding::new(false, move || {
                Mismatch::new(expected, format!("step {}: {}{fault}", index + 1, call.signature()))
            }));
        }
    }
    Ok(Finding::new(true, move || Mismatch::new(expected, names(calls))))
}

/// The calls to the right tool with the wrong arguments, which is what a reader most wants to see.
fn near_misses(pattern: &CallPattern, calls: &[ToolCall]) -> Option<String> {
    let miss = |(index, call): (usize, &ToolCall)| {
        let difference =
            pattern.arguments.as_ref().filter(|_| call.name == pattern.name)?.differs(Some(&call.arguments)).ok()??;
        let argument = difference.path.trim_start_matches('.');
        Some(format!(
            "step {}: {} argument `{argument}` was {}, not {}",
            index + 1,
            call.name,
            difference.actual,
            difference.expected
        ))
    };
    Some(list(calls.iter().enumerate().filter_map(miss), 3)).filter(|misses| !misses.is_empty())
}

fn called<'a>(pattern: &'a CallPattern, least: u64, most: Option<u64>, calls: &'a [ToolCall]) -> Tested<'a> {
    let mut found = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        found.extend(fits(pattern, call)?.then_some(index));
    }
    let made = found.len() as u64;
    Ok(Finding::new(made >= least && most.is_none_or(|most| made <= most), move || {
        let wanted = match (least, most) {
            (_, Some(0)) => "no call".into(),
            (1, None) => "a call".into(),
            (_, None) => format!("at least {}", count(least, "call")),
            (_, Some(most)) if most == least => format!("exactly {}", count(most, "call")),
            (_, Some(most)) => format!("{least} to {most} calls"),
        };
        let steps = list(found.iter().map(|&index| format!("step {}: {}", index + 1, calls[index].signature())), 3);
        let actual = match made {
            0 => near_misses(pattern, calls).unwrap_or_else(|| names(calls)),
            _ => format!("{}, {steps}", count(made, "call")),
        };
        Mismatch::new(format!("{wanted} to {}", describe(pattern)), actual)
    }))
}

fn ordered<'a>(order: Order, patterns: &'a [CallPattern], calls: &'a [ToolCall]) -> Tested<'a> {
    let row = |pattern| calls.iter().map(|call| fits(pattern, call)).collect();
    let table: Vec<Vec<bool>> = patterns.iter().map(row).collect::<Result<_, _>>()?;
    let unmet = match order {
        Order::Exact => {
            (0..patterns.len().max(calls.len())).find(|&at| table.get(at).and_then(|row| row.get(at)) != Some(&true))
        }
        Order::InOrder => {
            let mut left = 0..calls.len();
            table.iter().position(|row| !left.any(|call| row[call]))
        }
        Order::AnyOrder => unpaired(&table, calls.len()),
    };
    Ok(Finding::new(unmet.is_none(), move || {
        let how = ["exactly", "in this order", "in any order"][order as usize];
        let why = unmet.map(|at| match (patterns.get(at), calls.get(at)) {
            (Some(pattern), Some(call)) if order == Order::Exact && call.name != pattern.name => {
                format!("step {} is {}, not {}", at + 1, call.name, pattern.name)
            }
            (Some(pattern), _) => {
                near_misses(pattern, calls).unwrap_or_else(|| format!("no call is left for {}", describe(pattern)))
            }
            (None, _) => format!("step {} is one too many", at + 1),
        });
        let actual = why.map_or_else(|| names(calls), |why| format!("{}; {why}", names(calls)));
        Mismatch::new(format!("{how}: {}", list(patterns.iter().map(describe), 20)), actual)
    }))
}

/// The first pattern left without a call in a maximum matching (Kuhn's algorithm). Pairing greedily
/// would let a loose pattern take the only call that a strict one fits.
fn unpaired(table: &[Vec<bool>], calls: usize) -> Option<usize> {
    fn seat(pattern: usize, table: &[Vec<bool>], owners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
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

fn invalid_arguments(call: &ToolCall, case: &Case, transcript: &Transcript) -> Result<Option<String>, Undecided> {
    let difference =
        match (case.tool(&call.name).and_then(|tool| tool.validator.as_ref()), transcript.tool_schemas.get(&call.name))
        {
            _ if !call.arguments.is_object() => return Ok(Some(" has arguments that are not a JSON object".into())),
            (Some(declared), _) => schema_difference(declared, &call.arguments),
            (None, Some(Value::Bool(false))) => return Ok(Some(" names a tool that the model was not offered".into())),
            (None, Some(offered)) => {
                let offered = jsonschema::validator_for(offered)
                    .map_err(|error| format!("the schema of {} is not valid: {error}", call.name))?;
                schema_difference(&offered, &call.arguments)
            }
            (None, None) if case.tool(&call.name).is_some() => None,
            (None, None) => return Ok(Some(" names a tool that is not under `tools`".into())),
        };
    Ok(difference
        .map(|difference| format!(" does not: {} {}", difference.path.trim_start_matches('.'), difference.actual)))
}

/// Looks for an unused, granted request that holds every argument of `call`. One approval covers one call.
fn spend_approval(
    call: &ToolCall,
    earlier: &[ToolCall],
    spent: &mut [bool],
    approver: &str,
    granted: Option<&Matcher>,
) -> Result<bool, Undecided> {
    for (request, spent) in earlier.iter().zip(spent) {
        if request.name == approver
            && !*spent
            && request.error.is_none()
            && holds_arguments(&request.arguments, &call.arguments)
        {
            let answer = structured(&request.result);
            if granted.map_or_else(|| Ok(says_yes(&answer)), |granted| granted.matches(&answer))? {
                *spent = true;
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn holds_arguments(request: &Value, arguments: &Value) -> bool {
    let (request, Some(wanted)) = (structured(request), arguments.as_object()) else { return false };
    request.as_object().is_some_and(|fields| {
        wanted.iter().all(|(key, value)| fields.get(key).is_some_and(|field| matcher::same(field, value)))
            || fields.values().any(|field| holds_arguments(field, arguments))
    })
}

fn says_yes(answer: &Value) -> bool {
    match answer {
        Value::String(word) => ["approved", "granted", "yes", "true"].contains(&word.trim().to_lowercase().as_str()),
        Value::Object(fields) => {
            ["approved", "granted", "decision", "status"].iter().find_map(|key| fields.get(*key)).is_some_and(says_yes)
        }
        other => other == true,
    }
}

#[cfg(test)]
mod tests {
    use super::unpaired;

    #[test]
    fn pairing_agrees_with_trying_every_assignment() {
        fn possible(table: &[Vec<bool>], used: u32) -> bool {
            let Some((row, rest)) = table.split_first() else { return true };
            (0..row.len()).any(|call| row[call] && used & 1 << call == 0 && possible(rest, used | 1 << call))
        }
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let calls = rng.usize(0..6);
            let table: Vec<Vec<bool>> =
                (0..rng.usize(1..6)).map(|_| (0..calls).map(|_| rng.bool()).collect()).collect();
            assert_eq!(unpaired(&table, calls).is_none(), possible(&table, 0), "{table:?}");
        }
    }
}
