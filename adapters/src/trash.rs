//! The trash keeps removed files that may be the only copy of something. Only `gc` empties it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use gatefold_core::RunId;

use crate::Checkout;
use crate::error::{At, Result};
use crate::layout::TRASH;

/// One folder in a project's trash. It is made when it is first needed, and removed again if it stays empty.
#[derive(Debug)]
pub struct TrashFolder {
    checkout: Checkout,
    prefix: String,
    path: std::sync::OnceLock<PathBuf>,
}

impl TrashFolder {
    /// `why` names the operation, and becomes part of the folder's name.
    pub fn new(checkout: &Checkout, run: &RunId, why: &str) -> Self {
        Self {
            checkout: checkout.clone(),
            prefix: format!("{run}-{why}-"),
            path: Default::default(),
        }
    }

    pub(crate) fn open(&self) -> Result<&Path> {
        if let Some(path) = self.path.get() {
            return Ok(path);
        }
        self.checkout.make_own_folder(TRASH)?;
        let trash = self.checkout.root().join(TRASH);
        let private = fs::Permissions::from_mode(0o700);
        let made = tempfile::Builder::new()
            .prefix(&self.prefix)
            .permissions(private)
            .tempdir_in(&trash)
            .at(&trash)?;
        Ok(self.path.get_or_init(|| made.keep()))
    }

    /// Moves `path`, if it exists, into this folder as `name`.
    pub fn take(&self, path: &Path, name: impl AsRef<Path>) -> Result<()> {
        let Ok(about) = path.symlink_metadata() else {
            return Ok(());
        };
        let new = self.open()?.join(name);
        // Moving a folder rewrites its `..` entry, which needs write permission.
        if about.is_dir() {
            make_writable(path).at(path)?;
        }
        fs::create_dir_all(new.with_file_name(""))
            .and_then(|()| fs::rename(path, &new))
            .at(path)
    }

    /// The folder's path, unless it is empty.
    pub fn path(&self) -> Option<&Path> {
        let has_files = |path: &&Path| fs::read_dir(path).is_ok_and(|mut inside| inside.next().is_some());
        self.path.get().map(PathBuf::as_path).filter(has_files)
    }

    /// Deletes the folder, when its files turn out not to be needed.
    pub fn discard(&self) {
        if let Some(path) = self.path.get() {
            let _ = remove_all(path);
        }
    }
}

impl Drop for TrashFolder {
    fn drop(&mut self) {
        if let Some(path) = self.path.get() {
            let _ = fs::remove_dir(path);
        }
    }
}

impl Checkout {
    /// Empties the trash, and returns the number of folders removed.
    pub fn empty_trash(&self) -> Result<usize> {
        let entries = fs::read_dir(self.root().join(TRASH))
            .into_iter()
            .flatten()
            .flatten();
        let folders =
            Vec::from_iter(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())));
        for folder in &folders {
            remove_all(&folder.path())?;
        }
        Ok(folders.len())
    }
}

fn make_writable(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o700 == 0o700 {
        Ok(())
    } else {
        fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700))
    }
}

/// Lets these files be removed or replaced. Tests leave read-only folders behind.
pub(crate) fn make_folders_writable<'p>(root: &Path, files: impl IntoIterator<Item = &'p PathBuf>) {
    let folders = std::collections::BTreeSet::from_iter(files.into_iter().filter_map(|file| file.parent()));
    for folder in folders
        .into_iter()
        .filter(|folder| crate::layout::refuse_links(root, folder).is_ok())
    {
        _ = make_writable(&root.join(folder));
    }
}

/// Removes a folder if it exists, even one with read-only folders in it, such as Go's module cache.
pub(crate) fn remove_all(folder: &Path) -> Result<()> {
    let mut pending = Vec::new();
    if folder.is_dir() && !folder.is_symlink() {
        pending.push(folder.to_owned());
    }
    while let Some(next) = pending.pop() {
        let entries = make_writable(&next)
            .and_then(|()| fs::read_dir(&next))
            .at(&next)?
            .flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    // A git that outlived a killed Gatefold may still be adding files.
    for _ in 0..100 {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                std::thread::sleep(Duration::from_millis(50))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            removed => return removed.at(folder),
        }
    }
    fs::remove_dir_all(folder).at(folder)
}
