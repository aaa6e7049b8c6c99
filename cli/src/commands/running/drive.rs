//! The hidden command that `--detach` starts.

use gatefold_core::RunId;
use gatefold_project::ops::drive::{LeasedRun, notify};

use crate::commands::args::Options;
use crate::terminal::exit::CommandResult;
use crate::terminal::{foreground, output};

pub(crate) async fn run(id: RunId, options: &Options) -> CommandResult {
    // Start a new process session, so that the driver outlives the terminal.
    let _ = rustix::process::setsid();
    let project = options.open().await?;
    let leased = LeasedRun::take(&project, &id).await?;
    // The parent process may have exited already, which is no reason to stop.
    let _ = output::result("driving");
    let exit = foreground::drive(&project, leased, foreground::Prints::Status).await?;
    notify::keep_trying(&project, &id).await?;
    Ok(exit)
}
