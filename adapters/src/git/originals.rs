//! Finds a file of the user's by the content of its copy.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::UsersFiles;
use super::entry::Difference;
use super::private_files::name_of;
use super::saved_versions::SavedVersion;
use crate::writes::{Authors, Fingerprint, Stamp};

pub(super) struct Originals<'o> {
    root: &'o Path,
    checkout: &'o Path,
    authors: &'o Authors,
    /// By blob. Each is a file's name, and whether it had that content before the call.
    in_trees: HashMap<&'o str, Vec<(String, bool)>>,
    /// A written file of any other size need not be hashed.
    sizes: BTreeSet<u64>,
    /// See [`UsersFiles::on_disk`].
    on_disk: HashMap<Fingerprint, Vec<(PathBuf, PathBuf)>>,
    saved: HashMap<Fingerprint, Vec<&'o SavedVersion>>,
}

impl<'o> Originals<'o> {
    /// For the `changes` of the files in `root`. The earlier `copies` count too, since one may have outlasted its original.
    pub(super) fn new(
        root: &'o Path,
        changes: &'o BTreeMap<PathBuf, Difference>,
        users: &'o UsersFiles,
        copies: &BTreeMap<String, String>,
        authors: &'o Authors,
    ) -> Self {
        let mut in_trees = HashMap::<_, Vec<_>>::new();
        let mut add = |blob: &'o str, name, is_old| in_trees.entry(blob).or_default().push((name, is_old));
        let earlier = |path: &Path| changes.get(path)?.old.as_ref();
        for (path, change) in &users.uncommitted {
            change
                .new
                .iter()
                .for_each(|entry| add(&entry.id, name_of(path), !changes.contains_key(path)));
            earlier(path)
                .into_iter()
                .for_each(|entry| add(&entry.id, name_of(path), true));
        }
        let mut unchanged_copies = Vec::new();
        for (copy, original) in copies {
            match earlier(copy.as_ref()) {
                Some(entry) => add(&entry.id, original.clone(), true),
                None if changes.contains_key(Path::new(copy)) => {}
                None => unchanged_copies.push((original.into(), root.join(copy))),
            }
        }

        let size_of = |file: &Path| Some(file.symlink_metadata().ok().filter(Metadata::is_file)?.len());
        let wanted = BTreeSet::from_iter(changes.keys().filter_map(|path| size_of(&root.join(path))));
        let (mut on_disk, mut saved) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for version @ (_, file) in users.on_disk.iter().chain(&unchanged_copies) {
            if size_of(file).is_some_and(|size| wanted.contains(&size))
                && let Some(content) = Fingerprint::of(file)
            {
                on_disk.entry(content).or_default().push(version.clone());
            }
        }
        for version in users
            .saved
            .iter()
            .filter(|(_, content, _)| wanted.contains(&content.bytes))
        {
            saved.entry(version.1).or_default().push(version);
        }
        Self {
            root,
            checkout: &users.checkout,
            authors,
            in_trees,
            sizes: on_disk
                .keys()
                .chain(saved.keys())
                .map(|content| content.bytes)
                .collect(),
            on_disk,
            saved,
        }
    }

    /// The name of a file that the run may have copied to `path`.
    pub(super) fn of(&self, path: &Path, change: &Difference) -> Option<String> {
        let mut equal = self.in_trees.get(&*change.new.as_ref()?.id).into_iter().flatten();
        if let Some((name, _)) = equal.find(|(name, is_old)| *is_old || !self.is_later(name.as_ref(), path)) {
            return Some(name.clone());
        }
        let (own, is_new) = (self.root.join(path), change.old.is_none());
        let about = own
            .symlink_metadata()
            .ok()
            .filter(|about| self.sizes.contains(&about.len()))?;
        let content = Fingerprint::of(&own)?;
        let mut on_disk = self.on_disk.get(&content).into_iter().flatten();
        let original = on_disk.find(|(name, file)| match *file == self.checkout.join(name) {
            // The user's watcher copies each edit into an ignored folder. Without a log, a further write of the call's hides who was first.
            true => is_new && !self.is_later(name, path),
            false => is_new || name != path,
        });
        original.map(|(name, _)| name_of(name)).or_else(|| {
            let unhashed = Fingerprint {
                hash: None,
                ..content
            };
            let mut saved = [content, unhashed]
                .into_iter()
                .filter_map(|content| self.saved.get(&content))
                .flatten();
            let (name, ..) = saved.find(|(name, _, stamp)| {
                let file = self.checkout.join(name);
                let differs = || Stamp::of(&file) == Some(*stamp) && Fingerprint::of(&file) != Some(content);
                file != own && !self.authors.was_first((&about, content), stamp.changed) && !differs()
            })?;
            Some(name.clone())
        })
    }

    /// Whether the user's file `name` got its content only after the run had written that to `path`.
    fn is_later(&self, name: &Path, path: &Path) -> bool {
        let (theirs, own) = (self.checkout.join(name), self.root.join(path));
        match (theirs.metadata(), own.metadata(), Fingerprint::of(&own)) {
            (Ok(theirs), Ok(own), Some(content)) => self
                .authors
                .was_first((&own, content), (theirs.mtime(), theirs.mtime_nsec())),
            _ => false,
        }
    }
}
