//! The caches and reports that commands have left among a run's files. No commit gets them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Snapshots;
use crate::error::Result;

/// The outputs of the runs that this one follows, each as a blob's id, a space and a path.
pub(super) const EARLIER_OUTPUTS: &str = "earlier-outputs";

/// The files that commands have made, each with the blobs that they have left there.
pub(super) type Outputs = BTreeMap<PathBuf, BTreeSet<String>>;

impl Snapshots {
    /// `commands` has the trees before and after each one.
    pub(super) fn outputs(&self, commands: &[(String, String)]) -> Result<Outputs> {
        let mut outputs = self.earlier_outputs();
        for (before, after) in commands {
            [before, after]
                .into_iter()
                .try_for_each(|tree| self.check_tree(tree))?;
            for (path, change) in self.changes(before, after, &[])? {
                if change.old.is_none() || outputs.contains_key(&path) {
                    let blobs = outputs.entry(path).or_default();
                    blobs.extend(change.new.map(|entry| entry.id));
                }
            }
        }
        Ok(outputs)
    }

    /// Parts' worktrees have these files too, so they read the run's own note.
    pub(super) fn earlier_outputs(&self) -> Outputs {
        let note = std::fs::read_to_string(self.folder.join(EARLIER_OUTPUTS)).unwrap_or_default();
        let mut outputs = Outputs::new();
        for (blob, path) in note.split('\0').filter_map(|line| line.split_once(' ')) {
            outputs.entry(path.into()).or_default().insert(blob.to_owned());
        }
        outputs
    }

    /// For a follow-up that takes over the change of the run `earlier`, in which these `commands` have run.
    pub(crate) fn inherit_outputs(&self, earlier: &Self, commands: &[(String, String)]) -> Result<()> {
        // An imported run may lack its trees.
        let is_known = |(before, after): &&(String, String)| {
            earlier.check_tree(before).is_ok() && earlier.check_tree(after).is_ok()
        };
        let outputs = earlier.outputs(&Vec::from_iter(commands.iter().filter(is_known).cloned()))?;
        let lines = outputs
            .iter()
            .flat_map(|(path, blobs)| blobs.iter().map(move |blob| format!("{blob} {}", path.display())));
        self.set_paths(EARLIER_OUTPUTS, lines)
    }
}
