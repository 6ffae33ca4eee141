//! One known secret, in every spelling that a program may give it.

use std::borrow::Cow;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::Regex;

use super::MARK;

#[derive(Clone, Debug)]
pub(crate) struct Secret {
    pub plain: String,
    /// Its longest stretch that no escaping changes, which a text must hold before a pattern is
    /// worth compiling.
    anchor: String,
    /// It reads differently in base64 at each of three offsets, as after `user:` in Basic auth.
    in_base64: Vec<String>,
    spellings: OnceLock<Option<Regex>>,
}

fn is_never_escaped(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_' | '.')
}

/// A pattern for `letter` as it is, percent-encoded, or escaped for JSON, a string literal or HTML.
fn spellings_of(letter: char) -> String {
    let plain = regex::escape(&letter.to_string());
    if is_never_escaped(letter) {
        return plain;
    }
    let percent: String = letter
        .to_string()
        .bytes()
        .map(|byte| format!("%(?:25)?{byte:02x}"))
        .collect();
    let unicode: String = letter
        .encode_utf16(&mut [0; 2])
        .iter()
        .map(|unit| format!(r"\\+u{unit:04x}"))
        .collect();
    let own = match letter {
        ' ' => r"|\+",
        '\n' => r"|\\+n",
        '\r' => r"|\\+r",
        '\t' => r"|\\+t",
        '&' | '<' | '>' | '"' | '\'' => "|&#?[0-9a-z]{2,4};",
        _ => "",
    };
    format!(r"(?:\\*{plain}|(?i-u:{percent}|{unicode}){own})")
}

fn in_base64(secret: &str, offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
    // The characters at each end also depend on the bytes beside the secret.
    encoded[(8 * offset).div_ceil(6)..8 * (offset + secret.len()) / 6].to_owned()
}

impl Secret {
    pub(crate) fn new(plain: &str) -> Self {
        let anchor = plain
            .split(|letter| !is_never_escaped(letter))
            .max_by_key(|part| part.len())
            .unwrap_or_default();
        Self {
            plain: plain.to_owned(),
            anchor: anchor.to_owned(),
            in_base64: (0..3).map(|offset| in_base64(plain, offset)).collect(),
            spellings: OnceLock::new(),
        }
    }

    fn spellings(&self) -> Option<&Regex> {
        self.spellings.get_or_init(|| self.compile()).as_ref()
    }

    fn compile(&self) -> Option<Regex> {
        let mut pattern: String = self.plain.chars().map(spellings_of).collect();
        for core in &self.in_base64 {
            let core = regex::escape(core);
            pattern += &format!("|[A-Za-z0-9+/]{{0,2}}{core}[A-Za-z0-9+/]?=*");
        }
        Regex::new(&pattern).ok()
    }

    pub(crate) fn hide(&self, text: &mut Cow<'_, str>) {
        if text.len() < self.plain.len() {
            return;
        }
        if text.contains(&self.plain) {
            *text = text.replace(&self.plain, MARK).into();
        }
        let may_be_there =
            text.contains(&self.anchor) || self.in_base64.iter().any(|core| text.contains(core));
        if may_be_there
            && let Some(Cow::Owned(hidden)) = self
                .spellings()
                .map(|spellings| spellings.replace_all(text, MARK))
        {
            *text = hidden.into();
        }
    }
}
