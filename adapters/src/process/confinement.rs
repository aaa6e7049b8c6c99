//! What the driver asks of a call's sandbox, and what it makes of the denials.

use gatefold::{Call, CallResult, Report};
use gatefold_core::{Confinement, Denied, Failure, Tools, Tree};

use crate::error::Result;
use crate::sandbox::{NO_COPY, Purpose, Request, Sandbox};
use crate::spool::Spool;
use crate::{Agent, RunWorkspace};

pub(super) fn request(
    sandbox: &Sandbox,
    call: &Call,
    agent: Option<&Agent>,
    workspace: &RunWorkspace,
    spool: &Spool,
    uncopied: &[std::path::PathBuf],
    is_traced: bool,
) -> Result<Request> {
    let purpose = match agent {
        Some(agent) => Purpose::Agent(agent.preset),
        None if call.as_user => Purpose::Publish,
        None => Purpose::Command,
    };
    let access = call.access.clone();
    Ok(Request {
        sandbox: sandbox.clone(),
        purpose,
        workspace: workspace.checkout.root().to_owned(),
        git_folders: workspace.checkout.git_folders(),
        may_read: access.may_read,
        may_write: access.may_write,
        uncopied: uncopied
            .iter()
            .map(|path| workspace.checkout.root().join(path))
            .collect(),
        artifacts: Some(workspace.artifacts()?),
        own_files: vec![
            spool.files(),
            spool.artifact_copies(),
            spool.stdin(),
            workspace.snapshots()?.objects(),
        ],
        variables: access.variables,
        hosts: access.hosts,
        is_traced,
        // The supervisor has it in its environment.
        store: String::new(),
    })
}

pub(super) fn complete(mut report: Report, call: &Call, spool: &Spool) -> Report {
    // The program did not start, or its supervisor died.
    if report.confinement.is_none() && spool.has_started() {
        report.confinement = spool
            .order()
            .and_then(|order| order.sandbox)
            .map(|request| Confinement {
                mechanism: request.sandbox.mechanism.to_string(),
                writable: request.may_write,
                hosts: request.hosts,
                denials: Vec::new(),
            });
    }
    // An agent that could not do its work often says so in an ordinary reply. Connections do not count, since an agent's
    // program makes some for its own purposes.
    let mut denials = report
        .confinement
        .iter()
        .flat_map(|confinement| &confinement.denials);
    let is_unchanged = report
        .tree
        .clone()
        .is_none_or(|tree| Tree::Git(tree) == call.tree);
    if let CallResult::Reply(reply) = &report.result
        && call.tools == Some(Tools::Write)
        && call.revision.is_none()
        && is_unchanged
        && let Some(denial) = denials.find(|denial| denial.denied != Denied::Connect)
    {
        let why =
            format!("The agent changed no file, and the sandbox {denial}.\n\nThe agent's reply:\n{reply}");
        report.result = CallResult::Failed(Failure::Fatal, why);
    } else if let CallResult::Exit(1.., output) = &report.result
        && let Some(denial) = denials.find(|denial| denial.remedy == NO_COPY)
    {
        // No builder can mend this.
        let why = format!("The sandbox {denial}.\n\nThe command's output:\n{output}");
        report.result = CallResult::Failed(Failure::Fatal, why);
    }
    report
}
