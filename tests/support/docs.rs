//! The fenced examples of the README and the manual.

use super::repository;

pub struct Block {
    pub language: String,
    pub text: String,
}

impl Block {
    /// The suite file that it shows, which its first line names.
    pub fn file(&self) -> Option<&str> {
        match self.language.as_str() {
            "csv" => Some("cases/sheet.csv"),
            "yaml" | "python" => Some(
                self.text
                    .lines()
                    .next()?
                    .strip_prefix("# ")
                    .expect("a file's name"),
            ),
            _ => None,
        }
    }
}

pub fn pages() -> Vec<String> {
    let entries = std::fs::read_dir(repository("docs")).unwrap();
    let names = entries.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    names
        .filter(|name| name.ends_with(".md"))
        .chain(["README.md".into()])
        .collect()
}

pub fn page(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

pub fn blocks(name: &str) -> Vec<Block> {
    let block = |fenced: &str| {
        let (language, text) = fenced.split_once('\n').unwrap();
        Block {
            language: language.into(),
            text: text.into(),
        }
    };
    page(name)
        .split("```")
        .skip(1)
        .step_by(2)
        .map(block)
        .collect()
}
