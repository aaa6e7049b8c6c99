//! `[verify]`: what a project requires of a commit.

use std::path::{Component, Path, PathBuf};

use gatefold_adapters::{Repository, SETTINGS_FILE};
use gatefold_core::{Limit, Limits, Workflow};
use gatefold_modes::{Document, load_from, read_text};
use serde::Deserialize;

use crate::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenPolicy {
    mode: Option<String>,
    check: Option<String>,
    allowed_signers: Option<PathBuf>,
    approvers: Vec<String>,
}

/// The keys of the settings that a policy depends on.
#[derive(Deserialize)]
struct Written {
    verify: Option<WrittenPolicy>,
    #[serde(default)]
    mode_folders: Vec<PathBuf>,
}

pub(crate) struct Policy {
    pub(crate) mode: Option<Workflow>,
    pub(crate) check: Option<String>,
    /// The text of the allowed-signers file.
    pub(crate) allowed_signers: Option<String>,
    pub(crate) approvers: Vec<String>,
}

impl WrittenPolicy {
    pub(super) fn check(&self, file: &Document) -> Result<(), gatefold_modes::LoadError> {
        let (key, message, help) = match self {
            Self {
                check: Some(_),
                mode: None,
                ..
            } => (
                "check",
                "any mode could claim to run the check",
                "name the `mode` too",
            ),
            Self {
                approvers,
                allowed_signers: None,
                ..
            } if !approvers.is_empty() => (
                "approvers",
                "only a signature shows who has approved",
                "name their keys' file in `allowed_signers`",
            ),
            _ => return Ok(()),
        };
        Err(file.blame(&["verify", key], message, help))
    }
}

impl Policy {
    /// The policy in the commit `base`, with its mode and its signers as they are there. `name` is what the user calls it.
    pub(crate) fn at(
        repository: &Repository,
        base: &str,
        name: &str,
        limits: &Limits,
    ) -> Result<Option<Self>> {
        let scratch = tempfile::tempdir()?;
        let shown = format!("{}/", scratch.path().display());
        Self::read(repository, base, scratch.path(), limits).map_err(|error| {
            let cause = error.cause.replace(&shown, "");
            Error::refused(
                format!("the policy in {name} cannot be used: {cause}"),
                "correct `[verify]` on that branch",
            )
        })
    }

    fn read(repository: &Repository, base: &str, root: &Path, limits: &Limits) -> Result<Option<Self>> {
        repository.extract(base, &[SETTINGS_FILE.as_ref()], root)?;
        if root.join(SETTINGS_FILE).symlink_metadata().is_err() {
            return Ok(None);
        }
        let file = Document::open(&root.join(SETTINGS_FILE), limits)?;
        let Written {
            verify: Some(written),
            mode_folders,
        } = file.parse()?
        else {
            return Ok(None);
        };
        written.check(&file)?;
        let mode_file = written
            .mode
            .as_deref()
            .filter(|mode| mode.contains(['/', '.']))
            .map(Path::new);
        // A mode reads prompts and other modes beside it.
        let mut needed = Vec::from_iter(
            mode_file
                .map(|file| file.parent().unwrap_or(file))
                .into_iter()
                .chain(mode_folders.iter().map(PathBuf::as_path))
                .map(top_folder),
        );
        needed.extend(written.allowed_signers.as_deref());
        let is_inside = |path: &Path| {
            path.components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        if let Some(path) = needed
            .iter()
            .copied()
            .chain(mode_file)
            .find(|path| !is_inside(path))
        {
            return Err(Error::refused(
                format!("{} is outside the repository", path.display()),
                "",
            ));
        }
        if !needed.is_empty() {
            repository.extract(base, &needed, root)?;
        }
        let folders = Vec::from_iter(mode_folders.iter().map(|folder| root.join(folder)));
        let mode = match (mode_file, &written.mode) {
            (Some(file), _) => Some(root.join(file).display().to_string()),
            // The loader would otherwise look in the working folder, whose files are the change's.
            (None, Some(name)) if !gatefold_modes::mode_names(&folders).contains(name) => {
                Some(root.join(format!("{name}.toml")).display().to_string())
            }
            (None, name) => name.clone(),
        };
        let signers = written.allowed_signers.map(|path| {
            let text = std::fs::File::open(root.join(&path))
                .and_then(|file| read_text(file, limits, Limit::ModeFile));
            text.map_err(|error| Error::refused(format!("{}: {error}", path.display()), ""))
        });
        Ok(Some(Self {
            mode: mode.map(|mode| load_from(&folders, &mode, limits)).transpose()?,
            check: written.check,
            allowed_signers: signers.transpose()?,
            approvers: written.approvers,
        }))
    }
}

fn top_folder(path: &Path) -> &Path {
    let first = path.components().find(|part| *part != Component::CurDir);
    first.map_or(Path::new("."), |part| Path::new(part.as_os_str()))
}
