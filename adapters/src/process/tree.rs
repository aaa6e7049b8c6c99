//! Finding and stopping every process of a call, also those that left its process group.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{WaitId, WaitIdOptions};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

/// The variable that marks a call's processes, by inheritance. Unlike a pid, the mark is never reused.
pub(crate) const MARK: &str = "GATEFOLD_SPOOL";

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// When to give up: another user's process, or one stuck in the kernel, may never die.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn is_childless() -> bool {
    let any = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    rustix::process::waitid(WaitId::All, any).is_err_and(|error| error == rustix::io::Errno::CHILD)
}

/// The processes that carry a call's mark, those below its supervisor, and all their descendants.
pub(crate) struct ProcessTree {
    mark: OsString,
    supervisor: Option<Pid>,
    warned: BTreeSet<Pid>,
    began: Instant,
}

impl ProcessTree {
    pub(crate) fn of(spool: &Path, supervisor: Option<u32>) -> Self {
        let mut mark = OsString::from(format!("{MARK}="));
        mark.push(spool);
        Self {
            mark,
            supervisor: supervisor.map(Pid::from_u32),
            warned: BTreeSet::new(),
            began: Instant::now(),
        }
    }

    /// Signals the processes until all are gone and `all_reaped` is true. Returns false on timeout.
    pub(super) fn stop(&mut self, all_reaped: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + PATIENCE;
        let mut pause = LOOK_AGAIN / 32;
        while self.signal_all() != Some(0) || !all_reaped() {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(pause);
            pause = LOOK_AGAIN.min(pause * 2);
        }
        true
    }

    /// The inode of each file that one of the processes has open, or mapped into its memory, for writing.
    #[cfg(target_os = "linux")]
    pub(crate) fn open_for_writing(&self) -> BTreeSet<u64> {
        let mut inodes = BTreeSet::new();
        for pid in self.members().map(|(_, members)| members).unwrap_or_default() {
            inodes.extend(written_through_descriptors(pid.as_u32()));
            let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            for line in String::from_utf8_lossy(&maps).lines() {
                if let [_, "rw-s", _, _, inode, ..] = Vec::from_iter(line.split_whitespace())[..] {
                    inodes.extend(inode.parse::<u64>());
                }
            }
        }
        inodes
    }

    /// Whether a process that is none of these has a descriptor to write this inode.
    #[cfg(target_os = "linux")]
    pub(crate) fn is_written_elsewhere(&self, inode: u64) -> bool {
        self.members().is_some_and(|(system, members)| {
            let mut others = system.processes().keys().filter(|pid| !members.contains(pid));
            others.any(|pid| written_through_descriptors(pid.as_u32()).any(|open| open == inode))
        })
    }

    /// None if processes cannot be listed.
    fn members(&self) -> Option<(System, BTreeSet<Pid>)> {
        let mut system = System::new().ok()?;
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);

        let mut children: BTreeMap<Option<Pid>, Vec<Pid>> = BTreeMap::new();
        let mut unvisited: Vec<Pid> = self.supervisor.into_iter().collect();
        for (pid, process) in system.processes() {
            children.entry(process.parent()).or_default().push(*pid);
            // Without a subreaper, an orphan that has cleared its environment is known only by its session.
            let is_in_session = || self.supervisor.is_some() && process.session_id() == self.supervisor;
            if process.environ().contains(&self.mark) || (cfg!(not(target_os = "linux")) && is_in_session()) {
                unvisited.push(*pid);
            }
        }
        let mut members = BTreeSet::new();
        while let Some(pid) = unvisited.pop() {
            members.insert(pid);
            unvisited.extend(children.remove(&Some(pid)).into_iter().flatten());
        }
        members.remove(&Pid::from_u32(std::process::id()));
        Some((system, members))
    }

    /// Signals each process. Returns how many were alive, or `None` if processes cannot be listed.
    fn signal_all(&mut self) -> Option<usize> {
        let (system, members) = self.members()?;
        let alive = members.iter().filter_map(|pid| system.process(*pid));
        let alive: Vec<_> = alive
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .collect();
        for process in &alive {
            if self.began.elapsed() >= GRACE {
                process.kill_with(Signal::Kill);
            } else if self.warned.insert(process.pid()) {
                process.kill_with(Signal::Term);
            }
        }
        Some(alive.len())
    }
}

/// The inodes that this process or thread has descriptors to write.
#[cfg(target_os = "linux")]
pub(crate) fn written_through_descriptors(process: u32) -> impl Iterator<Item = u64> {
    use std::os::unix::fs::MetadataExt;
    let descriptors = std::fs::read_dir(format!("/proc/{process}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    // A descriptor's link has the permissions that its file was opened with.
    let writable = descriptors.filter(|link| link.metadata().is_ok_and(|about| about.mode() & 0o200 != 0));
    writable.filter_map(|link| Some(link.path().metadata().ok()?.ino()))
}
