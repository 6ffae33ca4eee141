//! `calibrate`.

use super::args::Calibrate;
use super::{Context, Exit, output};
use crate::base::diagnostic::Result;
use crate::base::text::count;
use crate::calibrate::file::{self, Labels};
use crate::calibrate::measure::{self, Measured, Settings};
use crate::report;
use crate::results::calibration::Calibration;
use crate::suite::Pick;

pub(crate) fn calibrate(context: &Context, args: Calibrate) -> Result<Exit> {
    output::check_paths([&args.json, &args.html, &args.record_verdicts])?;
    let mut labels = file::read(&args.labels, &args.column)?;
    let mut calibration = match measure(context, &mut labels, &args)? {
        Measured::Done {
            calibration,
            stored_in,
        } => {
            if let Some(file) = stored_in {
                output::note(&format!(
                    "Stored in {file}, where runs will find it. Commit it.\n"
                ));
            }
            calibration
        }
        Measured::Incomplete(problem) => {
            context.complain(&problem.into());
            return Ok(Exit::Incomplete);
        }
    };
    calibration.unlabelled = labels.unlabelled;
    let files: [(_, output::Render); 2] = [
        (&args.json, &|| Ok(output::json(&calibration))),
        (&args.html, &|| Ok(report::html::calibration(&calibration))),
    ];
    output::deliver(&files, || report::calibration::render(&calibration))?;
    std::mem::forget(labels);
    Ok(if calibration.trusted {
        Exit::Pass
    } else {
        Exit::Fail
    })
}

/// A file that has every verdict needs no suite.
fn measure(context: &Context, labels: &mut Labels, args: &Calibrate) -> Result<Measured> {
    let location = context.location();
    let Some(unjudged) = labels.items.iter().position(|item| item.judge.is_none()) else {
        let trust = location
            .map(|location| location.trust())
            .unwrap_or_default();
        return Ok(Measured::Done {
            calibration: Box::new(Calibration::of(&labels.items, trust)),
            stored_in: None,
        });
    };
    if location.is_err() {
        let problem = labels.rows[unjudged]
            .error("this row has no `judge` verdict, and there is no suite here whose judge could give one");
        return Err(problem.help("fill it in, or run this in a suite").into());
    }
    let settings = Settings {
        probes: args.probes,
        record_verdicts: args.record_verdicts.as_deref(),
        announce: &|judge, items| {
            output::note(&format!("Asking {judge} about {}", count(items, "item")))
        },
    };
    measure::with_judge(&context.suite(Pick::Any)?, labels, &settings)
}
