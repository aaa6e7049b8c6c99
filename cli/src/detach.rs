//! Handing a run to a driver in the background.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use gatefold::machine::RunId;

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
    let log = shift.setup.workspace(session, &id)?.artifacts()?.join(LOG);
    drop(shift);
    let mut driver = Command::new(std::env::current_exe()?);
    driver.args([DRIVE, id.as_str(), "--store"]).arg(&session.store_path);
    let mut driver =
        driver.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(fs::File::create(&log)?).spawn()?;
    if driver.stdout.take().and_then(|pipe| BufReader::new(pipe).lines().next()).is_none() {
        let cause = format!("the background driver did not start: {}", fs::read_to_string(&log)?.trim());
        return Err(Failure::refused(cause, format!("go on with `{}`", command(&format!("resume {id}")))));
    }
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
