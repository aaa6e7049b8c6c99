//! Reading an agent's folder from a snapshot, so that evidence about that tree is about the revision.

use std::path::{Component, Path, PathBuf};

use gatefold_core::{Limit, Limits, Revision, Texts};

use super::tools::collected;
use crate::RunWorkspace;
use crate::walk::is_hidden;

/// The hidden files that an agent does without.
const NEVER_READ: [&str; 4] = [".gitignore", ".gitattributes", ".gitkeep", ".DS_Store"];

impl RunWorkspace {
    /// Hidden files are left out, as they are from a bundle.
    pub(super) fn read_revision(
        &self,
        tree: &str,
        folder: &str,
        limits: &Limits,
        texts: &mut Texts,
    ) -> Result<Revision, gatefold::BoxError> {
        let folder = PathBuf::from_iter(
            Path::new(folder)
                .components()
                .filter(|part| *part != Component::CurDir),
        );
        if !folder
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
        {
            return Err("it must be a path inside the project, such as agents/weather".into());
        }
        let snapshots = self.snapshots()?;
        let mut found = snapshots.files_under(tree, &folder)?;
        found.retain(|(path, _)| !NEVER_READ.iter().any(|name| path.ends_with(name)));
        // Leaving it out would install something other than what was tested.
        if let Some((path, _)) = found.iter().find(|(path, _)| is_hidden(path)) {
            return Err(
                format!("{path:?} is hidden, and no hidden file is installed; rename or remove it").into(),
            );
        }
        limits.check(Limit::Items, found.len(), "the number of its files")?;
        let secrets = self.users_secrets();
        let (mut files, mut total) = (Vec::new(), 0);
        for (path, blob) in found {
            let name = path.to_str().ok_or("a file's name is not UTF-8")?;
            let bytes = snapshots.blob(&blob.ok_or_else(|| format!("{name:?} is a link or a submodule"))?)?;
            total += bytes.len();
            limits.check(Limit::Text, total, "the size of its files")?;
            if let Some(secret) = secrets.found_in(&String::from_utf8_lossy(&bytes)) {
                return Err(format!("{name:?} has the value of the secret {secret}").into());
            }
            files.push(collected(name.to_owned(), bytes, texts));
        }
        if files.iter().all(|file| file.name != "SKILL.md") {
            return Err(
                "it has no file named SKILL.md, in just those letters, that git does not ignore".into(),
            );
        }
        Ok(gatefold_modes::read_revision(&files, limits, texts)?)
    }
}
