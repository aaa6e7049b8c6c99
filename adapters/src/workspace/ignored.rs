//! Keeps a person's ignored files, which no snapshot has, while a call can write in their checkout.
//!
//! They are copied beside the run's snapshots. Those that do not fit are read-only in the sandbox. Without one they get a
//! hard link, which costs no space and outlasts `rm` and `git clean -x`, but not a write in place.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{AdapterError, At, Result};
use crate::git::{fields, path_from, path_list};
use crate::layout::TRASH;
use crate::trash::remove_all;
use crate::walk::{DRAFT, changed_at, copy_file, files_below, is_same_file};

const IGNORED: &str = "ignored";
/// These are in that folder. `CALLS` has an empty file for each call that may be writing.
const KEPT: &str = "kept";
const CALLS: &str = "calls";
const UNCOPIED: &str = "uncopied";
const DELETED: &str = "deleted";
const CHANGED: &str = "changed";
const MOST_FILES: usize = 20_000;
const MOST_COPIED_BYTES: u64 = 1 << 30;
/// Each costs the sandbox a mount.
const MOST_READ_ONLY: usize = 1000;

/// Ignored files that the checkout has lost during a run, and that the trash has.
pub struct LostFiles {
    /// `deleted` or `changed`.
    pub fate: &'static str,
    pub files: Vec<PathBuf>,
    /// Has a `*` if several calls have each left one.
    pub folder: PathBuf,
}

/// The files below `folder`, relative to it.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_draft = |file: &PathBuf| {
        file.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(DRAFT))
    };
    files_below(folder, |_| true)
        .filter(|file| !is_draft(file))
        .collect()
}

/// Whether `present` has not been written since `kept` was made of it.
fn is_untouched(kept: &Path, present: &Path) -> bool {
    let stamp = |path: &Path| {
        path.symlink_metadata()
            .ok()
            .map(|about| (about.len(), about.modified().ok()))
    };
    stamp(kept) == stamp(present) && changed_at(present) <= changed_at(kept)
}

impl RunWorkspace {
    /// Call before `call` can write. `tree` has the files that need no keeping. Returns the files and folders that
    /// could not be copied.
    pub(crate) fn keep_ignored_files(
        &self,
        call: &str,
        tree: &str,
        is_confined: bool,
    ) -> Result<Vec<PathBuf>> {
        let folder = self.snapshots.join(IGNORED);
        let (calls, list) = (folder.join(CALLS), folder.join(UNCOPIED));
        fs::create_dir_all(&calls).at(&calls)?;
        // While another call is at work, a change may be its doing, and the earlier version must stay.
        if fs::read_dir(&calls).at(&calls)?.next().is_none() {
            fs::write(&list, path_list(self.refresh_kept_files(&folder, tree)?)).at(&list)?;
        }
        let uncopied = Vec::from_iter(fields(&fs::read(&list).unwrap_or_default()).map(path_from));
        if is_confined && uncopied.len() > MOST_READ_ONLY {
            return Err(AdapterError::TooManyIgnored(uncopied.len()));
        }
        fs::write(calls.join(call), "").at(&calls)?;
        Ok(uncopied)
    }

    fn refresh_kept_files(&self, folder: &Path, tree: &str) -> Result<Vec<PathBuf>> {
        let (root, kept) = (self.checkout.root(), folder.join(KEPT));
        let mut room = MOST_COPIED_BYTES;
        let mut current = HashMap::new();
        for path in files_in(&kept) {
            let copy = kept.join(&path);
            if is_untouched(&copy, &root.join(&path)) {
                let own = copy.symlink_metadata().ok().filter(|about| about.nlink() == 1);
                room = room.saturating_sub(own.as_ref().map_or(0, |about| about.len()));
                current.insert(path, own.is_some());
            } else {
                fs::remove_file(&copy).at(&copy)?;
            }
        }
        let free = rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        room = room.min(free / 10);

        let groups = self.files_to_keep(tree)?;
        let (mut files, mut uncopied, mut count) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
        for (top, paths) in &groups {
            count += paths.len();
            let fits = count <= MOST_FILES;
            if !fits {
                uncopied.insert(top, vec![top]);
            }
            let new = paths.iter().filter(|path| current.get(*path) != Some(&true));
            let new =
                new.filter_map(|path| Some((root.join(path).symlink_metadata().ok()?, path, top, fits)));
            files.extend(new.take((2 * MOST_FILES).saturating_sub(count - paths.len())));
        }
        files.sort_by_key(|(about, ..)| about.len());
        for (about, path, top, fits) in files {
            let (from, to) = (root.join(path), kept.join(path));
            if !current.contains_key(path) {
                // A folder may have had this name.
                _ = remove_all(&to);
                if fits && about.is_file() && about.len() <= room && copy_file(&from, &to).is_ok() {
                    room -= about.len();
                    continue;
                }
                // A hard link fails for another user's file, and across file systems.
                _ = fs::create_dir_all(to.with_file_name("")).and_then(|()| match fs::read_link(&from) {
                    Ok(target) => std::os::unix::fs::symlink(target, &to),
                    Err(_) => fs::hard_link(&from, &to),
                });
            }
            if fits && about.is_file() {
                uncopied.entry(top).or_default().push(path);
            }
        }
        let briefly = |(top, paths): (_, Vec<_>)| {
            if paths.len() > MOST_READ_ONLY / 10 {
                vec![top]
            } else {
                paths
            }
        };
        Ok(uncopied.into_iter().flat_map(briefly).cloned().collect())
    }

    /// The files that no snapshot has in full, by their outermost such path. The smallest groups come first.
    fn files_to_keep(&self, tree: &str) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
        let snapshots = self.snapshots()?;
        let mut groups = snapshots.groups_outside(&*self.paths_of(tree)?, &self.folders, MOST_FILES + 1);
        if self.lossy_filters.get().is_none() {
            _ = self.lossy_filters.set(snapshots.lossy_filters()?);
        }
        for filter in self.lossy_filters.get().into_iter().flatten() {
            groups.extend(
                snapshots
                    .files_with_filter(filter)?
                    .into_iter()
                    .map(|file| (file.clone(), vec![file])),
            );
        }
        groups.sort_by_key(|(_, files)| files.len());
        Ok(groups)
    }

    /// Call once `call` has ended.
    pub(crate) fn look_for_lost_files(&self, call: &str) -> Result<()> {
        let folder = self.snapshots.join(IGNORED);
        let mark = folder.join(CALLS).join(call);
        if mark.exists() {
            self.trash_earlier_versions()?;
            fs::remove_file(&mark).at(&mark)?;
        }
        Ok(())
    }

    /// Moves the kept versions of the files that have been deleted or changed to the trash.
    fn trash_earlier_versions(&self) -> Result<()> {
        let kept = self.snapshots.join(IGNORED).join(KEPT);
        let trash = TrashFolder::new(&self.checkout, &self.run, IGNORED);
        for path in files_in(&kept) {
            let (earlier, present) = (kept.join(&path), self.checkout.root().join(&path));
            let fate = match present.symlink_metadata() {
                _ if is_untouched(&earlier, &present) || is_same_file(&earlier, &present) => continue,
                Ok(about) if !about.is_dir() => CHANGED,
                _ => DELETED,
            };
            let to = trash.open()?.join(fate).join(&path);
            // The store may be on another file system.
            fs::create_dir_all(to.with_file_name(""))
                .and_then(|()| fs::rename(&earlier, &to))
                .or_else(|_| copy_file(&earlier, &to).and_then(|()| fs::remove_file(&earlier)))
                .at(&to)?;
        }
        Ok(())
    }

    /// Drops what is kept. Only for a run that has no call under way.
    pub fn release_ignored_files(&self) -> Result<()> {
        let folder = self.snapshots.join(IGNORED);
        // A driver was killed before it had looked.
        if fs::read_dir(folder.join(CALLS)).is_ok_and(|mut calls| calls.next().is_some()) {
            self.trash_earlier_versions()?;
        }
        remove_all(&folder)
    }

    /// It leaves out the files that have been put back.
    pub fn lost_ignored_files(&self) -> Vec<LostFiles> {
        let (root, prefix) = (self.checkout.root(), format!("{}-{IGNORED}-", self.run));
        let folders = fs::read_dir(root.join(TRASH)).into_iter().flatten().flatten();
        let own = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(&prefix));
        let own = Vec::from_iter(own.map(|folder| folder.path()));
        let lost = [DELETED, CHANGED].into_iter().filter_map(|fate| {
            let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
            for folder in own.iter().map(|folder| folder.join(fate)) {
                for file in files_in(&folder)
                    .into_iter()
                    .filter(|file| !is_same_file(&folder.join(file), &root.join(file)))
                {
                    files.insert(file);
                    folders.insert(folder.clone());
                }
            }
            let mut files = Vec::from_iter(files);
            files.sort_by_key(|file| file.iter().any(|part| part == ".git"));
            let folder = match folders.len() {
                0 | 1 => folders.pop_first()?,
                _ => root.join(TRASH).join(format!("{prefix}*")).join(fate),
            };
            Some(LostFiles { fate, files, folder })
        });
        lost.collect()
    }
}
