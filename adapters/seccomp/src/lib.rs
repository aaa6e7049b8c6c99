//! Safe wrappers for the three calls of seccomp_unotify(2), and for a file lease. The crates that have the former need the C library libseccomp.
//!
//! This is Gatefold's only unsafe code, and may change in any release.
#![cfg(target_os = "linux")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Applies the filter to this thread and to all that it starts, and returns the listener for its notifications.
pub fn listen(filter: &[libc::sock_filter], more_flags: libc::c_ulong) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: filter.len().try_into().map_err(io::Error::other)?,
        filter: filter.as_ptr().cast_mut(),
    };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | more_flags;
    // SAFETY: the kernel only reads `program` and its `len` instructions, which outlive the call.
    let listener = checked(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    })?;
    // SAFETY: with `NEW_LISTENER`, a result that is no error is a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as _) })
}

/// Waits for a system call that the filter has stopped.
pub fn receive(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: the struct has only integers, and the kernel wants it zeroed.
    let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    let listener = listener.as_raw_fd();
    // SAFETY: this request writes one `seccomp_notif`.
    let result = unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification) };
    checked(result.into()).map(|_| notification)
}

/// Lets the system call go on, or makes it fail with `errno`.
pub fn respond(listener: BorrowedFd, id: u64, errno: Option<i32>) -> io::Result<()> {
    let response = libc::seccomp_notif_resp {
        id,
        val: 0,
        error: -errno.unwrap_or(0),
        flags: if errno.is_none() {
            libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32
        } else {
            0
        },
    };
    let listener = listener.as_raw_fd();
    // SAFETY: this request reads one `seccomp_notif_resp`.
    let result = unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
    checked(result.into()).map(drop)
}

/// Whether any process has the file open for writing. It is told by asking for a read lease, which ends when `file` is closed.
///
/// The file must be the caller's own. If somebody opens it before it is closed, this process gets SIGIO.
pub fn has_writer(file: OwnedFd) -> bool {
    // SAFETY: this request takes an integer, and touches no memory.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) };
    checked(result.into()).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
