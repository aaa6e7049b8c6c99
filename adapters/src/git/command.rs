//! Runs one git command.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use process_wrap::std::{CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal};

use crate::error::{AdapterError, Result};
use crate::layout::checkout_of;

/// Turns off settings that would run the user's programs on our private index, leave its files in the user's
/// repository, or hide an edit.
const OVERRIDES: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.ignoreStat=false",
    "index.sparse=false",
    "submodule.recurse=false",
];

/// Variables that point git at another repository or index. Git sets some of them for hooks.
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

/// The user's filters run inside git, and may hang.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

pub(super) struct Git {
    command: Command,
    name: String,
    /// The subcommand and its arguments. Kept apart so that `-c` settings can still go before them.
    arguments: Vec<OsString>,
}

impl Git {
    pub(super) fn new(folder: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new(program_for("git", folder));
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
        let name = arguments[0].to_owned();
        let arguments = arguments.iter().map(OsString::from).collect();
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

    /// Supplies stdin from a temporary file, so that neither side can block on a full pipe.
    pub(super) fn input(mut self, bytes: &[u8]) -> Result<Self> {
        let file = tempfile::tempfile().and_then(|mut file| {
            file.write_all(bytes)?;
            file.rewind()?;
            Ok(file)
        });
        self.command
            .stdin(file.map_err(|error| failed(&self.name, &error))?);
        Ok(self)
    }

    /// Runs the command. An exit status above `highest` is an error.
    pub(super) fn output(self, highest: i32) -> Result<Output> {
        let Self {
            mut command,
            name,
            arguments,
        } = self;
        command.args(arguments);
        // In a group of its own, Ctrl-C cannot stop git while it holds a lock file. In a session of its own, a filter that
        // asks for a password also finds no terminal to wait on. Only a session costs a copy of our page tables.
        let git = if File::open("/dev/tty").is_ok() {
            CommandWrap::from(command).wrap(ProcessSession).spawn()
        } else {
            command.process_group(0);
            CommandWrap::from(command).spawn()
        };
        let git = git.map_err(|error| failed(&name, &error))?;
        let group = Pid::from_raw(git.id().cast_signed());
        let (ended, has_ended) = mpsc::channel::<()>();
        let watchdog = std::thread::spawn(move || {
            let is_late = has_ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout);
            if is_late && let Some(group) = group {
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

/// The first program of this name on the PATH that is outside the project. A call can write a folder inside, such as
/// `.venv/bin`.
pub(crate) fn program_for(name: &str, folder: &Path) -> PathBuf {
    let top = folder
        .ancestors()
        .filter(|above| above.join(".git").exists())
        .last();
    let top = top.or(checkout_of(folder)).unwrap_or(folder);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let outside = std::env::split_paths(&path).filter(|entry| entry.is_absolute() && !entry.starts_with(top));
    let mut programs = outside.map(|entry| entry.join(name));
    programs.find(|program| program.is_file()).unwrap_or(name.into())
}

fn failed(command: &str, cause: &dyn std::fmt::Display) -> AdapterError {
    AdapterError::Git {
        command: command.to_owned(),
        cause: cause.to_string(),
    }
}
