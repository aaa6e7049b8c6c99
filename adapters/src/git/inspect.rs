//! Finding the parts of a change that could make its checks pass unfairly.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gatefold_core::{Baseline, Hash, Inspection, ProtectedFiles};
use serde_json::Value;

use super::Snapshots;
use super::entry::Entry;
use super::snapshots::FIRST;
use crate::error::{AdapterError, Result};

/// A pattern of this form protects only one key of a JSON file, as in `package.json#scripts`.
const KEY_SEPARATOR: &str = ".json#";

impl Snapshots {
    /// `patterns` are git's glob pathspecs. One that begins with `!` takes files away.
    pub(crate) fn inspect(
        &self,
        baseline: &Baseline,
        now: &str,
        patterns: &[String],
        earlier: &Inspection,
    ) -> Result<Inspection> {
        let (from, mut inspection) = match self.without_run(baseline) {
            Ok(without_run) => (without_run.tree, Inspection::default()),
            // The run began on another machine, which has inspected its change up to then.
            Err(AdapterError::UnknownTree(_)) => {
                let first_here = self.note(&Self::note_name(FIRST, &self.submodule));
                (first_here.unwrap_or(now.to_owned()), earlier.clone())
            }
            Err(error) => return Err(error),
        };
        if from == now || self.check_tree(now).is_err() {
            return Ok(inspection);
        }
        let (protected, weakened) = std::thread::scope(|threads| {
            let weakened = threads.spawn(|| self.weakened_tests(&from, now));
            (self.protected_changes(&from, now, patterns), weakened.join())
        });
        inspection.protected.extend(protected?);
        inspection
            .weakened_tests
            .extend(weakened.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        inspection.weakened_tests.sort();
        inspection.weakened_tests.dedup();
        Ok(inspection)
    }

    fn protected_changes(&self, from: &str, to: &str, patterns: &[String]) -> Result<ProtectedFiles> {
        let exceptions = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
        let exceptions = Vec::from_iter(exceptions.map(|pattern| format!(":(glob,exclude){pattern}")));
        let mut by_key: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            let (key, pathspec) = match pattern.split_once(KEY_SEPARATOR) {
                Some((stem, key)) => (Some(key), format!(":(glob){stem}.json")),
                None => (None, format!(":(glob){pattern}")),
            };
            by_key.entry(key).or_default().push(pathspec);
        }
        let mut changed = ProtectedFiles::new();
        // A whole file's fingerprint must replace that of one key, so it comes last.
        for (key, pathspecs) in by_key.into_iter().rev() {
            for (path, change) in self.changes_in(from, to, &[], &[pathspecs, exceptions.clone()].concat())? {
                let [old, new] = [change.old, change.new].map(|entry| self.fingerprint(entry.as_ref(), key));
                let new = new?;
                if old? != new {
                    changed.insert(path.to_string_lossy().into_owned(), new);
                }
            }
        }
        Ok(changed)
    }

    fn fingerprint(&self, entry: Option<&Entry>, key: Option<&str>) -> Result<String> {
        let Some(entry) = entry else {
            return Ok("deleted".into());
        };
        if let Some(key) = key
            && let Ok(json) = serde_json::from_slice::<Value>(&self.content(Some(entry))?)
        {
            return Ok(format!("{:.40}", Hash::of(json[key].to_string().as_bytes())));
        }
        Ok(format!("{} {}", entry.mode, entry.id))
    }

    /// The folders and dotfiles that git ignores, such as `node_modules`, `.venv` and `.env`.
    pub(crate) fn installed_files(&self) -> Result<Vec<PathBuf>> {
        const DEEPEST: usize = 4;
        let is_installed = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_left_out = path
                .iter()
                .any(|part| part == "__pycache__" || part == crate::layout::OWN_FOLDER);
            !is_left_out
                && path.iter().count() <= DEEPEST
                && (name.starts_with('.') || self.root.join(path).is_dir())
        };
        let mut paths = Vec::from_iter(
            self.ignored_paths()?
                .into_iter()
                .filter(is_installed)
                .map(|path| path.iter().collect::<PathBuf>()),
        );
        // Git also lists an untracked folder that only has ignored files.
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(paths)
    }
}
