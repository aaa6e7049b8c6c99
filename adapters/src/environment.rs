//! The environment variables that a run started with. Its calls get these, whichever process drives it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

use gatefold::internal::{Secrets, is_credential_name, is_token, passwords_in};

use crate::error::{At, Result};
use crate::git::logins::is_settings_variable;

/// Variables that describe a login, terminal or parent process, and go stale when that ends.
const LOGIN_NAMES: &str = "_ PWD OLDPWD SHLVL TMPDIR DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SEAT \
    XDG_VTNR KRB5CCNAME TERM COLORTERM COLUMNS LINES WINDOWID STY WINDOW TMUX GIT_ASKPASS WSL_INTEROP INVOCATION_ID \
    JOURNAL_STREAM NOTIFY_SOCKET CLAUDECODE CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE CLAUDE_CODE_ENTRYPOINT \
    CLAUDE_CODE_SSE_PORT";
const LOGIN_PREFIXES: &str = "GATEFOLD_ SSH_ GPG_ DBUS_ XDG_SESSION_ GNOME_ TERM_ TMUX_ ITERM_ KITTY_ WEZTERM_ \
    VSCODE_ SYSTEMD_ SUDO_ CLAUDE_PLUGIN_ CLAUDE_CODE_SESSION_";

/// A run's variables, without credentials and login variables.
///
/// A credential that is recognised by its value, not its name, is kept as a name without a value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<OsString, Option<OsString>>);

impl Environment {
    /// The environment of this process. `secrets` names additional credentials.
    pub fn present(secrets: &BTreeSet<String>) -> Self {
        let known = Secrets::from_environment(secrets);
        let is_credential = |value: &str| known.found_in(value).is_some() || is_token(value);
        let kept = std::env::vars_os()
            .filter(|(name, _)| !is_never_saved(name, secrets))
            .map(|(name, value)| {
                let value = without_password(&value);
                (
                    name,
                    Some(value).filter(|value| !is_credential(&value.to_string_lossy())),
                )
            });
        Self(kept.collect())
    }

    /// None if there is no such file.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at(path)?,
        };
        let entries = bytes
            .split(|byte| *byte == 0)
            .filter(|entry| !entry.is_empty())
            .map(|entry| {
                let mut parts = entry
                    .splitn(2, |byte| *byte == b'=')
                    .map(|part| OsStr::from_bytes(part).to_owned());
                (parts.next().unwrap_or_default(), parts.next())
            });
        Ok(Some(Self(entries.collect())))
    }

    /// Writes a new file that only its owner can read, and that survives a power cut.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut bytes = Vec::new();
        for (name, value) in &self.0 {
            bytes.extend(name.as_bytes());
            bytes.extend(value.iter().flat_map(|value| [b"=", value.as_bytes()].concat()));
            bytes.push(0);
        }
        let write = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(path.parent().unwrap_or(path))?;
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?;
            file.write_all(&bytes)?;
            // The run's folder and the one above it may be new as well.
            path.ancestors()
                .take(4)
                .try_for_each(|written| File::open(written)?.sync_all())
        };
        write().at(path)
    }

    /// Gives `command` these variables, with this process's credentials and login, and no others.
    pub fn apply(&self, command: &mut Command, secrets: &BTreeSet<String>) {
        let saved = self.0.iter().filter(|(name, _)| !is_never_saved(name, secrets));
        let present = std::env::vars_os().filter(|(name, value)| match self.0.get(name) {
            _ if is_never_saved(name, secrets) => true,
            // Use the current password only if the address is the one that the run started with.
            Some(saved) => saved
                .as_ref()
                .is_none_or(|saved| *saved == without_password(value)),
            None => false,
        });
        command
            .env_clear()
            .envs(saved.filter_map(|(name, value)| Some((name, value.as_ref()?))))
            .envs(present);
    }

    /// As [`apply`](Self::apply) if there is a saved environment, or else gives `command` this process's variables.
    /// Either way `command` then lists all that it will have.
    pub fn apply_or_inherit(saved: Option<&Self>, command: &mut Command, secrets: &BTreeSet<String>) {
        match saved {
            Some(saved) => saved.apply(command, secrets),
            None => _ = command.env_clear().envs(std::env::vars_os()),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(OsStr::new(name))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.to_str())
    }

    /// The variables that are missing from either environment, or whose values differ.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let differs = |name: &&str| self.0.get(OsStr::new(name)) != other.0.get(OsStr::new(name));
        self.names().chain(other.names()).filter(differs).collect()
    }
}

fn is_never_saved(name: &OsStr, secrets: &BTreeSet<String>) -> bool {
    let name = name.to_string_lossy();
    secrets.contains(&*name)
        || LOGIN_NAMES.split(' ').any(|login| name == login)
        || LOGIN_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || is_credential_name(&name)
        // One may have a login, and they are valid only as a set.
        || is_settings_variable(&name)
}

/// Takes the passwords out of a URL or a connection string.
fn without_password(value: &OsStr) -> OsString {
    let Some(mut text) = value.to_str().map(str::to_owned) else {
        return value.to_owned();
    };
    for password in passwords_in(&text).into_iter().rev() {
        text.replace_range(password.removable, "");
    }
    text.into()
}
