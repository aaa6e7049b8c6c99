use std::time::Duration;

use gatefold_project::context::keeper::WhenSuspended;
use gatefold_project::context::{Person, machine};
use gatefold_project::ops::drive::worker::start_worker;
use tokio::signal::unix::{SignalKind, signal};

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The most runs to drive at once. Runs that wait for a person or a timer do not count
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// How long to wait for running calls on SIGTERM or Ctrl-C. Slower calls keep running, and the next
    /// worker collects their results
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    grace: Duration,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let project = options
        .locate()?
        .with_keeper(WhenSuspended::Continue)
        .open_or_create()
        .await?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut presses = signal(SignalKind::interrupt())?;
    let mut stop = async || tokio::select! { _ = terminations.recv() => (), _ = presses.recv() => () };
    let machine = machine::name(&project);
    let worker = start_worker(project, person, arguments.jobs).await?;
    output::remark(&format!(
        "Driving the runs of the machine {machine} as they come due. Ctrl-C stops it."
    ));

    stop().await;
    output::remark("Starting no more calls. Press Ctrl-C again to leave without waiting.");
    let has_drained =
        tokio::select! { in_time = worker.shutdown(arguments.grace) => in_time, () = stop() => false };
    if !has_drained {
        output::remark("Some calls are still at work. The next worker, or `resume`, adopts their results.");
    }
    Ok(Exit::Done)
}
