//! `label`: a keyboard loop that shows a transcript and a criterion, and never the judge's verdict.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::Path;

use console::{Key, Term, style};

use super::args::Label;
use super::{Context, Exit, output};
use crate::diagnostic::{Diagnostic, Result, cannot};
use crate::judge::prompt::Exhibit;
use crate::labels::file::cell;
use crate::labels::sample::{self, Sampled};
use crate::suite::Pick;
use crate::text::{count, inert, one_line, shell_word};
use crate::transcript::as_text;
use crate::{files, store, table};

pub fn label(context: &Context, args: Label) -> Result<Exit> {
    let suite = context.suite(Pick::Any)?;
    let items = sample::draw(&context.find_run(&args.run)?, &suite, args.count)?;
    if items.is_empty() {
        return Err(Diagnostic::new("that run has no verdicts of the judge to check")
            .help("run cases that have a `rubric` first")
            .into());
    }
    let next = |path: &Path| {
        format!(
            "agent-eval calibrate {}",
            shell_word(&files::name_from(&std::env::current_dir().unwrap_or_default(), path))
        )
    };
    if let Some(path) = args.sheet.as_ref().or(args.out.as_ref().filter(|path| files::extension(path) == "csv")) {
        files::write_new(
            Path::new("."),
            &[(path, sample::sheet(&items, args.annotator.as_deref().unwrap_or_default()))],
        )?;
        output::print(&format!(
            "Wrote {} to {}. Fill in `human` with pass or fail.\nNext: {}\n",
            count(items.len(), "item"),
            path.display(),
            next(path)
        ));
        return Ok(Exit::Pass);
    }
    let path = args.out.unwrap_or_else(|| suite.config.root.join("labels.jsonl"));
    if files::extension(&path) != "jsonl" {
        return Err(Diagnostic::new("labels are saved as JSON Lines")
            .help("end the name in .jsonl, or write a CSV with --sheet")
            .into());
    }
    let annotator = args
        .annotator
        .or_else(|| ["USER", "USERNAME"].iter().find_map(|name| context.environment.get(*name).cloned()))
        .unwrap_or_default();
    let (done, total) = ask_all(&items, &path, &annotator)?;
    output::print(&format!(
        "\n{done} of {total} are labelled, in {}.\nNext: {}\n",
        path.display(),
        if done < total { "agent-eval label".into() } else { next(&path) }
    ));
    Ok(Exit::Pass)
}

/// Returns how many of the items have a label by now, and how many there are.
fn ask_all(items: &[Sampled], path: &Path, annotator: &str) -> Result<(usize, usize)> {
    let mut file = store::append_to(path).map_err(cannot("write", path))?;
    let source = files::read(path, &path.display().to_string())?;
    let rows = table::json_lines(&source)?;
    let done: HashSet<_> = rows
        .iter()
        .filter(|row| cell(row, "annotator") == annotator)
        .map(|row| (cell(row, "id"), cell(row, "criterion")))
        .collect();
    let open: Vec<_> = items.iter().filter(|item| !done.contains(&(&item.id, &item.criterion))).collect();
    if !source.text.is_empty() && !source.text.ends_with('\n') {
        file.write_all(b"\n").map_err(cannot("write", path))?;
    }

    // Each answer given in this sitting: which item, and where the file ended before it.
    let (mut answered, mut at) = (Vec::new(), 0);
    while let Some(item) = open.get(at) {
        present(item, items.len() - open.len() + at + 1, items.len());
        match read_key() {
            key @ ('y' | 'n') => {
                answered.push((at, file.metadata().map_err(cannot("write", path))?.len()));
                let mut line = serde_json::json!(item);
                (line["human"], line["annotator"]) =
                    (if key == 'y' { "pass" } else { "fail" }.into(), annotator.into());
                file.write_all(format!("{line}\n").as_bytes())
                    .and_then(|()| file.sync_data())
                    .map_err(cannot("write", path))?;
                at += 1;
            }
            's' => at += 1,
            'u' => {
                if let Some((earlier, length)) = answered.pop() {
                    file.set_len(length).map_err(cannot("write", path))?;
                    at = earlier;
                }
            }
            _ => break,
        }
    }
    Ok((items.len() - open.len() + answered.len(), items.len()))
}

fn present(item: &Sampled, position: usize, total: usize) {
    if std::io::stdout().is_terminal() {
        let _ = Term::stdout().clear_screen();
    }
    let shown: String = inert(&Exhibit::of(&item.transcript).0).lines().map(|line| format!("│ {line}\n")).collect();
    let expected = item
        .expected
        .as_ref()
        .map(|expected| format!("Expected: {}\n\n", one_line(&as_text(expected), 2000)))
        .unwrap_or_default();
    let (title, question) =
        (format!("{position} of {total}  {}", one_line(&item.case, 200)), one_line(&item.question, 2000));
    output::print(&format!(
        "{}\n\n{shown}\n{expected}{}\n[y] yes, pass  [n] no, fail  [s] skip  [u] undo  [q] quit\n",
        style(title).dim(),
        style(question).bold()
    ));
}

/// One of `y n s u q`. Input that is not a terminal gives one answer on each line.
fn read_key() -> char {
    let term = if std::io::stdout().is_terminal() { Term::stdout() } else { Term::stderr() };
    loop {
        let key = if std::io::stdin().is_terminal() && term.is_term() {
            term.read_key_raw().unwrap_or(Key::Escape)
        } else {
            std::io::stdin()
                .lines()
                .next()
                .and_then(|line| line.ok())
                .map_or(Key::Escape, |line| line.trim().chars().next().map_or(Key::Unknown, Key::Char))
        };
        match key {
            Key::Char('y' | 'Y' | 'p' | 'P') => return 'y',
            Key::Char('n' | 'N' | 'f' | 'F') => return 'n',
            Key::Char(key @ ('s' | 'u' | 'q')) => return key,
            Key::Escape | Key::CtrlC => return 'q',
            _ => {}
        }
    }
}
