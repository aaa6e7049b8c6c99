//! Looks for passwords in the user's uncommitted and ignored files, which a call can read and print. The run masks what it has once found.

use std::path::PathBuf;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use gatefold::Workspace;
use gatefold::internal::Secrets;
use gatefold_core::{Baseline, RunId, Time};

use super::RunWorkspace;
use crate::Checkout;
use crate::env_files::is_env_file;
use crate::error::{At, Result};
use crate::git::label_of;
use crate::layout::users_root;
use crate::spool::Spool;
use crate::walk::{changed_at, read_small};
use crate::writes::{Stamp, WriteLog, Writes};

/// During a call, the wait between two looks is at least this long, and this many times as long as a look.
pub(crate) const CREDENTIALS_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 50;

/// The credentials in all the files of a checkout that no commit has.
pub struct PrivateCredentials {
    root: PathBuf,
    pub secrets: Secrets,
}

impl PrivateCredentials {
    /// Where a credential in `text` comes from. The text has been read from `own_files`, so what only they have does not count.
    pub fn found_in(&self, text: &str, own_files: &[PathBuf]) -> Option<String> {
        let own_files = own_files.iter().filter_map(|file| file.canonicalize().ok());
        let others = own_files.fold(self.secrets.clone(), |secrets, file| {
            match file.strip_prefix(&self.root) {
                Ok(name) => secrets.without(&label_of(&name.to_string_lossy())),
                Err(_) => secrets,
            }
        });
        others.found_in(text).map(str::to_owned)
    }
}

impl Checkout {
    /// For a run that has no store yet.
    pub fn private_credentials(&self) -> Result<PrivateCredentials> {
        let store = tempfile::tempdir().at(&std::env::temp_dir())?;
        // Any run's name will do in a store of its own.
        let workspace = RunWorkspace::new(self.clone(), &RunId::of_registry(), store.path());
        workspace.note_all_credentials()?;
        Ok(PrivateCredentials {
            root: self.root().to_owned(),
            secrets: workspace.saved_secrets(),
        })
    }
}

impl RunWorkspace {
    /// Call before and after each call. `tree` has the present files, and `baseline` tells which of their changes are the user's.
    pub fn note_users_credentials(&self, baseline: &Baseline, tree: &str) -> Result<()> {
        if !self.is_shared() || !self.checkout.is_under_git() {
            return self.note_all_credentials();
        }
        let snapshots = self.snapshots()?;
        // A run from another machine may lack these trees.
        let (Ok(without_run), Ok((ignored, output))) =
            (snapshots.without_run(baseline), self.ignored_groups(tree))
        else {
            return self.note_all_credentials();
        };
        let ignored = ignored.into_iter().chain(output).flat_map(|(_, files)| files);
        self.note_credentials_in(self.in_root(ignored.chain(snapshots.uncommitted_in(&without_run.tree)?)))
    }

    /// Takes every uncommitted file in the checkout for the user's, as a hosted run must, since it cannot tell who wrote what.
    pub fn note_all_credentials(&self) -> Result<()> {
        let snapshots = self.snapshots()?;
        if self.is_shared() {
            self.note_credentials_in(self.in_root(snapshots.files_in_no_commit(&self.folders)?.1.into_iter()))
        } else {
            self.note_credentials_in(
                snapshots
                    .users_files_in_checkout(&self.folders)?
                    .on_disk
                    .into_iter(),
            )
        }
    }

    /// Call often during a call, since the user may save a password and remove it again before the call has ended.
    pub(crate) fn note_credentials_saved_since(
        &self,
        began: Time,
        spool: &Spool,
        may_write: bool,
    ) -> Result<()> {
        let start = Instant::now();
        let mut next_look = self
            .next_credentials_look
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if Some(start) < *next_look {
            return Ok(());
        }
        let root = users_root(self.checkout.root());
        let noted = self.snapshots().and_then(|snapshots| {
            let (_, mut names) = snapshots.files_in_no_commit(&self.folders)?;
            names.retain(|name| changed_at(&root.join(name)) >= Some(began));
            if self.is_shared() && !names.is_empty() {
                let writes = WriteLog::of(spool).read(root);
                names.retain(|name| {
                    writes
                        .as_ref()
                        .map_or(!may_write, |writes| writes.is_from_outside(name))
                });
            }
            self.note_credentials_in(names.into_iter().map(|name| (name.clone(), root.join(name))))
        });
        *next_look = Some(Instant::now() + CREDENTIALS_PAUSE.max(start.elapsed() * PAUSE_FACTOR));
        noted
    }

    /// A password that a call has put in a `.env` file in the checkout is no secret of the user's, so a test may have it too.
    pub(super) fn note_env_files_of_call(&self, spool: &Spool, writes: &Writes) -> Result<()> {
        let is_touched = |file: &PathBuf| {
            writes
                .histories
                .get(file)
                .is_none_or(|history| history.is_touched)
        };
        let mut saved = writes
            .authors
            .saved_first()
            .map(|(file, ..)| file)
            .chain(writes.saved.iter().map(|(file, _)| file));
        let Some(began) = spool
            .ordered_at()
            .filter(|_| !saved.any(|file| is_env_file(file)))
        else {
            return Ok(());
        };
        let (seen, root) = (self.seen_credentials(), self.checkout.root());
        for (file, left) in writes
            .left
            .iter()
            .filter(|(file, _)| is_env_file(file) && !is_touched(file))
        {
            let place = root.join(file);
            let text = read_small(&place).filter(|_| left.map(|(_, stamp)| stamp) == Stamp::of(&place));
            text.map_or(Ok(()), |text| seen.note_as_runs_own(&text, began))
                .at(&seen.folder)?;
        }
        Ok(())
    }

    /// The credentials that the run has found so far. It looks at no file of the project.
    pub(crate) fn saved_secrets(&self) -> Secrets {
        self.seen_credentials().add_saved_to(Secrets::default())
    }

    fn in_root(&self, names: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        names.map(|name| (name.clone(), self.checkout.root().join(name)))
    }

    fn note_credentials_in(&self, files: impl Iterator<Item = (PathBuf, PathBuf)>) -> Result<()> {
        self.snapshots()?.find_credentials_to_mask(files, |found| {
            let seen = self.seen_credentials();
            seen.save_from_settings(found).at(&seen.folder)
        })
    }
}
