//! Secrets that can be known by their shape alone.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::{Captures, Regex};

use super::MARK;

/// What may stand between the lines of a private key: in a diff, in a quotation or in JSON.
macro_rules! between_lines {
    () => {
        r"(?:[\s+>|-]|\\+[nr])+"
    };
}

/// The words of the header alone are no key, so a body must follow them.
const PRIVATE_KEY: &str = concat!(
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:",
    r"(?:(?:\r?\n|\\+n)[ \t]*(?:[A-Za-z0-9+/=-]*|[A-Za-z-]+: [^\n\\]*))+-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|(?:",
    between_lines!(),
    r"(?:[A-Za-z0-9+/=]{20,}|(?:Proc-Type|DEK-Info): [^\s\\]*))+(?:(?:",
    between_lines!(),
    r"[A-Za-z0-9+/=]+)?(?:[\s+>|-]|\\+[nr])*?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)?)",
);

/// Each shape has signs, one of which a text must hold before its pattern is worth compiling. In a
/// pattern, `WORD` stands for the start of a word, so that "task-management-and-planning" is no
/// `sk-` key. What the groups `before` and `after` match is kept.
const SHAPES: [(&[&str], &str); 22] = [
    (&["sk-"], "WORDsk-[A-Za-z0-9_-]{20,}"),
    (
        &["k_live_", "k_test_"],
        "WORD[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    ),
    (&["AKIA", "ASIA"], "WORDA[KS]IA[A-Z0-9]{16}"),
    (&["AIza"], "WORDAIza[A-Za-z0-9_-]{35}"),
    (&["ghp_", "gho_", "ghs_"], "WORDgh[pos]_[A-Za-z0-9]{30,}"),
    (&["github_pat_"], "WORDgithub_pat_[A-Za-z0-9_]{30,}"),
    (&["glpat-"], "WORDglpat-[A-Za-z0-9_-]{20,}"),
    (&["xox"], "WORDxox[abeprs]-[A-Za-z0-9-]{10,}"),
    (&["hf_"], "WORDhf_[A-Za-z0-9]{30,}"),
    (
        &["eyJ"],
        r"WORDeyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    ),
    (&["Bearer "], "WORDBearer [A-Za-z0-9._~+/=-]{16,}"),
    (
        &["Basic "],
        r#"(?<before>(?i-u:authorization)[\\"':=, b]+Basic )[A-Za-z0-9+/]{8,}=*"#,
    ),
    (&["-----BEGIN "], PRIVATE_KEY),
    (
        &["://"],
        r#"(?<before>://)[^/:@\x00-\x20"]{0,100}:[^/\x00-\x20"]{3,200}(?<after>@)"#,
    ),
    (
        &["hooks.slack.com/", "/api/webhooks/"],
        r"(?<before>hooks\.slack\.com/[a-z]+/|/api/webhooks/)[A-Za-z0-9/_-]{16,}",
    ),
    // In a connection string or an address's query. In source code, `password=` is followed by a
    // variable's name.
    (
        &[
            "assword=", "ASSWORD=", "wd=", "WD=", "ey=", "EY=", "token=", "secret=",
        ],
        r#"(?<before>(?:; ?|[?&])(?i-u:password|passwd|pwd|accountkey|sharedaccesskey|api[_-]?key|access_token|client_secret)=)(?:\{[^}]+\}|[^;&\s"'\\]+)"#,
    ),
    // A line of a `.env` file or of the environment, or of a config file, as in a diff.
    (
        &["KEY=", "TOKEN=", "SECRET=", "PASSWORD="],
        r#"(?m-u:(?<before>^[+ -]?(?:export )?[A-Z0-9_]*(?:API_?KEY|SECRET_KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)=["']?)[A-Za-z0-9_+/=!@#%^&*~.-]{8,}(?<after>["']?\r?$))"#,
    ),
    (
        &["password: "],
        r"(?m-u:(?<before>^[+ -]*[a-z_]*password: )[!-~]*[0-9][!-~]*(?<after>\r?$))",
    ),
    (&["--password="], r#"(?<before>--password=)[^\s"'\\$<]+"#),
    (
        &["curl "],
        r#"(?<before>curl [^\n|;]{0,200}?(?:-u|--user) ["']?[A-Za-z0-9_.@-]+:)[^\s"'\\$<]+"#,
    ),
    (
        &[" password="],
        r#"(?<before>(?:host|dbname|user|port)=[^\s,()]+ password=)(?:'[^']+'|[^\s"'\\]+)"#,
    ),
    (
        &["assword\"", "assword'", "assword\\"],
        r#"(?<before>[Pp]assword\\*["']: ?\\*["'])[^"'\\\s]+(?<after>\\*["'])"#,
    ),
];

// `signalled` keeps one bit for each shape.
const _: () = assert!(SHAPES.len() <= u32::BITS as usize);

struct Signs {
    finder: AhoCorasick,
    /// The shape that each sign belongs to.
    shapes: Vec<usize>,
}

static SIGNS: LazyLock<Signs> = LazyLock::new(|| {
    let all = SHAPES
        .iter()
        .enumerate()
        .flat_map(|(shape, (signs, _))| signs.iter().map(move |sign| (*sign, shape)));
    let (signs, shapes): (Vec<_>, Vec<_>) = all.unzip();
    Signs {
        finder: AhoCorasick::new(signs).expect("a few short literals"),
        shapes,
    }
});

static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

fn pattern(shape: usize) -> &'static Regex {
    PATTERNS[shape].get_or_init(|| compile(shape))
}

fn compile(shape: usize) -> Regex {
    let (_, source) = SHAPES[shape];
    let compiled = match source.strip_prefix("WORD") {
        Some(rest) => Regex::new(&format!(r"(?:(?-u:\b)|\\[nt]){rest}")),
        None => Regex::new(source),
    };
    compiled.expect("the patterns are fixed")
}

fn signalled(text: &str) -> impl Iterator<Item = &'static Regex> + use<> {
    let found = SIGNS
        .finder
        .find_overlapping_iter(text)
        .fold(0u32, |found, sign| {
            found | 1 << SIGNS.shapes[sign.pattern()]
        });
    (0..SHAPES.len())
        .filter(move |shape| found & 1 << shape != 0)
        .map(pattern)
}

fn kept<'a>(found: &Captures<'a>, group: &str) -> &'a str {
    found.name(group).map_or("", |kept| kept.as_str())
}

pub(crate) fn hide(text: &mut Cow<'_, str>) {
    for pattern in signalled(text) {
        let hidden = pattern.replace_all(text, |found: &Captures| {
            [kept(found, "before"), MARK, kept(found, "after")].concat()
        });
        if hidden != *text {
            *text = hidden.into_owned().into();
        }
    }
}

/// The passwords inside an address or a connection string, which a program may also print alone.
pub(crate) fn passwords_in(text: &str) -> Vec<&str> {
    let found = signalled(text)
        .flat_map(|pattern| pattern.captures_iter(text))
        .filter(|found| found.name("before").is_some());
    found.map(|found| password(text, &found)).collect()
}

fn password<'a>(text: &'a str, found: &Captures) -> &'a str {
    let before = kept(found, "before");
    let after = kept(found, "after");
    let whole = found.get_match();
    let secret = &text[whole.start() + before.len()..whole.end() - after.len()];
    match secret.split_once(':') {
        Some((_user, password)) if before == "://" => password,
        _ => secret,
    }
}

pub(crate) fn holds_private_key(text: &str) -> bool {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(PRIVATE_KEY).expect("the pattern is fixed"));
    text.contains("PRIVATE KEY") && KEY.is_match(text)
}
