//! `baseline record` and `baseline regrade`: the only commands that write a baseline.

use super::args::Record;
use super::progress::Display;
use super::run::with_resume;
use super::{Context, Exit, output};
use crate::base::diagnostic::Result;
use crate::report::recording;
use crate::results::event::{Options, Recording, Stop};
use crate::results::summary::refusal::Refusal;
use crate::run::record::{self, Recorded};
use crate::run::regrade_stored::{self, RegradedBaseline};
use crate::run::start::Start;

pub(crate) fn record(context: &Context, args: Record) -> Result<Exit> {
    record::check_reason(args.reason.as_deref())?;
    output::check_paths([&args.running.record_verdicts])?;
    let given = Options {
        recording: Some(Recording {
            missing: args.missing,
            reason: args.reason,
        }),
        ..args.running.options()
    };
    let (mut options, resumed) = with_resume(context, &args.running, given)?;
    let source = args
        .from
        .map(|run| record::stored_run(&context.find_run(&run)?))
        .transpose()?;
    if let Some(source) = &source {
        options = record::options_from(source, options);
    }
    let start = Start {
        suite: &context.suite((&options.agent).into())?,
        options: &options,
        environment: &context.environment,
        resumed,
        record_verdicts: args.running.record_verdicts.as_deref(),
        progress: &mut Display::new(context),
    };
    Ok(match record::record(start, source)? {
        Recorded::Written(written) => {
            output::print(&recording::written(&written));
            Exit::Pass
        }
        Recorded::Refused(summary, refusal) => {
            output::print(&recording::refused(&summary, &refusal, &options));
            match refusal {
                Refusal::Unfinished(_) if summary.stop == Some(Stop::Interrupted) => {
                    Exit::Interrupted
                }
                Refusal::Unfinished(_) | Refusal::TooManyErrors(_) => Exit::Incomplete,
                Refusal::Critical(_) | Refusal::EveryTrialCrashed | Refusal::NeedsReason(_) => {
                    Exit::Fail
                }
            }
        }
        Recorded::NotSaved(problem) => {
            context.complain(&problem.into());
            Exit::Incomplete
        }
    })
}

pub(crate) fn regrade(
    context: &Context,
    baseline: Option<String>,
    agent: Option<String>,
    reason: Option<String>,
) -> Result<Exit> {
    let options = Options {
        baseline,
        agent,
        ..Options::default()
    };
    let suite = context.suite((&options.agent).into())?;
    Ok(
        match regrade_stored::baseline(&suite, options, reason, &context.environment)? {
            RegradedBaseline::Written { written, uncovered } => {
                output::print(&(recording::written(&written) + &recording::uncovered(&uncovered)));
                Exit::Pass
            }
            RegradedBaseline::NotWritten(problem) => {
                context.complain(&problem.into());
                Exit::Incomplete
            }
            RegradedBaseline::Interrupted => Exit::Interrupted,
        },
    )
}
