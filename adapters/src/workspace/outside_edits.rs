//! Edits that somebody else saves in the workspace during a call.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use gatefold::{Clock, Report, SystemClock, Workspace};
use gatefold_core::{Baseline, Time};

use super::RunWorkspace;
use super::copies::files_in;
use super::ignored::{CHANGED, IGNORED, KEPT, OUTPUT};
use crate::TrashFolder;
use crate::error::Result;
use crate::spool::{Spool, Tracing};
use crate::walk::{is_named_like_output, paths_in};
use crate::writes::{WriteLog, Writes};

impl RunWorkspace {
    /// For a call that begins on `tree`.
    pub(crate) fn tracing(&self, tree: &str, is_required: bool, uncopied: &[PathBuf]) -> Result<Tracing> {
        let looked = self.looked.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let paths = self.paths_of(tree)?;
        let (kept, since) = if self.is_shared() {
            let since = looked.filter(|(seen, _)| seen == tree).map(|(_, time)| time);
            (self.snapshots.join(IGNORED), since)
        } else {
            // Nothing is kept before the call, and the set-up may have run since the last look.
            (self.snapshots()?.notes(), Some(SystemClock.now()))
        };
        Ok(Tracing {
            since,
            is_in_worktree: !self.is_shared(),
            source_folders: paths
                .folders()
                .filter(|folder| is_named_like_output(folder))
                .map(Into::into)
                .collect(),
            is_required,
            kept: kept.join(KEPT).into(),
            kept_output: kept.join(OUTPUT).into(),
            uncopied: uncopied.iter().map(Into::into).collect(),
        })
    }

    /// Whether a confined call has written here without a log, so that the run's change may have outside edits.
    pub fn has_unknown_writes(&self) -> bool {
        self.snapshots()
            .is_ok_and(|snapshots| snapshots.has_unknown_writes())
    }

    /// To a call that is at work here, the merge that has led to `tree` looks like somebody's saves.
    pub(super) fn note_merge(&self, tree: &str) {
        // Without the note, the trash only gets a needless copy.
        paths_in(&self.spool).for_each(|call| _ = WriteLog::of(&Spool(call)).note_merge(tree));
    }

    /// For a call in a worktree, which began on the tree `before`.
    pub(crate) fn trash_saves_in_worktree(&self, spool: &Spool, before: &str) -> Result<()> {
        let log = WriteLog::of(spool);
        let mut saves = log.saves();
        // An editor's swap file makes even an untouched file beside it look as if it had been moved in.
        for tree in log.merges().iter().map(String::as_str).chain([before]) {
            if !saves.is_empty()
                && let (Ok(snapshots), Ok(paths)) = (self.snapshots(), self.paths_of(tree))
            {
                let in_tree = saves.iter().filter(|(path, _)| paths.has_file(path));
                let in_tree = Vec::from_iter(in_tree.map(|(path, copy)| (path, copy.clone())));
                let known = snapshots.like_their_blobs(tree, &in_tree).unwrap_or_default();
                saves.retain(|(_, copy)| !known.contains(copy));
            }
        }
        self.trash_saves(&saves)
    }

    /// Adds the outside edits to the report of a call that began on the tree `before`. Returns what is known of its writes.
    pub(crate) fn note_outside_edits(
        &self,
        spool: &Spool,
        before: &str,
        report: &mut Report,
    ) -> Result<Writes> {
        if let Some(look) = report.tree.clone().zip(report.tree_since) {
            *self.looked.lock().unwrap_or_else(PoisonError::into_inner) = Some(look);
        }
        let Some(tracing) = spool.order().and_then(|order| order.tracing) else {
            return Ok(Writes::default());
        };
        let log = WriteLog::of(spool);
        let writes = report.tree.as_ref().and_then(|_| log.read(self.checkout.root()));
        if writes.is_none() {
            self.trash_saves(&log.saves())?;
        }
        let Some(after) = &report.tree else {
            return Ok(Writes::default());
        };
        let writes = match writes {
            Some(writes) => writes,
            None if tracing.is_required => self.snapshots()?.unknown_writes(before, after)?,
            None => {
                return self
                    .snapshots()?
                    .note_unknown_writes()
                    .map(|()| Writes::default());
            }
        };
        let before = self.paths_of(before)?;
        self.snapshots()?.note_writes(&writes, &before)?;
        self.note_env_files_of_call(spool, &writes)?;
        self.snapshots()?
            .note_left_files(&writes, &*self.paths_of(after)?)?;
        if let Some(ended) = report.tree_since {
            self.note_built_files(&writes, tracing.since.unwrap_or(Time(0))..=ended)?;
        }
        let edits =
            self.snapshots()?
                .outside_edits(&writes, (&before, tracing.since.unwrap_or(Time(0))), after)?;
        let edited = BTreeSet::from_iter(edits.paths.iter().map(String::as_str));
        // A file that is kept although a tree has it has a clean filter, which drops a part of it.
        let is_in_trees = |(path, copy): &(PathBuf, PathBuf)| {
            (before.has(path) || edited.contains(&*path.to_string_lossy()))
                && writes.has_version(path, copy)
                && !Path::new(&tracing.kept).join(path).exists()
        };
        self.trash_saves(writes.saved.iter().filter(|save| !is_in_trees(save)))?;
        report.outside.paths.extend(edits.paths);
        report.outside.trees = edits.trees;
        Ok(writes)
    }

    /// Call after [`note_outside_edits`](Self::note_outside_edits), with the baseline from before the call.
    pub(crate) fn guard_users_work(
        &self,
        (spool, writes): (&Spool, &Writes),
        earlier: &Baseline,
        before: &str,
        report: &Report,
    ) -> Result<()> {
        let saved = self.snapshots()?.note_saved_versions(&writes.authors)?;
        let edits = &report.outside.trees;
        let Some(after) = report
            .tree
            .as_deref()
            .filter(|after| *after != before || !edits.is_empty())
        else {
            return Ok(());
        };
        let (snapshots, mut baseline) = (self.snapshots()?, earlier.clone());
        Arc::make_mut(&mut baseline.outside_edits).extend(edits.iter().cloned());
        let trash =
            Vec::from_iter((0..=edits.len()).map(|_| TrashFolder::new(&self.checkout, &self.run, IGNORED)));
        snapshots.write_overwritten_edits([earlier, &baseline], [before, after], &|number| {
            Ok(trash[number].open()?.join(CHANGED))
        })?;
        let without_run = snapshots.without_run(&baseline)?.tree;
        snapshots.note_copies([&without_run, before, after], &writes.authors, || {
            let (groups, _) = self.ignored_groups(after)?;
            let ignored = groups.iter().flat_map(|(_, files)| files);
            let mut versions = WriteLog::of(spool).saves();
            for name in &snapshots.private_files() | &snapshots.users_among(ignored, baseline.since.into()) {
                let places = [&self.snapshots.join(IGNORED).join(KEPT), self.checkout.root()];
                versions.extend(places.map(|folder| (PathBuf::from(&name), folder.join(&name))));
            }
            let output = self.snapshots.join(IGNORED).join(OUTPUT);
            versions.extend(
                files_in(&output)
                    .into_iter()
                    .map(|name| (name.clone(), output.join(name))),
            );
            snapshots.users_files_in_place(&without_run, versions, saved)
        })
    }
}
