//! The supervisor: a small process that runs one call for the driver.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use gatefold::{CallResult, Clock, Report, SystemClock};
use gatefold_core::Failure;
use gatefold_store::ProcessLock;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::running::Running;
use crate::error::{AdapterError, MOVE_THE_LOGIN};
use crate::git::Snapshots;
use crate::spool::{Order, Spool};

const TRY_WRITING_AGAIN: Duration = Duration::from_millis(200);

/// Runs the order in the folder `spool`. Call this only in a dedicated process, since it takes over the
/// session, signal handlers and children.
pub(crate) fn supervise(spool: &Path) -> io::Result<()> {
    // Leave the terminal's session, so that neither Ctrl-C nor a closed window reaches the call.
    let _ = rustix::process::setsid();
    // Orphans then come to us rather than to init, and can be found and waited for.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, signalled.clone())?;
    }

    // Use the spool as the working directory, so that it is still found if the project is renamed.
    std::env::set_current_dir(spool)?;
    let first_path = spool;
    let spool = Spool(".".into());
    let (Some(_lock), Some(order)) = (spool.lock()?, spool.order()) else {
        return Ok(());
    };
    let writing = order
        .writing_lock
        .as_ref()
        .map(|path| ProcessLock::take(path, order.run.as_str()));
    let workspace = File::open(&order.snapshots.root)?;
    Spool(first_path.to_owned()).mark_started(order.once)?;
    let snapshots = LazyCell::new(|| find_again(order.snapshots.clone(), &workspace));
    let tree = LazyCell::new(|| {
        let since = SystemClock.now();
        Some((snapshots.as_ref()?.take().ok()?, since..SystemClock.now()))
    });
    let note_undone_edits = watch(&order, &spool, first_path);
    let mut report = match Running::start(&spool, first_path, &order) {
        // A command has no reply to save first.
        Ok(running) => running.see_out(&signalled, || {
            _ = order.agent.is_none().then(|| LazyCell::force(&tree))
        }),
        Err(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(AdapterError::LoginInGitSettings(..)) => {
                Report::failed(Failure::Fatal, format!("{error}; {MOVE_THE_LOGIN}"))
            }
            _ => Report::failed(
                Failure::Error,
                format!("could not start `{}`: {error}", order.launch.program),
            ),
        },
    };
    if snapshots.is_none() && !order.once {
        report.result = CallResult::Failed(Failure::Error, "its workspace was removed while it ran".into());
    }
    // Hashing a large tree takes a while, and a reply must not be lost to a kill in that time.
    if matches!(report.result, CallResult::Reply(_)) {
        spool.save_progress(&report);
    }
    // Snapshot now, since the files may be edited before a driver collects the result.
    if let Some((tree, reading)) = tree.clone() {
        report.tree = Some(tree);
        (report.tree_since, report.tree_seen) = (Some(reading.start), Some(reading.end));
    }
    if let Some((snapshots, after)) = snapshots.as_ref().zip(report.tree.clone()) {
        note_undone_edits(snapshots, &after, &mut report);
    }
    drop(writing);
    // Sync the result only if the driver is gone. A live driver syncs it to the store.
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

/// Returns what to call with the call's last tree. If that adds nothing to the report, the driver goes by the files' change times.
#[cfg(target_os = "linux")]
fn watch(order: &Order, spool: &Spool, mark: &Path) -> impl FnOnce(&Snapshots, &str, &mut Report) {
    let watcher = order.watched.as_ref().and_then(|before| {
        let tree = order.snapshots.paths_of(before).ok()?;
        let folders = order.snapshots.folders_to_watch(&tree).ok()?;
        let watcher = super::watcher::Watcher::start(&order.snapshots.root, mark, tree, folders).ok()?;
        // Otherwise it has missed an edit, and would take the undoing for a harmless write.
        (order.snapshots.take().ok()? == *before).then_some((watcher, before))
    });
    let log = crate::writes::WriteLog::of(spool);
    move |snapshots, after, report| {
        let Some((mut varied, before)) =
            watcher.and_then(|(watcher, before)| Some((watcher.finish()?, before)))
        else {
            return;
        };
        let writes = log.read(&snapshots.root);
        varied.retain(|path| writes.as_ref().is_none_or(|writes| writes.is_from_outside(path)));
        report.undone = snapshots.undone_among([before, after], varied).ok();
        if let Some(undone) = report.undone.as_mut().filter(|_| writes.is_some()) {
            report.outside.paths = undone.paths.drain(..).chain(undone.temporary.drain(..)).collect();
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn watch(_: &Order, _: &Spool, _: &Path) -> impl FnOnce(&Snapshots, &str, &mut Report) {
    |_, _, _| {}
}

/// Updates the paths in `snapshots` if the open folder `workspace` has moved. `None` if the folder was
/// removed, even if another has taken its place.
fn find_again(mut snapshots: Snapshots, workspace: &File) -> Option<Snapshots> {
    let identity = |about: fs::Metadata| (about.dev(), about.ino());
    let began_in = identity(workspace.metadata().ok()?);
    let is_found =
        |snapshots: &Snapshots| fs::metadata(&snapshots.root).is_ok_and(|about| identity(about) == began_in);
    if !is_found(&snapshots) {
        // Ask the workspace for its new path. The spool cannot tell, since the store may be elsewhere.
        let spool = File::open(".").ok()?;
        let now = rustix::process::fchdir(workspace)
            .ok()
            .and_then(|()| std::env::current_dir().ok());
        rustix::process::fchdir(spool).ok()?;
        snapshots.follow_move(&snapshots.root.clone(), &now?);
    }
    (is_found(&snapshots) && snapshots.is_intact()).then_some(snapshots)
}
