//! A check and its evidence, to a result. Scripts are run elsewhere and arrive here as evidence.

pub mod budget;
mod content;
pub mod expression;
pub mod tools;

use std::cell::OnceCell;

use serde_json::Value;

use crate::matcher::Undecided;
use crate::spec::agent::Program;
use crate::spec::case::Case;
use crate::spec::check::{Check, FileTest, Test};
use crate::transcript::Transcript;
use crate::trial::{CheckResult, Mismatch, Outcome};

/// Whether a test holds. The account of it is put into words only when someone needs to read it,
/// and it is there either way, because `not` turns a pass into a failure.
pub struct Finding<'a> {
    holds: bool,
    account: Box<dyn FnOnce() -> Mismatch + 'a>,
}

impl<'a> Finding<'a> {
    pub fn new(holds: bool, account: impl FnOnce() -> Mismatch + 'a) -> Self {
        Self { holds, account: Box::new(account) }
    }
}

pub type Tested<'a> = Result<Finding<'a>, Undecided>;

/// A script's verdict and what it printed.
pub type ScriptResult = Result<(bool, String), Undecided>;

pub struct Evidence<'a> {
    case: &'a Case,
    transcript: &'a Transcript,
    output: OnceCell<content::Subject>,
    scripts: &'a [(&'a Program, ScriptResult)],
}

impl<'a> Evidence<'a> {
    pub fn new(case: &'a Case, transcript: &'a Transcript, scripts: &'a [(&'a Program, ScriptResult)]) -> Self {
        Self { case, transcript, output: OnceCell::new(), scripts }
    }

    fn output(&self) -> &content::Subject {
        self.output.get_or_init(|| content::Subject::new("output", Value::from(self.transcript.output.as_str())))
    }

    pub fn passes(&self, check: &Check) -> bool {
        self.test(&check.test).is_ok_and(|finding| finding.holds)
    }

    pub fn check(&self, check: &Check) -> CheckResult {
        match self.test(&check.test) {
            Ok(finding) if finding.holds => result(check, Outcome::Passed, None),
            Ok(finding) => result(check, Outcome::Failed, Some((finding.account)())),
            Err(reason) => undecided(check, reason),
        }
    }

    fn test<'s>(&'s self, test: &'s Test) -> Tested<'s> {
        match test {
            Test::Output(test) => self.output().test(test),
            Test::Tool(test) => tools::test(test, self.case, self.transcript),
            Test::Budget(budget) => budget::test(*budget, self.transcript),
            Test::File(test) => self.file(test),
            Test::Expression { source, program } => expression::test(source, program, self.case, self.transcript),
            Test::Script(program) => {
                let ran = self.scripts.iter().find(|(ran, _)| ran.words == program.words);
                let (holds, printed) = ran.ok_or("the script was not run")?.1.clone()?;
                let actual = if printed.is_empty() { format!("exit {}", u8::from(!holds)) } else { printed };
                Ok(Finding::new(holds, move || Mismatch::new(format!("`{}` to pass", program.words.join(" ")), actual)))
            }
            Test::Not(inner) => self.test(inner).map(|Finding { holds, account }| {
                Finding::new(!holds, || {
                    let Mismatch { expected, actual, .. } = account();
                    Mismatch::new(format!("not: {expected}"), actual)
                })
            }),
            Test::AnyOf(parts) => any_of(parts.iter().map(|part| self.test(part))),
        }
    }

    fn file(&self, test: &FileTest) -> Tested<'static> {
        let FileTest { path, exists, unchanged, content } = test;
        let file = self.transcript.files.get(path).ok_or_else(|| format!("{path} was not kept from the workspace"))?;
        let state = if !file.exists {
            "no such file"
        } else if file.changed {
            "a new or changed file"
        } else {
            "an unchanged file"
        };
        let said = |holds, wanted: &str| {
            let mismatch = Mismatch::new(format!("{path} {wanted}"), state);
            Ok(Finding::new(holds, || mismatch))
        };
        if file.exists != *exists || (content.is_empty() && unchanged.is_none()) {
            return said(file.exists == *exists, if *exists { "to exist" } else { "to be absent" });
        }
        if let Some(unchanged) = unchanged.filter(|&unchanged| unchanged == file.changed || content.is_empty()) {
            return said(unchanged != file.changed, if unchanged { "to be unchanged" } else { "to be changed" });
        }
        let text = file.text.as_deref().ok_or_else(|| format!("{path} is a folder, a link or too large to read"))?;
        content::Subject::new(path, text.into()).test_all(content)
    }
}

/// One part that holds is enough, even if another is undecided.
fn any_of<'a>(parts: impl Iterator<Item = Tested<'a>>) -> Tested<'a> {
    let (mut failed, mut undecided) = (Vec::new(), None);
    for part in parts {
        match part {
            Ok(finding) if finding.holds => return Ok(finding),
            Ok(finding) => failed.push(finding.account),
            Err(reason) => undecided = Some(reason),
        }
    }
    let account = || {
        let (mut expected, mut actual): (Vec<_>, Vec<_>) =
            failed.into_iter().map(|account| account()).map(|m| (m.expected, m.actual)).unzip();
        expected.dedup();
        actual.dedup();
        Mismatch::new(expected.join(", or "), actual.join("; "))
    };
    undecided.map_or_else(|| Ok(Finding::new(false, account)), Err)
}

fn result(check: &Check, outcome: Outcome, mismatch: Option<Mismatch>) -> CheckResult {
    let place = mismatch.is_some().then(|| check.span.quote());
    CheckResult { check: check.name.into(), key: check.key.clone(), outcome, critical: check.critical, place, mismatch }
}

pub fn undecided(check: &Check, reason: impl Into<String>) -> CheckResult {
    result(check, Outcome::Errored, Some(Mismatch::new("", reason)))
}
