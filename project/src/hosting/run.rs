//! A hosted run, and taking its steps.

use gatefold::Error as EngineError;
use gatefold::internal::{HostStep, Hosted, Run};
use gatefold_adapters::RunWorkspace;
use gatefold_adapters::hosts::Bindings;
use gatefold_core::{Activity, Decision, Event, Fact, Limits, Objection, RunId, Stage, State, Tree};
use gatefold_store::LocalStore;

use crate::config::{RunConfig, StoreLocation};
use crate::context::{Project, UnopenedProject};
use crate::ops::drive::detach::ensure_driver;
use crate::{Error, Result};

/// A run that a host's conversation leads.
pub struct HostedRun {
    pub project: Project,
    pub(super) config: RunConfig,
    pub(super) engine: Hosted<RunWorkspace>,
}

impl HostedRun {
    pub async fn of(project: Project, id: &RunId) -> Result<Self> {
        let run = project.engine.load(id).await?;
        Self::of_loaded(project, run).await
    }

    pub(super) async fn of_loaded(project: Project, run: Run) -> Result<Self> {
        let config = RunConfig::of(&project, &run).await?;
        config.check_secrets(&project.store, [])?;
        let engine = project.engine.clone().with_limits(config.limits);
        let workspace = config.workspace(&project, &run.id)?;
        Ok(Self {
            engine: Hosted::new(&engine, run, workspace).await?,
            project,
            config,
        })
    }

    /// The run of the conversation, or None if it has none. It never creates a store.
    pub(crate) async fn bound(project: &UnopenedProject, conversation: &str) -> Result<Option<Self>> {
        let bindings = Bindings::of(&project.checkout);
        if !bindings.has(conversation) {
            return Ok(None);
        }
        let binding = bindings.get(conversation)?;
        let store = StoreLocation::of(&project.checkout, binding.store.as_deref())?;
        let project = UnopenedProject {
            store,
            limits: Limits::default(),
            ..project.clone()
        };
        if !LocalStore::exists(&project.store.path) {
            let cause = format!("the store {} cannot be found", project.store.path.display());
            return Err(Error::refused(cause, "put it back"));
        }
        Self::bound_in(&project.open().await?, conversation).await
    }

    /// Like [`Self::bound`], in the store that `project` has open.
    pub(super) async fn bound_in(project: &Project, conversation: &str) -> Result<Option<Self>> {
        let bindings = Bindings::of(&project.checkout);
        let is_ours = |run: &Run| {
            run.state
                .hosting
                .conversation
                .as_ref()
                .is_some_and(|its| its.session == conversation)
        };
        match project.engine.load(&bindings.get(conversation)?.run).await {
            Ok(run) if is_ours(&run) => Self::of_loaded(project.clone(), run).await.map(Some),
            Ok(_) => {
                bindings.release(conversation)?;
                Ok(None)
            }
            // `delete` would have released the binding, so the store must have been replaced.
            Err(error @ EngineError::UnknownRun(_)) => Err(Error::refused(error, "put its store back")),
            Err(error) => Err(error.into()),
        }
    }

    pub fn run(&self) -> &Run {
        self.engine.run()
    }

    pub(super) fn state(&self) -> &State {
        &self.run().state
    }

    /// Loads the run again, after somebody else has added to it.
    pub(super) async fn reload(&mut self) -> Result<()> {
        let run = self.project.engine.load(&self.run().id).await?;
        *self = Self::of_loaded(self.project.clone(), run).await?;
        self.take(HostStep::Refresh).await.map(drop)
    }

    /// Records the step, then writes the files and starts the driver that the run needs next.
    pub(super) async fn take(&mut self, step: HostStep) -> Result<Taken> {
        let taken = Taken(self.engine.take(&step).await?);
        let (state, workspace) = (self.state(), self.engine.workspace());
        if taken.has(|decision| matches!(decision, Decision::CallDelegated { .. })) {
            self.write_brief(true).await?;
        }
        if matches!(state.stage, Stage::Ended(_)) {
            workspace.release_ignored_files()?;
            workspace.clear_spool();
        }
        if !self.state().is_hosted() {
            self.project.release_conversations(&self.config, &self.run().id)?;
        } else if self.needs_driver() {
            ensure_driver(&self.project, self.engine.workspace(), &self.run().id).await?;
        }
        Ok(taken)
    }

    pub(super) fn needs_driver(&self) -> bool {
        self.state().needs_driver(self.project.engine.now())
    }

    /// Puts the present phase's prompt, and the run's changes if asked, where a subagent can read them.
    pub(super) async fn write_brief(&self, with_diff: bool) -> Result<Option<String>> {
        let state = self.state();
        let workspace = self.engine.workspace();
        let Some(brief) = self.engine.brief().await? else {
            return Ok(None);
        };
        if let Some(
            Activity::Offered {
                tree: Tree::Git(now), ..
            }
            | Activity::Calling {
                tree: Tree::Git(now), ..
            },
        ) = state.visits.get(state.focus()).map(|visit| &visit.activity)
            && with_diff
            && let Some(baseline) = state.baseline()
        {
            workspace.write_diff(&baseline, now)?;
        }
        workspace.write_brief(&brief)?;
        Ok(Some(brief))
    }
}

/// The events of one step.
pub(crate) struct Taken(pub(super) Vec<Event>);

impl Taken {
    pub(super) fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.0.iter().filter_map(|event| {
            if let Fact::Decided(decision) = &event.fact {
                Some(decision)
            } else {
                None
            }
        })
    }

    pub(super) fn has(&self, is_it: impl Fn(&Decision) -> bool) -> bool {
        self.decisions().any(is_it)
    }

    pub(super) fn objection(&self) -> Option<&Objection> {
        self.decisions().find_map(|decision| {
            if let Decision::ToolRefused { because, .. } = decision {
                Some(because)
            } else {
                None
            }
        })
    }
}
