//! Linux drops the mount on a file when somebody outside replaces that file. In a folder that is not
//! [pinned](super::pinned_folders), the launcher puts such a mount back, and hides the credentials that appear during the call.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::mount::mount_bind;

use super::mounts::{MOUNTINFO, make_read_only, mount_points, mount_tmpfs};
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
        .watched_logins
        .iter()
        .filter(is_guarded)
        .map(|path| (path, &Access::Hidden));
    let rules = policy.rules.iter().filter(is_on_file).chain(later);
    let files = Vec::from_iter(rules.map(|(path, access)| (path.clone(), access.clone())));
    let mounts = File::open(MOUNTINFO)?;
    let watch = move || {
        _ = remount_until_error(&files, &mounts);
        // The call must not go on with a file exposed. This ends each other process of the namespace.
        _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), nix::sys::signal::SIGKILL);
    };
    thread::Builder::new().spawn(watch).map(drop)
}

fn remount_until_error(files: &[(PathBuf, Access)], mounts: &File) -> io::Result<()> {
    let mut mounted = mount_points()?;
    loop {
        for (path, access) in files.iter().filter(|(path, _)| path.exists()) {
            if path.canonicalize().is_ok_and(|real| !mounted.contains(&real)) {
                remount(path, access)?;
                mounted = mount_points()?;
            }
        }
        if poll(&mut [PollFd::new(mounts, PollFlags::PRI)], Some(&BETWEEN_LOOKS)) != Ok(0) {
            mounted = mount_points()?;
        }
    }
}

fn remount(path: &Path, access: &Access) -> io::Result<()> {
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
