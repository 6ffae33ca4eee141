//! Who wrote the answer. One that no observed model wrote is a sign of a model that is not
//! observed.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::json::{as_text, structured};
use crate::base::tool_name;
use crate::domain::matcher::{Likeness, likeness};
use crate::domain::transcript::{Dialogue, Gap, Progress, Source, ToolCall, Transcript};

/// Shorter answers are mostly a program's own words, such as "ok" or "Ticket filed".
const WORDS_OF_PROSE: usize = 4;

/// `said` is what the observed models replied.
pub(crate) fn look_for_other_models(transcript: &mut Transcript, said: &Dialogue) {
    let answer = &transcript.output;
    let mut open: Vec<&mut ToolCall> = transcript
        .tool_calls
        .iter_mut()
        .flatten()
        .filter(|call| is_open(call))
        .collect();
    if let Some(last) = open.pop_if(|last| is_the_answer(last, answer)) {
        last.unanswered = false;
    } else if let Some(last) = open.last().filter(|_| !model_wrote(answer, said)) {
        transcript
            .gap
            .get_or_insert(Gap::HandedOff(last.name.clone()));
    }

    let hand_off = open
        .iter()
        .find(|call| is_named_like_a_hand_off(&call.name));
    let hand_off = hand_off.map(|call| Gap::OpenHandOff(call.name.clone()));
    transcript.possible_gap =
        hand_off.or_else(|| is_from_elsewhere(answer, said).then_some(Gap::Unauthored));
}

fn is_open(call: &ToolCall) -> bool {
    call.progress == Progress::Asked && call.unanswered && call.sources.contains(&Source::Proxy)
}

/// Structured output often comes as a call that nothing runs.
fn is_the_answer(call: &ToolCall, answer: &str) -> bool {
    if is_named_like_a_hand_off(&call.name) {
        return false;
    }
    let has_every_field = match (&call.arguments, &*structured(&answer.into())) {
        (Value::Object(given), Value::Object(fields)) => {
            !given.is_empty()
                && given.iter().all(|(key, value)| {
                    fields
                        .get(key)
                        .is_some_and(|field| likeness(value, field) != Likeness::Different)
                })
        }
        _ => false,
    };
    let is_named_so = ["final_result", "final_answer"]
        .iter()
        .any(|start| call.name.starts_with(start));
    has_every_field || is_named_so || is_made_of(answer, &call.signature())
}

fn is_named_like_a_hand_off(name: &str) -> bool {
    let name = tool_name::words(tool_name::bare(name)).concat();
    ["transferto", "handoff", "handover", "delegate"]
        .iter()
        .any(|start| name.starts_with(start))
}

fn words(text: &str) -> Vec<String> {
    let unescaped = text.replace("\\n", " ").replace("\\t", " ");
    unescaped
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Whether `answer` has words, and none but those of `source`.
fn is_made_of(answer: &str, source: &str) -> bool {
    // An agent prints an empty field in its own language's word, and a whole number as a float.
    let known: HashSet<String> = words(source)
        .into_iter()
        .chain(["none", "null", "0"].map(String::from))
        .collect();
    let answer = words(answer);
    !answer.is_empty() && answer.iter().all(|word| known.contains(word))
}

fn model_wrote(answer: &str, said: &Dialogue) -> bool {
    let mut after_the_calls = said
        .messages
        .iter()
        .rev()
        .take_while(|message| message.calls == 0);
    let is_most_of_it =
        |text: &str| answer.contains(text.trim()) && 2 * text.len() >= answer.trim().len();
    let all_text: Vec<&str> = said
        .messages
        .iter()
        .map(|message| message.content.as_str())
        .collect();
    after_the_calls.any(|message| !message.content.is_empty() && is_most_of_it(&message.content))
        || is_made_of(answer, &all_text.join(" "))
}

/// Whether the answer is prose that mostly comes from nothing that was observed, as when only a
/// router was.
fn is_from_elsewhere(answer: &str, said: &Dialogue) -> bool {
    let is_quoted =
        |text: &str| answer.contains(text.trim()) && words(text).len() >= WORDS_OF_PROSE;
    if said
        .messages
        .iter()
        .rev()
        .any(|message| message.content == answer || is_quoted(&message.content))
    {
        return false;
    }
    let texts = said
        .messages
        .iter()
        .flat_map(|message| words(&message.content));
    let calls = said
        .tool_calls
        .iter()
        .flat_map(|call| [words(&call.signature()), words(&as_text(&call.result))]);
    let known: HashSet<String> = texts.chain(calls.flatten()).collect();
    let answer = words(answer);
    answer.len() >= WORDS_OF_PROSE
        && 2 * answer.iter().filter(|word| known.contains(*word)).count() < answer.len()
}
