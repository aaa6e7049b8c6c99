//! The user's stored credentials: one file for each, which only they can read, and which the sandbox hides.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use gatefold::internal::Secrets;
use gatefold_core::CredentialName;

use crate::error::{At, Result};

pub struct Vault(PathBuf);

impl Vault {
    /// None if the user has no home folder.
    pub fn of_user() -> Option<Self> {
        let moved = std::env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let state = moved.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
        Some(Self(state.join("gatefold/credentials")))
    }

    /// Makes the folder if it is missing, since a sandbox can hide only what exists when its call starts.
    pub fn create(&self) -> Result<PathBuf> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .at(&self.0)?;
        Ok(self.0.clone())
    }

    fn file(&self, name: &CredentialName) -> PathBuf {
        self.0.join(format!("{}@{}", name.service, name.label))
    }

    pub fn names(&self) -> Vec<CredentialName> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().to_str()?.replace('@', "/").parse().ok());
        let mut names = Vec::from_iter(names);
        names.sort();
        names
    }

    pub(crate) fn get(&self, name: &CredentialName) -> Option<String> {
        fs::read_to_string(self.file(name)).ok()
    }

    pub fn set(&self, name: &CredentialName, value: &str) -> Result<()> {
        let folder = self.create()?;
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(value.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(self.file(name))?;
            folder
                .ancestors()
                .take(3)
                .try_for_each(|written| File::open(written)?.sync_all())
        };
        write().at(&folder)
    }

    pub fn remove(&self, name: &CredentialName) -> Result<()> {
        fs::remove_file(self.file(name)).at(&self.0)
    }

    /// `secrets`, and every stored credential.
    pub fn with_values(secrets: Secrets) -> Secrets {
        let Some(vault) = Self::of_user() else {
            return secrets;
        };
        let values = vault
            .names()
            .into_iter()
            .filter_map(|name| Some((name.to_string(), vault.get(&name)?)));
        values.fold(secrets, |secrets, (name, value)| {
            secrets.with_value(&name, &value)
        })
    }
}
