//! Where Gatefold keeps its own files in a checkout.

use std::path::{Path, PathBuf};

/// Inside the checkout, since a rename is atomic only within one file system.
pub(crate) const TRASH: &str = ".gatefold/trash";
pub(crate) const RUNS: &str = ".gatefold/runs";
/// Inside the git directory.
pub(crate) const STORE: &str = "gatefold";
pub(crate) const WORKTREES: &str = ".gatefold/worktrees";

pub(crate) fn is_runs_worktree(root: &Path) -> bool {
    root.parent().is_some_and(|above| above.ends_with(WORKTREES))
}

/// The checkout that `root` was made from, if it is a run's worktree.
pub(crate) fn checkout_of(root: &Path) -> Option<&Path> {
    if is_runs_worktree(root) {
        root.ancestors().nth(3)
    } else {
        None
    }
}

/// The marker file of a half-made worktree. Using such a worktree would look as if the run had deleted files.
pub(crate) fn unfinished_mark(worktree: &Path) -> PathBuf {
    worktree.with_file_name(format!(
        ".{}.unfinished",
        worktree.file_name().unwrap_or_default().display()
    ))
}
