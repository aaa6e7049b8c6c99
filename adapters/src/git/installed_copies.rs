//! Copies of the project's code among installed packages, as `pip install .` leaves. A check that imports one never sees the run's change.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::untracked::{is_source, outermost_outside};
use super::{Git, Snapshots, TreePaths};
use crate::error::Result;
use crate::folder_cache::FolderCache;
use crate::install_records::{folders_of, recorded_files, records_in};
use crate::layout::{checkout_of, users_root};
use crate::walk::{
    changed_at, files_below, has_extension, is_among_packages, is_same_file, package_manifest, paths_in,
    read_small,
};

const NODE_PACKAGES: &str = "node_modules";
const MANIFEST: &str = "package.json";
/// A change of one of these changes what is installed, such as the entry points.
const PYTHON_MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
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
    /// The installed packages that lack some of the change from the tree `from` to the present `tree`. The check has this `command`.
    pub(crate) fn stale_copies(
        &self,
        from: &str,
        tree: &TreePaths,
        command: &str,
        cache: &FolderCache,
    ) -> Result<Vec<StaleCopy>> {
        let changes = self.changes(from, &tree.tree, &[])?;
        let changed = Vec::from_iter(
            changes
                .keys()
                .filter(|path| !has_extension(path, DOCUMENT_EXTENSIONS)),
        );
        let mut by_ancestor = BTreeMap::<&Path, Vec<&PathBuf>>::new();
        for path in &changed {
            for ancestor in path.ancestors().filter(|ancestor| ancestor.file_name().is_some()) {
                by_ancestor.entry(ancestor).or_default().push(path);
            }
        }
        let mut stale = Vec::new();
        for folder in self.package_folders(tree, command, cache) {
            let known = stale.len();
            for (source, changed) in &by_ancestor {
                for name in self.installed_names(source, tree, &folder) {
                    stale.extend(self.stale_copy_of(source, changed, folder.join(name))?);
                }
            }
            if stale.len() == known {
                stale.extend(records_in(&folder).filter_map(|record| self.stale_install(&record, &changed)));
                stale.extend(paths_in(&folder).filter_map(|file| self.stale_links(&file, &changed)));
            }
        }
        Ok(stale)
    }

    /// Whether `package` is a copy of the project's file or folder `source` that lacks any of the `changed` files in that.
    fn stale_copy_of(
        &self,
        source: &Path,
        changed: &[&PathBuf],
        package: PathBuf,
    ) -> Result<Option<StaleCopy>> {
        // A link leads out of the packages, to the project's own file.
        let installed = |path: &Path| path.canonicalize().ok().filter(|path| is_among_packages(path));
        if installed(&package).is_none() {
            return Ok(None);
        }
        // The folder's own time changes when Python adds its cache.
        let installed_at = LazyCell::new(|| {
            paths_in(&package)
                .filter(|path| path.is_file())
                .filter_map(|file| changed_at(&file))
                .max()
        });
        let has_older_build = LazyCell::new(|| {
            let mut files = files_below(&package, |folder| !folder.ends_with(NODE_PACKAGES))
                .filter(|file| is_source(file));
            files.any(|file| {
                let built = self.root.join(source).join(&file);
                built.is_file() && !is_same_file(&package.join(file), &built)
            })
        });
        let differing = changed.iter().find_map(|file| {
            let (own, copy) = (
                self.root.join(file),
                PathBuf::from_iter(package.iter().chain(file.strip_prefix(source).ok()?)),
            );
            let is_stale = match copy.exists() {
                true => !is_same_file(&installed(&copy)?, &own),
                // The file is new, or the package has only what is built from it.
                false => changed_at(&own) > *installed_at || *has_older_build,
            };
            is_stale.then_some((*file, copy))
        });
        Ok(match differing {
            Some((file, copy)) if self.has_code_of(&package, &copy)? => Some(StaleCopy {
                package,
                file: file.clone(),
            }),
            _ => None,
        })
    }

    /// Python's installers record what they have copied from a folder, wherever it has gone and under whichever package name.
    fn stale_install(&self, record: &Path, changed: &[&PathBuf]) -> Option<StaleCopy> {
        let origin: serde_json::Value =
            serde_json::from_str(&read_small(&record.with_file_name("direct_url.json"))?).ok()?;
        let source = percent_encoding::percent_decode_str(origin["url"].as_str()?.strip_prefix("file://")?);
        let source = Path::new(&*source.decode_utf8_lossy()).canonicalize().ok()?;
        let source = source
            .strip_prefix(users_root(&self.root))
            .ok()
            .filter(|_| origin["dir_info"]["editable"] != true)?;
        let names = BTreeSet::from_iter(recorded_files(record).into_iter().map(|(name, _)| name));
        let is_installed = |inner: &Path| {
            inner.file_name().is_some_and(|name| names.contains(name))
                || PYTHON_MANIFESTS.iter().any(|name| inner == Path::new(name))
        };
        let file = changed.iter().find(|file| {
            file.strip_prefix(source).is_ok_and(is_installed)
                && changed_at(&self.root.join(file)) > changed_at(record)
        })?;
        Some(StaleCopy {
            package: record.parent()?.to_owned(),
            file: (*file).clone(),
        })
    }

    /// A strict editable install is a folder with a link to each module, so it lacks a new one. The file `pth` names that folder.
    fn stale_links(&self, pth: &Path, changed: &[&PathBuf]) -> Option<StaleCopy> {
        let is_editable = |path: &Path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"__editable__."))
        };
        let package = PathBuf::from(is_editable(pth).then(|| read_small(pth))??.trim());
        is_editable(&package).then_some(())?;
        let checkout = users_root(&self.root);
        let linked = BTreeSet::from_iter(
            files_below(&package, |_| true).filter_map(|link| package.join(link).canonicalize().ok()),
        );
        let folders = BTreeSet::from_iter(
            linked
                .iter()
                .filter_map(|file| file.parent())
                .filter(|folder| *folder != checkout),
        );
        let file = changed.iter().find(|file| {
            let own = checkout.join(file);
            is_source(file)
                && self.root.join(file).exists()
                && !linked.contains(&own)
                && own.ancestors().any(|folder| folders.contains(folder))
        })?;
        Some(StaleCopy {
            package,
            file: (*file).clone(),
        })
    }

    /// Those of the project, those of the checkout that a worktree lacks, and those of each Python on the PATH or in the command.
    fn package_folders(&self, tree: &TreePaths, command: &str, cache: &FolderCache) -> BTreeSet<PathBuf> {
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
        let words = command.split(|c: char| c.is_whitespace() || "\"'=:;&|()".contains(c));
        let named = words.filter_map(|word| Some(self.root.join(word.rsplit_once("/bin")?.0)));
        let prefixes = others
            .into_iter()
            .chain(named)
            .chain(on_path.map(|folder| folder.with_file_name("")));
        prefixes
            .flat_map(|prefix| folders_of(&prefix))
            .chain(for_node)
            .filter_map(|folder| folder.canonicalize().ok())
            .collect()
    }

    /// The names that the project's file or folder `source` may have in a `folder` of packages.
    fn installed_names(&self, source: &Path, tree: &TreePaths, folder: &Path) -> BTreeSet<OsString> {
        if !folder.ends_with(NODE_PACKAGES) {
            // Inside another package it has another name, as a vendored library does.
            let is_inner = tree.has_file(&source.with_file_name("__init__.py"));
            return BTreeSet::from_iter(source.file_name().filter(|_| !is_inner).map(Into::into));
        }
        if !tree.has_file(&source.join(MANIFEST)) {
            return BTreeSet::new();
        }
        let (own, user) = (
            package_manifest(&self.root.join(source)),
            folder.with_file_name(""),
        );
        // A dependency's key need not be the package's name.
        let names_source = |version: &serde_json::Value| {
            let path = version
                .as_str()
                .and_then(|version| user.join(version.strip_prefix("file:")?).canonicalize().ok());
            path.is_some_and(|path| path.ends_with(source))
        };
        let manifest = package_manifest(&user);
        let dependencies = ["dependencies", "devDependencies"]
            .into_iter()
            .flat_map(|kind| manifest[kind].as_object())
            .flatten();
        let keys = dependencies
            .filter(|(_, version)| names_source(version))
            .map(|(key, _)| key.as_str());
        BTreeSet::from_iter(keys.chain(own["name"].as_str()).map(Into::into))
    }

    /// Whether git knows any source file of the `package`. Otherwise it only shares a name with the project's.
    fn has_code_of(&self, package: &Path, first: &Path) -> Result<bool> {
        let inside =
            files_below(package, |folder| !folder.ends_with(NODE_PACKAGES)).map(|file| package.join(file));
        let is_telling = |file: &PathBuf| {
            (is_source(file) || file.ends_with(MANIFEST))
                && file
                    .metadata()
                    .is_ok_and(|about| about.is_file() && about.len() >= FEWEST_BYTES)
        };
        let files = [first.to_owned(), package.join(MANIFEST)]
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
