//! A folder with copies of some of the checkout's files, within limits.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{At, Result};
use crate::trash::remove_all;
use crate::walk::{DRAFT, changed_at, copy_file, files_below};

pub(super) const MOST_FILES: usize = 20_000;
/// Each path that is not copied costs the sandbox a mount.
pub(super) const MOST_READ_ONLY: usize = 1000;

/// A file or folder, and the files to copy of it.
type Group = (PathBuf, Vec<PathBuf>);

pub(super) struct Copies<'r> {
    root: &'r Path,
    folder: PathBuf,
    /// The bytes that may still be copied.
    room: u64,
    /// The files that are there, and whether each is a copy rather than a hard link.
    present: HashMap<PathBuf, bool>,
}

impl<'r> Copies<'r> {
    /// Removes the copies of the files in `root` that have changed since.
    pub(super) fn open(root: &'r Path, folder: PathBuf, mut room: u64) -> Result<Self> {
        let mut present = HashMap::new();
        for path in files_in(&folder) {
            let copy = folder.join(&path);
            if is_untouched(&copy, &root.join(&path)) {
                let own = copy.symlink_metadata().ok().filter(|about| about.nlink() == 1);
                room = room.saturating_sub(own.as_ref().map_or(0, |about| about.len()));
                present.insert(path, own.is_some());
            } else {
                fs::remove_file(&copy).at(&copy)?;
            }
        }
        let free = rustix::fs::statvfs(folder.with_file_name(""))
            .map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        Ok(Self {
            root,
            folder,
            room: room.min(free / 10),
            present,
        })
    }

    /// Copies the smallest groups and files first, and links the rest, up to `most_kept` in all.
    /// Returns the files that have no copy, or their group if they are many.
    pub(super) fn add(mut self, mut groups: Vec<Group>, most_kept: usize) -> Vec<PathBuf> {
        groups.sort_by_key(|(_, files)| files.len());
        let (mut files, mut uncopied, mut count) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
        for (top, paths) in &groups {
            let most_links = most_kept.saturating_sub(count);
            count += paths.len();
            let fits = count <= MOST_FILES;
            if !fits {
                uncopied.insert(top, vec![top]);
            }
            let new = paths.iter().filter(|path| self.present.get(*path) != Some(&true));
            let new =
                new.filter_map(|path| Some((self.root.join(path).symlink_metadata().ok()?, path, top, fits)));
            files.extend(new.take(most_links));
        }
        files.sort_by_key(|(about, ..)| about.len());
        for (about, path, top, fits) in files {
            let is_wanted = fits && about.is_file();
            let is_copied =
                !self.present.contains_key(path) && self.copy_or_link(path, is_wanted.then_some(about.len()));
            if is_wanted && !is_copied {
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
        uncopied.into_iter().flat_map(briefly).cloned().collect()
    }

    /// It copies only a file whose `size` is given and fits. Returns whether it did.
    fn copy_or_link(&mut self, path: &Path, size: Option<u64>) -> bool {
        let (from, to) = (self.root.join(path), self.folder.join(path));
        // A folder may have had this name.
        _ = remove_all(&to);
        if let Some(size) = size.filter(|size| *size <= self.room && copy_file(&from, &to).is_ok()) {
            self.room -= size;
            return true;
        }
        // A hard link fails for another user's file, and across file systems.
        _ = fs::create_dir_all(to.with_file_name("")).and_then(|()| match fs::read_link(&from) {
            Ok(target) => std::os::unix::fs::symlink(target, &to),
            Err(_) => fs::hard_link(&from, &to),
        });
        false
    }
}

/// The files below `folder`, relative to it.
pub(super) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_draft = |file: &PathBuf| {
        file.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(DRAFT))
    };
    files_below(folder, |_| true)
        .filter(|file| !is_draft(file))
        .collect()
}

/// Whether `present` has not been written since `kept` was made of it.
pub(super) fn is_untouched(kept: &Path, present: &Path) -> bool {
    let stamp = |path: &Path| {
        path.symlink_metadata()
            .ok()
            .map(|about| (about.len(), about.modified().ok()))
    };
    stamp(kept) == stamp(present) && changed_at(present) <= changed_at(kept)
}
