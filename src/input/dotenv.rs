//! A project's `.env` files.

use std::path::Path;

use crate::io::files;

/// Files that an agent may load over `.env`, or in its place.
pub(crate) const VARIANTS: [&str; 3] = [".env.local", ".env.development", ".env.test"];

#[derive(Debug, PartialEq)]
pub(crate) struct Assignment {
    pub name: String,
    /// With any `$NAME` as it was written.
    pub value: String,
    /// It is commented out, and may still be somebody's key.
    pub is_off: bool,
}

fn assignments(text: &str) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let line = rest.split_inclusive('\n').next().unwrap_or(rest);
        let Some((left, _)) = line.split_once('=') else {
            rest = &rest[line.len()..];
            continue;
        };
        let is_off = left.trim_start().starts_with('#');
        let name = left
            .trim()
            .trim_start_matches('#')
            .trim_start()
            .trim_start_matches("export ")
            .trim();
        // A comment ends with its line, whatever quote it opens.
        let room = if is_off { line } else { rest };
        let (value, length) = value_at(&room[left.len() + 1..]);
        found.push(Assignment {
            name: name.to_owned(),
            value,
            is_off,
        });
        let after = &rest[left.len() + 1 + length..];
        rest = after.split_once('\n').map_or("", |(_, next)| next);
    }
    found
}

/// The value at the start of `rest`, and how many bytes it took. One in quotes may go on over
/// several lines.
fn value_at(rest: &str) -> (String, usize) {
    let start = rest.trim_start_matches([' ', '\t']);
    if let Some((value, length)) = quoted(start) {
        return (value, rest.len() - start.len() + length);
    }
    let line = rest.lines().next().unwrap_or_default();
    let end = [" #", "\t#"]
        .iter()
        .filter_map(|comment| line.find(comment))
        .min();
    (
        line[..end.unwrap_or(line.len())].trim().to_owned(),
        line.len(),
    )
}

fn quoted(text: &str) -> Option<(String, usize)> {
    let quote = text.chars().next().filter(|first| "\"'".contains(*first))?;
    let mut value = String::new();
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => match letters.next()?.1 {
                'n' if quote == '"' => value.push('\n'),
                escaped if escaped == quote || escaped == '\\' => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            '\r' => {}
            _ if letter == quote => {
                let after = text[at + 1..].lines().next().unwrap_or_default().trim();
                // People leave the quotes inside a JSON value as they are.
                if after.is_empty() || after.starts_with('#') {
                    return Some((value, at + 1));
                }
                value.push(letter);
            }
            _ => value.push(letter),
        }
    }
    None
}

/// Nothing for a file that is not there.
pub(crate) fn read(path: &Path) -> Vec<Assignment> {
    files::read(path, ".env").map_or_else(|_| Vec::new(), |source| assignments(&source.text))
}

/// The top of the git repository that `folder` is in.
pub(crate) fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// Every value that an agent might load: from `folders`, and from each folder above them in the
/// same git repository.
pub(crate) fn values<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Vec<Assignment> {
    let mut values = Vec::new();
    for folder in folders {
        let last = top_of(folder).or(folder.parent()).unwrap_or(folder);
        for above in folder
            .ancestors()
            .take_while(|above| above.starts_with(last))
        {
            for name in [".env"].iter().chain(&VARIANTS) {
                values.extend(read(&above.join(name)));
            }
        }
    }
    values
}

#[cfg(test)]
mod tests {
    fn pairs(text: &str) -> Vec<String> {
        let all = super::assignments(text).into_iter();
        all.map(|own| {
            format!(
                "{}{}={}",
                if own.is_off { "#" } else { "" },
                own.name,
                own.value
            )
        })
        .collect()
    }

    #[test]
    fn a_value_is_read_however_it_is_quoted() {
        for line in [
            "KEY=a$b#1",
            "export KEY = 'a$b#1'",
            "KEY=\"a$b#1\" # the \"shop's\"",
            "KEY=a$b#1 # old\r",
        ] {
            assert_eq!(pairs(line), ["KEY=a$b#1"], "{line}");
        }
    }

    #[test]
    fn values_are_read_as_loaders_read_them() {
        let text = "export A=one # note\r\nB = \"two\r\nX=lines\"\nC='a#b'\nD=\n# E=\"old\nF=\"a\\nb\\\"\"\nG=C:\\new\nH=\"{\"a\": 1}\"\nI= # none";
        let expected = [
            "A=one",
            "B=two\nX=lines",
            "C=a#b",
            "D=",
            "#E=\"old",
            "F=a\nb\"",
            "G=C:\\new",
            "H={\"a\": 1}",
            "I=",
        ];
        assert_eq!(pairs(text), expected);
    }
}
