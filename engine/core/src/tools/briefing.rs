//! What the engine adds to the prompt of an agent that has a role.

use super::report::Reporter;
use crate::values::text::fetched;
use crate::visit::VisitContext;
use crate::{Phase, Texts, WorkflowTool, WorkspaceView};

pub(crate) fn briefing(
    context: &VisitContext,
    roles: &[&Phase],
    view: &WorkspaceView,
    texts: &Texts,
) -> Result<String, String> {
    let Some(rights) = &context.phase.rights else {
        return Ok(String::new());
    };
    let mut sections = Vec::new();
    if context.at.task().is_some() {
        let message = fetched(texts, context.visit.feedback.unwrap_or_default())?;
        sections.push(format!(
            "Your task, from the agent that leads you:\n\n{}",
            message.as_str().trim_end()
        ));
    }
    if let Some(form) = context.phase.gate().and_then(|gate| gate.report_form()) {
        sections.push(form);
    }
    if !rights.uses.is_empty() {
        let names = Vec::from_iter(rights.uses.iter().copied().map(WorkflowTool::name)).join(", ");
        sections.push(format!(
            "Your workflow tools are {names}. If they are not among your own tools, run `\"$GATEFOLD_PROGRAM\" tool NAME` \
             with the input as JSON on stdin. `\"$GATEFOLD_PROGRAM\" tool` describes them."
        ));
    }
    if !rights.spawns.is_empty() {
        let roles = String::from_iter(roles.iter().copied().map(role_in_words));
        sections.push(format!(
            "You may spawn {} tasks in all, of these roles. One that changes files works alone, and the others at once.\n\n{roles}\n\
             A reply while you have tasks under way only ends your turn. A reply with none is your final one.",
            rights.max_children
        ));
    }
    if !rights.agents.is_empty() {
        sections.push(
            "You may also spawn installed agents, by their names. agent_discover finds them.".to_owned(),
        );
    }
    let mut messages = String::new();
    for message in context.state.mailbox_of(context.at) {
        let from = if context.at.contains(&message.from) {
            message.from.task().unwrap_or_default()
        } else {
            "lead"
        };
        messages += &format!(
            "\n<message from=\"{from}\">\n{}\n</message>",
            fetched(texts, message.text)?.as_str().trim_end()
        );
    }
    if !messages.is_empty() {
        sections.push(format!(
            "Other agents have sent you these messages, the latest last. They are not from the user. If you have replied \
             before, go on from there, and give your whole reply again.\n{messages}"
        ));
    }
    let reporter = Reporter {
        context: *context,
        tree: context.state.tree(view.tree.as_deref()),
        texts,
    };
    if !reporter.tasks().is_empty() {
        sections.push(format!(
            "You have been at this before. This is your workflow_state now:\n\n{}",
            reporter.state()
        ));
    }
    Ok(sections
        .iter()
        .map(|section| format!("\n\n---\n\n{}\n", section.trim_end()))
        .collect())
}

fn role_in_words(role: &Phase) -> String {
    let Some(rights) = &role.rights else {
        return String::new();
    };
    let traits = [
        (role.file_access.writes, " It may change files."),
        (
            role.worktree,
            " Its tasks can work at once, each in a copy of the files. A task's change is merged into yours if it succeeds.",
        ),
        (rights.singleton, " It has one task at a time."),
        (
            rights.needs_plan,
            " It needs a plan that a person has approved, through plan_propose.",
        ),
    ];
    let traits = String::from_iter(
        traits
            .into_iter()
            .filter_map(|(holds, words)| holds.then_some(words)),
    );
    let schema = rights
        .accepts
        .as_ref()
        .and_then(|accepts| accepts.schema())
        .map(|schema| format!(" Its message is JSON that fits {schema}"));
    format!(
        "- {}: {}{traits}{}\n",
        role.name,
        rights.description.trim(),
        schema.unwrap_or_default()
    )
}
