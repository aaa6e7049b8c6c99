//! Edits that somebody else saves in the checkout during a call.

use std::collections::BTreeSet;
use std::sync::PoisonError;

use gatefold::Report;
use gatefold_core::Time;

use super::RunWorkspace;
use super::ignored::{IGNORED, KEPT, OUTPUT};
use crate::TrashFolder;
use crate::error::Result;
use crate::spool::{Spool, Tracing};
use crate::walk::is_named_like_output;
use crate::writes::{Version, WriteLog};

impl RunWorkspace {
    /// For a call that begins on `tree`.
    pub(crate) fn tracing(&self, tree: &str, is_required: bool, as_user: bool) -> Result<Tracing> {
        let looked = self.looked.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let paths = self.paths_of(tree)?;
        // Such a call can also write the other ignored files that have no copy.
        let mut kept_links = self.snapshots.join(IGNORED);
        kept_links.extend((!as_user).then_some(OUTPUT));
        Ok(Tracing {
            since: looked.filter(|(seen, _)| seen == tree).map(|(_, time)| time),
            source_folders: paths
                .folders()
                .filter(|folder| is_named_like_output(folder))
                .map(Into::into)
                .collect(),
            is_required,
            kept: [KEPT, OUTPUT].map(|kind| self.snapshots.join(IGNORED).join(kind).into()),
            kept_links: kept_links.into(),
        })
    }

    /// Whether a confined call has written here without a log, so that the run's change may have outside edits.
    pub fn has_unknown_writes(&self) -> bool {
        self.snapshots()
            .is_ok_and(|snapshots| snapshots.has_unknown_writes())
    }

    /// Adds the outside edits to the report of a call that began on the tree `before`.
    pub(crate) fn note_outside_edits(&self, spool: &Spool, before: &str, report: &mut Report) -> Result<()> {
        if let Some(look) = report.tree.clone().zip(report.tree_since) {
            *self.looked.lock().unwrap_or_else(PoisonError::into_inner) = Some(look);
        }
        let (Some(tracing), Some(after)) = (spool.order().and_then(|order| order.tracing), &report.tree)
        else {
            return Ok(());
        };
        let writes = match WriteLog::of(spool).read(self.checkout.root()) {
            Some(writes) => writes,
            None if tracing.is_required => self.snapshots()?.unknown_writes(before, after)?,
            None => return self.snapshots()?.note_unknown_writes(),
        };
        let before = self.paths_of(before)?;
        self.snapshots()?.note_writes(&writes, &before)?;
        if let Some(ended) = report.tree_since {
            self.note_built_files(&writes, tracing.since.unwrap_or(Time(0))..=ended)?;
        }
        let edits =
            self.snapshots()?
                .outside_edits(&writes, (&before, tracing.since.unwrap_or(Time(0))), after)?;
        let edited = BTreeSet::from_iter(edits.paths.iter().map(String::as_str));
        let trash = TrashFolder::new(&self.checkout, &self.run, IGNORED);
        // No tree has what the user saved in an ignored file, and the call has written over it.
        let last_edits = writes
            .histories
            .iter()
            .filter_map(|(path, history)| match history.edits.last() {
                Some([_, Version::Copy(saved)]) if history.is_touched => Some((path, saved)),
                _ => None,
            });
        for (path, saved) in writes
            .saved
            .iter()
            .map(|(path, saved)| (path, saved))
            .chain(last_edits)
        {
            if !before.has(path) && !edited.contains(&*path.to_string_lossy()) {
                self.trash_if_replaced(path, saved, &trash)?;
            }
        }
        report.outside.paths.extend(edits.paths);
        report.outside.trees = edits.trees;
        Ok(())
    }
}
