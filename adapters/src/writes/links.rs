//! The files in the checkout that have several names. A write changes all of them.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::walk::{files_below, has_packages, is_only_for_tools};

/// A name outside the checkout is never found, so searching may take only one part in this many of the time.
const TIME_SHARE: u32 = 10;

pub(super) struct Links {
    root: PathBuf,
    /// Some may be out of date.
    names: HashMap<u64, BTreeSet<PathBuf>>,
    next_search: Instant,
}

impl Links {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            names: HashMap::new(),
            next_search: Instant::now(),
        }
    }

    /// Call before `from` is linked to `to`.
    pub(super) fn add(&mut self, from: &Path, to: &Path) {
        if let Some(about) = self.about(from) {
            self.names
                .entry(about.ino())
                .or_default()
                .extend([from.into(), to.into()]);
        }
    }

    /// Call before `from` is renamed.
    pub(super) fn rename(&mut self, from: &Path, to: &Path) {
        if self.about(from).is_some_and(|about| about.nlink() > 1) {
            self.add(from, to);
        }
    }

    pub(super) fn other_names(&mut self, path: &Path) -> Vec<PathBuf> {
        let Some(about) = self.about(path).filter(|about| about.nlink() > 1) else {
            return Vec::new();
        };
        let known = self.known_besides(path, about.ino());
        if known.len() as u64 + 1 >= about.nlink() || Instant::now() < self.next_search {
            return known;
        }
        self.search();
        self.known_besides(path, about.ino())
    }

    fn known_besides(&self, path: &Path, inode: u64) -> Vec<PathBuf> {
        let is_other =
            |name: &&PathBuf| *name != path && self.about(name).is_some_and(|about| about.ino() == inode);
        self.names
            .get(&inode)
            .into_iter()
            .flatten()
            .filter(is_other)
            .cloned()
            .collect()
    }

    fn search(&mut self) {
        let start = Instant::now();
        let is_users = |folder: &Path| {
            let folder = self.root.join(folder);
            !has_packages(&folder) && !is_only_for_tools(&folder)
        };
        for path in files_below(&self.root, is_users) {
            if let Some(about) = self.about(&path).filter(|about| about.nlink() > 1) {
                self.names.entry(about.ino()).or_default().insert(path);
            }
        }
        self.next_search = start + start.elapsed() * TIME_SHARE;
    }

    fn about(&self, path: &Path) -> Option<Metadata> {
        self.root
            .join(path)
            .symlink_metadata()
            .ok()
            .filter(Metadata::is_file)
    }
}
