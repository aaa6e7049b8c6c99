//! Merging the branch's tip, or a part's change, into a workspace. A merge can be finished after a crash.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::UNIX_EPOCH;

use gatefold::internal::Merging;
use gatefold_core::{MergeSource, MergedFiles};
use serde::{Deserialize, Serialize};

use super::commit::is_credential_file;
use super::{Snapshots, names, path_list};
use crate::TrashFolder;
use crate::error::{AdapterError, Result};
use crate::layout::is_runs_worktree;

const LABELS: [&str; 2] = ["this task", "the branch"];
/// How many removed files are named in the log.
const MOST_NAMED: usize = 100;

/// Saved before any file changes, since git would label the conflicts differently a second time.
#[derive(Serialize, Deserialize)]
struct Plan {
    before: String,
    /// `tree` is what the files are to become.
    result: MergedFiles,
    /// The files to remove that no snapshot has.
    ignored: Vec<String>,
}

/// Git moves a file that is in the way of a folder to a name that ends in its side's label.
fn is_named_by_merge(name: &str) -> bool {
    LABELS.iter().any(|label| name.ends_with(&format!("{label}}}")))
}

/// How many lines open or close a conflict. A resolver may have removed only some of them.
fn markers_in(text: &[u8]) -> usize {
    let lines = text.split(|byte| *byte == b'\n');
    lines
        .filter(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
        .count()
}

impl Snapshots {
    /// Whether a part's worktree has code of its own that `tree` lacks, because git ignores it.
    pub(crate) fn has_ignored_code(&self, tree: &str) -> Result<bool> {
        let set_up = self.made_by_set_up();
        Ok(names(self.ignored_sources(tree, UNIX_EPOCH)?)
            .iter()
            .any(|path| !set_up.contains(path)))
    }

    /// Makes a part's worktree like a fresh checkout of `tree`. The tip may have brought ignore patterns, which must not
    /// drop files that have been reviewed.
    fn match_checkout(&self, tip: &str, tree: &str) -> Result<()> {
        let lost = self
            .changes(&self.take()?, tree, &[])?
            .into_iter()
            .filter(|(_, change)| change.old.is_none());
        let lost = Vec::from_iter(
            lost.map(|(path, _)| path)
                .filter(|path| self.root.join(path).symlink_metadata().is_ok()),
        );
        if let Some(repository) = self.repository.as_ref().filter(|_| !lost.is_empty()) {
            let add = repository.git(&[
                "add",
                "--force",
                "--intent-to-add",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ]);
            add.env("GIT_LITERAL_PATHSPECS", "1")
                .input(&path_list(&lost))?
                .run()?;
        }
        let set_up = self.made_by_set_up();
        for folder in names(self.untracked_folders()?)
            .into_iter()
            .filter(|folder| !set_up.contains(folder))
        {
            // It fails for a folder that is not empty.
            let _ = std::fs::remove_dir(self.root.join(folder));
        }
        self.begin_again_at(tip)?;
        self.start().map(drop)
    }

    /// `trash` gets the files that are replaced or removed.
    pub(crate) fn merge_in(&self, merging: &Merging, trash: &TrashFolder) -> Result<MergedFiles> {
        let note = Self::note_name("merge", &merging.key);
        let Plan {
            before,
            result,
            ignored,
        } = match self.json_note(&note) {
            Some(plan) => plan,
            None => {
                let plan = self.plan(merging)?;
                self.set_json_note(&note, &plan)?;
                plan
            }
        };
        for path in &ignored {
            crate::layout::refuse_links(&self.root, Path::new(path).parent().unwrap_or(Path::new("")))?;
            trash.take(&self.root.join(path), format!("ignored/{path}"))?;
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
            self.match_checkout(&tip, &after)?;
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
                let conflicts = BTreeSet::from_iter(&merge.conflicts);
                let edits = changes
                    .filter(|(path, _)| conflicts.contains(path))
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

    /// Also takes out the files and edits that a commit would leave out, so that the check cannot pass because of them.
    fn plan_for_part(
        &self,
        [from, before, tip]: [&str; 3],
        baseline: &str,
        earlier_conflicts: &[String],
    ) -> Result<Plan> {
        let merge = self.merge_labelled([from, before, tip], LABELS)?;
        let baseline = self.merge_labelled([from, baseline, tip], LABELS)?.after;
        let in_conflict = BTreeSet::from_iter(merge.conflicts.clone());
        let mut conflicts = names(merge.conflicts);
        let made_by_set_up = self.changes(tip, &baseline, &[])?;
        let mut undone = Vec::new();
        let mut to_read = Vec::new();
        for (path, change) in self.changes(&baseline, &merge.after, &[])? {
            if made_by_set_up.get(&path).is_some_and(|own| own.old.is_none()) {
                undone.push((path, change.old));
            // A resolver may have moved a file without resolving it, so all of them are searched.
            } else if change.new.is_some()
                && (change.old.is_none() || !earlier_conflicts.is_empty())
                && !in_conflict.contains(&path)
            {
                to_read.push((path, change));
            }
        }
        self.for_each_content(
            &to_read,
            |(_, change)| change.new.as_ref(),
            |(path, change), content| {
                let name = path.to_string_lossy().into_owned();
                let is_unresolved = is_named_by_merge(&name)
                    || (markers_in(content) > 0
                        && markers_in(content) > markers_in(&self.content(change.old.as_ref())?));
                if is_unresolved && !earlier_conflicts.is_empty() {
                    conflicts.push(name);
                } else if change.old.is_none() && is_credential_file(path, &String::from_utf8_lossy(content))
                {
                    undone.push((path.clone(), None));
                }
                Ok(())
            },
        )?;
        let set_up = self.made_by_set_up();
        let mut ignored = names(self.ignored_files(before, self.ignored_paths()?, |_| true)?);
        ignored.retain(|path| !set_up.contains(path));
        let tree = self.edit(&merge.after, &undone)?;
        let removed = names(undone.into_iter().map(|(path, _)| path))
            .into_iter()
            .chain(ignored.iter().cloned());
        let result = MergedFiles {
            tree,
            baseline: Some(baseline),
            conflicts,
            removed: removed.take(MOST_NAMED).collect(),
            was_edited: false,
        };
        Ok(Plan {
            before: before.to_owned(),
            result,
            ignored,
        })
    }
}
