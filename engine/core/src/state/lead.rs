//! A lead, its tasks, and the signals that they may take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{Activity, Address, Cause, Hash, State, TaskSignature, Time, Tree, Visit, Work};

/// A phase whose tasks are asked for at run time. Only those that have not ended are visits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    /// In the order in which they ended. Code that is shown them in this order does the same again.
    pub ended: Vec<EndedTask>,
    /// How many have not ended.
    pub open: usize,
    /// How many of `ended` it has acted on.
    pub seen: u64,
    /// How many it has asked for, by their kind and their key.
    asked: BTreeMap<CompactString, BTreeMap<CompactString, u32>>,
    /// Whether it has failed, and its output. The phase ends with its last task.
    pub returned: Option<(bool, Hash)>,
    /// How many tasks of roles it has spawned.
    pub(crate) children: u32,
    /// Its tool calls since it last made progress, and how many of those were repeats or came to nothing.
    pub(crate) tried: BTreeSet<Hash>,
    pub(crate) repeats: u32,
    pub(crate) is_circling: bool,
    /// In its present turn it was denied a spawn since an approval was pending.
    pub(crate) awaits_approval: bool,
    /// The task whose question its latest tool call answers.
    pub(crate) answering: Option<String>,
    /// For each task whose question has had its answer, the task that this started.
    pub(crate) answered: BTreeMap<String, String>,
}

/// What a lead needs to know of a task that is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EndedTask {
    pub kind: CompactString,
    pub key: CompactString,
    /// Which of those with this kind and key it is, from 1.
    pub visit: u32,
    pub signature: TaskSignature,
    pub outcome: CompactString,
    pub cause: Cause,
    pub passed: bool,
    pub overridden: bool,
    /// The files that its outcome speaks of.
    pub tree: Option<Tree>,
    pub text: Option<Hash>,
    /// The person who gave it its outcome.
    pub by: Option<String>,
    /// Its function could not read its value.
    pub is_refused: bool,
}

impl EndedTask {
    pub(crate) fn is(&self, task: &Address) -> bool {
        (self.kind.as_str(), Some(self.key.as_str()), self.visit) == (task.phase(), task.task(), task.visit())
    }
}

/// A visit's part as a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub work: Work,
    /// It is not wanted any more.
    pub stopping: bool,
    pub(crate) by: Option<String>,
    /// When the last event about it came.
    pub(crate) touched: Time,
    /// Set if its lead has forced its end, to whether it has failed.
    pub(crate) forced: Option<bool>,
}

/// The signals that have been sent to a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    /// By name, and by how many came before.
    pub(crate) untaken: BTreeMap<String, BTreeMap<u64, Hash>>,
    count: u64,
    pub(crate) ids: BTreeSet<String>,
    /// What each task has taken, until it is dropped and gives that back.
    pub(crate) taken: BTreeMap<Address, (u64, Hash)>,
}

impl Lead {
    /// How many tasks it has asked for with the kind and the key of `task`.
    pub fn asked(&self, task: &Address) -> u32 {
        let of_kind = self.asked.get(task.phase());
        of_kind
            .zip(task.task())
            .and_then(|(keys, key)| keys.get(key))
            .copied()
            .unwrap_or(0)
    }

    pub(super) fn note_progress(&mut self) {
        self.tried.clear();
        self.repeats = 0;
    }

    /// The tasks that have ended since it last looked.
    pub(crate) fn unseen(&self) -> &[EndedTask] {
        self.ended.get(self.seen as usize..).unwrap_or_default()
    }

    /// Whether nothing but its own code can move it on.
    pub(crate) fn has_news(&self) -> bool {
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

    /// The text of why a function's code cannot go on, if it cannot.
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

    /// Whether it is under way, and waits for other code.
    pub fn is_stalled(&self) -> bool {
        self.stage == crate::Stage::Active && self.stall().is_some()
    }

    pub(super) fn open_task(&mut self, at: &Address, work: &Work, seen: Option<u64>) {
        let Some((lead, key)) = at
            .lead()
            .and_then(|lead| self.leads.get_mut(&lead))
            .zip(at.task())
        else {
            return;
        };
        (lead.open, lead.seen) = (lead.open + 1, seen.unwrap_or(lead.seen));
        lead.asked
            .entry(at.phase().into())
            .or_default()
            .insert(key.into(), at.visit());
        let task = Some(Task {
            work: work.clone(),
            stopping: false,
            by: None,
            touched: self.updated,
            forced: None,
        });
        let feedback = if let Work::Role { message } = work {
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
        ended.into_iter().for_each(|ended| ended.is_refused = true);
    }

    pub(super) fn end_task(&mut self, at: &Address) {
        self.busy.remove(at);
        self.queued.remove(at);
        self.leads.remove(at);
        let Some(Visit {
            task: Some(task),
            outcome: Some(outcome),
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
        lead.ended.push(EndedTask {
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
        self.ids.extend(id.cloned());
        self.untaken
            .entry(name.to_owned())
            .or_default()
            .insert(self.count, value);
        self.count += 1;
    }
    pub(super) fn take(&mut self, task: &Address) {
        let value = task
            .task()
            .and_then(|name| self.untaken.get_mut(name)?.pop_first());
        self.taken.extend(value.map(|value| (task.clone(), value)));
    }

    /// A signal that came just as its task was given up is not lost.
    pub(super) fn give_back(&mut self, task: &Address) {
        if let Some((name, (number, value))) = task.task().zip(self.taken.remove(task)) {
            self.untaken
                .entry(name.to_owned())
                .or_default()
                .insert(number, value);
        }
    }
}
