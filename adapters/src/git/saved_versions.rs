//! The versions that the user's files have had during a run. Any later call may still copy one, as from a backup.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Snapshots;
use super::private_files::name_of;
use crate::error::Result;
use crate::writes::{Authors, Fingerprint, Stamp};

pub(super) const SAVED: &str = "saved-versions";
const SEEN_FROM_WORKTREE: &str = "checkout-versions";
/// How many of one file's versions outlast their call. A server's log has many.
const MOST_OF_FILE: usize = 100;
/// A run in a worktree remembers this many of the checkout's files, and knows a larger one only by its size.
const MOST_FILES: usize = 20_000;
const MOST_HASHED_BYTES: u64 = 64 << 10;

pub(crate) type SavedVersion = (String, Fingerprint, Stamp);

impl Snapshots {
    /// Adds those of a call that has ended in the checkout, and returns all.
    pub(crate) fn note_saved_versions(&self, authors: &Authors) -> Result<Vec<SavedVersion>> {
        let left = std::cell::LazyCell::new(|| self.left_files());
        // The user has only touched a file of the run's.
        let is_runs_own = |(name, content, _): &SavedVersion| matches!(left.get(name), Some(Some((hash, _))) if Some(*hash) == content.hash);
        let saved = authors
            .saved_first()
            .map(|(path, content, stamp)| (name_of(path), content, stamp));
        self.update_note(SAVED, |all| {
            add(all, saved.filter(|version| !is_runs_own(version)))
        })
    }

    /// Adds the present versions of these files in `checkout`, and returns all.
    pub(super) fn note_present_versions(
        &self,
        checkout: &Path,
        files: &[PathBuf],
    ) -> Result<Vec<SavedVersion>> {
        self.of_run()
            .update_note(SEEN_FROM_WORKTREE, |all: &mut Vec<SavedVersion>| {
                let known = HashSet::<Stamp>::from_iter(all.iter().map(|(.., stamp)| *stamp));
                let new = files.iter().take(MOST_FILES).filter_map(|name| {
                    let file = checkout.join(name);
                    let about = file.symlink_metadata().ok().filter(|about| about.is_file())?;
                    let stamp = Some(Stamp::from(&about)).filter(|stamp| !known.contains(stamp))?;
                    let content = match about.len() {
                        ..=MOST_HASHED_BYTES => Fingerprint::of(&file)?,
                        bytes => Fingerprint { bytes, hash: None },
                    };
                    Some((name_of(name), content, stamp))
                });
                add(all, new)
            })
    }
}

/// Returns all, although only each file's latest stay in `kept`.
fn add(kept: &mut Vec<SavedVersion>, more: impl Iterator<Item = SavedVersion>) -> Vec<SavedVersion> {
    kept.extend(more);
    let (all, mut counts) = (kept.clone(), HashMap::<_, usize>::new());
    for (name, ..) in &all {
        *counts.entry(name).or_default() += 1;
    }
    kept.retain(|(name, ..)| {
        counts.get_mut(name).is_some_and(|remaining| {
            *remaining -= 1;
            *remaining < MOST_OF_FILE
        })
    });
    all
}
