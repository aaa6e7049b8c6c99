//! A run that has a workspace belongs to the machine that has those files.

use gatefold::Run;
use gatefold_core::State;

use crate::failure::Failure;
use crate::session::{Session, command};

const PREFIX: &str = "machine ";

pub(crate) fn name() -> String {
    let named = std::env::var("GATEFOLD_MACHINE").ok().filter(|name| !name.trim().is_empty());
    named.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// The queue of this machine's runs.
pub(crate) fn queue() -> String {
    format!("{PREFIX}{}", name())
}

/// None for a run of a program that embeds Gatefold.
pub(crate) fn of(state: &State) -> Option<&str> {
    state.queue.strip_prefix(PREFIX)
}

/// The other machine that has the run. A folder serves only one, whatever its name has become.
pub(crate) fn elsewhere<'s>(session: &Session, state: &'s State) -> Option<&'s str> {
    of(state).filter(|machine| session.database.is_some() && *machine != name())
}

pub(crate) fn check_is_here(session: &Session, run: &Run) -> Result<(), Failure> {
    let Some(machine) = elsewhere(session, &run.state) else { return Ok(()) };
    let here = command(&format!("resume {} --here", run.id));
    Err(Failure::refused(
        format!("run {} has its files on the machine {machine}", run.id),
        format!("do this there, or move the run to this folder with `{here}`"),
    ))
}
