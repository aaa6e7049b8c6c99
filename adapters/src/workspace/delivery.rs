//! Handing a run's files on: to a branch, to a follow-up, or in an export.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gatefold::Workspace;
use gatefold::internal::BranchRequest;
use gatefold_core::{Baseline, BranchCommit};

use super::RunWorkspace;
use crate::error::Result;
use crate::walk::changed_at;
use crate::{SnapshotPack, TrashFolder};

impl RunWorkspace {
    /// Moves the files that agents have written and git ignores to the trash, so that a check cannot pass because of what
    /// no commit will have. Installed packages stay. Returns what to tell whoever reads the check's output.
    pub(crate) fn trash_agents_ignored_files(&self, baseline: &Baseline, tree: &str) -> Result<String> {
        const MOST_NAMED: usize = 10;
        if baseline.agent_calls.is_empty() || self.is_shared() {
            return Ok(String::new());
        }
        let (snapshots, root) = (self.snapshots()?, self.checkout.root());
        let set_up = snapshots.made_by_set_up();
        let mut paths = snapshots.files_outside(tree, |_| false, usize::MAX)?;
        paths.retain(|path| {
            changed_at(&root.join(path)).is_some_and(|time| baseline.had_agent_at(time))
                && !set_up.contains(&*path.to_string_lossy())
                && !path.iter().any(|part| part == ".git")
        });
        if !paths.is_empty() {
            // These are probably meant for the commit, which waits for a person rather than go without them.
            let sources = BTreeSet::from_iter(self.ignored_sources(tree, baseline.since)?);
            paths.retain(|path| !sources.contains(path));
        }
        if paths.is_empty() {
            return Ok(String::new());
        }
        let trash = TrashFolder::new(&self.users_checkout()?, &self.run, "uncommittable");
        for path in &paths {
            trash.take(&root.join(path), path)?;
            // An empty folder is in no commit either. This fails for one that is not empty.
            _ = path
                .ancestors()
                .skip(1)
                .filter(|folder| *folder != Path::new(""))
                .try_for_each(|folder| std::fs::remove_dir(root.join(folder)));
        }
        let named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| format!("{path:?}")));
        let more = if paths.len() > MOST_NAMED { " and more" } else { "" };
        Ok(format!(
            "gatefold: these files were removed before this command: {}{more}. An agent wrote them, but git ignores them, \
             so no commit would have them. If they are needed, stop ignoring them, or have this command or `worktree_setup` \
             make them.\n",
            named.join(", ")
        ))
    }

    /// Has the run's worktree begin at this commit, with nothing of the user's checkout.
    pub fn begin_at(&self, commit: &str) -> Result<()> {
        self.snapshots()?.begin_at(commit)
    }

    /// The commit that the run began from.
    pub fn start_commit(&self) -> Result<Option<String>> {
        self.snapshots()?.start_commit()
    }

    /// The commit on which the run's change gives the very files that it had. Otherwise the uncommitted files that it had too.
    pub fn base_commit(&self, baseline: &Baseline) -> Result<std::result::Result<String, Vec<PathBuf>>> {
        self.with_committer(|committer| committer.base_commit(baseline))
    }

    /// With `may_commit` false, returns the commit only if it is on the branch already.
    pub fn put_on_branch(&self, request: &BranchRequest, may_commit: bool) -> Result<Option<BranchCommit>> {
        self.with_committer(|committer| {
            committer.commit_on_branch(request, &self.baseline(&request.baseline), may_commit)
        })
    }

    /// Copies those of `trees` that another run has.
    pub fn borrow_trees(&self, other: &Self, trees: &[String]) -> Result<()> {
        self.snapshots()?.borrow_trees(&other.snapshots, trees)
    }

    pub fn pack_trees(&self, trees: &BTreeSet<String>) -> Result<SnapshotPack> {
        self.snapshots()?.pack_trees(trees, &self.secrets())
    }

    pub fn unpack(&self, pack: &SnapshotPack) -> Result<()> {
        self.snapshots()?.unpack(pack)
    }
}
