//! The values in a project's `.env` files. Agents load these themselves, so they must be known to
//! be hidden.

use std::path::Path;

use crate::io::files;

/// Values are taken as written. Loaders differ on `$NAME`, and a password with a `$` in it must
/// still be found.
fn assignments(text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if let Some((name, _)) = line.split_once('=') {
            let value = value_at(text[start + name.len() + 1..].trim_start_matches([' ', '\t']));
            let name = name
                .trim()
                .trim_start_matches("export ")
                .trim_start_matches('#')
                .trim();
            found.push((name.to_owned(), value.trim().replace("\\n", "\n")));
        }
        start += line.len();
    }
    found
}

/// A value in quotes may go on over several lines.
fn value_at(rest: &str) -> &str {
    let line = rest.lines().next().unwrap_or_default();
    let quoted = ['"', '\''].into_iter().find_map(|quote| {
        line.strip_prefix(quote)?
            .rsplit_once(quote)
            .or_else(|| rest.strip_prefix(quote)?.split_once(quote))
    });
    quoted.map_or_else(
        || line.split(" #").next().unwrap_or_default(),
        |(inside, _)| inside,
    )
}

/// From `folders`, and from each folder above them in the same git repository.
pub(crate) fn values<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for folder in folders {
        let to_top = folder
            .ancestors()
            .position(|above| above.join(".git").exists())
            .unwrap_or(1);
        for above in folder.ancestors().take(to_top + 1) {
            for name in [".env", ".env.local", ".env.development", ".env.test"] {
                let source = files::read(&above.join(name), name).ok();
                values.extend(source.iter().flat_map(|source| assignments(&source.text)));
            }
        }
    }
    values
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_read_however_it_is_quoted() {
        for line in [
            "KEY=a$b#1",
            "export KEY = 'a$b#1'",
            "KEY=\"a$b#1\" # the shop's",
            "KEY=a$b#1 # old\r",
        ] {
            assert_eq!(
                super::assignments(line),
                [("KEY".into(), "a$b#1".into())],
                "{line}"
            );
        }
    }

    #[test]
    fn values_are_read_as_loaders_read_them() {
        let text = "export A=one # note\r\nB = \"two\nlines\"\nC='a#b'\nD=\n# E=old\nF=\"a\\nb\"";
        let expected = [
            ("A", "one"),
            ("B", "two\nlines"),
            ("C", "a#b"),
            ("D", ""),
            ("E", "old"),
            ("F", "a\nb"),
        ];
        assert_eq!(
            super::assignments(text),
            expected.map(|(name, value)| (name.to_owned(), value.to_owned()))
        );
    }
}
