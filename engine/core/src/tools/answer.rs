//! The responses to workflow tool calls.

use serde_json::{Value, json};

use super::report::Reporter;
use super::{ToolCall, inputs, report};
use crate::visit::VisitContext;
use crate::{
    Decision, Denial, Event, Fact, Observation, Request, State, Texts, ToolContext, Workflow,
    WorkflowTool as Tool,
};

const END_YOUR_TURN: &str =
    "Spawn what else can go on beside it, then end your turn. You are woken when your tasks have ended.";

impl ToolCall {
    /// The JSON response to this call. `events` are those decided for its observation, and are already folded
    /// into `state`. The response's `ok` says whether the call was allowed.
    pub fn answer(&self, workflow: &Workflow, state: &State, events: &[Event], texts: &Texts) -> Value {
        let mut facts = events.iter().map(|event| &event.fact);
        let call = facts.find(|fact| matches!(fact, Fact::Observed(Observation::ToolCalled { .. })));
        let Some(Fact::Observed(Observation::ToolCalled { request, sight, .. })) = call else {
            return json!({ "ok": false });
        };
        let Some(context) = VisitContext::of(workflow, state, &self.attempt.at) else {
            return json!({ "ok": false });
        };
        let reporter = Reporter {
            context,
            tree: state.tree(sight.tree.as_deref()),
            texts,
        };
        let mut decisions = events.iter().filter_map(|event| {
            if let Fact::Decided(decision) = &event.fact {
                Some(decision)
            } else {
                None
            }
        });
        let mut answer = match decisions.find(|decision| !matches!(decision, Decision::LeadCircles { .. })) {
            Some(Decision::ToolDenied { because, .. }) => return denied(&reporter, because, request),
            Some(Decision::TaskOpened { at, .. }) => {
                let asks_person = !matches!(request, Request::Spawn { .. } | Request::Invoke { .. });
                let hint = if asks_person {
                    "End your turn. You are woken when the person has responded."
                } else {
                    END_YOUR_TURN
                };
                json!({ "status": if asks_person { "awaiting_person" } else { "queued" }, "task_id": at.task(), "hint": hint })
            }
            Some(Decision::TaskReused { task, .. }) => {
                reused(&reporter, task.task().unwrap_or_default(), request)
            }
            Some(Decision::TaskForced { at, .. }) => json!({ "status": "stopping", "task_id": at.task() }),
            Some(Decision::BundleBuilt { bundle, files, .. }) => {
                json!({ "artifact_ref": bundle, "files": files.len() })
            }
            _ => self.looked_up(&reporter, request, sight),
        };
        answer["ok"] = true.into();
        answer
    }

    fn looked_up(&self, reporter: &Reporter, request: &Request, sight: &ToolContext) -> Value {
        let state = reporter.context.state;
        let tasks = reporter.tasks();
        let named = |id: &String| tasks.iter().find(|task| task.id() == id);
        match (request, self.tool) {
            (Request::LookUp { found }, _) => {
                let found = serde_json::from_str(reporter.text(Some(*found)));
                Value::Object(found.unwrap_or_default())
            }
            (
                Request::CreateRevision {
                    revision: Some(revision),
                    ..
                },
                _,
            ) => json!({
                "agent_id": revision.agent, "revision_id": revision.id(), "ignored": revision.ignored,
                "hint": "This installs nothing. Only a promotion of the same files does.",
            }),
            (Request::StoreNote { note, .. }, _) => json!({ "status": "stored", "key": note.key }),
            (Request::Credential { name, is_stored, .. }, _) => json!({
                "credential": name.to_string(), "status": if *is_stored { "stored" } else { "missing" }, "variable": name.variable(),
            }),
            (Request::Message { to, text }, _) => {
                let sender = reporter.context.at;
                let recipient = state.recipient(sender, to).unwrap_or_default();
                let is_delivered = state
                    .mailbox_of(&recipient)
                    .iter()
                    .any(|sent| sent.from == *sender && sent.text == *text && sent.is_delivered);
                let hint = "It will be in the prompt of its next turn. workflow_state, or this call again, says whether it has been.";
                json!({ "status": if is_delivered { "delivered" } else { "queued" }, "delivered": is_delivered, "hint": (!is_delivered).then_some(hint) })
            }
            (Request::Wait { tasks: ids }, _) => {
                let joined = Vec::from_iter(
                    tasks
                        .iter()
                        .filter(|task| ids.is_empty() || ids.iter().any(|id| id == task.id())),
                );
                let passed = || joined.iter().map(|task| task.ended().map(|ended| ended.passed));
                json!({
                    "tasks": Vec::from_iter(joined.iter().map(|task| reporter.task(task))),
                    "join_satisfied": passed().all(|passed| passed.is_some()),
                    "all_passed": passed().all(|passed| passed == Some(true)),
                    "any_failed": passed().any(|passed| passed == Some(false)),
                })
            }
            (Request::ApprovalOf { task }, _) => match named(task).and_then(|task| task.ended()) {
                Some(ended)
                    if ended.passed
                        && ended.kind == Tool::FederationEscalate.name()
                        && !ended.vouches_for(&reporter.tree) =>
                {
                    json!({ "status": "void", "hint": "It was not given for the files as they are now. Ask again." })
                }
                Some(ended) => {
                    json!({ "status": ended.outcome, "decided_by": ended.by, "reason": reporter.text(ended.text), "overridden": ended.overridden })
                }
                None => json!({ "status": "pending" }),
            },
            (Request::Ask { .. }, _) => {
                json!({ "status": "granted", "hint": "It holds already, from the start of a call on." })
            }
            (Request::Read { task: Some(task), .. }, _) => {
                json!({ "content": named(task).and_then(|task| task.output()).map(|hash| reporter.text(Some(hash))) })
            }
            (Request::Read { cites, .. }, Some(Tool::ArtifactInspect)) => {
                let bundle = cites.first().and_then(|name| state.records.bundles.get(name));
                let files = bundle
                    .iter()
                    .flat_map(|bundle| &bundle.files)
                    .map(|file| json!({ "path": file.name, "digest": file.text, "binary": file.binary }));
                json!({ "files": Vec::from_iter(files), "on_present_files": bundle.is_some_and(|bundle| bundle.tree == reporter.tree) })
            }
            (Request::Read { cites, .. }, Some(Tool::PromotionQuery)) => {
                report::verdicts(state, cites.first().map(String::as_str), sight)
            }
            (Request::Read { .. }, _) => {
                let file = self
                    .parsed::<inputs::Resolve>()
                    .ok()
                    .and_then(|input| report::file(state, &input.reference));
                json!({ "content": reporter.text(file.map(|file| file.text)), "base64": file.is_some_and(|file| file.binary) })
            }
            _ => reporter.state(),
        }
    }
}

fn reused(reporter: &Reporter, id: &str, request: &Request) -> Value {
    let task = reporter.tasks().into_iter().find(|task| task.id() == id);
    let asked = match request {
        Request::Spawn { message: text, .. }
        | Request::Invoke { message: text, .. }
        | Request::Ask { text, .. } => Some(*text),
        Request::Propose { .. } | Request::Credential { .. } => task.and_then(|task| task.input()),
        _ => None,
    };
    let (status, hint) = match task.map(|task| (task.ended(), task.input() == asked)) {
        Some((Some(_), _)) if matches!(request, Request::Invoke { .. }) => (
            "already_done",
            "Nothing was started. Use its result, or add `again: true` for a new one.",
        ),
        Some((Some(ended), _)) if ended.vouches_for(&reporter.tree) => {
            ("already_done", "Nothing was started. Use its result.")
        }
        Some((Some(ended), _)) if ended.passed => (
            "already_done",
            "Nothing was started. It passed, on files that have changed since. Add `again: true` only if it is right to do it all a second time.",
        ),
        None => (
            "deduplicated",
            "Another lead has this role's one task, so your message was NOT delivered, and you cannot wait for it. Do without, and say so in your reply.",
        ),
        Some((Some(_), _)) => (
            "already_done",
            "Nothing was started. It did not pass: change the message, or add `again: true`.",
        ),
        Some((None, true)) => (
            "coalesced",
            "Nothing was started, since the same is under way. End your turn, or wait for it.",
        ),
        _ => (
            "deduplicated",
            "This role has one task at a time, so your message was NOT delivered. Send it again once that task has ended.",
        ),
    };
    json!({ "status": status, "deduplicated": true, "task_id": id, "task": task.map(|task| reporter.task(&task)), "hint": hint })
}

fn denied(reporter: &Reporter, because: &Denial, request: &Request) -> Value {
    let context = reporter.context;
    let listed = |names: Vec<&str>| {
        if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        }
    };
    let rights = context.phase.rights.iter();
    let tools = || {
        listed(
            rights
                .clone()
                .flat_map(|rights| &rights.uses)
                .map(|tool| tool.name())
                .collect(),
        )
    };
    let hint = match (because, request) {
        (Denial::UnknownTool | Denial::CapabilityMissing(_), _) => format!("Do without it, or say in your reply what you need. Your tools: {}.", tools()),
        (Denial::InvalidInput, Request::Malformed { detail }) => format!("Mend this and call again: {}.", reporter.text(Some(*detail))),
        (Denial::RoleNotAllowed(_), _) => format!("Choose one of: {}.", listed(rights.flat_map(|rights| &rights.spawns).map(String::as_str).collect())),
        (Denial::SchemaValidationFailed, Request::Spawn { role, faults, .. }) => {
            let schema = context.mode.phase(role).and_then(|phase| phase.rights.as_ref()?.accepts.as_ref()?.schema());
            format!("Mend these and spawn again:{}\nThe schema: {}", reporter.text(*faults), json!(schema))
        }
        (Denial::SchemaValidationFailed, Request::Invoke { revision, faults, .. }) => {
            let schema = revision.as_ref().and_then(|revision| revision.accepts.as_deref());
            format!("Mend these and spawn again:{}\nThe schema: {}", reporter.text(*faults), schema.unwrap_or("any JSON"))
        }
        (Denial::NotFound(_), _) => "Use only a name that you have been given, or that a list or a search has returned.".into(),
        (Denial::DiscoverFirst(_), _) => "Call agent_discover first, and use an installed agent if one fits.".into(),
        (Denial::PlanRequired(_), _) => "Call plan_propose, and end your turn.".into(),
        (Denial::TasksUnderWay, _) => "End your turn, and call it again when they have ended.".into(),
        (Denial::TaskHasEnded(_) | Denial::TakesNoMessages(_) | Denial::TooManyMessages(_), _) => "Put it in a new task, or in your reply.".into(),
        (Denial::ApprovalPending, _) => "End your turn, and you are woken when it is decided. Only a person can decide it, and an answer to a question does not.".into(),
        (Denial::MaxChildrenReached(_) | Denial::MaxDepthReached | Denial::BudgetExhausted, _) => "Finish with the results that you have, and say what is left undone.".into(),
        (Denial::UnknownArtifact(_), _) => format!("Use only what a tool has returned. There are: {}.", listed(context.state.records.bundles.keys().map(String::as_str).collect())),
        (Denial::UnknownTask(_), _) => format!("Your tasks: {}.", listed(reporter.tasks().iter().map(|task| task.id()).collect())),
        (Denial::NoClarificationNeeded(_), _) => "Leave out `answers`, and give the whole task as the message.".into(),
        (Denial::AlreadyAnswered(_), _) => "Wait for that task. To change the answer, leave out `answers` and give the whole task as the message.".into(),
        (Denial::NotAnApproval(_), _) => "An answer or a result approves nothing. Only a person's decision on federation_escalate, grant_request or a mode's own gate does.".into(),
        (Denial::NotForceable(_) | Denial::TaskNotStalled, _) => "End your turn, and you are woken when it has ended.".into(),
        (Denial::ForceCompleteNoEvidence, _) => "Wait for it. If it has hung, force it with `status: \"failed\"` and spawn it again.".into(),
        _ => "Stop. The run is paused for a person.".into(),
    };
    let code = match json!(because) {
        Value::Object(fields) => fields.keys().next().cloned().into(),
        name => name,
    };
    json!({ "ok": false, "error": code, "message": because.to_string(), "repair_hint": hint })
}
