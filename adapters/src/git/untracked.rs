//! Files that git does not track: a program's caches and reports, and new code that git ignores.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::UntrackedChanges;
use walkdir::{DirEntry, WalkDir};

use super::snapshots::FIRST;
use super::{Git, Snapshots, fields, path_from};
use crate::error::Result;
use crate::folder_cache::FolderCache;
use crate::layout::OWN_FOLDER;
use crate::walk::{
    editable_checkouts, entries_below, files_below, has_extension, has_manifest, has_packages,
    is_build_output, is_compiled, is_hidden, is_named_like_output, is_only_for_tools,
};

/// Untracked files with these extensions count as code, so saving one during a test invalidates its verdict.
const SOURCE_EXTENSIONS: &str = "bash c cc cjs clj cpp cs cts cxx dart erl ex exs go h hpp hs java jl js jsx kt lua m \
    mjs ml mts php pl proto py r rb rs scala sh sql svelte swift tf ts tsx vue zig";
/// The most ignored files to scan for new code.
pub(super) const MOST_IGNORED: usize = 20_000;

/// The file as HEAD has it.
pub(crate) fn committed_text(root: &Path, path: &Path) -> Option<String> {
    let show = Git::new(root, &["cat-file", "blob"]).argument(format!("HEAD:{}", path.to_str()?));
    root.join(".git").exists().then(|| show.text().ok())?
}

/// The paths that a tree has.
#[derive(Debug)]
pub(crate) struct TreePaths {
    pub(crate) tree: String,
    files: HashSet<OsString>,
    /// The empty path is among them.
    folders: HashSet<OsString>,
}

impl TreePaths {
    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.files.contains(path.as_os_str())
    }

    pub(crate) fn has_folder(&self, folder: &Path) -> bool {
        self.folders.contains(folder.as_os_str())
    }

    /// Whether it is a file or a folder of the tree.
    pub(crate) fn has(&self, path: &Path) -> bool {
        let path = path.components().as_path();
        self.has_folder(path) || self.files.contains(path.as_os_str())
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(Path::new)
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(Path::new)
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
        Ok(Some(changes))
    }

    pub(crate) fn paths_of(&self, tree: &str) -> Result<TreePaths> {
        let files = HashSet::from_iter(self.list_files(tree)?.into_iter().map(PathBuf::into_os_string));
        let mut folders = HashSet::from([OsString::new()]);
        for file in &files {
            let new = Path::new(file).ancestors().skip(1).map(Path::as_os_str);
            _ = new
                .into_iter()
                .all(|folder| !folders.contains(folder) && folders.insert(folder.to_owned()));
        }
        let tree = tree.to_owned();
        Ok(TreePaths { tree, files, folders })
    }

    /// The files that git tracks. Outside git, the files that the run started with.
    pub(super) fn tracked_files(&self) -> Result<BTreeSet<PathBuf>> {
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
        self.list_files(tree).map(BTreeSet::from_iter)
    }

    fn list_files(&self, tree: &str) -> Result<Vec<PathBuf>> {
        let listing = self.git(&["ls-tree", "-r", "-z", "--name-only", tree]).run()?;
        Ok(fields(&listing).map(path_from).collect())
    }

    /// The source files that were written after `since`, and that the present `tree` lacks because git ignores them.
    pub(crate) fn ignored_sources(&self, tree: &str, since: SystemTime) -> Result<Vec<PathBuf>> {
        let is_new = |entry: &DirEntry| {
            entry
                .metadata()
                .is_ok_and(|about| about.is_file() && about.modified().is_ok_and(|time| time >= since))
        };
        let mut tops = self.ignored_paths()?;
        tops.retain(|top| !is_hidden(top));
        self.ignored_files(tree, tops, |entry| is_source(entry.path()) && is_new(entry))
    }

    /// The files that `tree` lacks among the [ignored](Self::ignored_paths) `tops`, apart from installed packages and build
    /// folders.
    pub(super) fn ignored_files(
        &self,
        tree: &str,
        mut tops: Vec<PathBuf>,
        is_wanted: impl Fn(&DirEntry) -> bool,
    ) -> Result<Vec<PathBuf>> {
        // Single files come first, so that a large folder cannot crowd them out.
        tops.sort_by_key(|top| top.as_os_str().as_encoded_bytes().ends_with(b"/"));
        let entries = tops.iter().flat_map(|top| self.walk(top));
        let wanted = entries
            .take(MOST_IGNORED)
            .filter(|entry| !entry.file_type().is_dir() && is_wanted(entry));
        let mut files = BTreeSet::from_iter(
            wanted.filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_owned())),
        );
        if !files.is_empty() {
            files = &files - &self.files_of(tree)?;
        }
        Ok(Vec::from_iter(files))
    }

    /// What git ignores. A whole folder is one entry, which ends in `/`.
    pub(crate) fn ignored_paths(&self) -> Result<Vec<PathBuf>> {
        let list = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ];
        Ok(fields(&self.git(&list).run()?).map(path_from).collect())
    }

    /// The files that `tree` lacks, in other repositories too, the shallowest first. Installed packages and other
    /// worktrees are left out.
    pub(crate) fn files_outside(&self, tree: &TreePaths) -> impl Iterator<Item = PathBuf> {
        let enters = |folder: &Path| tree.has_folder(folder) || !self.is_left_out(folder);
        files_below(&self.root, enters).filter(|file| !tree.files.contains(file.as_os_str()))
    }

    /// Each outermost path that `tree` lacks, with up to `most` of its files, or all those of build output.
    /// What only tools write is left out too.
    pub(crate) fn groups_outside(
        &self,
        tree: &TreePaths,
        cache: &FolderCache,
        most: usize,
    ) -> Vec<(PathBuf, Vec<PathBuf>)> {
        let group = |(top, is_folder): (PathBuf, bool)| {
            if !is_folder {
                return (!is_compiled(&top)).then(|| (top.clone(), vec![top]));
            }
            let top = editable_checkouts(&self.root, &top).unwrap_or(top);
            if is_only_for_tools(&self.root.join(&top)) || self.is_left_out(&top) {
                return None;
            }
            let inside = entries_below(&self.root, top.clone(), |folder| !self.is_left_out(folder));
            let files = inside.filter(|(path, is_folder)| !is_folder && !is_compiled(path));
            let most = if is_build_output(&top) { usize::MAX } else { most };
            Some((top, files.map(|(path, _)| path).take(most).collect()))
        };
        outermost_outside(&self.root, tree, cache)
            .into_iter()
            .filter_map(group)
            .collect()
    }

    fn is_left_out(&self, folder: &Path) -> bool {
        has_packages(&self.root.join(folder)) || self.is_other_worktree(folder)
    }

    /// The filters that may drop part of a file, such as a notebook's output, and whether each has a command that may put it back.
    pub(crate) fn clean_filters(&self) -> Result<BTreeMap<String, bool>> {
        let question = self.git(&[
            "config",
            "-z",
            "--get-regexp",
            r"^filter\..*\.(clean|smudge|process)$",
        ]);
        let found = question.output(1)?.stdout;
        let mut filters = BTreeMap::new();
        for setting in fields(&found).map(String::from_utf8_lossy) {
            let (key, command) = setting.split_once('\n').unwrap_or((&setting, ""));
            if let Some((name, step)) = key.strip_prefix("filter.").and_then(|key| key.rsplit_once('.')) {
                *filters.entry(name.to_owned()).or_default() |= step != "clean" && command.trim() != "cat";
            }
        }
        // Git LFS drops nothing, and its files are too large to try.
        filters.remove("lfs");
        Ok(filters)
    }

    pub(crate) fn files_with_filter(&self, filter: &str) -> Result<Vec<PathBuf>> {
        let list = self.git(&[
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
            "--",
        ]);
        let listing = list.argument(format!(":(attr:filter={filter})")).run()?;
        Ok(fields(&listing).map(path_from).collect())
    }

    /// The folders that git does not track, the innermost first. No commit can have one that is empty.
    pub(crate) fn untracked_folders(&self) -> Result<Vec<PathBuf>> {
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
        let root = self.root.clone();
        // A pattern such as `build/` also hides a source folder of that name, which has no manifest beside it.
        let is_generated = move |folder: &Path| {
            let is_source_folder = || {
                let around = folder.parent().filter(|around| *around != root);
                is_named_like_output(folder)
                    && !has_packages(folder)
                    && !is_only_for_tools(folder)
                    && around.is_some_and(|around| !has_manifest(around))
            };
            is_generated(folder) && !is_source_folder()
        };
        let is_inside_one = top
            .ancestors()
            .any(|outer| outer.file_name().is_some() && is_generated(&self.root.join(outer)));
        let walk = WalkDir::new(self.root.join(top)).follow_root_links(false);
        walk.into_iter()
            .filter_entry(move |entry| !is_inside_one && !is_generated(entry.path()))
            .flatten()
    }
}

/// The paths in `root` that `tree` lacks although it has their folder, and whether each is a folder.
pub(super) fn outermost_outside(root: &Path, tree: &TreePaths, cache: &FolderCache) -> Vec<(PathBuf, bool)> {
    let folders = cache.walk(root, |path, _| tree.has_folder(path));
    folders.flat_map(|folder| folder.outside(tree)).collect()
}

/// Whether the folder has installed packages, build output or another repository.
pub(crate) fn is_generated(folder: &Path) -> bool {
    has_packages(folder)
        || is_named_like_output(folder)
        || [".git", OWN_FOLDER].iter().any(|name| folder.ends_with(name))
        || folder.join(".git").exists()
}

pub(super) fn is_source(path: &Path) -> bool {
    has_extension(path, SOURCE_EXTENSIONS)
}
