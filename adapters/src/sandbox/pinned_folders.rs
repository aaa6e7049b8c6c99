//! A mount on a file is dropped when somebody outside replaces the file, and a missing file can have no mount at all.
//! So a folder where logins are kept is covered by one of the call's own, which has a mount of each other entry.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use super::mounts::mount_tmpfs;
use super::policy::Policy;

/// Linux allows a namespace 100,000 mounts.
const MOST_ENTRIES: usize = 5000;

pub(super) fn of(policy: &Policy) -> BTreeSet<&Path> {
    policy.logins.iter().filter_map(|login| login.parent()).collect()
}

/// Returns whether it has covered `folder`. The cover is still writable, and lacks the entries that have a rule.
pub(super) fn pin(folder: &Path, policy: &Policy) -> io::Result<bool> {
    let (Ok(covered), Ok(listing)) = (File::open(folder), fs::read_dir(folder)) else {
        return Ok(false);
    };
    let entries = listing.flatten().take(MOST_ENTRIES + 1).filter_map(|entry| {
        let kind = entry.file_type().ok()?;
        let target = kind.is_symlink().then(|| fs::read_link(entry.path()));
        Some((entry.file_name(), kind, target.transpose().ok()?))
    });
    let entries = Vec::from_iter(entries);
    if entries.len() > MOST_ENTRIES {
        return Ok(false);
    }
    mount_tmpfs(folder, c"mode=0755")?;
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_NO_AUTOMOUNT
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    for (name, kind, target) in entries {
        let path = folder.join(&name);
        if let Some(target) = target {
            symlink(target, path)?;
            continue;
        }
        if policy.logins.contains(&path) || policy.rules.contains_key(&path) {
            continue;
        }
        // It may have been removed or replaced since it was listed, as a lock file is.
        let Ok(copy) = open_tree(&covered, &name, flags) else {
            continue;
        };
        if kind.is_dir() {
            fs::create_dir(&path)?;
        } else {
            File::create_new(&path)?;
        }
        if move_mount(copy, "", CWD, &path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).is_err() {
            fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?;
        }
    }
    Ok(true)
}
