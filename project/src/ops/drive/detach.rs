//! Handing a run to a driver in the background.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use gatefold_adapters::RunWorkspace;
use gatefold_core::RunId;
use gatefold_store::Holder;

use crate::context::Project;
use crate::ops::drive::LeasedRun;
use crate::{Error, Result};

/// The hidden command that the background driver runs under.
pub const DRIVE: &str = "drive";
const LOG: &str = ".driver.log";

/// Returns once the background driver has the run.
pub async fn hand_over(project: &Project, leased: LeasedRun) -> Result<()> {
    let id = leased.id().clone();
    let workspace = leased.config.workspace(project, &id)?;
    drop(leased);
    // A database releases the lease asynchronously, so wait until it is free.
    let is_own = |holder: Holder| holder.pid == Some(std::process::id());
    while project.engine.store().driver(&id).await?.is_some_and(is_own) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    ensure_driver(project, &workspace, &id).await.map_err(|cause| {
        Error::refused(
            cause.cause,
            format!("go on with `{}`", project.command(&format!("resume {id}"))),
        )
    })
}

/// Starts a background driver, unless the run has one. A hosted run's commands run there, not in a hook.
pub(crate) async fn ensure_driver(project: &Project, workspace: &RunWorkspace, id: &RunId) -> Result<()> {
    let has_driver = async || Ok::<_, Error>(project.engine.store().driver(id).await?.is_some());
    if has_driver().await? {
        return Ok(());
    }
    match start_driver(project, workspace, id) {
        // Another hook, or a worker, was quicker.
        Err(_) if has_driver().await? => Ok(()),
        started => started,
    }
}

fn start_driver(project: &Project, workspace: &RunWorkspace, id: &RunId) -> Result<()> {
    let log = workspace.artifacts()?.join(LOG);
    let mut driver = project.another_process()?;
    driver
        .args([DRIVE, id.as_str()])
        .current_dir(project.checkout.root());
    let mut driver = driver
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(fs::File::create(&log)?)
        .spawn()?;
    if driver
        .stdout
        .take()
        .and_then(|pipe| BufReader::new(pipe).lines().next())
        .is_none()
    {
        let cause = format!(
            "the background driver did not start: {}",
            fs::read_to_string(&log)?.trim()
        );
        return Err(Error::refused(cause, "fix that"));
    }
    // Reap the child, so that a long-lived MCP server collects no zombies.
    std::thread::spawn(move || driver.wait());
    Ok(())
}
