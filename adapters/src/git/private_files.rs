//! The user's ignored files. They stay out of a commit, even if the run edits, copies or moves them, or stops ignoring them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::Baseline;

use super::{Repository, Snapshots, TreePaths};
use crate::error::Result;
use crate::walk::is_same_file;
use crate::writes::Writes;

const PRIVATE: &str = "private-files";
/// What calls have written outside their trees. It is missing if no call's writes are known.
const WRITTEN: &str = "written-files";
/// Files with less, such as `{}`, are equal by chance.
const FEWEST_LETTERS: usize = 4;

impl Snapshots {
    pub(crate) fn private_files(&self) -> BTreeSet<String> {
        self.paths_in(PRIVATE)
    }

    /// Call before a call can write. The run `began` at that time.
    pub(crate) fn note_ignored_files<'p>(
        &self,
        ignored: impl Iterator<Item = &'p PathBuf>,
        began: SystemTime,
    ) -> Result<()> {
        let (mut private, written) = (self.private_files(), self.written_files());
        let is_users = |file: &&PathBuf| match &written {
            Some(written) => !file.ancestors().any(|path| written.contains(&name_of(path))),
            None => {
                let about = self.root.join(file).symlink_metadata();
                about
                    .and_then(|about| about.created())
                    .is_ok_and(|made| made < began)
            }
        };
        let count = private.len();
        private.extend(ignored.filter(is_users).map(|file| name_of(file)));
        if private.len() == count {
            return Ok(());
        }
        self.set_paths(PRIVATE, private)
    }

    /// Call after a call that began on `tree`.
    pub(crate) fn note_writes(&self, writes: &Writes, tree: &TreePaths) -> Result<()> {
        let mut private = self.private_files();
        let mut has_moved = false;
        for (from, to) in &writes.moves {
            has_moved |= private.contains(&name_of(from)) && private.insert(name_of(to));
        }
        if has_moved {
            self.set_paths(PRIVATE, private)?;
        }
        let earlier = self.written_files();
        let mut written = earlier.clone().unwrap_or_default();
        written.extend(
            writes
                .paths()
                .filter(|path| !tree.has_file(path))
                .map(|path| name_of(path)),
        );
        if earlier.as_ref() == Some(&written) {
            return Ok(());
        }
        self.set_paths(WRITTEN, written)
    }

    /// Has the new files of a call count as private if they are exact copies of the user's uncommitted or ignored files.
    /// `kept` has the ignored ones, as they were before the call.
    pub(crate) fn note_copies(
        &self,
        baseline: &Baseline,
        [before, after]: [&str; 2],
        kept: &Path,
    ) -> Result<()> {
        let changes = self.changes(before, after, &[])?.into_iter();
        let added = changes.filter_map(|(path, change)| {
            Some((
                path,
                change.new.filter(|new| change.old.is_none() && new.is_file())?,
            ))
        });
        let mut added = Vec::from_iter(added);
        if added.is_empty() || self.repository.is_none() {
            return Ok(());
        }
        let uncommitted = self.changes(&self.start()?.tree, &self.without_run(baseline)?.tree, &[])?;
        let blobs = BTreeSet::from_iter(
            uncommitted
                .values()
                .flat_map(|change| &change.new)
                .map(|entry| &entry.id),
        );
        let mut private = self.private_files();
        let size = |file: &Path| Some(file.symlink_metadata().ok()?.len());
        let by_size = BTreeSet::from_iter(
            private
                .iter()
                .map(|name| kept.join(name))
                .filter_map(|copy| Some((size(&copy)?, copy))),
        );
        added.retain(|(path, entry)| {
            let file = self.root.join(path);
            let length = size(&file).unwrap_or_default();
            let mut alike = by_size.range((length, PathBuf::new())..(length + 1, PathBuf::new()));
            !uncommitted.contains_key(path)
                && (blobs.contains(&entry.id) || alike.any(|(_, copy)| is_same_file(copy, &file)))
        });
        if added.is_empty() {
            return Ok(());
        }
        let earlier = self.changes(&self.empty_tree()?, before, &[])?;
        let others = earlier
            .iter()
            .filter(|(path, _)| !uncommitted.contains_key(*path) && !private.contains(&name_of(path)));
        let mut public = BTreeSet::from_iter(others.filter_map(|(_, file)| Some(file.new.clone()?.id)));
        let committed = self.changes(
            &self.empty_tree()?,
            &self.committed_tree(self.repository.as_ref().and_then(Repository::head).as_deref())?,
            &[],
        )?;
        public.extend(committed.into_values().filter_map(|file| Some(file.new?.id)));
        for (path, entry) in added.iter().filter(|(_, entry)| !public.contains(&entry.id)) {
            let content = self.content(Some(entry))?;
            if content
                .iter()
                .filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
                .count()
                >= FEWEST_LETTERS
            {
                private.insert(name_of(path));
            }
        }
        self.set_paths(PRIVATE, private)
    }

    pub(crate) fn written_files(&self) -> Option<BTreeSet<String>> {
        self.note(WRITTEN).map(|_| self.paths_in(WRITTEN))
    }
}

fn name_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
