//! Updates the working files from one tree to another without ever losing a file.
//!
//! Git's own commands are unsafe here: `apply` removes every file before it writes any, and `read-tree`
//! overwrites ignored files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gatefold_core::Hash;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Snapshots;
use crate::error::{AdapterError, At, Result};
use crate::walk::content;

/// New files, staged in a side folder and ready to be renamed into place. Staging first means that a full
/// disk changes nothing.
#[derive(Debug)]
pub struct Replacement {
    root: PathBuf,
    /// Holds the new files before the replacement, and the old files after it.
    aside: PathBuf,
    /// The files to delete, each with the hash of its current content.
    deleted: Vec<(PathBuf, Hash)>,
    written: Vec<(PathBuf, Option<Hash>)>,
    /// The files with content that their blobs lack, because a clean filter drops it.
    pub filtered: Vec<PathBuf>,
    /// The paths that cannot be changed: a submodule that is not checked out, or a deleted file outside a
    /// sparse checkout.
    pub out_of_reach: Vec<PathBuf>,
}

const DELETED: &str = "deleted";
const REPLACED: &str = "replaced";

impl Snapshots {
    /// Stages the change. The files must match `from`, and `aside` must be an empty folder on the same file
    /// system.
    pub(crate) fn prepare_replacement(&self, from: &str, to: &str, aside: &Path) -> Result<Replacement> {
        let mut deleted = Vec::new();
        let mut written = Vec::new();
        let mut out_of_reach = Vec::new();
        for (path, change) in self.changes(from, to, &[])? {
            let there = if change.old.is_some() {
                hash_of(&self.root.join(&path)).ok()
            } else {
                None
            };
            match there {
                _ if change.is_of_submodule() => out_of_reach.push(path),
                _ if change.new.is_some() => written.push((path, there)),
                Some(there) => deleted.push((path, there)),
                None => out_of_reach.push(path),
            }
        }
        let deleted_paths = BTreeSet::from_iter(deleted.iter().map(|(path, _)| path));
        let (modified, added): (Vec<_>, Vec<_>) = written.iter().partition(|(_, there)| there.is_some());
        if let Some(obstacle) = added
            .iter()
            .find_map(|(path, _)| self.obstacle(path, &deleted_paths))
        {
            return Err(AdapterError::InTheWay(obstacle));
        }
        let old_paths = Vec::from_iter(modified.iter().map(|(path, _)| path).chain(deleted_paths));
        let filtered = self.unlike_their_blobs(from, &old_paths)?;
        let new_files = aside.join(REPLACED);
        self.check_out(
            to,
            &Vec::from_iter(written.iter().map(|(path, _)| path)),
            &new_files,
        )?;
        for (path, _) in modified {
            keep_permissions(&self.root.join(path), &new_files.join(path)).at(path)?;
        }
        // The hashes are valid only if the files did not change before they were hashed.
        let since = self.changes(from, &self.take_unnoted()?, &[])?;
        let mut paths = written
            .iter()
            .map(|(path, _)| path)
            .chain(old_paths)
            .chain(&out_of_reach);
        if let Some(saved) = paths.find(|path| since.contains_key(*path)) {
            return Err(AdapterError::SavedMeanwhile(saved.clone()));
        }
        Ok(Replacement {
            root: self.root.clone(),
            aside: aside.to_owned(),
            deleted,
            written,
            filtered,
            out_of_reach,
        })
    }

    /// The `paths` whose content differs from a checkout of `tree`, ignoring line endings.
    pub(crate) fn unlike_their_blobs(&self, tree: &str, paths: &[&PathBuf]) -> Result<Vec<PathBuf>> {
        let files = Vec::from_iter(paths.iter().map(|path| (*path, self.root.join(path))));
        let alike = self.like_their_blobs(tree, &files)?;
        let unlike = files.into_iter().filter(|(_, place)| !alike.contains(place));
        Ok(unlike.map(|(path, _)| path.clone()).collect())
    }

    /// Each of the `files` is a name, and the place of a version of it. Returns the places that have what a checkout of `tree` would.
    pub(crate) fn like_their_blobs(
        &self,
        tree: &str,
        files: &[(&PathBuf, PathBuf)],
    ) -> Result<BTreeSet<PathBuf>> {
        let scratch = self.scratch()?;
        let names = BTreeSet::from_iter(files.iter().map(|(name, _)| *name));
        self.check_out(tree, &Vec::from_iter(names), scratch.path())?;
        let lines = |path: &Path| {
            content(path)
                .map(|bytes| Vec::from_iter(bytes.into_iter().filter(|byte| *byte != b'\r')))
                .ok()
        };
        let alike = files
            .iter()
            .filter(|(name, place)| lines(place) == lines(&scratch.path().join(name)));
        Ok(alike.map(|(_, place)| place.clone()).collect())
    }

    /// Finds a file or folder that blocks `path` and is in no tree, such as an ignored file.
    fn obstacle(&self, path: &Path, deleted: &BTreeSet<&PathBuf>) -> Option<PathBuf> {
        let is_file = |path: &Path| {
            self.root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|about| !about.is_dir())
        };
        if let Some(file) = path
            .ancestors()
            .filter(|above| is_file(above))
            .last()
            .map(Path::to_owned)
        {
            return (!deleted.contains(&file)).then_some(file);
        }
        let inside: Vec<_> = fs::read_dir(self.root.join(path))
            .ok()?
            .flatten()
            .map(|entry| path.join(entry.file_name()))
            .collect();
        if inside.is_empty() {
            Some(path.to_owned())
        } else {
            inside.iter().find_map(|inner| self.obstacle(inner, deleted))
        }
    }
}

impl Replacement {
    /// Lets only the owner read the files that are to be added. A snapshot does not say which of them were private.
    pub fn make_added_files_private(&self) -> Result<()> {
        let added = self.written.iter().filter(|(_, there)| there.is_none());
        for file in added
            .map(|(path, _)| self.aside.join(REPLACED).join(path))
            .filter(|file| !file.is_symlink())
        {
            let mode = file.metadata().at(&file)?.permissions().mode();
            fs::set_permissions(&file, fs::Permissions::from_mode(mode & 0o700)).at(&file)?;
        }
        Ok(())
    }

    /// Moves the files into place, each atomically. Stops at a file that was saved meanwhile, and leaves that
    /// file unchanged.
    pub fn carry_out(&self) -> Result<()> {
        let check = |is_done: io::Result<bool>, path: &PathBuf| {
            if is_done.at(path)? {
                Ok(())
            } else {
                Err(AdapterError::SavedMeanwhile(path.clone()))
            }
        };
        for (path, there) in &self.deleted {
            check(
                delete(
                    &self.root.join(path),
                    &self.aside.join(DELETED).join(path),
                    *there,
                ),
                path,
            )?;
            remove_empty_folders(&self.root, path);
        }
        let new_files = self.aside.join(REPLACED);
        for (path, there) in &self.written {
            let place = self.root.join(path);
            let new = new_files.join(path);
            check(
                there.map_or_else(|| add(&new, &place), |there| replace(&place, &new, there)),
                path,
            )?;
            remove_empty_folders(&self.aside, &Path::new(REPLACED).join(path));
        }
        Ok(())
    }
}

/// `add`, `replace` and `delete` return false, and change nothing, if `place` is not as expected.
fn add(new: &Path, place: &Path) -> io::Result<bool> {
    fs::create_dir_all(place.with_file_name(""))?;
    let mut new = tempfile::TempPath::try_from_path(new)?;
    new.disable_cleanup(true);
    match new.persist_noclobber(place).map_err(|failed| failed.error) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        moved => moved.map(|()| true),
    }
}

/// Checks the old file again after the swap, when no editor can save over it any more.
fn replace(place: &Path, new: &Path, expected: Hash) -> io::Result<bool> {
    if hash_of(place).ok() != Some(expected) {
        return Ok(false);
    }
    exchange(new, place)?;
    if hash_of(new)? == expected {
        Ok(true)
    } else {
        exchange(new, place)?;
        Ok(false)
    }
}

fn delete(place: &Path, aside: &Path, expected: Hash) -> io::Result<bool> {
    if hash_of(place).ok() != Some(expected) {
        return Ok(false);
    }
    fs::create_dir_all(aside.with_file_name("")).and_then(|()| fs::rename(place, aside))?;
    if hash_of(aside)? == expected {
        Ok(true)
    } else {
        add(aside, place).map(|_| false)
    }
}

fn exchange(aside: &Path, place: &Path) -> io::Result<()> {
    // A network file system cannot exchange two files in one step.
    renameat_with(CWD, aside, CWD, place, RenameFlags::EXCHANGE).or_else(|_| {
        let old = aside.with_file_name(".gatefold-exchange");
        fs::hard_link(place, &old).or_else(|_| fs::copy(place, &old).map(drop))?;
        fs::rename(aside, place).and_then(|()| fs::rename(&old, aside))
    })
}

/// Removes the empty ancestors of `path` below `root`.
fn remove_empty_folders(root: &Path, path: &Path) {
    let mut folders = path
        .ancestors()
        .skip(1)
        .filter(|folder| !folder.as_os_str().is_empty());
    let _ = folders.try_for_each(|folder| fs::remove_dir(root.join(folder)));
}

fn hash_of(path: &Path) -> io::Result<Hash> {
    content(path).map(|bytes| Hash::of(&bytes))
}

/// Git knows only whether a file is executable, and a private file must stay private.
fn keep_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let old = old.symlink_metadata()?;
    let wanted = new.symlink_metadata()?;
    if !old.is_file() || !wanted.is_file() {
        return Ok(());
    }
    let mode = old.permissions().mode();
    let mode = match (mode & 0o100 != 0, wanted.permissions().mode() & 0o100 != 0) {
        (false, true) => mode | (mode & 0o444) >> 2,
        (true, false) => mode & !0o111,
        _ => mode,
    };
    fs::set_permissions(new, fs::Permissions::from_mode(mode))
}
