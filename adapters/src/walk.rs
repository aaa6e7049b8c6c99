//! Looking at the files on disk, without git.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gatefold_core::Time;

use crate::layout::OWN_FOLDER;

const PACKAGE_FOLDERS: [&str; 5] = ["node_modules", "vendor", "venv", "site-packages", "__pycache__"];
const OUTPUT_FOLDERS: [&str; 6] = ["target", "dist", "build", "out", "coverage", "htmlcov"];

/// The files below `root`, relative to it, the shallowest first. `enters` chooses the folders. Links are not followed,
/// and the root's own `.git` and Gatefold's folders are left out.
pub(crate) fn files_below(root: &Path, enters: impl Fn(&Path) -> bool) -> impl Iterator<Item = PathBuf> {
    let mut folders = VecDeque::from([PathBuf::new()]);
    let next_folder = move || {
        let folder = folders.pop_front()?;
        let mut files = Vec::new();
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            match entry.file_type() {
                _ if path == Path::new(".git") || path.ends_with(OWN_FOLDER) => {}
                Ok(kind) if kind.is_dir() => folders.extend(enters(&path).then_some(path)),
                Ok(kind) if kind.is_file() || kind.is_symlink() => files.push(path),
                _ => {}
            }
        }
        Some(files)
    };
    std::iter::from_fn(next_folder).flatten()
}

/// Whether the folder has installed packages, or says that it is a cache.
pub(crate) fn has_packages(folder: &Path) -> bool {
    PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name))
        || ["CACHEDIR.TAG", "pyvenv.cfg"]
            .iter()
            .any(|sign| folder.join(sign).exists())
}

pub(crate) fn is_named_like_output(folder: &Path) -> bool {
    OUTPUT_FOLDERS.iter().any(|name| folder.ends_with(name))
}

/// When the file was last written or renamed. Unlike its modification time, no program can set this.
pub(crate) fn changed_at(path: &Path) -> Option<Time> {
    let about = path.symlink_metadata().ok()?;
    u64::try_from(about.ctime() * 1000 + about.ctime_nsec() / 1_000_000)
        .ok()
        .map(Time)
}
