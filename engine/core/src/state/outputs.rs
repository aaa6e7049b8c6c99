//! Telling a command's own caches and reports from somebody else's edit.
//!
//! Nothing says who wrote a file. An untracked file that changes in two runs of a command, one straight after the
//! other, is taken for the command's own.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Address, State, Tree, UntrackedChanges};

/// Paths, folders that end in `/`, and patterns such as `logs/*.log` for files that get a new name each time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outputs(BTreeSet<String>);

impl Outputs {
    pub(crate) fn add(&mut self, changes: UntrackedChanges) {
        self.0.extend(changes.added.iter().map(|path| pattern_of(path)));
        self.0.extend(changes.added.into_iter().chain(changes.modified));
    }

    /// Whether every change is among one of `known`.
    pub(crate) fn cover(known: [&Self; 2], changes: &UntrackedChanges) -> bool {
        let has = |entry: &str| known.iter().any(|outputs| outputs.0.contains(entry));
        let covers = |path: &String| has(path) || path.match_indices('/').any(|(end, _)| has(&path[..=end]));
        changes.modified.iter().all(covers)
            && changes.added.iter().all(|path| covers(path) || has(&pattern_of(path)))
    }
}

/// The same folder and extension, and any name.
fn pattern_of(path: &str) -> String {
    let (bare, slash) = path.strip_suffix('/').map_or((path, ""), |folder| (folder, "/"));
    let (folder, name) = bare.split_at(bare.rfind('/').map_or(0, |end| end + 1));
    let extension = name.rfind('.').map_or("", |dot| &name[dot..]);
    format!("{folder}*{}{slash}", extension.trim_end_matches(|c: char| c.is_ascii_digit()))
}

impl State {
    /// The git trees before and after, if the files keep changing while the command of the visit `at` runs.
    pub fn changed_during_command(&self, at: &Address) -> Option<(&str, &str)> {
        let visit = self.visits.get(at).filter(|visit| visit.repeats > 0 && visit.outcome.is_none())?;
        let Tree::Git(before) = visit.first_tree.as_ref()? else { return None };
        Some((before, self.latest_tree.as_deref()?))
    }
}
