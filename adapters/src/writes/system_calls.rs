//! The system calls that can change a file: stopping them, and reading which paths they are about.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use gatefold::BoxError;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::inotify::ReadFlags;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The crate `libc` lacks it on some processors. New system calls have the same number on all.
const SYS_FCHMODAT2: i64 = 452;
const WRITING: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];
/// No page is smaller, and no path is longer.
const PAGE: usize = 4096;
const MOST_LINKS: usize = 40;

/// Each of these leads elsewhere for each process, to this entry of its folder in `/proc`.
const OWN_PATHS: [(&str, &str); 5] = [
    ("/proc/self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
    ("/", "root"),
];

/// Which arguments name a file: a folder's descriptor, and a path relative to that.
type Operand = (Option<usize>, Option<usize>);
const FIRST: Operand = (None, Some(0));
const FIRST_AT: Operand = (Some(0), Some(1));
const SECOND_AT: Operand = (Some(2), Some(3));

#[derive(Clone, Copy)]
enum Kind {
    /// With the number of the argument that has the flags, if the filter can test those.
    Open(Option<u8>),
    /// Its third argument points to the flags.
    OpenHow,
    Create,
    /// With the file that gets the new name.
    Link(Operand),
    Remove,
    /// With the new name.
    Rename(Operand),
    ChangeMode,
    Truncate,
}

const SYSTEM_CALLS: &[(i64, Operand, Kind)] = &[
    (libc::SYS_openat, FIRST_AT, Kind::Open(Some(2))),
    (libc::SYS_openat2, FIRST_AT, Kind::OpenHow),
    (libc::SYS_mkdirat, FIRST_AT, Kind::Create),
    (libc::SYS_linkat, SECOND_AT, Kind::Link(FIRST_AT)),
    (libc::SYS_symlinkat, (Some(1), Some(2)), Kind::Create),
    (libc::SYS_unlinkat, FIRST_AT, Kind::Remove),
    (libc::SYS_renameat2, FIRST_AT, Kind::Rename(SECOND_AT)),
    #[cfg(not(target_arch = "riscv64"))]
    (libc::SYS_renameat, FIRST_AT, Kind::Rename(SECOND_AT)),
    (libc::SYS_fchmod, (Some(0), None), Kind::ChangeMode),
    (libc::SYS_fchmodat, FIRST_AT, Kind::ChangeMode),
    (SYS_FCHMODAT2, FIRST_AT, Kind::ChangeMode),
    (libc::SYS_truncate, FIRST, Kind::Truncate),
    (libc::SYS_ftruncate, (Some(0), None), Kind::Truncate),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(i64, Operand, Kind)] = &[
    (libc::SYS_open, FIRST, Kind::Open(Some(1))),
    (libc::SYS_creat, FIRST, Kind::Open(None)),
    (libc::SYS_mkdir, FIRST, Kind::Create),
    (libc::SYS_link, (None, Some(1)), Kind::Link(FIRST)),
    (libc::SYS_symlink, (None, Some(1)), Kind::Create),
    (libc::SYS_unlink, FIRST, Kind::Remove),
    (libc::SYS_rmdir, FIRST, Kind::Remove),
    (libc::SYS_rename, FIRST, Kind::Rename((None, Some(1)))),
    (libc::SYS_chmod, FIRST, Kind::ChangeMode),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(i64, Operand, Kind)] = &[];

/// The number of each of those in a 32-bit program. The arguments that are read are the same.
#[cfg(target_arch = "x86_64")]
const NUMBERS_OF_32_BITS: &[(i32, i64)] = &[
    (5, libc::SYS_open),
    (8, libc::SYS_creat),
    (9, libc::SYS_link),
    (10, libc::SYS_unlink),
    (15, libc::SYS_chmod),
    (38, libc::SYS_rename),
    (39, libc::SYS_mkdir),
    (40, libc::SYS_rmdir),
    (83, libc::SYS_symlink),
    (92, libc::SYS_truncate),
    (93, libc::SYS_ftruncate),
    (94, libc::SYS_fchmod),
    (193, libc::SYS_truncate),
    (194, libc::SYS_ftruncate),
    (295, libc::SYS_openat),
    (296, libc::SYS_mkdirat),
    (301, libc::SYS_unlinkat),
    (302, libc::SYS_renameat),
    (303, libc::SYS_linkat),
    (304, libc::SYS_symlinkat),
    (306, libc::SYS_fchmodat),
    (353, libc::SYS_renameat2),
    (425, libc::SYS_io_uring_setup),
    (437, libc::SYS_openat2),
    (452, SYS_FCHMODAT2),
];
#[cfg(not(target_arch = "x86_64"))]
const NUMBERS_OF_32_BITS: &[(i32, i64)] = &[];

/// Stops those system calls in this process and in all that it starts, until the returned listener answers.
/// With `only_modes`, it stops just those that change permissions.
pub(crate) fn install_filter(only_modes: bool) -> Result<OwnedFd, BoxError> {
    if fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.starts_with(b"3")) {
        return Err("kernel.yama.ptrace_scope is 3".into());
    }
    let mut rules = BTreeMap::from_iter((!only_modes).then_some((libc::SYS_io_uring_setup, Vec::new())));
    let all = SYSTEM_CALLS.iter().chain(OLDER_CALLS);
    for (number, _, kind) in all.filter(|(.., kind)| !only_modes || matches!(kind, Kind::ChangeMode)) {
        let any_of = rules.entry(*number).or_default();
        if let Kind::Open(Some(argument)) = kind {
            for flag in WRITING.map(|flag| flag as u64) {
                let has_flag = SeccompCondition::new(
                    *argument,
                    SeccompCmpArgLen::Dword,
                    SeccompCmpOp::MaskedEq(flag),
                    flag,
                )?;
                any_of.push(SeccompRule::new(vec![has_flag])?);
            }
        }
    }
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::KillProcess,
        std::env::consts::ARCH.try_into()?,
    )?;
    // seccompiler has no action that notifies. This also stops every system call of a 32-bit program, which it would kill.
    let notifying = |step: seccompiler::sock_filter| {
        let kills = (u32::from(step.code), step.k) == (libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS);
        libc::sock_filter {
            code: step.code,
            jt: step.jt,
            jf: step.jf,
            k: if kills {
                libc::SECCOMP_RET_USER_NOTIF
            } else {
                step.k
            },
        }
    };
    let program = Vec::from_iter(BpfProgram::try_from(filter)?.into_iter().map(notifying));
    // The second flag keeps a signal from interrupting the wait for an answer. It needs Linux 5.19.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    Ok(gatefold_seccomp::listen(&program, flags)?)
}

/// What a stopped system call is about to do. Paths are absolute, until they are made relative to the checkout.
pub(super) enum Intent {
    Nothing,
    Change {
        path: PathBuf,
        /// The inotify event that will say that it is done. For an open file, that is its closing.
        done: ReadFlags,
        effect: Effect,
    },
    Link {
        /// None if the file has no name in the checkout yet, as with `O_TMPFILE`.
        from: Option<PathBuf>,
        to: PathBuf,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
        swaps: bool,
    },
}

/// What becomes of the file's present content.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Appends,
    /// As a database does, or `chmod`.
    MayKeep,
    Replaces,
}

/// Fails if its writes could not be seen. The system call must then fail too.
pub(super) fn intent_of(stopped: &libc::seccomp_notif) -> io::Result<Intent> {
    const IS_64_BIT: u32 = 1 << 31;
    let (mut number, mut arguments) = (stopped.data.nr.into(), stopped.data.args);
    if stopped.data.arch & IS_64_BIT == 0 {
        match NUMBERS_OF_32_BITS.iter().find(|(own, _)| *own == stopped.data.nr) {
            Some((_, native)) => number = *native,
            None if NUMBERS_OF_32_BITS.is_empty() => return Err(Errno::NOSYS.into()),
            None => return Ok(Intent::Nothing),
        }
        arguments = arguments.map(|argument| u64::from(argument as u32));
    }
    let caller = Caller {
        thread: stopped.pid,
        arguments,
    };
    // Otherwise it is `io_uring_setup`. No filter sees what a ring opens, and programs must do without one in Docker too.
    let (_, operand, kind) = SYSTEM_CALLS
        .iter()
        .chain(OLDER_CALLS)
        .find(|(known, ..)| *known == number)
        .ok_or(Errno::NOSYS)?;
    match caller.intent(number, *operand, kind) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
        // The thread has died, or an argument is bad and the system call will fail.
        intent => Ok(intent.ok().flatten().unwrap_or(Intent::Nothing)),
    }
}

struct Caller {
    thread: u32,
    arguments: [u64; 6],
}

impl Caller {
    fn intent(&self, number: i64, operand: Operand, kind: &Kind) -> io::Result<Option<Intent>> {
        let flags = match kind {
            Kind::Open(Some(argument)) => self.arguments[usize::from(*argument)] as i32,
            Kind::OpenHow => u64::from_ne_bytes(self.read(self.arguments[2])?) as i32,
            _ => 0,
        };
        let effect = match kind {
            Kind::Open(None) | Kind::Remove | Kind::Truncate => Effect::Replaces,
            _ if flags & libc::O_TRUNC != 0 => Effect::Replaces,
            _ if flags & libc::O_APPEND != 0 => Effect::Appends,
            _ => Effect::MayKeep,
        };
        let change = |follows_links, done| {
            Ok(self
                .path(operand, follows_links)?
                .map(|path| Intent::Change { path, done, effect }))
        };
        match kind {
            Kind::Open(Some(_)) | Kind::OpenHow if WRITING.iter().all(|flag| flags & flag == 0) => Ok(None),
            Kind::Open(_) | Kind::OpenHow => change(true, ReadFlags::CLOSE_WRITE),
            Kind::Create => change(false, ReadFlags::CREATE),
            Kind::Link(old) => {
                let from = self.path(*old, false).ok().flatten();
                Ok(self.path(operand, false)?.map(|to| Intent::Link { from, to }))
            }
            Kind::Remove => change(false, ReadFlags::DELETE),
            Kind::ChangeMode => change(
                number != SYS_FCHMODAT2 || self.arguments[3] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
                ReadFlags::ATTRIB,
            ),
            Kind::Truncate => change(true, ReadFlags::empty()),
            Kind::Rename(new) => {
                let swaps =
                    number == libc::SYS_renameat2 && self.arguments[4] as u32 & libc::RENAME_EXCHANGE != 0;
                let paths = self.path(operand, false)?.zip(self.path(*new, false)?);
                Ok(paths.map(|(from, to)| Intent::Rename { from, to, swaps }))
            }
        }
    }

    fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let (mut bytes, base) = ([0; N], address as usize);
        // The kernel reads a range whole or not at all, and the next page may be missing.
        let len = N.min(PAGE - base % PAGE);
        let ranges = [
            RemoteIoVec { base, len },
            RemoteIoVec {
                base: base.wrapping_add(len),
                len: N - len,
            },
        ];
        process_vm_readv(
            nix::unistd::Pid::from_raw(self.thread as i32),
            &mut [IoSliceMut::new(&mut bytes)],
            &ranges,
        )?;
        Ok(bytes)
    }

    /// The path without links. None if its folder does not exist.
    fn path(&self, (folder, name): Operand, follows_links: bool) -> io::Result<Option<PathBuf>> {
        let name = name
            .map(|name| self.read::<PAGE>(self.arguments[name]))
            .transpose()?;
        let mut path = PathBuf::from(OsString::from_vec(
            name.into_iter().flatten().take_while(|byte| *byte != 0).collect(),
        ));
        let mut start = match folder.map_or(libc::AT_FDCWD, |folder| self.arguments[folder] as i32) {
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        if let Some((rest, own)) = OWN_PATHS
            .into_iter()
            .find_map(|(prefix, own)| Some((path.strip_prefix(prefix).ok()?, own)))
        {
            (path, start) = (rest.to_owned(), own.to_owned());
        }
        let opened = match open_path(rustix::fs::CWD, format!("/proc/{}/{start}", self.thread).as_ref()) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && start.starts_with("fd") => self
                .descriptor(
                    start
                        .trim_start_matches("fd/")
                        .parse()
                        .map_err(io::Error::other)?,
                )?,
            opened => opened?,
        };
        Ok(resolve(opened, path, follows_links))
    }

    /// For a process that forbids core dumps, as Codex does. Only root can look into its folder of descriptors.
    fn descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        let status = fs::read(format!("/proc/{}/status", self.thread))?;
        let status = String::from_utf8_lossy(&status);
        let process = status
            .lines()
            .find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
        let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, number, PidfdGetfdFlags::empty())?)
    }
}

fn open_path(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(
        folder,
        Path::new(".").join(path),
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
    )?)
}

/// A path that leads to the open file, wherever that is moved.
pub(super) fn link_to(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// As `realpath`, for a file that need not exist.
fn resolve(mut folder: OwnedFd, mut path: PathBuf, follows_links: bool) -> Option<PathBuf> {
    for _ in 0..MOST_LINKS {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return fs::read_link(link_to(&folder))
                .ok()
                .map(|folder| folder.join(path));
        };
        folder = open_path(&folder, parent).ok()?;
        match fs::read_link(link_to(&folder).join(name)) {
            Ok(target) if follows_links => path = target,
            _ => return Some(fs::read_link(link_to(&folder)).ok()?.join(name)),
        }
    }
    None
}
