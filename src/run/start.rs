//! Starts a run, or goes on with one. Everything that could be wrong is found before any trial.

use std::path::Path;
use std::sync::Arc;

use super::dispatcher::{Progress, dispatch};
use super::executor::Executor;
use super::plan::{Plan, UnderTest};
use super::resume::Resumed;
use super::run_limits::RunLimits;
use super::{Recorder, open_files};
use crate::agent::Agent;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::domain::spec::Suite;
use crate::domain::spec::case::Case;
use crate::io::runtime;
use crate::judge::Caching;
use crate::results::event::Options;
use crate::run::conversation::simulated_user;
use crate::suite::Environment;

/// What a run is made from, apart from its cases.
pub(crate) struct Start<'a> {
    pub suite: &'a Suite,
    pub options: &'a Options,
    pub environment: &'a Environment,
    pub resumed: Option<Resumed>,
    /// Where to keep the judge's verdicts, for a later `judge: {replay: FILE}`.
    pub record_verdicts: Option<&'a Path>,
    pub progress: &'a mut dyn Progress,
}

impl Start<'_> {
    fn limits(&self) -> Result<RunLimits, Diagnostic> {
        let config = &self.suite.config;
        if self.options.max_cost.is_some() && !config.agent.can_report("usage") {
            let problem = Diagnostic::new(
                "--max-cost cannot be kept to, because this agent does not report what it spends",
            );
            return Err(problem
                .help("reply in JSON with `usage`, or watch the agent with `observe: [openai]`"));
        }
        Ok(RunLimits {
            concurrency: self.options.concurrency.unwrap_or(config.concurrency) as usize,
            max_cost: self.options.max_cost,
        })
    }

    /// Returns once the run has stopped, for whatever reason.
    pub(crate) fn run(self, cases: &[Arc<Case>]) -> Result<Recorder> {
        let limits = self.limits()?;
        let plan = Plan::new(self.suite, cases, self.options.clone(), self.environment)?;
        runtime::block_on(self.follow(plan, cases, limits))
    }

    async fn follow(
        self,
        plan: Plan<'_>,
        cases: &[Arc<Case>],
        limits: RunLimits,
    ) -> Result<Recorder> {
        let config = &self.suite.config;
        let agent = Agent::prepare(config, cases, limits.concurrency)?;
        let has_user = cases.iter().any(|case| case.user.is_some()) && agent.replay().is_none();
        let user = if has_user {
            simulated_user(config, limits.concurrency)?
        } else {
            None
        };
        // The cache holds this run's own earlier verdicts, which must not be counted a second time.
        let caching = if self.resumed.is_some() {
            Caching::Bypass
        } else {
            Caching::Use
        };
        let under_test = UnderTest {
            replay: agent.replay(),
            user: user.as_ref().map(|user| user.pin()),
        };
        let (mut grader, header) = plan.assemble(under_test, limits.concurrency, caching)?;
        if let Some(judge) = grader
            .judge
            .as_mut()
            .filter(|_| self.record_verdicts.is_some())
        {
            judge.start_recording();
        }
        let workspaces = super::Workspaces::prepare(self.suite, cases, self.options.keep).await?;
        open_files::make_room(self.suite, cases, &header, limits.concurrency)?;
        agent.start(|spec| workspaces.origin(spec)).await?;

        let mut cases = cases.to_vec();
        let Resumed {
            mut recorder,
            waiting,
        } = match self.resumed {
            Some(resumed) => {
                resumed.check_unchanged(&header)?;
                // Cases may have been moved about in their files since.
                cases.sort_by_key(|case| resumed.recorder.ledger.index_of(&case.id));
                resumed
            }
            None => Resumed {
                recorder: Recorder::create(&config.root, header, &config.redactor)?,
                waiting: Vec::new(),
            },
        };

        let executor = Executor {
            agent,
            user,
            grader,
            workspaces,
        };
        let mut signals = Box::pin(runtime::signals()?);
        dispatch(
            &executor,
            &cases,
            &mut recorder,
            waiting,
            limits,
            self.progress,
            &mut signals,
        )
        .await;
        executor.agent.shut_down().await;
        self.progress.finish();
        executor.agent.check_started()?;
        if let Some(judge) = &executor.grader.judge
            && let Some(path) = self.record_verdicts
            && let Err(problem) = judge.save_recording(path)
        {
            self.progress.warn(problem);
        }
        Ok(recorder)
    }
}
