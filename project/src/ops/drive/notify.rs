//! The user's command for when a run needs a person or ends.

use std::io::{Seek, Write};
use std::time::Duration;

use gatefold_adapters::Checkout;
use gatefold_core::RunId;

use crate::config::RunConfig;
use crate::context::Project;
use crate::views::status::StatusView;

const PATIENCE: Duration = Duration::from_secs(30);

/// Runs the `notify` command. A failure is only a warning, since it does not affect the run.
pub(crate) async fn notify(project: &Project, config: &RunConfig, run: &RunId) {
    let Some(command) = &config.notify else { return };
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
            .env("GATEFOLD_STATUS", summary.status.to_string())
            .kill_on_drop(true);
        let status = tokio::time::timeout(PATIENCE, shell.status()).await;
        config
            .secrets(&project.store)
            .mask(&String::from_utf8_lossy(&std::fs::read(said.path())?))
            .lines()
            .for_each(|line| project.remark(line));
        status?
    };
    match ran.await {
        Ok(status) if status.success() => {}
        Ok(status) => project.remark(&format!("warning: the notify command failed ({status})")),
        Err(error) => project.remark(&format!("warning: the notify command failed: {error}")),
    }
}
