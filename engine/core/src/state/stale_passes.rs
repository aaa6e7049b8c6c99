//! Passes that are about an earlier version of the files than a commit has. Unless the mode says which passes it needs, a person decides.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::objections::is_response_to_lead;
use crate::mode::{Reach, Requirement};
use crate::{Address, Cause, Kind, Mode, Outcome, Progress, Scope, State, Tree, Workflow};

/// A phase's latest pass of a version of the run's change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// The outermost first. The last has passed.
    phases: Vec<PhaseName>,
    pub(super) tree: String,
    has_changed_files: bool,
    /// Its lead need not ask the role again, so no later outcome around it takes its place.
    pub(super) is_of_task: bool,
    /// What the files became when its worktree was merged.
    pub(super) merged: Option<String>,
}

/// A phase or a role, and the key of its mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct PhaseName {
    mode: String,
    name: String,
}

/// A pass of another snapshot than the one that is to be committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct StalePass {
    /// The phase's path, such as `work/test`.
    pub phase: String,
    pub tree: String,
}

impl State {
    /// The passes of other snapshots than the `tree` that the visit `at` commits.
    /// The root's address stands for a commit after the run's end.
    #[doc(hidden)]
    pub fn stale_passes(&self, workflow: &Workflow, at: &Address, tree: &str) -> Vec<StalePass> {
        let mut passes = Vec::new();
        if at.is_root() || self.delivery.ending.as_ref() == Some(at) {
            let named = workflow.root().needed_for(&[Reach::End]);
            passes = self.passes_at_end();
            passes.retain(|pass| named.is_empty() || pass.is_inside(&named));
        } else {
            for (outer, around) in self.phases_around(at) {
                let Some((scope, mode)) = self
                    .scopes
                    .get(&outer)
                    .and_then(|scope| Some((scope, workflow.mode(&scope.mode)?)))
                else {
                    continue;
                };
                let named = mode.needed_for(&Vec::from_iter(around.iter().cloned().map(Reach::Phase)));
                let is_committing = |pass: &Pass| outer == at.scope() && pass.outermost() == at.phase();
                passes.extend(self.passes_in(scope).into_iter().filter(|pass| {
                    match around.contains(pass.outermost()) {
                        // A phase around the committing one is judging anew.
                        true => is_committing(pass),
                        false => named.is_empty() || pass.is_inside(&named),
                    }
                }));
            }
        }
        let is_judged = self.stands_for_last_verdict(tree);
        let holds = |pass: &Pass| pass.tree == tree || (is_judged && pass.merged.as_deref() == Some(tree));
        let fresh = Vec::from_iter(passes.extract_if(.., |pass| holds(pass)));
        let is_renewed = |pass: &Pass| {
            pass.is_of_task
                && fresh
                    .iter()
                    .any(|other| other.phases.last() == pass.phases.last())
        };
        passes.retain(|pass| !is_renewed(pass) && pass.is_needed(workflow));
        Vec::from_iter(passes.into_iter().map(|Pass { phases, tree, .. }| StalePass {
            phase: Vec::from_iter(phases.into_iter().map(|phase| phase.name)).join("/"),
            tree,
        }))
    }

    /// The phase of the visit `at` and those that enclose it, by scope, as far as they work on the same files.
    fn phases_around(&self, at: &Address) -> BTreeMap<Address, BTreeSet<String>> {
        let mut around = BTreeMap::<_, BTreeSet<_>>::new();
        for visit in once(at.clone()).chain(at.ancestors()) {
            if self.worktree_key(&visit.scope()) == self.worktree_key(at) {
                around
                    .entry(visit.scope())
                    .or_default()
                    .insert(visit.phase().to_owned());
            }
        }
        around
    }

    pub(super) fn passes_at_end(&self) -> Vec<Pass> {
        match self.scopes.get(&Address::default()) {
            Some(root) => self.passes_in(root),
            None => self.delivery.passes.clone(),
        }
    }

    /// Those since the run's first write and the mode's last commit. An earlier one, such as a plan's, is about other work.
    fn passes_in(&self, scope: &Scope) -> Vec<Pass> {
        let is_recent =
            |phase: &Progress| Some(phase.judged_seq) > self.delivery.first_write.max(scope.committed_seq);
        // A merge stands for the verdicts that the parts have given in their worktrees.
        let has_judged_part = || {
            let parts = scope.phases.values().flat_map(|phase| &phase.parts);
            parts
                .flat_map(|part| &part.outcome)
                .any(|part| part.passed && part.judges_files())
        };
        let mut passes = Vec::new();
        for (name, phase) in scope.phases.iter().filter(|(_, phase)| is_recent(phase)) {
            let Some(outcome) = phase.outcome.as_ref().filter(|latest| latest.passed) else {
                continue;
            };
            let own = outcome.git_tree().filter(|tree| {
                (outcome.judges_files() || (outcome.cause == Cause::Merge && has_judged_part()))
                    && !self.is_before_change(tree)
            });
            let own = own.map(|tree| Pass {
                tree: tree.to_owned(),
                has_changed_files: phase.idle_rounds == 0,
                ..Pass::default()
            });
            let all = own.into_iter().chain(phase.passes_inside.iter().cloned());
            passes.extend(all.map(|pass| pass.inside(scope, name)));
        }
        passes
    }

    /// Whether the run began on these files, or has last committed them.
    fn is_before_change(&self, tree: &str) -> bool {
        let mut earlier = self.base_tree.iter().chain(self.delivery.committed.last());
        earlier.any(|earlier| earlier == tree) || self.delivery.has_committed(tree)
    }

    /// The mode of the visit `at` has ended. Its outcome stands only for its phases' passes on its last files.
    pub(super) fn hand_on_passes(&mut self, at: &Address, ended: &Scope) {
        let is_last = |tree: &str| matches!(&ended.tree, Some(Tree::Git(last)) if last == tree);
        let mut passes = self.passes_in(ended);
        passes.retain(|pass| pass.is_of_task || !is_last(&pass.tree));
        self.keep_passes(at, passes, |earlier| !earlier.is_of_task);
    }

    /// Call before the task `at` ends. A lead may leave a role out, but must not let its pass stand for files that have changed since.
    pub(super) fn note_pass_of_task(&mut self, at: &Address) {
        let Some(visit) = self.visits.get(at) else { return };
        let is_verdict = |outcome: &&Outcome| outcome.judges_files() && !is_response_to_lead(at, outcome);
        let Some(outcome) = visit.outcome.as_ref().filter(is_verdict) else {
            return;
        };
        // An agent that has changed the files only reports on its own work.
        let is_judge = outcome.cause == Cause::NestedMode || visit.first_tree == outcome.tree;
        let is_about_work = |tree: &&str| self.delivery.first_write.is_some() && !self.is_before_change(tree);
        let change = self
            .worktrees
            .get(at)
            .and_then(|own| own.change())
            .filter(|(from, to)| from != to);
        let passed = outcome
            .git_tree()
            .filter(|_| outcome.passed && is_judge)
            .filter(is_about_work);
        let pass = passed.map(|tree| Pass {
            tree: tree.to_owned(),
            is_of_task: true,
            merged: change
                .and(self.latest_tree_at(&self.merge_target(at)))
                .map(str::to_owned),
            ..Pass::default()
        });
        self.keep_passes(at, Vec::from_iter(pass), |earlier| earlier.phases.len() == 1);
    }

    /// Stores `passes` with the phase of the visit `at`, or with its outermost lead's phase if it is a task. A task also drops the
    /// earlier passes of its role that are `outdated`.
    fn keep_passes(&mut self, at: &Address, mut passes: Vec<Pass>, outdated: impl Fn(&Pass) -> bool) {
        let (holder, is_task) = (at.outermost_lead(), at.task().is_some());
        if let Some(scope) = self.scopes.get(&at.scope()).filter(|_| is_task) {
            passes = Vec::from_iter(passes.into_iter().map(|pass| pass.inside(scope, at.phase())));
        }
        let is_outdated = |earlier: &Pass| is_task && earlier.outermost() == at.phase() && outdated(earlier);
        if let Some(worktree) = self.worktree_of_part(&holder) {
            replace_passes(&mut worktree.passes, passes, is_outdated);
        } else if !passes.is_empty() || self.progress(&holder).is_some() {
            self.phase(&holder, |phase| {
                replace_passes(&mut phase.passes_inside, passes, is_outdated)
            });
        }
    }

    pub(super) fn note_commit_in_scopes(&mut self, at: &Address) {
        let seq = self.seq;
        for scope in self.phases_around(at).into_keys() {
            if let Some(scope) = self.scopes.get_mut(&scope) {
                let scope = Arc::make_mut(scope);
                scope.committed_seq = Some(seq);
                for phase in scope
                    .phases
                    .values_mut()
                    .filter(|phase| !phase.passes_inside.is_empty())
                {
                    Arc::make_mut(phase).passes_inside.clear();
                }
            }
        }
    }
}

/// Each `new` pass takes the place of the earlier one of the same phase.
pub(super) fn replace_passes(kept: &mut Vec<Pass>, new: Vec<Pass>, is_outdated: impl Fn(&Pass) -> bool) {
    kept.retain(|earlier| !is_outdated(earlier) && new.iter().all(|pass| pass.phases != earlier.phases));
    kept.extend(new);
}

impl Pass {
    fn outermost(&self) -> &str {
        self.phases.first().map_or("", |phase| &phase.name)
    }

    fn inside(mut self, scope: &Scope, name: &str) -> Self {
        self.phases.insert(
            0,
            PhaseName {
                mode: scope.mode.clone(),
                name: name.to_owned(),
            },
        );
        self
    }

    /// The engine holds a commit to the `named` phases themselves, but not to the passes inside them.
    fn is_inside(&self, named: &[&Requirement]) -> bool {
        self.phases.len() > 1 && is_among(self.outermost(), named)
    }

    /// A command that has used its write tools, such as a formatter, is no check.
    fn is_needed(&self, workflow: &Workflow) -> bool {
        let own = self
            .phases
            .last()
            .and_then(|phase| workflow.mode(&phase.mode)?.phase(&phase.name));
        let is_formatter = own.is_some_and(|phase| {
            matches!(phase.kind, Kind::Run { .. }) && phase.writes() && self.has_changed_files
        });
        !is_formatter
            && !self
                .phases
                .iter()
                .skip(1)
                .any(|phase| phase.is_left_out(workflow))
    }
}

impl PhaseName {
    /// Whether its mode's rules for `end` name only other phases. They cannot name a role.
    fn is_left_out(&self, workflow: &Workflow) -> bool {
        workflow.mode(&self.mode).is_some_and(|mode| {
            let named = mode.needed_for(&[Reach::End]);
            !named.is_empty()
                && !is_among(&self.name, &named)
                && mode.phase(&self.name).is_some_and(|phase| !phase.is_task)
        })
    }
}

fn is_among(phase: &str, named: &[&Requirement]) -> bool {
    named.iter().any(|needed| needed.phase == phase)
}

impl Mode {
    /// The phases that its rules or a `requires` name for reaching any of these.
    fn needed_for(&self, places: &[Reach]) -> Vec<&Requirement> {
        let rules = self.rules.iter().filter(|rule| places.contains(&rule.reach));
        let phases = places.iter().filter_map(|place| match place {
            Reach::Phase(name) => self.phase(name),
            Reach::End => None,
        });
        Vec::from_iter(
            rules
                .flat_map(|rule| &rule.only_after)
                .chain(phases.flat_map(|phase| &phase.requires)),
        )
    }
}
