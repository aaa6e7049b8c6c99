//! How calls have left the ignored files that they wrote. One that the user then edits, such as a new `.env`, becomes theirs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gatefold_core::Hash;

use super::private_files::name_of;
use super::{Snapshots, TreePaths};
use crate::error::Result;
use crate::writes::{History, Stamp, Version, Writes, hash_of};

const LEFT: &str = "left-files";

/// None for a file that has an edit of the user's already.
type LeftFiles = BTreeMap<String, Option<(Hash, Stamp)>>;

impl Snapshots {
    pub(super) fn left_files(&self) -> LeftFiles {
        self.json_note(LEFT).unwrap_or_default()
    }

    pub(super) fn edited_since_left<'p>(&self, files: impl Iterator<Item = &'p PathBuf>) -> Vec<String> {
        let left = self.left_files();
        let is_edited = |name: &String| {
            let file = self.root.join(name);
            let is_unlike = |(hash, stamp)| Stamp::of(&file) != Some(stamp) && hash_of(&file) != Some(hash);
            left.get(name).is_some_and(|left| left.is_none_or(is_unlike))
        };
        files.map(|file| name_of(file)).filter(is_edited).collect()
    }

    /// Call after a call that ended on `tree`.
    pub(crate) fn note_left_files(&self, writes: &Writes, tree: &TreePaths) -> Result<()> {
        self.update_note(LEFT, |left: &mut LeftFiles| {
            for (path, version) in &writes.left {
                let (name, file) = (name_of(path), self.root.join(path));
                let before = left.remove(&name);
                let Some((hash, stamp)) = version.filter(|_| !tree.has_file(path)) else {
                    continue;
                };
                let hash = || hash.or_else(|| hash_of(&file).filter(|_| Stamp::of(&file) == Some(stamp)));
                let earlier_hash = before.flatten().map(|(hash, _)| hash);
                let own = match before {
                    Some(None) => None,
                    _ if writes
                        .histories
                        .get(path)
                        .is_some_and(|history| has_edit(history, earlier_hash)) =>
                    {
                        None
                    }
                    // A concurrent call has written it since, and has ended first.
                    Some(later @ Some((_, at))) if at.changed > stamp.changed => later,
                    _ => hash().zip(Some(stamp)),
                };
                left.insert(name, own);
            }
            left.retain(|name, _| !writes.is_unlisted(Path::new(name)));
        })
    }
}

/// An earlier call had left the file with the hash `own`.
fn has_edit(history: &History, own: Option<Hash>) -> bool {
    let is_edit = |edit: &[Version; 2]| match edit {
        [Version::AtStart, Version::Copy(found)] => history.is_touched && hash_of(found) != own,
        [_, found] => matches!(found, Version::Copy(_)),
    };
    history.is_mixed || history.edits.iter().any(is_edit)
}
