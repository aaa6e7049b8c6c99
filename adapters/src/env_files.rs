//! The credentials in a project's `.env` files, which calls can read and print.

use std::fs;
use std::path::{Path, PathBuf};

use gatefold::internal::Secrets;

use crate::Checkout;
use crate::git::has_credential_name;

const MOST_BYTES: u64 = 1 << 20;

impl Checkout {
    /// The untracked credential files in the folders that git tracks. Outside git, those at the top.
    pub fn env_files(&self) -> Vec<PathBuf> {
        let paths = match self.repository() {
            Some(repository) => repository.untracked_paths().unwrap_or_default(),
            None => {
                let entries = fs::read_dir(self.root()).into_iter().flatten().flatten();
                entries.map(|entry| entry.file_name().into()).collect()
            }
        };
        let named = paths.into_iter().filter(|path| has_credential_name(path));
        named.map(|path| self.root().join(path)).collect()
    }
}

/// `secrets`, and the values of those `NAME=VALUE` lines of `files` that would count as credentials in the environment.
pub fn with_env_files(mut secrets: Secrets, files: &[PathBuf]) -> Secrets {
    for text in files.iter().filter_map(|file| read(file)) {
        let lines = text
            .lines()
            .map(|line| line.trim_start_matches(['\u{feff}', '#', ' ', '\t']));
        let assignments =
            lines.filter_map(|line| line.strip_prefix("export ").unwrap_or(line).split_once('='));
        secrets = secrets
            .with_credentials_among(assignments.map(|(name, value)| (name.trim(), unquoted(value.trim()))));
    }
    secrets
}

/// None for a folder, such as a virtual environment, and for a pipe, from which a password manager serves values.
fn read(file: &Path) -> Option<String> {
    fs::metadata(file)
        .ok()
        .filter(|about| about.is_file() && about.len() <= MOST_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

fn unquoted(value: &str) -> &str {
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.split(quote).next());
    quoted.or(value.split(" #").next()).unwrap_or(value).trim()
}
