//! What a command in a worktree sees of the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Plan, Purpose, Request};
use crate::git::has_credential_name;
use crate::layout::{OWN_FOLDER, checkout_of};
use crate::sandbox::Mechanism;
use crate::sandbox::policy::Access;
use crate::walk::{has_packages, package_manifest};

const SETTINGS_EXTENSIONS: [&str; 8] = ["toml", "json", "yaml", "yml", "ini", "cfg", "lock", "work"];
const NODE_MODULES: &str = "node_modules";
const DEPENDENCY_KEYS: [&str; 4] = [
    "dependencies",
    "devDependencies",
    "optionalDependencies",
    "peerDependencies",
];

impl Plan {
    /// A check in a worktree must not pass on the checkout's code, which an editable install would import. With
    /// namespaces, the checkout's paths lead to the worktree's files.
    pub(super) fn hide_checkout(&mut self, request: &Request) -> io::Result<()> {
        let (Purpose::Command, Some(checkout)) = (request.purpose, checkout_of(&request.workspace)) else {
            return Ok(());
        };
        self.policy.set(checkout, Access::Hidden);
        let mut folders = vec![Path::new("")];
        let is_linked = |kept: &Path| has_link_to(&request.workspace, checkout, kept);
        let is_kept = |kept: &&PathBuf| {
            (is_installed(&checkout.join(kept)) && !has_own_packages(&request.workspace.join(kept)))
                || is_linked(kept)
        };
        for kept in request.sandbox.kept_of_checkout.iter().filter(is_kept) {
            let path = checkout.join(kept);
            match fs::read_link(&path) {
                Ok(target) => _ = self.policy.rules.insert(path, Access::Link(target)),
                Err(_) => self.policy.set(path, Access::Read),
            }
            for package in dropped_packages(&request.workspace, checkout, kept) {
                self.policy.set(package, Access::Hidden);
            }
            folders.extend(kept.ancestors().skip(1));
        }
        for git in &request.git_folders {
            self.policy.reveal(git);
        }
        if request.sandbox.mechanism != Mechanism::Namespaces {
            // Cargo and others look for settings in each folder above their own, and fail on a file that they cannot read.
            for entry in fs::read_dir(checkout)? {
                let name = entry?.file_name().to_string_lossy().into_owned();
                let extension = name.rsplit_once('.').unwrap_or_default().1;
                let is_settings = name.starts_with('.') || SETTINGS_EXTENSIONS.contains(&extension);
                if is_settings
                    && !has_credential_name(name.as_ref())
                    && name != OWN_FOLDER
                    && !checkout.join(&name).is_symlink()
                {
                    self.policy.set(checkout.join(name), Access::Read);
                }
            }
            return Ok(());
        }
        folders.sort();
        folders.dedup();
        for folder in &folders {
            for entry in fs::read_dir(request.workspace.join(folder)).into_iter().flatten() {
                let relative = folder.join(entry?.file_name());
                if !folders.contains(&&*relative) && relative != Path::new(OWN_FOLDER) {
                    let link = Access::Link(request.workspace.join(&relative));
                    self.policy.rules.entry(checkout.join(relative)).or_insert(link);
                }
            }
        }
        Ok(())
    }
}

/// Whether it has installed packages or programs. Tools look in each folder above their own for other files, such as `.env`, and
/// would find what a fresh clone lacks.
fn is_installed(path: &Path) -> bool {
    [".venv", "bin"].iter().any(|name| path.ends_with(name))
        || has_packages(path)
        || ["bin", "envs"].iter().any(|name| path.join(name).is_dir())
}

/// Whether the worktree has installed Node's packages at `path`. Node would look in the checkout's for any that it lacks.
fn has_own_packages(path: &Path) -> bool {
    // Tools keep their caches there, in folders such as `.cache`.
    let is_package = |entry: fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    path.ends_with(NODE_MODULES) && fs::read_dir(path).into_iter().flatten().flatten().any(is_package)
}

/// The packages in the checkout's folder `installed` that its `package.json` asks for, and the worktree's does not.
fn dropped_packages(worktree: &Path, checkout: &Path, installed: &Path) -> Vec<PathBuf> {
    if !installed.ends_with(NODE_MODULES) {
        return Vec::new();
    }
    let [wanted, had] = [worktree, checkout].map(|root| {
        let manifest = package_manifest(&root.join(installed).with_file_name(""));
        let lists = DEPENDENCY_KEYS.iter().filter_map(|key| manifest[key].as_object());
        BTreeSet::from_iter(lists.flat_map(|list| list.keys().cloned()))
    });
    had.difference(&wanted)
        .map(|name| checkout.join(installed).join(name))
        .collect()
}

/// Whether the worktree links to the checkout's `path` from the same place, as `worktree_setup` may have it do.
fn has_link_to(worktree: &Path, checkout: &Path, path: &Path) -> bool {
    let Ok(original) = checkout.join(path).canonicalize() else {
        return false;
    };
    let folders = [worktree.join(path).with_file_name(""), worktree.join(path)];
    let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.any(|link| {
        link.path()
            .canonicalize()
            .is_ok_and(|target| target.starts_with(&original))
    })
}
