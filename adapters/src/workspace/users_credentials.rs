//! Looks for passwords in the user's uncommitted and ignored files, which a call can read and print. The run masks what it has once found.

use std::path::PathBuf;

use gatefold::Workspace;
use gatefold::internal::Secrets;
use gatefold_core::{Baseline, RunId};

use super::RunWorkspace;
use crate::Checkout;
use crate::error::{At, Result};

impl Checkout {
    /// The credentials in all its files that no commit has, for a run that has no store yet.
    pub fn private_credentials(&self) -> Result<Secrets> {
        let store = tempfile::tempdir().at(&std::env::temp_dir())?;
        // Any run's name will do in a store of its own.
        let workspace = RunWorkspace::new(self.clone(), &RunId::of_registry(), store.path());
        workspace.note_all_credentials()?;
        Ok(workspace.seen_credentials().add_saved_to(Secrets::default()))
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
        let (Ok(without_run), Ok((ignored, _))) =
            (snapshots.without_run(baseline), self.ignored_groups(tree))
        else {
            return self.note_all_credentials();
        };
        let ignored = ignored.into_iter().flat_map(|(_, files)| files);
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
