//! A lead's tasks, and the verdicts of the run, as a role is shown them. All of it comes from the log.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{TaskRef, cited};
use crate::visit::VisitContext;
use crate::{
    Activity, CollectedFile, EndedTask, Kind, State, Text, Texts, ToolContext, Tree, WaitKind, outcome,
};

const SUMMARY_CHARS: usize = 2000;
const MESSAGE_CHARS: usize = 200;

pub(super) struct Reporter<'a> {
    pub(super) context: VisitContext<'a>,
    /// The files as they are now.
    pub(super) tree: Tree,
    pub(super) texts: &'a Texts,
}

fn start_of(text: &str, chars: usize) -> &str {
    text.char_indices()
        .nth(chars)
        .map_or(text, |(end, _)| &text[..end])
}

impl<'a> Reporter<'a> {
    pub(super) fn tasks(&self) -> Vec<TaskRef<'a>> {
        let mut tasks = Vec::from_iter(self.context.state.all_tasks(self.context.at));
        tasks.sort_by_key(TaskRef::number);
        tasks
    }

    pub(super) fn text(&self, hash: Option<crate::Hash>) -> &'a str {
        hash.and_then(|hash| self.texts.get(hash))
            .map_or("", Text::as_str)
    }

    /// The last bundle that the task's final reply names. For a force-completed task, a bundle that it built.
    fn artifact(&self, task: &TaskRef) -> Option<String> {
        let bundles = &self.context.state.records.bundles;
        let at = self.context.at.with_task(task.kind(), task.id(), 1);
        let built = || {
            bundles
                .iter()
                .find(|(_, bundle)| bundle.builders.contains(&at))
                .map(|(name, _)| name.clone())
        };
        let named = cited(self.text(task.output())).rfind(|name| bundles.contains_key(name));
        if task.ended()?.cause == crate::Cause::Forced {
            built()
        } else {
            named
        }
    }

    pub(super) fn task(&self, task: &TaskRef) -> Value {
        let mut told = json!({
            "task_id": task.id(),
            "agent_id": task.signature().function.as_deref().unwrap_or(task.kind()),
            "message": start_of(self.text(task.input()), MESSAGE_CHARS),
            "ended": task.ended().is_some(),
            "passed": task.ended().is_some_and(|ended| ended.passed),
        });
        let mailbox = self
            .context
            .state
            .mailbox_of(&self.context.at.with_task(task.kind(), task.id(), 1));
        if !mailbox.is_empty() {
            let delivered = mailbox.iter().filter(|message| message.is_delivered).count();
            told["messages"] = json!({ "delivered": delivered, "not_delivered": mailbox.len() - delivered });
        }
        match task {
            TaskRef::Open(at, _) => {
                let waits = self
                    .context
                    .state
                    .waits
                    .values()
                    .any(|wait| at.contains(&wait.at));
                let is_held = self.context.state.visits[*at].activity == Activity::Held;
                told["status"] = if waits {
                    "awaiting_person"
                } else if is_held {
                    "queued"
                } else {
                    "running"
                }
                .into();
            }
            TaskRef::Ended(ended) => {
                let reply = self.text(ended.text);
                let gate = self
                    .context
                    .mode
                    .phase(&ended.kind)
                    .and_then(|phase| phase.gate());
                let summary = start_of(reply, SUMMARY_CHARS);
                let warnings = match gate {
                    Some(gate) if ended.passed => gate.advice(reply),
                    _ => None,
                };
                let more = [
                    ("status", json!(ended.outcome)),
                    (
                        "cause",
                        json!((ended.outcome == outcome::ERROR).then_some(ended.cause)),
                    ),
                    ("result_summary", json!(summary)),
                    (
                        "summary_is_cut",
                        json!((summary.len() < reply.len()).then_some(true)),
                    ),
                    ("on_present_files", json!(ended.tree.as_ref() == Some(&self.tree))),
                    ("overridden", json!(ended.overridden.then_some(true))),
                    ("decided_by", json!(ended.by)),
                    ("artifact_ref", json!(self.artifact(task))),
                    (
                        "approved_plan",
                        json!(
                            task.plan(self.context.state)
                                .filter(|_| ended.passed && !ended.overridden)
                                .map(|plan| self.text(Some(plan)))
                        ),
                    ),
                    ("schema_warnings", json!(warnings)),
                ];
                for (key, value) in more {
                    if !value.is_null() {
                        told[key] = value;
                    }
                }
            }
        }
        told
    }

    pub(super) fn state(&self) -> Value {
        let state = self.context.state;
        let tasks = self.tasks();
        let is_role = |task: &&TaskRef| {
            self.context
                .mode
                .phase(task.kind())
                .is_some_and(|phase| !matches!(phase.kind, Kind::Ask | Kind::Approve { .. }))
        };
        let latest: BTreeMap<_, _> = tasks
            .iter()
            .filter(is_role)
            .filter_map(|task| Some((task.kind(), (task, task.ended()?))))
            .collect();
        // A failing verdict on these files stands, so that a lead cannot ask again until it gets a pass.
        let has_objected = |role: &str| {
            let is_judge = self
                .context
                .mode
                .phase(role)
                .and_then(|phase| phase.gate())
                .is_some_and(|gate| !gate.is_report());
            let is_objection = |ended: &&EndedTask| {
                !ended.passed
                    && ![
                        outcome::ERROR,
                        outcome::CLARIFICATION_NEEDED,
                        outcome::UNABLE_TO_EVALUATE,
                    ]
                    .contains(&ended.outcome.as_str())
            };
            let mut objections = tasks.iter().filter_map(TaskRef::ended).filter(is_objection);
            is_judge && objections.any(|ended| ended.kind == role && ended.tree.as_ref() == Some(&self.tree))
        };
        let holds = |role: &str| {
            latest
                .get(role)
                .is_some_and(|(_, ended)| ended.vouches_for(&self.tree))
                && !has_objected(role)
        };
        let roles = self.context.phase.rights.iter().flat_map(|rights| &rights.spawns);
        let guards: BTreeMap<_, _> = roles
            .map(|role| (format!("has_{role}_result"), holds(role)))
            .collect();
        let outputs: BTreeMap<_, _> = latest
            .iter()
            .filter(|(_, (_, ended))| ended.passed)
            .map(|(role, (task, _))| {
                (
                    *role,
                    json!({ "ref": task.id(), "artifact_ref": self.artifact(task) }),
                )
            })
            .collect();
        let approvals = state
            .waits
            .values()
            .filter(|wait| wait.kind == WaitKind::Approval)
            .map(|wait| {
                let own = tasks
                    .iter()
                    .find(|task| matches!(task, TaskRef::Open(at, _) if at.contains(&wait.at)));
                json!({ "at": wait.at.label(), "task_id": own.map(TaskRef::id) })
            });
        let approvals = Vec::from_iter(approvals);
        let (ended, open): (Vec<&TaskRef>, Vec<&TaskRef>) =
            tasks.iter().partition(|task| task.ended().is_some());
        // A restarted task's message begins with the message of the task that asked.
        let is_answered = |asker: &TaskRef| {
            tasks.iter().any(|task| {
                task.number() > asker.number()
                    && task.kind() == asker.kind()
                    && self
                        .text(task.input())
                        .starts_with(self.text(asker.input()).trim_end())
            })
        };
        let has_asked = |task: &&TaskRef| {
            task.ended()
                .is_some_and(|ended| ended.outcome == outcome::CLARIFICATION_NEEDED)
                && !is_answered(task)
        };
        let hint = match tasks.iter().find(has_asked) {
            Some(task) => format!(
                "clarification_needed: spawn {} with `answers: \"{}\"` and the answer as the message",
                task.kind(),
                task.id()
            ),
            None if !approvals.is_empty() => {
                "approval_pending: only a person can decide, so end your turn".into()
            }
            None if !open.is_empty() => {
                "tasks_running: end your turn, and you are woken when they have ended".into()
            }
            None if !ended.is_empty() => {
                "some_tasks_done: build on those that passed, and do not have them done again".into()
            }
            None => "fresh_start: nothing has been spawned yet".into(),
        };
        json!({
            "completed_tasks": Vec::from_iter(ended.iter().map(|task| self.task(task))),
            "active_tasks": Vec::from_iter(open.iter().map(|task| self.task(task))),
            "failed_task_count": ended.iter().filter(|task| task.ended().is_some_and(|ended| !ended.passed)).count(),
            "named_outputs": outputs,
            "pending_approvals": approvals,
            "reuse_guards": guards,
            "grants": Vec::from_iter(state.grants().map(ToString::to_string)),
            "resume_hint": hint,
        })
    }
}

/// The file that `ARTIFACT_REF/PATH` names.
pub(super) fn file<'a>(state: &'a State, reference: &str) -> Option<&'a CollectedFile> {
    let (bundle, path) = reference.split_once('/')?;
    state
        .records
        .bundles
        .get(bundle)?
        .files
        .iter()
        .find(|file| file.name == path)
}

/// The bundle's tree, or else the current tree.
fn tree_of(state: &State, bundle: Option<&str>, sight: &ToolContext) -> Tree {
    let bundle = bundle.and_then(|name| state.records.bundles.get(name));
    bundle.map_or_else(|| state.tree(sight.tree.as_deref()), |bundle| bundle.tree.clone())
}

pub(super) fn verdicts(state: &State, bundle: Option<&str>, sight: &ToolContext) -> Value {
    let tree = tree_of(state, bundle, sight);
    let verdicts = state.records.verdicts.iter().map(|(at, verdict)| {
        let is_fresh = verdict.tree.as_ref() == Some(&tree);
        let holds = verdict.passed && is_fresh && !verdict.overridden;
        json!({ "at": at, "outcome": verdict.name, "passed": verdict.passed, "on_these_files": is_fresh, "holds": holds })
    });
    json!({ "digest": if let Tree::Git(hash) = &tree { Some(hash) } else { None }, "verdicts": Vec::from_iter(verdicts) })
}

pub(super) fn verdicts_in_words(state: &State, bundle: Option<&str>, sight: &ToolContext) -> String {
    let tree = tree_of(state, bundle, sight);
    let lines = state.records.verdicts.iter().map(|(at, verdict)| {
        let remark = if verdict.overridden {
            ", by an override"
        } else if verdict.tree.as_ref() == Some(&tree) {
            ""
        } else {
            ", but on OTHER FILES"
        };
        format!("- {at}: {}{remark}\n", verdict.name)
    });
    let lines = Some(String::from_iter(lines))
        .filter(|lines| !lines.is_empty())
        .unwrap_or("- nothing has been judged\n".into());
    format!(
        "Do you approve {}? The log has these verdicts:\n\n{lines}",
        bundle.map_or("the work as it is", |name| start_of(name, 80))
    )
}
