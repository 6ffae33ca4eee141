//! Signs that an agent did more than was seen.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why the tool calls in a transcript may not be all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    /// The agent is observed, and reached its model some other way.
    NoModelCall,
    /// A call to this tool got no result, and no observed model wrote the answer.
    HandedOff(String),
    /// A call that is named like a hand-off got no result, though an observed model wrote the
    /// answer.
    OpenHandOff(String),
    /// No observed model wrote the answer.
    Unauthored,
    /// A model's reply had not ended when the trial did.
    ReplyUnfinished,
    /// An API or an event of this kind went by, which cannot be read.
    Unread(String),
    /// The reply, or the log that it came from, says that it leaves calls out.
    Unrecorded,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the agent may have done more than was seen: ")?;
        match self {
            Self::NoModelCall => f.write_str(
                "no model call was observed. Its client must take its address from \
                 OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, which a `base_url` in \
                 its code or `load_dotenv(override=True)` prevents",
            ),
            Self::HandedOff(tool) => write!(
                f,
                "the call to {tool} got no result, and no observed model wrote the answer, \
                 as when a sub-agent has a `base_url` of its own"
            ),
            Self::OpenHandOff(tool) => write!(f, "the hand-off {tool} got no result"),
            Self::Unauthored => f.write_str(
                "no observed model wrote the answer, as when `observe` covers only a router",
            ),
            Self::ReplyUnfinished => {
                f.write_str("a model's reply had not ended when the trial did")
            }
            Self::Unread(what) => write!(f, "{what} went by unread"),
            Self::Unrecorded => f.write_str("the reply or its log leaves tool calls out"),
        }
    }
}
