//! Models write curly quotes, long dashes and unusual spaces where people type plain ones.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;

/// `text` as it would have been typed on a plain keyboard, with each accent joined to its letter.
pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut folded = String::with_capacity(text.len());
    for letter in ComposingNormalizerBorrowed::new_nfc()
        .normalize(text)
        .chars()
    {
        match letter {
            '\u{2018}'..='\u{201b}' | '\u{2bc}' | '\u{2032}' => folded.push('\''),
            '\u{201c}'..='\u{201f}' | '\u{2033}' => folded.push('"'),
            '\u{2010}'..='\u{2015}' | '\u{2212}' => folded.push('-'),
            '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => {
                folded.push(' ')
            }
            '…' => folded.push_str("..."),
            // These take no room: a soft hyphen, a zero-width space, a word joiner and a byte-order
            // mark.
            '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => {}
            // The full-width forms follow the order of ASCII.
            '\u{ff01}'..='\u{ff5e}' => {
                folded.extend(char::from_u32(u32::from(letter) - 0xff01 + u32::from('!')))
            }
            other => folded.push(other),
        }
    }
    folded.into()
}

/// A search for a mark alone, such as a ban on `—`, is about that very mark.
pub(crate) fn is_about_marks(sought: &str) -> bool {
    !sought.is_ascii() && !sought.contains(char::is_alphanumeric)
}
