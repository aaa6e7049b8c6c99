//! The passwords and tokens in those of the user's settings files and source files that no commit has.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use gatefold::internal::{Secrets, is_certain_name, tokens_in};

use super::credentials_in_settings::credentials_in_settings;
use super::private_files::name_of;
use super::untracked::is_source;
use super::{Git, Snapshots};
use crate::error::Result;
use crate::layout::users_root;
use crate::seen_credentials::{InSettings, seen_in_settings};
use crate::walk::{has_extension, is_build_output, is_hidden, read_text};
use crate::writes::Stamp;

/// The versions of files whose credentials are saved for masking.
const SEARCHED: &str = "searched-for-credentials";
const LABEL: &str = "in ";
const SETTINGS_EXTENSIONS: &str = "bak bash bat cfg cmd cnf conf config env hcl http ini ipynb json json5 jsonc local old orig plist \
    properties ps1 sh tf tfstate tfvars toml txt vars xcconfig xml yaml yml";
/// A file with one of these in its path is read before the others.
const TELLING_WORDS: [&str; 5] = ["conf", "cred", "local", "secret", "setting"];
/// Settings are read before code, and the shallowest first. An ignored folder may have any number of data files with those extensions.
const MOST_FILES: usize = 500;
const MOST_BYTES: u64 = 64 << 10;
/// Each costs a search of every written file, and of all output.
const MOST_CREDENTIALS: usize = 500;

pub(super) struct Credential {
    /// The user's file that has it, or else what it looks like.
    pub(super) origin: String,
    pub(super) value: String,
    /// What its line has before it.
    before: String,
    spellings: Secrets,
    /// Otherwise it only looks generated, as some names in code do.
    is_named: bool,
}

pub(super) struct SearchedFile {
    name: PathBuf,
    place: PathBuf,
    stamp: Stamp,
}

impl Snapshots {
    /// Gives `save` the credentials that must be masked. It reads no version of a file twice.
    /// Each of the `files` is a name, and the place of a version of it.
    pub(crate) fn find_credentials_to_mask(
        &self,
        files: impl Iterator<Item = (PathBuf, PathBuf)>,
        save: impl FnOnce(Vec<InSettings>) -> Result<()>,
    ) -> Result<()> {
        let mut files = files_to_search(files);
        let present = Vec::from_iter(files.iter().map(|file| file.stamp));
        let searched: HashSet<Stamp> = self.json_note(SEARCHED).unwrap_or_default();
        files.retain(|file| !searched.contains(&file.stamp));
        if files.is_empty() {
            return Ok(());
        }
        let mut found = credentials_of(&files);
        found.retain(|credential| credential.is_named);
        if !found.is_empty() {
            let committed = [self.head_of(users_root(&self.root))?.paths.tree.clone()];
            found.retain(|credential| !self.has_text(&committed, &credential.value));
            save(Vec::from_iter(found.into_iter().map(|credential| InSettings {
                label: label_of(&credential.origin),
                before: credential.before,
                value: credential.value,
            })))?;
        }
        self.set_json_note(SEARCHED, &present)
    }

    /// The credentials of the `files`, and those that the user's files had earlier in the run, when a call could read them.
    pub(super) fn credentials_ever_in(&self, files: &[SearchedFile]) -> Vec<Credential> {
        let mut all = credentials_of(files);
        let mut values = HashSet::<String>::from_iter(all.iter().map(|known| known.value.clone()));
        let earlier = seen_in_settings(&self.folder).filter(|seen| values.insert(seen.value.clone()));
        all.extend(earlier.take(MOST_CREDENTIALS).map(|seen| Credential {
            origin: seen.label.strip_prefix(LABEL).unwrap_or(&seen.label).to_owned(),
            spellings: Secrets::default().with_value("", &seen.value),
            value: seen.value,
            before: seen.before,
            is_named: true,
        }));
        all
    }

    pub(super) fn has_text(&self, trees: &[String], text: &str) -> bool {
        let search = self.git(&["grep", "--quiet", "--fixed-strings", "-f", "-"]);
        let search = trees.iter().fold(search, Git::argument);
        search
            .input(text.as_bytes())
            .is_ok_and(|search| search.run().is_ok())
    }
}

impl Credential {
    /// The tokens in a text, which a call may have read anywhere.
    pub(super) fn tokens_in(text: &str) -> impl Iterator<Item = Self> {
        BTreeSet::from_iter(tokens_in(text).into_iter().map(|place| &text[place]))
            .into_iter()
            .take(MOST_CREDENTIALS)
            .map(|token| Self {
                origin: "a real token".into(),
                value: token.to_owned(),
                before: String::new(),
                spellings: Secrets::default().with_value("", token),
                is_named: true,
            })
    }
    pub(super) fn is_in(&self, text: &str) -> bool {
        self.spellings.found_in(text).is_some()
    }
}

/// What the credentials of this file are masked with. It may end up in Markdown, or in a command's argument.
pub(crate) fn label_of(file: &str) -> String {
    let is_special = |c: char| !c.is_alphanumeric() && !"./_-".contains(c);
    format!("{LABEL}{}", file.replace(is_special, "_"))
}

/// Each of the `files` is a name, and the place of a version of it.
pub(super) fn files_to_search(files: impl Iterator<Item = (PathBuf, PathBuf)>) -> Vec<SearchedFile> {
    let is_telling = |name: &Path| {
        let lower = name.to_string_lossy().to_lowercase();
        TELLING_WORDS.iter().any(|word| lower.contains(word))
    };
    let is_built = |name: &Path| {
        name.ancestors().any(is_build_output) && !name.file_name().is_some_and(|own| is_telling(own.as_ref()))
    };
    let mut files = Vec::from_iter(files.filter(|(name, _)| {
        is_named_like_settings(name) || ((is_source(name) || name.extension().is_none()) && !is_built(name))
    }));
    files.sort_by_cached_key(|(name, _)| {
        (
            name.ancestors().any(is_build_output),
            !is_named_like_settings(name),
            !is_telling(name),
            name.iter().count(),
            name.to_string_lossy().to_lowercase(),
        )
    });
    let small = files.into_iter().filter_map(|(name, place)| {
        let about = fs::metadata(&place)
            .ok()
            .filter(|about| about.is_file() && about.len() <= MOST_BYTES)?;
        let stamp = Stamp::from(&about);
        Some(SearchedFile { name, place, stamp })
    });
    small.take(MOST_FILES).collect()
}

fn credentials_of(files: &[SearchedFile]) -> Vec<Credential> {
    let mut by_certainty = [Vec::new(), Vec::new()];
    for SearchedFile { name, place, .. } in files {
        let text = with_names(name, read_text(place, MOST_BYTES).unwrap_or_default());
        let is_code = is_source(name) && !is_named_like_settings(name);
        for (all, values) in by_certainty
            .iter_mut()
            .zip(credentials_in_settings(&text, is_code))
        {
            let room = MOST_CREDENTIALS.saturating_sub(all.len());
            all.extend(values.into_iter().take(room).map(|value| {
                let before = text
                    .lines()
                    .find_map(|line| line.trim_start().split_once(value))
                    .unwrap_or_default()
                    .0;
                (name, before.to_owned(), value.to_owned())
            }));
        }
    }
    let named = by_certainty[0].len();
    let found = by_certainty
        .into_iter()
        .flatten()
        .take(MOST_CREDENTIALS)
        .enumerate();
    Vec::from_iter(found.map(|(number, (name, before, value))| Credential {
        before,
        is_named: number < named,
        origin: name_of(name),
        spellings: Secrets::default().with_value("", &value),
        value,
    }))
}

/// Rewrites the few formats that have no plain name before a value.
fn with_names(file: &Path, text: String) -> String {
    match file.file_stem().and_then(|stem| stem.to_str()) {
        // The password is the fifth field.
        Some(".pgpass" | "pgpass") => {
            let passwords = text.lines().filter_map(|line| line.splitn(5, ':').nth(4));
            passwords.map(|value| format!("password {value}\n")).collect()
        }
        // Each line of a notebook's code is a JSON string.
        _ if has_extension(file, "ipynb") => text.replace("\\\"", "'"),
        // A file such as `db_password.txt` has only the value.
        Some(stem) if is_certain_name(stem) => format!("{stem} {}", text.trim_start_matches('\u{feff}')),
        _ => text,
    }
}

/// That includes `.npmrc` and `.pgpass`.
fn is_named_like_settings(file: &Path) -> bool {
    has_extension(file, SETTINGS_EXTENSIONS)
        || (file.extension().is_none() && file.file_name().is_some_and(|name| is_hidden(name.as_ref())))
}
