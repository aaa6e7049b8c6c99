//! Which files an objection stands against. Only work on the files answers it, and a command's report or cache is none.

use std::sync::Arc;

use crate::{Activity, Address, Cause, Outcome, Progress, Scope, State, Tree, outcome};

impl Outcome {
    /// Whether it is an objection that counts outside its mode too. A command's named exit, such as `no_tests`, cannot be
    /// declared a pass, so it is left to the mode's routes while the phase has rounds.
    pub(super) fn rejects_files(&self) -> bool {
        let is_named_exit = matches!(self.cause, Cause::Exit { .. }) && self.name != outcome::FAIL;
        self.objects() && self.judges_files() && (!is_named_exit || self.round == self.cap)
    }
}

impl Progress {
    fn own_rejected(&self) -> Option<&Tree> {
        self.outcome
            .as_ref()
            .filter(|latest| latest.objects())?
            .tree
            .as_ref()
    }

    /// The files that the phase's latest verdict objects to, or a verdict inside it.
    pub(super) fn rejected(&self) -> impl Iterator<Item = &Tree> {
        self.objected_to.iter().chain(self.own_rejected())
    }

    pub(crate) fn objects_to(&self, tree: &Tree) -> bool {
        self.own_rejected() == Some(tree) || self.objected_to.contains(tree)
    }
}

impl State {
    /// Call before `outcome` becomes the latest of its phase or its task.
    pub(super) fn note_objection(&mut self, at: &Address, outcome: &Outcome) {
        // An objection has no tree if the files changed during its call. It then stands against them as they are.
        let tree = || {
            outcome
                .tree
                .clone()
                .unwrap_or_else(|| self.tree(self.latest_tree_at(at)))
        };
        if at.task().is_some() {
            // A person who refuses a task, such as a grant, does not judge the files.
            if (outcome.rejects_files() || outcome.passed && outcome.judges_files())
                && outcome.cause != Cause::Person
            {
                let rejected = (!outcome.passed).then(tree);
                self.in_holder_of(at, |phase| {
                    phase.last_task_objects = rejected.is_some();
                    phase.objected_to.extend(rejected);
                });
            } else if matches!(outcome.cause, Cause::Unreadable(_)) {
                // It may have been meant as an objection.
                self.in_holder_of(at, |phase| phase.last_task_objects = true);
            }
            return;
        }
        // Work that no task has judged since does not answer a task's objection.
        let is_unanswered = self.progress(at).is_some_and(|phase| phase.last_task_objects);
        let rejected = (is_unanswered || outcome.objects() && outcome.judges_files()).then(tree);
        let has_inner_phases =
            matches!(outcome.cause, Cause::NestedMode | Cause::Parts { .. }) || self.leads.contains_key(at);
        self.phase(at, |phase| {
            if !has_inner_phases {
                phase.objected_to.clear();
            }
            phase.objected_to.extend(rejected);
        });
    }

    /// The visit `at` enters its mode or fans out, so the phases inside it judge anew.
    pub(super) fn forget_inner_objection(&mut self, at: &Address) {
        if !at.is_item()
            && self
                .progress(at)
                .is_some_and(|phase| !phase.objected_to.is_empty())
        {
            self.phase(at, |phase| phase.objected_to.clear());
        }
    }

    /// The mode of the visit `at` has ended. The objections of its phases become that visit's.
    pub(super) fn hand_on_objections(&mut self, at: &Address, ended: &Scope) {
        let counts = |latest: &Outcome| latest.passed || latest.rejects_files();
        let phases = ended.phases.values();
        let objecting = phases.filter(|phase| phase.outcome.as_ref().is_some_and(counts));
        let rejected = Vec::from_iter(objecting.flat_map(|phase| phase.rejected().cloned()));
        if !at.is_root() && !rejected.is_empty() {
            self.in_holder_of(at, |phase| phase.objected_to.extend(rejected));
        }
    }

    /// Changes the phase that keeps the objections of the visit `at`, unless that visit has files of its own. A task's are kept
    /// by its lead's phase, so asking another task about the same files does not answer them.
    fn in_holder_of(&mut self, at: &Address, change: impl FnOnce(&mut Progress)) {
        let mut holder = at.clone();
        while let Some(lead) = holder.lead() {
            holder = lead;
        }
        if self.worktree_key(at) == self.worktree_key(&holder.scope()) {
            self.phase(&holder, change);
        }
    }

    /// The call of the visit `at` is about to end on the tree `after`. If it is a command without write tools, the
    /// objections against the files before it stand against those too.
    pub(super) fn carry_objections(&mut self, at: &Address, after: &str) {
        let is_here = |other: &Address| self.worktree_key(other) == self.worktree_key(at);
        let activity = |at: &Address| self.visits.get(at).map(|visit| &visit.activity);
        let is_writing = |other: &Address| {
            matches!(activity(other), Some(Activity::Calling { .. }))
                && self.visits[other].writes
                && is_here(other)
        };
        let Some(before) = self.latest_tree_at(at).filter(|before| *before != after) else {
            return;
        };
        if !matches!(activity(at), Some(Activity::Calling { agent: false, .. }))
            || self.busy().any(is_writing)
        {
            return;
        }
        let before = Tree::Git(before.to_owned());
        let scopes = self.scopes.iter().filter(|(scope, _)| is_here(scope));
        let objecting = Vec::from_iter(scopes.flat_map(|(at, scope)| {
            let phases = scope.phases.iter().filter(|(_, phase)| phase.objects_to(&before));
            phases.map(|(name, _)| (at.clone(), name.clone()))
        }));
        for (scope, name) in objecting {
            let scope = self.scopes.get_mut(&scope).map(Arc::make_mut);
            if let Some(phase) = scope.and_then(|scope| scope.phases.get_mut(&name)) {
                Arc::make_mut(phase)
                    .objected_to
                    .insert(Tree::Git(after.to_owned()));
            }
        }
    }
}
