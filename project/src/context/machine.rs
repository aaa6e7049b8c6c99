//! A run that has a workspace belongs to the machine that has those files.

use std::collections::BTreeSet;
use std::fs;

use gatefold::internal::Run;
use gatefold_core::{Hash, State};

use crate::context::Project;
use crate::{Error, Result};

const PREFIX: &str = "machine ";

/// The host name that this machine had when it first used the store. A laptop's changes with its network.
pub fn name(project: &Project) -> String {
    if let Some(named) = std::env::var("GATEFOLD_MACHINE")
        .ok()
        .filter(|name| !name.trim().is_empty())
    {
        return named;
    }
    // Several machines may share a home folder.
    let system_id = fs::read("/etc/machine-id").unwrap_or_default();
    let file = project
        .store
        .path
        .join(format!("machine-{:.8}", Hash::of(&system_id)));
    if let Some(kept) = fs::read_to_string(&file).ok().filter(|kept| !kept.is_empty()) {
        return kept;
    }
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let _ = fs::write(file, &host);
    host
}

/// The queue of this machine's runs.
pub(crate) fn queue(project: &Project) -> String {
    format!("{PREFIX}{}", name(project))
}

/// The queues that a worker serves. All the runs of a local store are this machine's, whatever name they have.
pub(crate) async fn queues(project: &Project) -> Result<BTreeSet<String>> {
    let mut queues = BTreeSet::from([queue(project)]);
    if project.store.database.is_none() {
        for id in project.engine.runs().await? {
            let run = project.engine.load(&id).await.ok();
            queues.extend(
                run.filter(|run| of(&run.state).is_some())
                    .map(|run| run.state.queue),
            );
        }
    }
    Ok(queues)
}

/// None for a run of a program that embeds Gatefold.
pub fn of(state: &State) -> Option<&str> {
    state.queue.strip_prefix(PREFIX)
}

/// The `name@version` that a program must have registered to drive the run, if it is a program's.
pub(crate) fn handler_of(state: &State) -> Option<&str> {
    (of(state).is_none() && !state.queue.is_empty()).then_some(&state.queue)
}

/// The machine that has the run, if it is not this one. A local store serves one machine, even if the host
/// name changes.
pub(crate) fn elsewhere<'s>(project: &Project, state: &'s State) -> Option<&'s str> {
    of(state).filter(|machine| project.store.database.is_some() && *machine != name(project))
}

pub(crate) fn check_is_here(project: &Project, run: &Run) -> Result<()> {
    let Some(machine) = elsewhere(project, &run.state) else {
        return Ok(());
    };
    let here = project.command(&format!("resume {} --here", run.id));
    Err(Error::refused(
        format!("run {} has its files on the machine {machine}", run.id),
        format!("do this there, or move the run to this folder with `{here}`"),
    ))
}
