//! `label`: a keyboard loop that shows a transcript and a criterion, and never the judge's verdict.

use std::io::IsTerminal;
use std::path::Path;

use console::{Key, Term, style};

use super::args::Label;
use super::{Context, Exit, output};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::as_text;
use crate::base::text::{count, inert, one_line, shell_word};
use crate::calibrate::sample::{self, Sampled};
use crate::calibrate::sitting::Sitting;
use crate::io::files;
use crate::judge::prompt::Exhibit;
use crate::suite::Pick;

pub(crate) fn label(context: &Context, args: Label) -> Result<Exit> {
    let suite = context.suite(Pick::Any)?;
    let items = sample::draw(&context.find_run(&args.run)?, &suite, args.count)?;
    if items.is_empty() {
        return Err(
            Diagnostic::new("that run has no verdicts of the judge to check")
                .help("run cases that have a `rubric` first")
                .into(),
        );
    }
    if let Some(path) = args.sheet.as_ref().or(args
        .out
        .as_ref()
        .filter(|path| files::extension(path) == "csv"))
    {
        files::write_new(
            Path::new("."),
            &[(
                path,
                sample::sheet(&items, args.annotator.as_deref().unwrap_or_default()),
            )],
        )?;
        output::print(&format!(
            "Wrote {} to {}. Fill in `human` with pass or fail.\nNext: {}\n",
            count(items.len(), "item"),
            path.display(),
            calibrate_command(path)
        ));
        return Ok(Exit::Pass);
    }
    let path = args
        .out
        .unwrap_or_else(|| suite.config.root.join("labels.jsonl"));
    let annotator = args
        .annotator
        .or_else(|| {
            ["USER", "USERNAME"]
                .iter()
                .find_map(|name| context.environment.get(*name).cloned())
        })
        .unwrap_or_default();
    let total = items.len();
    let mut sitting = Sitting::open(&items, &path, &annotator)?;
    ask_all(&mut sitting, total)?;
    let done = sitting.labelled();
    output::print(&format!(
        "\n{done} of {total} are labelled, in {}.\nNext: {}\n",
        path.display(),
        if done < total {
            "agent-eval label".into()
        } else {
            calibrate_command(&path)
        }
    ));
    Ok(Exit::Pass)
}

fn calibrate_command(labels: &Path) -> String {
    let name = files::name_from(&std::env::current_dir().unwrap_or_default(), labels);
    format!("agent-eval calibrate {}", shell_word(&name))
}

/// What a key asks for.
enum Choice {
    Pass,
    Fail,
    Skip,
    Undo,
    Quit,
}

fn ask_all(sitting: &mut Sitting, total: usize) -> Result<(), Diagnostic> {
    while let Some(item) = sitting.current() {
        present(item, sitting.position(), total);
        match read_choice() {
            Choice::Pass => sitting.answer(true)?,
            Choice::Fail => sitting.answer(false)?,
            Choice::Skip => sitting.skip(),
            Choice::Undo => sitting.undo()?,
            Choice::Quit => break,
        }
    }
    Ok(())
}

fn present(item: &Sampled, position: usize, total: usize) {
    if std::io::stdout().is_terminal() {
        let _ = Term::stdout().clear_screen();
    }
    let shown: String = inert(&Exhibit::of(&item.transcript).0)
        .lines()
        .map(|line| format!("│ {line}\n"))
        .collect();
    let expected = item
        .expected
        .as_ref()
        .map(|expected| format!("Expected: {}\n\n", one_line(&as_text(expected), 2000)))
        .unwrap_or_default();
    let title = format!("{position} of {total}  {}", one_line(&item.case, 200));
    let question = one_line(&item.question, 2000);
    output::print(&format!(
        "{}\n\n{shown}\n{expected}{}\n[y] yes, pass  [n] no, fail  [s] skip  [u] undo  [q] quit\n",
        style(title).dim(),
        style(question).bold()
    ));
}

/// Input that is not a terminal gives one answer on each line.
fn read_choice() -> Choice {
    let term = if std::io::stdout().is_terminal() {
        Term::stdout()
    } else {
        Term::stderr()
    };
    loop {
        let key = if std::io::stdin().is_terminal() && term.is_term() {
            term.read_key_raw().unwrap_or(Key::Escape)
        } else {
            std::io::stdin()
                .lines()
                .next()
                .and_then(|line| line.ok())
                .map_or(Key::Escape, |line| {
                    line.trim().chars().next().map_or(Key::Unknown, Key::Char)
                })
        };
        match key {
            Key::Char('y' | 'Y' | 'p' | 'P') => return Choice::Pass,
            Key::Char('n' | 'N' | 'f' | 'F') => return Choice::Fail,
            Key::Char('s') => return Choice::Skip,
            Key::Char('u') => return Choice::Undo,
            Key::Char('q') | Key::Escape | Key::CtrlC => return Choice::Quit,
            _ => {}
        }
    }
}
