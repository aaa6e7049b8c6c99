//! Who is asking. Operations that only a person may do take a [`Person`].

use gatefold_adapters::{CALL_VARIABLE, Checkout};

use crate::{Error, Result};

/// Proof that the caller is not inside a run's call. This only guards against mistakes: a program that runs
/// as the same user can unset `GATEFOLD_CALL`.
#[derive(Clone, Debug)]
pub struct Person {
    name: Option<String>,
    /// Set if their decisions are to be signed.
    pub(crate) key: Option<SigningKey>,
}

impl Person {
    /// Fails in a process that a run's agent or command started. `name` defaults to git's `user.name`, then
    /// the login name.
    pub fn identify(name: Option<String>) -> Result<Self> {
        if std::env::var_os(CALL_VARIABLE).is_some() {
            return Err(Error::refused(
                "only a person may do this, and this command was started by an agent or a command of a run",
                "finish the call; the run will ask a person when it needs one",
            ));
        }
        Ok(Self { name, key: None })
    }

    #[must_use]
    pub fn signing_with(self, key: Option<SigningKey>) -> Self {
        Self { key, ..self }
    }

    /// The name under which their decisions are recorded.
    pub(crate) fn name(&self, checkout: &Checkout) -> String {
        let login = || std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).ok();
        let name = self.name.clone().or_else(|| checkout.user_name()).or_else(login);
        name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}

/// The SSH key to sign with. Without a path it is git's.
#[derive(Clone, Debug, Default)]
pub struct SigningKey(pub Option<std::path::PathBuf>);

impl SigningKey {
    pub(crate) fn sign(&self, checkout: &Checkout, statement: &str) -> Result<String> {
        Ok(checkout.sign(self.0.as_deref(), statement)?)
    }
}
