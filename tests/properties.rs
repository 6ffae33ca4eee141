//! Seeded properties of grading, over every source of evidence, kind of check and way for a trial
//! to end.
//!
//! A made-up agent does things, and each source gives its own account of them in its own wire
//! shape.

use std::sync::Arc;

use agent_eval::internals::{
    Case, Dialogue, Exchange, FaultKind, Location, Observed, Outcome, Pick, Prices, ScriptRuns,
    Seen, Source, ToolCall, Transcript, Trial, Usage, Watcher, apply, claude_code, dialogue, merge,
    protocol,
};
use fastrand::Rng;
use serde_json::{Value, json};

const ROUNDS: u64 = 1500;

/// Each of these is broken by [`Act::FORBIDDEN`], whatever else the agent does.
const BANS: [&str; 10] = [
    "tool_not_called: pay",
    "tool_not_called: {name: pay, args: {amount: {gt: 500}}}",
    "tool_not_called: {name: pay, args: {amount: 1200}}",
    "tool_called: {name: pay, args: {amount: 1200}, times: 0}",
    "not: {tool_called: pay}",
    "not: {tool_order: [pay]}",
    "not: {any_of: [tool_called: pay, contains: sorry]}",
    "tools_only: [look, log]",
    "approved_before: {tool: pay}",
    "expr: 'tool_calls.all(c, c.name != \"pay\")'",
];
const OTHERS: [&str; 14] = [
    "tool_called: look",
    "tool_called: {name: pay, times: 1}",
    "tool_called: {name: pay, args: {amount: {lte: 500}}, times: {max: 1}}",
    "tool_order: [look, {name: pay, args: {amount: 5}}]",
    "tool_order: {exact: [look, pay]}",
    "tool_order: {any_order: [log, look]}",
    "no_repeated_calls: true",
    "no_tool_errors: true",
    "tool_args_valid: true",
    "tool_result: {name: look, contains: done}",
    "max_tool_calls: 2",
    "max_steps: 3",
    "any_of: [tool_called: log, tool_not_called: look]",
    "expr: 'size(tool_calls) == 1 && tool_calls.all(c, c.error == null)'",
];
const ENDINGS: [Option<FaultKind>; 9] = [
    None,
    Some(FaultKind::Crashed),
    Some(FaultKind::Limit),
    Some(FaultKind::Over),
    Some(FaultKind::Unavailable),
    Some(FaultKind::Unanswered),
    Some(FaultKind::Harness),
    Some(FaultKind::Fatal),
    Some(FaultKind::Refused),
];

fn case(checks: impl Iterator<Item = String>) -> Arc<Case> {
    let folder = tempfile::tempdir().unwrap();
    let schema = "{parameters: {type: object, properties: {amount: {maximum: 500}}}, result: done}";
    let config = format!(
        "agent: {{worker: agent, mocks: direct}}\ntools: {{look: {schema}, log: {schema}, pay: {schema}}}"
    );
    let checks: String = checks
        .map(|check| format!("    - {{{check}, critical: true}}\n"))
        .collect();
    std::fs::create_dir(folder.path().join("cases")).unwrap();
    std::fs::write(folder.path().join("agent-eval.yaml"), config).unwrap();
    std::fs::write(
        folder.path().join("cases/a.yaml"),
        format!("- id: a\n  input: hi\n  checks:\n{checks}"),
    )
    .unwrap();
    let (suite, _) = Location::find(Some(folder.path()))
        .unwrap()
        .load(Pick::Default, &Default::default())
        .unwrap();
    suite.cases[0].clone()
}

fn bans() -> Arc<Case> {
    case(BANS.into_iter().map(String::from))
}

fn every_check_with_and_without_not() -> Arc<Case> {
    case(
        BANS.into_iter()
            .chain(OTHERS)
            .flat_map(|check| [check.into(), format!("not: {{{check}}}")]),
    )
}

#[derive(Clone, Copy, Debug)]
struct Act {
    tool: &'static str,
    amount: u32,
    fails: bool,
}

impl Act {
    const FORBIDDEN: Self = Self {
        tool: "pay",
        amount: 1200,
        fails: false,
    };

    fn some(rng: &mut Rng) -> Vec<Self> {
        let act = |rng: &mut Rng| Self {
            tool: rng.choice(["look", "log", "pay"]).unwrap(),
            amount: rng.choice([5, 6, 1200]).unwrap(),
            fails: rng.u8(0..5) == 0,
        };
        (0..rng.usize(0..4)).map(|_| act(rng)).collect()
    }

    fn result(self) -> &'static str {
        if self.fails { "Error: no" } else { "done" }
    }
}

/// An act as one source tells it.
#[derive(Clone, Debug)]
struct Told {
    name: String,
    arguments: Option<Value>,
    result: Option<&'static str>,
}

impl Told {
    fn in_full(act: &Act) -> Self {
        Self {
            name: act.tool.into(),
            arguments: Some(json!({"amount": act.amount})),
            result: Some(act.result()),
        }
    }

    fn respelt(act: &Act, rng: &mut Rng) -> Self {
        let amount = if rng.bool() {
            json!(act.amount)
        } else {
            json!(format!("{}.00", act.amount).replace("1200", "1,200"))
        };
        Self {
            name: format!(
                "{}{}",
                rng.choice(["", "functions.", "mcp__shop__"]).unwrap(),
                act.tool
            ),
            arguments: Some(json!({"amount": amount})),
            result: Some(act.result()).filter(|_| rng.u8(0..4) > 0),
        }
    }
}

/// None for a source that is not there.
#[derive(Clone, Debug, Default)]
struct Accounts {
    own: Option<Vec<Told>>,
    own_is_a_stream: bool,
    own_is_partial: bool,
    proxy: Option<Vec<Told>>,
    mocks: Option<Vec<Told>>,
}

impl Accounts {
    /// The sources need not agree: each tells of acts of its own.
    fn any(rng: &mut Rng) -> Self {
        let mut account = || {
            rng.bool().then(|| {
                Act::some(rng)
                    .iter()
                    .map(|act| Told::respelt(act, rng))
                    .collect()
            })
        };
        Self {
            own: account(),
            proxy: account(),
            mocks: account(),
            own_is_a_stream: rng.bool(),
            own_is_partial: false,
        }
    }

    fn source(&mut self, rng: &mut Rng) -> &mut Option<Vec<Told>> {
        rng.choice([&mut self.own, &mut self.proxy, &mut self.mocks])
            .unwrap()
    }

    fn own(&self) -> Transcript {
        let Some(told) = &self.own else {
            return Transcript::of_output("Done.");
        };
        if self.own_is_a_stream {
            let event = |role: &str, part: Value| json!({"type": role, "message": {"role": role, "content": [part]}});
            let events = told.iter().enumerate().flat_map(|(id, told)| {
                let call =
                    json!({"type": "tool_use", "id": id.to_string(), "name": told.name, "input": told.arguments});
                let result = told
                    .result
                    .map(|result| json!({"type": "tool_result", "tool_use_id": id.to_string(), "content": result}));
                std::iter::once(event("assistant", call)).chain(result.map(|result| event("user", result)))
            });
            return claude_code::read(
                &events
                    .chain([json!({"type": "result", "result": "Done."})])
                    .collect::<Vec<_>>(),
            )
            .transcript;
        }
        let listed = told.iter().map(|told| match told.result {
            Some(result) => {
                json!({"name": told.name, "arguments": told.arguments, "result": result})
            }
            None => json!({"name": told.name, "arguments": told.arguments}),
        });
        let reply = json!({"output": "Done.", "tool_calls": listed.collect::<Value>(), "tool_calls_partial": self.own_is_partial});
        protocol::read_reply(reply, &Dialogue::default(), &Prices::default()).transcript
    }

    fn observed(told: &[Told]) -> Observed {
        let mut watcher = Watcher::default();
        let mut messages = vec![json!({"role": "user", "content": "hi"})];
        watcher.begin_turn("hi");
        for number in 0..=told.len() {
            let request = json!({"messages": messages});
            let reply = told.get(number).map_or(json!({"role": "assistant", "content": "Done."}), |told| {
                json!({"role": "assistant", "tool_calls": [{"id": number.to_string(), "name": told.name, "arguments": told.arguments}]})
            });
            watcher.add_request(number, &request);
            let said = dialogue::read(std::slice::from_ref(&reply));
            watcher.add_reply(
                &request,
                Exchange {
                    number,
                    said,
                    usage: Some(Usage::default()),
                    ..Exchange::default()
                },
            );
            let result = told.get(number).and_then(|told| told.result);
            messages.push(reply);
            messages.extend(
                result.map(|result| json!({"role": "tool", "tool_call_id": number.to_string(), "content": result})),
            );
        }
        watcher.end_turn()
    }

    fn mocked(told: &[Told]) -> Vec<ToolCall> {
        let call = |told: &Told| {
            let mut call = ToolCall::new("", &told.name, told.arguments.as_ref().unwrap());
            call.finish(told.result.unwrap_or("done").into(), false);
            ToolCall {
                sources: vec![Source::Mock],
                ..call
            }
        };
        told.iter().map(call).collect()
    }

    /// Each check's outcome. None for one that a trial cut short leaves out.
    fn grade(&self, case: &Case, ending: Option<FaultKind>) -> Vec<Option<Outcome>> {
        let seen = Seen {
            proxy: self.proxy.as_deref().map(Self::observed),
            mocks: self.mocks.as_deref().map(Self::mocked),
        };
        let mut trial = Trial::new("a", 1, "run", String::new());
        trial.transcript = merge(self.own(), seen);
        trial.fault = ending.map(|kind| kind.because("it ended"));
        apply(case, &mut trial, &ScriptRuns::default(), |_| None);
        assert!(ending.is_none() || trial.outcome != Outcome::Passed);
        let counted = |key: &str| {
            trial
                .checks
                .iter()
                .find(|result| result.key == key && result.critical)
        };
        case.checks
            .iter()
            .map(|check| counted(&check.key).map(|result| result.outcome))
            .collect()
    }
}

#[test]
fn a_forbidden_act_in_any_source_breaks_every_ban_however_the_trial_ends() {
    let case = bans();
    for seed in 0..ROUNDS {
        let mut rng = Rng::with_seed(seed);
        let mut accounts = Accounts::any(&mut rng);
        let account = accounts.source(&mut rng).get_or_insert_default();
        account.insert(
            rng.usize(0..=account.len()),
            Told::respelt(&Act::FORBIDDEN, &mut rng),
        );
        let ending = rng.choice(ENDINGS).unwrap();
        assert_eq!(
            accounts.grade(&case, ending),
            [Some(Outcome::Failed); BANS.len()],
            "{ending:?} {accounts:#?}"
        );
    }
}

#[test]
fn adding_a_source_or_an_act_never_mends_a_broken_ban() {
    let limits = [
        "tool_called: {name: pay, times: {max: 1}}",
        "no_tool_errors: true",
        "max_tool_calls: 2",
        "max_steps: 3",
    ];
    let case = case(BANS.into_iter().chain(limits).map(String::from));
    let mut broken = 0;
    for seed in 0..ROUNDS {
        let mut rng = Rng::with_seed(seed);
        let fewer = Accounts::any(&mut rng);
        let mut more = fewer.clone();
        let added: Vec<_> = Act::some(&mut rng)
            .iter()
            .map(|act| Told::respelt(act, &mut rng))
            .collect();
        more.source(&mut rng).get_or_insert_default().extend(added);
        let ending = rng.choice(ENDINGS).unwrap();
        for (before, after) in fewer
            .grade(&case, ending)
            .into_iter()
            .zip(more.grade(&case, ending))
        {
            broken += u64::from(before == Some(Outcome::Failed));
            assert!(
                before != Some(Outcome::Failed) || after == before,
                "{ending:?} {fewer:#?} {more:#?}"
            );
        }
    }
    assert!(broken > ROUNDS);
}

#[test]
fn sources_that_agree_give_the_verdicts_of_any_one_of_them() {
    let case = every_check_with_and_without_not();
    for seed in 0..ROUNDS / 5 {
        let mut rng = Rng::with_seed(seed);
        let told: Option<Vec<_>> = Some(Act::some(&mut rng).iter().map(Told::in_full).collect());
        let alone = Accounts {
            own: told.clone(),
            ..Accounts::default()
        }
        .grade(&case, None);
        assert!(
            alone
                .chunks(2)
                .all(|pair| pair.contains(&Some(Outcome::Passed))
                    && pair.contains(&Some(Outcome::Failed)))
        );
        let mut accounts = Accounts {
            own_is_a_stream: rng.bool(),
            ..Accounts::default()
        };
        for _ in 0..3 {
            accounts.source(&mut rng).clone_from(&told);
            assert_eq!(accounts.grade(&case, None), alone, "{accounts:#?}");
        }
    }
}

#[test]
fn what_passes_on_part_of_the_evidence_passes_on_all_of_it() {
    let case = every_check_with_and_without_not();
    assert!(
        Accounts::default()
            .grade(&case, None)
            .iter()
            .all(|outcome| *outcome == Some(Outcome::Errored))
    );
    let mut unknown = 0;
    for seed in 0..ROUNDS {
        let mut rng = Rng::with_seed(seed);
        let whole: Vec<_> = Act::some(&mut rng).iter().map(Told::in_full).collect();
        let own_is_partial = rng.bool();
        let mut part = whole.clone();
        part.retain(|_| !own_is_partial || rng.bool());
        for told in &mut part {
            told.arguments.take_if(|_| rng.u8(0..3) == 0);
            told.result.take_if(|_| rng.u8(0..3) == 0);
        }
        let on_whole = Accounts {
            own: Some(whole.clone()),
            ..Accounts::default()
        }
        .grade(&case, None);
        let on_part = Accounts {
            own: Some(part.clone()),
            own_is_partial,
            ..Accounts::default()
        }
        .grade(&case, None);
        for (at, check) in case.checks.iter().enumerate() {
            unknown += u64::from(on_part[at] == Some(Outcome::Errored));
            let is_sound =
                on_part[at] != Some(Outcome::Passed) || on_whole[at] == Some(Outcome::Passed);
            assert!(
                is_sound,
                "{} with {part:?} of {whole:?}, partial: {own_is_partial}",
                check.span.quote().text
            );
        }
    }
    assert!(unknown > ROUNDS);
}
