//! A password or a token from one of the user's uncommitted or ignored settings files, in what a call has written. An agent may well make
//! `config.example.yml` out of `config.local.yml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gatefold::internal::{Secrets, is_certain_name};

use super::credentials_in_settings::credentials_in_settings;
use super::entry::{Difference, Entry};
use super::private_files::name_of;
use super::untracked::is_source;
use super::{Git, Snapshots, UsersFiles};
use crate::error::Result;
use crate::folder_cache::FolderCache;
use crate::walk::{has_extension, is_build_output, is_hidden, read_text};

const SETTINGS_EXTENSIONS: &str =
    "bash cfg cnf conf config env http ini json local properties sh tfvars toml txt xml yaml yml";
/// Settings are read before code, and the shallowest first. An ignored folder may have any number of data files with those extensions.
const MOST_FILES: usize = 500;
const MOST_BYTES: u64 = 64 << 10;
/// GitHub takes no larger file.
const MOST_WRITTEN_BYTES: u64 = 100 << 20;
/// Each costs a search of every written file.
const MOST_CREDENTIALS: usize = 500;

#[derive(Default)]
pub(super) struct CredentialChanges {
    /// The files that have gained one, each with the user's file.
    pub(super) gained: Vec<(String, String)>,
    /// The files that have lost one, and have none left.
    pub(super) cleared: Vec<String>,
}

struct Credential {
    /// The user's file that has it.
    file: PathBuf,
    value: String,
    spellings: Secrets,
    /// Otherwise it only looks generated, as some names in code do.
    is_named: bool,
}

impl Snapshots {
    /// Searches the `written` files, which have these `changes`. What the `public` trees have is no secret.
    pub(super) fn files_with_credentials(
        &self,
        written: &BTreeMap<&PathBuf, &Entry>,
        changes: &BTreeMap<PathBuf, Difference>,
        users: &UsersFiles,
        public: impl Fn() -> Result<Vec<String>>,
    ) -> Result<CredentialChanges> {
        let uncommitted = users
            .uncommitted
            .keys()
            .map(|name| (name.clone(), users.checkout.join(name)));
        let credentials = credentials_of(users.on_disk.iter().cloned().chain(uncommitted));
        let mut found = CredentialChanges::default();
        if credentials.is_empty() {
            return Ok(found);
        }
        let (copies, mut trees, mut secret) = (self.copies(), None, BTreeMap::new());
        let mut is_secret = |value: &str| -> Result<bool> {
            if trees.is_none() {
                trees = Some(public()?);
            }
            let trees = trees.as_deref().unwrap_or_default();
            Ok(*secret
                .entry(value.to_owned())
                .or_insert_with(|| !self.has_text(trees, value)))
        };
        for path in written.keys() {
            let Some(text) = read_text(&self.root.join(path), MOST_WRITTEN_BYTES) else {
                continue;
            };
            let (present, absent): (Vec<_>, Vec<_>) =
                credentials.iter().partition(|credential| credential.is_in(&text));
            let is_copy = copies.contains_key(&name_of(path));
            if present.is_empty() && !is_copy {
                continue;
            }
            let old = self.content(changes[*path].old.as_ref())?;
            let old = String::from_utf8_lossy(&old);
            let mut is_clear = false;
            for lost in absent
                .into_iter()
                .filter(|credential| is_copy && credential.is_in(&old))
            {
                is_clear |= is_secret(&lost.value)?;
            }
            for credential in present {
                if is_secret(&credential.value)? {
                    is_clear = false;
                    if !credential.is_in(&old) {
                        found.gained.push((name_of(path), name_of(&credential.file)));
                        break;
                    }
                }
            }
            found.cleared.extend(is_clear.then(|| name_of(path)));
        }
        Ok(found)
    }

    /// The files that have been added between the trees `own` count as the run's.
    pub(crate) fn mask_users_credentials(
        &self,
        text: &str,
        own: Option<[&str; 2]>,
        cache: &FolderCache,
    ) -> Result<String> {
        let (root, committed, mut names) = self.files_in_no_commit(cache)?;
        // A run from another machine may lack its first tree.
        if let Some(Ok(changes)) = own
            .filter(|_| root == self.root)
            .map(|[from, to]| self.changes(from, to, &[]))
        {
            names.retain(|name| changes.get(name).is_none_or(|change| change.old.is_some()));
        }
        let credentials = credentials_of(names.into_iter().map(|name| (name.clone(), root.join(name))));
        let (committed, mut secrets) = ([committed], Secrets::default());
        for Credential { file, value, .. } in credentials
            .iter()
            .filter(|credential| credential.is_named && credential.is_in(text))
        {
            if !self.has_text(&committed, value) {
                // The name may end up in Markdown, or in a command's argument.
                let name = name_of(file).replace(|c: char| !c.is_alphanumeric() && !"./_-".contains(c), "_");
                secrets = secrets.with_value(&format!("in {name}"), value);
            }
        }
        Ok(secrets.mask(text).into_owned())
    }

    fn has_text(&self, trees: &[String], text: &str) -> bool {
        let search = self.git(&["grep", "--quiet", "--fixed-strings", "-f", "-"]);
        let search = trees.iter().fold(search, Git::argument);
        search
            .input(text.as_bytes())
            .is_ok_and(|search| search.run().is_ok())
    }
}

impl Credential {
    fn is_in(&self, text: &str) -> bool {
        self.spellings.found_in(text).is_some()
    }
}

/// Each of the `files` is a name, and the place of a version of it.
fn credentials_of(files: impl Iterator<Item = (PathBuf, PathBuf)>) -> Vec<Credential> {
    let mut files = Vec::from_iter(files.filter(|(name, _)| {
        (is_named_like_settings(name) || is_source(name) || name.extension().is_none())
            && !name.ancestors().any(is_build_output)
    }));
    files.sort_by_cached_key(|(name, _)| (!is_named_like_settings(name), name.iter().count(), name.clone()));
    let texts = files
        .iter()
        .filter_map(|(name, file)| Some((name, read_text(file, MOST_BYTES)?)));
    let mut by_certainty = [Vec::new(), Vec::new()];
    for (name, text) in texts.take(MOST_FILES) {
        // A file such as `db_password.txt` has only the value.
        let text = match name.file_stem().and_then(|stem| stem.to_str()) {
            Some(stem) if is_certain_name(stem) => format!("{stem} {}", text.trim_start_matches('\u{feff}')),
            _ => text,
        };
        let is_code = is_source(name) && !is_named_like_settings(name);
        for (all, values) in by_certainty
            .iter_mut()
            .zip(credentials_in_settings(&text, is_code))
        {
            all.extend(values.into_iter().map(|value| (name, value.to_owned())));
        }
    }
    let named = by_certainty[0].len();
    let found = by_certainty
        .into_iter()
        .flatten()
        .take(MOST_CREDENTIALS)
        .enumerate();
    Vec::from_iter(found.map(|(number, (name, value))| Credential {
        is_named: number < named,
        file: name.clone(),
        spellings: Secrets::default().with_value("", &value),
        value,
    }))
}

/// That includes `.npmrc` and `.pgpass`.
fn is_named_like_settings(file: &Path) -> bool {
    has_extension(file, SETTINGS_EXTENSIONS)
        || (file.extension().is_none() && file.file_name().is_some_and(|name| is_hidden(name.as_ref())))
}
