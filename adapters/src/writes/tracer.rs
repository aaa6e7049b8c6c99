//! The supervisor's threads that answer a call's stopped system calls.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags};
use rustix::io::retry_on_intr;

use super::WriteLog;
use super::copy_on_write::KeptLinks;
use super::recorder::{Recorder, SETTLING};
use super::system_calls::{Intent, intent_of, link_to};
use crate::spool::Tracing;

/// Holds None once the log is finished, or has been given up.
#[derive(Clone)]
pub(crate) struct Tracer {
    recorder: Arc<Mutex<Option<Recorder>>>,
    log: WriteLog,
}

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
            kept_links: tracing.kept_links.clone().into(),
        };
        // Without it, each write is taken to end a moment later.
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .ok()
            .map(Arc::new);
        let recorder = Recorder::new(
            checkout.folder.try_clone()?,
            mark,
            tracing,
            log.clone(),
            events.clone(),
        )?;
        let tracer = Self {
            recorder: Arc::new(Mutex::new(Some(recorder))),
            log,
        };
        let (answering, watching) = (tracer.clone(), tracer.clone());
        thread::spawn(move || answering.answer(&listener, &checkout));
        thread::spawn(move || watching.watch(events.as_deref()));
        Ok(tracer)
    }

    /// Call once the call's processes are gone.
    pub(crate) fn finish(&self) {
        self.record(Recorder::finish);
        self.recorder
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
    }

    /// Returns whether there is more to record.
    fn record(&self, step: impl FnOnce(&mut Recorder) -> io::Result<()>) -> bool {
        let mut recorder = self.recorder.lock().unwrap_or_else(PoisonError::into_inner);
        if recorder.as_mut().is_some_and(|recorder| step(recorder).is_err()) {
            recorder.take();
            self.log.give_up();
        }
        recorder.is_some()
    }

    fn watch(&self, events: Option<&OwnedFd>) {
        let timeout = Timespec::try_from(SETTLING).ok();
        loop {
            _ = poll(
                &mut Vec::from_iter(events.map(|events| PollFd::new(events, PollFlags::IN))),
                timeout.as_ref(),
            );
            if !self.record(Recorder::catch_up) {
                return;
            }
        }
    }

    /// A signal can make a system call fail until it is received. So one thread only receives, and another does the slow work.
    fn answer(&self, listener: &OwnedFd, checkout: &Checkout) {
        // It fails if the thread has been killed.
        let respond = |id, errno| _ = gatefold_seccomp::respond(listener.as_fd(), id, errno);
        let (pass_on, received) = mpsc::channel::<(libc::seccomp_notif, Intent)>();
        thread::scope(|scope| {
            scope.spawn(|| {
                let kept = KeptLinks::new(&checkout.kept_links);
                for (stopped, intent) in received {
                    // The write must fail if it would destroy the only version of a file.
                    if let Err(error) = kept.copy_before(&intent, &link_to(&checkout.folder)) {
                        respond(stopped.id, Some(error.raw_os_error().unwrap_or(libc::EIO)));
                        continue;
                    }
                    self.record(|recorder| recorder.expect(stopped.pid, intent));
                    respond(stopped.id, None);
                }
            });
            while has_more(listener) {
                let Ok(stopped) = gatefold_seccomp::receive(listener.as_fd()) else {
                    continue;
                };
                match intent_of(&stopped).map(|intent| checkout.relative(intent)) {
                    Ok(Intent::Nothing) => respond(stopped.id, None),
                    Ok(Intent::PolledRing) => respond(stopped.id, Some(libc::ENOSYS)),
                    Ok(intent) => _ = pass_on.send((stopped, intent)),
                    Err(error) => {
                        self.record(|_| Err(error));
                        respond(stopped.id, None);
                    }
                }
            }
            drop(pass_on);
        });
    }
}

/// Waits for a system call. False once no process has the filter.
fn has_more(listener: &OwnedFd) -> bool {
    let mut waited = [PollFd::new(listener, PollFlags::IN)];
    retry_on_intr(|| poll(&mut waited, None)).is_ok() && waited[0].revents() != PollFlags::HUP
}

struct Checkout {
    folder: File,
    /// If the checkout is renamed, the call may still see it here.
    first_path: PathBuf,
    kept_links: PathBuf,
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
            Intent::Change(path, done) => {
                inside(&path).map_or(Intent::Nothing, |path| Intent::Change(path, done))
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
