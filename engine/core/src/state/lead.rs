//! A lead, its tasks, and the signals that they may take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{Activity, Address, Cause, Hash, State, TaskSignature, Time, Tree, Visit, Work};

/// A phase that asks for tasks at run time. Only its open tasks are visits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    /// In the order in which they ended. Replaying them in this order makes the code deterministic.
    pub ended: Vec<EndedTask>,
    /// The number of tasks that have not ended.
    pub open: usize,
    /// How many of `ended` the lead has acted on.
    pub seen: u64,
    /// The number of tasks requested, by kind and key.
    pub(super) asked: BTreeMap<CompactString, BTreeMap<CompactString, u32>>,
    /// Whether the function failed, and its output. The phase ends when its last task has ended.
    pub returned: Option<(bool, Hash)>,
    /// The `name@version` to begin again as, in which case `returned` has the input.
    pub(crate) continues_as: Option<String>,
    /// The key of the task whose error the function has returned.
    pub(crate) failed_by: Option<String>,
    /// Whose result the function took whenever it had a choice, and how many tasks had ended then.
    pub picks: Vec<(u64, Address)>,
    pub patches: BTreeSet<String>,
    /// The number of role tasks spawned.
    pub(crate) children: u32,
    /// Hashes of the tool calls since the last progress. `repeats` counts the repeated, denied or
    /// deduplicated calls.
    pub(crate) tried: BTreeSet<Hash>,
    pub(crate) repeats: u32,
    pub(crate) is_circling: bool,
    /// In the current turn, a spawn was denied because an approval was pending.
    pub(crate) awaits_approval: bool,
    /// The task whose question the latest tool call answers.
    pub(crate) answering: Option<String>,
    /// Maps each task whose question was answered to the task that the answer started.
    pub(crate) answered: BTreeMap<String, String>,
    /// The lead has listed or searched the installed agents.
    pub(crate) has_discovered: bool,
}

/// The record of a task that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EndedTask {
    pub kind: CompactString,
    pub key: CompactString,
    /// The task's number among tasks with the same kind and key, from 1.
    pub visit: u32,
    pub signature: TaskSignature,
    pub outcome: CompactString,
    pub cause: Cause,
    pub passed: bool,
    pub overridden: bool,
    /// The tree that the outcome applies to.
    pub tree: Option<Tree>,
    pub text: Option<Hash>,
    /// The person who decided the outcome.
    pub by: Option<String>,
    /// The function could not deserialize the task's value.
    pub is_refused: bool,
    /// The lead asked for another task upon seeing this one end.
    pub(crate) was_acted_on: bool,
    /// What a retry of the run needs, unless the task is a step that has passed.
    pub(crate) remains: Option<Box<Remains>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Remains {
    pub(crate) task: Task,
    pub(crate) attempt: u32,
}

impl EndedTask {
    pub(crate) fn is(&self, task: &Address) -> bool {
        (self.kind.as_str(), Some(self.key.as_str()), self.visit) == (task.phase(), task.task(), task.visit())
    }
}

/// The extra state of a visit that is a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub work: Work,
    /// The task has been cancelled or force-completed.
    pub stopping: bool,
    pub(crate) by: Option<String>,
    /// The time of the task's latest event.
    pub(crate) touched: Time,
    /// Set if the lead force-completed the task. True means as failed.
    pub(crate) forced: Option<bool>,
    /// How many of a step's attempts have died with their process.
    pub crashes: u32,
    pub(crate) crash_limit: Option<u32>,
    /// What a step has last reported.
    pub progress: Option<Hash>,
}

/// The signals that have been sent to a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    /// Keyed by name, then by arrival order.
    pub(crate) untaken: BTreeMap<String, BTreeMap<u64, Hash>>,
    count: u64,
    /// Each name with an id that it has had.
    pub(crate) ids: BTreeSet<(String, String)>,
    /// The signal that each task took, kept so that it can be put back if the task is dropped.
    pub(crate) taken: BTreeMap<Address, (u64, Hash)>,
}

impl Lead {
    /// How many tasks the lead has asked for with the kind and key of `task`.
    pub fn asked(&self, task: &Address) -> u32 {
        let of_kind = self.asked.get(task.phase());
        of_kind
            .and_then(|keys| keys.get(task.task()?))
            .copied()
            .unwrap_or(0)
    }

    /// Whether an earlier execution has acted on what it knew after `delivered` tasks had ended.
    pub fn is_past(&self, delivered: u64) -> bool {
        delivered <= self.seen && !self.asked.is_empty()
    }

    pub(super) fn note_progress(&mut self) {
        self.tried.clear();
        self.repeats = 0;
    }

    /// The ended tasks that the lead has not seen yet.
    pub(crate) fn unseen(&self) -> &[EndedTask] {
        self.ended.get(self.seen as usize..).unwrap_or_default()
    }

    /// Whether the lead's code must run: it has not returned, and has unseen results or no open task.
    pub(crate) fn is_runnable(&self) -> bool {
        self.returned.is_none() && (self.open == 0 || self.seen < self.ended.len() as u64)
    }
}

impl State {
    /// The tasks of the lead `at` that have not ended.
    pub fn tasks<'a>(&'a self, at: &'a Address) -> impl Iterator<Item = (&'a Address, &'a Task)> {
        let inside = self
            .visits
            .range(at..)
            .take_while(|(inner, _)| at.contains(inner));
        let own = inside.filter(|(inner, _)| inner.lead().as_ref() == Some(at));
        own.filter_map(|(inner, visit)| Some((inner, visit.task.as_ref()?)))
    }

    /// The wait and the reason, if a function's code has stalled.
    pub fn stall(&self) -> Option<(crate::WaitId, Hash)> {
        self.leads
            .keys()
            .find_map(|at| match self.visits.get(at)?.activity {
                Activity::Waiting(id) => Some((
                    id,
                    self.waits
                        .get(&id)
                        .filter(|wait| wait.kind == crate::WaitKind::Stalled)?
                        .text?,
                )),
                _ => None,
            })
    }

    /// The signals that no task has taken, each with its name, oldest first.
    pub fn unread_signals(&self) -> Vec<(&str, Hash)> {
        let by_name = self.mailbox.untaken.iter();
        let all = by_name.flat_map(|(name, values)| {
            values
                .iter()
                .map(move |(number, value)| (number, (name.as_str(), *value)))
        });
        BTreeMap::from_iter(all).into_values().collect()
    }

    /// Whether the run is active but its function has stalled.
    pub fn is_stalled(&self) -> bool {
        self.stage == crate::Stage::Active && self.stall().is_some()
    }

    pub(super) fn open_task(&mut self, at: &Address, work: &Work, seen: Option<u64>) {
        let Some(key) = at.task() else { return };
        let Some(lead) = at.lead().and_then(|lead| self.leads.get_mut(&lead)) else {
            return;
        };
        lead.open += 1;
        lead.seen = seen.unwrap_or(lead.seen);
        if let Some(cause) = seen.and_then(|seen| lead.ended.get_mut((seen as usize).checked_sub(1)?)) {
            cause.was_acted_on = true;
        }
        let asked = lead
            .asked
            .entry(at.phase().into())
            .or_default()
            .entry(key.into())
            .or_default();
        *asked = at.visit().max(*asked);
        let task = Some(Task {
            work: work.clone(),
            stopping: false,
            by: None,
            touched: self.updated,
            forced: None,
            crashes: 0,
            crash_limit: None,
            progress: None,
        });
        let feedback = if let Work::Role { message } | Work::Installed { message, .. } = work {
            Some(*message)
        } else {
            None
        };
        lead.children += u32::from(feedback.is_some());
        self.visits.insert(
            at.clone(),
            Visit {
                task,
                feedback,
                turn: 1,
                attempt: 1,
                ..Visit::default()
            }
            .into(),
        );
        let is_child = matches!(work, Work::Child { .. });
        self.visit(at, |visit| {
            visit.activity = if is_child {
                Activity::Telling
            } else {
                Activity::Idle
            }
        });
        self.latest = at.clone();
    }

    pub(super) fn stop_task(&mut self, at: &Address) {
        self.visit(at, |visit| {
            let Some(task) = &mut visit.task else { return };
            task.stopping = true;
            if matches!(task.work, Work::Child { .. }) {
                visit.activity = Activity::Telling;
            }
        });
    }

    pub(super) fn refuse_value(&mut self, at: &Address) {
        let ended = at.lead().and_then(|lead| {
            self.leads
                .get_mut(&lead)?
                .ended
                .iter_mut()
                .rfind(|ended| ended.is(at))
        });
        if let Some(ended) = ended {
            ended.is_refused = true;
        }
    }

    pub(super) fn end_task(&mut self, at: &Address) {
        self.busy.remove(at);
        self.queued.remove(at);
        self.telling.remove(at);
        self.leads.remove(at);
        let Some(Visit {
            task: Some(task),
            outcome: Some(outcome),
            attempt,
            ..
        }) = self.visits.remove(at).map(Arc::unwrap_or_clone)
        else {
            return;
        };
        let Some(lead) = at.lead().and_then(|lead| self.leads.get_mut(&lead)) else {
            return;
        };
        lead.open = lead.open.saturating_sub(1);
        if outcome.passed || task.by.is_some() {
            lead.note_progress();
        }
        let may_be_reopened = !outcome.passed || matches!(outcome.cause, Cause::Signal | Cause::Override);
        let remains = (may_be_reopened && self.function.is_one).then(|| {
            Remains {
                task: task.clone(),
                attempt,
            }
            .into()
        });
        lead.ended.push(EndedTask {
            was_acted_on: false,
            remains,
            kind: at.phase().into(),
            key: at.task().unwrap_or_default().into(),
            visit: at.visit(),
            signature: task.work.signature(),
            outcome: outcome.name.into(),
            cause: outcome.cause,
            passed: outcome.passed,
            overridden: outcome.overridden,
            tree: outcome.tree,
            text: outcome.text,
            by: task.by,
            is_refused: false,
        });
    }
}

impl Mailbox {
    pub(super) fn add(&mut self, name: &str, id: Option<&String>, value: Hash) {
        if let Some(id) = id {
            self.ids.insert((name.to_owned(), id.clone()));
        }
        self.untaken
            .entry(name.to_owned())
            .or_default()
            .insert(self.count, value);
        self.count += 1;
    }

    pub(super) fn keep_only_unread(&mut self) {
        self.ids.clear();
        self.taken.clear();
    }

    pub(super) fn take(&mut self, task: &Address) {
        let value = task
            .task()
            .and_then(|name| self.untaken.get_mut(name)?.pop_first());
        if let Some(value) = value {
            self.taken.insert(task.clone(), value);
        }
    }

    /// Puts back the signal of a dropped task, so that a signal which arrived just then is not lost.
    pub(super) fn give_back(&mut self, task: &Address) {
        if let Some((number, value)) = self.taken.remove(task)
            && let Some(name) = task.task()
        {
            self.untaken
                .entry(name.to_owned())
                .or_default()
                .insert(number, value);
        }
    }
}
