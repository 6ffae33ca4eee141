//! Closed lists in the grammar. Each is written once and gives an enum too, so that the compiler
//! finds the code that a new entry needs.

/// Keys of which a map holds one.
macro_rules! keys {
    ($(#[$about:meta])* enum $kind:ident in $keys:ident; $($variant:ident => $key:expr,)*) => {
        $(#[$about])*
        #[derive(Clone, Copy, PartialEq)]
        pub(crate) enum $kind { $($variant),* }

        pub(crate) static $keys: [Key; [$($kind::$variant),*].len()] = [$($key),*];

        impl $kind {
            pub(crate) fn named(name: &str) -> Option<Self> {
                let mut all = [$(Self::$variant),*].into_iter().zip(&$keys);
                all.find(|(_, key)| key.name == name).map(|(kind, _)| kind)
            }
        }
    };
}

/// Words of which a value is one.
macro_rules! words {
    ($kind:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        #[derive(Clone, Copy, PartialEq)]
        pub(crate) enum $kind { $($variant),* }

        impl $kind {
            pub(crate) const NAMES: [&str; [$($word),*].len()] = [$($word),*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }

            /// In any letter case.
            pub(crate) fn named(word: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|own| own.name().eq_ignore_ascii_case(word.trim()))
            }
        }
    };
}

pub(super) use {keys, words};
