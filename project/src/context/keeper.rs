//! A process that owns a local store on behalf of a command that runs for long.
//!
//! The store's owner serves all other processes, so an owner that is suspended, as by Ctrl-Z, would stall every run.
//! The keeper is out of the terminal's reach, and exits with the command.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use gatefold::Engine;
use gatefold_store::{ClaimRequest, LocalStore, Store};

use crate::Result;

/// The hidden command that [`keep`] runs under.
pub const KEEPER_COMMAND: &str = "keep-store";
/// After this long without an owner, the keeper is taken for dead.
const DEFERENCE: Duration = Duration::from_secs(2);

pub(super) async fn open_with_keeper(path: &Path) -> Result<Engine> {
    let mut command = gatefold_adapters::program::command()?;
    command
        .arg(KEEPER_COMMAND)
        .arg(path)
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

/// Owns the store whenever no other process does, until stdin is closed.
pub async fn keep(path: &Path) -> Result<()> {
    let _ = rustix::process::setsid();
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
