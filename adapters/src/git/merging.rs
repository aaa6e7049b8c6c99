//! Merging the branch's tip, or a part's change, into a workspace. A merge can be finished after a crash.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use gatefold::internal::Merging;
use gatefold_core::{MergeSource, MergedFiles};
use serde::{Deserialize, Serialize};

use super::Snapshots;
use super::change::has_conflict_markers;
use super::commit::is_credential_file;
use crate::TrashFolder;
use crate::error::{AdapterError, Result};
use crate::layout::is_runs_worktree;

/// The note with the ignored source files that `worktree_setup` has made.
const SET_UP: &str = "set-up";
const LABELS: [&str; 2] = ["this task", "the branch"];

/// Saved before any file changes, since git would label the conflicts differently a second time.
#[derive(Serialize, Deserialize)]
struct Plan {
    before: String,
    /// `tree` is what the files are to become.
    result: MergedFiles,
    /// The files to remove that no snapshot has.
    ignored: Vec<String>,
}

fn names(paths: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    paths
        .into_iter()
        .map(|path| path.to_string_lossy().into_owned())
        .collect()
}

impl Snapshots {
    /// Call once a part's worktree is set up.
    pub(crate) fn note_set_up(&self) -> Result<()> {
        let made = names(self.ignored_sources(&self.start()?.tree, UNIX_EPOCH)?);
        self.set_note(SET_UP, &made.join("\0"))
    }

    /// `trash` gets the files that are replaced or removed.
    pub(crate) fn merge_in(&self, merging: &Merging, trash: &TrashFolder) -> Result<MergedFiles> {
        let note = Self::note_name("merge", &merging.key);
        let Plan {
            before,
            result,
            ignored,
        } = match self.note(&note).and_then(|plan| serde_json::from_str(&plan).ok()) {
            Some(plan) => plan,
            None => {
                let plan = self.plan(merging)?;
                self.set_note(&note, &serde_json::json!(plan).to_string())?;
                plan
            }
        };
        for path in &ignored {
            crate::layout::refuse_links(&self.root, Path::new(path).parent().unwrap_or(Path::new("")))?;
            trash.take(&self.root.join(path), &format!("ignored/{path}"))?;
        }
        let tip = match (&merging.request.source, &self.repository) {
            (MergeSource::Branch(tip), Some(repository)) => Some(repository.commit_of(&tip.commit)?),
            _ => None,
        };
        // The index goes first, or a snapshot would lack the tip's new files that match an ignore pattern.
        tip.iter().try_for_each(|tip| self.move_worktree_to(tip))?;
        let now = self.take()?;
        let after = if now == before {
            result.tree.clone()
        } else {
            self.merge_rest([&before, &now, &result.tree])?.after
        };
        if after != now {
            self.prepare_replacement(&now, &after, trash.open()?)?
                .carry_out()?;
        }
        if let Some(tip) = tip.filter(|_| self.part.is_some()) {
            self.begin_again_at(&tip)?;
            self.start()?;
        }
        if is_runs_worktree(&self.root) && ignored.is_empty() {
            trash.discard();
        }
        Ok(MergedFiles {
            was_edited: after != result.tree
                || merging.request.tree.as_ref().is_some_and(|tree| *tree != before),
            tree: self.take()?,
            ..result
        })
    }

    fn plan(&self, merging: &Merging) -> Result<Plan> {
        let (before, from) = (self.take()?, merging.request.from.as_str());
        let tree = match (&merging.request.source, &merging.baseline) {
            (MergeSource::Branch(tip), Some(baseline)) if self.part.is_some() => {
                return self.plan_for_part(
                    [from, &before, &tip.tree],
                    &baseline.tree,
                    &merging.earlier_conflicts,
                );
            }
            // The run's own files only follow the branch, so its version wins.
            (MergeSource::Branch(tip), _) => {
                let merge = self.merge([from, &before, &tip.tree])?;
                let changes = self.changes(&merge.after, &tip.tree, &[])?.into_iter();
                let edits = changes
                    .filter(|(path, _)| merge.conflicts.contains(path))
                    .map(|(path, change)| (path, change.new));
                self.edit(&merge.after, &Vec::from_iter(edits))?
            }
            (MergeSource::Part { tree, .. }, _) => {
                let merge = self.merge([from, &before, tree])?;
                if !merge.conflicts.is_empty() {
                    return Err(AdapterError::Conflicts(names(merge.conflicts)));
                }
                merge.after
            }
        };
        Ok(Plan {
            before,
            result: MergedFiles {
                tree,
                ..MergedFiles::default()
            },
            ignored: Vec::new(),
        })
    }

    /// Also takes out the new files that a commit would leave out, so that the check cannot pass because of them.
    fn plan_for_part(
        &self,
        [from, before, tip]: [&str; 3],
        baseline: &str,
        earlier_conflicts: &[String],
    ) -> Result<Plan> {
        let merge = self.merge_labelled([from, before, tip], LABELS)?;
        let baseline = self.merge_labelled([from, baseline, tip], LABELS)?.after;
        let mut conflicts = names(merge.conflicts);
        let mut credentials = Vec::new();
        for (path, change) in self.changes(&baseline, &merge.after, &[])? {
            let name = path.to_string_lossy().into_owned();
            let was_in_conflict = earlier_conflicts.contains(&name) && !conflicts.contains(&name);
            if change.old.is_some() && !was_in_conflict {
                continue;
            }
            let content = self.content(change.new.as_ref())?;
            if was_in_conflict
                && has_conflict_markers(&content)
                && !has_conflict_markers(&self.content(change.old.as_ref())?)
            {
                conflicts.push(name);
            } else if change.old.is_none() && is_credential_file(&path, &String::from_utf8_lossy(&content)) {
                credentials.push((path, None));
            }
        }
        let set_up = self.note(SET_UP).unwrap_or_default();
        let set_up = std::collections::BTreeSet::from_iter(set_up.split('\0'));
        let mut ignored = names(self.ignored_sources(before, UNIX_EPOCH)?);
        ignored.retain(|path| !set_up.contains(path.as_str()));
        let result = MergedFiles {
            tree: self.edit(&merge.after, &credentials)?,
            baseline: Some(baseline),
            conflicts,
            removed: [
                names(credentials.into_iter().map(|(path, _)| path)),
                ignored.clone(),
            ]
            .concat(),
            was_edited: false,
        };
        Ok(Plan {
            before: before.to_owned(),
            result,
            ignored,
        })
    }
}
