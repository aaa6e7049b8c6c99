//! Where the store is: a folder, or a database.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gatefold::Secrets;
use gatefold_core::Hash;
use gatefold_store::PostgresStore;

use crate::failure::Failure;
use crate::session::shell_word;

pub(crate) const STORE_VARIABLE: &str = "GATEFOLD_STORE";
/// What one `gatefold` gives another as `--store`. The store is then in the variable that calls find it by, since
/// anybody can read a process's arguments.
pub(crate) const HANDED_ON: &str = "env:GATEFOLD_CALL_STORE";

/// What to type after `--store`, if anything must be.
static NAMED_STORE: OnceLock<String> = OnceLock::new();
static DATABASE_URL: OnceLock<String> = OnceLock::new();

/// Adds the password of the store's URL, which need not be in any variable.
pub(crate) fn masking_password(secrets: Secrets) -> Secrets {
    secrets.with_passwords_of(STORE_VARIABLE, DATABASE_URL.get().map_or("", String::as_str))
}

/// A command to suggest, complete enough to be pasted, but for a database's password and parameters.
pub(crate) fn command(words: &str) -> String {
    NAMED_STORE
        .get()
        .map_or_else(|| format!("gatefold {words}"), |store| format!("gatefold --store {store} {words}"))
}

/// A store that several machines may share.
#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) url: String,
    /// As it may be shown.
    pub(crate) address: String,
}

impl Database {
    fn is_in_environment(&self) -> bool {
        std::env::var(STORE_VARIABLE).is_ok_and(|url| url == self.url)
    }

    /// Where this machine spools the calls of the database's runs.
    fn folder(&self) -> Result<PathBuf, Failure> {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let state = state.ok_or_else(|| {
            Failure::usage("there is no home folder to keep calls in", "set XDG_STATE_HOME")
        })?;
        // By the database's name, which stays the same however its server is reached.
        let name =
            self.address.split_once("://").and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default().1;
        Ok(state.join(format!("gatefold/{:.16}", Hash::of(name.as_bytes()))))
    }
}

/// The folder that goes with a store other than the project's own, and the database if it is one.
pub(crate) fn named(given: &Path) -> Result<(PathBuf, Option<Database>), Failure> {
    let Some((url, (scheme, _))) = given.to_str().and_then(|url| Some((url, url.split_once("://")?))) else {
        NAMED_STORE.get_or_init(|| shell_word(given));
        return Ok((given.to_owned(), None));
    };
    if !["postgres", "postgresql"].contains(&scheme) {
        return Err(Failure::usage(
            format!("there is no store for {scheme}://"),
            "give --store a folder, or a postgres:// URL",
        ));
    }
    let database = Database { url: url.to_owned(), address: PostgresStore::address(url) };
    DATABASE_URL.get_or_init(|| url.to_owned());
    if !database.is_in_environment() {
        NAMED_STORE.get_or_init(|| shell_word(database.address.as_ref()));
    }
    Ok((database.folder()?, Some(database)))
}
