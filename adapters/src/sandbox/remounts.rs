//! Linux drops the mount on a file when somebody outside replaces that file, as git does with its settings and its
//! stored logins. So the launcher puts such a mount back.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, FileType, StatxAttributes, StatxFlags, statx};
use rustix::io::Errno;

use super::mounts::make_read_only;
use super::policy::{Access, Policy};

/// A file that is moved away and made anew changes no mount, so only another look finds it.
const BETWEEN_LOOKS: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// Call once the mounts are made, in a thread that keeps its capabilities.
pub(super) fn keep_files_mounted(policy: &Policy) -> io::Result<()> {
    let source_for = |(path, access): (&PathBuf, &Access)| {
        let source = match access {
            _ if path.is_dir() => return None,
            Access::Hidden => "/dev/null".into(),
            Access::Read => path.clone(),
            Access::Replaced(copy) => copy.clone(),
            Access::Write | Access::Link(_) => return None,
        };
        Some((source, path.clone()))
    };
    let files = Vec::from_iter(policy.rules.iter().filter_map(source_for));
    let mounts = File::open("/proc/self/mountinfo")?;
    let watch = move || {
        while files.iter().all(|(source, path)| remount(source, path).is_ok()) {
            _ = poll(&mut [PollFd::new(&mounts, PollFlags::PRI)], Some(&BETWEEN_LOOKS));
        }
        // The call must not go on with a file exposed. This ends each other process of the namespace.
        _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), nix::sys::signal::SIGKILL);
    };
    thread::Builder::new().spawn(watch).map(drop)
}

fn remount(source: &Path, path: &Path) -> rustix::io::Result<()> {
    let is_bare_file = statx(CWD, path, AtFlags::empty(), StatxFlags::TYPE).is_ok_and(|about| {
        let is_known = about.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT);
        is_known
            && !about.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
            && !FileType::from_raw_mode(about.stx_mode.into()).is_dir()
    });
    if !is_bare_file {
        return Ok(());
    }
    match rustix::mount::mount_bind(source, path).and_then(|()| make_read_only(path)) {
        // It has been replaced again meanwhile, and the next look finds that.
        Err(Errno::NOENT | Errno::INVAL) if source == path || source.exists() => Ok(()),
        result => result,
    }
}
