//! A process that owns a local store on behalf of a command that runs for long.
//!
//! The store's owner serves all other processes, so an owner that is suspended, as by Ctrl-Z, would stall every run.
//! The keeper is out of the terminal's reach, and exits with the command. A suspended worker would still stall the runs
//! that it drives, so its keeper also continues it, as `bg` would.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use gatefold::Engine;
use gatefold_store::{ClaimRequest, LocalStore, Store};
use rustix::process::Signal;

use crate::Result;

/// The hidden command that [`keep`] runs under.
pub const KEEPER_COMMAND: &str = "keep-store";
/// After this long without an owner, the keeper is taken for dead.
const DEFERENCE: Duration = Duration::from_secs(2);

/// What a keeper does when its command is suspended.
#[derive(Clone, Copy, PartialEq)]
pub enum WhenSuspended {
    Leave,
    Continue,
}

pub(super) async fn open_with_keeper(path: &Path, when_suspended: WhenSuspended) -> Result<Engine> {
    let mut command = gatefold_adapters::program::command()?;
    command
        .arg(KEEPER_COMMAND)
        .arg(path)
        .args((when_suspended == WhenSuspended::Continue).then(|| std::process::id().to_string()))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut keeper = command.spawn()?;
    // Its stdin stays open for as long as this process lives.
    let lifeline = keeper.stdin.take();
    std::thread::spawn(move || (keeper.wait(), lifeline));
    Ok(Engine::new(Arc::new(
        LocalStore::open_deferring(path, DEFERENCE).await?,
    )))
}

/// Owns the store whenever no other process does, until stdin is closed. `worker` is the parent's id, if it is to be
/// continued.
pub async fn keep(path: &Path, worker: Option<i32>) -> Result<()> {
    let _ = rustix::process::setsid();
    std::thread::spawn(move || {
        while let Some(parent) =
            rustix::process::getppid().filter(|parent| Some(parent.as_raw_pid()) == worker)
        {
            _ = rustix::process::kill_process(parent, Signal::CONT);
            std::thread::sleep(DEFERENCE);
        }
    });
    let store = LocalStore::open(path).await?;
    // A request that is open when the owner exits makes this process the next one.
    let stand_by = async {
        loop {
            let nothing = ClaimRequest::new(Vec::new(), Default::default(), 0);
            let watched = async { store.watch_queues(store.claim(nothing).await?.version).await };
            if watched.await.is_err() {
                tokio::time::sleep(DEFERENCE / 4).await;
            }
        }
    };
    let closed = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()));
    tokio::select! {
        _ = closed => Ok(()),
        () = stand_by => Ok(()),
    }
}
