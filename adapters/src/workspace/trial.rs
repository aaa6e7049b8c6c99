//! Giving the worktree in which a commit is checked the ignored files of the checkout, which no commit is meant to have.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::RunWorkspace;
use crate::Candidate;
use crate::error::{At, Result};
use crate::git::has_credential_name;
use crate::layout::{OWN_FOLDER, refuse_links};
use crate::walk::{
    copy_file, has_packages, is_build_output, is_cache, is_compiled, is_only_for_tools, is_package_cache,
};

/// A larger file gets a link.
const LARGEST_COPY: u64 = 16 << 20;
const MOST_COPIED_BYTES: u64 = 1 << 30;
/// What even an empty file counts as, which limits the number of copies.
const LEAST_BYTES: u64 = 16 << 10;

impl RunWorkspace {
    /// Copies ignored files and credentials to the worktree `to`, and links to installed packages. It leaves out agents'
    /// files and edits, and build output, which may come from files that the commit lacks. Returns the paths here that links lead to.
    pub fn bring_ignored_files(&self, candidate: &Candidate, to: &Path) -> Result<Vec<PathBuf>> {
        let credentials = candidate
            .check
            .left_out
            .iter()
            .map(PathBuf::from)
            .filter(|path| has_credential_name(path));
        let mut pending =
            BTreeSet::from_iter(self.snapshots()?.ignored_paths()?.into_iter().chain(credentials));
        let (of_agents, private) = (
            BTreeSet::from_iter(&candidate.of_agents),
            self.snapshots()?.private_files(),
        );
        let (mut linked, mut room) = (Vec::<PathBuf>::new(), MOST_COPIED_BYTES);
        while let Some(path) = pending.pop_first() {
            let path = PathBuf::from_iter(&path);
            let (original, copy) = (self.checkout.root().join(&path), to.join(&path));
            let is_checkout = path.starts_with(OWN_FOLDER) || original.join(".git").is_file();
            let original = match of_agents.contains(&path) {
                true if private.contains(&*path.to_string_lossy()) => {
                    self.earliest_version(&path).unwrap_or(original)
                }
                true => continue,
                false => original,
            };
            let Ok(about) = original.symlink_metadata() else {
                continue;
            };
            if is_checkout
                || is_built(&original)
                || linked.last().is_some_and(|outer| path.starts_with(outer))
                || refuse_links(to, &path).is_err()
                || copy.is_file()
            {
                continue;
            }
            fs::create_dir_all(if about.is_dir() {
                copy.clone()
            } else {
                copy.with_file_name("")
            })
            .at(&copy)?;
            if about.is_dir() {
                let names = fs::read_dir(&original)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name());
                if has_packages(&original) || original.join(".git").exists() {
                    for name in names.filter(|name| !is_package_cache(name.as_ref())) {
                        _ = symlink(original.join(&name), copy.join(name));
                    }
                    linked.push(path);
                } else {
                    pending.extend(names.map(|name| path.join(name)));
                }
            } else if about.is_symlink() {
                symlink(fs::read_link(&original).at(&original)?, &copy).at(&copy)?;
            } else if about.len() > LARGEST_COPY {
                symlink(&original, &copy).at(&copy)?;
                linked.push(path);
            } else if let Some(left) = room
                .checked_sub(about.len().max(LEAST_BYTES))
                .filter(|_| about.is_file())
            {
                room = left;
                // No check has been able to use a file that cannot be read.
                _ = copy_file(&original, &copy);
            }
        }
        Ok(linked)
    }
}

fn is_built(path: &Path) -> bool {
    let is_output =
        || path.is_dir() && !has_packages(path) && (is_build_output(path) || is_only_for_tools(path));
    is_compiled(path) || is_cache(path) || is_output()
}
