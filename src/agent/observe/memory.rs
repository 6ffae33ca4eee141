//! What the proxy keeps of one trial, so that the model's conversation has the mocked calls that
//! the agent's lacks.

use serde_json::Value;

use crate::wire::offered::Offered;
use crate::wire::splice::{Rounds, Withheld};

#[derive(Default)]
pub(super) struct Memory {
    pub withheld: Vec<Withheld>,
    pub offered: Offered,
    /// Requests that got no reply, each with the mocked calls that it had led to.
    unfinished: Vec<(Value, Rounds)>,
}

impl Memory {
    pub(super) fn set_aside(&mut self, request: &Value, rounds: Rounds) {
        if rounds.count > 0 {
            self.unfinished.push((request.clone(), rounds));
        }
    }

    /// A request that is tried again goes on where it was, or its calls would be made twice.
    pub(super) fn take_up(&mut self, request: &Value) -> Rounds {
        let earlier = self.unfinished.iter().position(|(own, _)| own == request);
        earlier.map_or_else(Rounds::default, |at| self.unfinished.remove(at).1)
    }
}
