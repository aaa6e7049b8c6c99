//! What a commit would have, and how that differs from the snapshot that has passed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gatefold_core::{Baseline, CommitCheck, QuestionKey};

use super::{Committer, has_credential_name};
use crate::error::Result;
use crate::git::entry::Edit;

/// A commit that is not made yet.
pub(super) struct Planned {
    pub(super) parent_tree: String,
    pub(super) tree: String,
    pub(super) edits: Vec<Edit>,
    /// The files that it leaves out because they may be private.
    pub(super) withheld: Vec<PathBuf>,
    /// The caches and reports that it leaves out.
    pub(super) outputs: BTreeSet<PathBuf>,
}

/// A commit whose checks may have to run again.
pub struct Candidate {
    /// Nothing has been repeated yet.
    pub check: CommitCheck,
    /// The ignored files that agents have written, and the folders in which they have installed undeclared packages.
    pub of_agents: Vec<PathBuf>,
    parent_tree: String,
}

impl Candidate {
    /// Whether its parent has the same files.
    pub fn is_empty(&self) -> bool {
        self.check.tree == self.parent_tree
    }

    /// What the checks may have needed, and the commit would lack.
    pub fn missing(&self) -> Vec<PathBuf> {
        let uncommitted = self.check.uncommitted.iter().map(PathBuf::from);
        uncommitted.chain(self.of_agents.iter().cloned()).collect()
    }
}

impl Committer<'_> {
    pub(super) fn plan(&self, baseline: &Baseline, parent: Option<&str>, snapshot: &str) -> Result<Planned> {
        let parent_tree = match parent {
            Some(parent) => self.repository.tree_of(parent)?,
            None => self.snapshots.empty_tree()?,
        };
        let (mut edits, withheld) = self.own_edits(baseline, parent, &parent_tree, snapshot)?;
        let outputs = self.outputs_among(&edits, &baseline.outputs, &parent_tree)?;
        edits.retain(|(path, _)| !outputs.contains(path));
        let tree = self.snapshots.edit(&parent_tree, &edits)?;
        Ok(Planned {
            parent_tree,
            tree,
            edits,
            withheld,
            outputs,
        })
    }

    /// The phase whose `rejected` snapshot would give a commit of the same `tree`. So a file that stays out of the commit,
    /// such as `.env`, answers no objection to the others.
    pub(super) fn objection_to_commit<'r>(
        &self,
        rejected: &'r [(String, String)],
        baseline: &Baseline,
        parent: Option<&str>,
        tree: &str,
    ) -> Option<&'r str> {
        let (phase, _) = rejected
            .iter()
            .find(|(_, snapshot)| self.would_commit(baseline, parent, snapshot, &[tree]))?;
        Some(phase)
    }

    /// Whether a commit of `snapshot` would have one of `trees`. One that cannot be committed, as when it has a secret, would not.
    pub(super) fn would_commit(
        &self,
        baseline: &Baseline,
        parent: Option<&str>,
        snapshot: &str,
        trees: &[&str],
    ) -> bool {
        self.plan(baseline, parent, snapshot)
            .is_ok_and(|planned| trees.contains(&&*planned.tree))
    }

    /// The phase that has rejected this snapshot, or one that differs only in files that no commit would have.
    pub(crate) fn objection_to_snapshot<'r>(
        &self,
        rejected: &'r [(String, String)],
        baseline: &Baseline,
        snapshot: &str,
    ) -> Option<&'r str> {
        if let Some((phase, _)) = rejected.iter().find(|(_, other)| other == snapshot) {
            return Some(phase);
        }
        let head = self.repository.head();
        let planned = self.plan(baseline, head.as_deref(), snapshot).ok()?;
        self.objection_to_commit(rejected, baseline, head.as_deref(), &planned.tree)
    }

    pub(crate) fn candidate(
        &self,
        baseline: &Baseline,
        parent: Option<String>,
        snapshot: &str,
        key: QuestionKey,
    ) -> Result<Candidate> {
        self.forget_unseen_question(key)?;
        let snapshots = self.snapshots;
        let Planned {
            parent_tree,
            tree,
            edits,
            withheld,
            outputs,
        } = self.plan(baseline, parent.as_deref(), snapshot)?;
        // A trial commit would put them in the repository's objects.
        self.ask_about_copies(key, &edits)?;
        let set_up = snapshots.made_by_set_up();
        let (mut uncommitted, mut left_out) = (self.submodules_unlike_commit(&tree, snapshot)?, Vec::new());
        for (path, in_commit) in self.left_out(&tree, snapshot)? {
            let name = path.display().to_string();
            let is_never_committed =
                outputs.contains(&path) || set_up.contains(&name) || has_credential_name(&path);
            let is_users = in_commit.is_some() || !is_never_committed;
            left_out.extend((!is_users || withheld.contains(&path)).then(|| name.clone()));
            uncommitted.extend(is_users.then_some(name));
        }
        let mut of_agents = snapshots.ignored_work_of_agents(baseline, snapshot)?;
        of_agents.retain(|path| !set_up.contains(&*path.to_string_lossy()));
        Ok(Candidate {
            parent_tree,
            of_agents,
            check: CommitCheck {
                passed: snapshot.to_owned(),
                parent,
                tree,
                uncommitted,
                left_out,
                ..CommitCheck::default()
            },
        })
    }

    /// An unsigned commit on no branch. It has the candidate's files, or what a commit of an `earlier` snapshot would have.
    pub(crate) fn trial_commit(
        &self,
        candidate: &Candidate,
        earlier: Option<(&str, Baseline)>,
    ) -> Result<String> {
        let Candidate {
            check, parent_tree, ..
        } = candidate;
        // If the earlier files could not be committed, as when they had a secret, the check gets the final ones.
        let planned = earlier
            .and_then(|(snapshot, baseline)| self.plan(&baseline, check.parent.as_deref(), snapshot).ok());
        let tree = planned.map_or(check.tree.clone(), |planned| planned.tree);
        self.publish(&tree, parent_tree)?;
        let parents = check.parent.iter().flat_map(|parent| ["-p", parent]);
        let arguments = Vec::from_iter(
            ["commit-tree", "--no-gpg-sign", "-m", "Trial", &tree]
                .into_iter()
                .chain(parents),
        );
        self.repository.git(&arguments).text()
    }

    /// The submodules whose files in the snapshot are not those that the commit gives them.
    fn submodules_unlike_commit(&self, of_commit: &str, snapshot: &str) -> Result<Vec<String>> {
        let mut unlike = Vec::new();
        for (path, inner) in self.repository.submodules()? {
            let entry_in = |tree: &str| {
                self.snapshots
                    .git(&["rev-parse", &format!("{tree}:{}", path.display())])
                    .text()
                    .ok()
            };
            let head = inner.head();
            let files = self
                .snapshots
                .of_submodule(&path, inner)
                .committed_tree(head.as_deref())?;
            if entry_in(of_commit) != head || entry_in(snapshot).is_some_and(|seen| seen != files) {
                unlike.push(path.display().to_string());
            }
        }
        Ok(unlike)
    }

    /// The commit's version of each file in which the snapshot differs from it. Only a snapshot has a submodule's files.
    pub(super) fn left_out(&self, of_commit: &str, snapshot: &str) -> Result<Vec<Edit>> {
        let differences = self.snapshots.changes(of_commit, snapshot, &[])?;
        let submodules = differences.iter().filter(|(_, change)| change.is_of_submodule());
        let submodules = Vec::from_iter(submodules.map(|(path, _)| path.clone()));
        let own = differences
            .into_iter()
            .filter(|(path, _)| !submodules.iter().any(|submodule| path.starts_with(submodule)));
        Ok(own.map(|(path, change)| (path, change.old)).collect())
    }

    /// The new files that a check has made, and that nothing but a check has written last.
    fn outputs_among(
        &self,
        edits: &[Edit],
        commands: &[(String, String)],
        parent_tree: &str,
    ) -> Result<BTreeSet<PathBuf>> {
        let outputs = self.snapshots.outputs(commands)?;
        let is_output = |(path, entry): &&Edit| {
            let blobs = outputs.get(path).zip(entry.as_ref());
            blobs.is_some_and(|(blobs, entry)| blobs.contains(&entry.id))
        };
        let mut paths = BTreeSet::from_iter(edits.iter().filter(is_output).map(|(path, _)| path.clone()));
        if !paths.is_empty() {
            paths = &paths - &self.snapshots.files_of(parent_tree)?;
        }
        Ok(paths)
    }
}
