//! A folder with copies of some of the checkout's files, within limits.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{At, Result};
use crate::trash::remove_all;
use crate::walk::{DRAFT, copy_file, files_below, free_space, is_untouched};

pub(super) const MOST_FILES: usize = 20_000;
/// Each path that is not copied costs the sandbox a mount.
pub(super) const MOST_READ_ONLY: usize = 1000;

/// A file or folder, and the files to copy of it.
pub(super) type Group = (PathBuf, Vec<PathBuf>);

pub(super) struct Copies<'r> {
    root: &'r Path,
    folder: PathBuf,
    /// The bytes that may still be copied.
    room: u64,
    /// The free space that copies past the limits must leave.
    reserve: u64,
    /// The files that are there, and whether each is a copy rather than a hard link.
    present: HashMap<PathBuf, bool>,
}

impl<'r> Copies<'r> {
    /// Removes the copies of the files in `root` that have changed since.
    pub(super) fn open(root: &'r Path, folder: PathBuf, most_bytes: u64) -> Result<Self> {
        let (mut present, mut copied) = (HashMap::new(), 0);
        for path in files_in(&folder) {
            let copy = folder.join(&path);
            if is_untouched(&copy, &root.join(&path)) {
                let own = copy.symlink_metadata().ok().filter(|about| about.nlink() == 1);
                copied += own.as_ref().map_or(0, |about| about.len());
                present.insert(path, own.is_some());
            } else {
                fs::remove_file(&copy).at(&copy)?;
            }
        }
        let free = free_space(&folder);
        Ok(Self {
            root,
            folder,
            room: most_bytes.saturating_sub(copied).min(free / 10),
            reserve: (free + copied) / 2,
            present,
        })
    }

    /// Copies the smallest groups and files first, and links the rest, up to twice as many in all.
    /// Returns the files that have no copy, or their group if they are many.
    pub(super) fn add(mut self, mut groups: Vec<Group>) -> Vec<PathBuf> {
        groups.sort_by_key(|(_, files)| files.len());
        let (mut files, mut uncopied, mut count) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
        for (top, paths) in &groups {
            let most_links = (2 * MOST_FILES).saturating_sub(count);
            count += paths.len();
            let fits = count <= MOST_FILES;
            if !fits {
                uncopied.insert(top, vec![top]);
            }
            files.extend(
                self.without_copy(paths)
                    .map(|(about, path)| (about, path, top, fits))
                    .take(most_links),
            );
        }
        files.sort_by_key(|(about, ..)| about.len());
        for (about, path, top, fits) in files {
            let is_wanted = fits && about.is_file();
            let is_copied = is_wanted && self.copy_within_limits(path, about.len());
            if !is_copied {
                self.link(path);
            }
            if is_wanted && !is_copied {
                uncopied.entry(top).or_default().push(path);
            }
        }
        briefly(uncopied)
    }

    /// As [`add`](Self::add), for files that a build must be able to write. So past the limits, a file that cannot be
    /// linked, or needs more than a link, is copied if the disk has room. Returns those that are left.
    pub(super) fn add_output(mut self, groups: &[Group], links_suffice: bool) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (top, paths) in groups {
            files.extend(self.without_copy(paths).map(|(about, path)| (about, path, top)));
        }
        files.sort_by_key(|(about, ..)| about.len());
        let mut unkept = BTreeMap::<_, Vec<_>>::new();
        for (number, (about, path, top)) in (self.present.len()..).zip(files) {
            if !about.is_file() {
                self.link(path);
                continue;
            }
            let is_kept = (number < MOST_FILES && self.copy_within_limits(path, about.len()))
                || (links_suffice && self.link(path))
                || self.copy_if_disk_has_room(path, about.len());
            if !is_kept {
                self.link(path);
                unkept.entry(top).or_default().push(path);
            }
        }
        briefly(unkept)
    }

    fn without_copy<'p>(&self, paths: &'p [PathBuf]) -> impl Iterator<Item = (fs::Metadata, &'p PathBuf)> {
        let new = paths.iter().filter(|path| self.present.get(*path) != Some(&true));
        new.filter_map(|path| Some((self.root.join(path).symlink_metadata().ok()?, path)))
    }

    /// A file that did not fit before is not tried again.
    fn copy_within_limits(&mut self, path: &Path, size: u64) -> bool {
        let is_copied = !self.present.contains_key(path) && size <= self.room && self.copy(path);
        self.room -= if is_copied { size } else { 0 };
        is_copied
    }

    /// It asks the disk each time, since a copy costs nothing where files can share their blocks, as on APFS.
    fn copy_if_disk_has_room(&self, path: &Path, size: u64) -> bool {
        free_space(&self.folder) >= self.reserve.saturating_add(size) && self.copy(path)
    }

    fn copy(&self, path: &Path) -> bool {
        let to = self.folder.join(path);
        // A folder may have had this name.
        _ = fs::remove_dir_all(&to);
        copy_file(&self.root.join(path), &to).is_ok()
    }

    /// A hard link fails for another user's file, and across file systems.
    fn link(&self, path: &Path) -> bool {
        if self.present.contains_key(path) {
            return true;
        }
        let (from, to) = (self.root.join(path), self.folder.join(path));
        _ = remove_all(&to);
        let linked = fs::create_dir_all(to.with_file_name("")).and_then(|()| match fs::read_link(&from) {
            Ok(target) => std::os::unix::fs::symlink(target, &to),
            Err(_) => fs::hard_link(&from, &to),
        });
        linked.is_ok()
    }
}

/// The files of each group, or the group itself if they are many.
fn briefly(groups: BTreeMap<&PathBuf, Vec<&PathBuf>>) -> Vec<PathBuf> {
    let paths_of = |(top, paths): (_, Vec<_>)| {
        if paths.len() > MOST_READ_ONLY / 10 {
            vec![top]
        } else {
            paths
        }
    };
    groups.into_iter().flat_map(paths_of).cloned().collect()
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

/// Moves a kept file. If it is a hard link to one that has only been renamed, `to` is a copy, which no later write can reach.
pub(super) fn move_alone(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || copy_file(from, to).and_then(|()| fs::remove_file(from));
    let is_shared = from
        .symlink_metadata()
        .is_ok_and(|about| about.is_file() && about.nlink() > 1);
    if is_shared && copy().is_ok() {
        return Ok(());
    }
    fs::create_dir_all(to.with_file_name(""))?;
    // The store may be on another file system.
    fs::rename(from, to).or_else(|_| copy())
}
