//! Deciding how far sled's files can be trusted, and opening them.
//!
//! sled does not make its writes durable, and may panic on files that it did not write. So a note beside the
//! files records which boot wrote them and whether they were closed cleanly. Anything unexpected rebuilds the
//! index.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::ProcessLock;
use super::folder::Folder;

const CACHE_BYTES: u64 = 1 << 20;
/// With less free space than this, sled is not used: it copes badly with a full disk.
const ROOM_NEEDED: u64 = 16 << 20;
/// How long to wait for sled's own file lock, which can outlive both our lock and sled's `drop`.
const SLED_LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const IN_USE: &str = "in use";

/// The index failed. It is thrown away and built again.
#[derive(Debug)]
pub(super) struct IndexFailure(pub(super) String);

pub(super) fn catch_sled_failure<T>(operation: impl FnOnce() -> sled::Result<T>) -> Result<T, IndexFailure> {
    match catch_unwind(AssertUnwindSafe(operation)) {
        Ok(result) => result.map_err(|error| IndexFailure(error.to_string())),
        Err(_) => Err(IndexFailure("sled panicked".into())),
    }
}

pub(super) struct Opened {
    pub(super) db: sled::Db,
    /// The last process to use the index was killed, so its contents must be checked.
    pub(super) abandoned: bool,
}

pub(super) fn has_room(folder: &Folder) -> bool {
    rustix::fs::statvfs(folder.path())
        .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= ROOM_NEEDED)
}

pub(super) fn open(folder: &Folder) -> Result<Opened, IndexFailure> {
    let failure = |error: std::io::Error| IndexFailure(error.to_string());
    if !has_room(folder) {
        return Err(IndexFailure("the disk is nearly full".into()));
    }
    let path = folder.index();
    let deadline = Instant::now() + SLED_LOCK_TIMEOUT;
    while matches!(ProcessLock::holder(&path.join("db")), Ok(Some(_))) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    let note = fs::read_to_string(folder.index_note()).unwrap_or_default();
    let left = boot_id().and_then(|boot| note.strip_prefix(&boot));
    let abandoned = left == Some(IN_USE);
    // Remove the note first, so that a kill during sled's start-up causes a rebuild.
    distrust(folder);
    if !abandoned && left != Some(&fingerprint(folder)) {
        let _ = fs::remove_file(&path);
        if path.exists() {
            fs::remove_dir_all(&path).map_err(failure)?;
        }
    }
    // No background flusher: it would add syncs that nobody waits for.
    let config = sled::Config::new()
        .path(&path)
        .cache_capacity(CACHE_BYTES)
        .flush_every_ms(None);
    let db = catch_sled_failure(|| config.open())?;
    write_note(folder, IN_USE).map_err(failure)?;
    Ok(Opened { db, abandoned })
}

/// Whether the index was written since the machine last started, and has not been distrusted.
pub(super) fn is_of_this_boot(folder: &Folder) -> bool {
    let Some(boot) = boot_id() else { return false };
    fs::read_to_string(folder.index_note()).is_ok_and(|note| note.starts_with(&boot))
}

pub(super) fn distrust(folder: &Folder) {
    let _ = fs::remove_file(folder.index_note());
}

pub(super) fn close(folder: &Folder, db: sled::Db, healthy: bool) {
    let closed = catch_sled_failure(|| {
        drop(db);
        Ok(())
    });
    if !healthy || closed.is_err() || write_note(folder, &fingerprint(folder)).is_err() {
        distrust(folder);
    }
}

/// Removes the old note first, since replacing or truncating a file makes some file systems flush it at once.
fn write_note(folder: &Folder, left: &str) -> std::io::Result<()> {
    distrust(folder);
    fs::write(
        folder.index_note(),
        format!("{}{left}", boot_id().unwrap_or_default()),
    )
}

/// Changes when any of sled's files does.
fn fingerprint(folder: &Folder) -> String {
    let files = [folder.index(), folder.index().join("blobs")]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut lines: Vec<String> = files
        .filter(|file| ![folder.excerpt(), folder.snapshots()].contains(&file.path()))
        .filter_map(|file| Some((file.file_name(), file.metadata().ok()?)))
        .map(|(name, about)| {
            format!(
                "{name:?} {} {} {}\n",
                about.len(),
                about.ctime(),
                about.ctime_nsec()
            )
        })
        .collect();
    lines.sort();
    blake3::hash(lines.concat().as_bytes()).to_string()
}

/// Identifies the current boot. Unsynced writes are certain to be readable only until the machine restarts.
fn boot_id() -> Option<String> {
    let id = if cfg!(target_os = "linux") {
        fs::read("/proc/sys/kernel/random/boot_id")
    } else {
        std::process::Command::new("/usr/sbin/sysctl")
            .args(["-n", "kern.bootsessionuuid"])
            .output()
            .map(|ran| ran.stdout)
    };
    String::from_utf8(id.ok()?)
        .ok()
        .filter(|id| !id.trim().is_empty())
}
