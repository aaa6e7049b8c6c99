//! Linux drops the mount on a file when somebody outside replaces that file, as git does with its settings and its
//! stored logins. So the launcher puts such a mount back, and hides the credentials that appear during the call.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::io::Errno;
use rustix::mount::mount_bind;

use super::mounts::{make_read_only, mount_tmpfs};
use super::policy::{Access, Policy};

/// A file that is moved away and made anew changes no mount, so only another look finds it.
const BETWEEN_LOOKS: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// Call once the mounts are made, in a thread that keeps its capabilities.
pub(super) fn keep_files_mounted(policy: &Policy) -> io::Result<()> {
    let is_on_file = |(path, access): &(&PathBuf, &Access)| {
        !path.is_dir() && !matches!(access, Access::Write | Access::Link(_))
    };
    // The settings may have allowed one, and a call may make one in a folder of its own.
    let is_guarded = |path: &&PathBuf| match path.canonicalize() {
        Ok(real) => *policy.access(&real) == Access::Hidden,
        Err(_) => *policy.access(path) == Access::Read,
    };
    let later = policy
        .credentials
        .iter()
        .filter(is_guarded)
        .map(|path| (path, &Access::Hidden));
    let rules = policy.rules.iter().filter(is_on_file).chain(later);
    let files = Vec::from_iter(rules.map(|(path, access)| (path.clone(), access.clone())));
    let mounts = File::open("/proc/self/mountinfo")?;
    let watch = move || {
        while files.iter().all(|(path, access)| remount(path, access).is_ok()) {
            _ = poll(&mut [PollFd::new(&mounts, PollFlags::PRI)], Some(&BETWEEN_LOOKS));
        }
        // The call must not go on with a file exposed. This ends each other process of the namespace.
        _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), nix::sys::signal::SIGKILL);
    };
    thread::Builder::new().spawn(watch).map(drop)
}

fn remount(path: &Path, access: &Access) -> io::Result<()> {
    let is_bare = statx(CWD, path, AtFlags::empty(), StatxFlags::empty()).is_ok_and(|about| {
        let is_known = about.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT);
        is_known && !about.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
    });
    if !is_bare {
        return Ok(());
    }
    let mounted = match access {
        Access::Read => mount_bind(path, path).map_err(io::Error::from),
        _ if path.is_dir() => mount_tmpfs(path, c"mode=0111"),
        Access::Replaced(copy) if copy.is_file() => mount_bind(copy, path).map_err(io::Error::from),
        _ => mount_bind("/dev/null", path).map_err(io::Error::from),
    };
    match mounted.and_then(|()| Ok(make_read_only(path)?)) {
        // It has been replaced again meanwhile, and the next look finds that.
        Err(error)
            if matches!(
                Errno::from_io_error(&error),
                Some(Errno::NOENT | Errno::INVAL | Errno::NOTDIR)
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}
