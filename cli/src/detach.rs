//! Handing a run to a driver in the background.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use gatefold_adapters::RunWorkspace;
use gatefold_core::RunId;
use gatefold_store::Holder;

use crate::failure::{Exit, Failure, Ran};
use crate::foreground::{self, Shift};
use crate::session::{Session, command};
use crate::summary::Summary;
use crate::{Options, output};

/// The hidden command that the background driver runs under.
pub(crate) const DRIVE: &str = "drive";
const LOG: &str = ".driver.log";

/// Returns once the background driver has the run.
pub(crate) async fn hand_over(session: &Session, shift: Shift, as_json: bool) -> Ran {
    let id = shift.told.id.clone();
    let workspace = shift.setup.workspace(session, &id)?;
    drop(shift);
    // A database learns a moment later that the lease was let go.
    let is_own = |holder: Holder| holder.pid == Some(std::process::id());
    while session.engine.store().driver(&id).await?.is_some_and(is_own) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    ensure_driver(session, &workspace, &id).await.map_err(|cause| {
        Failure::refused(cause.cause, format!("go on with `{}`", command(&format!("resume {id}"))))
    })?;
    if as_json {
        Summary::load(session, &id).await?.print(true)?;
    } else {
        output::remark(&format!(
            "Run {id} goes on in the background. See it with `{}`.",
            command(&format!("watch {id}"))
        ));
        output::result(id.as_str())?;
    }
    Ok(Exit::Done)
}

/// Has a hosted run's commands run outside the hook that came upon them.
pub(crate) async fn ensure_driver(
    session: &Session,
    workspace: &RunWorkspace,
    id: &RunId,
) -> Result<(), Failure> {
    let has_driver = async || Ok::<_, Failure>(session.engine.store().driver(id).await?.is_some());
    if has_driver().await? {
        return Ok(());
    }
    match start_driver(session, workspace, id) {
        // Another hook, or a worker, was quicker.
        Err(_) if has_driver().await? => Ok(()),
        started => started,
    }
}

fn start_driver(session: &Session, workspace: &RunWorkspace, id: &RunId) -> Result<(), Failure> {
    let log = workspace.artifacts()?.join(LOG);
    let mut driver = session.another_process()?;
    driver.args([DRIVE, id.as_str()]).current_dir(session.project.root());
    let mut driver =
        driver.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(fs::File::create(&log)?).spawn()?;
    if driver.stdout.take().and_then(|pipe| BufReader::new(pipe).lines().next()).is_none() {
        let cause = format!("the background driver did not start: {}", fs::read_to_string(&log)?.trim());
        return Err(Failure::refused(cause, "mend that"));
    }
    // The MCP server lives on, and must not gather dead children.
    std::thread::spawn(move || driver.wait());
    Ok(())
}

/// The background driver itself.
pub(crate) async fn drive(id: RunId, options: &Options) -> Ran {
    // Out of the terminal's session, so that closing the terminal does not end it.
    let _ = rustix::process::setsid();
    let session = Session::open(options).await?;
    let shift = Shift::take(&session, &id).await?;
    // Whoever started it may be gone already, which is no reason to stop.
    let _ = output::result("driving");
    foreground::drive(&session, shift, false).await
}
