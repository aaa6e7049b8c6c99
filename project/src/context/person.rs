//! Who is asking. Operations that only a person may do take a [`Person`].

use gatefold_adapters::{CALL_VARIABLE, Checkout};

use crate::{Error, Result};

/// Somebody who is not inside a run's call. This guards against mistakes only: a program that runs as the same user
/// can unset the variable that gives it away.
#[derive(Clone, Debug)]
pub struct Person {
    name: Option<String>,
}

impl Person {
    /// Refuses a process that an agent or a command of a run has started. Without a name, git's or the login's is used.
    pub fn identify(name: Option<String>) -> Result<Self> {
        if std::env::var_os(CALL_VARIABLE).is_some() {
            return Err(Error::refused(
                "only a person may do this, and this command was started by an agent or a command of a run",
                "finish the call; the run will ask a person when it needs one",
            ));
        }
        Ok(Self { name })
    }

    /// The name under which their decisions are recorded.
    pub(crate) fn name(&self, checkout: &Checkout) -> String {
        let login = || std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).ok();
        let name = self.name.clone().or_else(|| checkout.user_name()).or_else(login);
        name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}
