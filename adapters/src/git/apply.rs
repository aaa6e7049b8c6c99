//! Merging a run's changes with the user's own.

use std::path::Path;

use super::Repository;
use crate::error::Result;

/// What came of applying a run's changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// Git's summary of what was changed. Empty if nothing was.
    pub summary: String,
    /// The files that both sides changed in different ways.
    pub conflicts: Vec<String>,
    /// The submodules that the run moved. They are left as they are.
    pub submodules: Vec<String>,
    /// The tree of the files as they were before.
    pub before: String,
}

impl Repository {
    /// Merges the change from `base` to `theirs` into the files, which are now `ours`. The index is not touched. With
    /// conflicts it changes nothing, unless they may be written as markers. `scratch` is on the files' own disk.
    pub(crate) fn apply(
        &self,
        [base, ours, theirs]: [&str; 3],
        with_markers: bool,
        scratch: &Path,
    ) -> Result<Applied> {
        // `merge-tree` takes commits, and labels each side of a conflict with the name that it was given.
        let commit = |tree: &str, label: &str, parent: &[&str]| {
            let names = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
            let git = self.git(&[&["commit-tree", "-m", label, tree], parent].concat());
            Ok(format!(
                "{}^{{/{label}}}",
                names.into_iter().fold(git, |git, name| git.env(name, "gatefold")).text()?
            ))
        };
        let base = commit(base, "before the run", &[])?;
        let sides = [commit(ours, "your files", &["-p", &base])?, commit(theirs, "the run", &["-p", &base])?];
        let merge = self
            .git(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &sides[0], &sides[1]])
            .output(1)?;
        let answer = String::from_utf8_lossy(&merge.stdout);
        let mut fields = answer.split('\0').filter(|field| !field.is_empty());
        let merged = fields.next().unwrap_or_default();
        let mut applied = Applied {
            conflicts: fields.map(str::to_owned).collect(),
            before: ours.to_owned(),
            ..Applied::default()
        };
        if !merge.status.success() && applied.conflicts.is_empty() {
            applied.conflicts.push("(a renamed folder)".into());
        }
        if merged != ours && (with_markers || applied.conflicts.is_empty()) {
            applied.submodules = self.change_files(ours, merged, scratch)?;
            applied.summary = String::from_utf8_lossy(&self.diff(ours, merged, &["--stat"])?).into_owned();
        }
        Ok(applied)
    }
}
