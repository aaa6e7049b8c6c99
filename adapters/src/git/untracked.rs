//! Whether all that differs between two trees could be a program's caches and reports.

use std::collections::BTreeSet;

use gatefold_core::UntrackedChanges;

use super::Repository;
use crate::error::Result;

/// New code is untracked too, and a test must not vouch for code that somebody saved while it ran.
const SOURCE_EXTENSIONS: &str = "bash c cc cjs clj cpp cs cts cxx dart erl ex exs go h hpp hs java jl js jsx kt lua m \
    mjs ml mts php pl proto py r rb rs scala sh sql svelte swift tf ts tsx vue zig";
/// More paths than this do not belong in one event.
const MOST_PATHS: usize = 10_000;

impl Repository {
    /// See [`gatefold::Workspace::untracked_changes`].
    pub(crate) fn untracked_changes(&self, from: &str, to: &str) -> Result<Option<UntrackedChanges>> {
        let question = ["diff-tree", "-r", "-t", "-z", "--no-renames", "--end-of-options", from, to];
        let listing = String::from_utf8_lossy(&self.git(&question).run()?).into_owned();
        let tracked = String::from_utf8_lossy(&self.git(&["ls-files", "-z"]).run()?).into_owned();
        let tracked: BTreeSet<_> = tracked.split('\0').collect();
        let (mut changes, mut fields) = (UntrackedChanges::default(), listing.split('\0'));
        // Each entry is `:OLD_MODE NEW_MODE OLD_HASH NEW_HASH STATUS` and a path. A folder comes before its files.
        while let Some((about, path)) = fields.next().zip(fields.next()) {
            let (is_folder, is_new) =
                (about.split([':', ' ']).any(|mode| mode == "040000"), about.ends_with('A'));
            if !is_folder && (tracked.contains(path) || is_source(path)) {
                return Ok(None);
            }
            let is_in_new_folder = changes
                .added
                .last()
                .is_some_and(|last| last.ends_with('/') && path.starts_with(last.as_str()));
            match (is_new, is_folder) {
                _ if is_in_new_folder => {}
                (true, true) => changes.added.push(format!("{path}/")),
                (true, false) => changes.added.push(path.to_owned()),
                (false, true) => {}
                (false, false) => changes.modified.push(path.to_owned()),
            }
        }
        Ok(Some(changes).filter(|changes| changes.added.len() + changes.modified.len() <= MOST_PATHS))
    }
}

fn is_source(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    SOURCE_EXTENSIONS.split(' ').any(|source| source.eq_ignore_ascii_case(extension))
}
