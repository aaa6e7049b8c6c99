//! The user's files that no commit has, and that a call could copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::entry::Difference;
use super::saved_versions::SavedVersion;
use super::{Repository, Snapshots, fields, path_from};
use crate::error::Result;
use crate::folder_cache::FolderCache;
use crate::layout::users_root;
use crate::walk::is_build_output;

/// How many files of one ignored folder are listed, the shallowest first.
const MOST_IN_FOLDER: usize = 20_000;

pub(crate) struct UsersFiles {
    pub(super) checkout: PathBuf,
    /// The tree of the checkout's HEAD.
    pub(super) committed: String,
    /// Those that are in the run's trees, where the call may have edited them too.
    pub(super) uncommitted: BTreeMap<PathBuf, Difference>,
    /// The others. Each is a file's name, and the place of a version of it.
    pub(crate) on_disk: Vec<(PathBuf, PathBuf)>,
    pub(super) saved: Vec<SavedVersion>,
}

impl Snapshots {
    /// For a run that works in the checkout. `without_run` is the tree that its files would be without it.
    pub(crate) fn users_files_in_place(
        &self,
        without_run: &str,
        ignored: Vec<(PathBuf, PathBuf)>,
        saved: Vec<SavedVersion>,
    ) -> Result<UsersFiles> {
        Ok(UsersFiles {
            checkout: self.root.clone(),
            committed: self.head_of(&self.root)?.paths.tree.clone(),
            uncommitted: self.changes(&self.start()?.tree, without_run, &[])?,
            on_disk: ignored,
            saved,
        })
    }

    /// For a worktree. No supervisor watches the checkout from there, so the run remembers the versions that it finds now.
    pub(crate) fn users_files_in_checkout(&self, cache: &FolderCache) -> Result<UsersFiles> {
        let root = users_root(&self.root);
        let (committed, mut names) = self.files_in_no_commit(cache)?;
        names.sort_by_cached_key(|name| (name.ancestors().any(is_build_output), name.iter().count()));
        let saved = self.note_present_versions(root, &names)?;
        let in_folder = |folder: &Path, name: PathBuf| (name.clone(), folder.join(name));
        let of_set_up = self
            .made_by_set_up()
            .into_iter()
            .map(|name| in_folder(&self.root, name.into()));
        Ok(UsersFiles {
            checkout: root.to_owned(),
            committed,
            uncommitted: BTreeMap::new(),
            on_disk: names
                .into_iter()
                .map(|name| in_folder(root, name))
                .chain(of_set_up)
                .collect(),
            saved,
        })
    }

    /// The tree of the checkout's HEAD, and the checkout's files that it lacks or has otherwise.
    pub(crate) fn files_in_no_commit(&self, cache: &FolderCache) -> Result<(String, Vec<PathBuf>)> {
        let root = users_root(&self.root);
        let head = self.head_of(root)?;
        let checkout = Self {
            root: root.to_owned(),
            repository: head.repository.clone(),
            ..self.clone()
        };
        let groups = checkout.groups_outside(&head.paths, cache, MOST_IN_FOLDER);
        let mut names = Vec::from_iter(groups.into_iter().flat_map(|(_, files)| files));
        for repository in head.repository.iter() {
            names.extend(repository.modified_files_with_submodules()?);
        }
        names.extend(head.skipped_by_status.iter().cloned());
        Ok((head.paths.tree.clone(), names))
    }
}

impl Repository {
    /// People hide a local password from `git status` with `--skip-worktree` or `--assume-unchanged`.
    pub(super) fn files_that_status_skips(&self) -> Result<Vec<PathBuf>> {
        let index = self.git(&["ls-files", "-v", "-z"]).run()?;
        let marked = fields(&index).filter(|entry| {
            entry
                .first()
                .is_some_and(|tag| *tag == b'S' || tag.is_ascii_lowercase())
        });
        let paths = marked.filter_map(|entry| entry.get(2..)).map(path_from);
        Ok(paths.filter(|path| self.root.join(path).is_file()).collect())
    }
    fn modified_files_with_submodules(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.modified_files()?;
        for (path, inner) in self.checked_out(files.clone().into_iter())? {
            let inside = [
                inner.modified_files_with_submodules()?,
                inner.files_that_status_skips()?,
            ]
            .concat();
            files.extend(inside.into_iter().map(|file| path.join(file)));
        }
        Ok(files)
    }
}
