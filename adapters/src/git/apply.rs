//! Bringing a run's changes into files that may have changed too.

use super::Repository;
use crate::error::Result;

/// What came of applying a run's changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// Git's summary of what was changed. Empty if nothing was.
    pub summary: String,
    /// The files that both sides changed in different ways.
    pub conflicts: Vec<String>,
    /// The tree of the files as they were before.
    pub before: String,
}

impl Repository {
    /// Merges the change from `base` to `theirs` into the files, which are now `ours`. The index is not touched. With
    /// conflicts it changes nothing, unless they may be written as markers.
    pub(crate) fn apply(&self, [base, ours, theirs]: [&str; 3], with_markers: bool) -> Result<Applied> {
        // `merge-tree` takes commits, and these are never referred to again.
        let commit = |tree: &str, parent: &[&str]| {
            let names = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
            let git = self.git(&[&["commit-tree", "-m", "gatefold", tree], parent].concat());
            names.into_iter().fold(git, |git, name| git.env(name, "gatefold")).text()
        };
        let base = commit(base, &[])?;
        let sides = [commit(ours, &["-p", &base])?, commit(theirs, &["-p", &base])?];
        let merge = self
            .git(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &sides[0], &sides[1]])
            .output(1)?;
        let answer = String::from_utf8_lossy(&merge.stdout);
        let mut fields = answer.split('\0').filter(|field| !field.is_empty());
        let merged = fields.next().unwrap_or_default();
        let mut applied = Applied {
            summary: String::new(),
            conflicts: fields.map(str::to_owned).collect(),
            before: ours.to_owned(),
        };
        if !merge.status.success() && applied.conflicts.is_empty() {
            applied.conflicts.push("(a renamed folder)".into());
        }
        if merged != ours && (with_markers || applied.conflicts.is_empty()) {
            // `git apply` checks every file first, and never overwrites one that is ignored or was just edited.
            let patch = self.diff(ours, merged, &["--patch", "--binary"])?;
            self.git(&["apply", "--whitespace=nowarn"]).input(&patch)?.run()?;
            applied.summary = String::from_utf8_lossy(&self.diff(ours, merged, &["--stat"])?).into_owned();
        }
        Ok(applied)
    }
}
