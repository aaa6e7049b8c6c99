//! What a command in a worktree sees of the checkout.

use std::path::Path;
use std::{fs, io};

use super::{Plan, Purpose, Request};
use crate::layout::{OWN_FOLDER, checkout_of};
use crate::sandbox::Mechanism;
use crate::sandbox::policy::Access;

const SETTINGS_EXTENSIONS: [&str; 8] = ["toml", "json", "yaml", "yml", "ini", "cfg", "lock", "work"];

impl Plan {
    /// A check in a worktree must not pass on the checkout's code, which an editable install would import. With
    /// namespaces, the checkout's paths lead to the worktree's files.
    pub(super) fn hide_checkout(&mut self, request: &Request) -> io::Result<()> {
        let (Purpose::Command, Some(checkout)) = (request.purpose, checkout_of(&request.workspace)) else {
            return Ok(());
        };
        self.policy.set(checkout, Access::Hidden);
        let mut folders = vec![Path::new("")];
        for kept in &request.sandbox.kept_of_checkout {
            let path = checkout.join(kept);
            match fs::read_link(&path) {
                Ok(target) => _ = self.policy.rules.insert(path, Access::Link(target)),
                Err(_) => self.policy.set(path, Access::Read),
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
                if is_settings && name != OWN_FOLDER && !checkout.join(&name).is_symlink() {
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
