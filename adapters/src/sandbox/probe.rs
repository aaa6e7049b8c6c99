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
    /// A host's agents write unseen in any case, so its commands are confined even if their writes cannot be seen.
    pub may_go_untraced: bool,
    pub limits_hosts: bool,
}

impl Sandbox {
    /// Tries each mechanism's whole set-up, since a system may allow its first steps and refuse a later one.
    pub fn find(needs: Needs) -> Result<Self> {
        match Mechanism::first_that_works(needs) {
            Err(AdapterError::CannotTrace(_)) if needs.may_go_untraced || !needs.writes_in_place => {
                Ok(Self {
                    is_untraced: true,
                    ..Self::new(Mechanism::BEST)
                })
            }
            found => found.map(Self::new),
        }
    }
}

impl Mechanism {
    const BEST: Self = if cfg!(target_os = "macos") {
        Self::Seatbelt
    } else {
        Self::Namespaces
    };

    fn first_that_works(needs: Needs) -> Result<Self> {
        // Other programs' files come and go meanwhile, and one mishap must not pass for a limit of the machine.
        let is_traced = needs.writes_in_place || Self::BEST == Self::Namespaces;
        let try_best = || Self::BEST.try_out(needs, is_traced);
        let Err(error) = try_best().or_else(|_| try_best()).or_else(|_| try_best()) else {
            return Ok(Self::BEST);
        };
        if is_traced && Self::BEST.try_out(needs, false).is_ok() {
            return Err(AdapterError::CannotTrace(error.to_string()));
        } else if Self::BEST == Self::Seatbelt {
            return Err(AdapterError::NoSandbox(format!(
                "sandbox-exec does not work ({error})"
            )));
        }
        match Self::Landlock.try_out(needs, false) {
            Ok(()) if needs.writes_in_place => Err(AdapterError::NeedsWorktree(error.to_string())),
            Ok(()) => Ok(Self::Landlock),
            Err(landlock) => Err(AdapterError::NoSandbox(format!(
                "namespaces cannot be set up ({error}), and Landlock is not available ({landlock})"
            ))),
        }
    }

    fn try_out(self, needs: Needs, is_traced: bool) -> io::Result<()> {
        let mut request = Request::new(Sandbox::new(self), Purpose::Setup, "/usr".into());
        request.hosts = needs.limits_hosts.then(Vec::new);
        request.is_traced = is_traced;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", ":"])
            .envs(std::env::var_os(LANDLOCK_ABI_LIMIT).map(|limit| (LANDLOCK_ABI_LIMIT, limit)));
        let owner = format!("probe {}", fastrand::u64(..));
        let stdio = (File::open("/dev/null")?, Stdio::null(), Stdio::null());
        let mut shell = Confined::start(&request, Path::new(&owner), &command, stdio)?;
        // Nobody answers its system calls, so they must fail instead of waiting.
        drop(shell.take_tracing());
        match shell.wait() {
            Some(status) if status.success() => Ok(()),
            _ => Err(io::Error::other("a shell cannot run in it")),
        }
    }
}
