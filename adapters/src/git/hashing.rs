//! Taking a snapshot of the files, without touching them or the user's index.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gatefold_core::Hash;

use super::entry::{Entry, SUBMODULE};
use super::snapshots::{FIRST, INDEXES, Settings};
use super::trees::set_entries;
use super::{Git, Snapshots, after_tab, fields, path_from, path_list};
use crate::error::{AdapterError, At, Result};
use crate::walk::paths_in;

/// Temporary files of editors and file managers. A snapshot includes them only if git tracks them.
pub(super) const EDITORS_FILES: [&str; 7] = [
    ".*.sw[a-px]",
    "*~",
    ".#*",
    r"\#*#",
    "*.kate-swp",
    ".~lock.*#",
    ".DS_Store",
];
/// Git fails if a file disappears or shrinks while it is read, so hashing is retried.
const TRIES: u32 = 8;
/// Outside git every file is copied, and the folder could be an entire home directory.
const MOST_PLAIN_FILES: usize = 100_000;
const MOST_PLAIN_BYTES: u64 = 2 << 30;
const STAND_IN: &str = ".gatefold-stand-in";
/// Begins the name of a cached index that has no submodule and no file with a flag, so that its entries need not be listed.
const ONLY_FILES: &str = "only-files-";

/// One line of `git ls-files -v`.
struct Listed {
    tag: u8,
    is_submodule: bool,
    path: PathBuf,
}

/// A tree in which each submodule is still a gitlink, and the submodules' paths.
type Hashed = (String, BTreeSet<PathBuf>);

/// A private git index.
struct Index<'a> {
    snapshots: &'a Snapshots,
    path: PathBuf,
    settings: Settings,
}

impl Snapshots {
    /// Takes a snapshot: the tree of every file that git does not ignore, or did not at the run's first
    /// snapshot. Submodule files are included as ordinary files.
    pub(crate) fn take(&self) -> Result<String> {
        let tree = self.take_unnoted()?;
        self.note_if_worktree(&tree)?;
        Ok(tree)
    }

    /// Like [`take`](Self::take), but does not record the tree as the one to restore a worktree from.
    pub(crate) fn take_unnoted(&self) -> Result<String> {
        if !self.is_intact() {
            return Err(AdapterError::WorkspaceGone(self.root.clone()));
        }
        let (tree, submodules) = match self.unchanged() {
            Some(unchanged) => unchanged,
            None => self.hash_with_retries()?,
        };
        let mut inner = Vec::new();
        if let Some(repository) = &self.repository {
            for (path, submodule) in repository.checked_out(submodules.into_iter())? {
                let tree = self.of_submodule(&path, submodule).take()?;
                inner.push((path, Some(Entry::folder(tree))));
            }
        }
        if inner.is_empty() {
            Ok(tree)
        } else {
            self.remember(&Self::note_name("joined", (&tree, &inner)), || {
                self.edit(&tree, &inner)
            })
        }
    }

    /// The folder with the most recent private index, whose name ends in [`Self::stamp`] and its tree.
    fn index_cache(&self) -> PathBuf {
        self.notes().join(INDEXES).join(Self::note_name("of", &self.root))
    }

    fn cached_indexes(&self) -> impl Iterator<Item = PathBuf> + use<> {
        paths_in(&self.index_cache())
    }

    fn users_index(&self) -> Option<PathBuf> {
        self.repository
            .as_ref()
            .map(|repository| repository.git_dir.join("index"))
    }

    fn stamp(&self) -> String {
        let about = self.users_index().and_then(|index| fs::metadata(index).ok());
        let about = about.map(|about| (about.len(), about.ino(), about.ctime(), about.ctime_nsec()));
        format!("{:.16}-", Hash::of(format!("{about:?}").as_bytes()))
    }

    /// The last tree, if no file differs from its cached index. This fast path runs git only once.
    fn unchanged(&self) -> Option<Hashed> {
        let stamp = self.stamp();
        let (tree, has_only_files, path) = self.cached_indexes().find_map(|path| {
            let name = path.file_name()?.to_str()?;
            let tree = name.trim_start_matches(ONLY_FILES).strip_prefix(&stamp)?;
            Some((tree.to_owned(), name.starts_with(ONLY_FILES), path.clone()))
        })?;
        let index = Index {
            snapshots: self,
            path,
            settings: Settings::default(),
        };
        let kinds = ["--stage", "--modified", "--others"];
        let listing = index.list(&kinds[usize::from(has_only_files)..]).ok()?;
        let is_same = listing.iter().all(|file| match file.tag {
            b'H' => !self.has_loose_files(file),
            b'S' | b's' => self.on_disk(&file.path).is_none(),
            b'?' => self.is_other_worktree(&file.path),
            _ => false,
        });
        // Git treats a missing index as empty, so check that it was not removed meanwhile.
        (is_same && index.path.exists()).then(|| (tree, submodules_in(&listing)))
    }

    fn hash_with_retries(&self) -> Result<Hashed> {
        for _ in 1..TRIES {
            match self.hash() {
                Err(AdapterError::Git { .. }) if self.is_intact() => {}
                hashed => return hashed,
            }
        }
        self.hash()
    }

    fn hash(&self) -> Result<Hashed> {
        let stamp = self.stamp();
        let scratch = self.scratch()?;
        let index = Index {
            snapshots: self,
            path: scratch.path().join("index"),
            settings: self.settings()?,
        };
        index.start_from(self.users_index().or_else(|| self.cached_indexes().next()))?;
        let mut lacks_files = index.update_known_files()?;
        let listing = index.add_new_files()?;
        let submodules = submodules_in(&listing);
        let first_note = Self::note_name(FIRST, &self.submodule);
        let first = self.note(&first_note).or_else(|| self.first_tree_of_format_1());
        if let Some(first) = &first {
            lacks_files |= index.add_newly_ignored(first, &submodules)?;
        }
        let tree = index.git(&["write-tree"]).text()?;
        self.keep(&tree)?;
        self.set_note(&first_note, first.as_ref().unwrap_or(&tree))?;

        for old in self.cached_indexes() {
            let _ = fs::remove_file(old);
        }
        // A deleted file is not in the index, so git would miss its return if it is ignored. Such an index
        // must not be used by `unchanged`.
        let name = if lacks_files {
            "incomplete".to_owned()
        } else if submodules.is_empty() && listing.iter().all(|file| matches!(file.tag, b'H' | b'?')) {
            format!("{ONLY_FILES}{stamp}{tree}")
        } else {
            format!("{stamp}{tree}")
        };
        let _ = fs::create_dir_all(self.index_cache())
            .and_then(|()| fs::rename(&index.path, self.index_cache().join(name)));
        Ok((tree, submodules))
    }

    fn first_tree_of_format_1(&self) -> Option<String> {
        if self.submodule.is_some() || self.part.is_some() {
            return None;
        }
        let repository = self.repository.as_ref()?;
        repository
            .git(&["rev-parse", "--quiet", "--verify", &format!("{}first", self.refs)])
            .text()
            .ok()
    }

    fn on_disk(&self, path: &Path) -> Option<fs::Metadata> {
        self.root.join(path).symlink_metadata().ok()
    }

    /// Whether `file` is a submodule folder that has files but no repository. Git does not scan those files.
    fn has_loose_files(&self, file: &Listed) -> bool {
        let folder = || self.root.join(&file.path);
        file.is_submodule
            && !folder().join(".git").exists()
            && fs::read_dir(folder()).is_ok_and(|mut inside| inside.next().is_some())
    }

    pub(super) fn is_other_worktree(&self, path: &Path) -> bool {
        self.repository
            .as_ref()
            .is_some_and(|repository| repository.has_worktree_at(&self.root.join(path)))
    }
}

fn submodules_in(listing: &[Listed]) -> BTreeSet<PathBuf> {
    let submodules = listing.iter().filter(|file| file.is_submodule);
    submodules.map(|file| file.path.clone()).collect()
}

impl Index<'_> {
    fn git(&self, arguments: &[&str]) -> Git {
        self.snapshots
            .git(arguments)
            .env("GIT_INDEX_FILE", &self.path)
            .settings(&self.settings.overrides)
    }

    /// Copies another index, to avoid hashing unchanged files. The copy keeps the original's mtime, which git
    /// needs to detect edits made in the same second ("racy git").
    fn start_from(&self, other: Option<PathBuf>) -> Result<()> {
        let Some(mut other) = other.and_then(|other| File::open(other).ok()) else {
            return Ok(());
        };
        let mut copy = || {
            let mut own = File::create(&self.path)?;
            std::io::copy(&mut other, &mut own)?;
            own.set_modified(other.metadata()?.modified()?)
        };
        copy().at(&self.path)?;
        if self.snapshots.repository.is_none() {
            let ignored = self
                .git(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
                .run()?;
            self.update(&["--force-remove"], fields(&ignored).map(path_from))?;
        }
        Ok(())
    }

    /// Lists the files that the `git ls-files` options in `kinds` select.
    fn list(&self, kinds: &[&str]) -> Result<Vec<Listed>> {
        let list = self.git(&[&["ls-files", "-v", "-z", "--exclude-standard"], kinds].concat());
        let listing = EDITORS_FILES
            .iter()
            .fold(list, |list, files| list.argument("-x").argument(files))
            .run()?;
        let listed = |entry: &[u8]| {
            let tag = entry[0];
            let rest = entry.get(2..)?;
            let is_submodule = tag != b'?' && rest.starts_with(SUBMODULE.as_bytes());
            Some(Listed {
                tag,
                is_submodule,
                path: path_from(if tag == b'?' { rest } else { after_tab(rest) }),
            })
        };
        Ok(fields(&listing).filter_map(listed).collect())
    }

    fn update(&self, options: &[&str], paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let paths = path_list(paths);
        if !paths.is_empty() {
            self.git(&[&["update-index", "-z"], options, &["--stdin"]].concat())
                .input(&paths)?
                .run()?;
        }
        Ok(())
    }

    /// Updates the files in the index, including assume-unchanged and skip-worktree files, since any edit
    /// must invalidate a review. Returns whether any file was deleted.
    fn update_known_files(&self) -> Result<bool> {
        let snapshots = self.snapshots;
        let listing = self.list(&["--stage", "--deleted"])?;
        let is_gone = |file: &Listed| snapshots.on_disk(&file.path).is_none();
        let marked = Vec::from_iter(listing.iter().filter(|file| match file.tag {
            b'h' => true,
            // What a sparse checkout leaves out has not been deleted.
            b'S' | b's' => !self.settings.is_sparse || !is_gone(file),
            _ => false,
        }));
        for unmark in ["--no-assume-unchanged", "--no-skip-worktree"] {
            self.update(&[unmark], marked.iter().map(|file| &file.path))?;
        }
        let with_loose_files = listing.iter().filter(|file| snapshots.has_loose_files(file));
        self.update(&["--force-remove"], with_loose_files.map(|file| &file.path))?;
        if !listing.is_empty() {
            self.git(&["add", "--update", "--sparse"]).run()?;
        }
        Ok(listing.iter().any(|file| matches!(file.tag, b'R' | b'r')) || marked.into_iter().any(is_gone))
    }

    /// Adds untracked files, including those in nested repositories that are not submodules. Returns the
    /// index's entries and those files.
    fn add_new_files(&self) -> Result<Vec<Listed>> {
        let mut stand_ins = BTreeSet::new();
        loop {
            let listing = self.list(&["--stage", "--others"])?;
            let new = listing
                .iter()
                .filter(|file| file.tag == b'?')
                .map(|file| &file.path);
            let (repositories, files): (Vec<_>, Vec<_>) =
                new.partition(|path| path.as_os_str().as_bytes().ends_with(b"/"));
            // Git treats a nested repository as an ordinary folder once the index has an entry in it, so add
            // a placeholder.
            let more = repositories
                .into_iter()
                .filter(|folder| !self.snapshots.is_other_worktree(folder));
            let more = Vec::from_iter(
                more.map(|folder| folder.join(STAND_IN))
                    .filter(|new| !stand_ins.contains(new)),
            );
            if more.is_empty() {
                self.check_size(&files)?;
                // `--remove` skips files deleted since the listing, and drops the placeholders.
                self.update(
                    &["--add", "--remove", "--replace"],
                    files.into_iter().chain(&stand_ins),
                )?;
                return Ok(listing);
            }
            let empty = Entry {
                mode: "100644".into(),
                id: self.git(&["hash-object", "--stdin"]).text()?,
            };
            let entries = more.iter().map(|path| (path, Some(&empty)));
            set_entries(
                self.git(&["update-index", "-z", "--index-info"]),
                entries,
                empty.id.len(),
            )?;
            stand_ins.extend(more);
        }
    }

    fn check_size(&self, new_files: &[&PathBuf]) -> Result<()> {
        let snapshots = self.snapshots;
        let bytes = || {
            new_files
                .iter()
                .filter_map(|path| snapshots.on_disk(path))
                .map(|about| about.len())
                .sum::<u64>()
        };
        if snapshots.repository.is_none()
            && (new_files.len() > MOST_PLAIN_FILES || bytes() > MOST_PLAIN_BYTES)
        {
            let files = MOST_PLAIN_FILES;
            let gibibytes = MOST_PLAIN_BYTES >> 30;
            return Err(AdapterError::FolderTooLarge {
                path: snapshots.root.clone(),
                files,
                gibibytes,
            });
        }
        Ok(())
    }

    /// A file that only became ignored must not look deleted, or applying the run would delete it. Returns whether
    /// any file of `first` is really gone.
    fn add_newly_ignored(&self, first: &str, submodules: &BTreeSet<PathBuf>) -> Result<bool> {
        let question = [
            "diff-index",
            "--cached",
            "--name-only",
            "--diff-filter=D",
            "-z",
            first,
            "--",
        ];
        let missing = self.git(&question).run()?;
        let on_disk = |path: &Path| self.snapshots.on_disk(path);
        // A path that leads through a link or into a submodule is no file of this checkout.
        let is_own_folder = |folder: &Path| {
            on_disk(folder).is_some_and(|about| about.is_dir()) && !submodules.contains(folder)
        };
        let (kept, gone): (Vec<_>, Vec<_>) = fields(&missing).map(path_from).partition(|path| {
            on_disk(path).is_some_and(|about| !about.is_dir()) && path.ancestors().skip(1).all(is_own_folder)
        });
        self.update(&["--add"], kept)?;
        Ok(!gone.is_empty())
    }
}
