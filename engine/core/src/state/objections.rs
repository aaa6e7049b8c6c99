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
    /// Whether the phase, or one inside it, has last judged against these files.
    pub(super) fn objects_to(&self, tree: &Tree) -> bool {
        let own = self.outcome.as_ref().filter(|latest| latest.objects());
        [own.and_then(|own| own.tree.as_ref()), self.objected_to.as_ref()].contains(&Some(tree))
    }
}

impl State {
    /// Call before `outcome` becomes the phase's latest.
    pub(super) fn note_objection(&mut self, at: &Address, outcome: &Outcome) {
        // An objection has no tree if the files changed during its call. It then stands against them as they are.
        let tree = || {
            outcome
                .tree
                .clone()
                .unwrap_or_else(|| self.tree(self.latest_tree_at(at)))
        };
        let objected_to = (outcome.objects() && outcome.judges_files()).then(tree);
        let has_inner_phases = matches!(outcome.cause, Cause::NestedMode | Cause::Parts { .. });
        if objected_to.is_some() || !has_inner_phases {
            self.phase(at, |phase| phase.objected_to = objected_to);
        }
    }

    /// The visit `at` enters its mode or fans out, so the phases inside it judge anew.
    pub(super) fn forget_inner_objection(&mut self, at: &Address) {
        if !at.is_item() && self.progress(at).is_some_and(|phase| phase.objected_to.is_some()) {
            self.phase(at, |phase| phase.objected_to = None);
        }
    }

    /// The mode of the visit `at` has ended. An objection to the files that it last judged becomes that phase's.
    pub(super) fn hand_on_objection(&mut self, at: &Address, ended: &Scope) {
        let counts = |latest: &Outcome| latest.passed || latest.rejects_files();
        let objects = |tree: &Tree| {
            let mut phases = ended.phases.values();
            phases.any(|phase| phase.objects_to(tree) && phase.outcome.as_ref().is_some_and(counts))
        };
        let has_own_files = self.worktree_key(at) != self.worktree_key(&at.scope());
        if ended.tree.as_ref().is_some_and(objects) && !at.is_root() && at.task().is_none() && !has_own_files
        {
            self.phase(at, |phase| phase.objected_to.clone_from(&ended.tree));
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
                Arc::make_mut(phase).objected_to = Some(Tree::Git(after.to_owned()));
            }
        }
    }
}
