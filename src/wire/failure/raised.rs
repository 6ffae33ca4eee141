//! An exception that ended an agent: as a shim describes it, or as the agent's last words on stderr
//! do.

use serde::Deserialize;
use serde_json::Value;

use super::{Failure, FailureKind, error_in, words};

/// One exception in a chain of causes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Raised {
    /// Its class and those that it inherits from, each after its module where the language has
    /// those.
    pub classes: Vec<String>,
    pub message: String,
    pub status: Option<u16>,
    /// The provider's reply, where the exception keeps it.
    pub body: Value,
    /// The classes of the first exception of those that led to it, handled ones included.
    pub origin: Vec<String>,
}

/// Python packages whose exceptions are about a model's provider.
const SDK_MODULES: [&str; 10] = [
    "openai.",
    "anthropic.",
    "litellm.",
    "google.genai.",
    "google.api_core.",
    "groq.",
    "mistralai.",
    "cohere.",
    "together.",
    "ollama.",
];
const SDK_CLASSES: [&str; 6] = [
    "OpenAIError",
    "AnthropicError",
    "APIStatusError",
    "ModelHTTPError",
    "APICallError",
    "GatewayError",
];

/// SDKs wrap these as a connection's or a server's error, when they cannot build the request that
/// the agent gave them.
const MISTAKES: [&str; 7] = [
    "TypeError",
    "KeyError",
    "AttributeError",
    "NameError",
    "UnicodeEncodeError",
    "LocalProtocolError",
    "ValueError",
];

const TRACEBACK: &str = "Traceback (most recent call last):\n";

impl Raised {
    fn may_be_a_mistake(&self) -> bool {
        self.origin
            .first()
            .is_some_and(|class| MISTAKES.contains(&class.rsplit('.').next().unwrap_or(class)))
    }

    /// Node's `fetch` throws this when a body breaks off, and the Vercel AI SDK the other for any
    /// stream that failed. Neither says whose fault that was.
    fn is_broken_stream(&self) -> bool {
        (self.is_named(&["TypeError"]) && self.message == "terminated")
            || self.is_named(&["NoOutputGeneratedError"])
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.classes.iter().map(|class| {
            class
                .rsplit('.')
                .next()
                .unwrap_or(class)
                .trim_start_matches("AI_")
        })
    }

    /// An agent's own tools meet 429s and 503s too, and those are its to handle.
    fn is_from_sdk(&self) -> bool {
        let in_sdk_module = self
            .classes
            .iter()
            .any(|class| SDK_MODULES.iter().any(|module| class.starts_with(module)));
        in_sdk_module
            || self.names().any(|name| SDK_CLASSES.contains(&name))
            || self.kind_by_class().is_some()
    }

    /// The SDKs share these names.
    fn kind_by_class(&self) -> Option<FailureKind> {
        self.names().find_map(|name| match name {
            "APITimeoutError" | "APIConnectionTimeoutError" | "RequestTimeoutError" => {
                Some(FailureKind::Unanswered)
            }
            "RateLimitError" => Some(FailureKind::RateLimited),
            "APIConnectionError"
            | "InternalServerError"
            | "OverloadedError"
            | "ServiceUnavailableError"
            | "BadGatewayError" => Some(FailureKind::Passing),
            "LoadAPIKeyError" | "BudgetExceededError" => Some(FailureKind::Fatal),
            _ => None,
        })
    }

    /// None if it is not about the provider.
    pub(super) fn failure(&self) -> Option<Failure> {
        match self.as_it_says() {
            Some(failure) if failure.kind == FailureKind::Passing && self.may_be_a_mistake() => {
                Some(FailureKind::Unanswered.because(""))
            }
            None if self.is_broken_stream() => Some(FailureKind::Unanswered.because("")),
            failure => failure,
        }
    }

    fn as_it_says(&self) -> Option<Failure> {
        let error = error_in(&self.body);
        if !self.is_from_sdk() {
            let kind = words::has_passing_type(&error).then_some(FailureKind::Passing);
            return kind
                .or(words::is_missing_key(&self.message).then_some(FailureKind::Fatal))
                .map(|kind| kind.because(""));
        }
        let said = words::settle(&error).or_else(|| words::settle(&self.message.as_str().into()));
        let cannot_connect = self.message.contains("Cannot connect to API")
            || (words::has_passing_type(&error) && !matches!(self.status, Some(400..500)));
        let is_unauthorised = self
            .names()
            .any(|name| matches!(name, "AuthenticationError" | "PermissionDeniedError"));
        let kind = said
            .or_else(|| self.kind_by_class())
            .or(is_unauthorised.then_some(FailureKind::Fatal))
            .or(cannot_connect.then_some(FailureKind::Passing));
        match (kind, self.status.filter(|status| *status >= 400)) {
            (Some(kind), _) => Some(kind.because("")),
            (None, Some(status)) => Some(Failure::of_status(status, None)),
            // A reply that began well and broke off.
            (None, None) => self
                .message
                .contains("Failed to process successful response")
                .then(|| FailureKind::Passing.because("")),
        }
    }

    /// The exception that a Python or Node program died of, and then its causes. Empty if `stderr`
    /// does not end in one.
    pub(crate) fn printed(stderr: &str) -> Vec<Self> {
        match stderr.trim_end().rsplit_once("\nNode.js v") {
            Some((before, _)) => Self::printed_by_node(before).into_iter().collect(),
            None => Self::printed_by_python(stderr),
        }
    }

    fn printed_by_python(stderr: &str) -> Vec<Self> {
        let mut chain = Vec::new();
        let mut rest = stderr;
        while let Some((before, traceback)) = rest.rsplit_once(TRACEBACK) {
            chain.extend(Self::after_frames(traceback.lines()));
            if !before
                .trim_end()
                .ends_with("direct cause of the following exception:")
            {
                break;
            }
            rest = before;
        }
        // A syntax error has no heading, and a long traceback loses its own when the log is cut.
        if let Some((_, last_frame)) = stderr
            .rsplit_once("File \"")
            .filter(|(_, frame)| chain.is_empty() && frame.contains("\", line "))
        {
            chain.extend(Self::after_frames(last_frame.lines().skip(1)));
        }
        if let Some(last) = chain.first_mut() {
            last.origin = Self::printed_origin(stderr);
        }
        chain
    }

    fn printed_origin(stderr: &str) -> Vec<String> {
        let mut pieces: Vec<&str> = stderr.split(TRACEBACK).collect();
        let is_chained = |before: &&str| {
            before.trim_end().ends_with(" exception:") || before.trim_end().ends_with(" occurred:")
        };
        let mut first = pieces.pop();
        while let Some(earlier) = pieces.pop_if(|before| is_chained(before)) {
            first = Some(earlier);
        }
        let origin = first.and_then(|traceback| Self::after_frames(traceback.lines()));
        origin.map(|raised| raised.classes).unwrap_or_default()
    }

    /// A traceback's frames are indented, and the exception's own line is not.
    fn after_frames<'a>(mut lines: impl Iterator<Item = &'a str>) -> Option<Self> {
        lines.find(|line| !line.starts_with(' ')).map(Self::of_line)
    }

    /// Node quotes the line that threw, points at it, and then prints the error with its fields.
    fn printed_by_node(stderr: &str) -> Option<Self> {
        let error = stderr
            .rsplit_once("^\n")
            .map_or(stderr, |(_, error)| error)
            .trim_start();
        let mut raised = Self::of_line(error.lines().next()?);
        let inner = error
            .split("[AI_")
            .skip(1)
            .filter_map(|rest| rest.split_once(']'));
        raised
            .classes
            .extend(inner.map(|(name, _)| name.to_owned()));
        raised.status = words::status_in(error);
        // OpenAI's and Anthropic's errors have no other mark of their own in print.
        if error.contains("\n  requestID: ") || error.contains("\n  request_id: ") {
            raised.classes.push("APIStatusError".into());
        }
        Some(raised)
    }

    fn of_line(line: &str) -> Self {
        let (head, message) = line.split_once(": ").unwrap_or((line, ""));
        let class = head.split(' ').next().unwrap_or_default();
        Self {
            classes: vec![class.into()],
            message: message.into(),
            status: words::status_in(message),
            ..Self::default()
        }
    }

    pub(crate) fn is_named(&self, names: &[&str]) -> bool {
        self.names().any(|name| names.contains(&name))
    }
}
