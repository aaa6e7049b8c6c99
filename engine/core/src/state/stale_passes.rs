//! Passes that are about an earlier version of the files than a commit has. Unless the mode says which passes it needs, a person decides.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mode::{Reach, Requirement};
use crate::{Address, Cause, Kind, Mode, Progress, Scope, State, Tree, Workflow};

/// A phase's latest pass of a version of the run's change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// Each is a mode's key and one of its phases, the outermost first. The last has passed.
    phases: Vec<(String, String)>,
    tree: String,
    has_changed_files: bool,
}

impl State {
    /// The phases whose pass is about another snapshot than the `tree` that the visit `at` commits, each with that snapshot.
    /// The root's address stands for a commit after the run's end.
    #[doc(hidden)]
    pub fn stale_passes(&self, workflow: &Workflow, at: &Address, tree: &str) -> Vec<(String, String)> {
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
        passes.retain(|pass| pass.tree != tree && pass.is_needed(workflow));
        Vec::from_iter(passes.into_iter().map(|Pass { phases, tree, .. }| {
            (
                Vec::from_iter(phases.into_iter().map(|(_, phase)| phase)).join("/"),
                tree,
            )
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
                phases: Vec::new(),
                tree: tree.to_owned(),
                has_changed_files: phase.idle_rounds == 0,
            });
            for mut pass in own.into_iter().chain(phase.stale_inside.iter().cloned()) {
                pass.phases.insert(0, (scope.mode.clone(), name.clone()));
                passes.push(pass);
            }
        }
        passes
    }

    /// Whether the run began on these files, or has last committed them.
    fn is_before_change(&self, tree: &str) -> bool {
        let mut earlier = self.base_tree.iter().chain(self.delivery.committed.last());
        earlier.any(|earlier| earlier == tree) || self.delivery.has_committed(tree)
    }

    /// The mode of the visit `at` has ended. Its outcome stands only for the passes on its last files.
    pub(super) fn hand_on_stale_passes(&mut self, at: &Address, ended: &Scope) {
        // A lead may leave any task out, so no pass of one is needed.
        if at.is_root() || at.task().is_some() {
            return;
        }
        let mut stale = self.passes_in(ended);
        stale.retain(|pass| !matches!(&ended.tree, Some(Tree::Git(last)) if *last == pass.tree));
        for pass in stale {
            self.phase(at, |phase| {
                phase
                    .stale_inside
                    .retain(|of_earlier_item| of_earlier_item.phases != pass.phases);
                phase.stale_inside.push(pass);
            });
        }
    }

    pub(super) fn note_commit_in_scopes(&mut self, at: &Address) {
        let seq = self.seq;
        for scope in self.phases_around(at).into_keys() {
            if let Some(scope) = self.scopes.get_mut(&scope) {
                Arc::make_mut(scope).committed_seq = Some(seq);
            }
        }
    }
}

impl Pass {
    fn outermost(&self) -> &str {
        self.phases.first().map_or("", |(_, phase)| phase)
    }

    /// The engine holds a commit to the `named` phases themselves, but not to the passes inside them.
    fn is_inside(&self, named: &[&Requirement]) -> bool {
        self.phases.len() > 1 && is_among(self.outermost(), named)
    }

    /// A command that has used its write tools, such as a formatter, is no check. A nested mode's rules for `end` may leave a phase out.
    fn is_needed(&self, workflow: &Workflow) -> bool {
        let own = self
            .phases
            .last()
            .and_then(|(mode, phase)| workflow.mode(mode)?.phase(phase));
        let is_left_out = |(mode, phase): &(String, String)| {
            let named = workflow.mode(mode).map(|mode| mode.needed_for(&[Reach::End]));
            named.is_some_and(|named| !named.is_empty() && !is_among(phase, &named))
        };
        !own.is_some_and(|phase| {
            matches!(phase.kind, Kind::Run { .. }) && phase.writes() && self.has_changed_files
        }) && !self.phases.iter().skip(1).any(is_left_out)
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
