//! Storing and removing the credentials that installed scripts use.

use gatefold::internal::Secrets;
use gatefold_adapters::Vault;
use gatefold_core::{CredentialName, Proposal, State, Wait, Work};

use crate::context::Person;
use crate::{Error, Result};

/// It has to fit into an environment variable.
pub const MOST_BYTES: usize = 32 << 10;

fn vault() -> Result<Vault> {
    Vault::of_user().ok_or_else(|| {
        Error::usage(
            "there is no home folder to keep credentials in",
            "set XDG_STATE_HOME",
        )
    })
}

pub fn list() -> Vec<CredentialName> {
    Vault::of_user().map(|vault| vault.names()).unwrap_or_default()
}

pub fn set(_: &Person, name: &CredentialName, value: &str) -> Result<()> {
    let value = value.trim();
    if value.len() > MOST_BYTES || value.contains('\0') {
        return Err(Error::usage(
            format!("a credential may have {MOST_BYTES} bytes, and no NUL"),
            "give only the key itself",
        ));
    }
    if !Secrets::default().with_value("it", value).knows("it") {
        return Err(Error::usage(
            "the value is too short to be masked in a script's output",
            "give one of six characters or more",
        ));
    }
    Ok(vault()?.set(name, value)?)
}

pub fn remove(_: &Person, name: &CredentialName) -> Result<()> {
    if !list().contains(name) {
        return Err(Error::refused(
            format!("there is no credential {name}"),
            "see `gatefold credentials list`",
        ));
    }
    Ok(vault()?.remove(name)?)
}

/// The credential that the wait asks a person to store, if it has no value yet.
pub(crate) fn missing_for<'s>(state: &'s State, wait: &Wait) -> Option<&'s CredentialName> {
    match &state.visits.get(&wait.at)?.task.as_ref()?.work {
        Work::Proposal {
            proposal: Proposal::Credential(name),
            ..
        } if !list().contains(name) => Some(name),
        _ => None,
    }
}
