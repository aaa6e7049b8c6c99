//! The earlier versions of a person's files that a run has put in the trash.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::RunWorkspace;
use super::copies::{Copies, MOST_FILES, files_in, move_alone};
use super::ignored::{CHANGED, DELETED, IGNORED, OUTPUT};
use crate::error::{At, Result};
use crate::layout::TRASH;
use crate::trash::remove_all;
use crate::walk::{files_below, has_packages, is_build_output, is_same_file, paths_in};

/// Has a hard link to each file in the trash, beside the run's other kept files.
const KEPT_TRASH: &str = "trash";

/// Ignored files that the checkout has lost during a run, and that the trash has.
pub struct LostFiles {
    /// `deleted`, `changed`, or `replaced` for build output.
    pub fate: &'static str,
    /// For build output, only the folders.
    pub files: Vec<PathBuf>,
    /// Has a `*` if several calls have each left one.
    pub folder: PathBuf,
}

impl RunWorkspace {
    /// Call before an unconfined agent can write. Its `git clean -x` would remove the trash.
    pub(super) fn keep_trash(&self) -> Result<()> {
        let (kept, trash) = self.kept_trash();
        let names_in = |folder| {
            BTreeSet::from_iter(paths_in(folder).filter_map(|path| Some(path.file_name()?.to_owned())))
        };
        let (linked, present) = (names_in(&kept), names_in(&trash));
        linked
            .difference(&present)
            .try_for_each(|name| remove_all(&kept.join(name)))?;
        // Nothing is added to a folder in the trash later.
        for name in present.difference(&linked) {
            let folder = trash.join(name);
            let files = files_below(&folder, |inner| !has_packages(&folder.join(inner))).take(MOST_FILES);
            Copies::open(&folder, kept.join(name), 0)?.add(vec![(PathBuf::new(), files.collect())]);
        }
        Ok(())
    }

    /// The folder with the links, and the trash.
    fn kept_trash(&self) -> (PathBuf, PathBuf) {
        (
            self.snapshots.join(IGNORED).join(KEPT_TRASH),
            self.checkout.root().join(TRASH),
        )
    }

    /// `gc` leaves the empty trash behind, so what it has removed stays away.
    pub(super) fn restore_trash(&self) -> Result<()> {
        let (kept, trash) = self.kept_trash();
        if trash.exists() || !kept.exists() {
            return Ok(());
        }
        self.checkout.make_own_folder(TRASH)?;
        // The files may have been private through their folders alone.
        for folder in paths_in(&kept).filter_map(|folder| Some(trash.join(folder.file_name()?))) {
            DirBuilder::new().mode(0o700).create(&folder).at(&folder)?;
        }
        files_in(&kept)
            .iter()
            .try_for_each(|file| move_alone(&kept.join(file), &trash.join(file)).at(&trash))?;
        remove_all(&kept)
    }

    /// The run's folders in the trash that have earlier versions of files.
    fn trashed_versions(&self) -> Vec<PathBuf> {
        let prefix = format!("{}-{IGNORED}-", self.run);
        let folders = fs::read_dir(self.checkout.root().join(TRASH))
            .into_iter()
            .flatten()
            .flatten();
        let own = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(&prefix));
        own.map(|folder| folder.path()).collect()
    }

    /// The file as it was before the run first changed it.
    pub(super) fn earliest_version(&self, path: &Path) -> Option<PathBuf> {
        let versions = self
            .trashed_versions()
            .into_iter()
            .flat_map(|folder| [CHANGED, DELETED].map(|fate| folder.join(fate).join(path)));
        let dated = versions.filter_map(|file| Some((file.symlink_metadata().ok()?.modified().ok()?, file)));
        dated.min().map(|(_, file)| file)
    }

    /// It leaves out the files that have been put back.
    pub fn lost_ignored_files(&self) -> Vec<LostFiles> {
        let (root, own) = (self.checkout.root(), self.trashed_versions());
        let lost = [DELETED, CHANGED, OUTPUT].into_iter().filter_map(|fate| {
            let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
            for folder in own.iter().map(|folder| folder.join(fate)) {
                for file in files_in(&folder)
                    .into_iter()
                    .filter(|file| !is_same_file(&folder.join(file), &root.join(file)))
                {
                    folders.insert(folder.clone());
                    let output = file
                        .ancestors()
                        .filter(|outer| fate == OUTPUT && is_build_output(outer))
                        .last();
                    files.insert(output.map_or(file.clone(), |output| output.join("")));
                }
            }
            let mut files = Vec::from_iter(files);
            files.sort_by_key(|file| file.iter().any(|part| part == ".git"));
            let folder = match folders.len() {
                0 | 1 => folders.pop_first()?,
                _ => root
                    .join(TRASH)
                    .join(format!("{}-{IGNORED}-*", self.run))
                    .join(fate),
            };
            let fate = if fate == OUTPUT { "replaced" } else { fate };
            Some(LostFiles { fate, files, folder })
        });
        lost.collect()
    }
}
