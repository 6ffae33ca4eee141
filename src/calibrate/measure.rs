//! Asks the suite's judge about labelled items, and stores how it did under its pin.

use std::path::Path;
use std::time::SystemTime;

use super::asking;
use super::asking::{Judged, Task};
use super::file::Labels;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::text::count;
use crate::domain::pin::Pin;
use crate::domain::spec::model::Trust;
use crate::domain::spec::{Config, Suite};
use crate::io::runtime;
use crate::judge::{Caching, Judge};
use crate::results::calibration::stored::{self, Stored};
use crate::results::calibration::{Calibration, Flips, Item, Probe};
use crate::run::plan::question_hashes;
use crate::stats::mean;
use crate::store::{calibrations, runs};

pub(crate) struct Settings<'a> {
    /// How many items each probe for bias takes.
    pub probes: usize,
    pub record_verdicts: Option<&'a Path>,
    /// Told the judge's name and the number of items, before the first call.
    pub announce: &'a dyn Fn(&str, usize),
}

pub(crate) enum Measured {
    Done {
        calibration: Box<Calibration>,
        stored_in: Option<String>,
    },
    /// The judge gave too few verdicts.
    Incomplete(Diagnostic),
}

fn incomplete(why: &str) -> Measured {
    let problem = Diagnostic::new(format!("the calibration is incomplete: {why}"));
    Measured::Incomplete(problem.help("mend that and try again; nothing was stored"))
}

struct Answers {
    /// One for each task.
    judged: Vec<Judged>,
    probes: std::collections::BTreeMap<Probe, Flips>,
    pin: Pin,
}

async fn ask_and_probe(
    judge: &Judge,
    tasks: &[Task],
    probes: usize,
    concurrency: usize,
) -> Result<Answers, String> {
    let judged = asking::ask(judge, &tasks.iter().collect::<Vec<_>>(), None, concurrency).await?;
    // Recorded verdicts have no answer to a question that was changed, and never flip.
    let probes = if judge.model().is_some() { probes } else { 0 };
    let probes = asking::probe(judge, tasks, &judged, probes, concurrency).await?;
    Ok(Answers {
        judged,
        probes,
        pin: judge.pin(),
    })
}

/// The inner error says why the judge could not go on.
async fn consult(
    config: &Config,
    tasks: &[Task],
    settings: &Settings<'_>,
) -> Result<Result<Answers, String>> {
    let concurrency = config.concurrency as usize;
    let mut judge = Judge::new(config, concurrency, Caching::Bypass)?;
    if settings.record_verdicts.is_some() {
        judge.start_recording();
    }
    (settings.announce)(judge.pin().name(), tasks.len());
    let answers = ask_and_probe(&judge, tasks, settings.probes, concurrency).await;
    if let Some(path) = settings.record_verdicts {
        judge.save_recording(path)?;
    }
    Ok(answers)
}

/// Fills in the verdicts that `labels` lacks.
pub(crate) fn with_judge(
    suite: &Suite,
    labels: &mut Labels,
    settings: &Settings,
) -> Result<Measured> {
    let config = &suite.config;
    let tasks = asking::tasks(labels, suite)?;
    let earlier = calibrations::load_all(&config.root)?;
    let Answers {
        judged,
        probes,
        pin,
    } = match runtime::block_on(consult(config, &tasks, settings))? {
        Ok(answers) => answers,
        Err(why) => return Ok(incomplete(&why)),
    };
    for (task, judged) in tasks.iter().zip(&judged) {
        let item = &mut labels.items[task.item];
        item.judge = judged.pass;
        item.reason = config.redactor.hide(&judged.reason).into_owned();
        if let [only] = &task.criteria[..] {
            item.criterion.clone_from(&only.id);
        }
    }

    let trust = config
        .judge
        .as_ref()
        .map(|judge| judge.trust)
        .unwrap_or_default();
    let unanswered: Vec<_> = judged
        .iter()
        .filter(|judged| judged.pass.is_none())
        .collect();
    if let Some(example) = unanswered.first()
        && (unanswered.len() == tasks.len() || is_open(&labels.items, trust))
    {
        return Ok(incomplete(&format!(
            "{} of {} got no verdict: {}",
            unanswered.len(),
            count(tasks.len(), "item"),
            example.reason
        )));
    }

    let mut calibration = Box::new(Calibration {
        probes,
        judge: Some(pin.name().to_owned()),
        ..Calibration::of(&labels.items, trust)
    });
    if let Some(last) = earlier.iter().find(|stored| stored.pin == pin) {
        add_drift(&mut calibration, last, &tasks, &labels.items);
    }
    // Verdicts that came with the file are of an unknown judge, so they cannot vouch for this one.
    let stored_in = if tasks.len() == labels.items.len() {
        let stored = to_stored(&calibration, pin, &tasks, &labels.items);
        Some(calibrations::save(&config.root, &stored)?)
    } else {
        None
    };
    Ok(Measured::Done {
        calibration,
        stored_in,
    })
}

/// Whether the verdicts that are missing could have changed whether the judge is trusted.
fn is_open(items: &[Item], trust: Trust) -> bool {
    items.iter().any(|item| item.judge.is_none())
        && is_trusted_if(true, items, trust) != is_trusted_if(false, items, trust)
}

fn is_trusted_if(missing_are_right: bool, items: &[Item], trust: Trust) -> bool {
    let mut filled = items.to_vec();
    for item in &mut filled {
        item.judge = item
            .judge
            .or(item.human().map(|human| human == missing_are_right));
    }
    Calibration::of(&filled, trust).trusted
}

/// Notes the verdicts that differ from those of the same judge's last calibration.
fn add_drift(calibration: &mut Calibration, last: &Stored, tasks: &[Task], items: &[Item]) {
    let mut pairs = Vec::new();
    for task in tasks {
        let item = &items[task.item];
        if let Some((&was, now)) = last.verdicts.get(&task.key()).zip(item.judge) {
            pairs.push((was, now));
            if was != now {
                calibration.moved.push(item.id.clone());
            }
        }
    }
    calibration
        .probes
        .extend(Flips::among(pairs).map(|flips| (Probe::Drifted, flips)));
}

fn to_stored(calibration: &Calibration, pin: Pin, tasks: &[Task], items: &[Item]) -> Stored {
    Stored {
        version: stored::VERSION,
        date: runs::timestamp(SystemTime::now()),
        n: calibration.overall.n,
        trusted: calibration.trusted,
        kappa: calibration.overall.kappa,
        rates: calibration.overall.rates,
        criteria_per_label: mean(tasks.iter().map(|task| task.criteria.len() as f64))
            .unwrap_or(1.0),
        questions: question_hashes(tasks.iter().flat_map(|task| &task.criteria)),
        verdicts: tasks
            .iter()
            .filter_map(|task| Some((task.key(), items[task.item].judge?)))
            .collect(),
        pin,
    }
}
