//! Steering a run from outside, other than by responding to a wait.

use std::time::Duration;

use gatefold::Error as EngineError;
use gatefold::internal::Run;
use gatefold_adapters::Checkout;
use gatefold_core::{Budget, Observation, RunId, Stage, Texts, WaitId, WaitKind};
use gatefold_store::StoreError;

use crate::config::RunConfig;
use crate::context::{Person, Project, machine};
use crate::ops::drive::stop_calls;
use crate::ops::respond::masked;
use crate::text::counted;
use crate::{Error, Result};

/// How long a cancellation waits for the run's calls to stop.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(60);
const CANCEL_POLL: Duration = Duration::from_millis(50);

async fn submit(project: &Project, id: &RunId, observation: Observation, texts: Texts) -> Result<Run> {
    let (run, _) = project.engine.submit(id, &observation, texts).await?;
    Ok(run)
}

/// Gives a message to every agent that is called from now on.
pub async fn tell(project: &Project, person: &Person, run: &Run, text: &str) -> Result<()> {
    let mut texts = Texts::default();
    let text = texts.add(masked(project, run, text).await?);
    submit(
        project,
        &run.id,
        Observation::Told {
            by: person.name(&project.checkout),
            text,
        },
        texts,
    )
    .await?;
    Ok(())
}

/// Raises the budgets of the items that wait for that, or else the run's. Returns what it has done, in words.
pub async fn extend_budget(
    project: &Project,
    person: &Person,
    run: &Run,
    wait: Option<WaitId>,
    more: Budget,
) -> Result<String> {
    let id = &run.id;
    let items = super::items::raise_budgets(project, person, run, wait, more).await?;
    if items > 0 {
        return Ok(format!(
            "Added {more} to the budget of {} of run {id}.",
            counted(items as u64, "item")
        ));
    }
    match wait {
        Some(wait) if run.state.closed_waits.contains_key(&wait) => {
            return Ok(format!("{wait} is closed already, so nothing was added."));
        }
        Some(wait)
            if run
                .state
                .waits
                .get(&wait)
                .is_none_or(|wait| wait.kind != WaitKind::Budget) =>
        {
            return Err(Error::refused(
                format!("run {id} does not wait for more budget at {wait}"),
                project.see_status(id),
            ));
        }
        _ => {}
    }
    let raised = Observation::BudgetRaised {
        by: person.name(&project.checkout),
        more,
    };
    let budget = submit(project, id, raised, Texts::default()).await?.state.budget;
    Ok(format!("The budget of run {id} is now {budget}."))
}

/// `grant` is written as `status` shows it.
pub async fn revoke(project: &Project, person: &Person, run: &Run, grant: &str) -> Result<()> {
    let id = &run.id;
    let Some(grant) = run
        .state
        .grants()
        .find(|known| known.to_string() == grant)
        .cloned()
    else {
        return Err(Error::refused(
            format!("run {id} has no grant {grant:?}"),
            project.see_status(id),
        ));
    };
    let revoked = Observation::GrantRevoked {
        by: person.name(&project.checkout),
        grant,
    };
    submit(project, id, revoked, Texts::default()).await?;
    Ok(())
}

/// A signal whose `signal_id` the run has seen before does nothing.
pub async fn signal(
    project: &Project,
    _: &Person,
    id: &RunId,
    name: &str,
    signal_id: Option<&str>,
    value: &serde_json::Value,
) -> Result<()> {
    let run = project.engine.run(id.as_str())?;
    match signal_id {
        Some(signal_id) => run.signal_with_id(name, signal_id, value).await?,
        None => run.signal(name, value).await?,
    }
    Ok(())
}

/// Reopens a ready run, so that its last phase runs again.
pub(crate) async fn reopen(project: &Project, person: &Person, id: &RunId) -> Result<()> {
    submit(
        project,
        id,
        Observation::ReopenRequested {
            by: person.name(&project.checkout),
        },
        Texts::default(),
    )
    .await?;
    Ok(())
}

/// Records the request, and does not wait for the run's calls to stop.
pub(crate) async fn request_cancel(project: &Project, person: &Person, id: &RunId) -> Result<()> {
    submit(
        project,
        id,
        Observation::CancelRequested {
            by: person.name(&project.checkout),
        },
        Texts::default(),
    )
    .await?;
    Ok(())
}

/// Returns only once all the run's processes have stopped.
///
/// Returns false if the run's function is cleaning up, which only its own program can finish.
pub async fn cancel(project: &Project, person: &Person, run: &Run) -> Result<bool> {
    let id = &run.id;
    request_cancel(project, person, id)
        .await
        .map_err(|error| error.or_hint(project.see_status(id)))?;
    if project.engine.load(id).await?.state.stage == Stage::Active {
        return Ok(false);
    }
    tokio::time::timeout(CANCEL_TIMEOUT, wait_until_stopped(project, id))
        .await
        .map_err(|_| {
            let again = project.command(&format!("cancel {id}"));
            let hint = match machine::elsewhere(project, &run.state) {
                Some(machine) => format!("type `{again}` on the machine {machine}"),
                None => format!(
                    "look for a suspended or privileged process, or a child run in `status`, then `{again}`"
                ),
            };
            Error::refused(
                format!("the request is recorded, but some of the work of run {id} has not stopped"),
                hint,
            )
        })??;
    Ok(true)
}

/// Keeps a function from cleaning up.
pub async fn kill(project: &Project, person: &Person, run: &Run) -> Result<()> {
    Ok(project
        .engine
        .run(run.id.as_str())?
        .kill(&person.name(&project.checkout))
        .await?)
}

/// Reopens the run of a function that has failed or was cancelled. Returns false for any other run.
pub async fn retry_function(project: &Project, person: &Person, run: &Run) -> Result<bool> {
    let can_reopen =
        matches!(run.state.stage, Stage::Ended(_)) && project.engine.workflow(run).await?.is_function();
    if can_reopen {
        project
            .engine
            .run(run.id.as_str())?
            .retry(&person.name(&project.checkout))
            .await?;
    }
    Ok(can_reopen)
}

/// A live driver stops the run's calls itself. Without one, this process does.
async fn wait_until_stopped(project: &Project, id: &RunId) -> Result<()> {
    let config = RunConfig::find(project, &project.engine.load(id).await?).await?;
    if let Some(config) = &config {
        project.release_conversations(config, id)?;
    }
    // If the run's folder is gone, use any folder: only the spool is needed.
    let workdir = config.and_then(|config| config.workdir(project, id).ok());
    let has_files = workdir.is_some();
    let workdir = match workdir {
        Some(workdir) => workdir,
        None => Checkout::plain(&project.store.path)?,
    };
    let workspace = project.workspace(workdir, id);
    loop {
        let state = project.engine.load(id).await?.state;
        if matches!(state.stage, Stage::Ended(_)) && state.parent.is_none() {
            workspace.clear_spool();
            // A hosted run has no driver to do this.
            if has_files {
                workspace.release_ignored_files()?;
            }
            return Ok(());
        }
        // Only the machine that has the run's processes can stop them.
        if machine::elsewhere(project, &state).is_none() && state.needs_driver(project.engine.now()) {
            match project.engine.take_over(id).await {
                Err(EngineError::Store(StoreError::Leased { .. })) => {}
                driver => {
                    stop_calls(project, driver?, &workspace).await?;
                    continue;
                }
            }
        }
        tokio::time::sleep(CANCEL_POLL).await;
    }
}

/// Ends the delays before the run's next attempts. Returns false if it had none.
pub async fn end_delays(project: &Project, person: &Person, run: &Run) -> Result<bool> {
    if run.state.delayed().next().is_none() {
        return Ok(false);
    }
    let ended = Observation::DelaysEnded {
        by: person.name(&project.checkout),
    };
    project.engine.submit(&run.id, &ended, Texts::default()).await?;
    Ok(true)
}
