//! The user's command for when a run needs a person, waits for long, or ends.
//!
//! While a run may owe a notice, it has a file in the store's `notices` folder. So a notice that a crash has cut off is
//! sent by whoever next resumes the run, or by a worker.

use std::fs;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use gatefold::internal::Run;
use gatefold_adapters::Checkout;
use gatefold_core::{Activity, Delay, RunId, State, Time, Want};

use crate::Result;
use crate::config::RunConfig;
use crate::context::Project;
use crate::views::status::StatusView;

const PATIENCE: Duration = Duration::from_secs(30);
/// A delay at least this long is worth a notice.
const LONG_DELAY: Duration = Duration::from_secs(10 * 60);
/// So are this many delays in a row. They stay short while a role's agents are tried in turn.
const MANY_DELAYS: u32 = 8;
/// A longer delay ends at a time that the provider has named.
const LONGEST_GUESS: Duration = Duration::from_secs(15 * 60);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// How often a run that is being driven is looked at. One that stops within this time gets only its last notice.
const LOOK_EVERY: Duration = Duration::from_secs(5);

fn folder(project: &Project) -> PathBuf {
    project.store.path.join("notices")
}

/// The file's text is what its last notice was about.
fn file(project: &Project, run: &RunId) -> PathBuf {
    folder(project).join(run.as_str())
}

pub(crate) fn forget(project: &Project, run: &RunId) {
    let _ = fs::remove_file(file(project, run));
}

/// Must come before the run is driven.
pub(super) fn expect(project: &Project, config: &RunConfig, run: &RunId) -> Result<()> {
    if config.notify.is_some() {
        fs::create_dir_all(folder(project))?;
        let file = file(project, run);
        fs::File::options().create(true).append(true).open(&file)?;
        for folder in file.ancestors().skip(1).take(2) {
            fs::File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

fn has_stopped(state: &State, now: Time) -> bool {
    state.status(now).has_stopped()
}

/// What the user should hear about now. It stays the same for as long as there is no news.
fn subject(state: &State, now: Time) -> Option<String> {
    if has_stopped(state, now) {
        return Some(format!("stopped at {}", state.updated));
    }
    let delayed = state.delayed().find_map(|at| match state.visits[at].activity {
        Activity::Sleeping {
            delay: Delay::Poll, ..
        } => None,
        // A delay that doubles up to its limit is the same news each time.
        Activity::Sleeping { until, .. } if until.since(now) > LONGEST_GUESS => {
            Some(format!("delayed until {until}"))
        }
        Activity::Sleeping { until, .. }
            if until.since(now) >= LONG_DELAY || state.visits[at].rate_limits >= MANY_DELAYS =>
        {
            Some(format!("delayed in {at}"))
        }
        _ => None,
    });
    delayed.or(state.waits.keys().next().map(|wait| format!("waiting in {wait}")))
}

/// Sends the notice that the run owes, if any. Returns false if that fails.
pub(super) async fn send_if_owed(project: &Project, config: &RunConfig, run: &Run) -> bool {
    let (file, now) = (file(project, &run.id), project.engine.now());
    let Ok(last) = fs::read_to_string(&file) else {
        return true;
    };
    if run.state.wants() == [Want::Parent] {
        forget(project, &run.id);
        return true;
    }
    // Near its end, a long delay is no news.
    let is_news = |subject: &String| {
        *subject != last && !(subject.starts_with("delayed in") && last.starts_with("delayed until"))
    };
    let Some(subject) = subject(&run.state, now).filter(is_news) else {
        return true;
    };
    if !notify(project, config, &run.id).await {
        return false;
    }
    if has_stopped(&run.state, now) {
        forget(project, &run.id);
    } else {
        let _ = fs::write(file, subject);
    }
    true
}

/// Tells of what cannot wait until the driver stops. It never returns.
pub(super) async fn watch(project: &Project, config: &RunConfig, mut run: Run) -> std::convert::Infallible {
    while config.notify.is_some() {
        tokio::time::sleep(LOOK_EVERY).await;
        while project
            .engine
            .advance(&mut run)
            .await
            .is_ok_and(|entries| !entries.is_empty())
        {}
        if !has_stopped(&run.state, project.engine.now()) && !send_if_owed(project, config, &run).await {
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }
    std::future::pending().await
}

/// For a driver in the background, whose warning nobody would read. It tries for over an hour.
pub async fn keep_trying(project: &Project, id: &RunId) -> Result<()> {
    for pause in (0..10).map(|doublings| LOOK_EVERY * (1 << doublings)) {
        let run = project.engine.load(id).await?;
        if !file(project, id).exists() || !has_stopped(&run.state, project.engine.now()) {
            break;
        }
        tokio::time::sleep(pause).await;
        send_unless_driven(project, id).await?;
    }
    Ok(())
}

/// Sends the notices that runs without a driver still owe.
pub(super) async fn send_all_owed(project: &Project) -> Result<()> {
    let entries = fs::read_dir(folder(project)).into_iter().flatten().flatten();
    for id in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<RunId>().ok()) {
        send_unless_driven(project, &id).await?;
    }
    Ok(())
}

async fn send_unless_driven(project: &Project, id: &RunId) -> Result<()> {
    if project.engine.store().driver(id).await?.is_none()
        && let Ok(run) = project.engine.load(id).await
        && let Some(config) = RunConfig::find(project, &run).await?
    {
        send_if_owed(project, &config, &run).await;
    }
    Ok(())
}

/// Runs the `notify` command. A failure is only a warning, since it does not affect the run. Returns whether
/// the command succeeded.
pub(crate) async fn notify(project: &Project, config: &RunConfig, run: &RunId) -> bool {
    let Some(command) = &config.notify else {
        return true;
    };
    let ran = async {
        let state = project
            .engine
            .load(run)
            .await
            .map_err(std::io::Error::other)?
            .state;
        if let Some(script) = config.changed_notify_script(&config.checkout_root(project), &state) {
            return Err(std::io::Error::other(format!(
                "it was not started, because the run has changed {script:?}"
            )));
        }
        let summary = StatusView::load(project, run)
            .await
            .map_err(|error| std::io::Error::other(error.cause))?;
        // A run that still has its driver is reported only because a part of it waits.
        let status_word = summary.status.to_string().replace("running", "waiting");
        let mut status = tempfile::tempfile()?;
        status
            .write_all(&serde_json::to_vec(&summary)?)
            .and_then(|()| status.rewind())?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        if let Ok(Some(environment)) = config.saved_environment(project, run) {
            environment.apply(shell.as_std_mut(), &config.secret_set());
        }
        Checkout::isolate_git(&config.checkout_root(project), shell.as_std_mut());
        shell.env_remove(gatefold_adapters::variables::STORE_VARIABLE);
        shell
            .args(["-c", command])
            .current_dir(config.checkout_root(project))
            .stdin(status);
        // Capture output in a file, since a background process would hold a pipe open.
        let said = tempfile::NamedTempFile::new()?;
        shell
            .stdout(said.as_file().try_clone()?)
            .stderr(said.as_file().try_clone()?);
        shell
            .env("GATEFOLD_RUN", run.as_str())
            .env("GATEFOLD_STATUS", status_word)
            .kill_on_drop(true);
        let status = tokio::time::timeout(PATIENCE, shell.status()).await;
        config
            .mask(
                project,
                run,
                &String::from_utf8_lossy(&std::fs::read(said.path())?),
            )
            .lines()
            .for_each(|line| project.remark(line));
        status?
    };
    match ran.await {
        Ok(status) if status.success() => return true,
        Ok(status) => project.remark(&format!("warning: the notify command failed ({status})")),
        Err(error) => project.remark(&format!("warning: the notify command failed: {error}")),
    }
    false
}
