//! Settles what a run will be judged by, before anything is spent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use crate::agent::replay::Replay;
use crate::baseline::review::{self, Remark, Rules, Strictness};
use crate::baseline::{Baseline, Provenance};
use crate::diagnostic::{Diagnostic, Result};
use crate::event::{self, CaseHeader, Header, JudgeHeader, Options, Pinned};
use crate::pin::Pin;
use crate::spec::Suite;
use crate::spec::agent::AgentKind;
use crate::spec::case::{Case, Criterion};
use crate::spec::model::JudgeSource;
use crate::spec::policy::Trials;
use crate::store::baselines::BaselineFile;
use crate::store::{calibrations, runs};
use crate::suite::{Environment, Location};
use crate::{git, hash};

/// The baseline and gate settings that apply, and what `--against` found.
pub fn rules(suite: &Suite, options: &Options, environment: &Environment) -> Result<(Rules, Vec<Remark>)> {
    let config = &suite.config;
    let file = BaselineFile::new(&config.root, options.baseline_name())?;
    let must_exist = options.baseline.is_some() && options.recording.is_none();
    let mut ours = Rules {
        baseline: if must_exist { Some(file.require()?) } else { file.load()? },
        policy: config.policy.clone(),
        trials: config.trials,
        require_calibration: config.judge.as_ref().is_some_and(|judge| judge.require_calibration),
        cases: BTreeMap::new(),
    };
    let Some(reference) = &options.against else { return Ok((ours, Vec::new())) };

    let checkout = git::checkout(&config.root, reference, &[&config.file, "cases", &file.shown()])?;
    let there = Location { root: checkout.path().to_owned(), file: config.file.clone() };
    if !there.root.join(&there.file).exists() {
        return Ok((
            ours,
            vec![Remark {
                text: format!("{reference} has no {} here, so there is nothing to hold this suite to", config.file),
                fails: false,
            }],
        ));
    }
    let at_reference =
        |problem: Diagnostic| Diagnostic { message: format!("at {reference}: {}", problem.message), ..problem };
    let mut theirs = there
        .rules(environment)
        .map_err(|problems| crate::diagnostic::Problems(problems.0.into_iter().map(at_reference).collect()))?;
    theirs.baseline = BaselineFile::new(&there.root, options.baseline_name())?.load().map_err(at_reference)?;
    // Both sides are read the same way, and then the cases that `inject` makes are added.
    ours.cases = Location { root: config.root.clone(), file: config.file.clone() }.rules(environment)?.cases;
    for case in &suite.cases {
        ours.cases
            .entry(case.id.clone())
            .or_insert_with(|| Strictness { critical: case.critical_checks(), floor: case.min_pass_rate });
    }
    let (rules, mut remarks) = review::review(&theirs, &ours, reference);
    remarks.extend(review::edits(&suite.cases, &theirs, &rules, reference));
    Ok((rules, remarks))
}

/// The cases in a baseline that the suite no longer runs.
pub fn removed(suite: &Suite, baseline: Option<&Baseline>) -> Vec<String> {
    let ids: BTreeSet<_> = suite.cases.iter().map(|case| &case.id).collect();
    baseline.iter().flat_map(|baseline| baseline.cases.keys()).filter(|id| !ids.contains(id)).cloned().collect()
}

pub fn question_hashes<'a>(criteria: impl Iterator<Item = &'a Criterion>) -> BTreeSet<String> {
    let distinct: BTreeSet<_> = criteria.map(|criterion| (&*criterion.template, criterion.comparison)).collect();
    distinct.iter().map(hash::of).collect()
}

pub fn case_header(case: &Case, replay: Option<&Replay>) -> CaseHeader {
    CaseHeader {
        id: case.id.clone(),
        place: case.span.place(),
        input: case.input_hash.clone(),
        grading: case.grading_hash.clone(),
        critical: case.critical_checks() > 0,
        floor: case.min_pass_rate,
        criteria: case.criteria.len(),
        simulated: case.user.is_some() && replay.is_none(),
        available: replay.map(|replay| replay.available(&case.id)),
        checks_calls: case.tests().any(|test| test.needs_calls()),
        planted_in: case.planted_in().map(Into::into),
    }
}

fn names<'a>(all: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    all.collect::<BTreeSet<_>>().into_iter().map(Into::into).collect()
}

pub struct Plan<'a> {
    pub suite: &'a Suite,
    pub cases: &'a [Arc<Case>],
    pub options: Options,
    pub rules: Rules,
    pub remarks: Vec<Remark>,
    pub replay: Option<&'a Replay>,
    pub pins: BTreeMap<Pinned, Pin>,
}

impl Plan<'_> {
    pub fn into_header(self) -> Result<Header> {
        let Self { suite, cases, options, rules, remarks, replay, pins } = self;
        let config = &suite.config;
        let started = runs::timestamp(SystemTime::now());
        let (requested, system) = match &config.agent.kind {
            AgentKind::Model { model, system } => (Some(model.model.clone()), system.as_ref().map(hash::of)),
            _ => (None, None),
        };
        let judge = config.judge.as_ref().filter(|_| pins.contains_key(&Pinned::Judge)).map(|judge| -> Result<_> {
            Ok(JudgeHeader {
                recorded: matches!(judge.source, JudgeSource::Recorded(_)),
                require_calibration: rules.require_calibration,
                calibrations: calibrations::load_all(&config.root)?
                    .into_iter()
                    .map(|stored| crate::calibration::stored::Stored { verdicts: BTreeMap::new(), ..stored })
                    .collect(),
                asked: question_hashes(cases.iter().flat_map(|case| &case.criteria)),
                existing: question_hashes(
                    suite.cases.iter().flat_map(|case| &case.criteria).chain(suite.rubrics.values().flatten()),
                ),
            })
        });
        let versions: String = suite
            .cases
            .iter()
            .flat_map(|case| [&case.id, &case.input_hash, &case.grading_hash])
            .map(String::as_str)
            .collect();
        let commit = git::commit(&config.root);
        let tools = || cases.iter().flat_map(|case| &case.tools);
        let is_outside = !matches!(config.agent.kind, AgentKind::Model { .. } | AgentKind::Replay(..));
        let checks = cases.iter().flat_map(|case| case.all_checks());
        Ok(Header {
            sources: Some(super::sources::of(config, commit.is_some())),
            bans: names(checks.flat_map(|(_, check)| check.test.bans())),
            declared_tools: names(tools().map(|tool| tool.name.as_str())),
            served_mocks: names(
                tools().filter(|tool| is_outside && !tool.rules.is_empty()).map(|tool| tool.name.as_str()),
            ),
            version: event::VERSION,
            run: runs::new_id(&started),
            started,
            trials: match (options.trials, &options.recording) {
                (None | Some(Trials::Auto), Some(_)) => Trials::Recording,
                (given, _) => given.unwrap_or(rules.trials),
            },
            policy: rules.policy,
            provenance: Provenance {
                commit,
                agent: config.agent.name.clone(),
                settings: config.agent.hash.clone(),
                tools: config.tools_hash.clone(),
                tracks: config.agent.tracks.clone(),
                requested,
                system,
                ..Provenance::default()
            },
            address: match &config.agent.kind {
                AgentKind::Http(endpoint) => Some(&endpoint.url),
                AgentKind::Model { model, .. } => Some(&model.url),
                _ => None,
            }
            .map(|url| hash::of(&config.redactor.hide(url))),
            suite_cases: suite.cases.len(),
            suite: hash::of_bytes(versions.as_bytes()),
            cases: cases.iter().map(|case| case_header(case, replay)).collect(),
            skipped: suite.skipped.clone(),
            removed: if !options.filters() { removed(suite, rules.baseline.as_ref()) } else { Vec::new() },
            baseline: rules.baseline,
            regraded: Vec::new(),
            judge: judge.transpose()?,
            prices: (*config.prices).clone(),
            derived_from: Vec::new(),
            replayed: replay.is_some(),
            options,
            remarks,
            pins,
        })
    }
}

/// What differs between two runs that ought to be parts of one, in words.
pub fn mismatch(before: &Header, now: &Header) -> Option<String> {
    let pins = now.pins.iter().filter_map(|(pinned, pin)| {
        Some(format!("the {} ({})", pinned.name(), pin.change_from(before.pins.get(pinned)?)?))
    });
    let settings =
        (before.policy != now.policy || before.trials != now.trials).then(|| "the gate's settings".to_owned());
    let changes: Vec<_> =
        now.provenance.changes_from(&before.provenance).into_iter().chain(pins).chain(settings).collect();
    (!changes.is_empty()).then(|| crate::text::list(changes, 5))
}

fn changed_code(before: &Header, now: &Header) -> Option<String> {
    if before.provenance.commit != now.provenance.commit {
        return Some("the git commit".into());
    }
    let (old, new) = before.sources.as_ref().zip(now.sources.as_ref())?;
    // Outside git every file is listed, so one that is new was not imported before, and may be the agent's own output.
    let added = new.keys().filter(|_| now.provenance.commit.is_some());
    let changed: BTreeSet<_> = old.keys().chain(added).filter(|name| old.get(*name) != new.get(*name)).collect();
    (!changed.is_empty()).then(|| crate::text::list(changed, 5))
}

/// Why `before` cannot be resumed under today's suite, if it cannot.
pub fn refuse_resume(before: &Header, now: &Header) -> Option<Diagnostic> {
    let versions = |header: &'_ Header| -> BTreeMap<_, _> {
        header
            .cases
            .iter()
            .map(|case| (case.id.clone(), CaseHeader { place: Default::default(), ..case.clone() }))
            .collect()
    };
    let (old, new) = (versions(before), versions(now));
    let edited: BTreeSet<_> = old.keys().chain(new.keys()).filter(|id| old.get(*id) != new.get(*id)).collect();
    let address = || (before.address != now.address).then(|| "the agent's address".into());
    let change = if edited.is_empty() {
        mismatch(before, now).or_else(address).or_else(|| changed_code(before, now))?
    } else {
        format!("the cases {}", crate::text::list(edited, 5))
    };
    Some(
        Diagnostic::new(format!("run {} cannot be resumed, because this has changed since: {change}", before.run))
            .help("undo the change, or start a new run"),
    )
}
