//! promptfoo's prompts. Each is filled in here, so a case's input is plain data.

use std::path::Path;

use serde_json::Value;

use super::source::{Folder, each, file_of, is_code, render, render_each};
use crate::base::json::{items, word};
use crate::input::table::{self, Header};
use crate::io::files;

pub(crate) struct Prompt {
    pub label: String,
    /// Text, or chat messages, or why there is neither.
    template: Result<Value, String>,
}

const FILES: [&str; 8] = ["txt", "md", "j2", "json", "jsonl", "yaml", "yml", "csv"];

/// A prompt as the config lists it: its text or file, and its label if it has one.
struct Listed<'a> {
    source: &'a str,
    label: &'a str,
}

fn listed(prompts: &Value) -> Vec<Listed<'_>> {
    match prompts {
        Value::Null => vec![Listed {
            source: "{{prompt}}",
            label: "",
        }],
        Value::Object(labels) if !labels.contains_key("raw") && !labels.contains_key("id") => {
            labels
                .iter()
                .map(|(source, label)| Listed {
                    source,
                    label: label.as_str().unwrap_or_default(),
                })
                .collect()
        }
        _ => each(prompts)
            .iter()
            .map(|prompt| Listed {
                source: prompt
                    .as_str()
                    .unwrap_or_else(|| word(prompt, &["raw", "id"])),
                label: word(prompt, &["label"]),
            })
            .collect(),
    }
}

pub(crate) fn read(prompts: &Value, folder: &Folder) -> Vec<Prompt> {
    let mut all = Vec::new();
    for Listed { source, label } in listed(prompts) {
        for template in templates(source, folder) {
            let label = if label.is_empty() {
                format!("prompt-{}", all.len() + 1)
            } else {
                label.into()
            };
            all.push(Prompt { label, template });
        }
    }
    all
}

fn templates(source: &str, folder: &Folder) -> Vec<Result<Value, String>> {
    let name = file_of(source);
    let looks_like_file = !name.contains(char::is_whitespace)
        && !name.contains("{{")
        && (is_code(name) || FILES.contains(&files::extension(Path::new(name)).as_str()));
    if !source.starts_with("file://") && !looks_like_file {
        return vec![Ok(source.into())];
    }
    match folder.read_matching(name, |name| of_file(name, folder)) {
        Ok(all) => all.into_iter().flatten().map(Ok).collect(),
        Err(why) => vec![Err(why)],
    }
}

fn of_file(name: &str, folder: &Folder) -> Result<Vec<Value>, String> {
    Ok(match files::extension(Path::new(name)).as_str() {
        _ if is_code(name) => {
            return Err(format!("its prompt comes from {name}, which is code"));
        }
        "yaml" | "yml" => vec![folder.data(name)?],
        "jsonl" => folder
            .text(name)?
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(Value::from)
            .collect(),
        "csv" => {
            let header = Header {
                is_header: &|names| names.contains(&"prompt".into()),
                wanted: "a `prompt` column",
            };
            let rows = table::read(&folder.path(name), name, &header)
                .map_err(|problems| format!("{name}: {problems}"))?;
            rows.iter()
                .filter_map(|row| row.string_at("prompt"))
                .map(Value::from)
                .collect()
        }
        "txt" => {
            let text = folder.text(name)?;
            let lines: Vec<_> = text.lines().collect();
            lines
                .split(|line| line.trim() == "---")
                .map(|part| part.join("\n").trim().into())
                .filter(|part| part != "")
                .collect()
        }
        _ => vec![folder.text(name)?.into()],
    })
}

fn is_chat(value: &Value) -> bool {
    let messages = items(value);
    !messages.is_empty() && messages.iter().all(|message| message["role"].is_string())
}

impl Prompt {
    /// Text, or a list of chat messages.
    pub(crate) fn render(&self, test: &Value) -> Result<Value, String> {
        let vars = &test["vars"];
        let options = &test["options"];
        let text = match self.template.clone()? {
            Value::String(text) => format!(
                "{}{text}{}",
                word(options, &["prefix"]),
                word(options, &["suffix"])
            ),
            structured => structured.to_string(),
        };
        let rendered = match serde_json::from_str::<Value>(&text)
            .ok()
            .filter(|parsed| parsed.is_array() || parsed.is_object())
        {
            Some(parsed) => render_each(&parsed, vars)?.to_string(),
            None => render(&text, vars)?,
        };
        Ok(serde_json::from_str(&rendered)
            .ok()
            .filter(is_chat)
            .unwrap_or(rendered.into()))
    }
}
