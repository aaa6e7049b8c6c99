//! The user's command for when a run needs a person or ends.

use std::io::{Seek, Write};
use std::time::Duration;

use gatefold::machine::RunId;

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
        shell
            .args(["-c", command])
            .current_dir(setup.root(session, run))
            .stdin(status)
            .stdout(std::io::stderr());
        shell.env("GATEFOLD_RUN", run.as_str()).env("GATEFOLD_STATUS", &summary.status).kill_on_drop(true);
        tokio::time::timeout(PATIENCE, shell.status()).await?
    };
    match ran.await {
        Ok(status) if status.success() => {}
        Ok(status) => output::remark(&format!("warning: the notify command failed ({status})")),
        Err(error) => output::remark(&format!("warning: the notify command failed: {error}")),
    }
}
