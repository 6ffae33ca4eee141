//! One trial, up to the point where the judge would be asked.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::watch;

use crate::agent::Agent;
use crate::check;
use crate::conversation::Conversation;
use crate::event::Stop;
use crate::grade::Grader;
use crate::provider::{NoAnswer, PinnedModel};
use crate::spec::case::Case;
use crate::spec::check::Test;
use crate::store::runs::timestamp;
use crate::trial::{FaultKind, Trial};
use crate::workspace::Sandbox;

/// Everything that trials need, found before the first one starts.
pub struct Executor<'a> {
    pub agent: Agent,
    pub user: Option<PinnedModel>,
    pub grader: Grader<'a>,
}

/// Why a trial has no result.
pub enum Abandoned {
    Cancelled,
    Stop(NoAnswer),
}

pub fn stop_for(no_answer: NoAnswer) -> Stop {
    match no_answer {
        NoAnswer::Moved(change) => Stop::Unpinned(change),
        NoAnswer::Fatal(why) | NoAnswer::Unavailable(why) => Stop::Fatal(why),
    }
}

/// Runs `work` unless the run is called off first.
pub async fn unless_cancelled<T>(
    cancelled: &watch::Sender<bool>,
    work: impl Future<Output = Result<T, NoAnswer>>,
) -> Result<T, Abandoned> {
    let mut cancelled = cancelled.subscribe();
    tokio::select! {
        biased;
        _ = cancelled.wait_for(|cancelled| *cancelled) => Err(Abandoned::Cancelled),
        result = work => result.map_err(Abandoned::Stop),
    }
}

impl Executor<'_> {
    /// The trial comes back checked.
    pub async fn attempt(
        &self,
        case: &Arc<Case>,
        number: u32,
        run: &str,
        cancelled: &watch::Sender<bool>,
    ) -> Result<Trial, Abandoned> {
        let mut trial = Trial::new(&case.id, number, run, timestamp(SystemTime::now()));
        let mut sandbox = None;
        let played = unless_cancelled(cancelled, self.play(case, &mut trial, &mut sandbox)).await;
        // A teardown may have things to release, so it runs even when the trial was called off.
        if let Some((sandbox, spec)) = sandbox.zip(case.workspace.as_ref())
            && let Err(why) = Box::pin(sandbox.close(self.grader.helpers.get(spec.teardown.as_ref()))).await
        {
            trial.fault.get_or_insert(FaultKind::Harness.because(why));
            trial.settle();
        }
        played.map(|()| Trial { ended: timestamp(SystemTime::now()), ..trial })
    }

    async fn play(&self, case: &Arc<Case>, trial: &mut Trial, sandbox: &mut Option<Sandbox>) -> Result<(), NoAnswer> {
        if let Err(why) = Box::pin(self.open_workspace(case, sandbox)).await {
            // The agent has not started, so this cannot come of its answer.
            trial.fault = Some(FaultKind::Unavailable.because(why));
            trial.transcript.input = case.input.clone();
            return Ok(());
        }
        let conversation = Conversation {
            agent: &self.agent,
            user: self.user.as_ref(),
            config: self.grader.config,
            case,
            trial: trial.trial,
            workspace: sandbox.as_ref().map(Sandbox::path),
        };
        let attempt = conversation.hold(&mut trial.grading_usage).await?;
        (trial.transcript, trial.fault, trial.secrets) = (attempt.transcript, attempt.fault, attempt.secrets);
        if let Some(sandbox) = sandbox.as_mut()
            && let Err(why) = Box::pin(sandbox.collect(&mut trial.transcript)).await
        {
            trial.fault.get_or_insert(FaultKind::Harness.because(why));
        }
        let scripts = self.grader.run_scripts(case, trial, sandbox.as_ref().map(Sandbox::path)).await;
        check::trial::apply(case, trial, &scripts, |_| None);
        Ok(())
    }

    async fn open_workspace(&self, case: &Case, slot: &mut Option<Sandbox>) -> Result<(), String> {
        let Some(spec) = case.workspace.as_ref().filter(|_| self.agent.replay().is_none()) else { return Ok(()) };
        let watched =
            case.tests().filter_map(|test| if let Test::File(file) = test { Some(file.path.clone()) } else { None });
        slot.insert(Sandbox::copy_of(spec).await?)
            .prepare(spec, self.grader.helpers.get(spec.setup.as_ref()), watched.collect())
            .await
    }
}
