//! What the workflow tools need of a run's files and processes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

use base64::Engine as _;
use gatefold::internal::Secrets;
use gatefold_core::{AttemptId, CollectedFile, Limit, Limits, Needs, State, Texts, Time, ToolContext};

use crate::RunWorkspace;
use crate::spool::Spool;

impl RunWorkspace {
    /// The attempt under way that was given this pass.
    pub fn holder_of_pass(&self, state: &State, pass: &str) -> Option<AttemptId> {
        state
            .calls()
            .find(|attempt| Spool::of(&self.spool, attempt).has_pass(pass))
    }

    /// Gathers the workspace facts that a tool call needs. The error message is addressed to the agent.
    pub fn tool_context(
        &self,
        needs: Needs,
        limits: &Limits,
        texts: &mut Texts,
    ) -> Result<ToolContext, String> {
        let mut context = ToolContext::default();
        let tree = self.tree().map_err(|error| error.to_string())?;
        match needs {
            Needs::Files(paths) => context.files = self.bundle(&paths, &tree, limits, texts)?,
            Needs::Activity(attempt) => {
                let changed = fs::metadata(Spool::of(&self.spool, &attempt).activity())
                    .and_then(|about| about.modified());
                context.active = changed
                    .ok()
                    .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
                    .map(|since| Time(0).after(since));
            }
            Needs::Nothing | Needs::Time(_) => {}
        }
        context.tree = Some(tree);
        Ok(context)
    }

    /// Reads the files under `paths`. Skips symlinks, ignored files, and hidden files that are not named
    /// explicitly.
    fn bundle(
        &self,
        paths: &[String],
        tree: &str,
        limits: &Limits,
        texts: &mut Texts,
    ) -> Result<Vec<CollectedFile>, String> {
        let root = self.checkout.root();
        let secrets = self.secrets();
        let mut files = BTreeMap::new();
        let mut total = 0usize;
        let counted = self
            .snapshots()
            .and_then(|snapshots| snapshots.files_of(tree))
            .map_err(|error| error.to_string())?;
        let is_ignored = |path: &Path| {
            !path
                .strip_prefix(root)
                .is_ok_and(|inside| counted.contains(inside))
        };
        for given in paths {
            let path = root
                .join(given)
                .canonicalize()
                .map_err(|error| format!("cannot read {given}: {error}"))?;
            let is_own = |part: Component| part.as_os_str() == ".git" || part.as_os_str() == ".gatefold";
            if !path
                .strip_prefix(root)
                .is_ok_and(|inside| !inside.components().any(is_own))
            {
                return Err(format!("{given} is not among the workspace's files"));
            }
            if path.is_file() && is_ignored(&path) {
                return Err(format!("git ignores {given}, so it may be private"));
            }
            let is_shown = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            for entry in walkdir::WalkDir::new(path).into_iter().filter_entry(is_shown) {
                let entry = entry.map_err(|error| error.to_string())?;
                if entry.file_type().is_file() && !is_ignored(entry.path()) {
                    total = total.saturating_add(entry.metadata().map_or(0, |about| about.len() as usize));
                    let fits = limits.check(Limit::Text, total, "their size").and(limits.check(
                        Limit::Items,
                        files.len() + 1,
                        "their number",
                    ));
                    fits.map_err(|error| error.to_string())?;
                    let file = self.bundled(entry.path(), &secrets, texts)?;
                    files.insert(file.name.clone(), file);
                }
            }
        }
        Ok(files.into_values().collect())
    }

    fn bundled(&self, path: &Path, secrets: &Secrets, texts: &mut Texts) -> Result<CollectedFile, String> {
        let name = path
            .strip_prefix(self.checkout.root())
            .ok()
            .and_then(Path::to_str)
            .ok_or("a name is not UTF-8")?
            .to_owned();
        let bytes = super::read_masked(path, &name, secrets).map_err(|error| error.to_string())?;
        Ok(collected(name, bytes, texts))
    }
}

pub(super) fn collected(name: String, bytes: Vec<u8>, texts: &mut Texts) -> CollectedFile {
    let text = String::from_utf8(bytes);
    let binary = text.is_err();
    let text = text.unwrap_or_else(|bytes| base64::prelude::BASE64_STANDARD.encode(bytes.as_bytes()));
    CollectedFile {
        name,
        text: texts.add(text),
        binary,
    }
}
