//! Files that git does not track: a program's caches and reports, and new code that git ignores.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::UntrackedChanges;
use walkdir::{DirEntry, WalkDir};

use super::snapshots::FIRST;
use super::{Repository, Snapshots, fields, path_from};
use crate::error::Result;

/// Untracked files with these extensions count as code, so saving one during a test invalidates its verdict.
const SOURCE_EXTENSIONS: &str = "bash c cc cjs clj cpp cs cts cxx dart erl ex exs go h hpp hs java jl js jsx kt lua m \
    mjs ml mts php pl proto py r rb rs scala sh sql svelte swift tf ts tsx vue zig";
/// The most paths to record in one event.
const MOST_PATHS: usize = 10_000;
/// Folders of installed or generated code.
const GENERATED_FOLDERS: &str = ".gatefold .git node_modules target dist build out vendor venv site-packages __pycache__ \
    coverage htmlcov";
/// The most ignored files to scan for new code.
const MOST_IGNORED: usize = 20_000;

impl Repository {
    /// Ignored paths count too. A folder with nothing tracked in it is one entry.
    pub(crate) fn untracked_paths(&self) -> Result<Vec<PathBuf>> {
        let untracked = self.git(&["ls-files", "-z", "--others", "--directory"]).run()?;
        Ok(fields(&untracked).map(path_from).collect())
    }
}

impl Snapshots {
    /// See [`gatefold::Workspace::untracked_changes`].
    pub(crate) fn untracked_changes(&self, from: &str, to: &str) -> Result<Option<UntrackedChanges>> {
        let mut changes = UntrackedChanges::default();
        let tracked = self.tracked_files()?;
        // A folder comes before its files.
        for (path, change) in self.changes(from, to, &["-t"])? {
            let is_folder = change
                .old
                .iter()
                .chain(&change.new)
                .all(|entry| entry.is_folder());
            if !is_folder && (tracked.contains(&path) || is_source(&path)) {
                return Ok(None);
            }
            let path = path.to_string_lossy().into_owned();
            let is_in_new_folder = changes
                .added
                .last()
                .is_some_and(|last| last.ends_with('/') && path.starts_with(last.as_str()));
            match (change.old.is_none(), is_folder) {
                _ if is_in_new_folder => {}
                (true, true) => changes.added.push(format!("{path}/")),
                (true, false) => changes.added.push(path),
                (false, true) => {}
                (false, false) => changes.modified.push(path),
            }
        }
        Ok(Some(changes).filter(|changes| changes.added.len() + changes.modified.len() <= MOST_PATHS))
    }

    /// The files that git tracks. Outside git, the files that the run started with.
    fn tracked_files(&self) -> Result<BTreeSet<PathBuf>> {
        let Some(repository) = &self.repository else {
            return self
                .note(&Self::note_name(FIRST, &self.submodule))
                .map_or(Ok(BTreeSet::new()), |first| self.files_of(&first));
        };
        let staged = repository.git(&["ls-files", "-z"]).run()?;
        Ok(fields(&staged)
            .map(path_from)
            .chain(self.files_of(&self.start()?.tree)?)
            .collect())
    }

    pub(crate) fn files_of(&self, tree: &str) -> Result<BTreeSet<PathBuf>> {
        Ok(
            fields(&self.git(&["ls-tree", "-r", "-z", "--name-only", tree]).run()?)
                .map(path_from)
                .collect(),
        )
    }

    /// The source files that were written after `since`, and that the present `tree` lacks because git ignores them.
    pub(crate) fn ignored_sources(&self, tree: &str, since: SystemTime) -> Result<Vec<PathBuf>> {
        let is_hidden = |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_new = |entry: &DirEntry| {
            entry
                .metadata()
                .is_ok_and(|about| about.is_file() && about.modified().is_ok_and(|time| time >= since))
        };
        self.ignored_files(
            tree,
            |top| !is_hidden(top),
            |entry| is_source(entry.path()) && is_new(entry),
        )
    }

    /// The files that `tree` lacks because git ignores them, apart from installed packages and build folders.
    pub(super) fn ignored_files(
        &self,
        tree: &str,
        is_searched: impl Fn(&Path) -> bool,
        is_wanted: impl Fn(&DirEntry) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let walk = |top: PathBuf| is_searched(&top).then(|| self.walk(&top)).into_iter().flatten();
        let mut sources = self.search_ignored(walk, is_wanted)?;
        if !sources.is_empty() {
            sources = &sources - &self.files_of(tree)?;
        }
        Ok(Vec::from_iter(sources))
    }

    /// All that git ignores, apart from installed packages and build folders. A folder within an ignored one may have
    /// any name, as `data/out` has.
    pub(crate) fn persons_ignored_files(&self) -> Result<BTreeSet<PathBuf>> {
        let is_kept = |entry: &DirEntry| {
            !entry.file_type().is_dir()
                || !is_generated(entry.path())
                || (entry.depth() > 0 && entry.file_name() != "node_modules")
        };
        let walk = |top: PathBuf| {
            WalkDir::new(self.root.join(top))
                .follow_root_links(false)
                .into_iter()
                .filter_entry(is_kept)
                .flatten()
        };
        self.search_ignored(walk, |_| true)
    }

    /// `walk` lists what is in one ignored file or folder.
    fn search_ignored<Entries: Iterator<Item = DirEntry>>(
        &self,
        walk: impl Fn(PathBuf) -> Entries,
        is_wanted: impl Fn(&DirEntry) -> bool,
    ) -> Result<BTreeSet<PathBuf>> {
        let list = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ];
        let ignored = self.git(&list).run()?;
        let mut tops = Vec::from_iter(fields(&ignored));
        // Single files come first, so that a large folder cannot crowd them out.
        tops.sort_by_key(|top| top.ends_with(b"/"));
        let entries = tops.into_iter().map(path_from).flat_map(walk).take(MOST_IGNORED);
        let wanted = entries.filter(|entry| !entry.file_type().is_dir() && is_wanted(entry));
        Ok(wanted
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_owned()))
            .collect())
    }

    /// The folders that git does not track, the innermost first. No commit can have one that is empty.
    pub(super) fn untracked_folders(&self) -> Result<Vec<PathBuf>> {
        let untracked = self.git(&["ls-files", "-z", "--others", "--directory"]).run()?;
        let entries = fields(&untracked).map(path_from).flat_map(|top| self.walk(&top));
        let folders = entries
            .take(MOST_IGNORED)
            .filter(|entry| entry.file_type().is_dir());
        let mut folders = Vec::from_iter(
            folders.filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_owned())),
        );
        folders.reverse();
        Ok(folders)
    }

    /// Leaves out installed packages and build folders.
    fn walk(&self, top: &Path) -> impl Iterator<Item = DirEntry> + use<> {
        let is_inside_one = top
            .ancestors()
            .any(|outer| outer.file_name().is_some() && is_generated(&self.root.join(outer)));
        let walk = WalkDir::new(self.root.join(top)).follow_root_links(false);
        walk.into_iter()
            .filter_entry(move |entry| !is_inside_one && !is_generated(entry.path()))
            .flatten()
    }
}

/// Whether the folder has installed packages, build output or another repository.
fn is_generated(folder: &Path) -> bool {
    let has_name = |name: &str| folder.file_name().is_some_and(|own| own == name);
    GENERATED_FOLDERS.split(' ').any(has_name)
        || ["CACHEDIR.TAG", "pyvenv.cfg", ".git"]
            .iter()
            .any(|sign| folder.join(sign).exists())
}

fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    SOURCE_EXTENSIONS
        .split(' ')
        .any(|source| extension.eq_ignore_ascii_case(source))
}
