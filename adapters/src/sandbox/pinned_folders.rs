//! A mount on a file is dropped when somebody outside replaces the file, and a missing file can have no mount at all.
//! So a folder where logins are kept is covered by one of the call's own, which has a mount of each other entry.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::io::Errno;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use super::mounts::mount_tmpfs;
use super::policy::Policy;
use crate::walk::entries_below;

/// Linux allows a namespace 100,000 mounts.
const MOST_ENTRIES: usize = 50_000;
/// These must be as old as `packed-refs` and the index, or git would see a wrong history.
const REFS: [&str; 3] = ["refs", "reftable", "logs"];

pub(super) fn of(policy: &Policy) -> BTreeSet<&Path> {
    policy
        .pinned_logins
        .iter()
        .filter_map(|login| login.parent())
        .collect()
}

/// Returns whether it has covered `folder`. The cover is still writable, and lacks the entries that have a rule.
pub(super) fn pin(folder: &Path, policy: &Policy) -> io::Result<bool> {
    let covered = match File::open(folder) {
        Ok(covered) => covered,
        Err(error) if may_get_login(folder, policy) => {
            return Err(io::Error::other(format!(
                "{error}, so a login there cannot be guarded; keep it in a folder of your own, or name it in `allow.read` of your own settings"
            )));
        }
        Err(_) => return Ok(false),
    };
    // As git does, read these before `packed-refs`.
    let refs = read_refs(folder, policy)?;
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        entries.push((entry.file_name(), is_link.then(|| fs::read_link(entry.path()))));
        if entries.len() > MOST_ENTRIES {
            return Err(io::Error::other(format!(
                "it has over {MOST_ENTRIES} entries, too many to guard a login among; move some into a subfolder"
            )));
        }
    }
    mount_tmpfs(folder, c"mode=0755")?;
    for (path, content) in refs {
        match content {
            Some(bytes) => fs::write(folder.join(path), bytes)?,
            None => fs::create_dir(folder.join(path))?,
        }
    }
    for (name, target) in entries {
        let path = folder.join(&name);
        match target {
            _ if REFS.iter().any(|refs| name == *refs) && path.exists() => {}
            Some(target) => target.map_or(Ok(()), |target| symlink(target, path))?,
            None if policy.pinned_logins.contains(&path) || policy.rules.contains_key(&path) => {}
            None => mount_entry(&covered, &name, &path)?,
        }
    }
    Ok(true)
}

/// Whether a login is in this folder of another account, or the user could put one there.
fn may_get_login(folder: &Path, policy: &Policy) -> bool {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    let mut inside = policy
        .pinned_logins
        .iter()
        .filter(|login| login.parent() == Some(folder));
    inside.any(|login| login.exists())
        || folder
            .join(".")
            .metadata()
            .is_ok_and(|about| about.mode() & WRITABLE_BY_OTHERS != 0)
}

/// The folders and files with a repository's refs, the shallowest first. A folder has no content.
fn read_refs(folder: &Path, policy: &Policy) -> io::Result<Vec<(PathBuf, Option<Vec<u8>>)>> {
    let mut refs = Vec::new();
    for top in REFS.into_iter().filter(|top| {
        folder.join(top).is_dir()
            && !policy.rules.contains_key(&folder.join(top))
            && folder.join("HEAD").exists()
    }) {
        refs.push((top.into(), None));
        for (path, is_folder) in entries_below(folder, top.into(), |_| true) {
            match (!is_folder).then(|| fs::read(folder.join(&path))).transpose() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                content => refs.push((path, content?)),
            }
        }
    }
    Ok(refs)
}

/// Leaves out an entry that has been removed since it was listed, as a lock file is, or that this user cannot reach.
fn mount_entry(covered: &File, name: &OsStr, path: &Path) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_NO_AUTOMOUNT
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    const TRIES: usize = 10;
    for copy in (0..TRIES).map_while(|_| open_tree(covered, name, flags).ok()) {
        if rustix::fs::fstat(&copy).is_ok_and(|about| FileType::from_raw_mode(about.st_mode).is_dir()) {
            fs::create_dir(path)?;
        } else {
            File::create_new(path)?;
        }
        let Err(error) = move_mount(copy, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH) else {
            break;
        };
        fs::remove_file(path).or_else(|_| fs::remove_dir(path))?;
        match error {
            // It has just been replaced.
            Errno::NOENT => {}
            Errno::NOSPC | Errno::NOMEM => return Err(error.into()),
            _ => break,
        }
    }
    Ok(())
}
