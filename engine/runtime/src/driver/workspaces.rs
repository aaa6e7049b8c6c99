//! The files that each visit works on: the run's own, or those in the worktree of a part or a task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gatefold_core::{Address, Decision, Event, Fact, Stage, State, WorkspaceView, Worktree};

use crate::log::writer::Writer;
use crate::{BoxError, Error, NoWorkspace, Result, Workspace, WorktreeRequest};

pub(super) struct Workspaces<'a> {
    of_run: &'a dyn Workspace,
    open: BTreeMap<Address, Arc<dyn Workspace>>,
    /// The worktrees that may exist.
    made: BTreeSet<Address>,
    /// Keyed by worktree. The driver starts no call while staging, so one view of each serves a whole step.
    views: BTreeMap<Option<Address>, WorkspaceView>,
}

/// One of the [`Workspaces`].
pub(super) enum Files<'a> {
    OfRun(&'a dyn Workspace),
    OfPart(Arc<dyn Workspace>),
}

impl<'a> std::ops::Deref for Files<'a> {
    type Target = dyn Workspace + 'a;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::OfRun(workspace) => *workspace,
            Self::OfPart(workspace) => &**workspace,
        }
    }
}

fn request(worktree: &Worktree) -> WorktreeRequest {
    WorktreeRequest {
        name: worktree.name.clone(),
        base: worktree.base.clone(),
        tree: worktree.change().map(|(_, latest)| latest.to_owned()),
    }
}

impl<'a> Workspaces<'a> {
    pub(super) fn new(of_run: &'a dyn Workspace, state: &State) -> Self {
        let begun = state
            .worktrees
            .iter()
            .filter(|(_, worktree)| !worktree.name.is_empty());
        Self {
            of_run,
            open: BTreeMap::new(),
            made: begun.map(|(key, _)| key.clone()).collect(),
            views: BTreeMap::new(),
        }
    }

    /// The files of the visit `at`. Any worktree that it needs is made first.
    pub(super) async fn at(
        &mut self,
        writer: &Writer,
        at: &Address,
    ) -> std::result::Result<Files<'a>, BoxError> {
        let state = &writer.run.state;
        let around = Vec::from_iter(state.worktrees_around(at));
        // Stopping a part must work even if its worktree is gone.
        if !around.is_empty() && (state.stage != Stage::Active || state.is_dropping(at)) {
            return Ok(Files::OfRun(&NoWorkspace));
        }
        let mut files = Files::OfRun(self.of_run);
        for (key, worktree) in around.into_iter().rev() {
            if !self.open.contains_key(key) {
                self.made.insert(key.clone());
                let opened = files.worktree(request(worktree)).await?;
                writer
                    .restore_some_artifacts(&*opened, |name| state.is_artifact_of(key, name))
                    .await?;
                self.open.insert(key.clone(), opened);
            }
            files = Files::OfPart(self.open[key].clone());
        }
        Ok(files)
    }

    pub(super) async fn view(
        &mut self,
        writer: &Writer,
        at: &Address,
    ) -> std::result::Result<WorkspaceView, BoxError> {
        let key = writer.run.state.worktree_key(at).cloned();
        if let Some(view) = self.views.get(&key) {
            return Ok(view.clone());
        }
        let mut looked = self.at(writer, at).await?.look().await;
        // Somebody may have deleted the worktree, which opening it again mends.
        if looked.is_err() && key.as_ref().is_some_and(|key| self.open.remove(key).is_some()) {
            looked = self.at(writer, at).await?.look().await;
        }
        Ok(self.views.entry(key).or_insert(looked?).clone())
    }

    /// For an operation that may change the files.
    pub(super) fn forget_views(&mut self) {
        self.views.clear();
    }

    /// `tree` is the run's own files, if a call has only just looked at them. That spares the next look.
    pub(super) fn begin_step(&mut self, tree: Option<&String>) {
        let earlier = self.views.remove(&None).filter(|view| view.has_commit);
        self.views.clear();
        if let Some((mut view, tree)) = earlier.zip(tree) {
            view.tree = Some(tree.clone());
            self.views.insert(None, view);
        }
    }

    /// Brings the files into line with events that are durable.
    pub(super) async fn follow(&mut self, writer: &Writer, events: &[Event]) -> Result<()> {
        writer.write_artifacts(events, self.of_run).await?;
        let state = &writer.run.state;
        for key in Vec::from_iter(self.made.iter().rev().cloned()) {
            if let Some(worktree) = state.worktrees.get(&key).filter(|worktree| worktree.is_over()) {
                self.of_run
                    .remove_worktree(request(worktree))
                    .await
                    .map_err(Error::Workspace)?;
                self.open.remove(&key);
                self.made.remove(&key);
            }
        }
        for event in events.iter().filter(|_| !state.worktrees.is_empty()) {
            let Fact::Decided(Decision::ArtifactWritten { at, name, .. }) = &event.fact else {
                continue;
            };
            if state.worktree_of(at).is_some() {
                writer.put_artifact(name, self.of_run).await?;
            }
            for (_, worktree) in self
                .open
                .iter()
                .filter(|(key, _)| state.is_artifact_of(key, name))
            {
                // The copy in the run's folder is the one that counts, and a worktree may be gone.
                let _ = writer.put_artifact(name, &**worktree).await;
            }
        }
        Ok(())
    }

    /// For when the run had to be loaded again, which may have skipped events.
    pub(super) async fn reload(&mut self, writer: &Writer) -> Result<()> {
        self.open.clear();
        writer.restore_artifacts(self.of_run).await?;
        self.follow(writer, &[]).await
    }
}
