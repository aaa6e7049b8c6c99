//! Starting child work when there is room for it: the parts of a fan-out, a function's steps, and a lead's tasks.
//!
//! Each kind has a limit and a rule for what is next, and [`Machine::fill_slots`] starts work within those. The kinds record
//! different events for a start, and the order of those events is part of the rules.

use std::collections::BTreeSet;

use crate::machine::{Machine, VisitRef};
use crate::state::inside;
use crate::tools::TaskRef;
use crate::{Activity, Address, Decision, Stage, WaitKind, Work};

/// A function's further steps are queued, so that the cost of a step does not grow with the number requested.
const STEPS_AT_ONCE: usize = 128;
/// How many tasks of one lead work at once.
const ROLES_AT_ONCE: usize = 8;

/// The running children of one visit, and the concurrency limit.
struct Slots {
    parent: Address,
    taken: BTreeSet<Address>,
    limit: usize,
}

/// One way to start child work.
enum Start {
    /// A call inside a part of a fan-out, which had to queue.
    QueuedCall(Address),
    /// The part of a fan-out at this position.
    Part(usize),
    /// A step of a function.
    Step(Address),
    /// A task that a lead has spawned.
    Task(Address),
}

impl Machine<'_> {
    /// Runs after each observation.
    pub(in crate::machine) fn schedule(&mut self) {
        self.schedule_worktrees();
        self.schedule_fan_outs();
        if !self.events.is_empty() {
            if self.workflow.is_function() {
                self.schedule_steps()
            } else {
                self.schedule_tasks()
            }
        }
    }

    /// Starts what `next` names, for as long as a slot is free.
    fn fill_slots(&mut self, mut slots: Slots, next: impl Fn(&Self) -> Option<Start>) {
        while slots.taken.len() < slots.limit
            && let Some(start) = next(self)
            && let Some(started) = self.start_child(&slots.parent, start)
        {
            slots.taken.insert(started.just_inside(&slots.parent));
        }
    }

    /// Returns the visit that has started.
    fn start_child(&mut self, parent: &Address, start: Start) -> Option<Address> {
        match start {
            Start::QueuedCall(at) => {
                self.emit(Decision::CallDequeued { at: at.clone() });
                Some(at)
            }
            Start::Part(position) => {
                let fan = &self.state.fans[parent];
                if fan.plan.is_some() {
                    self.open_worktree(parent.item_part(&fan.parts[position].key, 1));
                }
                Some(self.enter_part(parent, position, 1, self.state.visits[parent].feedback))
            }
            Start::Step(at) => {
                let (here, attempt) = (self.locate(&at).ok()?, self.state.attempt(&at)?);
                if self.state.budget_left().used_up().next().is_some() {
                    self.pause(&here, WaitKind::Budget, None);
                } else {
                    self.begin_call(&here, &attempt, None, self.tree(None));
                }
                Some(at)
            }
            Start::Task(at) => {
                if self.workflow.phase(self.state, &at)?.worktree {
                    self.open_worktree(at.clone());
                }
                self.emit(Decision::TaskBegan { at: at.clone() });
                Some(at)
            }
        }
    }

    /// Fills each fan-out that the events so far have touched, and joins those whose parts have all ended.
    fn schedule_fan_outs(&mut self) {
        if self.state.fans.is_empty() || self.state.stage != Stage::Active {
            return;
        }
        let addresses = self.events.iter().filter_map(|event| event.fact.address());
        let touched: BTreeSet<_> = addresses
            .flat_map(|at| self.state.fans_around(at).into_iter().chain([at.clone()]))
            .collect();
        // Innermost first, because an outer fan-out treats a part with no busy visit as waiting.
        for at in touched.into_iter().rev() {
            if !self.state.fans.contains_key(&at) || self.state.visits[&at].activity != Activity::Nested {
                continue;
            }
            self.end_failed_copies(&at);
            let fan = &self.state.fans[&at];
            if fan.ended == fan.parts.len() {
                self.emit(Decision::PartsEnded { at });
            } else {
                self.fill_fan_out(&at);
            }
        }
    }

    /// Calls that have queued go before parts that have not begun.
    fn fill_fan_out(&mut self, at: &Address) {
        // A part with uncommitted changes blocks the other parts, even while it waits.
        let holder = self
            .uncommitted_in(at)
            .filter(|own| !own.has_ended)
            .map(|own| own.part.clone());
        // No part starts during one of these waits, since it would block too.
        let is_blocked = self.state.waits.values().next_back().is_some_and(|wait| {
            let would_recur = match wait.kind {
                WaitKind::Budget | WaitKind::Login => true,
                WaitKind::Leftovers | WaitKind::Protected => {
                    self.state.worktree_key(&wait.at) == self.state.worktree_key(at)
                }
                _ => false,
            };
            would_recur && at.contains(&wait.at)
        });
        let next = |machine: &Self| {
            let may_go_on =
                |queued: &&Address| holder.as_ref().is_none_or(|holder| !holder.is_beside(queued));
            if let Some(queued) = inside(&machine.state.queued, at).find(may_go_on) {
                return Some(Start::QueuedCall(queued.clone()));
            }
            let fan = &machine.state.fans[at];
            let may_begin = holder.is_none() && !is_blocked && !machine.is_full_with_merge_queue(at);
            fan.next_part().filter(|_| may_begin).map(Start::Part)
        };
        if next(self).is_some() {
            let limit = self.state.fans[at].concurrency as usize;
            self.fill_slots(
                Slots {
                    parent: at.clone(),
                    taken: self.parts_with(at, |_| true),
                    limit,
                },
                next,
            );
        }
    }

    /// A part in the merge queue makes no call. But if others began in its place, worktrees and conflicts would pile up.
    fn is_full_with_merge_queue(&self, fan: &Address) -> bool {
        let waiting = self
            .state
            .merge_queue
            .waiting
            .iter()
            .filter(|at| fan.contains(at))
            .count();
        waiting > 0
            && waiting + self.parts_with(fan, |_| true).len() >= self.state.fans[fan].concurrency as usize
    }

    /// The parts of `fan` that have a busy visit whose activity satisfies `counts`.
    fn parts_with(&self, fan: &Address, counts: impl Fn(&Activity) -> bool) -> BTreeSet<Address> {
        let busy = inside(&self.state.busy, fan).filter(|at| counts(&self.state.visits[*at].activity));
        busy.map(|at| at.just_inside(fan)).collect()
    }

    /// Whether a call of the visit `at` would exceed the concurrency of an enclosing fan-out.
    pub(in crate::machine) fn must_queue(&self, at: &Address) -> bool {
        self.state.fans_around(at).iter().any(|fan| {
            let limit = self.state.fans[fan].concurrency as usize;
            // Fast path: the limit cannot be exceeded unless there are more busy visits than slots.
            self.state.busy.len() > limit && {
                let calling = self.parts_with(fan, |activity| matches!(activity, Activity::Calling { .. }));
                calling.len() >= limit && !calling.contains(&at.just_inside(fan))
            }
        })
    }

    /// The function's steps that are neither queued nor waiting.
    fn busy_steps<'s>(&'s self, lead: &'s Address) -> impl Iterator<Item = &'s Address> {
        inside(&self.state.busy, lead).filter(|at| at.phase() == Work::STEP)
    }

    /// Begins a step that its function has just asked for, or queues it.
    pub(in crate::machine) fn begin_step(&mut self, here: &VisitRef) {
        let Some(lead) = here.at.lead() else { return };
        let is_full = self.state.busy.len() > STEPS_AT_ONCE
            && self
                .busy_steps(&lead)
                .filter(|at| **at != here.at)
                .take(STEPS_AT_ONCE)
                .count()
                == STEPS_AT_ONCE;
        if is_full {
            self.emit(Decision::CallQueued { at: here.at.clone() });
        } else {
            self.start_child(&lead, Start::Step(here.at.clone()));
        }
    }

    /// A stalled function must not run its steps.
    fn schedule_steps(&mut self) {
        let Some(lead) = self.state.queued.first().and_then(Address::lead) else {
            return;
        };
        if self.state.stage != Stage::Active || self.state.stall().is_some() {
            return;
        }
        let taken = self.busy_steps(&lead).take(STEPS_AT_ONCE).cloned().collect();
        let slots = Slots {
            parent: lead,
            taken,
            limit: STEPS_AT_ONCE,
        };
        self.fill_slots(slots, |machine| {
            machine.state.queued.first().cloned().map(Start::Step)
        });
    }

    fn schedule_tasks(&mut self) {
        if self.state.stage != Stage::Active {
            return;
        }
        let leads: Vec<_> = self.state.leads.keys().cloned().collect();
        for lead in leads {
            if self.state.leads[&lead].awaits_approval
                && let Ok(here) = self.locate(&lead)
            {
                self.wake_if_due(&here);
            }
            let eligible = self.eligible_tasks(&lead);
            let is_held = |machine: &Self, at: &Address| machine.state.visits[at].activity == Activity::Held;
            let taken = eligible.iter().filter(|at| !is_held(self, at)).cloned().collect();
            let slots = Slots {
                parent: lead,
                taken,
                limit: ROLES_AT_ONCE,
            };
            self.fill_slots(slots, |machine| {
                eligible
                    .iter()
                    .find(|at| is_held(machine, at))
                    .cloned()
                    .map(Start::Task)
            });
        }
    }

    /// The lead's tasks that may run now, in spawn order. A task that may write runs alone, or only with others
    /// that have worktrees too, so that the files do not change under a verdict. It also waits while an approval is pending.
    fn eligible_tasks(&self, lead: &Address) -> Vec<Address> {
        let roles = self
            .state
            .tasks(lead)
            .filter(|(_, task)| matches!(task.work, Work::Role { .. } | Work::Installed { .. }));
        let mut roles: Vec<_> = roles
            .map(|(at, task)| (TaskRef::Open(at, task).number(), at.clone()))
            .collect();
        roles.sort();
        let mut eligible = Vec::new();
        let mut first = None;
        for (_, at) in roles.into_iter().take(ROLES_AT_ONCE) {
            let phase = self.workflow.phase(self.state, &at);
            let writes = phase.is_some_and(|phase| phase.file_access.writes);
            let is_apart = writes && phase.is_some_and(|phase| phase.worktree);
            if *first.get_or_insert((writes, is_apart)) != (writes, is_apart)
                || (writes && self.is_approval_pending())
            {
                break;
            }
            eligible.push(at);
            if writes && !is_apart {
                break;
            }
        }
        eligible
    }
}
