//! A run that has a workspace belongs to the machine that has those files.

use gatefold::internal::Run;
use gatefold_core::State;

use crate::context::Project;
use crate::{Error, Result};

const PREFIX: &str = "machine ";

pub fn name() -> String {
    let named = std::env::var("GATEFOLD_MACHINE")
        .ok()
        .filter(|name| !name.trim().is_empty());
    named.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// The queue of this machine's runs.
pub(crate) fn queue() -> String {
    format!("{PREFIX}{}", name())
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
    of(state).filter(|machine| project.store.database.is_some() && *machine != name())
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
