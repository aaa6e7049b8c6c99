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
        let named = paths
            .into_iter()
            .filter(|path| has_credential_name(path) && path.to_str().is_some());
        named.map(|path| self.root().join(path)).collect()
    }
}

/// `secrets`, and the values of those `NAME=VALUE` lines of `files` that would count as credentials in the environment.
pub fn with_env_files(mut secrets: Secrets, files: &[PathBuf]) -> Secrets {
    for text in files.iter().filter_map(|file| read(file)) {
        let variables = assignments(&text);
        secrets =
            secrets.with_credentials_among(variables.iter().map(|(name, value)| (*name, value.as_str())));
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

/// Includes those that are commented out, since an old key may still work.
fn assignments(text: &str) -> Vec<(&str, String)> {
    let mut rest = text;
    let mut found = Vec::new();
    for line in text.split_inclusive('\n') {
        let from_line = rest;
        rest = &rest[line.len()..];
        let Some((name, value)) = line.split_once('=') else {
            continue;
        };
        let name = name
            .rsplit(['\u{feff}', '#'])
            .next()
            .and_then(|words| words.split_whitespace().last());
        // A quoted value may go on over several lines.
        let from_value = from_line[line.len() - value.len()..].trim_start_matches([' ', '\t']);
        let quoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| from_value.strip_prefix(quote)?.split_once(quote));
        let value = quoted.map_or(value.split(" #").next().unwrap_or(value), |(inside, _)| inside);
        found.extend(name.map(|name| (name, value.trim().replace("\\n", "\n"))));
    }
    found
}
