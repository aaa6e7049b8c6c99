//! Staging a run's next events, and committing them.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{
    Activity, Address, AttemptId, Baseline, Decision, Ending, Event, Fact, Failure, Hash, Observation,
    Preparation, RunId, Stage, State, Texts, Time, Tree, Workflow, WorkspaceView, decide,
    is_voided_by_undone_edit, output_file, prepare, texts_for,
};
use gatefold_store::{Commit, ExpectedKey, Lease, LeaseToken, Listing, StoreError};

use super::imported;
use super::listing::{listing_of, queue_entry};
use super::relatives::Relative;
use crate::{Engine, Error, Result, Run, Secrets, Workspace};

/// The snapshot interval. Loading a run applies the events since its last snapshot, and most runs end before they need one.
const EVENTS_PER_SNAPSHOT: u64 = 1024;
/// A large state is saved less often, so that snapshots add no more than this to the cost of an event.
const SNAPSHOT_BYTES_PER_EVENT: u64 = 128;
/// The most files that are recorded as changed during one call.
pub(crate) const MOST_CHANGES: usize = 10_000;

/// Where a change begins, the tree that it has led to, and the worktree that has it, if not the run's own files.
type Change = (Baseline, String, Option<Address>);

/// Appends to a run. `run.state` includes the staged events, while `run.head` is the last committed event.
pub(crate) struct Writer {
    pub(crate) engine: Engine,
    pub(crate) run: Run,
    /// The texts that staged events name, and those that the next steps may read.
    pub(crate) texts: Texts,
    /// The secrets that a driver masks in the output of its calls.
    pub(crate) secrets: Secrets,
    staged: Vec<Event>,
    /// The store keys to write with the next commit: cache keys and import marks.
    keys: Vec<(Hash, u64)>,
    expected: Option<ExpectedKey>,
    /// The listing that this writer has last committed.
    listed: Option<Listing>,
    next_snapshot: u64,
    /// The due time used when the run has work to do now. Fixed, so that the queue entry does not change with
    /// every step.
    since: Time,
    /// If set, commits put the run in no queue, so no worker claims it.
    pub(crate) is_inert: bool,
    pub(super) relatives: BTreeMap<RunId, Relative>,
}

/// What a writer needs to go on later, without its engine.
pub(crate) struct KeptWriter {
    pub(crate) run: Run,
    next_snapshot: u64,
}

impl Writer {
    pub(crate) fn into_kept(self) -> KeptWriter {
        KeptWriter {
            run: self.run,
            next_snapshot: self.next_snapshot,
        }
    }

    pub(crate) fn from_kept(engine: Engine, kept: KeptWriter) -> Self {
        Self {
            next_snapshot: kept.next_snapshot,
            ..Self::new(engine, kept.run)
        }
    }

    /// Files the staged events under a key. Their commit is lost unless the key is still as it was found.
    pub(crate) fn swap_key(&mut self, expected: ExpectedKey) {
        self.keys
            .push((expected.0, self.run.head.seq + self.staged.len() as u64));
        self.expected = Some(expected);
    }

    pub(crate) fn new(engine: Engine, run: Run) -> Self {
        // Align to a multiple, so that writers that each add only a few events still reach a snapshot.
        let next_snapshot = (run.head.seq + 1).next_multiple_of(EVENTS_PER_SNAPSHOT);
        Self {
            since: engine.now(),
            engine,
            run,
            texts: Texts::default(),
            secrets: Secrets::default(),
            staged: Vec::new(),
            keys: Vec::new(),
            expected: None,
            listed: None,
            next_snapshot,
            is_inert: false,
            relatives: BTreeMap::new(),
        }
    }

    /// A writer for a new run. `run` has no committed events, and its state already includes `staged`.
    pub(crate) fn with_staged(engine: Engine, run: Run, staged: Vec<Event>, texts: Texts) -> Self {
        Self {
            staged,
            texts,
            ..Self::new(engine, run)
        }
    }

    /// Applies the events that others have appended. Nothing may be staged.
    pub(crate) async fn read_on(&mut self) -> Result<Vec<Event>> {
        let entries = self.engine.advance(&mut self.run).await?;
        if !entries.is_empty() {
            self.listed = None;
        }
        Ok(entries.into_iter().map(|entry| entry.event).collect())
    }

    /// Commits the beginning of a new run.
    pub(crate) async fn commit_first(&mut self) -> Result<Lease> {
        // Take the lease first, so that the new run is never seen without a driver.
        let lease = self.engine.store().lease(&self.run.id).await?;
        let is_new = self.engine.store().head(&self.run.id).await?.seq == 0;
        if !is_new || self.commit(Some(lease.token())).await?.is_none() {
            return Err(Error::RunExists(self.run.id.clone()));
        }
        Ok(lease)
    }

    pub(crate) fn staged(&self) -> usize {
        self.staged.len()
    }

    /// The names of the worktrees that the staged events open.
    pub(crate) fn staged_worktrees(&self) -> impl Iterator<Item = &str> {
        self.staged.iter().filter_map(|event| match &event.fact {
            Fact::Decided(Decision::WorktreeOpened { name, .. }) => Some(name.as_str()),
            _ => None,
        })
    }

    pub(crate) async fn fetch_for(&mut self, workflow: &Workflow, at: &Address) -> Result<()> {
        self.engine
            .fetch(
                &self.run.id,
                texts_for(workflow, &self.run.state, at),
                &mut self.texts,
            )
            .await
    }

    pub(crate) async fn prepared(
        &mut self,
        workflow: &Workflow,
        attempt: AttemptId,
        view: WorkspaceView,
        workspace: &dyn Workspace,
    ) -> Result<Observation> {
        self.fetch_for(workflow, &attempt.at).await?;
        if workflow
            .phase(&self.run.state, &attempt.at)
            .is_some_and(|phase| phase.once)
        {
            self.inherit_once_calls(workflow, &attempt.at).await?;
        }
        let preparation = prepare(
            workflow,
            &self.run.state,
            &attempt.at,
            &view,
            self.engine.limits(),
            &mut self.texts,
        );
        if let Preparation::Ready {
            text: Some(prompt), ..
        } = &preparation
            && let Some(prompt) = self.texts.get(*prompt).filter(|_| view.artifacts.is_some())
        {
            // The prompt may name a file in place of a long output.
            let read = texts_for(workflow, &self.run.state, &attempt.at);
            for text in read.into_iter().filter_map(|text| self.texts.get(text)) {
                if let Some(name) = output_file(text).filter(|name| prompt.as_str().contains(name)) {
                    workspace
                        .put_artifact(&name, text.as_str().as_bytes())
                        .await
                        .map_err(Error::Workspace)?;
                }
            }
        }
        Ok(Observation::PhasePrepared {
            attempt,
            view,
            preparation,
        })
    }

    /// Ends the host's open delegated call, if any, because its result can no longer arrive.
    pub(crate) fn abandon_delegation(&mut self, workflow: &Workflow) -> Result<()> {
        let Some(open) = self.run.state.hosting.delegation.clone() else {
            return Ok(());
        };
        let ending = Ending::Failed {
            failure: Failure::Interrupted,
            detail: self.texts.add("its host gave no result"),
        };
        self.stage(workflow, &Observation::lost(open.attempt, ending))
    }

    pub(crate) fn stage(&mut self, workflow: &Workflow, observation: &Observation) -> Result<()> {
        let state = &mut self.run.state;
        let now = self.engine.now();
        let events = decide(workflow, state, now, observation)?;
        // Decide the rules upgrade second, so that a repeated or refused observation leaves the log
        // unchanged. This is safe because an upgrade changes only the version.
        if !events.is_empty()
            && let Some(upgrade) = state.upgrade()
        {
            self.staged.extend(decide(workflow, state, now, &upgrade)?);
        }
        self.staged.extend(events);
        Ok(())
    }

    /// Stages what the run's change will consist of after `next`, so that the machine knows it when it judges `next`.
    pub(crate) async fn inspect_before(
        &mut self,
        workflow: &Workflow,
        next: &Observation,
        workspace: &dyn Workspace,
    ) -> Result<()> {
        match self.change_to_inspect(next) {
            Some(change) => self.inspect(workflow, change, workspace).await,
            None => Ok(()),
        }
    }

    pub(crate) fn change_to_inspect(&self, next: &Observation) -> Option<Change> {
        next.tree().and_then(|_| self.run.state.change_after(next))
    }

    pub(crate) async fn inspect(
        &mut self,
        workflow: &Workflow,
        (baseline, tree, worktree): Change,
        workspace: &dyn Workspace,
    ) -> Result<()> {
        let earlier = &self
            .run
            .state
            .sandbox_at(&worktree.clone().unwrap_or_default())
            .inspection;
        let inspection = workspace
            .inspect(&baseline, &tree, earlier)
            .await
            .map_err(Error::Workspace)?;
        let inspected = match worktree {
            Some(at) => Observation::WorktreeInspected { at, inspection },
            None => Observation::ChangeInspected { inspection },
        };
        self.stage(workflow, &inspected)
    }

    pub(crate) fn add_masked(&mut self, text: &str) -> Hash {
        self.texts.add(self.secrets.mask(text))
    }

    /// Stages what somebody else may have done to the files during the attempt. `tree` is how it left them.
    pub(crate) async fn note_edits(
        &mut self,
        workflow: &Workflow,
        attempt: &AttemptId,
        (tree, undone): (Option<&str>, Option<Vec<String>>),
        workspace: &dyn Workspace,
    ) -> Result<()> {
        let state = &self.run.state;
        let (Some(visit), Some(after), true) = (state.current(attempt), tree, workspace.is_shared()) else {
            return Ok(());
        };
        let Activity::Calling {
            tree: Tree::Git(before),
            ..
        } = &visit.activity
        else {
            return Ok(());
        };
        let has_changed = before != after;
        if is_voided_by_undone_edit(workflow, state, &attempt.at) {
            let during = visit.called_at..=self.engine.now();
            let mut paths = match undone {
                Some(paths) => paths,
                None => workspace
                    .rewritten([before, after], during, visit.prompt.is_some() && !has_changed)
                    .await
                    .map_err(Error::Workspace)?,
            };
            paths.truncate(MOST_CHANGES);
            let attempt = attempt.clone();
            self.stage(workflow, &Observation::FilesRewritten { attempt, paths })?;
        }
        if has_changed {
            let attempt = attempt.clone();
            self.stage(workflow, &Observation::EditedMeanwhile { attempt })?;
        }
        Ok(())
    }

    /// Stages a call's result, and caches it under `key` if it passes immediately.
    pub(crate) fn stage_reusable(
        &mut self,
        workflow: &Workflow,
        ended: &Observation,
        key: Option<Hash>,
    ) -> Result<()> {
        let before = self.staged.len();
        self.stage(workflow, ended)?;
        let passed = self.staged[before..].iter().find_map(|event| match &event.fact {
            Fact::Decided(Decision::OutcomeReached { outcome, .. }) => Some(outcome.passed),
            _ => None,
        });
        let is_result = |event: &Event| matches!(event.fact, Fact::Observed(Observation::CallEnded { .. }));
        if let (Some(key), Some(true), Some(position)) =
            (key, passed, self.staged.iter().rposition(is_result))
        {
            self.keys.push((key, self.run.head.seq + position as u64 + 1));
        }
        Ok(())
    }

    /// No worker drives the run after the staged events, until a person resumes it.
    pub(crate) fn make_inert(&mut self) {
        self.is_inert = true;
        self.keys.push(imported::mark(
            &self.run.id,
            self.run.head.seq + self.staged.len() as u64,
        ));
    }

    /// Makes the staged events durable and returns them. If somebody else appended first, it drops them, loads
    /// the run again and returns None.
    pub(crate) async fn commit(&mut self, lease: Option<LeaseToken>) -> Result<Option<Vec<Event>>> {
        let events = std::mem::take(&mut self.staged);
        let mut keys = std::mem::take(&mut self.keys);
        if events.is_empty() {
            return Ok(Some(events));
        }
        if self.run.id.is_registry() {
            return Err(Error::RunExists(self.run.id.clone()));
        }
        if self.run.head.seq > 0
            && let Some(release) = imported::release(&self.run, &events)
        {
            self.is_inert = false;
            keys.push(release);
        }
        let named = events.iter().flat_map(|event| event.fact.texts());
        let blobs = named.collect::<BTreeSet<_>>().into_iter().map(|hash| {
            let text = self
                .texts
                .get(hash)
                .ok_or_else(|| Error::MissingText(self.run.id.clone(), hash))?;
            Ok(text.as_str().as_bytes().to_vec())
        });
        let blobs = blobs.collect::<Result<Vec<_>>>()?;
        let due = self.run.state.due();
        let listing = listing_of(&self.run.state, due);
        let commit = Commit::new(
            self.run.id.clone(),
            self.run.head,
            events.iter().map(Event::encode),
        )
        .with_blobs(blobs)
        .with_keys(keys)
        .expecting(self.expected.take())
        .with_listing(
            self.listed
                .as_ref()
                .is_none_or(|listed| *listed != listing)
                .then(|| listing.clone()),
        )
        .with_queue_entry(queue_entry(&self.run.state, due, self.since).filter(|_| !self.is_inert))
        .with_snapshot(self.snapshot_if_due(self.run.head.seq + events.len() as u64))
        .under(lease);
        match self.engine.store().append(commit).await {
            Ok(head) => {
                tracing::debug!(run = %self.run.id, seq = head.seq, events = events.len(), "committed");
                self.run.head = head;
                self.listed = Some(listing);
                Ok(Some(events))
            }
            Err(StoreError::Conflict { .. }) if self.run.head.seq == 0 => Ok(None),
            Err(StoreError::Conflict { .. }) => {
                self.listed = None;
                self.run = Box::pin(self.engine.load(&self.run.id)).await?;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn snapshot_if_due(&mut self, seq: u64) -> Option<Vec<u8>> {
        // Snapshot a long run when it ends: the final state is small, and replaces a snapshot that may be
        // large.
        let is_last = matches!(self.run.state.stage, Stage::Ended(_)) && seq >= EVENTS_PER_SNAPSHOT;
        let snapshot = (seq >= self.next_snapshot || is_last).then(|| self.run.state.snapshot())?;
        self.next_snapshot = seq + EVENTS_PER_SNAPSHOT.max(snapshot.len() as u64 / SNAPSHOT_BYTES_PER_EVENT);
        Some(snapshot)
    }
}

/// Evicts the texts that no active visit needs, so that memory does not grow with the length of a run.
pub(crate) fn forget_unneeded(texts: &mut Texts, workflow: &Workflow, state: &State) {
    let needed: BTreeSet<Hash> = state
        .busy()
        .flat_map(|at| texts_for(workflow, state, at))
        .collect();
    texts.retain(|hash| needed.contains(&hash));
}
