//! The credentials that a run has seen in files. It keeps them, since a call may print one after its file is gone.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gatefold::internal::Secrets;
use gatefold_core::{Hash, Time};
use serde::{Deserialize, Serialize};

use crate::env_files::{credential_files, credentials_in, printed_credentials, with_credentials};
use crate::folder_cache::FolderCache;
use crate::git::committed_text;
use crate::git::logins::{logins_in, own_variable, read_settings, settings_in_variables};
use crate::layout::is_runs_worktree;
use crate::walk::{changed_at, copy_file, paths_in, read_small};

/// Beside the run's snapshots.
pub(crate) const FOLDER: &str = "credentials";
const EXAMPLE_FILES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

/// They come from `.env` files, from the user's other private files, and from git's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SeenCredentials {
    /// A private folder, with a file for each version of each `.env` file.
    pub(crate) folder: PathBuf,
    /// The user's checkout, and the run's worktree if it has one.
    pub(crate) roots: BTreeSet<PathBuf>,
    /// Git's settings files, which may have a login.
    #[serde(default)]
    pub(crate) git_settings: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub(crate) cache: FolderCache,
}

/// The credentials of one version of a file.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    credentials: Vec<(String, String)>,
    /// Those from other files than `.env` files. Being less certain, they are masked, but a commit that has one only asks.
    #[serde(default)]
    in_settings: Vec<InSettings>,
    /// Those that are no secret, since a committed file has them.
    #[serde(default)]
    committed: Vec<(String, String)>,
    /// A call has written them, or the file got them during a call in a worktree. They are probably made up, and may well be in an example file too.
    is_runs_own: bool,
}

/// A credential from one of the user's private settings files or source files.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InSettings {
    pub(crate) label: String,
    /// What its line has before it.
    pub(crate) before: String,
    pub(crate) value: String,
}

impl SeenCredentials {
    /// `secrets`, and all that has been seen. It looks at the files first.
    pub(crate) fn add_to(&self, secrets: Secrets) -> Secrets {
        with_seen(secrets, self.look(false))
    }

    /// Looks at the files, for a call that is about to begin. Its supervisor then needs only [`add_saved_to`](Self::add_saved_to).
    pub(crate) fn save_present(&self) -> std::io::Result<()> {
        match self
            .save_new(false)
            .iter()
            .any(|seen| !seen.credentials.is_empty())
        {
            true => Err(std::io::Error::other("the credentials to mask cannot be saved")),
            false => Ok(()),
        }
    }

    pub(crate) fn add_saved_to(&self, secrets: Secrets) -> Secrets {
        with_seen(secrets, self.saved())
    }

    /// `output` is a command's, which may have printed a file and removed it.
    pub(crate) fn add_after_call(&self, secrets: Secrets, output: &str) -> Secrets {
        let seen = Vec::from_iter(self.look(true));
        let is_new = |printed: &(String, String)| !seen.iter().any(|seen| seen.committed.contains(printed));
        let printed = Vec::from_iter(printed_credentials(output).filter(is_new));
        with_seen(with_credentials(secrets, printed), seen.into_iter())
    }

    /// As [`add_to`](Self::add_to), without those that the run itself has written.
    pub(crate) fn add_users_to(&self, secrets: Secrets) -> Secrets {
        let of_user = self.look(false).filter(|seen| !seen.is_runs_own);
        with_credentials(secrets, of_user.flat_map(|seen| seen.credentials).collect())
    }

    /// Only a call that began at `since` has written this version of a `.env` file. One that was seen earlier stays the user's.
    pub(crate) fn note_as_runs_own(&self, text: &str, since: Time) -> std::io::Result<()> {
        self.save_present()?;
        let file = self.file_for(text);
        let seen = fs::read(&file).ok().filter(|_| changed_at(&file) > Some(since));
        match seen.and_then(|seen| serde_json::from_slice(&seen).ok()) {
            Some(seen) => self.save(
                text,
                &Seen {
                    is_runs_own: true,
                    ..seen
                },
            ),
            None => Ok(()),
        }
    }

    pub(crate) fn save_from_settings(&self, in_settings: Vec<InSettings>) -> std::io::Result<()> {
        let key = serde_json::to_string(&in_settings)?;
        self.save(
            &key,
            &Seen {
                in_settings,
                ..Seen::default()
            },
        )
    }

    fn look(&self, is_after_call: bool) -> impl Iterator<Item = Seen> {
        let unsaved = self.save_new(is_after_call);
        self.saved().chain(unsaved)
    }

    /// Saves what is new in the files, and returns what it could not.
    fn save_new(&self, is_after_call: bool) -> Vec<Seen> {
        let mut unsaved = Vec::new();
        for root in &self.roots {
            let is_runs_own = is_after_call && is_runs_worktree(root);
            let files = credential_files(root, &self.cache)
                .into_iter()
                .filter_map(|path| Some((read_small(&root.join(&path))?, path)));
            for (text, path) in files.filter(|(text, _)| !self.file_for(text).exists()) {
                let (mut credentials, mut committed) = (credentials_in(&text), Vec::new());
                // What is committed is no secret from the repository's readers, as in a copy of `.env.example`.
                let examples = EXAMPLE_FILES.map(|name| path.with_file_name(name));
                for other in [&path].into_iter().chain(&examples) {
                    if !credentials.is_empty() && root.join(other).exists() {
                        let public = credentials_in(&committed_text(root, other).unwrap_or_default());
                        committed.extend(
                            credentials.extract_if(.., |credential| public.binary_search(credential).is_ok()),
                        );
                    }
                }
                let seen = Seen {
                    credentials,
                    committed,
                    is_runs_own,
                    in_settings: Vec::new(),
                };
                unsaved.extend(self.save(&text, &seen).is_err().then_some(seen));
            }
        }
        let in_files = self.git_settings.iter().map(|file| read_settings(file));
        for text in in_files.chain([settings_in_variables(&own_variable)]) {
            let logins = logins_in(&text);
            let key = logins.join("\n");
            if !logins.is_empty() && !self.file_for(&key).exists() {
                let seen = Seen {
                    credentials: Vec::from_iter(
                        logins.iter().map(|login| ("GIT_TOKEN".into(), (*login).into())),
                    ),
                    ..Seen::default()
                };
                unsaved.extend(self.save(&key, &seen).is_err().then_some(seen));
            }
        }
        unsaved
    }

    fn saved(&self) -> impl Iterator<Item = Seen> + use<> {
        saved_in(&self.folder)
    }

    /// Takes over what another run has seen.
    pub(crate) fn inherit(&self, other: &Self) -> std::io::Result<()> {
        let files = fs::read_dir(&other.folder).into_iter().flatten().flatten();
        files
            .into_iter()
            .try_for_each(|file| copy_file(&file.path(), &self.folder.join(file.file_name())))
    }

    fn file_for(&self, text: &str) -> PathBuf {
        self.folder.join(format!("{:.24}", Hash::of(text.as_bytes())))
    }

    fn save(&self, text: &str, seen: &Seen) -> std::io::Result<()> {
        _ = fs::create_dir(&self.folder);
        let draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        fs::write(&draft, serde_json::to_vec(seen)?)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(self.file_for(text)).map(drop)?)
    }
}

fn saved_in(folder: &Path) -> impl Iterator<Item = Seen> + use<> {
    paths_in(folder).filter_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok())
}

/// What the run with this folder of snapshots has found in the user's settings files.
pub(crate) fn seen_in_settings(snapshots: &Path) -> impl Iterator<Item = InSettings> + use<> {
    saved_in(&snapshots.join(FOLDER)).flat_map(|seen| seen.in_settings)
}

/// A value that a `.env` file has too keeps its variable's name.
fn with_seen(secrets: Secrets, seen: impl Iterator<Item = Seen>) -> Secrets {
    let (variables, others): (Vec<_>, Vec<_>) = seen.map(|seen| (seen.credentials, seen.in_settings)).unzip();
    let secrets = with_credentials(secrets, variables.concat());
    let mut others = others.concat();
    others.retain(|other| secrets.mask(&other.value) == other.value);
    secrets
        .with_settings(
            others
                .iter()
                .map(|other| [&other.label, &other.before, &other.value].map(String::as_str)),
        )
        .with_any_token()
}
