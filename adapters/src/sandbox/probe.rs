//! Finding the mechanism that can confine a run on this machine.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Confined, LANDLOCK_ABI_LIMIT, Mechanism, Purpose, Request, Sandbox};
use crate::error::{AdapterError, Result};

/// What a run asks of its sandbox.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// Its calls write in the user's checkout, beside `.git` and the store.
    pub writes_in_place: bool,
    /// It commits there, so its writes must be told from the user's.
    pub commits_in_place: bool,
    pub limits_hosts: bool,
}

impl Sandbox {
    /// Tries each mechanism's whole set-up, since a system may allow its first steps and refuse a later one.
    pub fn find(needs: Needs) -> Result<Self> {
        let (mechanism, can_trace) = Mechanism::first_that_works(needs)?;
        if needs.commits_in_place && !can_trace {
            return Err(AdapterError::CannotTrace);
        }
        Ok(Self {
            can_trace,
            commits_in_place: needs.commits_in_place,
            ..Self::new(mechanism)
        })
    }
}

impl Mechanism {
    fn first_that_works(needs: Needs) -> Result<(Self, bool)> {
        if cfg!(target_os = "macos") {
            return match Self::Seatbelt.try_out(needs) {
                Ok(can_trace) => Ok((Self::Seatbelt, can_trace)),
                Err(error) => Err(AdapterError::NoSandbox(format!(
                    "sandbox-exec does not work ({error})"
                ))),
            };
        }
        let namespaces = match Self::Namespaces.try_out(needs) {
            Ok(can_trace) => return Ok((Self::Namespaces, can_trace)),
            Err(error) => error,
        };
        match Self::Landlock.try_out(needs) {
            Ok(_) if needs.writes_in_place => Err(AdapterError::NeedsWorktree(namespaces.to_string())),
            Ok(can_trace) => Ok((Self::Landlock, can_trace)),
            Err(landlock) => Err(AdapterError::NoSandbox(format!(
                "namespaces are not available ({namespaces}), and neither is Landlock ({landlock})"
            ))),
        }
    }

    /// Returns whether the writes could be traced.
    fn try_out(self, needs: Needs) -> io::Result<bool> {
        let mut request = Request::new(Sandbox::new(self), Purpose::Setup, "/usr".into());
        request.hosts = needs.limits_hosts.then(Vec::new);
        request.is_traced = true;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", ":"])
            .envs(std::env::var_os(LANDLOCK_ABI_LIMIT).map(|limit| (LANDLOCK_ABI_LIMIT, limit)));
        let owner = format!("probe {}", fastrand::u64(..));
        let stdio = (File::open("/dev/null")?, Stdio::null(), Stdio::null());
        let mut shell = Confined::start(&request, Path::new(&owner), &command, stdio)?;
        let can_trace = shell.take_tracing().is_some();
        match shell.wait() {
            Some(status) if status.success() => Ok(can_trace),
            _ => Err(io::Error::other("a shell cannot run in it")),
        }
    }
}
