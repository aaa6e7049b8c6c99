//! `parallel`, `for_each` and `copies`: starting the parts, keeping to the concurrency, and joining.
//!
//! A part that waits for a person frees its slot for the other parts. When it resumes, its call is queued.

use std::collections::BTreeSet;

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::{Over, Target};
use crate::state::{Uncommitted, inside};
use crate::{
    Activity, Address, Cause, Decision, Hash, Origin, Outcome, State, Tree, WaitKind, Workflow, outcome,
};

impl Workflow {
    /// For each committing fan-out that ended with uncommitted changes, the git tree before those changes.
    pub(crate) fn leftovers<'s>(&'s self, state: &'s State) -> impl Iterator<Item = &'s String> {
        let commits = |mode, name| {
            self.mode(mode)
                .and_then(|mode| mode.phase(name))
                .is_some_and(|whole| whole.file_access.commits)
        };
        state
            .leftovers
            .iter()
            .filter(move |((mode, name), _)| commits(mode, name))
            .map(|(_, base)| base)
    }
}

impl<'a> Machine<'a> {
    pub(in crate::machine) fn check_parts(
        &self,
        here: &VisitRef,
        values: Option<Hash>,
        parts: &[(String, u64)],
    ) -> Judged {
        let keys = || parts.iter().map(|(key, _)| key);
        let fits = match here.phase.fan.as_ref().map(|fan| &fan.over) {
            _ if here.phase.worktree => false,
            Some(Over::Branches(names)) => values.is_none() && keys().eq(names),
            Some(Over::Copies(copies))
                if copies.of(&self.scope(here).inputs) != u32::try_from(parts.len()).ok() =>
            {
                false
            }
            _ => values.is_some() && keys().collect::<BTreeSet<_>>().len() == parts.len(),
        };
        if fits {
            Ok(())
        } else {
            Err(Refusal::Invalid("the phase has other parts"))
        }
    }

    pub(in crate::machine) fn fan_out(
        &mut self,
        here: &VisitRef,
        values: Option<Hash>,
        parts: &[(String, u64)],
    ) {
        let Some(fan) = &here.phase.fan else { return };
        let concurrency = fan.concurrency.of(&self.scope(here).inputs).unwrap_or(1);
        let shared_tree = fan.shared_tree;
        self.emit(Decision::FannedOut {
            at: here.at.clone(),
            values,
            parts: parts.to_vec(),
            concurrency,
            shared_tree,
        });
    }

    /// Whether others may be writing to the files while the visit `at` is under way.
    pub(in crate::machine) fn shares_tree(&self, at: &Address) -> bool {
        let around = self.state.fans_sharing_files(at);
        around
            .iter()
            .chain([at])
            .any(|fan| self.state.fans.get(fan).is_some_and(|fan| fan.shared_tree))
    }

    /// Whether other parts of a fan-out may make calls at the same time as the visit `at`.
    pub(in crate::machine) fn has_concurrent_parts(&self, at: &Address) -> bool {
        self.state.has_concurrent_parts(at)
    }

    /// The uncommitted changes of another part of the fan-out `whole`. They block the visit `at`, whose
    /// commit would include them.
    fn uncommitted_beside(&self, whole: &Address, at: &Address) -> Option<&Uncommitted> {
        self.uncommitted_in(whole)
            .filter(|uncommitted| uncommitted.part.is_beside(at))
    }

    pub(in crate::machine) fn uncommitted_in(&self, whole: &Address) -> Option<&Uncommitted> {
        let uncommitted = self.state.fans[whole].uncommitted.as_ref()?;
        self.workflow
            .phase(self.state, whole)?
            .file_access
            .commits
            .then_some(uncommitted)
    }

    /// Blocks the visit on another part's uncommitted changes, and returns whether it did. If that part has
    /// ended, only a person can remove them.
    pub(in crate::machine) fn hold_for_uncommitted(&mut self, here: &VisitRef) -> bool {
        let would_commit =
            (here.phase.commit.is_some() || here.phase.file_access.commits) && self.visit(here).is_new();
        if would_commit
            && self.state.worktree_of(&here.at).is_none()
            && self.workflow.leftovers(self.state).next().is_some()
        {
            self.pause(here, WaitKind::Leftovers, None);
            return true;
        }
        let around = self.state.fans_sharing_files(&here.at);
        let Some(other) = around
            .iter()
            .find_map(|whole| self.uncommitted_beside(whole, &here.at))
        else {
            return false;
        };
        if other.has_ended {
            self.pause(here, WaitKind::Leftovers, None);
        } else {
            self.emit(Decision::CallQueued { at: here.at.clone() });
        }
        true
    }

    /// Whether a part has a failing verdict that would change where the fan-out phase goes next.
    pub(in crate::machine) fn has_objection(&self, whole: &VisitRef) -> bool {
        let parts = self
            .state
            .fans
            .get(&whole.at)
            .into_iter()
            .flat_map(|fan| &fan.parts);
        let mut verdicts = parts
            .flat_map(|part| &part.outcome)
            .filter(|outcome| outcome.objects());
        verdicts.any(|verdict| {
            whole.is_objection(&verdict.name)
                && !whole.phase.goes_on_after(&verdict.name)
                && Self::part_may_end(whole, &verdict.name)
                && !whole.phase.item_loops.contains(&verdict.name)
        })
    }

    /// Ends the copies that had an error, once another copy has a failing verdict. Copies give one joint
    /// verdict, so a retry is not needed.
    pub(in crate::machine) fn end_failed_copies(&mut self, at: &Address) {
        let is_copies =
            |whole: &VisitRef| matches!(&whole.phase.fan, Some(fan) if matches!(fan.over, Over::Copies(_)));
        let fan = &self.state.fans[at];
        let is_at_rest = fan.begun == fan.parts.len() && inside(&self.state.busy, at).next().is_none();
        if !is_at_rest
            || !self
                .locate(at)
                .is_ok_and(|whole| is_copies(&whole) && self.has_objection(&whole))
        {
            return;
        }
        let failed = self
            .state
            .waits
            .values()
            .filter(|wait| wait.kind == WaitKind::Error);
        let failed = failed.filter(|wait| wait.at.whole().as_ref() == Some(at));
        let failed = Vec::from_iter(failed.filter_map(|wait| self.locate(&wait.at).ok()));
        if fan.ended + failed.len() == fan.parts.len() {
            for copy in failed {
                self.lift_wait(&copy);
                self.end_part(&copy);
            }
        }
    }

    pub(in crate::machine) fn repeat_part(&mut self, here: &VisitRef, feedback: Option<Hash>) {
        let Some(whole) = here.at.whole() else { return };
        let Some(position) = self.visit(here).position else {
            return;
        };
        self.emit(Decision::PhaseLeft { at: here.at.clone() });
        self.enter_part(&whole, position, here.at.visit() + 1, feedback);
    }

    pub(in crate::machine) fn enter_part(
        &mut self,
        whole: &Address,
        position: usize,
        visit: u32,
        feedback: Option<Hash>,
    ) -> Address {
        let fan = &self.state.fans[whole];
        let key = &fan.parts[position].key;
        let at = if fan.values.is_some() {
            whole.item_part(key, visit)
        } else {
            whole.branch_part(key, visit)
        };
        self.emit(Decision::PhaseEntered {
            at: at.clone(),
            origin: Origin::Part(position as u64),
            feedback,
        });
        at
    }

    /// Whether a part ends on this outcome: it must pass, be a skip, or have a route in the fan-out phase. On
    /// any other outcome, only that part pauses.
    pub(in crate::machine) fn part_may_end(here: &VisitRef, name: &str) -> bool {
        let whole = here.mode.whole_of(here.phase);
        let is_routed = whole
            .routes
            .get(name)
            .is_some_and(|target| *target != Target::Pause);
        here.passes(name) || name == outcome::SKIPPED || is_routed
    }

    /// Leaves every visit inside `whole`. None of them may be in a call.
    pub(in crate::machine) fn leave_parts(&mut self, whole: &Address) {
        let inside = self
            .state
            .visits
            .iter()
            .rev()
            .filter(|(at, _)| whole.contains(at) && *at != whole);
        for (at, activity) in inside
            .map(|(at, visit)| (at.clone(), visit.activity.clone()))
            .collect::<Vec<_>>()
        {
            if let Activity::Waiting(wait) = activity {
                self.emit(Decision::WaitLifted { at: at.clone(), wait });
            }
            self.emit(Decision::PhaseLeft { at });
        }
    }

    pub(in crate::machine) fn end_part(&mut self, here: &VisitRef) {
        self.emit(Decision::PhaseLeft { at: here.at.clone() });
        self.emit(Decision::PartEnded { at: here.at.clone() });
    }

    /// Joins the parts. The outcome is the first failing verdict in declared order, if there is one. It is
    /// bound to a tree only if all parts that judged the files judged that tree.
    pub(in crate::machine) fn join(&mut self, here: &VisitRef<'a>, text: Option<Hash>, present: Tree) {
        let outcomes = || {
            self.state.fans[&here.at]
                .parts
                .iter()
                .flat_map(|part| &part.outcome)
        };
        let counted = || outcomes().filter(|outcome| outcome.cause != Cause::Condition);
        let is_copies = matches!(
            here.phase.fan.as_ref().map(|fan| &fan.over),
            Some(Over::Copies(_))
        );
        // Copies have no declared order, so the order of the gate's `others` decides.
        let others = match here.phase.gate() {
            Some(gate) if is_copies => &gate.others[..],
            _ => &[],
        };
        let failing = counted().filter(|outcome| !outcome.passed && !outcome.is_done_over_objection());
        // A part's error must not hide another part's verdict.
        let mut deciding = failing.min_by_key(|outcome| {
            (
                !outcome::is_verdict(&outcome.name),
                others.iter().position(|other| *other == outcome.name),
            )
        });
        if deciding.is_none() && is_copies {
            deciding = counted().next();
        }
        let name = deciding.map_or(here.phase.passing[0].clone(), |outcome| outcome.name.clone());
        // A part with a worktree has judged other files than these. The event counts every nested mode, as stored ones do.
        let mut judged = outcomes()
            .filter(|outcome| {
                (outcome.judges_files() || outcome.cause == Cause::UnjudgedMode) && !here.phase.worktree
            })
            .map(|outcome| &outcome.tree);
        let (cause, tree) = match judged.next() {
            Some(first) => {
                let all_agree = judged.all(|tree| tree == first);
                let tree = if all_agree { first.clone() } else { None };
                (Cause::Parts { judged: true }, tree)
            }
            None => (Cause::Parts { judged: false }, Some(present)),
        };
        let overridden = outcomes().any(|outcome| outcome.overridden);
        let has_objection = outcomes().any(Outcome::is_done_over_objection);
        let is_panel =
            is_copies && here.phase.gate().is_some() && !here.phase.writes() && !self.shares_tree(&here.at);
        // Copies give one joint verdict, so start again if they passed on different trees.
        if is_panel && here.passes(&name) && tree.is_none() && !overridden {
            let origin = Origin::Required {
                by: here.phase.name.clone(),
            };
            let feedback = self.visit(here).feedback;
            return self.move_to(here, &here.phase.name, origin, feedback);
        }
        let mut finding = Finding::new(&name, cause).text(text).on(tree);
        finding.overridden = overridden;
        finding.has_objection = has_objection;
        self.conclude(here, finding);
    }
}
