//! Copies of the project's code among installed packages, as `pip install .` leaves. A check that imports one never sees the run's change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::untracked::{is_source, outermost_outside};
use super::{Git, Snapshots, TreePaths};
use crate::error::Result;
use crate::folder_cache::FolderCache;
use crate::layout::checkout_of;
use crate::walk::{files_below, has_extension, is_among_packages, is_same_file, package_manifest};

const NODE_PACKAGES: &str = "node_modules";
const PYTHON_PACKAGES: [&str; 2] = ["site-packages", "dist-packages"];
const DOCUMENT_EXTENSIONS: &str = "md rst txt";
/// How many of a package's files are looked up in git.
const MOST_COMPARED: usize = 100;
/// Any package may have a smaller file in common with the project.
const FEWEST_BYTES: u64 = 8;

pub(crate) struct StaleCopy {
    /// The installed package or module.
    pub(crate) package: PathBuf,
    /// A changed file of the project's that it has another version of.
    pub(crate) file: PathBuf,
}

impl Snapshots {
    /// The installed packages that lack some of the change from the tree `from` to the present `tree`.
    pub(crate) fn stale_copies(
        &self,
        from: &str,
        tree: &TreePaths,
        cache: &FolderCache,
    ) -> Result<Vec<StaleCopy>> {
        let changes = self.changes(from, &tree.tree, &[])?;
        let mut by_ancestor = BTreeMap::<&Path, Vec<&PathBuf>>::new();
        for path in changes
            .keys()
            .filter(|path| !has_extension(path, DOCUMENT_EXTENSIONS))
        {
            for ancestor in path.ancestors().filter(|ancestor| ancestor.file_name().is_some()) {
                by_ancestor.entry(ancestor).or_default().push(path);
            }
        }
        let (folders, mut stale) = (self.package_folders(tree, cache), Vec::new());
        for (source, changed) in by_ancestor {
            for folder in &folders {
                let Some(name) = self.installed_name(source, tree, folder) else {
                    continue;
                };
                let package = folder.join(name);
                let copy_of = |file: &Path| {
                    Some(PathBuf::from_iter(
                        package.iter().chain(file.strip_prefix(source).ok()?),
                    ))
                };
                // A link leads out of the packages, to the project's own file.
                let differing = changed.iter().find_map(|file| {
                    let copy = copy_of(file)?
                        .canonicalize()
                        .ok()
                        .filter(|copy| is_among_packages(copy))?;
                    (!is_same_file(&copy, &self.root.join(file))).then_some((*file, copy))
                });
                if let Some((file, copy)) = differing
                    && self.has_code_of(&package, copy)?
                {
                    stale.push(StaleCopy {
                        package,
                        file: file.clone(),
                    });
                }
            }
        }
        Ok(stale)
    }

    /// Those of the project, those of the checkout that a worktree lacks, and those of each Python on the PATH.
    fn package_folders(&self, tree: &TreePaths, cache: &FolderCache) -> BTreeSet<PathBuf> {
        let mut beside_tree = BTreeMap::new();
        for root in checkout_of(&self.root).into_iter().chain([&*self.root]) {
            let paths = outermost_outside(root, tree, cache).into_iter();
            beside_tree.extend(paths.map(|(path, _)| (path.clone(), root.join(path))));
        }
        let (for_node, others): (Vec<_>, Vec<_>) = beside_tree
            .into_values()
            .partition(|path| path.ends_with(NODE_PACKAGES));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        let prefixes = others
            .into_iter()
            .chain(on_path.map(|folder| folder.with_file_name("")));
        let libraries =
            prefixes.flat_map(|prefix| fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten());
        let for_python = libraries
            .filter(|library| library.file_name().as_encoded_bytes().starts_with(b"py"))
            .flat_map(|library| PYTHON_PACKAGES.map(|name| library.path().join(name)));
        for_python
            .chain(for_node)
            .filter_map(|folder| folder.canonicalize().ok())
            .collect()
    }

    /// The name that the project's file or folder `source` would have in a `folder` of packages.
    fn installed_name(&self, source: &Path, tree: &TreePaths, folder: &Path) -> Option<OsString> {
        if folder.ends_with(NODE_PACKAGES) {
            tree.has_file(&source.join("package.json")).then_some(())?;
            return Some(package_manifest(&self.root.join(source))["name"].as_str()?.into());
        }
        // Inside another package it has another name, as a vendored library does.
        let is_inner = tree.has_file(&source.with_file_name("__init__.py"));
        source.file_name().filter(|_| !is_inner).map(Into::into)
    }

    /// Whether git knows any source file of the `package`. Otherwise it only shares a name with the project's.
    fn has_code_of(&self, package: &Path, first: PathBuf) -> Result<bool> {
        let inside =
            files_below(package, |folder| !folder.ends_with(NODE_PACKAGES)).map(|file| package.join(file));
        let is_telling = |file: &PathBuf| {
            is_source(file)
                && file
                    .metadata()
                    .is_ok_and(|about| about.is_file() && about.len() >= FEWEST_BYTES)
        };
        let files = [first]
            .into_iter()
            .chain(inside)
            .filter(is_telling)
            .take(MOST_COMPARED);
        let blobs = files
            .fold(self.git(&["hash-object", "--no-filters", "--"]), Git::argument)
            .run()?;
        let kinds = self
            .git(&["cat-file", "--batch-check=%(objecttype)"])
            .input(&blobs)?
            .text()?;
        Ok(kinds.lines().any(|kind| kind == "blob"))
    }
}
