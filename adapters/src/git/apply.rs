//! Merging a run's change with the user's files.

use std::path::PathBuf;

use super::trees::OnConflict;
use super::{Snapshots, fields, path_from};
use crate::error::Result;

/// What the user's files would become. Nothing has been changed yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Merge {
    /// The tree of the current files.
    pub before: String,
    /// The merged tree, with markers for any conflicts.
    pub after: String,
    /// The files that both sides changed in different ways.
    pub conflicts: Vec<PathBuf>,
}

impl Snapshots {
    /// Merges the change from `base` to `theirs` into `ours`, following renames.
    pub(crate) fn merge(&self, trees: [&str; 3]) -> Result<Merge> {
        self.merge_labelled(trees, ["your files", "the run"])
    }

    /// `labels` name the two sides in conflict markers.
    pub(super) fn merge_labelled(&self, [base, ours, theirs]: [&str; 3], labels: [&str; 2]) -> Result<Merge> {
        if base == theirs || base == ours {
            let after = if base == theirs { ours } else { theirs };
            [ours, after]
                .into_iter()
                .try_for_each(|tree| self.check_tree(tree))?;
            return Ok(Merge {
                before: ours.to_owned(),
                after: after.to_owned(),
                conflicts: Vec::new(),
            });
        }
        // `merge-tree` takes commits, and labels each side of a conflict with the name that it was given.
        let commit = |tree: &str, label: &str, parent: &[&str]| {
            self.check_tree(tree)?;
            let names = [
                "GIT_AUTHOR_NAME",
                "GIT_AUTHOR_EMAIL",
                "GIT_COMMITTER_NAME",
                "GIT_COMMITTER_EMAIL",
            ];
            let git = self.git(&[&["commit-tree", "-m", label, tree], parent].concat());
            let commit = names
                .into_iter()
                .fold(git, |git, name| git.env(name, "gatefold"))
                .text()?;
            Ok(format!("{commit}^{{/{label}}}"))
        };
        let base = commit(base, "before the run", &[])?;
        let sides = [
            commit(ours, labels[0], &["-p", &base])?,
            commit(theirs, labels[1], &["-p", &base])?,
        ];
        let merge = self
            .git(&[
                "merge-tree",
                "--write-tree",
                "--name-only",
                "--no-messages",
                "-z",
                &sides[0],
                &sides[1],
            ])
            // Do not move the user's new files into a directory that the run renamed.
            .settings(["merge.directoryRenames=false"])
            .settings(
                self.settings()?
                    .overrides
                    .iter()
                    .filter(|setting| setting.starts_with("merge.")),
            )
            .output(1)?;
        let mut fields = fields(&merge.stdout);
        let after = String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned();
        // Git exits with 1 for an error too.
        self.check_tree(&after)?;
        let mut conflicts = Vec::from_iter(fields.map(path_from));
        if !merge.status.success() && conflicts.is_empty() {
            conflicts.push("(a folder)".into());
        }
        Ok(Merge {
            before: ours.to_owned(),
            after,
            conflicts,
        })
    }

    /// Finishes an interrupted merge from `before` to `after`. Files are merged by path, so that a half-done
    /// rename does not look like a conflict.
    pub(crate) fn merge_rest(&self, [before, now, after]: [&str; 3]) -> Result<Merge> {
        [before, after]
            .into_iter()
            .try_for_each(|tree| self.check_tree(tree))?;
        let (after, conflicts) = self.merge_by_path([before, now, after], OnConflict::WriteMarkers)?;
        Ok(Merge {
            before: now.to_owned(),
            after,
            conflicts,
        })
    }

    /// Whether every file that differs between `before` and `after` is as in `before` again.
    pub(crate) fn is_undone(&self, [before, now, after]: [&str; 3]) -> Result<bool> {
        [before, after]
            .into_iter()
            .try_for_each(|tree| self.check_tree(tree))?;
        let applied = self.changes(before, after, &[])?;
        let since = self.changes(before, now, &[])?;
        Ok(!applied.keys().any(|path| since.contains_key(path)))
    }
}
