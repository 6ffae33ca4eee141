//! Whether an agent really is connected to its mocks. One that is not runs its real tools, so
//! trials go one at a time until there is a sign of it.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, watch};

use crate::check::mock::escape::Escape;
use crate::domain::spec::agent::MockRoute;
use crate::domain::transcript::Gap;
use crate::domain::trial::{Attempt, Fault, FaultKind};

/// Some cases never get as far as the model, so one trial without a sign proves little.
const TRIALS_ALONE: usize = 3;

#[derive(Default)]
struct State {
    /// The agent has reached the mocks, or offered one to an observed model.
    is_proven: bool,
    /// A trial has ended whose answer came from observed models alone.
    is_observed: bool,
    /// Trials that ended before there was a sign: with an answer, and without.
    silent: usize,
    failed: usize,
    stop: Option<Fault>,
}

pub(crate) struct Wiring {
    pub route: MockRoute,
    state: watch::Sender<State>,
    alone: Mutex<()>,
}

impl Wiring {
    pub(crate) fn new(route: MockRoute) -> Arc<Self> {
        Arc::new(Self {
            route,
            state: watch::Sender::default(),
            alone: Mutex::default(),
        })
    }

    fn is_settled(&self, state: &State) -> bool {
        let has_tried_enough = match self.route {
            MockRoute::Proxy => state.is_observed || state.failed >= TRIALS_ALONE,
            // An agent may well need no mock for a long time.
            MockRoute::Direct => state.is_observed || state.failed > 0,
        };
        state.is_proven || has_tried_enough || state.stop.is_some()
    }

    /// Waits until a trial may start. While the guard is held, no other does.
    pub(crate) async fn admit(&self) -> Result<Option<MutexGuard<'_, ()>>, Fault> {
        let mut state = self.state.subscribe();
        let alone = tokio::select! {
            biased;
            _ = state.wait_for(|state| self.is_settled(state)) => None,
            alone = self.alone.lock() => Some(alone),
        };
        self.state.borrow().stop.clone().map_or(Ok(alone), Err)
    }

    pub(super) fn prove(&self) {
        self.state
            .send_if_modified(|state| !std::mem::replace(&mut state.is_proven, true));
    }

    /// No further trial starts.
    pub(super) fn stop(&self, fault: &Fault) {
        self.state.send_modify(|state| {
            state.stop.get_or_insert_with(|| fault.clone());
        });
    }

    /// The fault of a trial that has ended. Until the mocks are known to be in force, an answer that
    /// came from elsewhere may rest on real tools, and does not count.
    pub(crate) fn review(&self, attempt: &Attempt, saw_a_model_call: bool) -> Option<Fault> {
        let own = attempt.fault.clone();
        if let Some(fault) = own
            .as_ref()
            .filter(|fault| fault.kind == FaultKind::Unmocked)
        {
            self.stop(fault);
        }
        if self.state.borrow().is_proven {
            return own;
        }
        let transcript = &attempt.transcript;
        let sign = transcript.gap.as_ref().or(transcript.possible_gap.as_ref());
        let escape = match sign {
            _ if self.route == MockRoute::Direct => None,
            _ if !saw_a_model_call => {
                (!self.state.borrow().is_observed).then_some(Gap::NoModelCall)
            }
            sign => sign.cloned(),
        };
        self.state.send_modify(|state| match (&own, &escape) {
            (Some(_), _) => state.failed += 1,
            (None, Some(_)) => state.silent += 1,
            (None, None) => state.is_observed = true,
        });
        let Some(sign) = escape.filter(|_| own.is_none()) else {
            return own;
        };
        let why = Escape::Unobserved(sign).to_string();
        if self.state.borrow().silent < TRIALS_ALONE {
            return Some(FaultKind::Fatal.because(why));
        }
        let fault = FaultKind::Unmocked.because(why);
        self.stop(&fault);
        Some(fault)
    }
}
