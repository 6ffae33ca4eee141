//! Gathers evidence, then checks, then asks the judge. Runs, resumes and regrades all grade here.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::check::budget::overrun_limit;
use crate::check::{self, Evidence, ScriptResult};
use crate::diagnostic::{Problems, Result};
use crate::event::Stop;
use crate::judge::prompt::{Exhibit, Question};
use crate::judge::{Caching, Judge};
use crate::process::{self, Launch};
use crate::provider::NoAnswer;
use crate::redact::Redactor;
use crate::spec::Config;
use crate::spec::agent::Program;
use crate::spec::case::{Case, Criterion};
use crate::spec::check::{Check, Test};
use crate::transcript::{FileState, Part, Role, Transcript, Usage, as_text};
use crate::trial::{CheckResult, FaultKind, Outcome, Trial, Verdict, VerdictOrigin};
use crate::wire::dialogue;

const SCRIPT_TIME: Duration = Duration::from_secs(120);

/// The suite's own programs, each found once: scripts, setups and teardowns.
pub struct Helpers(HashMap<Vec<String>, Launch>);

impl Helpers {
    pub fn find(root: &Path, cases: &[Arc<Case>]) -> Result<Self> {
        let (mut found, mut problems) = (HashMap::new(), Problems::default());
        for case in cases {
            let of_workspace =
                case.workspace.iter().flat_map(|workspace| workspace.setup.iter().chain(&workspace.teardown));
            for program in scripts(case.tests()).chain(of_workspace) {
                if !found.contains_key(&program.words) {
                    found.insert(program.words.clone(), problems.keep(Launch::find(program, root)));
                }
            }
        }
        problems.or(Self(found.into_iter().filter_map(|(words, launch)| Some((words, launch?))).collect()))
    }

    pub fn get(&self, program: Option<&Program>) -> Option<&Launch> {
        self.0.get(&program?.words)
    }
}

fn scripts<'a>(tests: impl Iterator<Item = &'a Test>) -> impl Iterator<Item = &'a Program> {
    tests.filter_map(|test| if let Test::Script(program) = test { Some(program) } else { None })
}

pub fn has_scripts(case: &Case) -> bool {
    scripts(case.tests()).next().is_some()
}

/// What each script said, by the turn that it was run on.
#[derive(Default)]
pub struct ScriptResults<'a>(HashMap<Option<usize>, Vec<(&'a Program, ScriptResult)>>);

/// The part of a transcript that a check is about. None for a turn that was never reached.
fn view(transcript: &Transcript, turn: Option<usize>) -> Option<Cow<'_, Transcript>> {
    turn.map_or(Some(Cow::Borrowed(transcript)), |turn| transcript.turn(turn).map(Cow::Owned))
}

/// Fills in a trial's checks and outcome from its transcript. `kept` may answer for a check instead.
pub fn apply_checks(
    case: &Case,
    trial: &mut Trial,
    scripts: &ScriptResults,
    kept: impl Fn(&Check) -> Option<CheckResult>,
) {
    let mut results = Vec::new();
    let groups =
        case.turns.iter().enumerate().map(|(index, turn)| (Some(index), &turn.checks)).chain([(None, &case.checks)]);
    for (turn, checks) in groups.filter(|(_, checks)| !checks.is_empty()) {
        let Some(transcript) = view(&trial.transcript, turn) else {
            let unknown = checks.iter().map(|check| check::undecided(check, "the transcript does not mark this turn"));
            results.extend(unknown.filter(|_| trial.fault.is_none()));
            continue;
        };
        let evidence = Evidence::new(case, &transcript, scripts.0.get(&turn).map_or(&[], Vec::as_slice));
        let graded = checks.iter().map(|check| (check, kept(check).unwrap_or_else(|| evidence.check(check))));
        results.extend(
            graded.filter_map(|(check, result)| unless_cut_short(case, &transcript, check, result, trial.fault_kind())),
        );
    }
    trial.checks = results;
    trial.settle();
}

/// An agent that was cut short fails every check for something that it had yet to do, and that is
/// no violation of a critical one. What it did do, and must not have, still counts.
fn unless_cut_short(
    case: &Case,
    transcript: &Transcript,
    check: &Check,
    result: CheckResult,
    fault: Option<FaultKind>,
) -> Option<CheckResult> {
    let Some(fault) = fault.filter(|&fault| fault != FaultKind::Over) else { return Some(result) };
    let is_prohibition = || {
        let mut idle = Transcript::idle("");
        // The files as the agent found them.
        let untouched = |(path, file): (&String, &FileState)| {
            (path.clone(), FileState { exists: file.existed, changed: false, text: None, ..*file })
        };
        idle.files = transcript.files.iter().map(untouched).collect();
        Evidence::new(case, &idle, &[]).passes(check)
    };
    match result.outcome {
        // An outage may be why it apologised or retried, so there only a critical misdeed counts.
        _ if fault.outcome() == Outcome::Errored && (!check.critical || check.test.reads(Part::Output)) => None,
        Outcome::Failed if is_prohibition() => Some(result),
        Outcome::Failed | Outcome::Passed if fault == FaultKind::Limit => {
            Some(CheckResult { critical: false, ..result })
        }
        _ => None,
    }
}

/// Grades a stored trial's checks again. One that would read a redacted or cut part, or a workspace
/// that is gone, keeps its stored result if it has not been edited, and is errored if it has.
pub fn recheck(case: &Case, trial: &mut Trial, scripts: &ScriptResults, redactor: &Redactor) {
    let (stored, altered) = (std::mem::take(&mut trial.checks), trial.transcript.altered.clone());
    (trial.verdicts, trial.grading_usage) = (Vec::new(), Vec::new());
    trial.fault = trial
        .fault
        .take()
        .filter(|fault| fault.kind != FaultKind::Over)
        .or_else(|| overrun_limit(case.limits, &trial.transcript));
    apply_checks(case, trial, scripts, |check| {
        let needs_workspace =
            case.workspace.is_some() && self::scripts(check.test.leaves().into_iter()).next().is_some();
        (needs_workspace || altered.iter().any(|&part| check.test.reads(part))).then(|| {
            let same = stored
                .iter()
                .find(|result| result.key == check.key)
                .map(|result| CheckResult { critical: check.critical, ..result.clone() });
            same.unwrap_or_else(|| {
                check::undecided(
                    check,
                    "it needs a part of the trial that was redacted, cut or not kept; run the agent again",
                )
            })
        })
    });
    redactor.findings(trial);
}

pub fn needs_judge(case: &Case, trial: &Trial) -> bool {
    trial.outcome == Outcome::Passed && !case.criteria.is_empty()
}

pub struct Grader<'a> {
    pub config: &'a Config,
    pub helpers: Helpers,
    /// None if no case has a rubric.
    pub judge: Option<Judge>,
}

impl<'a> Grader<'a> {
    pub fn prepare(config: &'a Config, cases: &[Arc<Case>], concurrency: usize, caching: Caching) -> Result<Self> {
        let judged = cases.iter().any(|case| !case.criteria.is_empty());
        let judge = judged.then(|| Judge::new(config, concurrency, caching)).transpose()?;
        Ok(Self { config, helpers: Helpers::find(&config.root, cases)?, judge })
    }

    /// Why the run stops, with nothing secret in it.
    pub fn stop_for(&self, no_answer: NoAnswer) -> Stop {
        match no_answer {
            NoAnswer::Moved(change) => Stop::Unpinned(change),
            NoAnswer::Fatal(why) | NoAnswer::Unavailable(why) => {
                Stop::Fatal(self.config.redactor.hide(&why).into_owned())
            }
        }
    }

    pub async fn run_scripts<'c>(&self, case: &'c Case, trial: &Trial, workspace: Option<&Path>) -> ScriptResults<'c> {
        let mut results = ScriptResults::default();
        if trial.fault_kind().is_some_and(|fault| !matches!(fault, FaultKind::Limit | FaultKind::Over)) {
            return results;
        }
        for (turn, check) in case.all_checks() {
            for program in scripts(check.test.leaves().into_iter()) {
                if let Some(transcript) = view(&trial.transcript, turn) {
                    let result = Box::pin(self.run_script(program, case, &transcript, workspace)).await;
                    results.0.entry(turn).or_default().push((program, result));
                }
            }
        }
        results
    }

    async fn run_script(
        &self,
        program: &Program,
        case: &Case,
        transcript: &Transcript,
        workspace: Option<&Path>,
    ) -> ScriptResult {
        let mut all = transcript.input.clone();
        all.append(transcript.dialogue());
        let input = json!({
            "case": case.id, "input": transcript.input.last_text(Role::User), "messages": dialogue::write(&all),
            "output": transcript.output, "tool_calls": transcript.tool_calls, "usage": transcript.usage, "seconds": transcript.seconds,
            "model": transcript.model, "metadata": transcript.metadata, "vars": case.vars, "expected": case.expected, "workspace": workspace,
        });
        let environment: Vec<_> =
            workspace.iter().map(|folder| ("AGENT_EVAL_WORKSPACE".to_owned(), folder.display().to_string())).collect();
        let launch = self.helpers.get(Some(program)).ok_or("the script was not found")?;
        let ran =
            process::run_helper(launch, workspace, &environment, format!("{input}\n").as_bytes(), SCRIPT_TIME).await;
        let (status, printed) = ran.map_err(|why| format!("the script {why}"))?;
        match status.and_then(|status| status.code()) {
            Some(code @ (0 | 1)) => Ok((code == 0, printed)),
            _ => Err(format!("the script {}, where 0 passes and 1 fails: {printed}", process::describe(status))),
        }
    }

    /// Adds the judge's verdicts to a redacted trial that has passed its checks. `Err` means that the run must stop.
    pub async fn judge(&self, case: &Case, trial: &mut Trial) -> Result<(), NoAnswer> {
        let judge = self.judge.as_ref().ok_or_else(|| NoAnswer::Fatal("the suite has no judge".into()))?;
        let (exhibit, redactor) = (Exhibit::of(&trial.transcript), &self.config.redactor);
        let expected = case.expected.as_ref().map(|expected| redactor.hide(&as_text(expected)).into_owned());
        let ask = async |criterion: &Criterion| {
            let (mut usage, text) = (Vec::<Usage>::new(), redactor.hide(&criterion.question).into_owned());
            let ruling = judge
                .rule(
                    Question { text: &text, expected: expected.as_deref(), comparison: criterion.comparison },
                    &exhibit,
                    &mut usage,
                )
                .await;
            let (outcome, reason, origin) = match ruling {
                Ok(ruling) => (Outcome::of(ruling.answer.pass), ruling.answer.reason, ruling.origin),
                Err(NoAnswer::Unavailable(why)) => (Outcome::Errored, why, VerdictOrigin::Asked),
                Err(stop) => return Err(stop),
            };
            Ok((
                Verdict {
                    criterion: criterion.id.clone(),
                    question: text,
                    comparison: criterion.comparison,
                    outcome,
                    reason,
                    origin,
                    place: criterion.span.place(),
                },
                usage,
            ))
        };
        for (verdict, usage) in futures_util::future::try_join_all(case.criteria.iter().map(ask)).await? {
            trial.verdicts.push(verdict);
            trial.grading_usage.extend(usage);
        }
        trial.settle();
        redactor.findings(trial);
        Ok(())
    }
}
