//! `init`.

use std::fs;
use std::path::{Path, PathBuf};

use super::args::Init;
use super::{Context, Exit, output};
use crate::base::diagnostic::{Diagnostic, Problems, Result};
use crate::base::text::shell_word;
use crate::example;
use crate::example::starter::{self, Target};
use crate::io::files;
use crate::io::process::words;
use crate::run::validate;
use crate::suite::{CONFIG_NAMES, Location, Pick};

pub(crate) fn init(context: &Context, args: Init) -> Result<Exit> {
    let folder = args.folder.as_path();
    let mut configs = CONFIG_NAMES.iter().map(|name| folder.join(name));
    if let Some(taken) = configs.find(|path| path.symlink_metadata().is_ok()) {
        let taken = files::name_from(Path::new("."), &taken);
        let problem = Diagnostic::new(format!("{taken} already exists, so nothing was written"));
        return Err(problem.help("edit it, or name another folder").into());
    }
    let enter = if folder == Path::new(".") {
        String::new()
    } else {
        format!("cd {} && ", shell_word(&folder.to_string_lossy()))
    };
    match target(&args) {
        Some(target) => for_own_agent(context, &target, folder, &enter)?,
        None => the_example(folder, &enter)?,
    }
    Ok(Exit::Pass)
}

fn the_example(folder: &Path, enter: &str) -> Result<()> {
    files::write_new(folder, &example::FILES)?;
    output::print(&format!(
        "Wrote an example suite for a refund-support agent:\n\
         \x20 agent-eval.yaml  the agent and the judge; put your own agent here\n\
         \x20 cases/           what to ask, and what to check\n\
         \x20 rubrics/         yes/no questions for the judge\n\
         \x20 baselines/       the pass rates that runs are compared with\n\
         \x20 fixtures/        the example's records, verdicts and labels\n\n\
         For your own agent, run this in its project: agent-eval init --python agent.py:run\n\
         It also takes --node, --command and --http.\n\
         Next: {enter}agent-eval run\n"
    ));
    Ok(())
}

fn for_own_agent(context: &Context, target: &Target, folder: &Path, enter: &str) -> Result<()> {
    let config = starter::config(target);
    let written = [
        (CONFIG_NAMES[0], config.as_str()),
        (starter::CASE_FILE, starter::CASE),
    ];
    let cases = folder.join("cases");
    let new_folders: Vec<_> = cases
        .ancestors()
        .take_while(|path| path.symlink_metadata().is_err())
        .collect();
    files::write_new(folder, &written)?;
    // A config with a slip in it would stand in the way of the next try.
    if let Err(mut problems) = check(context, folder) {
        for (name, _) in written {
            let _ = fs::remove_file(folder.join(name));
        }
        for path in new_folders {
            let _ = fs::remove_dir(path);
        }
        problems.0.retain(|problem| !problem.is_warning);
        context.complain(&problems);
        let problem = Diagnostic::new("that suite could not run, so nothing was written");
        return Err(problem
            .help("mend the option, or give the suite a folder of its own: agent-eval init evals …")
            .into());
    }
    output::print(&format!(
        "Wrote a suite for your agent:\n\
         \x20 agent-eval.yaml   how to call it\n\
         \x20 {}  one case, which any answer passes\n\n\
         Your agent's real tools run in every trial, until you mock them.\n\
         The comments in agent-eval.yaml show how.\n\n\
         Next: {enter}agent-eval run\n\
         Then add cases, and keep their results: agent-eval baseline record\n",
        starter::CASE_FILE
    ));
    Ok(())
}

fn check(context: &Context, folder: &Path) -> Result<()> {
    let (suite, _) = Location::find(Some(folder))?.load(Pick::First, &context.environment)?;
    let mut problems = Problems::default();
    validate::add_problems(&suite, &mut problems);
    problems.or(())
}

fn target(args: &Init) -> Option<Target> {
    let folder = &args.folder;
    if let Some(function) = &args.python {
        Some(Target::Python(function_from(folder, function)))
    } else if let Some(function) = &args.node {
        Some(Target::Node(function_from(folder, function)))
    } else if let Some(command) = &args.command {
        Some(Target::Command(command_from(folder, command)))
    } else {
        args.http.clone().map(Target::Http)
    }
}

fn function_from(folder: &Path, function: &str) -> String {
    match function.rsplit_once(':') {
        Some((file, name)) => format!("{}:{name}", path_from(folder, file)),
        None => path_from(folder, function),
    }
}

fn command_from(folder: &Path, command: &str) -> String {
    let typed = shlex::split(command).unwrap_or_default();
    let mut moved = typed.clone();
    for (at, word) in moved.iter_mut().enumerate() {
        if at > 0 || words::is_path(word) {
            *word = path_from(folder, word);
        }
    }
    if moved == typed || words::needs_shell(&typed) {
        return command.into();
    }
    let quoted: Vec<_> = moved.iter().map(|word| shell_word(word)).collect();
    quoted.join(" ")
}

/// A file that was named from the working folder, as the config in `folder` must name it.
fn path_from(folder: &Path, name: &str) -> String {
    let (Ok(here), Ok(there)) = (std::env::current_dir(), std::path::absolute(folder)) else {
        return name.into();
    };
    if !here.join(name).is_file() || there.join(name).exists() {
        return name.into();
    }
    let path = match there.strip_prefix(&here) {
        Ok(inside) if inside.iter().all(|part| part != "..") => {
            let up: PathBuf = inside.iter().map(|_| "..").collect();
            up.join(name.trim_start_matches("./"))
        }
        _ => here.join(name),
    };
    path.to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}
