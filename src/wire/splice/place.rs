//! Finds a reply again in a later request. Agents rewrite ids, trim texts, wrap the user's words in
//! templates and drop old messages, so no index or exact copy can be relied on.

use serde_json::Value;

use crate::base::json::{as_text, word};
use crate::domain::transcript::calls::are_twins;
use crate::domain::transcript::{Role, ToolCall};
use crate::wire::dialogue::Reading;

/// What one item of a conversation is known by.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    /// A tool's result counts as the user's.
    role: Role,
    id: String,
    /// It has nothing but the id of an item that the server keeps.
    is_reference: bool,
    text: String,
    calls: Vec<ToolCall>,
    results: Vec<ToolCall>,
}

impl Mark {
    pub(super) fn of_all(items: &[Value]) -> Vec<Self> {
        items.iter().map(Self::of).collect()
    }

    fn of(item: &Value) -> Self {
        let reading = Reading::of(std::slice::from_ref(item));
        let kind = word(item, &["type"]);
        let is_reference = kind == "item_reference";
        let said = reading.dialogue.messages.first();
        let role = match said {
            Some(message) => message.role,
            None if is_reference || kind == "reasoning" => Role::Assistant,
            None => Role::User,
        };
        let mut text = said.map_or_else(String::new, |message| message.content.clone());
        text.extend(reading.unpaired.iter().map(|call| as_text(&call.result)));
        let mut calls = reading.dialogue.tool_calls;
        calls.retain(|call| call.unanswered);
        Self {
            role,
            id: word(item, &["id"]).to_owned(),
            is_reference,
            text: text.trim().to_owned(),
            calls,
            results: reading.unpaired,
        }
    }

    fn refers_to(&self, other: &Self) -> bool {
        self.is_reference && self.id == other.id
    }

    fn shares_a_call_with(&self, other: &Self) -> bool {
        self.calls
            .iter()
            .any(|call| other.calls.iter().any(|own| is_same_call(call, own)))
    }
}

/// A person who approves a call may edit its arguments, and a framework may replace its id.
fn is_same_call(a: &ToolCall, b: &ToolCall) -> bool {
    are_twins(a, b) || (!a.id.is_empty() && a.id == b.id && a.is_to(&b.name))
}

/// What a reply is recognised by, from the surest to the least sure.
#[derive(Clone, Copy)]
enum Sign {
    ItselfAndPrompt,
    Itself,
    /// An answer in words follows what the reply followed. The agent has reworded the reply, or
    /// keeps no calls in its history.
    Prompt,
    /// A message names its call in words, as when a hand-off retells the conversation.
    Retold,
}

/// Where a reply stands in a conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Spot {
    /// Its first item.
    pub start: usize,
    /// The item with its first call, if the conversation has that.
    pub calls: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Place {
    /// The text of the last item of the reply's request.
    prompt: String,
    reply: Vec<Mark>,
    /// For each sign, how often the reply's own request already showed it.
    seen_before: [usize; 4],
}

const SIGNS: [Sign; 4] = [
    Sign::ItselfAndPrompt,
    Sign::Itself,
    Sign::Prompt,
    Sign::Retold,
];

fn last_said(marks: &[Mark]) -> Option<&Mark> {
    marks.iter().rfind(|mark| mark.role != Role::System)
}

impl Place {
    pub(super) fn new(request: &[Mark], reply: &[Value]) -> Self {
        let mut place = Self {
            prompt: last_said(request).map_or_else(String::new, |mark| mark.text.clone()),
            reply: Mark::of_all(reply),
            seen_before: [0; 4],
        };
        place.seen_before = SIGNS.map(|sign| place.spots(sign, request).len());
        place
    }

    pub(super) fn find(&self, marks: &[Mark]) -> Option<Spot> {
        let mut signs = SIGNS.into_iter().zip(self.seen_before);
        signs.find_map(|(sign, seen_before)| self.spots(sign, marks).get(seen_before).copied())
    }

    /// Whether `marks` has the result of one of the reply's calls.
    pub(super) fn is_answered_in(&self, marks: &[Mark]) -> bool {
        let mut results = marks.iter().flat_map(|mark| &mark.results);
        results.any(|result| self.calls().any(|call| call.id == result.id))
    }

    fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.reply.iter().flat_map(|mark| &mark.calls)
    }

    fn spots(&self, sign: Sign, marks: &[Mark]) -> Vec<Spot> {
        (0..marks.len())
            .filter_map(|at| self.spot_at(sign, marks, at))
            .collect()
    }

    fn spot_at(&self, sign: Sign, marks: &[Mark], at: usize) -> Option<Spot> {
        match sign {
            Sign::Retold => self.retold_at(marks, at),
            _ if marks[at].role != Role::Assistant => None,
            Sign::Itself => self.itself_at(marks, at),
            Sign::ItselfAndPrompt => self
                .itself_at(marks, at)
                .filter(|spot| self.has_prompt_before(marks, spot.start)),
            Sign::Prompt => {
                let mut answer = marks[at..]
                    .iter()
                    .take_while(|mark| mark.role == Role::Assistant);
                let is_there =
                    self.has_prompt_before(marks, at) && answer.all(|mark| mark.calls.is_empty());
                is_there.then_some(Spot {
                    start: at,
                    calls: None,
                })
            }
        }
    }

    /// Providers want the user to speak first, so the place is after a retelling that opens the
    /// conversation.
    fn retold_at(&self, marks: &[Mark], at: usize) -> Option<Spot> {
        let mark = &marks[at];
        let is_words =
            mark.role != Role::System && mark.results.is_empty() && mark.calls.is_empty();
        (is_words && self.calls().any(|call| mark.text.contains(&call.name))).then(|| Spot {
            start: at + usize::from(last_said(&marks[..at]).is_none()),
            calls: None,
        })
    }

    fn has_prompt_before(&self, marks: &[Mark], at: usize) -> bool {
        last_said(&marks[..at]).is_some_and(|mark| {
            mark.role == Role::User && !mark.text.is_empty() && self.prompt.contains(&mark.text)
        })
    }

    /// A reply is known by its first call, or else by its words.
    fn itself_at(&self, marks: &[Mark], at: usize) -> Option<Spot> {
        let mark = &marks[at];
        let with_calls = self.reply.iter().find(|own| !own.calls.is_empty());
        let is_it = match with_calls {
            Some(own) => mark.refers_to(own) || mark.shares_a_call_with(own),
            None => {
                let own = self.reply.iter().find(|own| !own.text.is_empty())?;
                mark.refers_to(own) || (mark.calls.is_empty() && mark.text == own.text)
            }
        };
        is_it.then(|| {
            let leading = marks[..at]
                .iter()
                .rev()
                .take_while(|mark| self.may_lead_with(mark));
            Spot {
                start: at - leading.count(),
                calls: with_calls.map(|_| at),
            }
        })
    }

    /// Reasoning, and words before a call, may be items of their own.
    fn may_lead_with(&self, mark: &Mark) -> bool {
        if mark.is_reference {
            return self.reply.iter().any(|own| mark.refers_to(own));
        }
        mark.role == Role::Assistant
            && mark.calls.is_empty()
            && (mark.text.is_empty() || self.reply.iter().any(|own| own.text.contains(&mark.text)))
    }
}
