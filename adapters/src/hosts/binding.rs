//! Maps host conversations to runs, in files that a hook can read without opening the store.
//!
//! The log is authoritative. Bindings are kept outside the store so that losing the store cannot unbind a
//! conversation.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use gatefold_core::{Hash, RunId};
use serde::{Deserialize, Serialize};

use super::Turn;
use crate::Checkout;
use crate::error::{At, Result};
use crate::walk::paths_in;

const BINDING: &str = "run";
const TURN: &str = "turn";

/// The bindings of one checkout.
#[derive(Clone, Debug)]
pub struct Bindings(Checkout);

/// A conversation's run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub session: String,
    pub run: RunId,
    /// The run's store. `None` for the project's default store.
    pub store: Option<PathBuf>,
}

impl Bindings {
    pub fn of(checkout: &Checkout) -> Self {
        Self(checkout.clone())
    }

    fn folder(&self) -> PathBuf {
        self.0.own_path("sessions")
    }

    fn path(&self, session: &str, kind: &str) -> PathBuf {
        self.folder()
            .join(format!("{:.32}.{kind}", Hash::of(session.as_bytes())))
    }

    /// Whether the conversation has a binding, readable or not. It creates nothing.
    pub fn has(&self, session: &str) -> bool {
        self.path(session, BINDING).try_exists().unwrap_or(true)
    }

    pub fn get(&self, session: &str) -> Result<Binding> {
        let path = self.path(session, BINDING);
        fs::read(&path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .at(&path)
    }

    /// All readable bindings.
    pub fn all(&self) -> Vec<Binding> {
        let paths = paths_in(&self.folder());
        let files = paths
            .filter(|path| path.extension().is_some_and(|kind| kind == BINDING))
            .flat_map(fs::read);
        files.flat_map(|bytes| serde_json::from_slice(&bytes)).collect()
    }

    /// Replaces the conversation's binding, and any other binding of the run. The write is synced, so that a
    /// power cut cannot unbind the conversation.
    pub fn put(&self, binding: &Binding) -> Result<()> {
        self.0.hide_own_folders()?;
        self.release_run(&binding.run, binding.store.as_ref())?;
        self.release(&binding.session)?;
        let folder = self.folder();
        let path = self.path(&binding.session, BINDING);
        let write = || {
            fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(&serde_json::to_vec(binding)?)?;
            draft.persist(&path)?.sync_all()?;
            folder
                .ancestors()
                .take(2)
                .try_for_each(|folder| File::open(folder)?.sync_all())
        };
        write().at(&path)
    }

    pub fn release(&self, session: &str) -> Result<()> {
        [BINDING, TURN]
            .map(|kind| self.path(session, kind))
            .iter()
            .try_for_each(|path| match fs::remove_file(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.at(path),
            })
    }

    pub fn release_run(&self, run: &RunId, store: Option<&PathBuf>) -> Result<()> {
        let mut own = self
            .all()
            .into_iter()
            .filter(|binding| binding.run == *run && binding.store.as_ref() == store);
        own.try_for_each(|binding| self.release(&binding.session))
    }

    /// Locks the conversation's [`Turn`], waiting for any other hook that holds it.
    pub fn turn(&self, session: &str) -> Result<Turn> {
        let path = self.path(session, TURN);
        Turn::open(&path).at(&path)
    }
}
