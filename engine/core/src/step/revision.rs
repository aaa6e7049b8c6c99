//! The text of a phase that shows, runs or installs a revision.

use crate::mode::RevisionSource;
use crate::values::text::fetched;
use crate::visit::VisitContext;
use crate::{Address, Kind, Revision, State, Texts, Workflow};

/// Where a driver must read a revision from, before it prepares a phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RevisionToRead {
    /// A folder of the workspace's present tree.
    Folder(String),
    Installed(String),
}

/// `texts` must hold [`texts_for`](crate::texts_for) the visit.
pub fn revision_to_read(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    texts: &Texts,
) -> Option<RevisionToRead> {
    VisitContext::of(workflow, state, at)?.revision_to_read(texts)
}

impl VisitContext<'_> {
    fn revision_to_read(&self, texts: &Texts) -> Option<RevisionToRead> {
        match self.phase.revision.as_ref()? {
            RevisionSource::Folder(folder) => {
                folder.of(&self.scope.inputs, texts).map(RevisionToRead::Folder)
            }
            RevisionSource::Installed(name) => Some(RevisionToRead::Installed(name.clone())),
            RevisionSource::Task => None,
        }
    }
}

/// `own` is the phase's rendered template.
pub(super) fn compose(context: &VisitContext, own: &str, texts: &Texts) -> Result<String, String> {
    let acts = context.phase.is_invocation() || matches!(context.phase.kind, Kind::Install);
    let revision = match &context.visit.revision {
        Some(Ok(revision)) => revision,
        Some(Err(why)) => return Err(fetched(texts, *why)?.as_str().to_owned()),
        None if acts || context.revision_to_read(texts).is_some() => {
            return Err("no agent's folder is named".into());
        }
        None => return Ok(own.to_owned()),
    };
    if context.phase.is_invocation() {
        return message(context, revision, own, texts);
    }
    let replaces = context.visit.replaces.as_ref().filter(|id| **id != revision.id());
    let approval = context.state.registry.approvals.get(&revision.id());
    if acts
        && approval.is_some_and(|seen| seen.replaces != context.visit.replaces)
        && context.visit.replaces != Some(revision.id())
    {
        return Err(format!(
            "the agent {} was installed, rolled back or removed after the approval, so this needs a new one",
            revision.agent
        ));
    }
    let replaces = replaces.map(|id| format!("- REPLACES the installed agent of that name, {id}\n"));
    Ok(format!(
        "{}\n\n{}{}",
        own.trim_end(),
        revision.in_words(),
        replaces.unwrap_or_default()
    )
    .trim_start()
    .to_owned())
}

fn message(context: &VisitContext, revision: &Revision, own: &str, texts: &Texts) -> Result<String, String> {
    let name = &revision.agent;
    if revision.writes() && !context.phase.writes() {
        return Err(format!(
            "the agent {name} writes files, so the phase needs `tools = \"write\"`"
        ));
    }
    let message = if own.trim().is_empty() {
        &revision.example
    } else {
        own
    };
    if let Some(faults) = revision.faults_of_message(message) {
        return Err(format!(
            "the message does not fit what the agent {name} accepts:{faults}"
        ));
    }
    let Some(prompt) = revision.prompt() else {
        return Ok(message.to_owned());
    };
    let form = revision
        .returns
        .as_ref()
        .map(|schema| format!("\nEnd your reply with JSON that fits {schema}\n"));
    Ok(format!(
        "{}\n\n---\n\nYour own files are in the folder that $GATEFOLD_AGENT_FOLDER names. Your task:\n\n{}\n{}",
        fetched(texts, prompt)?.as_str().trim_end(),
        message.trim_end(),
        form.unwrap_or_default()
    ))
}
