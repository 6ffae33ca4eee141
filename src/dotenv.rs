//! The values in a project's `.env` files. Agents load these themselves, so they must be known to be hidden.

use std::path::Path;

use crate::files;

/// Values are taken as written. Loaders differ on `$NAME`, and a password with a `$` in it must still be found.
fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let value = value.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.rsplit_once(quote));
    let value = quoted.map_or_else(|| value.split(" #").next().unwrap_or_default(), |(inside, _)| inside);
    Some((name.trim_start_matches('#').trim().to_owned(), value.trim().to_owned()))
}

/// From `folders`, and from each folder above them in the same git repository.
pub fn values<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for folder in folders {
        let to_top = folder.ancestors().position(|above| above.join(".git").exists()).unwrap_or(1);
        for above in folder.ancestors().take(to_top + 1) {
            for name in [".env", ".env.local", ".env.development", ".env.test"] {
                let source = files::read(&above.join(name), name).ok();
                values.extend(source.iter().flat_map(|source| source.text.lines()).filter_map(assignment));
            }
        }
    }
    values
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_read_however_it_is_quoted() {
        for line in ["KEY=a$b#1", "export KEY = 'a$b#1'", "KEY=\"a$b#1\" # the shop's", "KEY=a$b#1 # old\r"] {
            assert_eq!(super::assignment(line), Some(("KEY".into(), "a$b#1".into())), "{line}");
        }
    }
}
