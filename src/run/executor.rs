//! One trial, up to the point where the judge would be asked.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::watch;

use crate::agent::Agent;
use crate::agent::workspace::WorkingCopy;
use crate::check;
use crate::domain::spec::case::Case;
use crate::domain::spec::check::Test;
use crate::domain::trial::{FaultKind, Trial};
use crate::io::provider::{NoAnswer, PinnedModel};
use crate::results::event::{Pinned, Stop};
use crate::run::conversation::{Conversation, new_session_id};
use crate::run::grade::Grader;
use crate::store::runs::timestamp;

/// Everything that trials need, found before the first one starts.
pub(crate) struct Executor<'a> {
    pub agent: Agent,
    pub user: Option<PinnedModel>,
    pub grader: Grader<'a>,
}

/// Why a trial has no result.
pub(crate) enum Abandoned {
    Cancelled,
    Stop(NoAnswer),
}

pub(crate) fn stop_for(no_answer: NoAnswer) -> Stop {
    match no_answer {
        NoAnswer::Moved(change) => Stop::Unpinned(change),
        NoAnswer::Fatal(why) | NoAnswer::Unavailable(why) => Stop::Fatal(why),
    }
}

/// Runs `work` unless the run is called off first.
pub(crate) async fn unless_cancelled<T>(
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
    pub(crate) fn pinned_models(&self) -> impl Iterator<Item = (Pinned, &PinnedModel)> {
        let judge = self.grader.judge.as_ref().and_then(|judge| judge.model());
        let user = self.user.as_ref().map(|model| (Pinned::User, model));
        judge
            .map(|model| (Pinned::Judge, model))
            .into_iter()
            .chain(user)
    }

    /// The trial comes back checked.
    pub(crate) async fn attempt(
        &self,
        case: &Arc<Case>,
        number: u32,
        run: &str,
        cancelled: &watch::Sender<bool>,
    ) -> Result<Trial, Abandoned> {
        let mut trial = Trial::new(&case.id, number, run, timestamp(SystemTime::now()));
        let mut working_copy = None;
        let played =
            unless_cancelled(cancelled, self.play(case, &mut trial, &mut working_copy)).await;
        // A teardown may have things to release, so it runs even when the trial was called off.
        if let Some((working_copy, spec)) = working_copy.zip(case.workspace.as_ref())
            && let Err(why) =
                Box::pin(working_copy.close(self.grader.helpers.get(spec.teardown.as_ref()))).await
        {
            trial.fault.get_or_insert(FaultKind::Harness.because(why));
            trial.settle();
        }
        played.map(|()| Trial {
            ended: timestamp(SystemTime::now()),
            ..trial
        })
    }

    async fn play(
        &self,
        case: &Arc<Case>,
        trial: &mut Trial,
        working_copy: &mut Option<WorkingCopy>,
    ) -> Result<(), NoAnswer> {
        if let Err(why) = Box::pin(self.open_workspace(case, working_copy)).await {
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
            session_id: &new_session_id(),
            workspace: working_copy.as_ref().map(WorkingCopy::path),
        };
        let attempt = conversation.hold(&mut trial.grading_usage).await?;
        trial.transcript = attempt.transcript;
        trial.fault = attempt.fault;
        trial.secrets = attempt.secrets;
        if let Some(working_copy) = working_copy.as_mut()
            && let Err(why) = Box::pin(working_copy.collect(&mut trial.transcript)).await
        {
            trial.fault.get_or_insert(FaultKind::Harness.because(why));
        }
        let scripts = self
            .grader
            .run_scripts(case, trial, working_copy.as_ref().map(WorkingCopy::path))
            .await;
        check::trial::apply(case, trial, &scripts, |_| None);
        Ok(())
    }

    async fn open_workspace(
        &self,
        case: &Case,
        slot: &mut Option<WorkingCopy>,
    ) -> Result<(), String> {
        let Some(spec) = case
            .workspace
            .as_ref()
            .filter(|_| self.agent.replay().is_none())
        else {
            return Ok(());
        };
        let watched = case.tests().filter_map(|test| {
            if let Test::File(file) = test {
                Some(file.path.clone())
            } else {
                None
            }
        });
        slot.insert(WorkingCopy::copy_of(spec).await?)
            .prepare(
                spec,
                self.grader.helpers.get(spec.setup.as_ref()),
                watched.collect(),
            )
            .await
    }
}
