//! The supervisor's threads that answer a call's stopped system calls.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::ReadFlags;
use rustix::io::retry_on_intr;

use super::WriteLog;
use super::copy_on_write::KeptLinks;
use super::inotify::Inotify;
use super::pending_write::SETTLING;
use super::recorder::Recorder;
use super::system_calls::{Intent, intent_of, link_to};
use super::watches::{ENDS_OF_WRITES, Watches};
use crate::spool::Tracing;

/// Holds None once the log is finished.
#[derive(Clone)]
pub(crate) struct Tracer(Arc<Mutex<Option<Recorder>>>);

impl Tracer {
    /// `checkout` is the open folder that the call works in, and `mark` the path that marks its processes.
    pub(crate) fn start(
        listener: OwnedFd,
        checkout: File,
        mark: &Path,
        tracing: &Tracing,
        log: WriteLog,
    ) -> io::Result<Self> {
        let checkout = Checkout {
            first_path: fs::read_link(link_to(&checkout))?,
            folder: checkout,
            is_worktree: tracing.is_in_worktree,
            kept_links: [&tracing.kept_output]
                .into_iter()
                .chain((!tracing.uncopied.is_empty()).then_some(&tracing.kept))
                .map(PathBuf::from)
                .collect(),
        };
        // See `has_writer`. The signal would end this process.
        signal_hook::flag::register(libc::SIGIO, Arc::default())?;
        // Without it, each write is taken to end a moment later.
        let events = Inotify::ignoring(ReadFlags::MODIFY);
        let recorder = Recorder::new(
            checkout.folder.try_clone()?,
            mark,
            tracing,
            log,
            Watches::new(events.clone(), ENDS_OF_WRITES),
        )?;
        let tracer = Self(Arc::new(Mutex::new(Some(recorder))));
        let (answering, watching) = (tracer.clone(), tracer.clone());
        thread::spawn(move || answering.answer(&listener, &checkout));
        let watcher = thread::spawn(move || watching.watch());
        if let Some(events) = events {
            thread::spawn(move || wake_on_events(&watcher, &events));
        }
        Ok(tracer)
    }

    /// Call once the call's processes are gone.
    pub(crate) fn finish(&self) {
        if let Some(mut recorder) = self.recorder().take() {
            recorder.finish();
        }
    }

    fn recorder(&self) -> MutexGuard<'_, Option<Recorder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits while a concurrent call is writing the file.
    fn recorder_for(&self, intent: &Intent) -> MutexGuard<'_, Option<Recorder>> {
        loop {
            let mut recorder = self.recorder();
            if recorder
                .as_mut()
                .is_none_or(|recorder| recorder.may_begin(intent))
            {
                return recorder;
            }
            drop(recorder);
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn watch(&self) {
        loop {
            thread::park_timeout(SETTLING);
            if self.recorder().as_mut().map(Recorder::catch_up).is_none() {
                return;
            }
        }
    }

    /// A signal can make a system call fail until it is received. So one thread only receives, and another does the slow work.
    fn answer(&self, listener: &OwnedFd, checkout: &Checkout) {
        // It fails if the thread has been killed.
        let respond = |id, error: Option<io::Error>| {
            let errno = error.map(|error| error.raw_os_error().unwrap_or(libc::EIO));
            _ = gatefold_seccomp::respond(listener.as_fd(), id, errno);
        };
        let (pass_on, received) = mpsc::channel::<(libc::seccomp_notif, Intent)>();
        thread::scope(|scope| {
            scope.spawn(|| {
                let kept = KeptLinks::new(&checkout.kept_links);
                for (stopped, intent) in received {
                    let copied = kept.copy_before(&intent, &link_to(&checkout.folder));
                    // Held until the thread is woken. Otherwise its sleep would pass for the end of its system call.
                    let mut recorder = self.recorder_for(&intent);
                    let noted = copied.and_then(|()| {
                        recorder
                            .as_mut()
                            .map_or(Ok(()), |recorder| recorder.expect(stopped.pid, intent))
                    });
                    // The write must fail if it would destroy the only version of a file.
                    respond(stopped.id, noted.err());
                }
            });
            while has_more(listener) {
                let Ok(stopped) = gatefold_seccomp::receive(listener.as_fd()) else {
                    continue;
                };
                match intent_of(&stopped).map(|intent| checkout.relative(intent)) {
                    Ok(Intent::Nothing) => respond(stopped.id, None),
                    Err(_) if checkout.is_worktree => respond(stopped.id, None),
                    Ok(intent) => _ = pass_on.send((stopped, intent)),
                    Err(error) => respond(stopped.id, Some(error)),
                }
            }
            drop(pass_on);
        });
    }
}

/// The `watcher` may be held up by a sync or a copy, and the kernel's queue must not overflow meanwhile.
fn wake_on_events(watcher: &JoinHandle<()>, events: &Inotify) {
    let timeout = Timespec::try_from(SETTLING).ok();
    while !watcher.is_finished() {
        _ = poll(
            &mut [PollFd::new(&events.descriptor, PollFlags::IN)],
            timeout.as_ref(),
        );
        if events.receive() == Ok(true) {
            watcher.thread().unpark();
        } else {
            // Otherwise each `write` would wake this thread.
            thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Waits for a system call. False once no process has the filter.
pub(super) fn has_more(listener: &OwnedFd) -> bool {
    let mut waited = [PollFd::new(listener, PollFlags::IN)];
    retry_on_intr(|| poll(&mut waited, None)).is_ok() && waited[0].revents() != PollFlags::HUP
}

struct Checkout {
    folder: File,
    /// All changes there are the run's, so a write that cannot be followed may go on.
    is_worktree: bool,
    /// If the checkout is renamed, the call may still see it here.
    first_path: PathBuf,
    /// The folders with hard links to files that the call can write.
    kept_links: Vec<PathBuf>,
}

impl Checkout {
    /// The part of the intent that is about the checkout, with paths that are relative to it.
    fn relative(&self, intent: Intent) -> Intent {
        let inside = |path: &Path| {
            let rest = path.strip_prefix(&self.first_path).ok();
            rest.or_else(|| path.strip_prefix(fs::read_link(link_to(&self.folder)).ok()?).ok())
                .map(Path::to_owned)
        };
        match intent {
            Intent::Change { path, done, effect } => {
                inside(&path).map_or(Intent::Nothing, |path| Intent::Change { path, done, effect })
            }
            Intent::Link { from, to } => {
                let from = from.as_deref().and_then(inside);
                inside(&to).map_or(Intent::Nothing, |to| Intent::Link { from, to })
            }
            Intent::Rename { from, to, swaps } => match (inside(&from), inside(&to)) {
                (Some(from), Some(to)) => Intent::Rename { from, to, swaps },
                // The checkout is a mount of its own, so the kernel refuses to rename across its edge.
                _ => Intent::Nothing,
            },
            other => other,
        }
    }
}
