//! Reads the settings of an `http` agent.

use super::fit::about;
use super::grammar::endpoint::REPLY_PATHS;
use super::loader::Loader;
use crate::base::diagnostic::Problems;
use crate::domain::spec::Config;
use crate::domain::spec::case::Case;
use crate::domain::spec::endpoint::Endpoint;
use crate::domain::template;
use crate::input::node::Node;
use crate::wire::protocol::Request;

impl Loader<'_> {
    pub(super) fn endpoint(&mut self, agent: &Node) -> Option<Endpoint> {
        let node = agent.get("http")?;
        let url = self.url(node.get("url").unwrap_or(node));
        let mut paths = Vec::new();
        for field in node
            .fields()
            .iter()
            .filter(|field| !["url", "headers", "body"].contains(&field.key.as_str()))
        {
            let group = if field.key.ends_with("_tokens") || field.key == "cost_usd" {
                "usage."
            } else {
                ""
            };
            if REPLY_PATHS.iter().any(|key| key.name == field.key) {
                paths.extend(
                    self.json_path(&field.value)
                        .map(|path| (format!("{group}{}", field.key), path)),
                );
            }
        }
        if !paths.is_empty() && node.get("output").or(node.get("messages")).is_none() {
            return self.refuse(
                node.error("these paths do not say where the answer is"),
                "add `output`, such as `output: $.answer`",
            );
        }
        Some(Endpoint {
            headers: self.headers(node),
            body: node.get("body").map(Node::json),
            url: url?.into(),
            paths,
        })
    }
}

/// Whether the request can be filled in for `case`.
pub(super) fn check_fit(
    case: &Case,
    endpoint: &Endpoint,
    config: &Config,
    problems: &mut Problems,
) {
    let Some(body) = &endpoint.body else { return };
    let messages = case.chat_messages();
    let address = case.has_mocks().then(String::new);
    let workspace = case.workspace.as_ref().map(|_| config.root.as_path());
    let request = Request {
        workspace,
        tools_url: address.clone(),
        mcp_url: address,
        ..Request::new(case, 1, &messages)
    };
    if let Err(why) = template::render_body(body, &request.names()) {
        problems.push(
            about(case, &format!("cannot fill in the agent's `body`: {why}"))
                .help("set it under this case's `vars`"),
        );
    }
}
