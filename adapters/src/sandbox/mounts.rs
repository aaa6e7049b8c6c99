//! A policy as the mounts of a new mount namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::io::ErrorKind::{AlreadyExists, NotFound, ReadOnlyFilesystem};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount};

use super::namespaces::during;
use super::pinned_folders;
use super::policy::{Access, Policy};

pub(super) const MOUNTINFO: &str = "/proc/self/mountinfo";

pub(super) fn apply(policy: &Policy) -> io::Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).map_err(during("making the mounts private"))?;
    let rules = with_fixed_parents(policy);

    // Every source is copied before anything covers it. A copy is read-only if its original is at that time.
    let mut copies = BTreeMap::new();
    for (path, access) in &rules {
        match access {
            Access::Write => _ = copies.insert(path, copy_tree(path)?),
            Access::Replaced(source) => _ = copies.insert(path, copy_tree(source)?),
            _ => {}
        }
    }
    if !policy.is_permissive() {
        make_all_read_only()?;
    }
    let mut hidden_files = Vec::new();
    for (path, access) in &rules {
        match access {
            Access::Read => _ = copies.insert(path, copy_tree(path)?),
            Access::Hidden if !path.is_dir() => hidden_files.push(path),
            _ => {}
        }
    }
    copies.extend(
        hidden_files
            .iter()
            .copied()
            .zip(unreadable_files(hidden_files.len())?),
    );

    // A path sorts after the folders above it.
    let mut read_only = Vec::new();
    let pin = |folder| {
        let is_pinned =
            pinned_folders::pin(folder, policy).map_err(during(format!("covering {}", folder.display())))?;
        io::Result::Ok(is_pinned.then_some(folder))
    };
    let mut to_pin = pinned_folders::of(policy).into_iter().peekable();
    for (path, access) in &rules {
        while let Some(folder) = to_pin.next_if(|folder| *folder < path.as_path()) {
            read_only.extend(pin(folder)?);
        }
        let attached = match (access, copies.remove(path)) {
            (Access::Link(target), _) => make_parent(path).and_then(|()| symlink(target, path)),
            (_, Some(copy)) => attach(&copy, path),
            (_, None) => fs::create_dir_all(path).and_then(|()| mount_tmpfs(path, c"mode=0111")),
        };
        match attached {
            // A server may have removed its socket since it was listed. If it is back already, it is hidden like a replaced file.
            Err(error)
                if *access == Access::Hidden
                    && (matches!(error.kind(), NotFound | ReadOnlyFilesystem | AlreadyExists)
                        || path.symlink_metadata().is_err()) =>
            {
                continue;
            }
            attached => attached.map_err(during(format!("mounting {}", path.display())))?,
        }
        if path == Path::new("/dev") {
            fill_dev().map_err(during("making /dev"))?;
        }
        let is_copy_of_file = matches!(access, Access::Replaced(_)) && path.is_file();
        if matches!(access, Access::Read | Access::Hidden) || is_copy_of_file {
            read_only.push(path);
        }
    }
    for folder in to_pin {
        read_only.extend(pin(folder)?);
    }
    for path in read_only {
        match make_read_only(path) {
            // Removing a socket or replacing a file also removes its mount, which is then put back.
            Err(Errno::NOENT | Errno::INVAL) if !path.is_dir() => {}
            result => result.map_err(during(format!("making {} read-only", path.display())))?,
        }
    }
    mount_proc().map_err(during("mounting /proc"))
}

/// The rules below `/`. A mount point cannot be renamed, so each writable folder above a guarded path becomes one.
/// Otherwise a program could move the folder away and put its own in that place.
fn with_fixed_parents(policy: &Policy) -> BTreeMap<PathBuf, Access> {
    let mut rules = policy.rules.clone();
    rules.remove(Path::new("/"));
    for (path, access) in policy.rules.iter().filter(|_| !policy.is_permissive()) {
        let Some(parent) = path.parent() else { continue };
        let (top, above) = policy.rule_for(parent);
        if *above == Access::Write && matches!(access, Access::Read | Access::Hidden) {
            let between = parent.ancestors().take_while(|folder| *folder != top);
            rules.extend(between.map(|folder| (folder.to_owned(), Access::Write)));
        }
    }
    rules
}

fn copy_tree(path: &Path) -> io::Result<OwnedFd> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    rustix::mount::open_tree(CWD, path, flags).map_err(during(format!("opening {}", path.display())))
}

fn make_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
}

/// Creates the mount point if it is inside a folder that has been covered.
fn attach(copy: &OwnedFd, path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_err() {
        make_parent(path)?;
        if rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(copy)?.st_mode).is_dir() {
            fs::create_dir(path)?;
        } else {
            File::create_new(path)?;
        }
    }
    Ok(rustix::mount::move_mount(
        copy,
        "",
        CWD,
        path,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
    )?)
}

pub(super) fn mount_tmpfs(path: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    Ok(mount(
        "tmpfs",
        path,
        "tmpfs",
        MountFlags::NOSUID | MountFlags::NODEV,
        options,
    )?)
}

/// Mounts of an empty file that has no permissions. It is made in a file system that briefly covers `/sys`.
fn unreadable_files(count: usize) -> io::Result<Vec<OwnedFd>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let file = Path::new("/sys/empty");
    mount_tmpfs(Path::new("/sys"), c"mode=0700")?;
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o000)
        .open(file)?;
    let copies = (0..count).map(|_| copy_tree(file)).collect();
    rustix::mount::unmount("/sys", rustix::mount::UnmountFlags::DETACH)?;
    copies
}

/// Each mount point in `mountinfo`, with the fields that follow it.
fn mounts_in(listing: &[u8]) -> impl Iterator<Item = (PathBuf, Vec<&[u8]>)> {
    listing.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut fields = line.split(|byte| *byte == b' ');
        Some((unescape(fields.nth(4)?), fields.collect()))
    })
}

pub(super) fn mount_points() -> io::Result<BTreeSet<PathBuf>> {
    Ok(mounts_in(&fs::read(MOUNTINFO)?).map(|(path, _)| path).collect())
}

fn make_all_read_only() -> io::Result<()> {
    for (path, fields) in mounts_in(&fs::read(MOUNTINFO)?) {
        let is_read_only = fields.first().is_some_and(|options| options.starts_with(b"ro"));
        let is_replaced = path.starts_with("/proc") || path.starts_with("/dev");
        // Looking at an automount point would mount it.
        if is_replaced || is_read_only || fields.contains(&&b"autofs"[..]) {
            continue;
        }
        match make_read_only(&path) {
            // Another mount covers it, or this user cannot reach it.
            Ok(()) | Err(Errno::NOENT | Errno::INVAL | Errno::ACCESS | Errno::NOTCONN)
                if path != Path::new("/") => {}
            result => result.map_err(during(format!("making {} read-only", path.display())))?,
        }
    }
    Ok(())
}

/// `mountinfo` writes a space, a tab, a newline and a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0u8, |value, digit| value << 3 | (digit & 7)));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// In a user namespace, the kernel refuses a remount that would drop one of the mount's restrictions.
pub(super) fn make_read_only(path: &Path) -> rustix::io::Result<()> {
    let present = rustix::fs::statvfs(path)?.f_flag;
    let mut flags = MountFlags::BIND | MountFlags::RDONLY;
    flags.set(MountFlags::NOSUID, present.contains(StatVfsMountFlags::NOSUID));
    flags.set(MountFlags::NODEV, present.contains(StatVfsMountFlags::NODEV));
    flags.set(MountFlags::NOEXEC, present.contains(StatVfsMountFlags::NOEXEC));
    rustix::mount::mount_remount(path, flags, "")
}

/// Terminals and shared memory are the call's own, so that it cannot reach the user's.
fn fill_dev() -> io::Result<()> {
    fs::create_dir("/dev/shm")?;
    mount_tmpfs(Path::new("/dev/shm"), c"mode=1777")?;
    fs::create_dir("/dev/pts")?;
    mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID,
        c"newinstance,ptmxmode=0666",
    )?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
        .into_iter()
        .enumerate()
    {
        symlink(format!("/proc/self/fd/{number}"), name)?;
    }
    Ok(())
}

/// The new `/proc` shows only the call's processes.
fn mount_proc() -> io::Result<()> {
    mount(
        "proc",
        "/proc",
        "proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?;
    // Root needs no capability to write the kernel's settings.
    if rustix::process::geteuid().is_root() {
        for path in ["/proc/sys", "/proc/sysrq-trigger"]
            .map(Path::new)
            .into_iter()
            .filter(|path| path.exists())
        {
            rustix::mount::mount_bind(path, path)?;
            make_read_only(path)?;
        }
    }
    Ok(())
}
