//! One attempt's folder, which is the only channel between its driver and its supervisor.
//!
//! The holder of `lock` owns the attempt. The supervisor holds it from before the program starts until the
//! result is written. A driver that gets the lock and finds no `started` removes the order, so a late
//! supervisor does nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gatefold::Report;
use gatefold_core::{AttemptId, Budget, Hash, Limits, RunId, Time};
use gatefold_store::ProcessLock;
use rustix::process::{Pid, Signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agents::{Agent, Launch};
use crate::git::Snapshots;
use crate::sandbox::{Request, TemporaryFolder};
use crate::seen_credentials::SeenCredentials;

const ORDER: &str = "order.json";
const STARTED: &str = "started";
const STOP: &str = "stop";
const RESULT: &str = "result.json";
const PROGRESS: &str = "progress.json";
const STALLED: &str = "stalled";
const PASS: &str = "pass";
const ALLOWANCE: &str = "allowance.json";

/// What a supervisor is to do.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) run: RunId,
    pub(crate) launch: Launch,
    /// None for a command.
    pub(crate) agent: Option<Agent>,
    pub(crate) conversation: Option<String>,
    /// The call's working directory is `snapshots.root`.
    pub(crate) snapshots: Snapshots,
    /// Set if an undone edit would void the call's pass, to the tree that it begins on.
    #[serde(default)]
    pub(crate) watched: Option<String>,
    /// Set if the call may write in the user's checkout, and has a sandbox that can say what it writes.
    #[serde(default)]
    pub(crate) tracing: Option<Tracing>,
    /// Held while the call runs, if it is one that writes.
    pub(crate) writing_lock: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) limits: Limits,
    pub(crate) allowance: Budget,
    /// The names of the secret variables. Their values are in the supervisor's environment.
    pub(crate) secrets: BTreeSet<String>,
    #[serde(default)]
    pub(crate) seen_credentials: SeenCredentials,
    /// What a command's output is to begin with.
    #[serde(default)]
    pub(crate) notice: String,
    /// The file with the run's variables. If there is none, the program gets the supervisor's.
    pub(crate) environment: Option<PathBuf>,
    pub(crate) once: bool,
    /// None if the sandbox is off.
    pub(crate) sandbox: Option<Request>,
    pub(crate) driver_pid: u32,
}

/// What it takes to tell a call's writes from outside edits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tracing {
    /// The call's tree has every edit that was made before this time. None if an earlier driver has read that tree.
    pub(crate) since: Option<Time>,
    /// That tree's folders that are only named like build output.
    pub(crate) source_folders: Vec<OsString>,
    /// Without a complete log, the run's commit must wait for a person.
    pub(crate) is_required: bool,
    /// The folder with the earlier versions of ignored files.
    pub(crate) kept: OsString,
    /// The same for build output. Past a limit, these are only hard links.
    pub(crate) kept_output: OsString,
    /// The other ignored files and folders that the call can write although they have no copy.
    pub(crate) uncopied: Vec<OsString>,
    /// There every change counts as the run's. Tracing only keeps the saves that the call writes over.
    #[serde(default)]
    pub(crate) is_in_worktree: bool,
}

#[derive(Clone)]
pub(crate) struct Spool(pub(crate) PathBuf);

impl Spool {
    pub(crate) fn of(run_spool: &Path, attempt: &AttemptId) -> Self {
        let name = format!("{}/{}/{}", attempt.at, attempt.turn, attempt.attempt);
        Self(run_spool.join(format!("{:.20}", Hash::of(name.as_bytes()))))
    }

    /// Issues a random token that authenticates this attempt's tool calls.
    pub(crate) fn issue_pass(&self) -> io::Result<String> {
        let pass = format!(
            "{:016x}{:016x}",
            getrandom::u64().map_err(io::Error::other)?,
            getrandom::u64().map_err(io::Error::other)?
        );
        fs::write(self.0.join(PASS), &pass)?;
        Ok(pass)
    }

    pub(crate) fn has_pass(&self, pass: &str) -> bool {
        fs::read_to_string(self.0.join(PASS)).is_ok_and(|issued| issued == pass)
    }

    pub(crate) fn stdin(&self) -> PathBuf {
        self.0.join("stdin")
    }

    /// Unique within its run.
    pub(crate) fn name(&self) -> String {
        self.0
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// The folder for files that the program reads.
    pub(crate) fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    /// Outside the project, for a program that reads nothing which git ignores.
    pub(crate) fn artifact_copies(&self) -> PathBuf {
        TemporaryFolder::path_for(&self.files())
    }

    /// Continues a supervisor that has been suspended, as by `pkill -STOP`. It does nothing to one that has not.
    pub(crate) fn wake_supervisor(&self) {
        // Testing the lock would keep a supervisor that is just starting from taking it.
        if self.has_started()
            && let Ok(Some(holder)) = ProcessLock::holder(&self.0.join("lock"))
            && let Some(pid) = holder.parse().ok().and_then(Pid::from_raw)
        {
            let _ = rustix::process::kill_process(pid, Signal::CONT);
        }
    }

    pub(crate) fn activity(&self) -> PathBuf {
        self.0.join("activity")
    }

    pub(crate) fn own_report(&self) -> PathBuf {
        self.0.join("report.json")
    }

    pub(crate) fn supervisor_errors(&self) -> PathBuf {
        self.0.join("supervisor-errors")
    }

    /// None if somebody else holds it.
    pub(crate) fn lock(&self) -> io::Result<Option<ProcessLock>> {
        ProcessLock::take(&self.0.join("lock"), &std::process::id().to_string()).map(Result::ok)
    }

    pub(crate) fn place_order(&self, order: &Order) -> io::Result<()> {
        fs::write(self.0.join(ORDER), serde_json::to_vec(order)?)
    }

    pub(crate) fn ordered_at(&self) -> Option<Time> {
        crate::walk::changed_at(&self.0.join(ORDER))
    }

    pub(crate) fn order(&self) -> Option<Order> {
        self.read(ORDER)
    }

    pub(crate) fn withdraw_order(&self) -> io::Result<()> {
        fs::remove_file(self.0.join(ORDER)).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        })
    }

    /// Records that the call started. With `durably`, the record survives a power cut.
    pub(crate) fn mark_started(&self, durably: bool) -> io::Result<()> {
        let marker = File::create_new(self.0.join(STARTED))?;
        if durably {
            marker.sync_all()?;
            // The attempt's folder, the run's, and the spool may all be new.
            self.0
                .ancestors()
                .take(4)
                .try_for_each(|folder| File::open(folder)?.sync_all())?;
        }
        Ok(())
    }

    pub(crate) fn has_started(&self) -> bool {
        self.0.join(STARTED).exists()
    }

    /// Requests a stop through a file. A signal could hit another process that has reused the pid.
    pub(crate) fn ask_to_stop(&self) -> io::Result<()> {
        File::create(self.0.join(STOP)).map(drop)
    }

    pub(crate) fn is_asked_to_stop(&self) -> bool {
        self.0.join(STOP).exists()
    }

    /// Records why the report cannot be written. A short symlink needs no data block, so this works on a full
    /// disk.
    pub(crate) fn mark_stalled(&self, why: &io::Error) {
        let _ = std::os::unix::fs::symlink(format!("{:.56}", why.to_string()), self.0.join(STALLED));
    }

    pub(crate) fn stalled(&self) -> Option<String> {
        fs::read_link(self.0.join(STALLED))
            .ok()
            .map(|why| why.display().to_string())
    }

    /// Replaces the order's allowance.
    pub(crate) fn set_allowance(&self, allowance: Budget) -> io::Result<()> {
        // The supervisor writes to `draft`, so use another temporary name.
        let draft = self.0.join("allowance-draft");
        fs::write(&draft, serde_json::to_vec(&allowance)?)?;
        fs::rename(draft, self.0.join(ALLOWANCE))
    }

    pub(crate) fn allowance(&self) -> Option<Budget> {
        self.read(ALLOWANCE)
    }

    /// Saves the report to use if the supervisor dies now.
    pub(crate) fn save_progress(&self, report: &Report) {
        let _ = self.write(PROGRESS, report, false);
    }

    pub(crate) fn write_report(&self, report: &Report, durably: bool) -> io::Result<()> {
        self.write(RESULT, report, durably)
    }

    fn write(&self, name: &str, report: &Report, durably: bool) -> io::Result<()> {
        let draft = self.0.join("draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(report)?)?;
        if durably {
            file.sync_all()?;
        }
        fs::rename(draft, self.0.join(name))?;
        if durably {
            File::open(&self.0)?.sync_all()
        } else {
            Ok(())
        }
    }

    pub(crate) fn report(&self) -> Option<Report> {
        self.read(RESULT)
    }

    pub(crate) fn progress(&self) -> Option<Report> {
        self.read(PROGRESS)
    }

    /// `None` if the file is missing or invalid, as after a torn write.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.0.join(name)).ok()?).ok()
    }
}
