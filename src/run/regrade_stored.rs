//! Grades a stored run, or the trials behind a baseline, again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use super::plan::{Plan, UnderTest};
use super::{Recorder, record, regrade};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::text::list;
use crate::domain::spec::Suite;
use crate::domain::spec::case::Case;
use crate::io::runtime;
use crate::judge::Caching;
use crate::results::baseline::renames::Roster;
use crate::results::baseline::update::Written;
use crate::results::baseline::{Baseline, Reason};
use crate::results::event::{CaseHeader, Header, Options, Pinned};
use crate::store::baselines::BaselineFile;
use crate::store::journal::Reader;
use crate::store::runs;
use crate::suite::Environment;

/// The suite's cases that a stored run has too.
pub(crate) struct Shared {
    all: Vec<Arc<Case>>,
    same_input: Vec<Arc<Case>>,
    /// These stay in the new run with no trials, so that the gate knows what it lacks.
    pub edited: Vec<String>,
}

fn cases_by_id(header: &Header) -> HashMap<&String, &CaseHeader> {
    header.cases.iter().map(|case| (&case.id, case)).collect()
}

impl Shared {
    pub(crate) fn between(suite: &Suite, source: &Header) -> Result<Self, Diagnostic> {
        let before = cases_by_id(source);
        let all: Vec<_> = suite
            .cases
            .iter()
            .filter(|case| before.contains_key(&case.id))
            .cloned()
            .collect();
        let (same_input, edited): (Vec<_>, Vec<_>) = all
            .iter()
            .cloned()
            .partition(|case| before[&case.id].input == case.input_hash);
        if same_input.is_empty() {
            return Err(Diagnostic::new(format!(
                "no case of run {} still has the same input",
                source.run
            ))
            .help("run the agent again: agent-eval run"));
        }
        Ok(Self {
            all,
            same_input,
            edited: edited.iter().map(|case| case.id.clone()).collect(),
        })
    }
}

/// What was under test, and how its trials were chosen, are still the first run's.
fn inherit(header: &mut Header, source: &Header) {
    header.trials = source.trials;
    header.provenance = source.provenance.clone();
    header.replayed = true;
    header.derived_from = vec![source.run.clone()];
    let before = cases_by_id(source);
    for case in &mut header.cases {
        case.available = before[&case.id].available;
        case.simulated = before[&case.id].simulated;
    }
}

/// The result is a new run, so the old grades stay as they were. None if it was interrupted.
pub(crate) fn run(
    suite: &Suite,
    cases: &Shared,
    mut reader: Reader,
    options: Options,
    environment: &Environment,
) -> Result<Option<Recorder>> {
    let config = &suite.config;
    let plan = Plan::new(suite, &cases.all, options, environment)?;
    runtime::until_signal(async {
        let under_test = UnderTest {
            replay: None,
            user: reader.header.pins.get(&Pinned::User).cloned(),
        };
        let (grader, mut header) =
            plan.assemble(under_test, config.concurrency as usize, Caching::Use)?;
        inherit(&mut header, &reader.header);
        let mut recorder = Recorder::create(&config.root, header, &config.redactor)?;
        regrade::run(&grader, &cases.same_input, &mut reader, &mut recorder).await?;
        Ok(recorder)
    })
}

pub(crate) enum RegradedBaseline {
    /// `uncovered` are the cases that are new or have an edited input.
    Written {
        written: Box<Written>,
        uncovered: Vec<String>,
    },
    NotWritten(Diagnostic),
    Interrupted,
}

fn not_written(why: &str) -> RegradedBaseline {
    let problem = Diagnostic::new(format!("the baseline was not written: {why}"));
    RegradedBaseline::NotWritten(
        problem.help("mend that and try again, or record those cases afresh"),
    )
}

pub(crate) fn baseline(
    suite: &Suite,
    options: Options,
    reason: Option<String>,
    environment: &Environment,
) -> Result<RegradedBaseline> {
    let file = BaselineFile::new(&suite.config.root, options.baseline_name())?;
    let mut old = file.require()?;
    old.follow_renames(&Roster::of(suite), None);
    let (cases, uncovered): (Vec<_>, Vec<_>) = suite.cases.iter().cloned().partition(|case| {
        old.cases
            .get(&case.id)
            .is_some_and(|line| line.input == case.input_hash)
    });
    let plan = Plan::new(suite, &cases, options, environment)?;
    let regraded = runtime::until_signal(async {
        let (grader, header) = plan.assemble(
            UnderTest::default(),
            suite.config.concurrency as usize,
            Caching::Use,
        )?;
        require_transcripts(&file, &old, &cases)?;
        regrade::lines(&grader, &cases, &header, &file, &old).await
    })?;
    let regraded = match regraded {
        None => return Ok(RegradedBaseline::Interrupted),
        Some(Err(why)) => return Ok(not_written(&why)),
        Some(Ok(regraded)) => regraded,
    };
    if let Some((id, why)) = regraded.errored.first_key_value() {
        return Ok(not_written(&format!("{id} {why}")));
    }
    // The transcripts are the same, so a lower line cannot hide a worse agent. It is still marked
    // for review.
    let reason = Reason {
        text: reason.unwrap_or_else(|| "the same transcripts, graded again".into()),
        run: runs::timestamp(SystemTime::now()),
    };
    Ok(
        match record::write(suite, &file, regraded.lines, Vec::new(), Some(reason))? {
            Ok(written) => RegradedBaseline::Written {
                written,
                uncovered: uncovered.iter().map(|case| case.id.clone()).collect(),
            },
            Err(cases) => not_written(&format!("{} would be clearly worse", list(&cases.worse, 5))),
        },
    )
}

fn require_transcripts(
    file: &BaselineFile,
    old: &Baseline,
    cases: &[Arc<Case>],
) -> Result<(), Diagnostic> {
    let gone = file
        .transcripts()
        .lacking(old, &cases.iter().map(|case| case.id.clone()).collect())?;
    if gone.is_empty() {
        return Ok(());
    }
    let commits: BTreeSet<_> = gone
        .iter()
        .filter_map(|id| old.runs.get(&old.cases[id].run)?.commit.as_ref())
        .collect();
    let agent = if commits.is_empty() {
        "the agent as it was".into()
    } else {
        format!("the agent of commit {}", list(commits, 3))
    };
    let problem = format!(
        "the transcripts behind {} are not here, so they cannot be graded again",
        list(&gone, 5)
    );
    Err(Diagnostic::new(problem).help(format!(
        "run `agent-eval baseline record` with {agent}; \
         `baseline: {{transcripts: true}}` keeps them in future"
    )))
}
