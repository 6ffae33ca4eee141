//! Other tools' logs, to transcripts.

pub mod claude_code;
pub(crate) mod codex;
pub(crate) mod otel;
pub(crate) mod record;
pub(crate) mod span;

use serde_json::Value;

/// The JSON objects among lines of output. These tools print notices between their events.
pub(crate) fn json_lines(output: &[u8]) -> Vec<Value> {
    output
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .filter(Value::is_object)
        .collect()
}
