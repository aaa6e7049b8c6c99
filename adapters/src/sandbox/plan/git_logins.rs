//! Keeping the logins in git's settings from a call. Git fails without its settings, so they cannot simply be hidden.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{fs, io};

use super::{Plan, Request};
use crate::error::{AdapterError, Result};
use crate::git::logins::{
    cleaned_variables, credential_stores, git_folders_of, has_login_in_reflog, line_of_login, own_variable,
    read_settings, settings_files, without_logins, worktrees_of,
};
use crate::layout::users_root;
use crate::sandbox::policy::Access;
use crate::sandbox::{Mechanism, Sandbox, TemporaryFolder};

impl Sandbox {
    /// Refuses if a call could read a login in git's settings.
    pub fn check_git_logins(&self, git_folders: &[PathBuf]) -> Result<()> {
        if self.mechanism == Mechanism::Namespaces {
            return Ok(());
        }
        self.files_to_replace(texts_of(&settings_files(git_folders, &own_variable)))
            .map(drop)
    }

    /// Those with a login that the user has not allowed calls to read. Only a mount can replace a file.
    fn files_to_replace(&self, mut files: BTreeMap<PathBuf, String>) -> Result<Vec<(PathBuf, String)>> {
        for allowed in self
            .allowed
            .read
            .iter()
            .filter_map(|path| path.canonicalize().ok())
        {
            files.remove(&allowed);
        }
        let mut found = Vec::new();
        for (file, text) in files {
            match line_of_login(&text) {
                Some(_) if self.mechanism == Mechanism::Namespaces => found.push((file, text)),
                Some(line) => return Err(AdapterError::LoginInGitSettings(file, line)),
                None => {}
            }
        }
        Ok(found)
    }
}

fn texts_of(files: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, String> {
    files
        .iter()
        .map(|file| (file.clone(), read_settings(file)))
        .collect()
}

impl Plan {
    pub(super) fn hide_git_logins(
        &mut self,
        request: &Request,
        files: &BTreeSet<PathBuf>,
        temporary: &TemporaryFolder,
    ) -> io::Result<()> {
        let cleaned = cleaned_variables(&|name| self.variables.get_os(name));
        for (name, value) in cleaned {
            self.variables.set(&name, value);
        }
        let mut folders = git_folders_of(files);
        folders.extend(Vec::from_iter(folders.iter().flat_map(|git| worktrees_of(git))));
        // The log of each branch has the same line.
        if folders.iter().any(|git| has_login_in_reflog(git)) {
            folders.iter().for_each(|git| self.hide(&git.join("logs")));
        }
        let mut checkouts = Vec::from_iter(request.git_folders.iter().filter_map(|git| git.parent()));
        checkouts.push(users_root(&request.workspace));
        let files = texts_of(files);
        for store in files.values().flat_map(|text| credential_stores(text)) {
            for checkout in &checkouts {
                self.hide(&checkout.join(self.with_home(&store.replace("$HOME", "~"))));
            }
        }
        let files = request
            .sandbox
            .files_to_replace(files)
            .map_err(io::Error::other)?;
        for (number, (file, text)) in files.iter().enumerate() {
            let copy = temporary.path().join(format!("git-settings-{number}"));
            fs::write(&copy, without_logins(text))?;
            self.policy.set(file, Access::Replaced(copy));
        }
        Ok(())
    }
}
