//! The versions of files that the user has saved during the run's calls. Any later call may still copy one, as from a backup.

use std::collections::HashMap;

use super::Snapshots;
use super::private_files::name_of;
use crate::error::Result;
use crate::writes::{Authors, Fingerprint, Stamp};

pub(super) const SAVED: &str = "saved-versions";
/// How many of one file's versions outlast their call. A server's log has many.
const MOST_OF_FILE: usize = 100;

pub(crate) type SavedVersion = (String, Fingerprint, Stamp);

impl Snapshots {
    /// Adds those of a call that has ended, and returns all.
    pub(crate) fn note_saved_versions(&self, authors: &Authors) -> Result<Vec<SavedVersion>> {
        let mut all: Vec<SavedVersion> =
            serde_json::from_str(&self.note(SAVED).unwrap_or_default()).unwrap_or_default();
        let earlier = all.len();
        let left = std::cell::LazyCell::new(|| self.left_files());
        // The user has only touched a file of the run's.
        let is_runs_own = |(name, content, _): &SavedVersion| matches!(left.get(name), Some(Some((hash, _))) if Some(*hash) == content.hash);
        let saved = authors
            .saved_first()
            .map(|(path, content, stamp)| (name_of(path), content, stamp));
        all.extend(saved.filter(|version| !is_runs_own(version)));
        if all.len() > earlier {
            let mut counts = HashMap::<_, usize>::new();
            let mut latest = Vec::from_iter(all.iter().rev().filter(|(name, ..)| {
                let count = counts.entry(name.as_str()).or_default();
                *count += 1;
                *count <= MOST_OF_FILE
            }));
            latest.reverse();
            self.set_note(SAVED, &serde_json::json!(latest).to_string())?;
        }
        Ok(all)
    }
}
