//! The files in the checkout that have several names. A write changes all of them.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gatefold_core::Time;

use super::versions::now_for_files;
use crate::walk::{changed_at, linked_files, may_have_users_files};

pub(super) struct Links {
    root: PathBuf,
    by_inode: HashMap<u64, Names>,
    searched_at: Option<Time>,
}

#[derive(Default)]
struct Names {
    /// Some may be out of date.
    known: BTreeSet<PathBuf>,
    /// How many a search would not find, such as those outside the checkout.
    elsewhere: u64,
}

impl Links {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            by_inode: HashMap::new(),
            searched_at: None,
        }
    }

    /// Call before `from` is linked to `to`.
    pub(super) fn add(&mut self, from: &Path, to: &Path) {
        if let Some(about) = self.about(from) {
            // Afterwards, the file's change time would suggest that somebody else has linked it.
            if !self.by_inode.contains_key(&about.ino()) {
                self.other_names(from);
            }
            let names = self.by_inode.entry(about.ino()).or_default();
            names.known.extend([from.into(), to.into()]);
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
        let missing = |others: &[PathBuf]| about.nlink().saturating_sub(others.len() as u64 + 1);
        let mut others = self.known_besides(path, about.ino());
        let may_have_new_name = match self.by_inode.get(&about.ino()) {
            Some(names) => missing(&others) > names.elsewhere,
            None => changed_at(&self.root.join(path)) >= self.searched_at,
        };
        if may_have_new_name {
            self.search();
            others = self.known_besides(path, about.ino());
        }
        let names = self.by_inode.entry(about.ino()).or_default();
        names.known.insert(path.to_owned());
        names.elsewhere = missing(&others);
        others
    }

    fn known_besides(&self, path: &Path, inode: u64) -> Vec<PathBuf> {
        let is_other =
            |name: &&PathBuf| *name != path && self.about(name).is_some_and(|about| about.ino() == inode);
        let known = self
            .by_inode
            .get(&inode)
            .into_iter()
            .flat_map(|names| &names.known);
        known.filter(is_other).cloned().collect()
    }

    fn search(&mut self) {
        self.searched_at = Some(now_for_files());
        let mut found = HashMap::<_, (u64, Vec<_>)>::new();
        for (path, about) in linked_files(&self.root, |folder| may_have_users_files(&self.root.join(folder)))
        {
            found
                .entry(about.ino())
                .or_insert((about.nlink(), Vec::new()))
                .1
                .push(path);
        }
        for (inode, (count, paths)) in found {
            self.by_inode.entry(inode).or_default().known.extend(paths);
            let present = self.known_besides(Path::new(""), inode).len() as u64;
            self.by_inode.entry(inode).or_default().elsewhere = count.saturating_sub(present);
        }
    }

    fn about(&self, path: &Path) -> Option<Metadata> {
        self.root
            .join(path)
            .symlink_metadata()
            .ok()
            .filter(Metadata::is_file)
    }
}
