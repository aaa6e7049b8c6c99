//! Landlock has no rule for `chmod`. So those system calls are stopped too, and fail where the call may not write.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::thread;

use rustix::fs::inotify::ReadFlags;

use super::system_calls::{Intent, intent_of};
use super::tracer::has_more;

/// Answers in a thread, until no process has the filter.
pub(crate) fn guard_permissions(listener: OwnedFd, may_write: impl Fn(&Path) -> bool + Send + 'static) {
    thread::spawn(move || {
        while has_more(&listener) {
            let Ok(stopped) = gatefold_seccomp::receive(listener.as_fd()) else {
                continue;
            };
            // A pipe, or a file that has been removed, has a path that does not exist.
            let is_refused = matches!(
                intent_of(&stopped),
                Ok(Intent::Change { path, done: ReadFlags::ATTRIB, .. }) if path.exists() && !may_write(&path)
            );
            _ = gatefold_seccomp::respond(listener.as_fd(), stopped.id, is_refused.then_some(libc::EACCES));
        }
    });
}
