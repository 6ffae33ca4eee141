//! The one hash behind pins, case versions, cache keys and shards. Stored files depend on it.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// The first 64 bits of SHA-256.
pub fn number(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes)[..8]
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn of_bytes(bytes: &[u8]) -> String {
    format!("{:016x}", number(bytes))
}

/// The same for any order of keys, so that tidying a file does not count as editing it.
pub fn of(value: &impl Serialize) -> String {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    of_bytes(value.to_string().as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn it_is_sha_256_of_sorted_json() {
        // FIPS 180-4's example for "abc".
        assert_eq!(super::of_bytes(b"abc"), "ba7816bf8f01cfea");
        assert_eq!(
            super::of(&json!({"b": 1, "a": [2]})),
            super::of_bytes(br#"{"a":[2],"b":1}"#)
        );
    }
}
