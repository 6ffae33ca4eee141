//! Reads `observe`: whose APIs an agent calls, and where those calls would have gone.

use super::grammar::Observed;
use super::loader::Loader;
use crate::domain::spec::agent::Upstream;
use crate::input::node::Node;

/// With the provider's own address.
fn usual(provider: Observed) -> Upstream {
    let (url, variables, version): (_, &[_], _) = match provider {
        // LangChain and LiteLLM have variables of their own, and read those first.
        Observed::OpenAi => (
            "https://api.openai.com/v1",
            &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
            None,
        ),
        Observed::Anthropic => (
            "https://api.anthropic.com",
            &[
                "ANTHROPIC_BASE_URL",
                "ANTHROPIC_API_URL",
                "ANTHROPIC_API_BASE",
            ],
            Some("v1"),
        ),
        Observed::Gemini => (
            "https://generativelanguage.googleapis.com",
            &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
            Some("v1beta"),
        ),
    };
    Upstream {
        provider: provider.name(),
        url: url.into(),
        is_assumed: true,
        variables,
        version,
    }
}

impl Loader<'_> {
    /// Each entry of `observe` is a provider's name, or a map of names to addresses.
    pub(super) fn upstreams(&mut self, agent: &Node) -> Vec<Upstream> {
        let mut upstreams = Vec::new();
        for entry in agent.list_at("observe") {
            if let Some(provider) = entry.text().and_then(Observed::named) {
                upstreams.push(self.as_the_agent_would(usual(provider), agent));
            }
            for field in entry.fields() {
                if let Some(provider) = Observed::named(&field.key)
                    && let Some(url) = self.url(&field.value)
                {
                    upstreams.push(Upstream {
                        url: url.into(),
                        is_assumed: false,
                        ..usual(provider)
                    });
                }
            }
        }
        // Of two entries for one provider, the first counts.
        upstreams.sort_by_key(|upstream| upstream.is_assumed);
        upstreams
    }

    /// The providers that `observe` does not name. A sub-agent may use any of them.
    pub(super) fn other_upstreams(&self, agent: &Node, named: &[Upstream]) -> Vec<Upstream> {
        Observed::NAMES
            .into_iter()
            .filter(|&name| named.iter().all(|upstream| upstream.provider != name))
            .filter_map(Observed::named)
            .map(|provider| self.as_the_agent_would(usual(provider), agent))
            .filter(|upstream| reqwest::Url::parse(&upstream.url).is_ok())
            .collect()
    }

    /// Goes where the agent's own client would have gone.
    fn as_the_agent_would(&self, usual: Upstream, agent: &Node) -> Upstream {
        let names = || usual.variables.iter();
        let of_agent = names().filter_map(|name| agent.get("env")?.text_at(name));
        let of_machine = names().filter_map(|name| Some(self.environment.get(*name)?.as_str()));
        match of_agent
            .chain(of_machine)
            .find(|url| !url.trim().is_empty())
        {
            Some(url) => Upstream {
                url: url.trim().into(),
                is_assumed: false,
                ..usual
            },
            None => usual,
        }
    }
}
