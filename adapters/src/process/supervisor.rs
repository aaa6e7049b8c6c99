//! The small process that stands between the engine and one call.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gatefold::machine::{Failure, Limit};
use gatefold::store::ProcessLock;
use gatefold::{CallResult, Report};
use rustix::process::{Pid, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::capture::Capture;
use super::family::{self, Family};
use super::spool::{Order, Spool};
use crate::agents::{Printed, with_last_words};

const TICK: Duration = Duration::from_millis(50);
/// How long an agent that has given its final result gets to exit by itself.
const QUIET_AFTER_RESULT: Duration = Duration::from_secs(3);
const STDERR_BYTES: u64 = 64 << 10;
/// Room for the events around a reply, in the output of a program that streams them.
const STREAM_BYTES: u64 = 4 << 20;

/// Carries out the order in the folder `spool`. It must be all that its process does, since it takes over the
/// process's session, signals and children.
pub fn supervise(spool: &Path) -> io::Result<()> {
    // Out of the terminal's session, neither Ctrl-C nor a closed window reaches the call.
    let _ = rustix::process::setsid();
    // Orphans then come to us rather than to init, and can be found and waited for.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, signalled.clone())?;
    }

    let spool = Spool(spool.to_owned());
    let (Some(_lock), Some(order)) = (spool.lock()?, spool.order()) else { return Ok(()) };
    let writing = order.writing_lock.as_ref().map(|path| ProcessLock::take(path, order.run.as_str()));
    spool.mark_started(order.once)?;
    let mut report = match Running::start(&spool, &order) {
        Ok(running) => running.see_out(&spool, &order, &signalled),
        Err(error) => {
            Report::failed(Failure::Error, format!("could not start `{}`: {error}", order.launch.program))
        }
    };
    // Taken now, since the files may have been edited by the time that a driver collects the result.
    report.tree =
        order.repository.as_ref().and_then(|repository| repository.keep_tree(&order.run, &spool.0).ok());
    drop(writing);
    // A live driver is about to sync the result into the journal. Without one, this is its only copy.
    let is_orphaned = || std::os::unix::process::parent_id() != order.driver_pid;
    // The result has been paid for, so on a full disk it is held until there is room.
    while let Err(error) = spool.write_report(&report, is_orphaned()) {
        if signalled.load(Ordering::Relaxed) || !spool.0.exists() {
            return Err(error);
        }
        spool.mark_stalled(&error);
        thread::sleep(4 * TICK);
    }
    Ok(())
}

struct Running {
    stdout: Capture,
    /// A command's errors are part of its output.
    stderr: Option<Capture>,
    exit: mpsc::Receiver<WaitStatus>,
    reaper: JoinHandle<()>,
}

enum End {
    Exited(i32),
    /// It gave its final result and did not exit.
    Lingered,
    Failed(Failure, String),
}

impl Running {
    fn start(spool: &Spool, order: &Order) -> io::Result<Self> {
        let (stdout, stdout_end) = io::pipe()?;
        let (stderr, stderr_end) = match order.agent {
            Some(_) => io::pipe().map(|(pipe, end)| (Some(pipe), end))?,
            None => (None, stdout_end.try_clone()?),
        };
        let copy = File::create(spool.stdout())?;
        let child = Command::new(&order.launch.program)
            .args(&order.launch.arguments)
            .envs(&order.launch.environment)
            .env(family::MARK, &spool.0)
            .current_dir(&order.folder)
            .stdin(File::open(spool.stdin())?)
            .stdout(stdout_end)
            .stderr(stderr_end)
            .process_group(0)
            .spawn()?;
        let (report_exit, exit) = mpsc::channel();
        let program = Pid::from_child(&child);
        let reaper = thread::spawn(move || {
            loop {
                match rustix::process::wait(WaitOptions::empty()) {
                    Ok(Some((pid, status))) if pid == program => drop(report_exit.send(status)),
                    Ok(_) | Err(rustix::io::Errno::INTR) => {}
                    Err(_) => return,
                }
            }
        });
        let streams = order.agent.as_ref().is_some_and(|agent| !agent.prints_only_its_reply());
        // The tail alone must be able to hold the reply.
        let reply = order.limits.get(Limit::Text);
        let kept = if streams { 2 * (reply + STREAM_BYTES) } else { reply };
        let stderr = stderr.map(|pipe| Capture::start(pipe, STDERR_BYTES, None));
        Ok(Self { stdout: Capture::start(stdout, kept, Some(copy)), stderr, exit, reaper })
    }

    fn see_out(self, spool: &Spool, order: &Order, signalled: &AtomicBool) -> Report {
        let end = self.watch(spool, order, signalled);
        let mut family = Family::of(&spool.0, Some(std::process::id()));
        // Whoever asked for a stop is told of it only once it is complete.
        while !family.stop(|| self.reaper.is_finished()) && spool.is_asked_to_stop() {}
        [Some(&self.stdout), self.stderr.as_ref()].into_iter().flatten().for_each(Capture::wait_for_end);
        self.report(self.overflow(order).unwrap_or(end), order)
    }

    fn overflow(&self, order: &Order) -> Option<End> {
        let is_reply = order.agent.as_ref().is_some_and(|agent| agent.prints_only_its_reply());
        (is_reply && self.stdout.total() > order.limits.get(Limit::Text))
            .then(|| End::Failed(Failure::Error, order.limits.exceeded(Limit::Text, "the reply").to_string()))
    }

    fn watch(&self, spool: &Spool, order: &Order, signalled: &AtomicBool) -> End {
        // `Instant` stands still while the machine is suspended, so only time awake counts.
        let began = Instant::now();
        let (mut printed, mut quiet_since) = (0, None);
        loop {
            if let Ok(status) = self.exit.recv_timeout(TICK) {
                return match (status.exit_status(), status.terminating_signal().unwrap_or(SIGKILL)) {
                    (Some(status), _) => End::Exited(status),
                    // These come from outside, and say nothing about the work. A crash does.
                    (None, signal @ (SIGKILL | SIGTERM | SIGINT | SIGHUP)) => {
                        End::Failed(Failure::Killed, format!("it was killed by signal {signal}"))
                    }
                    (None, signal) => End::Exited(128 + signal),
                };
            }
            if spool.is_asked_to_stop() {
                return End::Failed(Failure::Interrupted, "it was asked to stop".into());
            }
            if signalled.load(Ordering::Relaxed) {
                return End::Failed(Failure::Killed, "its supervisor was told to stop".into());
            }
            if let Some(timeout) = order.timeout.filter(|timeout| began.elapsed() >= *timeout) {
                return End::Failed(Failure::Timeout, format!("it ran past its timeout of {timeout:?}"));
            }
            if let Some(overflow) = self.overflow(order) {
                return overflow;
            }
            if printed != self.stdout.total() {
                (printed, quiet_since) = (self.stdout.total(), Some(Instant::now()));
            } else if quiet_since.take_if(|since| since.elapsed() >= QUIET_AFTER_RESULT).is_some()
                && order.agent.as_ref().is_some_and(|agent| agent.has_finished(&self.stdout.text()))
            {
                return End::Lingered;
            }
        }
    }

    fn report(&self, end: End, order: &Order) -> Report {
        let stdout = self.stdout.text();
        let Some(agent) = &order.agent else {
            return match end {
                End::Exited(status) => Report::new(CallResult::Exit(status, stdout)),
                End::Lingered => Report::failed(Failure::Error, "it did not exit"),
                End::Failed(failure, why) => Report::failed(failure, with_last_words(&why, &stdout)),
            };
        };
        let stderr = self.stderr.as_ref().map(Capture::text).unwrap_or_default();
        let status = if let End::Exited(status) = end { Some(status) } else { None };
        let mut report =
            agent.read(&Printed { stdout: &stdout, stderr: &stderr, status }, order.conversation.as_deref());
        // A final result stands, however the program ended after it.
        if let (End::Failed(failure, why), false) = (end, agent.has_finished(&stdout)) {
            report.result = CallResult::Failed(failure, why);
        }
        report
    }
}
