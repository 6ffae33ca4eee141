//! `calibrate`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::args::Calibrate;
use super::{Context, Exit, block_on, output};
use crate::calibration::stored::{self, Stored};
use crate::calibration::{Calibration, Flips, Item, Probe};
use crate::diagnostic::{Diagnostic, Result};
use crate::judge::{Caching, Judge};
use crate::labels::asking;
use crate::labels::file::{self, Labels};
use crate::report;
use crate::run::plan::question_hashes;
use crate::spec::Suite;
use crate::spec::model::Trust;
use crate::stats::mean;
use crate::store::{calibrations, runs};
use crate::suite::Pick;
use crate::text::count;

pub fn calibrate(context: &Context, args: Calibrate) -> Result<Exit> {
    output::check_paths([&args.json, &args.html, &args.record_verdicts])?;
    let mut labels = file::read(&args.labels, &args.column)?;
    let (mut calibration, exit) = match labels.items.iter().position(|item| item.judge.is_none()) {
        None => {
            let calibration =
                Calibration::of(&labels.items, context.location().map(|location| location.trust()).unwrap_or_default());
            let exit = if calibration.trusted { Exit::Pass } else { Exit::Fail };
            (calibration, exit)
        }
        Some(first) => {
            context.location().map_err(|_| {
                labels.rows[first]
                    .error("this row has no `judge` verdict, and there is no suite here whose judge could give one")
                    .help("fill it in, or run this in a suite")
            })?;
            let suite = context.suite(Pick::Any)?;
            match with_judge(&suite, &mut labels, &args)? {
                Ok(result) => result,
                Err(why) => {
                    context.complain(
                        &Diagnostic::new(format!("the calibration is incomplete: {why}"))
                            .help("mend that and try again; nothing was stored")
                            .into(),
                    );
                    return Ok(Exit::Incomplete);
                }
            }
        }
    };
    calibration.unlabelled = labels.unlabelled;
    let files: [(_, &dyn Fn() -> _); 2] = [
        (&args.json, &|| Ok(output::json(&calibration))),
        (&args.html, &|| Ok(report::html::calibration(&calibration))),
    ];
    output::deliver(&files, || report::calibration::render(&calibration))?;
    std::mem::forget(labels);
    Ok(exit)
}

/// Whether the verdicts that are missing could have changed whether the judge is trusted.
fn is_open(items: &[Item], trust: Trust) -> bool {
    let supposing = |right: bool| {
        let filled = items
            .iter()
            .map(|item| Item { judge: item.judge.or(item.human().map(|human| human == right)), ..item.clone() });
        Calibration::of(&filled.collect::<Vec<_>>(), trust).trusted
    };
    items.iter().any(|item| item.judge.is_none()) && supposing(true) != supposing(false)
}

/// Asks the suite's judge, and stores the result under its pin. The inner error says why it could not go on.
fn with_judge(suite: &Suite, labels: &mut Labels, args: &Calibrate) -> Result<Result<(Calibration, Exit), String>> {
    let config = &suite.config;
    let (tasks, earlier) = (asking::tasks(labels, suite)?, calibrations::load_all(&config.root)?);
    let concurrency = config.concurrency as usize;
    let asked = block_on(async {
        let mut judge = Judge::new(config, concurrency, Caching::Bypass)?;
        if args.record_verdicts.is_some() {
            judge.start_recording();
        }
        output::note(&format!("Asking {} about {}", judge.pin().name(), count(tasks.len(), "item")));
        let both = async {
            let first = asking::ask(&judge, &tasks.iter().collect::<Vec<_>>(), None, concurrency).await?;
            // Recorded verdicts have no answer to a question that was changed, and never flip.
            let probes = asking::probe(
                &judge,
                &tasks,
                &first,
                if judge.model().is_some() { args.probes } else { 0 },
                concurrency,
            )
            .await?;
            Ok::<_, String>((first, probes))
        };
        let both = both.await;
        args.record_verdicts.iter().try_for_each(|path| judge.save_recording(path))?;
        Ok(both.map(|(first, probes)| (first, probes, judge.pin())))
    })?;
    let (first, probes, pin) = match asked {
        Ok(asked) => asked,
        Err(why) => return Ok(Err(why)),
    };
    for (task, judged) in tasks.iter().zip(&first) {
        let item = &mut labels.items[task.item];
        (item.judge, item.reason) = (judged.pass, config.redactor.hide(&judged.reason).into_owned());
        if let [only] = &task.criteria[..] {
            item.criterion.clone_from(&only.id);
        }
    }
    let trust = config.judge.as_ref().map(|judge| judge.trust).unwrap_or_default();
    let unanswered = first.iter().filter(|judged| judged.pass.is_none());
    if let Some(example) =
        unanswered.clone().next().filter(|_| is_open(&labels.items, trust) || unanswered.clone().count() == tasks.len())
    {
        return Ok(Err(format!(
            "{} of {} got no verdict: {}",
            unanswered.count(),
            count(tasks.len(), "item"),
            example.reason
        )));
    }

    let mut calibration =
        Calibration { probes, judge: Some(pin.name().to_owned()), ..Calibration::of(&labels.items, trust) };
    let verdicts: Vec<_> =
        tasks.iter().zip(&first).filter_map(|(task, judged)| Some((task, task.key(), judged.pass?))).collect();
    if let Some(last) = earlier.iter().find(|stored| stored.pin == pin) {
        let both = || verdicts.iter().filter_map(|(task, key, now)| Some((task, *last.verdicts.get(key)?, *now)));
        calibration
            .probes
            .extend(Flips::among(both().map(|(_, was, now)| (was, now))).map(|flips| (Probe::Drifted, flips)));
        calibration.moved =
            both().filter(|(_, was, now)| was != now).map(|(task, ..)| labels.items[task.item].id.clone()).collect();
    }
    // Verdicts that came with the file are of an unknown judge, so they cannot vouch for this one.
    if tasks.len() == labels.items.len() {
        let stored = Stored {
            version: stored::VERSION,
            date: runs::timestamp(SystemTime::now()),
            n: calibration.overall.n,
            trusted: calibration.trusted,
            kappa: calibration.overall.kappa,
            rates: calibration.overall.rates,
            criteria_per_label: mean(tasks.iter().map(|task| task.criteria.len() as f64)).unwrap_or(1.0),
            questions: question_hashes(tasks.iter().flat_map(|task| &task.criteria)),
            verdicts: verdicts.into_iter().map(|(_, key, pass)| (key, pass)).collect::<BTreeMap<_, _>>(),
            pin,
        };
        output::note(&format!(
            "Stored in {}, where runs will find it. Commit it.\n",
            calibrations::save(&config.root, &stored)?
        ));
    }
    let exit = if calibration.trusted { Exit::Pass } else { Exit::Fail };
    Ok(Ok((calibration, exit)))
}
