//! The environment variables that a run began with, which its calls get whoever drives it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

use crate::Secrets;
use crate::error::{At, Result};

/// These describe a login, a terminal or a parent process, and are wrong once that is gone.
const LOGIN_NAMES: &str = "_ PWD OLDPWD SHLVL TMPDIR DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SEAT \
    XDG_VTNR KRB5CCNAME TERM COLORTERM COLUMNS LINES WINDOWID STY WINDOW TMUX GIT_ASKPASS WSL_INTEROP INVOCATION_ID \
    JOURNAL_STREAM NOTIFY_SOCKET CLAUDECODE CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE CLAUDE_CODE_ENTRYPOINT \
    CLAUDE_CODE_SSE_PORT";
const LOGIN_PREFIXES: &str = "GATEFOLD_ SSH_ GPG_ DBUS_ XDG_SESSION_ GNOME_ TERM_ TMUX_ ITERM_ KITTY_ WEZTERM_ \
    VSCODE_ SYSTEMD_ SUDO_ CLAUDE_PLUGIN_ CLAUDE_CODE_SESSION_";
const CREDENTIAL_PARTS: &str = "SECRET PASSWORD PASSWD PASSPHRASE CREDENTIAL API_KEY ACCESS_KEY PRIVATE_KEY _TOKEN_ OP_SESSION BW_SESSION";
const CREDENTIAL_ENDINGS: &str = "TOKEN KEY _PASS _PWD _PAT _AUTH _JWT _DSN _HEADERS COOKIE AUTHORIZATION";
const CREDENTIAL_VALUE_PREFIXES: [&str; 8] =
    ["sk-", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "Bearer ", "-----BEGIN"];
/// Longer than a locale such as `sk-SK`.
const SHORTEST_TOKEN: usize = 12;

/// A run's variables, without its credentials and what belongs to a login.
///
/// A credential that only its value gives away is kept as a name without a value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<OsString, Option<OsString>>);

impl Environment {
    /// This process's. `secrets` names further credentials.
    pub fn present(secrets: &BTreeSet<String>) -> Self {
        let known = Secrets::from_environment(secrets);
        let is_credential = |value: &str| {
            known.found_in(value).is_some()
                || (value.len() >= SHORTEST_TOKEN
                    && CREDENTIAL_VALUE_PREFIXES.iter().any(|prefix| value.starts_with(prefix)))
        };
        let kept =
            std::env::vars_os().filter(|(name, _)| !is_never_saved(name, secrets)).map(|(name, value)| {
                let value = without_password(&value);
                (name, Some(value).filter(|value| !is_credential(&value.to_string_lossy())))
            });
        Self(kept.collect())
    }

    /// None if there is no such file.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at(path)?,
        };
        let entries = bytes.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(|entry| {
            let mut parts =
                entry.splitn(2, |byte| *byte == b'=').map(|part| OsStr::from_bytes(part).to_owned());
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
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            file.write_all(&bytes)?;
            // The run's folder and the one above it may be new as well.
            path.ancestors().take(4).try_for_each(|written| File::open(written)?.sync_all())
        };
        write().at(path)
    }

    /// Gives `command` these variables, with this process's credentials and login, and no others.
    pub fn apply(&self, command: &mut Command, secrets: &BTreeSet<String>) {
        let saved = self.0.iter().filter(|(name, _)| !is_never_saved(name, secrets));
        let present = std::env::vars_os().filter(|(name, value)| match self.0.get(name) {
            _ if is_never_saved(name, secrets) => true,
            // A password is only for the address that the run began with.
            Some(saved) => saved.as_ref().is_none_or(|saved| *saved == without_password(value)),
            None => false,
        });
        command
            .env_clear()
            .envs(saved.filter_map(|(name, value)| Some((name, value.as_ref()?))))
            .envs(present);
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(OsStr::new(name))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.to_str())
    }

    /// The variables that only one of the two has, or that have other values.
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
}

/// Whether a variable or a parameter of this name usually holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    let capitals = name.to_ascii_uppercase();
    CREDENTIAL_PARTS.split(' ').any(|part| capitals.contains(part))
        || CREDENTIAL_ENDINGS.split(' ').any(|ending| capitals.ends_with(ending))
}

/// Takes the passwords out of a URL or a connection string.
fn without_password(value: &OsStr) -> OsString {
    let Some(text) = value.to_str() else { return value.to_owned() };
    let text = without_login(text).unwrap_or_else(|| text.to_owned());
    let is_password = |parameter: &str| {
        parameter
            .split_once('=')
            .is_some_and(|(name, _)| is_credential_name(name) || name.eq_ignore_ascii_case("pwd"))
    };
    let is_address = text.contains("://") || text.to_ascii_lowercase().contains("password=");
    let kept = text
        .split_inclusive(['?', '&', ';', ' '])
        .filter(|parameter| !(is_address && is_password(parameter)));
    kept.collect::<String>().into()
}

/// A user name without a password may be a token, so in an HTTP URL it goes too.
fn without_login(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let at = rest[..rest.find(['/', ' ']).unwrap_or(rest.len())].rfind('@')?;
    if scheme.ends_with("http") || scheme.ends_with("https") {
        return Some(format!("{scheme}://{}", &rest[at + 1..]));
    }
    let (user, _) = rest[..at].split_once(':')?;
    Some(format!("{scheme}://{user}{}", &rest[at..]))
}
