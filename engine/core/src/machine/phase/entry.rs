//! Whether a prepared phase may start: its condition, its cap and the evidence that it requires.

use super::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::{Requirement, artifact};
use crate::visit::{Stance, VisitContext};
use crate::{
    Activity, AttemptId, Cause, Decision, HeldStep, Kind, Origin, Preparation, Scope, Stage, Staleness, Tree,
    WaitKind, WorkspaceView, outcome,
};

/// How often a mode may go back for fresh evidence before it pauses. A capped verdict or a person's response
/// resets the count.
const UNBOUNDED_RETURNS: u32 = 3;

impl<'a> Machine<'a> {
    pub(in crate::machine) fn prepared(
        &mut self,
        attempt: &AttemptId,
        view: &WorkspaceView,
        preparation: &Preparation,
    ) -> Judged {
        if self.state.stage != Stage::Active || self.activity(attempt) != Some(Activity::Preparing) {
            return Ok(());
        }
        let here = self.locate(&attempt.at)?;
        self.check_fit(&here, preparation)?;
        self.accept();

        let tree = self.tree(view.tree.as_deref());
        let stance = self.context(&here).stance();
        // Do not send a lead back for evidence while it has open tasks, or for changes that its tasks made.
        let is_their_work = here.phase.changes_files() && !self.context(&here).is_edited(&tree);
        let has_spawned = self
            .state
            .leads
            .get(&here.at)
            .is_some_and(|lead| lead.open > 0 || (is_their_work && !lead.ended.is_empty()));
        let is_skipped = *preparation == Preparation::Skip;
        if !is_skipped && stance != Stance::Join && self.avoid_repeat(&here, &tree) {
            return Ok(());
        }
        if !is_skipped && self.hold_for_uncommitted(&here) {
            return Ok(());
        }
        if !is_skipped && stance != Stance::Join && !has_spawned {
            if !self.admit(&here, &tree) {
                return Ok(());
            }
            let sources = self.context(&here).sources();
            if self.visit(&here).is_new() && !sources.is_empty() {
                self.emit(Decision::SourcesRead {
                    at: here.at.clone(),
                    sources,
                });
            }
        }
        match preparation {
            Preparation::Skip => self.conclude(&here, Finding::new(outcome::SKIPPED, Cause::Condition)),
            Preparation::Failed { error } => {
                self.conclude(
                    &here,
                    Finding::new(outcome::ERROR, Cause::Template).text(Some(*error)),
                );
            }
            Preparation::Parts { values, parts } => self.fan_out(&here, *values, parts),
            Preparation::Worktrees {
                values,
                parts,
                after,
                budget,
            } => {
                self.fan_out(&here, *values, parts);
                self.plan_worktrees(&here, after, *budget);
            }
            Preparation::Ready { .. }
                if stance == Stance::Join && self.catch_up_with_branch(&here, &tree) => {}
            Preparation::Ready { text, .. } if stance == Stance::Join => self.join(&here, *text, tree),
            Preparation::Ready { .. } if self.is_over_budget(&here) => {
                self.pause(&here, WaitKind::Budget, None)
            }
            Preparation::Ready { .. } if self.is_over_item_budget(&here) => {
                self.pause(&here, WaitKind::ItemBudget, None)
            }
            Preparation::Ready { .. }
                if (here.phase.once || here.phase.as_user)
                    && self.hold_for_approval(&here, HeldStep::Call) => {}
            Preparation::Ready { text, inputs, .. } => match &here.phase.kind {
                Kind::Agent { .. } if self.state.is_hosted() && !here.phase.is_invocation() => {
                    self.emit(Decision::CallOffered {
                        at: here.at.clone(),
                        prompt: *text,
                        tree,
                    })
                }
                Kind::Agent { .. } | Kind::Run { .. } if self.must_queue(&here.at) => {
                    self.emit(Decision::CallQueued { at: here.at })
                }
                Kind::Agent { .. } | Kind::Run { .. } => self.begin_call(&here, attempt, *text, tree),
                Kind::Write => self.conclude(
                    &here,
                    Finding::new(outcome::DONE, Cause::Written).text(*text).on(tree),
                ),
                Kind::Approve { .. } => self.ask(&here, WaitKind::Approval, *text, tree),
                Kind::Ask => self.ask(&here, WaitKind::Question, *text, tree),
                Kind::Mode { key, .. } => self.nest(&here, key, *text, inputs),
                Kind::Install => self.install(&here, *text, tree),
                Kind::Merge => self.merge(&here, &tree),
                Kind::Take { .. } => self.take(&here, *text, &tree),
                Kind::Function => self.begin_lead(&here),
                Kind::Step => self.begin_step(&here),
                Kind::Parallel | Kind::Wait => {}
            },
        }
        Ok(())
    }

    fn check_fit(&self, here: &VisitRef, preparation: &Preparation) -> Judged {
        let applying = self.context(here).templates();
        let stance = self.context(here).stance();
        match (preparation, &here.phase.kind) {
            (Preparation::Skip, _) if applying.when.is_none() => {
                Err(Refusal::Invalid("the phase cannot be skipped"))
            }
            (Preparation::Skip | Preparation::Failed { .. }, _) => Ok(()),
            (Preparation::Parts { values, parts }, _) if stance == Stance::FanOut => {
                self.check_parts(here, *values, parts)
            }
            (Preparation::Worktrees { parts, after, .. }, _)
                if stance == Stance::FanOut && parts.len() == after.len() =>
            {
                self.check_worktrees(here, parts, after)
            }
            (
                Preparation::Ready {
                    text,
                    artifact,
                    collect,
                    commit_message,
                    inputs,
                    ..
                },
                kind,
            ) if stance != Stance::FanOut => {
                let expected = [
                    self.context(here).has_text(),
                    applying.artifact.is_some(),
                    applying.collect.is_some(),
                    applying.commit.is_some(),
                ];
                if [
                    text.is_some(),
                    artifact.is_some(),
                    collect.is_some(),
                    commit_message.is_some(),
                ] != expected
                {
                    return Err(Refusal::Invalid("the phase has other templates"));
                }
                if artifact
                    .iter()
                    .chain(collect)
                    .any(|name| artifact::check_name(name).is_err())
                {
                    return Err(Refusal::Invalid("the artifact's name is not a plain path"));
                }
                match kind {
                    Kind::Mode { key, .. } if stance != Stance::Join => {
                        crate::machine::phase::nested::check_inputs(self.inner_mode(key), inputs)
                    }
                    _ => Ok(()),
                }
            }
            _ => Err(Refusal::Invalid("the phase has other parts")),
        }
    }

    /// Returns whether the phase may start. If not, the run has been rerouted or paused.
    pub(in crate::machine) fn admit(&mut self, here: &VisitRef<'a>, tree: &Tree) -> bool {
        if !self.admit_part(here, tree) {
            return false;
        }
        if let Some(cap) = self.spent_cap(here) {
            self.exhaust(here, cap);
            return false;
        }
        // Evidence is checked for the fan-out phase, not for each item.
        here.at.is_item() || self.admit_evidence(here, tree)
    }

    /// Checks a fan-out's evidence again if the files were edited between two of its calls.
    fn admit_part(&mut self, here: &VisitRef<'a>, tree: &Tree) -> bool {
        let whole = self
            .context(here)
            .whole_after_edit(tree)
            .filter(|whole| whole.unmet(&whole.phase.requires, tree).is_some());
        let Some(whole) = whole.and_then(|whole| self.locate(whole.at).ok()) else {
            return true;
        };
        let has_objection = self.has_objection(&whole);
        self.leave_parts(&whole.at);
        // Join now: a restart would lose the failing verdict, which no other part can overturn.
        if has_objection {
            self.emit(Decision::PartsEnded { at: whole.at });
            return false;
        }
        self.emit(Decision::PartsAbandoned { at: whole.at.clone() });
        self.admit_evidence(&whole, tree)
    }

    fn admit_evidence(&mut self, here: &VisitRef<'a>, tree: &Tree) -> bool {
        let Some((required, because)) = self.context(here).unmet(&here.phase.requires, tree) else {
            return true;
        };
        self.emit(Decision::EvidenceRefused {
            at: here.at.clone(),
            required: required.phase.clone(),
            because,
        });
        if self.scope(here).refusals > UNBOUNDED_RETURNS {
            self.pause(here, WaitKind::Stale, None);
        } else {
            self.move_to(
                here,
                &required.entry,
                Origin::Required {
                    by: here.phase.name.clone(),
                },
                None,
            );
        }
        false
    }
}

impl<'a> VisitContext<'a> {
    /// The fan-out that this visit is a part of, if no call is running and the files changed since the last
    /// call.
    pub(crate) fn whole_after_edit(&self, tree: &Tree) -> Option<Self> {
        let (at, visit) = self.state.visits.get_key_value(&self.at.whole()?)?;
        let whole = Self {
            at,
            visit,
            phase: self.mode.phase(at.phase())?,
            ..*self
        };
        let shares_files =
            |other: &crate::Address| self.state.worktree_key(other) == self.state.worktree_key(self.at);
        let delegated = self
            .state
            .hosting
            .delegation
            .iter()
            .map(|open| open.attempt.clone());
        let is_in_use = || {
            self.state
                .calls()
                .chain(delegated)
                .any(|call| shares_files(&call.at))
        };
        (shares_files(at) && whole.is_edited(tree) && !is_in_use()).then_some(whole)
    }

    pub(crate) fn is_edited(&self, tree: &Tree) -> bool {
        matches!((tree, self.state.latest_tree_at(self.at)), (Tree::Git(now), Some(left)) if now != left)
    }

    /// Whether the visit's preparation has a text: a rendered template, the joined parts, or a nested mode's
    /// goal.
    pub(crate) fn has_text(&self) -> bool {
        self.templates().text.is_some()
            || self.stance() == Stance::Join
            || matches!(self.phase.kind, Kind::Mode { .. })
    }

    /// The first unmet requirement. Evidence is checked before every attempt, but a writer's own unfinished
    /// changes do not invalidate it.
    pub(crate) fn unmet<'r>(
        &self,
        required: &'r [Requirement],
        tree: &Tree,
    ) -> Option<(&'r Requirement, Staleness)> {
        if self.is_own_work(tree) {
            return None;
        }
        // A phase can be met by a skip, which does not answer what it said in an earlier run.
        let objects = |needed: &&Requirement| {
            self.state
                .has_inherited_objection_of(&self.at.scope(), needed, tree)
        };
        let objecting = || Some((required.iter().find(objects)?, Staleness::NotPassed));
        self.scope.unmet(required, tree).or_else(objecting)
    }

    pub(crate) fn is_own_work(&self, tree: &Tree) -> bool {
        (self.phase.changes_files() && self.visit.has_run && self.visit.is_unchanged_since_attempt(tree))
            || self.is_own_merge(tree)
    }
}

impl Scope {
    /// The first requirement that has no valid evidence for `tree`.
    pub(crate) fn unmet<'r>(
        &self,
        required: &'r [Requirement],
        tree: &Tree,
    ) -> Option<(&'r Requirement, Staleness)> {
        required.iter().find_map(|needed| {
            let latest = |name: &String| self.phases.get(name)?.outcome.as_ref();
            // A branch is skipped with its `parallel`.
            let skip_of_whole = || latest(&needed.entry).filter(|whole| whole.cause == Cause::Condition);
            let because = match latest(&needed.phase).or_else(skip_of_whole) {
                Some(latest) if latest.overridden => Staleness::Overridden,
                Some(latest) if latest.cause == Cause::Condition && needed.accepts_skip => return None,
                Some(latest) if latest.passed && latest.tree.as_ref() == Some(tree) => return None,
                Some(latest) if latest.passed => Staleness::TreeChanged,
                _ => Staleness::NotPassed,
            };
            Some((needed, because))
        })
    }
}
