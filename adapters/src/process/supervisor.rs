//! The small process that stands between the engine and one call.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use gatefold::{CallResult, Report};
use gatefold_core::Failure;
use gatefold_store::ProcessLock;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::running::Running;
use crate::git::Snapshots;
use crate::spool::Spool;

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

    // By way of the working folder, the spool is still found after the project has been renamed.
    std::env::set_current_dir(spool)?;
    let (first_path, spool) = (spool, Spool(".".into()));
    let (Some(_lock), Some(order)) = (spool.lock()?, spool.order()) else {
        return Ok(());
    };
    let writing = order
        .writing_lock
        .as_ref()
        .map(|path| ProcessLock::take(path, order.run.as_str()));
    let workspace = File::open(&order.snapshots.root)?;
    Spool(first_path.to_owned()).mark_started(order.once)?;
    let mut report = match Running::start(&spool, first_path, &order) {
        Ok(running) => running.see_out(&signalled),
        Err(error) => Report::failed(
            Failure::Error,
            format!("could not start `{}`: {error}", order.launch.program),
        ),
    };
    let snapshots = find_again(order.snapshots.clone(), &workspace);
    if snapshots.is_none() && !order.once {
        report.result = CallResult::Failed(Failure::Error, "its workspace was removed while it ran".into());
    }
    // Hashing a large tree takes a while, and a reply must not be lost to a kill in that time.
    if matches!(report.result, CallResult::Reply(_)) {
        spool.save_progress(&report);
    }
    // Taken now, since the files may have been edited by the time that a driver collects the result.
    report.tree = snapshots.and_then(|snapshots| snapshots.take().ok());
    drop(writing);
    // A live driver is about to sync the result into the journal. Without one, this is its only copy.
    let is_orphaned = || std::os::unix::process::parent_id() != order.driver_pid;
    // The result has been paid for, so on a full disk it is held until there is room.
    while let Err(error) = spool.write_report(&report, is_orphaned()) {
        if signalled.load(Ordering::Relaxed) || std::env::current_dir().is_err() {
            return Err(error);
        }
        spool.mark_stalled(&error);
        thread::sleep(TRY_WRITING_AGAIN);
    }
    Ok(())
}

/// The snapshots of the folder `workspace`, wherever it is by now. None if it is gone, even if another is in its place.
fn find_again(mut snapshots: Snapshots, workspace: &File) -> Option<Snapshots> {
    let identity = |about: fs::Metadata| (about.dev(), about.ino());
    let began_in = identity(workspace.metadata().ok()?);
    let is_found =
        |snapshots: &Snapshots| fs::metadata(&snapshots.root).is_ok_and(|about| identity(about) == began_in);
    if !is_found(&snapshots) {
        // The store may be elsewhere, so it is the workspace that tells where things have gone.
        let spool = File::open(".").ok()?;
        let now = rustix::process::fchdir(workspace)
            .ok()
            .and_then(|()| std::env::current_dir().ok());
        rustix::process::fchdir(spool).ok()?;
        snapshots.follow_move(&snapshots.root.clone(), &now?);
    }
    (is_found(&snapshots) && snapshots.is_intact()).then_some(snapshots)
}
