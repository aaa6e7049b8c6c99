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
    pub limits_hosts: bool,
}

impl Mechanism {
    /// Tries each mechanism's whole set-up, since a system may allow its first steps and refuse a later one.
    pub fn find(needs: Needs) -> Result<Self> {
        if cfg!(target_os = "macos") {
            return match Self::Seatbelt.try_out(needs) {
                Ok(()) => Ok(Self::Seatbelt),
                Err(error) => Err(AdapterError::NoSandbox(format!(
                    "sandbox-exec does not work ({error})"
                ))),
            };
        }
        let Err(namespaces) = Self::Namespaces.try_out(needs) else {
            return Ok(Self::Namespaces);
        };
        match Self::Landlock.try_out(needs) {
            Ok(()) if needs.writes_in_place => Err(AdapterError::NeedsWorktree(namespaces.to_string())),
            Ok(()) => Ok(Self::Landlock),
            Err(landlock) => Err(AdapterError::NoSandbox(format!(
                "namespaces are not available ({namespaces}), and neither is Landlock ({landlock})"
            ))),
        }
    }

    fn try_out(self, needs: Needs) -> io::Result<()> {
        let mut request = Request::new(Sandbox::new(self), Purpose::Setup, "/usr".into());
        request.hosts = needs.limits_hosts.then(Vec::new);
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", ":"])
            .envs(std::env::var_os(LANDLOCK_ABI_LIMIT).map(|limit| (LANDLOCK_ABI_LIMIT, limit)));
        let owner = format!("probe {}", fastrand::u64(..));
        let stdio = (File::open("/dev/null")?, Stdio::null(), Stdio::null());
        match Confined::start(&request, Path::new(&owner), &command, stdio)?.wait() {
            Some(status) if status.success() => Ok(()),
            _ => Err(io::Error::other("a shell cannot run in it")),
        }
    }
}
