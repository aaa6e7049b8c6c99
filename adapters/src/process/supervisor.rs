//! The small process that stands between the engine and one call.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use gatefold::{CallResult, Report};
use gatefold_core::Failure;
use gatefold_store::ProcessLock;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::running::Running;
use super::spool::Spool;

const TRY_WRITING_AGAIN: Duration = Duration::from_millis(200);

/// Carries out the order in the folder `spool`. It must be all that its process does, since it takes over the
/// process's session, signals and children.
pub fn supervise(spool: &Path) -> io::Result<()> {
    // Out of the terminal's session, neither Ctrl-C nor a closed window reaches the call.
    let _ = rustix::process::setsid();
    // Orphans then come to us rather than to init, and can be found and waited for.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, signalled.clone())?;
    }

    let spool = Spool(spool.to_owned());
    let (Some(_lock), Some(order)) = (spool.lock()?, spool.order()) else { return Ok(()) };
    let writing = order.writing_lock.as_ref().map(|path| ProcessLock::take(path, order.run.as_str()));
    spool.mark_started(order.once)?;
    let mut report = match Running::start(&spool, &order) {
        Ok(running) => running.see_out(&signalled),
        Err(error) => {
            Report::failed(Failure::Error, format!("could not start `{}`: {error}", order.launch.program))
        }
    };
    // Hashing a large tree takes a while, and a reply must not be lost to a kill in that time.
    if matches!(report.result, CallResult::Reply(_)) {
        spool.save_progress(&report);
    }
    // Taken now, since the files may have been edited by the time that a driver collects the result.
    report.tree = order
        .repository
        .as_ref()
        .and_then(|repository| repository.keep_tree(&order.refs, spool.0.parent()?).ok());
    drop(writing);
    // A live driver is about to sync the result into the journal. Without one, this is its only copy.
    let is_orphaned = || std::os::unix::process::parent_id() != order.driver_pid;
    // The result has been paid for, so on a full disk it is held until there is room.
    while let Err(error) = spool.write_report(&report, is_orphaned()) {
        if signalled.load(Ordering::Relaxed) || !spool.0.exists() {
            return Err(error);
        }
        spool.mark_stalled(&error);
        thread::sleep(TRY_WRITING_AGAIN);
    }
    Ok(())
}
