//! Which files an objection stands against. Only work on the files answers it, and a command's report or cache is none.
//! Nor does a merge answer one, or a formatter a review.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::stale_passes::replace_passes;
use crate::mode::Requirement;
use crate::{Activity, Address, Cause, EarlierObjection, Outcome, Progress, Scope, State, Tree, outcome};

impl Outcome {
    /// Whether it is an objection that counts outside its mode too. A command's named exit, such as `no_tests`, cannot be
    /// declared a pass, so it is left to the mode's routes while the phase has rounds.
    pub(super) fn rejects_files(&self) -> bool {
        let is_named_exit = matches!(self.cause, Cause::Exit { .. }) && self.name != outcome::FAIL;
        self.objects() && self.judges_files() && (!is_named_exit || self.round == self.cap)
    }

    /// Whether it is such an objection as the outcome of the visit `at`.
    pub(super) fn rejects_files_at(&self, at: &Address) -> bool {
        self.rejects_files() && !is_response_to_lead(at, self)
    }
}

/// A person who answers a lead's request, such as for a grant, does not judge the files.
pub(super) fn is_response_to_lead(at: &Address, outcome: &Outcome) -> bool {
    at.task().is_some() && outcome.cause == Cause::Person
}

impl Progress {
    pub(crate) fn own_rejected(&self) -> Option<&Tree> {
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

    /// Whether its objections hold up a commit in another phase, or count outside its mode.
    pub(crate) fn counts_outside(&self) -> bool {
        self.outcome
            .as_ref()
            .is_none_or(|latest| latest.passed || latest.rejects_files())
    }

    pub(super) fn objects_to(&self, tree: &Tree) -> bool {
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
            if outcome.rejects_files_at(at) {
                // Whatever it has left in a worktree of its own, it may have judged the files that it was given.
                let given = self
                    .worktrees
                    .get(at)
                    .and_then(|own| own.change())
                    .map(|(from, _)| Tree::Git(from.into()));
                self.hand_on(at, Vec::from_iter(given.into_iter().chain([tree()])));
            }
            return;
        }
        let rejected = (outcome.objects() && outcome.judges_files()).then(tree);
        let has_inner_phases = matches!(
            outcome.cause,
            Cause::NestedMode | Cause::UnjudgedMode | Cause::Parts { .. }
        ) || self.leads.contains_key(at);
        self.phase(at, |phase| {
            if !has_inner_phases {
                phase.objected_to.clear();
            }
            phase.objected_to.extend(rejected);
        });
    }

    /// The phases whose objections in earlier runs stand against these files.
    fn inherited_objections_to<'s>(&'s self, tree: &'s Tree) -> impl Iterator<Item = &'s str> {
        let inherited = self.delivery.inherited_objections.iter();
        inherited
            .filter(move |objection| matches!(tree, Tree::Git(tree) if objection.trees.contains(tree)))
            .map(|objection| objection.phase.as_str())
    }

    pub(super) fn has_inherited_objection(&self, tree: &Tree) -> bool {
        self.inherited_objections_to(tree).next().is_some()
    }

    /// Whether the phase that is `needed` in `scope`, or anything inside it, objected to these files in an earlier run.
    pub(crate) fn has_inherited_objection_of(
        &self,
        scope: &Address,
        needed: &Requirement,
        tree: &Tree,
    ) -> bool {
        self.inherited_objections_to(tree).any(|phase| {
            let mut label = format!("{}/{}", scope.label_across_runs(), needed.entry);
            if needed.phase != needed.entry {
                label = format!("{label}/{}", needed.phase);
            }
            let inner = phase.strip_prefix(label.trim_start_matches('/'));
            inner.is_some_and(|inner| inner.is_empty() || inner.starts_with(['/', '[']))
        })
    }

    /// The phases whose last verdict was an objection in an earlier run.
    #[doc(hidden)]
    pub fn still_objecting(&self) -> Vec<String> {
        let inherited = self.delivery.inherited_objections.iter();
        let to_any_version = inherited.filter(|objection| objection.is_to_any_version());
        Vec::from_iter(to_any_version.map(|objection| objection.phase.clone()))
    }

    /// The phases that hold up a follow-up's commit of the snapshot `tree`, until a person decides to go without their pass.
    #[doc(hidden)]
    pub fn still_objecting_to_commit(&self, tree: &str) -> Vec<String> {
        // Without a base, the commit has nothing of the earlier change.
        if self
            .delivery
            .follows
            .as_ref()
            .is_none_or(|earlier| earlier.base.is_none())
        {
            return Vec::new();
        }
        let own = self.rejected_before_work().into_iter();
        let own = own.filter(|(_, rejected)| rejected == tree && self.base_tree.as_ref() != Some(rejected));
        Vec::from_iter(BTreeSet::from_iter(
            own.map(|(phase, _)| phase).chain(self.still_objecting()),
        ))
    }

    /// A phase withdraws an earlier run's objection to certain files by passing those very files.
    pub(super) fn withdraw_inherited_objection(&mut self, at: &Address, outcome: &Outcome) {
        if self.delivery.inherited_objections.is_empty() || !outcome.judges_files() {
            return;
        }
        let label = at.label_across_runs();
        let is_withdrawn = |objection: &EarlierObjection| {
            let has_passed = outcome.passed
                && matches!(&outcome.tree, Some(Tree::Git(tree)) if objection.trees.contains(tree));
            objection.phase == label && (has_passed || objection.is_to_any_version())
        };
        Arc::make_mut(&mut self.delivery)
            .inherited_objections
            .retain(|objection| !is_withdrawn(objection));
    }

    /// The visit `at` enters its mode or fans out, so the phases inside it judge anew.
    pub(super) fn forget_inner_verdicts(&mut self, at: &Address) {
        if !at.is_item()
            && self
                .progress(at)
                .is_some_and(|phase| !phase.objected_to.is_empty() || !phase.passes_inside.is_empty())
        {
            self.phase(at, |phase| {
                phase.objected_to.clear();
                phase.passes_inside.retain(|pass| pass.is_of_task);
            });
        }
    }

    /// The mode of the visit `at` has ended. The objections of its phases become that visit's.
    pub(super) fn hand_on_objections(&mut self, at: &Address, ended: &Scope) {
        let objecting = ended.phases.values().filter(|phase| phase.counts_outside());
        let rejected = Vec::from_iter(objecting.flat_map(|phase| phase.rejected().cloned()));
        if !at.is_root() && !rejected.is_empty() {
            self.hand_on(at, rejected);
        }
    }

    /// A task's objections are kept by its lead's phase, so asking another task about the same files does not answer them.
    fn hand_on(&mut self, at: &Address, rejected: Vec<Tree>) {
        let holder = at.outermost_lead();
        match self.worktree_of_part(&holder) {
            Some(worktree) => worktree.objected_to.extend(rejected),
            None => self.phase(&holder, |phase| phase.objected_to.extend(rejected)),
        }
    }

    /// The `part` has been merged into the files of `target`, which gave the tree `merged`. Call before that becomes their
    /// latest tree. From now on the verdicts in the part's worktree count for its phase.
    pub(super) fn take_verdicts_of(&mut self, part: &Address, target: &Address, merged: &str) {
        let before = self.latest_tree_at(target).map(str::to_owned);
        let Some(worktree) = self.worktree_of_part(part).filter(|_| part.task().is_none()) else {
            return;
        };
        let (mut rejected, mut passes) = (
            std::mem::take(&mut worktree.objected_to),
            std::mem::take(&mut worktree.passes),
        );
        let (from, to) = worktree.change().unzip();
        if to.is_some_and(|to| rejected.contains(&Tree::Git(to.into()))) {
            rejected.insert(Tree::Git(merged.into()));
        }
        // Only a part that began with these files can have worked on an objection to them.
        let unseen = before.filter(|before| from != Some(before));
        for pass in passes
            .iter_mut()
            .filter(|pass| worktree.latest_tree.as_ref() == Some(&pass.tree))
        {
            pass.merged = Some(merged.to_owned());
        }
        self.phase(part, |phase| {
            phase.objected_to.extend(rejected);
            replace_passes(&mut phase.passes_inside, passes, |_| false);
        });
        if let Some(before) = unseen {
            self.extend_objections(target, &before, merged, |_| false);
        }
    }

    /// The phases of `scope` that object to these files, and whether each is around the visit `at`. Such a phase is judging
    /// anew, so only the objections from inside it count.
    fn objecting<'s>(
        &'s self,
        at: &'s Address,
        scope: &'s Address,
        tree: &'s Tree,
    ) -> impl Iterator<Item = (&'s String, &'s Progress, bool)> {
        let phases = self.scopes.get(scope).into_iter().flat_map(|scope| &scope.phases);
        let objecting = phases.filter(move |(_, phase)| phase.objects_to(tree));
        objecting.filter_map(move |(name, phase)| {
            let is_around = at
                .ancestors()
                .any(|outer| outer.phase() == name && outer.scope() == *scope);
            (!is_around || phase.objected_to.contains(tree)).then_some((name, &**phase, is_around))
        })
    }

    /// Whether a phase of the modes around the visit `at` objects to these files.
    pub(crate) fn is_rejected_around(&self, at: &Address, tree: &Tree) -> bool {
        let around = at.ancestors().chain([Address::default()]);
        let mut scopes = around.filter(|outer| self.worktree_key(outer) == self.worktree_key(at));
        self.has_inherited_objection(tree)
            || scopes.any(|scope| {
                self.objecting(at, &scope, tree)
                    .any(|(_, phase, is_around)| is_around || phase.counts_outside())
            })
    }

    /// The call of the visit `at` is about to end on the tree `after`. If it is a command, the objections against the
    /// files before it stand against those too. One with write tools answers only those of other commands.
    pub(super) fn carry_objections(&mut self, at: &Address, after: &str) {
        let is_here = |other: &Address| self.worktree_key(other) == self.worktree_key(at);
        let activity = |at: &Address| self.visits.get(at).map(|visit| &visit.activity);
        let is_writing = |other: &Address| {
            other != at
                && matches!(activity(other), Some(Activity::Calling { .. }))
                && self.visits[other].writes
                && is_here(other)
        };
        let Some(Activity::Calling {
            agent: false,
            tree: Tree::Git(began),
            ..
        }) = activity(at)
        else {
            return;
        };
        if began == after || self.busy().any(is_writing) {
            return;
        }
        let (began, writes) = (began.clone(), self.visits[at].writes);
        let is_of_command = |latest: &Outcome| matches!(latest.cause, Cause::Exit { .. });
        self.extend_objections(at, &began, after, |phase| {
            writes && phase.outcome.as_ref().is_some_and(is_of_command)
        });
    }

    /// Has the objections to the tree `before`, in the worktree of the visit `at`, stand against `after` too.
    fn extend_objections(
        &mut self,
        at: &Address,
        before: &str,
        after: &str,
        is_answered: impl Fn(&Progress) -> bool,
    ) {
        let rejected = Tree::Git(before.to_owned());
        let scopes = self
            .scopes
            .keys()
            .filter(|scope| self.worktree_key(scope) == self.worktree_key(at));
        let objecting = Vec::from_iter(scopes.flat_map(|scope| {
            self.objecting(at, scope, &rejected)
                .filter(|(_, phase, _)| !is_answered(phase))
                .map(|(name, ..)| (scope.clone(), name.clone()))
        }));
        if self.has_inherited_objection(&rejected) {
            for objection in &mut Arc::make_mut(&mut self.delivery).inherited_objections {
                objection.carry(before, after);
            }
        }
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
