//! The credentials in a project's `.env` files, which calls can read and print.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gatefold::internal::Secrets;

use crate::Checkout;
use crate::folder_cache::FolderCache;
use crate::git::{committed_text, has_credential_name};
use crate::walk::read_small;

const MOST_PRINTED: usize = 1000;
/// How many of a project's files are looked at, the shallowest first.
const MOST_SEARCHED: usize = 200_000;

impl Checkout {
    /// The credential files that are not committed.
    pub fn env_files(&self) -> Vec<PathBuf> {
        let own = credential_files(self.root(), &FolderCache::default())
            .into_iter()
            .filter(|path| committed_text(self.root(), path).is_none());
        own.map(|path| self.root().join(path)).collect()
    }
}

pub(crate) fn is_env_file(path: &Path) -> bool {
    path.to_str()
        .is_some_and(|name| has_credential_name(path) || name.ends_with(".envrc") || name.contains(".envs/"))
}

pub(crate) fn credential_files(root: &Path, cache: &FolderCache) -> Vec<PathBuf> {
    let (mut found, mut searched) = (Vec::new(), 0);
    for folder in cache.walk(root, |path, folder| {
        !path.ends_with(".git") && !folder.has_packages
    }) {
        found.extend(folder.env_files.iter().cloned());
        searched += folder.files.len();
        if searched > MOST_SEARCHED {
            break;
        }
    }
    found
}

/// `secrets`, and the values of those `NAME=VALUE` lines of `files` that would count as credentials in the environment.
pub fn with_env_files(secrets: Secrets, files: &[PathBuf]) -> Secrets {
    let found = files
        .iter()
        .filter_map(|file| read_small(file))
        .flat_map(|text| credentials_in(&text));
    with_credentials(secrets, found.collect())
}

/// The credentials in those lines of a command's output that are like a `.env` file's.
pub(crate) fn printed_credentials(output: &str) -> impl Iterator<Item = (String, String)> {
    let is_assignment = |line: &&str| {
        let name = line
            .strip_prefix("export ")
            .unwrap_or(line)
            .split_once('=')
            .map(|(name, _)| name);
        name.is_some_and(|name| {
            name.bytes()
                .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        })
    };
    let lines = output
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}'))
        .filter(is_assignment)
        .filter(|line| !line.contains("[secret "));
    lines.flat_map(credentials_in).take(MOST_PRINTED)
}

pub(crate) fn with_credentials(secrets: Secrets, found: Vec<(String, String)>) -> Secrets {
    secrets.with_credentials_among(found.iter().map(|(name, value)| (name.as_str(), value.as_str())))
}

/// They are sorted.
pub(crate) fn credentials_in(text: &str) -> Vec<(String, String)> {
    let is_computed = |value: &str| ["$(", "${", "`"].iter().any(|start| value.starts_with(start));
    let found = assignments(text)
        .into_iter()
        .filter(|(name, value)| !is_computed(value) && Secrets::is_credential(name, value));
    BTreeSet::from_iter(found).into_iter().collect()
}

/// Includes those that are commented out, since an old key may still work.
fn assignments(text: &str) -> Vec<(String, String)> {
    let mut rest = text;
    let mut found = Vec::new();
    for line in text.split_inclusive('\n') {
        let from_line = rest;
        rest = &rest[line.len()..];
        // Some loaders also take `NAME: VALUE`.
        let Some((name, value)) = line.split_once('=').or_else(|| line.split_once(": ")) else {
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
        // Node.js ends a plain value at any `#`, and takes backticks for quotes.
        let for_node = match value
            .trim()
            .strip_prefix('`')
            .and_then(|rest| rest.strip_suffix('`'))
        {
            Some(inside) => Some(inside).filter(|inside| !inside.contains(' ')),
            None => value
                .split_once('#')
                .map(|(start, _)| start)
                .filter(|_| quoted.is_none()),
        };
        for value in [value].into_iter().chain(for_node) {
            found.extend(name.map(|name| (name.to_owned(), value.trim().replace("\\n", "\n"))));
        }
        found.extend(shell_assignments(line));
    }
    found
}

/// As a shell reads the line, as in `export A=1 KEY=${KEY:-default}; …`.
fn shell_assignments(line: &str) -> Vec<(String, String)> {
    let words = shlex::split(line).unwrap_or_default();
    let pairs = words
        .iter()
        .filter_map(|word| word.trim_end_matches(';').split_once('='));
    let literal = pairs.map(|(name, value)| {
        let default = value
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}')?.split_once(['-', '=']));
        (
            name.to_owned(),
            default.map_or(value, |(_, default)| default).to_owned(),
        )
    });
    literal.collect()
}
