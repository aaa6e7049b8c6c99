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
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The crate `libc` lacks it on some processors. New system calls have the same number on all.
const SYS_FCHMODAT2: i64 = 452;
const WRITING: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];
/// `IORING_SETUP_SQPOLL`, and the offset of the flags in `io_uring_params`.
const KERNEL_THREAD: u32 = 2;
const RING_FLAGS: u64 = 8;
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

/// Stops those system calls in this process and in all that it starts, until the returned listener answers.
pub(crate) fn install_filter() -> Result<OwnedFd, BoxError> {
    let mut rules = BTreeMap::from([(libc::SYS_io_uring_setup, Vec::new())]);
    for (number, _, kind) in SYSTEM_CALLS.iter().chain(OLDER_CALLS) {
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
    // seccompiler has no action that notifies. This also spares a 32-bit program, which it would kill.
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
        /// It opens the file only to add to its end.
        appends: bool,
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
    /// Some versions of Node.js open files through such an io_uring, where no filter sees them. They also work without it.
    PolledRing,
}

/// Fails if that cannot be known.
pub(super) fn intent_of(stopped: &libc::seccomp_notif) -> io::Result<Intent> {
    const IS_64_BIT: u32 = 1 << 31;
    if stopped.data.arch & IS_64_BIT == 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let caller = Caller {
        thread: stopped.pid,
        arguments: stopped.data.args,
    };
    match caller.intent(stopped.data.nr.into()) {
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
    fn intent(&self, number: i64) -> io::Result<Option<Intent>> {
        let Some((_, operand, kind)) = SYSTEM_CALLS
            .iter()
            .chain(OLDER_CALLS)
            .find(|(known, ..)| *known == number)
        else {
            let flags = u32::from_ne_bytes(self.read(self.arguments[1].wrapping_add(RING_FLAGS))?);
            return Ok((flags & KERNEL_THREAD != 0).then_some(Intent::PolledRing));
        };
        let flags = match kind {
            Kind::Open(Some(argument)) => self.arguments[usize::from(*argument)] as i32,
            Kind::OpenHow => u64::from_ne_bytes(self.read(self.arguments[2])?) as i32,
            _ => 0,
        };
        let appends = flags & (libc::O_APPEND | libc::O_TRUNC) == libc::O_APPEND;
        let change = |follows_links, done| {
            Ok(self
                .path(*operand, follows_links)?
                .map(|path| Intent::Change { path, done, appends }))
        };
        match kind {
            Kind::OpenHow if WRITING.iter().all(|flag| flags & flag == 0) => Ok(None),
            Kind::Open(_) | Kind::OpenHow => change(true, ReadFlags::CLOSE_WRITE),
            Kind::Create => change(false, ReadFlags::CREATE),
            Kind::Link(old) => {
                let from = self.path(*old, false).ok().flatten();
                Ok(self.path(*operand, false)?.map(|to| Intent::Link { from, to }))
            }
            Kind::Remove => change(false, ReadFlags::DELETE),
            Kind::ChangeMode => change(true, ReadFlags::ATTRIB),
            Kind::Truncate => change(true, ReadFlags::empty()),
            Kind::Rename(new) => {
                let swaps =
                    number == libc::SYS_renameat2 && self.arguments[4] as u32 & libc::RENAME_EXCHANGE != 0;
                let paths = self.path(*operand, false)?.zip(self.path(*new, false)?);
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
        let start = open_path(rustix::fs::CWD, format!("/proc/{}/{start}", self.thread).as_ref())?;
        Ok(resolve(start, path, follows_links))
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
