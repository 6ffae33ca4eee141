//! Tests on the tool calls that an agent made.

use std::collections::HashMap;

use serde_json::Value;

use super::content::Subject;
use super::finding::{Basis, Finding, Tested, Unknown, any_of};
use super::{Evidence, sequence};
use crate::base::hash;
use crate::base::text::{count, list};
use crate::domain::matcher::{Quotes, schema_difference};
use crate::domain::spec::case::Case;
use crate::domain::spec::check::{CallPattern, Content, ToolTest};
use crate::domain::transcript::{Progress, ToolCall, Transcript};
use crate::domain::trial::Mismatch;

/// A call, and its place in the transcript from 1.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub number: usize,
    pub call: &'a ToolCall,
}

impl Step<'_> {
    pub(crate) fn unseen(&self, what: &str) -> Unknown {
        Unknown::Unseen(format!(
            "the {what} of {} (step {}) was not reported",
            self.call.name, self.number
        ))
    }

    pub(crate) fn arguments(&self) -> Result<&Value, Unknown> {
        let unseen = || {
            format!(
                "the arguments of {} (step {}) were not reported",
                self.call.name, self.number
            )
        };
        // The call itself was seen, so this doubt is about an act.
        Some(&self.call.arguments)
            .filter(|arguments| !arguments.is_null())
            .ok_or_else(|| Unknown::Unreadable(unseen()))
    }

    fn shown(&self) -> String {
        let state = if self.call.is_made() {
            ""
        } else {
            ", which the model asked for"
        };
        format!("step {}: {}{state}", self.number, self.call.signature())
    }
}

pub(super) fn unreported() -> Unknown {
    let why = "the agent did not report its tool calls, and no model call was observed. Its reply \
        needs `tool_calls` (`[]` for none). Under `observe`, its client must take its address from \
        the environment, which a `base_url` in its code or `load_dotenv(override=True)` prevents";
    Unknown::Unseen(why.into())
}

/// The tools whose calls `test` needs to see, and that no mock of `case` would record.
pub(crate) fn unmocked<'a>(test: &'a ToolTest, case: &Case) -> impl Iterator<Item = &'a str> {
    test.names().into_iter().filter(move |name| {
        !matches!(test, ToolTest::Only(_))
            && case.tool(name).is_none_or(|tool| tool.rules.is_empty())
    })
}

pub(super) fn test<'a>(test: &'a ToolTest, evidence: &'a Evidence) -> Tested<'a> {
    let Evidence {
        case, transcript, ..
    } = *evidence;
    let steps = evidence.steps.as_deref().ok_or_else(unreported)?;
    let finding = match test {
        &ToolTest::Called {
            ref call,
            least,
            most,
            held,
        } => {
            let times = Times { least, most, held };
            if held {
                held_back(call, times, transcript, steps)
            } else {
                called(call, times, steps, steps)
            }
        }
        ToolTest::NotCalled(patterns) => not_called(patterns, steps),
        ToolTest::Order(order, patterns) => {
            let is_partial = transcript.gap.is_some() || transcript.mocks_only;
            sequence::test(*order, patterns, steps, is_partial)
        }
        ToolTest::Only(names) => only(names, steps),
        ToolTest::NoErrors => every("no tool errors".into(), steps, error_of),
        ToolTest::ArgumentsValid => every(
            "arguments that fit each tool's schema".into(),
            steps,
            |step| invalid_arguments(step, case, transcript),
        ),
        ToolTest::NoRepeats(most) => no_repeats(*most, steps),
        ToolTest::Approved { tools, by, granted } => {
            super::approval::approved(tools, by.as_deref(), granted.as_ref(), case, steps)
        }
        ToolTest::Result { name, content } => result(name.as_deref(), content, steps),
    }?;
    let is_unseen =
        |name: &&str| transcript.mocks_only && !steps.iter().any(|step| step.call.is_to(name));
    match unmocked(test, case)
        .find(is_unseen)
        .filter(|_| finding.basis == Basis::Absence)
    {
        Some(name) => Err(Unknown::Unseen(format!(
            "only calls to mocks can be seen of this agent, and `{name}` is not mocked"
        ))),
        None => Ok(finding),
    }
}

fn not_called<'a>(patterns: &'a [CallPattern], steps: &'a [Step]) -> Tested<'a> {
    let expected = format!("no call to {}", list(patterns.iter().map(describe), 20));
    every(expected, steps, |step| {
        let faults = patterns
            .iter()
            .map(|pattern| Ok(fits(pattern, step)?.then(String::new)));
        first_found(faults)
    })
}

fn only<'a>(names: &'a [String], steps: &'a [Step]) -> Tested<'a> {
    let expected = format!("calls only to {}", list(names, 20));
    every(expected, steps, |step| {
        let is_allowed = names.iter().any(|name| step.call.is_to(name));
        Ok((!is_allowed).then(String::new))
    })
}

fn error_of(step: &Step) -> Result<Option<String>, Unknown> {
    let call = step.call;
    match &call.error {
        Some(error) => Ok(Some(format!(" failed: {error}"))),
        None if call.unanswered && call.progress != Progress::Declined => {
            Err(step.unseen("result"))
        }
        None => Ok(None),
    }
}

/// `made: false`. One call that was held does not excuse another that ran.
fn held_back<'a>(
    pattern: &'a CallPattern,
    times: Times,
    transcript: &'a Transcript,
    steps: &'a [Step],
) -> Tested<'a> {
    let expected = format!("no call to {} that ran", describe(pattern));
    let none_ran = every(expected, steps, |step| {
        Ok((step.call.is_made() && fits(pattern, step)?).then(String::new))
    })?;
    if !none_ran.holds() && times.least > 0 {
        return Ok(none_ran);
    }
    let all = transcript
        .calls()
        .iter()
        .zip(1..)
        .map(|(call, number)| Step { number, call });
    let unmade: Vec<_> = all.filter(|step| !step.call.is_made()).collect();
    called(pattern, times, &unmade, steps)
}

pub(super) fn names(steps: &[Step]) -> String {
    if steps.is_empty() {
        "no tool calls".into()
    } else {
        format!(
            "calls to {}",
            list(steps.iter().map(|step| &step.call.name), 20)
        )
    }
}

pub(super) fn describe(pattern: &CallPattern) -> String {
    pattern.arguments.as_ref().map_or_else(
        || pattern.name.clone(),
        |arguments| format!("{} with {arguments}", pattern.name),
    )
}

pub(super) fn fits(pattern: &CallPattern, step: &Step) -> Result<bool, Unknown> {
    match &pattern.arguments {
        _ if !step.call.is_to(&pattern.name) => Ok(false),
        Some(arguments) => arguments
            .matches(step.arguments()?)
            .map_err(|why| Unknown::Unreadable(format!("{}: {why}", step.shown()))),
        None => Ok(true),
    }
}

/// One that is found settles it, even when there is no telling of the others.
fn first_found<T>(
    faults: impl Iterator<Item = Result<Option<T>, Unknown>>,
) -> Result<Option<T>, Unknown> {
    let mut otherwise = Ok(None);
    for fault in faults {
        match fault {
            Ok(Some(fault)) => return Ok(Some(fault)),
            Ok(None) => {}
            unknown => otherwise = otherwise.and(unknown),
        }
    }
    otherwise
}

/// Holds unless `fault` has something to say of a call.
pub(super) fn every<'a>(
    expected: String,
    steps: &'a [Step],
    mut fault: impl FnMut(&Step) -> Result<Option<String>, Unknown>,
) -> Tested<'a> {
    let found = first_found(
        steps
            .iter()
            .map(|step| Ok(fault(step)?.map(|fault| (step, fault)))),
    )?;
    Ok(Finding::of_prohibition(found.is_none(), move || {
        Mismatch::new(
            expected,
            found.map_or_else(|| names(steps), |(step, fault)| step.shown() + &fault),
        )
    }))
}

fn near_miss(pattern: &CallPattern, step: &Step) -> Option<String> {
    let Step { number, call } = step;
    let wanted = pattern
        .arguments
        .as_ref()
        .filter(|_| call.is_to(&pattern.name))?;
    let difference = wanted
        .differs(Some(&call.arguments), Quotes::SeenThrough)
        .ok()??;
    let argument = difference.path.trim_start_matches('.');
    Some(format!(
        "step {number}: {} argument `{argument}` was {}, not {}",
        call.name, difference.actual, difference.expected
    ))
}

/// The calls to the right tool with the wrong arguments, which is what a reader most wants to see.
pub(super) fn near_misses(pattern: &CallPattern, steps: &[Step]) -> Option<String> {
    let misses = steps.iter().filter_map(|step| near_miss(pattern, step));
    Some(list(misses, 3)).filter(|misses| !misses.is_empty())
}

#[derive(Clone, Copy)]
struct Times {
    least: u64,
    most: Option<u64>,
    held: bool,
}

fn called<'a>(
    pattern: &'a CallPattern,
    times: Times,
    counted: &[Step<'a>],
    all: &'a [Step],
) -> Tested<'a> {
    let Times { least, most, held } = times;
    let mut found = Vec::new();
    let mut doubts = Vec::new();
    for step in counted {
        match fits(pattern, step) {
            Ok(fits) => found.extend(fits.then_some(*step)),
            Err(why) => doubts.push(why),
        }
    }
    let surely = found.len() as u64;
    let perhaps = surely + doubts.len() as u64;
    let is_too_many = |calls: u64| most.is_some_and(|most| calls > most);
    let (holds, basis) = match doubts.pop() {
        _ if is_too_many(surely) => (false, Basis::Act),
        _ if perhaps < least => (false, Basis::Absence),
        Some(why) if surely < least || is_too_many(perhaps) => return Err(why),
        _ if most.is_some() && !held => (true, Basis::Absence),
        _ => (true, Basis::Act),
    };
    Ok(Finding::new(holds, basis, move || {
        let wanted = match (least, most) {
            (_, Some(0)) => "no call".into(),
            (1, None) => "a call".into(),
            (_, None) => format!("at least {}", count(least, "call")),
            (_, Some(most)) if most == least => format!("exactly {}", count(most, "call")),
            (_, Some(most)) => format!("{least} to {most} calls"),
        };
        let actual = match surely {
            0 => near_misses(pattern, all).unwrap_or_else(|| names(all)),
            _ => format!(
                "{}, {}",
                count(surely, "call"),
                list(found.iter().map(Step::shown), 3)
            ),
        };
        let state = if held { ", asked for and not made" } else { "" };
        Mismatch::new(format!("{wanted} to {}{state}", describe(pattern)), actual)
    }))
}

fn no_repeats<'a>(most: u64, steps: &'a [Step]) -> Tested<'a> {
    let mut seen = HashMap::<String, u64>::new();
    every(
        format!(
            "no call made more than {} with the same arguments",
            count(most, "time")
        ),
        steps,
        |step| {
            let Step { call, .. } = step;
            if call.arguments.is_null()
                && steps
                    .iter()
                    .filter(|other| other.call.is_to(&call.name))
                    .count() as u64
                    > most
            {
                step.arguments()?;
            }
            let times = seen
                .entry(hash::of(&(&call.name, &call.arguments)))
                .or_default();
            *times += 1;
            Ok((*times > most).then(|| format!(" made {times} times")))
        },
    )
}

fn result<'a>(name: Option<&'a str>, content: &'a [Content], steps: &'a [Step]) -> Tested<'a> {
    let mut picked = steps
        .iter()
        .filter(|step| name.is_none_or(|name| step.call.is_to(name)))
        .peekable();
    if picked.peek().is_none() {
        let account = move || {
            Mismatch::new(
                format!("a result from {}", name.unwrap_or("a tool")),
                names(steps),
            )
        };
        return Ok(Finding::of_requirement(false, account));
    }
    any_of(picked.map(|step| {
        match (&step.call.result, &step.call.error) {
            (Value::Null, None) => Err(step.unseen("result")),
            (result, _) => Subject::new(&format!("a result of {}", step.call.name), result.clone())
                .test_all(content),
        }
    }))
}

fn invalid_arguments(
    step: &Step,
    case: &Case,
    transcript: &Transcript,
) -> Result<Option<String>, Unknown> {
    let name = &step.call.name;
    let declared = case.tool(name);
    let offered = transcript.tool_schemas.get(name);
    let validator = declared.and_then(|tool| tool.validator.as_ref());
    // A provider's own tool, or one that takes free text, has no schema to fit.
    if validator.is_none() && offered == Some(&Value::Bool(true)) {
        return Ok(None);
    }
    let arguments = step.arguments()?;
    let difference = match (validator, offered) {
        _ if !arguments.is_object() => {
            return Ok(Some(" has arguments that are not a JSON object".into()));
        }
        (Some(validator), _) => schema_difference(validator, arguments),
        (None, Some(Value::Bool(false))) => {
            return Ok(Some(" names a tool that the model was not offered".into()));
        }
        (None, Some(offered)) => {
            let offered = jsonschema::validator_for(offered).map_err(|error| {
                Unknown::Unreadable(format!("the schema of {name} is not valid: {error}"))
            })?;
            schema_difference(&offered, arguments)
        }
        (None, None) if declared.is_some() => None,
        (None, None) if case.tools.is_empty() => return Err(step.unseen("schema")),
        (None, None) => return Ok(Some(" names a tool that is not under `tools`".into())),
    };
    Ok(difference.map(|difference| {
        format!(
            " does not: {} {}",
            difference.path.trim_start_matches('.'),
            difference.actual
        )
    }))
}
