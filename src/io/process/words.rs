//! Which words of a command name the code that it runs, as against the files that the code is given.

use std::path::Path;

use crate::io::files;

const SHELL_OPERATORS: [&str; 8] = ["|", "||", "&&", ">", ">>", "<", ";", "2>&1"];
const SCRIPT_EXTENSIONS: [&str; 19] = [
    "py", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "sh", "bash", "rb", "pl", "php",
    "lua", "r", "jl", "go", "java",
];
/// After these, a command looks for its files somewhere else.
const CHANGES_FOLDER: [&str; 4] = ["-C", "--chdir", "--cwd", "--directory"];

/// How a program's own options are written.
#[derive(Clone, Copy)]
struct Syntax {
    /// Options after which no file is run: the code is given in place, or is only checked.
    no_script: &'static [&'static str],
    /// Options whose value may be the next word.
    valued: &'static [&'static str],
}

const PYTHON: Syntax = Syntax {
    no_script: &["-c", "-m"],
    valued: &["-W", "-X"],
};
const SHELL: Syntax = Syntax {
    no_script: &["-c", "-s", "-n"],
    valued: &["-o", "-O", "--rcfile"],
};
const NODE: Syntax = Syntax {
    no_script: &[
        "-e", "-p", "-c", "--eval", "--print", "--check", "--test", "--run",
    ],
    valued: &[
        "-r",
        "--require",
        "--import",
        "--loader",
        "--experimental-loader",
        "--preload",
    ],
};
const RUBY_OR_PERL: Syntax = Syntax {
    no_script: &["-e", "-c", "-S", "-C"],
    valued: &["-I", "-r", "-M"],
};
const OTHER: Syntax = Syntax {
    no_script: &["-e", "-r", "-l", "-S", "-m", "-jar"],
    valued: &["-d", "-cp", "-classpath"],
};
const LAUNCHER: Syntax = Syntax {
    no_script: &["-m", "--module", "-c", "-S"],
    valued: &[
        "-p",
        "-w",
        "-u",
        "-n",
        "-s",
        "-k",
        "--with",
        "--with-editable",
        "--with-requirements",
        "--python",
        "--project",
        "--package",
        "--extra",
        "--group",
        "--env-file",
        "--index",
        "--name",
        "--prefix",
    ],
};

enum Role {
    /// Its first argument is a script, whatever that is called.
    Interpreter(Syntax),
    /// Its first argument may be a script, or one of its own commands.
    Toolchain(Syntax),
    /// It runs the command that follows.
    Launcher,
}

fn name_of(program: &str) -> String {
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program);
    let name = name.to_lowercase();
    name.trim_end_matches(".exe")
        .trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
        .to_owned()
}

/// A program's role, and how many words say so.
fn role(words: &[String]) -> Option<(Role, usize)> {
    let verb = words.get(1).map_or("", String::as_str);
    Some(match (name_of(words.first()?).as_str(), verb) {
        ("python" | "pypy" | "py", _) => (Role::Interpreter(PYTHON), 1),
        ("sh" | "bash" | "dash" | "zsh" | "ksh", _) => (Role::Interpreter(SHELL), 1),
        ("ruby" | "perl", _) => (Role::Interpreter(RUBY_OR_PERL), 1),
        ("node" | "nodejs", _) => (Role::Interpreter(NODE), 1),
        ("deno" | "bun" | "go", "run") => (Role::Toolchain(NODE), 2),
        ("deno" | "bun" | "tsx" | "ts-node", _) => (Role::Toolchain(NODE), 1),
        ("php" | "lua" | "rscript" | "julia" | "java", _) => (Role::Toolchain(OTHER), 1),
        ("uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "conda" | "pixi", "run")
        | ("pnpm" | "npm" | "bundle", "exec") => (Role::Launcher, 2),
        ("env" | "npx" | "bunx" | "timeout" | "nice", _) => (Role::Launcher, 1),
        _ => return None,
    })
}

pub(crate) fn has_script_extension(word: &str) -> bool {
    SCRIPT_EXTENSIONS.contains(&files::extension(Path::new(word)).as_str())
}

/// Whether the word names a file by its path, where a bare name is looked for on the PATH.
pub(crate) fn is_path(word: &str) -> bool {
    word.contains(std::path::is_separator)
}

pub(crate) fn needs_shell(words: &[String]) -> bool {
    words
        .iter()
        .any(|word| SHELL_OPERATORS.contains(&word.as_str()))
}

#[derive(PartialEq)]
enum Follows {
    NoScript,
    Value,
    /// An option that is not known, so the next word may be its value.
    Unsure,
    Nothing,
}

fn after_option(option: &str, syntax: Syntax) -> Follows {
    let name = option.split('=').next().unwrap_or(option);
    if syntax.no_script.contains(&name) {
        return Follows::NoScript;
    }
    if syntax.valued.contains(&option) {
        return Follows::Value;
    }
    if option.starts_with("--") {
        let is_whole = option == "--" || name != option;
        return if is_whole {
            Follows::Nothing
        } else {
            Follows::Unsure
        };
    }
    // Letters may be joined, as in `-euo pipefail`, `-lc` and `-Wignore`.
    for (at, letter) in option.char_indices().skip(1) {
        let short = format!("-{letter}");
        if syntax.no_script.contains(&short.as_str()) {
            return Follows::NoScript;
        }
        if syntax.valued.contains(&short.as_str()) {
            let is_last = at + letter.len_utf8() == option.len();
            return if is_last {
                Follows::Value
            } else {
                Follows::Nothing
            };
        }
    }
    Follows::Nothing
}

/// The first word from `start` on that is neither an option nor its value. `is_operand` decides
/// after an option that is not known.
fn first_operand(
    words: &[String],
    start: usize,
    syntax: Syntax,
    is_operand: impl Fn(usize) -> bool,
) -> Option<usize> {
    let mut follows = Follows::Nothing;
    for (at, word) in words.iter().enumerate().skip(start) {
        follows = match follows {
            Follows::NoScript => return None,
            Follows::Value => Follows::Nothing,
            _ if word == "-" => return None,
            _ if word.starts_with(['-', '+']) => after_option(word, syntax),
            Follows::Unsure if !is_operand(at) => Follows::Nothing,
            Follows::Unsure | Follows::Nothing => return Some(at),
        };
    }
    None
}

/// Where the command that a launcher runs begins.
fn launched(words: &[String], start: usize) -> Option<usize> {
    let at = first_operand(words, start, LAUNCHER, |_| true)?;
    if changes_folder(&words[start..at]) {
        return None;
    }
    // A variable for `env`, or the time for `timeout`.
    let is_setting = words[at].contains('=')
        || (words[at].starts_with(|letter: char| letter.is_ascii_digit())
            && !has_script_extension(&words[at]));
    if is_setting {
        launched(words, at + 1)
    } else {
        Some(at)
    }
}

/// The places of the files that a command runs, after its first word: an interpreter's script, and
/// a program that a launcher is given by its path.
pub(crate) fn scripts(words: &[String]) -> Vec<usize> {
    let is_script = |at: usize| has_script_extension(&words[at]);
    match role(words) {
        None => Vec::new(),
        Some((Role::Interpreter(syntax), start)) => first_operand(words, start, syntax, is_script)
            .into_iter()
            .collect(),
        Some((Role::Toolchain(syntax), start)) => first_operand(words, start, syntax, is_script)
            .filter(|&at| is_script(at) && !changes_folder(&words[..at]))
            .into_iter()
            .collect(),
        Some((Role::Launcher, start)) => {
            let Some(at) = launched(words, start) else {
                return Vec::new();
            };
            let is_file = is_script(at) || words[at].starts_with('.');
            let inner = scripts(&words[at..]).into_iter().map(|place| at + place);
            is_file.then_some(at).into_iter().chain(inner).collect()
        }
    }
}

fn changes_folder(options: &[String]) -> bool {
    options
        .iter()
        .any(|word| CHANGES_FOLDER.contains(&word.split('=').next().unwrap_or(word)))
}

/// The module of `python -m MODULE`.
pub(crate) fn python_module(words: &[String]) -> Option<&str> {
    let at = words.iter().position(|word| word == "-m")?;
    let is_pythons = name_of(&words[0]) == "python" && scripts(words).is_empty();
    words.get(at + 1).map(String::as_str).filter(|_| is_pythons)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_that_a_command_runs_is_told_from_its_other_words() {
        let table = [
            ("python3 tests/test_calc.py out.py", "tests/test_calc.py"),
            (".venv/bin/python3.12 -u -X dev -Wignore check", "check"),
            ("python -m pytest tests/a.py", ""),
            ("python -uc 'import a' a.py", ""),
            ("python - a.py", ""),
            ("bash -euo pipefail x.sh y.sh", "x.sh"),
            ("sh -ec 'python x.py'", ""),
            ("sh -n out.sh", ""),
            ("node --import ./a.mjs --no-warnings x.ts", "x.ts"),
            ("node --env-file .env x.js", "x.js"),
            ("node --test a.test.js", ""),
            ("node --check out.js", ""),
            ("perl -Ilib -w x.pl", "x.pl"),
            ("deno run --allow-read x.ts", "x.ts"),
            ("bun run start", ""),
            ("bun test a.ts", ""),
            ("bun --cwd web x.ts", ""),
            ("java -jar a.jar B.java", ""),
            ("uv run x.py out.txt", "x.py"),
            ("uv run --with rich --frozen python -u x.py", "x.py"),
            ("uv run --directory app x.py", ""),
            ("uv run --no-sync pytest tests/a.py", ""),
            ("uv run pytest tests/a.py", ""),
            ("uv run python", ""),
            ("npx -y tsx x.ts", "x.ts"),
            ("npx @scope/tool x.ts", ""),
            ("env A=b.py timeout 5s ./check", "./check"),
            ("env .venv/bin/python x.py", ".venv/bin/python x.py"),
            ("grep -q Install README.md", ""),
            ("./check.sh out.py", ""),
        ];
        for (command, expected) in table {
            let words = shlex::split(command).unwrap();
            let found: Vec<_> = scripts(&words).iter().map(|&at| &*words[at]).collect();
            assert_eq!(found.join(" "), expected, "{command}");
        }
    }

    #[test]
    fn a_script_is_always_one_of_the_arguments_and_never_an_option() {
        let pool: Vec<_> =
            "python uv run env node sh bun npx - -- -c -é -o --x --x=y A=1 5 x.py ./y"
                .split(' ')
                .chain([""])
                .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let words: Vec<_> = (0..random.usize(1..7))
                .map(|_| pool[random.usize(..pool.len())].to_owned())
                .collect();
            for at in scripts(&words) {
                assert!(at > 0 && !words[at].starts_with('-'), "{words:?}");
            }
        }
    }
}
