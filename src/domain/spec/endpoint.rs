//! An agent behind an HTTP endpoint.

use serde_json::Value;
use serde_json_path::JsonPath;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Value>,
    /// Where each field of our reply is, such as `usage.cost_usd`, for an endpoint with a reply of
    /// its own.
    pub paths: Vec<(String, JsonPath)>,
}

impl Endpoint {
    /// Whether its replies can hold `field`: `tool_calls` or `usage`.
    pub(super) fn can_report(&self, field: &str) -> bool {
        self.paths.is_empty() || self.maps(field)
    }

    fn maps(&self, field: &str) -> bool {
        self.paths
            .iter()
            .any(|(key, _)| key.starts_with(field) || (key == "messages" && field == "tool_calls"))
    }
}
