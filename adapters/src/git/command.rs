//! One run of git.

use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use process_wrap::std::{CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal};

use crate::error::{AdapterError, Result};

/// Settings that would run the user's programs for our private index, leave files of it in their repository, or
/// hide an edit.
const OVERRIDES: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.ignoreStat=false",
    "index.sparse=false",
    "submodule.recurse=false",
];

/// These point git at another repository or index than the folder's own. A git hook, for one, has some of them set.
pub(crate) const REPOSITORY_VARIABLES: [&str; 12] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// The user's filters run inside git, and one may never end.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

pub(super) struct Git {
    command: Command,
    name: String,
    /// Those after git's own options, to which settings can still be added.
    arguments: Vec<OsString>,
}

impl Git {
    pub(super) fn new(folder: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new("git");
        command
            .current_dir(folder)
            .env("LC_ALL", "C")
            .env("GIT_OPTIONAL_LOCKS", "0");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let (name, arguments) = (
            arguments[0].to_owned(),
            arguments.iter().map(OsString::from).collect(),
        );
        Self {
            command,
            name,
            arguments,
        }
        .settings(OVERRIDES)
    }

    /// Each is `NAME=VALUE`.
    pub(super) fn settings(mut self, settings: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for setting in settings {
            self.command.arg("-c").arg(setting);
        }
        self
    }

    pub(super) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(super) fn argument(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    /// Through a file, so that neither side can block on a full pipe.
    pub(super) fn input(mut self, bytes: &[u8]) -> Result<Self> {
        let file = tempfile::tempfile()
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file));
        self.command
            .stdin(file.map_err(|error| failed(&self.name, &error))?);
        Ok(self)
    }

    /// Takes an exit status up to `highest` for an answer.
    pub(super) fn output(self, highest: i32) -> Result<Output> {
        let Self {
            mut command,
            name,
            arguments,
        } = self;
        command.args(arguments);
        // In a session of its own, Ctrl-C cannot stop git while it holds a lock file, and a filter that asks for a
        // password finds no terminal to wait on.
        let git = CommandWrap::from(command)
            .wrap(ProcessSession)
            .spawn()
            .map_err(|error| failed(&name, &error))?;
        let (group, (ended, has_ended)) = (Pid::from_raw(git.id().cast_signed()), mpsc::channel::<()>());
        let watchdog = std::thread::spawn(move || {
            let is_late = has_ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout);
            if let Some(group) = group.filter(|_| is_late) {
                let _ = rustix::process::kill_process_group(group, Signal::KILL);
            }
            is_late
        });
        let ran = git.wait_with_output();
        drop(ended);
        if watchdog.join().is_ok_and(|was_late| was_late) {
            return Err(AdapterError::GitHangs {
                command: name,
                minutes: TIME_LIMIT.as_secs() / 60,
            });
        }
        let ran = ran.map_err(|error| failed(&name, &error))?;
        if ran.status.code().is_some_and(|status| status <= highest) {
            return Ok(ran);
        }
        Err(failed(
            &name,
            &format!("{} ({})", String::from_utf8_lossy(&ran.stderr).trim(), ran.status),
        ))
    }

    pub(super) fn run(self) -> Result<Vec<u8>> {
        Ok(self.output(0)?.stdout)
    }

    pub(super) fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }
}

fn failed(command: &str, cause: &dyn std::fmt::Display) -> AdapterError {
    AdapterError::Git {
        command: command.to_owned(),
        cause: cause.to_string(),
    }
}
