//! The text that the engine adds around a phase's own prompt.

use crate::values::text::fetched;
use crate::visit::VisitContext;
use crate::{Address, Hash, Kind, Phase, State, Texts, Tools, Unreadable, Workflow, WorkspaceView};

const TOOLS_DESCRIBED: &str = "\n\n---\n\nYou have no tools in this call. The agents that act on your answer do: in the \
    project's folder they can list, search, read, write and edit files, and run shell commands. Count on those, and \
    on no others.\n";

fn turns_text(turns: &[(Option<Hash>, Hash)], texts: &Texts) -> Result<String, String> {
    let mut told = String::new();
    for (prompt, reply) in turns {
        let reply = fetched(texts, *reply)?.as_str().trim_end();
        told += &match prompt {
            Some(prompt) => format!(
                "<asked>\n{}\n</asked>\n<answered>\n{reply}\n</answered>\n",
                fetched(texts, *prompt)?.as_str().trim_end()
            ),
            None => format!("{reply}\n"),
        };
    }
    Ok(told)
}

/// The full prompt: the phase's `context`, then `own`, then for an agent its briefing, any earlier run, any weakened tests,
/// the user's messages and any repair request.
pub(super) fn compose(
    context: &VisitContext,
    own: &str,
    roles: &[&Phase],
    view: &WorkspaceView,
    texts: &Texts,
) -> Result<String, String> {
    if context.phase.revision.is_some() {
        return super::revision::compose(context, own, texts);
    }
    let mut prompt = String::new();
    for (name, shown) in &context.phase.context {
        let mut told = turns_text(&context.shown(name, *shown), texts)?;
        if let [(None, answer)] = context.shown(name, *shown)[..] {
            told = context
                .excerpt(name, fetched(texts, answer)?.as_str().into(), view)
                .trim_end()
                .to_owned()
                + "\n";
        }
        if !told.is_empty() {
            prompt += &format!("<context from=\"{name}\">\n{told}</context>\n\n");
        }
    }
    prompt += own;
    let Kind::Agent { gate, .. } = &context.phase.kind else {
        return Ok(prompt);
    };
    if context.phase.tools == Some(Tools::Describe) {
        prompt += TOOLS_DESCRIBED;
    }
    if !context.phase.access.files.is_empty() {
        let paths = String::from_iter(
            context
                .phase
                .access
                .files
                .iter()
                .map(|path| format!("- {path}\n")),
        );
        prompt += &format!(
            "\n\n---\n\nYou are given these files and folders. Read what you need of them.\n\n{paths}"
        );
    }
    prompt += &crate::tools::briefing(context, roles, view, texts)?;
    if let Some(earlier) = &context.state.delivery.follows {
        prompt += &format!(
            "\n\n---\n\nThis follows up on an earlier run, whose work is in the files already. Its record is only background: its \
            verdicts do not count now, and its goal still holds where the new one does not change it.\n\n<earlier-run>\n{}\n</earlier-run>\n",
            fetched(texts, earlier.account)?.as_str()
        );
    }
    let weakened = &context.state.sandbox_at(context.at).inspection.weakened_tests;
    if gate.is_some() && !weakened.is_empty() {
        prompt += "\n\n---\n\nThe change deletes or skips tests, so a passing check says less than it did. Judge whether \
            the goal calls for each of these.\n\n";
        for line in weakened {
            prompt += &format!("- {line}\n");
        }
    }
    for message in &context.state.messages {
        let message = fetched(texts, *message)?.as_str();
        prompt += &format!(
            "\n\n---\n\nThe user added this while the work was under way. It overrides the above.\n\n{message}\n"
        );
    }
    let Some(repair) = &context.visit.repair else {
        return Ok(prompt);
    };
    let earlier = fetched(texts, repair.earlier)?.as_str();
    prompt += &match gate {
        Some(gate) if repair.problem != Unreadable::UnknownArtifact => {
            gate.repair_request(earlier, repair.problem)
        }
        _ => format!(
            "\n\n---\n\nYou have already answered this, as follows.\n\n<earlier-reply>\n{earlier}\n</earlier-reply>\n\n\
             But {}. Do not do the work again. Give the whole reply once more, with only references that a tool has returned.\n",
            repair.problem
        ),
    };
    Ok(prompt)
}

/// The conversation of the visit `at` so far, as a prompt prefix for an agent that cannot resume it, and the
/// handle for an agent that can. `texts` must hold [`texts_for`](crate::texts_for) the visit.
pub fn render_history(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    texts: &Texts,
) -> Option<(String, Option<String>)> {
    let thread = VisitContext::of(workflow, state, at)?.thread()?;
    let turns = turns_text(&thread.turns, texts).ok()?;
    let told = format!(
        "This is your conversation so far. The new message follows it.\n\n<conversation>\n{turns}</conversation>\n\n"
    );
    Some((told, thread.handle.clone()))
}
