//! `show`.

use super::args::Show;
use super::{Context, Exit, output};
use crate::diagnostic::{Diagnostic, Result};
use crate::report::timeline::{self, Layout};
use crate::store::baselines::BaselineFile;
use crate::store::journal::Reader;
use crate::store::runs;
use crate::summary::Summary;
use crate::summary::ledger::Ledger;
use crate::text::{list, suggest};
use crate::trial::{Outcome, Trial};

/// How far back a passing trial is looked for, before the baseline's own.
const EARLIER_RUNS: usize = 5;

pub fn show(context: &Context, args: Show) -> Result<Exit> {
    let folder = context.find_run(&args.run)?;
    let mut reader = Reader::open(&folder)?;
    let Some(id) = &args.case else {
        output::print(&timeline::causes(&Summary::of(&reader.fold(drop)?)));
        return Ok(Exit::Pass);
    };
    let header = &reader.header;
    if !header.cases.iter().any(|case| case.id == *id) {
        let help = suggest(id, header.cases.iter().map(|case| case.id.as_str()));
        return Err(Diagnostic::new(format!("run {} has no case `{id}`", header.run)).help(help).into());
    }
    let trials = reader.trials_of(id)?;
    // The run's digest has the case's status, so only its own trials need parsing.
    let mut ledger = Ledger::new(reader.header);
    trials.iter().for_each(|trial| ledger.add(trial));
    let status = runs::digest(&folder)?.statuses.remove(id);
    let case = Summary::of_case(&ledger, id, status);

    let failing = |outcome| trials.iter().find(|trial| trial.outcome == outcome);
    let chosen = match args.trial {
        Some(number) => trials.iter().find(|trial| trial.trial == number),
        None => failing(Outcome::Failed).or(failing(Outcome::Errored)).or(trials.first()),
    };
    let (Some(chosen), Some(case)) = (chosen, case) else {
        let help = if trials.is_empty() {
            "the run stopped before any finished".into()
        } else {
            format!("it has trials {}", list(trials.iter().map(|trial| trial.trial.to_string()), 20))
        };
        return Err(Diagnostic::new(format!("`{id}` has no such trial in run {}", ledger.header.run))
            .help(help)
            .into());
    };
    let passing = (chosen.outcome != Outcome::Passed)
        .then(|| failing(Outcome::Passed).cloned().or_else(|| earlier_pass(context, &ledger, id)))
        .flatten();
    let layout = Layout {
        width: console::Term::stdout().size_checked().map(|(_, width)| width),
        most: if args.full { usize::MAX } else { 1200 },
    };
    output::print(&timeline::case(&case, &ledger.header.run, chosen, passing.as_ref(), &layout));
    Ok(Exit::Pass)
}

/// A passing trial of the case from a recent run or from the baseline, for a run that has none.
pub fn earlier_pass(context: &Context, ledger: &Ledger, id: &str) -> Option<Trial> {
    let (root, header) = (context.location().ok()?.root, &ledger.header);
    let case = &header.cases[ledger.index_of(id)?];
    let is_pass = |trial: &Trial| trial.outcome == Outcome::Passed;
    let in_run = |run: &String| {
        let folder = runs::folder(&root, run);
        runs::digest(&folder).ok()?.cases.get(id).filter(|[passed, _]| *passed > 0)?;
        let mut reader = Reader::open(&folder)
            .ok()
            .filter(|reader| reader.header.cases.iter().any(|other| other.id == id && other.input == case.input))?;
        reader.trials_of(id).ok()?.into_iter().find(is_pass)
    };
    let line = header.line(case).filter(|line| line.input == case.input);
    let recent = runs::list(&root).into_iter().rev().filter(|run| *run < header.run).take(EARLIER_RUNS);
    recent.chain(line.map(|line| line.run.clone())).find_map(|run| in_run(&run)).or_else(|| {
        let (file, mut found) = (BaselineFile::new(&root, header.options.baseline_name()).ok()?, None);
        file.each_trial(header.baseline.as_ref().filter(|_| line.is_some())?, &[id.to_owned()].into(), |trial| {
            found = found.take().or(Some(trial).filter(is_pass));
            Ok(())
        })
        .ok()?;
        found
    })
}
