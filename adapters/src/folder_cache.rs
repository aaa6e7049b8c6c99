//! What each of a project's folders has, read again only once the folder has changed. Every call needs this, and few folders change
//! between two calls.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::env_files::is_env_file;
use crate::git::TreePaths;
use crate::walk::{entries_below, has_packages};

/// Some file systems keep times this coarsely, so a further change within it may leave the time as it is.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

/// The paths are relative to the project's top folder.
#[derive(Debug, Default)]
pub(crate) struct Folder {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) env_files: Vec<PathBuf>,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) has_packages: bool,
    /// Its inode and its change time.
    stamp: (u64, i64, i64),
    /// The latest answer of [`Self::outside`], after its tree.
    outside: Mutex<(String, Vec<(PathBuf, bool)>)>,
}

impl Folder {
    /// Its entries that `tree` lacks, and whether each is a folder.
    pub(crate) fn outside(&self, tree: &TreePaths) -> Vec<(PathBuf, bool)> {
        let mut known = self.outside.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 != tree.tree {
            let files = self.files.iter().filter(|file| !tree.has_file(file));
            let folders = self.folders.iter().filter(|inner| !tree.has(inner));
            let entries = files
                .map(|file| (file.clone(), false))
                .chain(folders.map(|inner| (inner.clone(), true)));
            *known = (tree.tree.clone(), entries.collect());
        }
        known.1.clone()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FolderCache(Arc<Mutex<HashMap<OsString, Arc<Folder>>>>);

impl FolderCache {
    /// `root` and the folders below it that `enters` chooses, the shallowest first.
    pub(crate) fn walk(
        &self,
        root: &Path,
        enters: impl Fn(&Path, &Folder) -> bool,
    ) -> impl Iterator<Item = Arc<Folder>> {
        let mut open = VecDeque::from([PathBuf::new()]);
        std::iter::from_fn(move || {
            loop {
                let path = open.pop_front()?;
                if let Some(folder) = self
                    .read(root, &path)
                    .filter(|folder| path.as_os_str().is_empty() || enters(&path, folder))
                {
                    open.extend(folder.folders.iter().cloned());
                    return Some(folder);
                }
            }
        })
    }

    fn read(&self, root: &Path, path: &Path) -> Option<Arc<Folder>> {
        let whole = root.join(path);
        let about = fs::symlink_metadata(&whole).ok().filter(fs::Metadata::is_dir)?;
        let stamp = (about.ino(), about.ctime(), about.ctime_nsec());
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(folder) = known
            .get(whole.as_os_str())
            .filter(|folder| folder.stamp == stamp)
        {
            return Some(folder.clone());
        }
        let changed = UNIX_EPOCH + Duration::from_secs(about.ctime().unsigned_abs());
        let is_settled = SystemTime::now() > changed + SETTLED_AFTER;
        let mut folder = Folder {
            stamp,
            has_packages: has_packages(&whole),
            ..Folder::default()
        };
        for (entry, is_folder) in entries_below(root, path.to_owned(), |_| false) {
            if is_folder {
                folder.folders.push(entry);
            } else {
                folder
                    .env_files
                    .extend(is_env_file(&entry).then(|| entry.clone()));
                folder.files.push(entry);
            }
        }
        let folder = Arc::new(folder);
        if is_settled {
            known.insert(whole.into(), folder.clone());
        }
        Some(folder)
    }
}
