//! Separating the run's changes from outside edits, and tracking when they are applied to a person's files.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Activity, Address, Decision, Fact, Observation, State, Time, Tree};

/// The data needed to separate a run's own changes from outside edits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Baseline {
    /// The git tree as the run began.
    pub tree: String,
    /// The trees before and after each change that no call of the run has made.
    pub outside_edits: Arc<Vec<(String, String)>>,
    /// When the run began.
    pub since: Time,
    /// When agents were at work on these files.
    pub agent_calls: Arc<Vec<RangeInclusive<Time>>>,
    /// The trees before and after each command that changed only what may be caches and reports.
    pub outputs: Arc<Vec<(String, String)>>,
}

impl Baseline {
    pub fn had_agent_at(&self, time: Time) -> bool {
        self.agent_calls.iter().any(|call| call.contains(&time))
    }

    #[must_use]
    pub fn without_outside_edits(&self) -> Self {
        Self {
            outside_edits: Arc::default(),
            ..self.clone()
        }
    }
}

/// The latest application of the run's changes to a person's own files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Apply {
    /// The run's tree.
    pub of: String,
    /// The person's trees.
    pub before: String,
    pub after: String,
    /// The files that get conflict markers.
    pub conflicts: Vec<String>,
    pub has_ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Edits {
    outside: Arc<Vec<(String, String)>>,
    /// The latest tree whose changes have all been attributed, to the run or to somebody else.
    known: Option<String>,
    /// The run cannot have changed the files since `known`.
    is_settled: bool,
    /// The calls under way that may write.
    writers: BTreeSet<Address>,
    /// Several writers ran at once, so the last one recorded may not have the latest tree.
    have_overlapped: bool,
    /// A merge was among them. To a call, its writes look like somebody else's.
    has_merged: bool,
    apply: Option<Apply>,
    agent_calls: Arc<Vec<RangeInclusive<Time>>>,
    outputs: Arc<Vec<(String, String)>>,
}

impl Edits {
    /// A host's agent may write at any time, so in a hosted run every change is the run's.
    pub(super) fn evolve(&mut self, fact: &Fact, is_hosted: bool) {
        match fact {
            Fact::Observed(Observation::ApplyBegan {
                of,
                before,
                after,
                conflicts,
                ..
            }) => {
                self.apply = Some(Apply {
                    of: of.clone(),
                    before: before.clone(),
                    after: after.clone(),
                    conflicts: conflicts.clone(),
                    has_ended: false,
                });
            }
            Fact::Observed(Observation::ApplyEnded { .. }) => {
                if let Some(apply) = &mut self.apply {
                    apply.has_ended = true;
                }
            }
            Fact::Observed(Observation::HistoryInherited { history }) => {
                self.agent_calls = Arc::new(history.agent_calls.clone())
            }
            Fact::Observed(Observation::RunForked { .. }) => self.apply = None,
            Fact::Observed(Observation::RunFollows { earlier }) => self.apply.clone_from(&earlier.applied),
            Fact::Observed(
                ended @ (Observation::CallEnded { attempt, .. } | Observation::MergeEnded { attempt, .. }),
            ) if self.writers.remove(&attempt.at) => {
                self.known = ended.tree().map(str::to_owned).or(self.known.take());
                self.is_settled = ended.tree().is_some() && !self.have_overlapped && !is_hosted;
                self.have_overlapped &= !self.writers.is_empty();
                self.has_merged &= !self.writers.is_empty();
            }
            Fact::Observed(Observation::EditedFromOutside { trees, .. })
                if !is_hosted && !self.has_merged =>
            {
                Arc::make_mut(&mut self.outside).extend(trees.iter().cloned());
            }
            Fact::Observed(observation) if is_hosted => {
                self.known = observation.tree().map(str::to_owned).or(self.known.take());
                self.is_settled = false;
            }
            Fact::Observed(Observation::PhasePrepared { view, .. }) if self.writers.is_empty() => {
                if let Some(tree) = &view.tree {
                    self.observe_tree(tree);
                }
            }
            Fact::Decided(Decision::CallStarted {
                attempt,
                role,
                writes,
                ..
            }) if *writes || role.is_none() => self.add_writer(&attempt.at),
            Fact::Decided(Decision::MergeRequested { at, .. }) => {
                self.add_writer(at);
                self.has_merged = true;
            }
            _ => {}
        }
    }

    fn add_writer(&mut self, at: &Address) {
        self.have_overlapped |= !self.writers.is_empty();
        self.writers.insert(at.clone());
        self.is_settled = false;
    }

    fn observe_tree(&mut self, tree: &str) {
        let before = self
            .known
            .replace(tree.to_owned())
            .filter(|before| self.is_settled && before != tree);
        self.is_settled = true;
        let Some(before) = before else { return };
        let outside = Arc::make_mut(&mut self.outside);
        let first = outside
            .pop_if(|(_, after)| *after == before)
            .map_or(before, |(first, _)| first);
        if first != tree {
            outside.push((first, tree.to_owned()));
        }
    }
}

#[doc(hidden)]
impl State {
    /// None until the run has seen its files.
    pub fn baseline(&self) -> Option<Baseline> {
        Some(Baseline {
            tree: self.base_tree.clone()?,
            outside_edits: self.edits.outside.clone(),
            agent_calls: self.edits.agent_calls.clone(),
            outputs: self.edits.outputs.clone(),
            since: self
                .delivery
                .follows
                .as_ref()
                .and_then(|earlier| earlier.base.as_ref())
                .map_or(self.started, |(_, since)| *since),
        })
    }

    /// The [`baseline`](Self::baseline), if the files are now `tree`. While no call can write, what has changed is an outside edit.
    pub fn baseline_with(&self, tree: &str) -> Option<Baseline> {
        let mut edits = self.edits.clone();
        if edits.writers.is_empty() {
            edits.observe_tree(tree);
        }
        Some(Baseline {
            outside_edits: edits.outside,
            ..self.baseline()?
        })
    }

    /// The git tree with all of the run's changes and all of its [`baseline`](Self::baseline)'s outside
    /// edits.
    pub fn final_tree(&self) -> Option<&str> {
        self.edits.known.as_deref()
    }

    /// The [`baseline`](Self::baseline) and the [`final_tree`](Self::final_tree) as they will be after the
    /// observation, and the key of the worktree that they are about.
    pub fn change_after(&self, observation: &Observation) -> Option<(Baseline, String, Option<Address>)> {
        let fact = Fact::Observed(observation.clone());
        if let Some((key, worktree)) = self.worktree_of_event(&fact) {
            let mut baseline = worktree.baseline()?;
            if let Observation::MergeEnded {
                files: Some(files), ..
            } = observation
            {
                baseline.tree = files.baseline.clone().unwrap_or(baseline.tree);
            }
            return Some((baseline, observation.tree()?.to_owned(), Some(key.clone())));
        }
        let mut baseline = self.baseline()?;
        let mut edits = self.edits.clone();
        edits.evolve(&fact, self.is_hosted());
        baseline.outside_edits = edits.outside;
        Some((baseline, edits.known?, None))
    }

    /// Notes that the agent of the visit `at` has worked until now.
    pub(super) fn note_agent_call(&mut self, at: &Address, since: Time) {
        let key = self.worktree_of(at).map(|(key, _)| key.clone());
        let calls = match key.and_then(|key| self.worktrees.get_mut(&key)) {
            Some(worktree) => &mut Arc::make_mut(worktree).agent_calls,
            None => &mut self.edits.agent_calls,
        };
        Arc::make_mut(calls).push(since..=self.updated);
    }

    /// Needs the visit as it was before the event.
    pub(super) fn note_outputs(&mut self, fact: &Fact) {
        let Fact::Observed(Observation::CallEnded {
            attempt,
            tree: Some(after),
            ..
        }) = fact
        else {
            return;
        };
        let with_outputs = self
            .visits
            .get(&attempt.at)
            .filter(|visit| visit.changes.is_some());
        if let Some(Activity::Calling {
            tree: Tree::Git(before),
            ..
        }) = with_outputs.map(|visit| &visit.activity)
            && before != after
        {
            let trees = (before.clone(), after.clone());
            Arc::make_mut(self.outputs_mut(&attempt.at)).push(trees);
        }
    }

    /// The files of the visit `from` reach those of the visit `to`. What checks have written stays their output there.
    pub(super) fn copy_outputs(&mut self, from: &Address, to: &Address) {
        let (copied, own) = (self.outputs_mut(from).clone(), self.outputs_mut(to));
        let shared = own
            .iter()
            .zip(copied.iter())
            .take_while(|(own, copied)| own == copied)
            .count();
        Arc::make_mut(own).extend_from_slice(&copied[shared..]);
    }

    fn outputs_mut(&mut self, at: &Address) -> &mut Arc<Vec<(String, String)>> {
        let key = self.worktree_key(at).cloned();
        match key.and_then(|key| self.worktrees.get_mut(&key)) {
            Some(worktree) => &mut Arc::make_mut(worktree).outputs,
            None => &mut self.edits.outputs,
        }
    }

    pub fn last_apply(&self) -> Option<&Apply> {
        self.edits.apply.as_ref()
    }
}
