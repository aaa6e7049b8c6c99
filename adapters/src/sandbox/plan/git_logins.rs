//! Keeping the logins in git's settings from a call. Git fails without its settings, so they cannot simply be hidden.

use std::path::PathBuf;
use std::{fs, io};

use super::{Plan, Request};
use crate::error::{AdapterError, Result};
use crate::git::logins::{has_login, logins_in, path_in_own_variable, settings_files, without};
use crate::sandbox::policy::Access;
use crate::sandbox::{Mechanism, Sandbox, TemporaryFolder};
use crate::walk::read_small;

impl Sandbox {
    /// Refuses if a call could read a login in git's settings.
    pub fn check_git_logins(&self, git_folders: &[PathBuf]) -> Result<()> {
        if self.mechanism == Mechanism::Namespaces {
            return Ok(());
        }
        self.files_to_replace(git_folders, path_in_own_variable).map(drop)
    }

    /// The files with a login that the user has not allowed calls to read. Only a mount can replace a file.
    fn files_to_replace(
        &self,
        git_folders: &[PathBuf],
        path_in: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let mut files = settings_files(git_folders, path_in);
        for allowed in self
            .allowed
            .read
            .iter()
            .filter_map(|path| path.canonicalize().ok())
        {
            files.remove(&allowed);
        }
        files.retain(|file| has_login(file));
        match files.first() {
            Some(file) if self.mechanism != Mechanism::Namespaces => {
                Err(AdapterError::LoginInGitSettings(file.clone()))
            }
            _ => Ok(Vec::from_iter(files)),
        }
    }
}

impl Plan {
    pub(super) fn replace_git_settings(
        &mut self,
        request: &Request,
        temporary: &TemporaryFolder,
    ) -> io::Result<()> {
        let files = request
            .sandbox
            .files_to_replace(&request.git_folders, |name| self.variables.path(name))
            .map_err(io::Error::other)?;
        for (number, file) in files.iter().enumerate() {
            let text = read_small(file).unwrap_or_default();
            let cleaned = text
                .split_inclusive('\n')
                .map(|line| without(line, logins_in(line)));
            let copy = temporary.path().join(format!("git-settings-{number}"));
            fs::write(&copy, String::from_iter(cleaned))?;
            self.policy.set(file, Access::Replaced(copy));
        }
        Ok(())
    }

    /// Git also takes settings from `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`, and fails if one of a pair is missing.
    pub(super) fn clean_git_variables(&mut self) {
        for number in 0.. {
            let names = ["KEY", "VALUE"].map(|part| format!("GIT_CONFIG_{part}_{number}"));
            let [Some(key), value] = names
                .each_ref()
                .map(|name| self.variables.get(name).map(str::to_owned))
            else {
                return;
            };
            let value = value.unwrap_or_default();
            let setting = format!("{key} = {value}");
            for (name, text) in names.iter().zip([key, value]) {
                self.variables.set(name, without(&text, logins_in(&setting)));
            }
        }
    }
}
