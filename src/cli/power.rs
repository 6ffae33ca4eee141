//! `power`.

use super::{Context, Exit, args, output};
use crate::base::diagnostic::Result;
use crate::suite::Pick;
use crate::{report, run};

pub(crate) fn power(context: &Context, args: args::Power) -> Result<Exit> {
    output::check_paths([&args.json])?;
    let suite = context.suite(Pick::Any)?;
    let power = run::power::of(
        &suite,
        args.baseline.as_deref().unwrap_or("default"),
        args.trials,
    )?;
    output::deliver(&[(&args.json, &|| Ok(output::json(&power)))], || {
        report::power::render(&power)
    })?;
    Ok(Exit::Pass)
}
