//! Where Gatefold keeps its own files in a checkout.

use std::path::{Path, PathBuf};

use crate::error::{AdapterError, Result};

/// Inside the checkout, since a rename is atomic only within one file system.
pub(crate) const TRASH: &str = ".gatefold/trash";
pub const SETTINGS_FILE: &str = "gatefold.toml";
pub(crate) const OWN_FOLDER: &str = ".gatefold";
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

/// The user's checkout: `root` itself, unless that is a run's worktree.
pub(crate) fn users_root(root: &Path) -> &Path {
    checkout_of(root).unwrap_or(root)
}

/// The marker file of a half-made worktree. Using such a worktree would look as if the run had deleted files.
pub(crate) fn unfinished_mark(worktree: &Path) -> PathBuf {
    worktree.with_file_name(format!(
        ".{}.unfinished",
        worktree.file_name().unwrap_or_default().display()
    ))
}

/// A project's own settings for agent programs. They can run code, and they steer the run's reviewer.
pub const AGENT_SETTINGS: [&str; 11] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".mcp.json",
    ".codex",
    ".gemini",
    ".pi",
    ".qwen",
    ".opencode",
    "opencode.json",
    ".github/hooks",
];

/// Refuses a path below `root` that goes through a symbolic link. A confined call could have made the link, and
/// Gatefold would follow it with the user's rights.
pub(crate) fn refuse_links(root: &Path, relative: &Path) -> Result<()> {
    let mut paths = relative
        .ancestors()
        .filter(|part| *part != Path::new(""))
        .map(|part| root.join(part));
    match paths.find(|path| path.is_symlink()) {
        Some(link) => Err(AdapterError::UnexpectedLink(link)),
        None => Ok(()),
    }
}
