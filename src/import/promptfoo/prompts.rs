//! promptfoo's prompts. Each is filled in here, so a case's input is plain data.

use std::path::Path;

use serde_json::Value;

use super::source::{Folder, each, is_code, reference, render, render_each};
use crate::base::json::{items, word};
use crate::input::table::{self, Header};
use crate::io::files;

pub(crate) struct Prompt {
    pub label: String,
    /// Text, or chat messages, or why there is neither.
    template: Result<Value, String>,
}

const FILES: [&str; 8] = ["txt", "md", "j2", "json", "jsonl", "yaml", "yml", "csv"];

pub(crate) fn read(prompts: &Value, folder: &Folder) -> Vec<Prompt> {
    let listed: Vec<(&str, &str)> = match prompts {
        Value::Null => vec![("{{prompt}}", "")],
        Value::Object(labels) if !labels.contains_key("raw") && !labels.contains_key("id") => {
            labels
                .iter()
                .map(|(source, label)| (source.as_str(), label.as_str().unwrap_or_default()))
                .collect()
        }
        _ => each(prompts)
            .iter()
            .map(|prompt| {
                (
                    prompt
                        .as_str()
                        .unwrap_or_else(|| word(prompt, &["raw", "id"])),
                    word(prompt, &["label"]),
                )
            })
            .collect(),
    };
    let templates = listed.into_iter().flat_map(|(source, label)| {
        templates(source, folder)
            .into_iter()
            .map(move |template| (label, template))
    });
    let prompt = |((label, template), nth): ((&str, _), usize)| Prompt {
        label: if label.is_empty() {
            format!("prompt-{nth}")
        } else {
            label.into()
        },
        template,
    };
    templates.zip(1..).map(prompt).collect()
}

fn templates(source: &str, folder: &Folder) -> Vec<Result<Value, String>> {
    let (name, _) = reference(source);
    let looks_like_file = !name.contains(char::is_whitespace)
        && !name.contains("{{")
        && (is_code(name) || FILES.contains(&files::extension(Path::new(name)).as_str()));
    if !source.starts_with("file://") && !looks_like_file {
        return vec![Ok(source.into())];
    }
    let of_file = |name: &String| -> Result<Vec<Value>, String> {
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
    };
    let all = folder
        .matching(name)
        .and_then(|names| names.iter().map(of_file).collect::<Result<Vec<_>, _>>());
    all.map_or_else(
        |why| vec![Err(why)],
        |all| all.concat().into_iter().map(Ok).collect(),
    )
}

impl Prompt {
    /// Text, or a list of chat messages.
    pub(crate) fn render(&self, test: &Value) -> Result<Value, String> {
        let vars = &test["vars"];
        let options = &test["options"];
        let is_chat = |value: &Value| {
            !items(value).is_empty()
                && items(value)
                    .iter()
                    .all(|message| message["role"].is_string())
        };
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
