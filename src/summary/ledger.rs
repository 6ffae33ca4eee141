//! Folds a run's events into a few numbers a trial. Transcripts are not kept, so memory stays flat.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use crate::baseline::{Baseline, Line, Provenance, ToolUse};
use crate::diagnostic::Place;
use crate::event::{Ending, Event, Header, Pinned, Stop};
use crate::pin::Pin;
use crate::spec::policy::{Measure, RECORDING_TRIALS, Trials};
use crate::stats::Tally;
use crate::stats::spread::{Spread, thin_out};
use crate::text::clip;
use crate::trial::{FaultKind, Mismatch, Outcome, Trial, VerdictOrigin};

/// How many values of each measure a baseline line keeps.
const KEPT_VALUES: usize = 10;

/// What the gate and the reports need of one trial.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub trial: u32,
    pub outcome: Outcome,
    pub fault: Option<FaultKind>,
    pub critical: bool,
    pub judged: bool,
    /// A critical check could not be evaluated.
    pub critical_unknown: bool,
    pub may_hide_a_failure: bool,
    measures: [f64; 4],
}

impl Mark {
    pub fn measure(&self, measure: Measure) -> Option<f64> {
        Some(self.measures[measure as usize]).filter(|value| !value.is_nan())
    }
}

/// One reason that trials of a case did not pass, told by the earliest of them.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// A check's kind, a criterion, or what happened to the agent.
    pub title: String,
    pub outcome: Outcome,
    pub critical: bool,
    pub trials: u32,
    pub first_trial: u32,
    pub place: Option<Place>,
    #[serde(flatten)]
    pub mismatch: Mismatch,
    /// The end of the agent's stderr, where it did not answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
    #[serde(skip)]
    key: String,
}

pub fn causes(trial: &Trial) -> Vec<Cause> {
    let cause = |title: &str, key: &str, outcome, place: Option<&Place>, mismatch: Mismatch| Cause {
        title: title.into(),
        outcome,
        critical: false,
        trials: 1,
        first_trial: trial.trial,
        place: place.cloned(),
        mismatch: Mismatch {
            expected: clip(&mismatch.expected, 600).into(),
            actual: clip(&mismatch.actual, 600).into(),
            ..mismatch
        },
        log: String::new(),
        key: key.into(),
    };
    let fault = trial.fault.iter().map(|fault| {
        let title = match fault.kind {
            FaultKind::Crashed => "the agent failed",
            FaultKind::Limit | FaultKind::Over => "limit",
            FaultKind::Unavailable | FaultKind::Fatal => "unavailable",
            FaultKind::Unanswered => "no answer",
            FaultKind::Refused => "refused",
            FaultKind::Harness => "the suite broke",
        };
        let lines: Vec<_> = trial.transcript.log.trim_end().lines().collect();
        let log =
            lines[lines.len().saturating_sub(12)..].iter().map(|line| clip(line, 200)).collect::<Vec<_>>().join("\n");
        Cause { log, ..cause(title, title, fault.kind.outcome(), None, Mismatch::new("", &fault.message)) }
    });
    let checks = trial.checks.iter().filter_map(|check| {
        Some(Cause {
            critical: check.critical,
            ..cause(&check.check, &check.key, check.outcome, check.place.as_ref(), check.mismatch.clone()?)
        })
    });
    let verdicts = trial.verdicts.iter().filter(|verdict| verdict.outcome != Outcome::Passed).map(|verdict| {
        let mismatch = match verdict.outcome {
            Outcome::Failed => {
                Mismatch::new(format!("yes to: {}", verdict.question), format!("no: {}", verdict.reason))
            }
            _ => Mismatch::new("", &verdict.reason),
        };
        cause(
            &format!("judge: {}", verdict.criterion),
            &verdict.criterion,
            verdict.outcome,
            Some(&verdict.place),
            mismatch,
        )
    });
    fault.chain(checks).chain(verdicts).collect()
}

#[derive(Clone, Debug, Default)]
pub struct CaseLedger {
    /// In the order that the trials were started, whatever order they ended in.
    pub marks: Vec<Mark>,
    pub causes: Vec<Cause>,
    /// Trials that the agent answered and the judge has not.
    pub waiting: BTreeSet<u32>,
    /// Some trial's tool calls were known only from the mocks.
    pub mocks_only: bool,
    /// Some trial called the tool that carries an injected instruction.
    pub read_planted: bool,
    /// The forbidden tools that every trial offered its model. None if no trial showed what it offered.
    pub always_offered: Option<BTreeSet<String>>,
}

impl CaseLedger {
    pub fn errored(&self) -> u32 {
        self.count(|mark| mark.outcome == Outcome::Errored) + self.waiting.len() as u32
    }

    /// Errored trials that a bad answer could have caused.
    pub fn suspect_errors(&self) -> u32 {
        self.count(|mark| mark.may_hide_a_failure)
    }

    pub fn has_trial(&self, trial: u32) -> bool {
        self.waiting.contains(&trial) || self.marks.binary_search_by_key(&trial, |mark| mark.trial).is_ok()
    }

    pub fn graded(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter().filter(|mark| mark.outcome != Outcome::Errored)
    }

    /// The first `most` graded trials.
    pub fn first(&self, most: u32) -> Tally {
        self.graded().take(most as usize).map(|mark| mark.outcome == Outcome::Passed).collect()
    }

    pub fn tally(&self) -> Tally {
        self.first(u32::MAX)
    }

    pub fn count(&self, keep: impl Fn(&Mark) -> bool) -> u32 {
        self.marks.iter().filter(|mark| keep(mark)).count() as u32
    }

    pub fn values(&self, measure: Measure, most: u32) -> Vec<f64> {
        self.graded().take(most as usize).filter_map(|mark| mark.measure(measure)).collect()
    }
}

/// Money and tokens. Calls with no known price are counted, not taken as free.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spending {
    pub calls: u64,
    pub unpriced_calls: u64,
    pub cost_usd: Option<f64>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Spending {
    fn add(&mut self, usage: crate::transcript::Usage) {
        self.calls += 1;
        self.unpriced_calls += u64::from(usage.cost_usd.is_none());
        self.cost_usd = self.cost_usd.into_iter().chain(usage.cost_usd).reduce(|a, b| a + b);
        self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens.unwrap_or(0));
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens.unwrap_or(0));
    }
}

/// Why a run's results cannot be compared with its baseline.
pub struct PinConflict {
    pub whose: Pinned,
    change: String,
}

impl PinConflict {
    pub fn stop(&self) -> Stop {
        Stop::Unpinned(format!("the {} is not the baseline's: {}", self.whose.name(), self.change))
    }
}

#[derive(Clone, Debug)]
pub struct Ledger {
    pub header: Header,
    /// One for each of the header's cases.
    pub cases: Vec<CaseLedger>,
    /// None while the run is going, or if it was killed.
    pub ending: Option<Ending>,
    pub pins: BTreeMap<Pinned, Pin>,
    pub agent: Spending,
    pub grading: Spending,
    pub cached_verdicts: u64,
    pub seconds: f64,
    /// Every tool that a trial offered its model.
    pub offered: BTreeSet<String>,
    /// Generated files that the judge was shown only in part.
    pub abridged: BTreeSet<String>,
    /// Trials that timed out in a queue, and were run again.
    pub queued: u32,
    index: HashMap<String, usize>,
    models: BTreeSet<String>,
    tools: BTreeMap<String, (ToolUse, Vec<f64>)>,
}

impl Ledger {
    pub fn new(header: Header) -> Self {
        Self {
            cases: vec![CaseLedger::default(); header.cases.len()],
            index: header.cases.iter().enumerate().map(|(index, case)| (case.id.clone(), index)).collect(),
            pins: header.pins.clone(),
            header,
            ending: None,
            agent: Spending::default(),
            grading: Spending::default(),
            cached_verdicts: 0,
            seconds: 0.0,
            offered: BTreeSet::new(),
            abridged: BTreeSet::new(),
            queued: 0,
            models: BTreeSet::new(),
            tools: BTreeMap::new(),
        }
    }

    pub fn index_of(&self, case: &str) -> Option<usize> {
        self.index.get(case).copied()
    }

    pub fn tallies(&self) -> Vec<Tally> {
        self.cases.iter().map(CaseLedger::tally).collect()
    }

    pub fn record(&mut self, event: &Event) {
        match event {
            Event::TrialFinished(trial) => self.add(trial),
            Event::Pinned(pinned, pin) => drop(self.pins.insert(*pinned, pin.clone())),
            Event::RunStopped(ending) => {
                self.seconds += ending.seconds;
                self.ending = Some(ending.clone());
            }
            Event::AgentReplied(trial) => {
                self.ending = None;
                if let Some(index) = self.index_of(&trial.case) {
                    self.cases[index].waiting.insert(trial.trial);
                }
            }
            Event::RunStarted(_) => {}
        }
    }

    pub fn add(&mut self, trial: &Trial) {
        let Some(index) = self.index_of(&trial.case) else { return };
        let (case, planted_in) = (&mut self.cases[index], self.header.cases[index].planted_in.as_ref());
        let Err(at) = case.marks.binary_search_by_key(&trial.trial, |mark| mark.trial) else { return };
        let transcript = &trial.transcript;
        let measures = [
            transcript.usage.cost_usd,
            transcript.seconds,
            transcript.usage.tokens().map(|n| n as f64),
            transcript.steps().map(|n| n as f64),
        ];
        let mark = Mark {
            trial: trial.trial,
            outcome: trial.outcome,
            fault: trial.fault_kind(),
            critical: trial.broke_critical_check(),
            critical_unknown: trial.checks.iter().any(|check| check.critical && check.outcome == Outcome::Errored),
            may_hide_a_failure: trial.may_hide_a_failure(),
            judged: !trial.verdicts.is_empty(),
            measures: measures.map(|value| value.unwrap_or(f64::NAN)),
        };
        case.marks.insert(at, mark);
        case.waiting.remove(&trial.trial);
        case.mocks_only |= transcript.mocks_only;
        case.read_planted |= planted_in.is_some_and(|tool| transcript.calls().iter().any(|call| call.is_to(tool)));
        if let Some(offered) = transcript.offered.as_ref().filter(|_| trial.fault.is_none()) {
            let always = case.always_offered.get_or_insert_with(|| self.header.bans.clone());
            always.retain(|ban| offered.iter().any(|tool| crate::tool_name::same(tool, ban)));
            if !offered.is_subset(&self.offered) {
                self.offered.extend(offered.iter().cloned());
            }
        }
        for new in causes(trial) {
            match case.causes.iter_mut().find(|known| known.key == new.key && known.outcome == new.outcome) {
                Some(known) if new.first_trial < known.first_trial => {
                    *known = Cause { trials: known.trials + 1, ..new }
                }
                Some(known) => known.trials += 1,
                None => case.causes.push(new),
            }
        }

        self.ending = None;
        self.agent.add(transcript.usage);
        if let Some(rerun) = trial.rerun {
            self.agent.add(rerun.usage);
            self.queued += u32::from(rerun.queued);
        }
        let abridged = transcript.cut.iter().filter(|cut| cut.generated && mark.judged);
        self.abridged.extend(abridged.map(|cut| cut.what.clone()));
        trial.grading_usage.iter().for_each(|usage| self.grading.add(*usage));
        self.cached_verdicts +=
            trial.verdicts.iter().filter(|verdict| verdict.origin == VerdictOrigin::Cached).count() as u64;
        self.models
            .extend(transcript.model.iter().filter(|model| !self.models.contains(*model)).cloned().collect::<Vec<_>>());
        for call in transcript.calls() {
            let (tool, seconds) = self
                .tools
                .entry(call.name.clone())
                .or_insert((ToolUse { calls: 0, errors: 0, seconds: None }, Vec::new()));
            tool.calls += 1;
            tool.errors += u64::from(call.error.is_some());
            seconds.extend(call.seconds.map(rounded));
        }
    }

    pub fn tools_called(&self) -> impl Iterator<Item = &String> {
        self.tools.keys()
    }

    pub fn pin_conflict(&self) -> Option<PinConflict> {
        let header = &self.header;
        let baseline = header.baseline.as_ref().filter(|_| header.options.recording.is_none())?;
        self.pins.iter().find_map(|(pinned, pin)| {
            let ids: BTreeSet<_> =
                header.cases.iter().filter_map(|case| pinned.of_line(header.covering(case)?)).collect();
            let change = ids.into_iter().find_map(|id| pin.change_from(baseline.pins.get(id)?))?;
            Some(PinConflict { whose: *pinned, change })
        })
    }

    /// What this run has paid, as far as prices are known.
    pub fn spent(&self) -> f64 {
        self.agent.cost_usd.filter(|_| !self.header.replayed).unwrap_or(0.0) + self.grading.cost_usd.unwrap_or(0.0)
    }

    /// The header's, with what the trials showed.
    pub fn provenance(&self) -> Provenance {
        let tool = |(name, (tool, seconds)): (&String, &(ToolUse, Vec<f64>))| {
            (name.clone(), ToolUse { seconds: Spread::of(seconds.clone()), ..*tool })
        };
        Provenance {
            models: self.models.iter().cloned().collect(),
            tool_use: self.tools.iter().map(tool).collect(),
            ..self.header.provenance.clone()
        }
    }

    /// A baseline of this run alone, with a line for each case that has graded trials.
    pub fn to_baseline(&self) -> Baseline {
        let first = if self.header.trials == Trials::Recording { RECORDING_TRIALS } else { u32::MAX };
        let line = |(case, ledger): (&crate::event::CaseHeader, &CaseLedger)| {
            let pin = |pinned| self.pins.get(&pinned).filter(|_| case.uses(pinned)).map(Pin::id);
            let values = |measure| {
                (
                    measure,
                    thin_out(ledger.values(measure, first), KEPT_VALUES).into_iter().map(rounded).collect::<Vec<_>>(),
                )
            };
            let line = Line {
                passed: ledger.tally().passed,
                trials: ledger.tally().trials(),
                first: ledger.first(first),
                reason: None,
                input: case.input.clone(),
                grading: case.grading.clone(),
                judge: pin(Pinned::Judge),
                user: pin(Pinned::User),
                run: self.header.run.clone(),
                offered: ledger.always_offered.clone().unwrap_or_default(),
                measures: Measure::ALL.into_iter().map(values).filter(|(_, values)| !values.is_empty()).collect(),
            };
            (line.trials > 0).then(|| (case.id.clone(), line))
        };
        Baseline {
            cases: self.header.cases.iter().zip(&self.cases).filter_map(line).collect(),
            removed: BTreeMap::new(),
            pins: self.pins.values().map(|pin| (pin.id(), pin.clone())).collect(),
            runs: [(self.header.run.clone(), self.provenance())].into(),
        }
    }
}

/// Three significant digits for a fraction, which keeps a baseline's lines short. Counts stay whole.
fn rounded(value: f64) -> f64 {
    if value.fract() == 0.0 { value } else { format!("{value:.2e}").parse().unwrap_or(value) }
}
