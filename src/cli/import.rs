//! `import transcripts`, `import cases` and `import promptfoo`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::args::{Import, Logs};
use super::{Context, Exit, output};
use crate::diagnostic::{Diagnostic, Result};
use crate::files::{self, Staged};
use crate::import::draft::{self, Origin};
use crate::import::logs::{self, Logged, Reader};
use crate::import::{promptfoo, slug, unique};
use crate::price::Prices;
use crate::redact::{Redact, Redactor};
use crate::store::{journal, runs};
use crate::suite::Pick;
use crate::text::{count, one_line, shell_word};
use crate::trial::Outcome;
use crate::wire::protocol::write_recorded;
use crate::{template, yaml};

pub fn import(context: &Context, args: Import) -> Result<Exit> {
    match args {
        Import::Transcripts { path, out, case, logs } => transcripts(context, &path, &out, case.as_deref(), &logs)?,
        Import::Cases { from, out, limit, expected, logs } => cases(context, &from, out, limit, &expected, &logs)?,
        Import::Promptfoo { file, out } => {
            let imported = promptfoo::import(&file, &context.redactor())?;
            files::write_new(&out, &imported.files)?;
            let report: String =
                imported.report.iter().map(|line| one_line(line, 600).replace("\\n", " ") + "\n").collect();
            output::print(&format!(
                "{report}\nNext: agent-eval validate --config {}\n",
                shell_word(&out.to_string_lossy())
            ));
        }
    }
    Ok(Exit::Pass)
}

/// The id that both importers give a transcript, so that a draft case finds its own replay.
fn default_case(logged: &Logged) -> String {
    let stem = Path::new(&logged.file).file_stem().unwrap_or_default().to_string_lossy();
    logged.case.clone().unwrap_or_else(|| format!("{}-{}", slug(&stem, 8), logged.number))
}

/// Reads `path`, and says what was left out. Finding nothing is an error.
fn read<T: Send>(
    path: &Path,
    logs: &Logs,
    convert: &(dyn Fn(Logged) -> Result<T, String> + Sync),
    mut accept: impl FnMut(T) -> Result<(), Diagnostic>,
) -> Result<usize, Diagnostic> {
    let mut kept = 0;
    let accept = &mut |item| {
        kept += 1;
        accept(item)
    };
    let mut reader = Reader {
        format: logs.format.as_deref(),
        filters: &logs.filters,
        prices: &Prices::default(),
        convert,
        accept,
        refused: 0,
        filtered: 0,
    };
    reader.read(path)?;
    let (refused, filtered) = (reader.refused, reader.filtered);
    if refused > 0 {
        output::note(&format!("Left out {} that the provider refused.", count(refused, "request")));
    }
    match (kept, filtered) {
        (0, 0) => Err(Diagnostic::new(format!("{} holds no transcript", path.display()))
            .help("give a JSON or JSON Lines file, or a folder of them")),
        (0, _) => Err(Diagnostic::new(format!("none of the {} matches --where", count(filtered, "transcript")))
            .help("it compares a key of the `metadata` that `import transcripts` writes")),
        _ => Ok(kept),
    }
}

fn transcripts(context: &Context, path: &Path, out: &Path, case: Option<&str>, logs: &Logs) -> Result<()> {
    let to_stdout = out == Path::new("-");
    if !to_stdout && out.exists() {
        return Err(Diagnostic::new(format!("{} already exists, so nothing was written", out.display()))
            .help("move it away, or write somewhere else")
            .into());
    }
    let redactor = context.redactor();
    let convert = |mut logged: Logged| {
        let id = case.map_or_else(
            || Ok(default_case(&logged)),
            |case| template::render(case, &logged.transcript.metadata).map_err(|why| format!("--case: {why}")),
        )?;
        logged.transcript.redact(&redactor);
        let mut line = Vec::with_capacity(4096);
        write_recorded(&id, &logged.transcript, &mut line);
        Ok((line, logged.transcript.calls().len()))
    };
    let (mut staged, mut calls) = ((!to_stdout).then(|| Staged::beside(out)).transpose()?, 0);
    let written = read(path, logs, &convert, |(line, own_calls): (Vec<u8>, usize)| {
        calls += own_calls;
        staged.as_mut().map_or_else(
            || {
                output::print_data(&String::from_utf8_lossy(&line));
                Ok(())
            },
            |staged| staged.write(&line),
        )
    })?;
    if let Some(staged) = staged {
        staged.commit()?;
        let (name, written) = (out.display(), count(written, "transcript"));
        output::print(&format!(
            "Wrote {written} with {} to {name}.\nTo grade them, set `agent: {{replay: {name}}}` and give the suite a case for each `case` in it.\n",
            count(calls, "tool call")
        ));
    }
    Ok(())
}

fn cases(
    context: &Context,
    from: &str,
    out: Option<PathBuf>,
    limit: usize,
    correction: &str,
    logs: &Logs,
) -> Result<()> {
    let suite = context
        .location()
        .ok()
        .and_then(|location| location.load(Pick::Any, &context.environment).ok())
        .map(|(suite, _)| suite);
    let (redactor, mut taken): (Redactor, HashSet<_>) =
        (context.redactor(), suite.iter().flat_map(|suite| &suite.cases).map(|case| case.id.clone()).collect());
    let mut drafts = Vec::new();
    let mut add = |logged: &Logged, id: String, source: String| {
        if drafts.len() < limit {
            let vars = suite
                .iter()
                .flat_map(|suite| &suite.cases)
                .find(|case| logged.case.as_ref() == Some(&case.id))
                .map(|case| &case.vars);
            let expected =
                logs::look_up(&logged.transcript, correction).filter(|expected| crate::transcript::is_set(expected));
            drafts.push(draft::case(
                &logged.transcript,
                Origin { id: unique(&id, &mut taken), source, expected, vars },
                &redactor,
            ));
        }
    };

    let path = Path::new(from);
    let (found, name) = if path.exists() && !runs::exists(path) {
        let add_logged = |logged: Logged| {
            let file = Path::new(&logged.file).file_name().unwrap_or_default().to_string_lossy();
            add(&logged, default_case(&logged), format!("{file}, record {}", logged.number));
            Ok(())
        };
        (read(path, logs, &Ok, add_logged)?, path.file_stem().unwrap_or_default().to_string_lossy().into_owned())
    } else {
        let folder = context.find_run(from).map_err(|_| {
            Diagnostic::new(format!("there is no file, folder or run `{from}`"))
                .help("list the runs with: agent-eval runs")
        })?;
        let (mut reader, mut seen) = (journal::Reader::open(&folder)?, HashSet::new());
        while let Some(mut trial) = reader.trial()? {
            let about = [
                ("case", Value::from(&*trial.case)),
                ("trial", trial.trial.into()),
                ("outcome", trial.outcome.name().into()),
            ];
            trial.transcript.metadata.extend(about.map(|(key, value)| (key.to_owned(), value)));
            let wanted = if logs.filters.is_empty() {
                trial.outcome == Outcome::Failed
            } else {
                logs::passes(&trial.transcript, &logs.filters)
            };
            // One draft for each case, since its trials share an input.
            if wanted && seen.insert(trial.case.clone()) {
                let (id, source) = (
                    format!("{}-draft", trial.case),
                    format!("run {}, case {}, trial {}", trial.run, trial.case, trial.trial),
                );
                add(
                    &Logged { case: Some(trial.case), transcript: trial.transcript, file: String::new(), number: 0 },
                    id,
                    source,
                );
            }
        }
        if seen.is_empty() {
            return Err(Diagnostic::new("that run has no such trial")
                .help("without --where, failed trials are taken; try --where case=ID")
                .into());
        }
        (seen.len(), reader.header.run)
    };

    let folder = context.location().map_or_else(|_| PathBuf::from("cases"), |location| location.root.join("cases"));
    let fresh = (1..)
        .map(|nth| {
            folder.join(format!(
                "draft-{}{}.yaml",
                slug(&name, 8),
                if nth == 1 { String::new() } else { format!("-{nth}") }
            ))
        })
        .find(|path| !path.exists());
    let out = out.or(fresh).unwrap_or_default();
    let written = drafts.len();
    let note = "# Drafts. Each one's checks describe what the agent did; edit them to say what it should do.\n# Secrets and common personal details were replaced. Read the rest before you commit it.\n";
    files::write_new(Path::new("."), &[(&out, note.to_owned() + &yaml::write(&drafts.into()))])?;
    let rest = if found > written {
        format!(" {} more were left out; --limit takes more.", found - written)
    } else {
        String::new()
    };
    let shown = files::name_from(&std::env::current_dir().unwrap_or_default(), &out);
    output::print(&format!(
        "Wrote {} to {shown}.{rest}\nEdit each one's checks to say what the agent should have done.\nNext: agent-eval run --tag draft\n",
        count(written, "draft case")
    ));
    Ok(())
}
