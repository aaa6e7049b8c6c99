//! The user's command for when a run needs a person or ends.

use std::io::{Seek, Write};
use std::time::Duration;

use gatefold_adapters::{Project, tools};
use gatefold_core::RunId;

use crate::output;
use crate::session::Session;
use crate::setup::Setup;
use crate::summary::Summary;

const PATIENCE: Duration = Duration::from_secs(30);

/// Its failure is only a warning: the run is as it is either way.
pub(crate) async fn notify(session: &Session, setup: &Setup, run: &RunId) {
    let Some(command) = &setup.notify else { return };
    let ran = async {
        let summary =
            Summary::load(session, run).await.map_err(|failure| std::io::Error::other(failure.cause))?;
        let mut status = tempfile::tempfile()?;
        status.write_all(&serde_json::to_vec(&summary)?).and_then(|()| status.rewind())?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        if let Ok(Some(environment)) = setup.saved_environment(session, run) {
            environment.apply(shell.as_std_mut(), &setup.secret_set());
        }
        Project::isolate_git(&setup.checkout_root(session), shell.as_std_mut());
        shell.env_remove(tools::STORE_VARIABLE);
        shell.args(["-c", command]).current_dir(setup.checkout_root(session)).stdin(status);
        // Through a file, since what it leaves running in the background would hold a pipe open.
        let said = tempfile::NamedTempFile::new()?;
        shell.stdout(said.as_file().try_clone()?).stderr(said.as_file().try_clone()?);
        shell.env("GATEFOLD_RUN", run.as_str()).env("GATEFOLD_STATUS", &summary.status).kill_on_drop(true);
        let status = tokio::time::timeout(PATIENCE, shell.status()).await;
        setup
            .secrets()
            .mask(&String::from_utf8_lossy(&std::fs::read(said.path())?))
            .lines()
            .for_each(output::remark);
        status?
    };
    match ran.await {
        Ok(status) if status.success() => {}
        Ok(status) => output::remark(&format!("warning: the notify command failed ({status})")),
        Err(error) => output::remark(&format!("warning: the notify command failed: {error}")),
    }
}
