//! Driving a run at a terminal: progress, Ctrl-C, and asking the person on the spot.

use gatefold::CancellationToken;
use gatefold::internal::Run;
use gatefold_project::Result;
use gatefold_project::context::Project;
use gatefold_project::ops::drive::LeasedRun;
use gatefold_project::ops::drive::detach::hand_over;
use gatefold_project::views::change::warn_of_lost_files;
use gatefold_project::views::status::StatusView;
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::progress::Detail;
use crate::terminal::prompt::Prompter;
use crate::terminal::{output, progress};

/// What goes to stdout when the driver stops.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prints {
    Status,
    Json,
    /// The run's last text, if it has completed. Otherwise its status goes to stderr.
    Reply,
}

/// Drives until the run ends or waits. At a terminal, asks the person to resolve the wait and continues.
pub(crate) async fn drive(project: &Project, leased: LeasedRun, prints: Prints) -> CommandResult {
    until_ctrl_c(async |interrupt| drive_and_ask(project, leased, prints, interrupt).await).await
}

/// The first Ctrl-C cancels the work's token, and the second drops the work.
pub(crate) async fn until_ctrl_c(
    work: impl AsyncFnOnce(&CancellationToken) -> CommandResult,
) -> CommandResult {
    let interrupt = CancellationToken::new();
    let mut presses = signal(SignalKind::interrupt())?;
    let on_ctrl_c = async {
        presses.recv().await;
        interrupt.cancel();
        output::remark("\nStopping. Press Ctrl-C again to leave without waiting.");
        presses.recv().await;
    };
    tokio::select! {
        result = work(&interrupt) => result,
        () = on_ctrl_c => Ok(Exit::Interrupted),
    }
}

async fn drive_and_ask(
    project: &Project,
    mut leased: LeasedRun,
    prints: Prints,
    interrupt: &CancellationToken,
) -> CommandResult {
    let id = leased.id().clone();
    let resume = format!("go on with `{}`", project.command(&format!("resume {id}")));
    let mut prompter = Prompter::at_terminal();
    loop {
        let run = drive_with_progress(project, leased, interrupt)
            .await
            .map_err(|error| error.then(&resume))?;
        let view = StatusView::of(project, &run, None).await?;
        let exit = Exit::from(view.status);
        let goes_on = match (&mut prompter, exit) {
            (Some(prompter), Exit::Waiting) => {
                let asked = interrupt
                    .run_until_cancelled(prompter.ask(project, &run, &view))
                    .await;
                asked.transpose()?.unwrap_or(false)
            }
            // A deadline passed, or somebody responded, just after the driver stopped.
            (_, Exit::Interrupted) => !interrupt.is_cancelled(),
            _ => false,
        };
        if !goes_on {
            // The exit status matters even if nobody reads the output any more.
            match (prints, run.state.output) {
                (Prints::Reply, Some(reply)) if matches!(exit, Exit::Done) => {
                    output::exact(project.text(&id, reply).await?.as_bytes())?
                }
                (Prints::Reply, _) => output::remark(view.to_text().trim_end()),
                _ => _ = output::status(&view, prints == Prints::Json),
            }
            warn_of_lost_files(project, &run).await;
            return Ok(exit);
        }
        leased = LeasedRun::take(project, &id)
            .await
            .map_err(|error| error.then(&resume))?;
        leased.shown_up_to = run;
    }
}

async fn drive_with_progress(
    project: &Project,
    leased: LeasedRun,
    interrupt: &CancellationToken,
) -> Result<Run> {
    let done = CancellationToken::new();
    let shown_up_to = leased.shown_up_to.clone();
    let driving = async {
        let _until_driven = done.clone().drop_guard();
        leased.drive(project, interrupt).await
    };
    let (stopped, shown) = tokio::join!(
        driving,
        progress::follow(project, shown_up_to, Detail::Events, &done)
    );
    let run = stopped.notify(project).await?;
    if let Err(error) = shown {
        output::remark(&format!("warning: progress could not be shown: {}", error.cause));
    }
    Ok(run)
}

/// Hands the run to a driver in the background, and prints its id.
pub(crate) async fn detach(project: &Project, leased: LeasedRun, as_json: bool) -> CommandResult {
    let id = leased.id().clone();
    hand_over(project, leased).await?;
    let watch = project.command(&format!("watch {id}"));
    output::run_id(
        project,
        &id,
        &format!("Run {id} goes on in the background. See it with `{watch}`."),
        as_json,
    )
    .await
}
