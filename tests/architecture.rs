//! The shape of `src`, as `docs/architecture.md` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn found(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}

/// In the order of `lib.rs`.
fn folders() -> Vec<String> {
    found(
        r"(?m)^mod (\w+);",
        &std::fs::read_to_string(root().join("src/lib.rs")).unwrap(),
    )
}

fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(root().join("src").join(folder))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let rust = paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    rust.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn a_folder_imports_only_from_those_above_it() {
    let folders = folders();
    assert!(folders.len() > 10);
    for (at, folder) in folders.iter().enumerate() {
        for (path, text) in sources(folder) {
            for imported in found(r"crate::(\w+|\{[^}]*)", &text) {
                for name in imported.trim_start_matches('{').split(',').map(str::trim) {
                    assert!(
                        folders[..=at].iter().any(|above| above == name),
                        "{} imports {name}",
                        path.display()
                    );
                }
            }
        }
    }
}

/// These folders only gather modules, each of which stands on its own.
#[test]
fn the_modules_of_a_gathering_folder_import_in_no_circle() {
    for folder in ["base", "domain", "results", "io", "input"] {
        let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
        for (path, text) in sources(folder) {
            let inside = path.strip_prefix(root().join("src").join(folder)).unwrap();
            let module = inside
                .iter()
                .next()
                .unwrap()
                .to_str()
                .unwrap()
                .trim_end_matches(".rs");
            let others = found(&format!(r"crate::{folder}::(\w+)"), &text)
                .into_iter()
                .filter(|other| other != module);
            imports.entry(module.to_owned()).or_default().extend(others);
        }
        // What is left after taking away the modules that need none of the rest is a circle.
        while let Some(free) = imports
            .iter()
            .find(|(_, needs)| needs.iter().all(|need| !imports.contains_key(need)))
        {
            imports.remove(&free.0.clone());
        }
        assert!(imports.is_empty(), "{folder}: {imports:?}");
    }
}

#[test]
fn the_folders_above_io_use_no_file_socket_clock_or_environment() {
    let outside = r"(std::(?:fs|net|env|process)\b|tokio::|reqwest::|(?:Instant|SystemTime)::now)";
    for folder in folders().iter().take_while(|folder| *folder != "io") {
        for (path, text) in sources(folder) {
            assert_eq!(found(outside, &text), [""; 0], "{}", path.display());
        }
    }
}

#[test]
fn only_cli_knows_clap_and_standard_output() {
    for folder in folders().iter().filter(|folder| *folder != "cli") {
        for (path, text) in sources(folder) {
            assert_eq!(
                found(r"(clap::|println!|io::stdout)", &text),
                [""; 0],
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn the_tour_names_every_folder_in_order() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    assert_eq!(found(r"(?m)^\| `(\w+)/` \|", &page), folders());
}
