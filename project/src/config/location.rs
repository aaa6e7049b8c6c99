//! Where the store is: a folder, or a database.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gatefold::internal::Secrets;
use gatefold_adapters::Checkout;
use gatefold_core::Hash;
use gatefold_store::{Location, PostgresStore};

use crate::text::shell_word;
use crate::{Error, Result};

pub const STORE_VARIABLE: &str = "GATEFOLD_STORE";
/// The `--store` value that `gatefold` passes to a child `gatefold`. The real location is in the environment,
/// since it may hold a password and anybody can read a process's arguments.
pub const STORE_FROM_PARENT: &str = "env:GATEFOLD_CALL_STORE";

#[derive(Clone)]
pub struct StoreLocation {
    /// The store's folder. For a database, the local folder for its runs' spools and snapshots.
    pub path: PathBuf,
    pub database: Option<Database>,
    /// The `--store` value for suggested commands, if they need one. It omits the password.
    pub flag: Option<String>,
}

/// A store that several machines may share.
#[derive(Clone)]
pub struct Database {
    url: String,
    /// The URL without its password and parameters.
    address: String,
}

impl StoreLocation {
    /// `given` is the value of `--store`.
    pub fn of(checkout: &Checkout, given: Option<&Path>) -> Result<Self> {
        let default = checkout.default_store();
        match given {
            Some(given) if given != default => Self::parse(given),
            _ => Ok(Self {
                path: default,
                database: None,
                flag: None,
            }),
        }
    }

    pub fn parse(given: &Path) -> Result<Self> {
        let url = match Location::of(given) {
            Location::Folder(folder) => {
                return Ok(Self {
                    path: folder.to_owned(),
                    database: None,
                    flag: Some(shell_word(folder)),
                });
            }
            Location::Postgres(url) => url,
            Location::Unknown { scheme } => {
                let cause = format!("there is no store for {scheme}://");
                return Err(Error::usage(cause, "give --store a folder, or a postgres:// URL"));
            }
        };
        let database = Database {
            url: url.to_owned(),
            address: PostgresStore::address(url),
        };
        let is_in_environment = std::env::var(STORE_VARIABLE).is_ok_and(|value| value == url);
        let flag = (!is_in_environment).then(|| shell_word(database.address.as_ref()));
        Ok(Self {
            path: database.folder()?,
            database: Some(database),
            flag,
        })
    }

    /// The full path or URL, including any password.
    pub fn as_os_str(&self) -> &OsStr {
        self.database
            .as_ref()
            .map_or(self.path.as_os_str(), |database| database.url.as_ref())
    }

    /// The path or address to display, without a password.
    pub fn name(&self) -> String {
        self.database
            .as_ref()
            .map_or(self.path.display().to_string(), |database| {
                database.address.clone()
            })
    }

    /// Whether this is a checkout's default store, which moves with that checkout.
    pub fn is_inside_checkout(&self) -> bool {
        [".git/gatefold", ".gatefold/store"]
            .iter()
            .any(|folder| self.path.ends_with(folder))
    }

    /// Adds the database's password, which need not be in any variable.
    pub(crate) fn add_password(&self, secrets: Secrets) -> Secrets {
        match &self.database {
            Some(database) => secrets.with_passwords_of(STORE_VARIABLE, &database.url),
            None => secrets,
        }
    }
}

impl Database {
    /// Where this machine spools the calls of the database's runs.
    fn folder(&self) -> Result<PathBuf> {
        let state = std::env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let state = state
            .ok_or_else(|| Error::usage("there is no home folder to keep calls in", "set XDG_STATE_HOME"))?;
        // Key the folder by the database's name, which is the same however the server is reached.
        let name = self
            .address
            .split_once("://")
            .and_then(|(_, rest)| rest.split_once('/'))
            .unwrap_or_default()
            .1;
        Ok(state.join(format!("gatefold/{:.16}", Hash::of(name.as_bytes()))))
    }
}
