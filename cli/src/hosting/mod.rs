//! Hosted runs: what hooks, the MCP server and the commands `start`, `write` and `end` share.

mod calls;
mod guide;
pub(crate) mod hook;
pub(crate) mod person;
mod shell;
pub(crate) mod slash;
pub(crate) mod tools;

use gatefold::{Error, HostStep, Hosted, Run};
use gatefold_adapters::RunWorkspace;
use gatefold_adapters::hosts::Bindings;
use gatefold_core::{Activity, Decision, Event, Fact, Objection, RunId, Stage, State, Tree};
use gatefold_store::LocalStore;

use crate::failure::Failure;
use crate::session::Session;
use crate::setup::Setup;
use crate::{Options, detach};

/// A run as its conversation has it.
pub(crate) struct Seat {
    pub(crate) session: Session,
    setup: Setup,
    hosted: Hosted<RunWorkspace>,
}

impl Seat {
    pub(crate) async fn of(session: Session, id: &RunId) -> Result<Self, Failure> {
        let run = session.engine.load(id).await?;
        Self::of_loaded(session, run).await
    }

    async fn of_loaded(session: Session, run: Run) -> Result<Self, Failure> {
        let setup = Setup::of(&session, &run).await?;
        setup.check_secrets([])?;
        let (engine, workspace) =
            (session.engine.clone().with_limits(setup.limits), setup.workspace(&session, &run.id)?);
        Ok(Self { hosted: Hosted::new(&engine, run, workspace).await?, session, setup })
    }

    /// The run of the conversation, or None if it has none. `session` is not open yet, and a store is never created.
    pub(crate) async fn bound(session: &Session, conversation: &str) -> Result<Option<Self>, Failure> {
        let bindings = Bindings::of(&session.project);
        if !bindings.has(conversation) {
            return Ok(None);
        }
        let binding = bindings.get(conversation)?;
        let session =
            Session::at(session.project.clone(), &Options { store: binding.store, ..Options::default() })?;
        if !LocalStore::exists(&session.store_path) {
            let cause = format!("the store {} cannot be found", session.store_path.display());
            return Err(Failure::refused(cause, "put it back"));
        }
        Self::bound_in(&session.with_store().await?, conversation).await
    }

    /// As [`Self::bound`], in the store that `session` has open.
    async fn bound_in(session: &Session, conversation: &str) -> Result<Option<Self>, Failure> {
        let bindings = Bindings::of(&session.project);
        let is_ours = |run: &Run| {
            run.state.hosting.conversation.as_ref().is_some_and(|its| its.session == conversation)
        };
        match session.engine.load(&bindings.get(conversation)?.run).await {
            Ok(run) if is_ours(&run) => Self::of_loaded(session.clone(), run).await.map(Some),
            Ok(_) => Ok(bindings.release(conversation).map(|()| None)?),
            // `delete` releases a run's conversation, so this is another store than the one that had it.
            Err(error @ Error::UnknownRun(_)) => Err(Failure::refused(error, "put its store back")),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn run(&self) -> &Run {
        self.hosted.run()
    }

    fn state(&self) -> &State {
        &self.run().state
    }

    /// Loads the run again, after somebody else has added to it.
    async fn reload(&mut self) -> Result<(), Failure> {
        let run = self.session.engine.load(&self.run().id).await?;
        *self = Self::of_loaded(self.session.clone(), run).await?;
        self.take(HostStep::Refresh).await.map(drop)
    }

    /// Records the step, and sees to the files and the commands that the run then needs.
    pub(crate) async fn take(&mut self, step: HostStep) -> Result<Taken, Failure> {
        let taken = Taken(self.hosted.take(&step).await?);
        if taken.has(|decision| matches!(decision, Decision::CallDelegated { .. })) {
            self.write_brief(true).await?;
        }
        if matches!(self.state().stage, Stage::Ended(_)) {
            self.hosted.workspace().clear_spool();
        }
        if !self.state().is_hosted() {
            self.session.release_conversations(&self.setup, &self.run().id)?;
        } else if self.needs_driver() {
            detach::ensure_driver(&self.session, self.hosted.workspace(), &self.run().id).await?;
        }
        Ok(taken)
    }

    fn needs_driver(&self) -> bool {
        self.state().needs_driver(self.session.engine.now())
    }

    /// Puts the present phase's prompt, and the run's changes if asked, where a subagent can read them.
    async fn write_brief(&self, with_diff: bool) -> Result<Option<String>, Failure> {
        let (state, workspace) = (self.state(), self.hosted.workspace());
        let Some(brief) = self.hosted.brief().await? else { return Ok(None) };
        if let Some(
            Activity::Offered { tree: Tree::Git(now), .. } | Activity::Calling { tree: Tree::Git(now), .. },
        ) = state.visits.get(state.focus()).map(|visit| &visit.activity)
            && let Some(baseline) = state.baseline().filter(|_| with_diff)
        {
            workspace.write_diff(&baseline, now)?;
        }
        workspace.write_brief(&brief)?;
        Ok(Some(brief))
    }
}

/// The events of one step.
pub(crate) struct Taken(Vec<Event>);

impl Taken {
    fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.0
            .iter()
            .filter_map(|event| if let Fact::Decided(decision) = &event.fact { Some(decision) } else { None })
    }

    fn has(&self, is_it: impl Fn(&Decision) -> bool) -> bool {
        self.decisions().any(is_it)
    }

    fn objection(&self) -> Option<&Objection> {
        self.decisions().find_map(|decision| {
            if let Decision::ToolRefused { because, .. } = decision { Some(because) } else { None }
        })
    }
}
