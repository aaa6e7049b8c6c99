//! Finds a file of the user's that no tree has, by the content of its copy.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::private_files::name_of;
use super::saved_versions::SavedVersion;
use crate::writes::{Authors, Fingerprint, Stamp};

pub(super) struct Originals<'o> {
    root: &'o Path,
    authors: &'o Authors,
    /// A written file of any other size need not be hashed.
    sizes: BTreeSet<u64>,
    /// Each is a file's name, and the place of a version of it.
    ignored: HashMap<Fingerprint, Vec<&'o (PathBuf, PathBuf)>>,
    saved: HashMap<Fingerprint, Vec<&'o SavedVersion>>,
}

impl<'o> Originals<'o> {
    /// It has only those that are as large as one of the `written` files.
    pub(super) fn new<'p>(
        root: &'o Path,
        written: impl Iterator<Item = &'p PathBuf>,
        ignored: &'o [(PathBuf, PathBuf)],
        (authors, saved): (&'o Authors, &'o [SavedVersion]),
    ) -> Self {
        let size_of = |file: &Path| Some(file.symlink_metadata().ok().filter(Metadata::is_file)?.len());
        let wanted = BTreeSet::from_iter(written.filter_map(|path| size_of(&root.join(path))));
        let (mut by_content, mut saved_by_content) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for version in ignored
            .iter()
            .filter(|(_, file)| size_of(file).is_some_and(|size| wanted.contains(&size)))
        {
            if let Some(content) = Fingerprint::of(&version.1) {
                by_content.entry(content).or_default().push(version);
            }
        }
        for version in saved
            .iter()
            .filter(|(_, content, _)| wanted.contains(&content.bytes))
        {
            saved_by_content.entry(version.1).or_default().push(version);
        }
        Self {
            root,
            authors,
            sizes: by_content
                .keys()
                .chain(saved_by_content.keys())
                .map(|content| content.bytes)
                .collect(),
            ignored: by_content,
            saved: saved_by_content,
        }
    }

    /// The name of a file that the call may have copied to `path`.
    pub(super) fn of(&self, path: &Path, is_new: bool) -> Option<String> {
        let own = self.root.join(path);
        let about = own
            .symlink_metadata()
            .ok()
            .filter(|about| self.sizes.contains(&about.len()))?;
        let content = Fingerprint::of(&own)?;
        let mut ignored = self.ignored.get(&content).into_iter().flatten();
        let original = ignored.find(|(name, file)| match *file == self.root.join(name) {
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
                let file = self.root.join(name);
                let differs = || Stamp::of(&file) == Some(*stamp) && Fingerprint::of(&file) != Some(content);
                file != own && !self.authors.was_first((&about, content), stamp.changed) && !differs()
            })?;
            Some(name.clone())
        })
    }

    /// Whether the user's file `name` got its content only after the run had written that to `path`.
    pub(super) fn is_later(&self, name: &Path, path: &Path) -> bool {
        let [theirs, own] = [name, path].map(|path| self.root.join(path));
        match (theirs.metadata(), own.metadata(), Fingerprint::of(&own)) {
            (Ok(theirs), Ok(own), Some(content)) => self
                .authors
                .was_first((&own, content), (theirs.mtime(), theirs.mtime_nsec())),
            _ => false,
        }
    }
}
