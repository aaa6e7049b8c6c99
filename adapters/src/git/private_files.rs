//! The user's ignored files. They stay out of a commit, even if the run edits them, moves them or stops ignoring them.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::Time;

use super::{Snapshots, TreePaths};
use crate::error::Result;
use crate::writes::{Move, Writes};

const PRIVATE: &str = "private-files";
/// What calls have written outside their trees. It is missing if no call's writes are known.
const WRITTEN: &str = "written-files";
/// The identities of the files that were tracked before the first call wrote, including those of earlier runs.
const TRACKED: &str = "tracked-files";
const HAS_TRACKED: &str = "has-tracked-files";
const BUILT: &str = "built-files";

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
        let mut private = self.private_files();
        let known = private.len();
        let ignored = Vec::from_iter(ignored);
        private.extend(self.users_among(ignored.iter().copied(), began));
        private.extend(
            self.edited_since_left(
                ignored
                    .into_iter()
                    .filter(|file| !private.contains(&name_of(file))),
            ),
        );
        if private.len() == known {
            return Ok(());
        }
        self.set_paths(PRIVATE, private)
    }

    /// Those of the `ignored` files that no call has written.
    pub(crate) fn users_among<'p>(
        &self,
        ignored: impl Iterator<Item = &'p PathBuf>,
        began: SystemTime,
    ) -> BTreeSet<String> {
        let written = self.written_files();
        let is_users = |file: &&PathBuf| match &written {
            Some(written) => !file.ancestors().any(|path| written.contains(&name_of(path))),
            None => {
                let about = self.root.join(file).symlink_metadata();
                about
                    .and_then(|about| about.created())
                    .is_ok_and(|made| made < began)
            }
        };
        ignored.filter(is_users).map(|file| name_of(file)).collect()
    }

    /// Call before a call can write. A tracked file that the run renames and rewrites is as old as an ignored file of the user's.
    pub(crate) fn note_tracked_files(&self) -> Result<()> {
        if self.repository.is_none() || self.part.is_some() {
            return Ok(());
        }
        let noted = self.remember(HAS_TRACKED, || {
            let (mut identities, tracked) = (self.tracked_identities(), self.paths_of(&self.start()?.tree)?);
            identities.extend(tracked.files().filter_map(|file| identity(&self.root.join(file))));
            self.set_paths(TRACKED, identities).map(|()| "yes".into())
        });
        noted.map(drop)
    }

    pub(super) fn tracked_identities(&self) -> BTreeSet<String> {
        self.paths_in(TRACKED)
    }

    /// Call after a call that began on `tree`.
    pub(crate) fn note_writes(&self, writes: &Writes, tree: &TreePaths) -> Result<()> {
        let mut private = self.private_files();
        let mut has_moved = false;
        for Move { from, to, .. } in &writes.moves {
            has_moved |= private.contains(&name_of(from)) && private.insert(name_of(to));
        }
        if has_moved {
            self.set_paths(PRIVATE, private)?;
        }
        self.follow_copies(&writes.moves)?;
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

    /// The files in build folders that calls have written, each with the change time that its last call left it with.
    pub(crate) fn built_files(&self) -> BTreeMap<String, Time> {
        self.json_note(BUILT).unwrap_or_default()
    }

    pub(crate) fn note_built_files<'p>(
        &self,
        files: impl Iterator<Item = (&'p PathBuf, Time)>,
    ) -> Result<()> {
        self.update_note(BUILT, |built: &mut BTreeMap<_, _>| {
            built.extend(files.map(|(path, time)| (name_of(path), time)));
        })
    }

    /// `earlier` is the other run's folder of snapshots.
    pub(crate) fn inherit_private_files(&self, earlier: &Path) -> Result<()> {
        for name in [
            PRIVATE,
            TRACKED,
            super::copied_files::COPIES,
            super::copied_files::WITH_CREDENTIALS,
            super::saved_versions::SAVED,
            super::outputs::EARLIER_OUTPUTS,
        ] {
            if let Ok(note) = std::fs::read_to_string(earlier.join(name)) {
                self.set_note(name, &note)?;
            }
        }
        Ok(())
    }

    fn written_files(&self) -> Option<BTreeSet<String>> {
        self.note(WRITTEN).map(|_| self.paths_in(WRITTEN))
    }
}

pub(super) fn name_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// It stays the same when the file is renamed, linked or written in place. An inode's number alone is used again.
pub(super) fn identity(file: &Path) -> Option<String> {
    let about = file.symlink_metadata().ok()?;
    let born = about
        .created()
        .ok()?
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()?;
    Some(format!("{:x}.{:x}", about.ino(), born.as_micros()))
}
