//! Where a mode's text comes from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gatefold_core::{Limit, Limits};
use include_dir::{Dir, include_dir};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/builtin");

fn built_in_modes() -> Vec<&'static str> {
    let mut names: Vec<_> = BUILT_IN
        .files()
        .filter_map(|file| file.path().to_str()?.strip_suffix(".toml"))
        .collect();
    names.sort_unstable();
    names
}

/// The names of the built-in modes, and of the mode files in `folders`.
pub fn mode_names(folders: &[PathBuf]) -> BTreeSet<String> {
    let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let own = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
    own.chain(built_in_modes().into_iter().map(str::to_owned))
        .collect()
}

/// Reads text that a person saved. A byte-order mark and the kind of line end make no difference to the result.
pub fn read_text(source: impl Read, limits: &Limits, limit: Limit) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(limits.get(limit) + 1).read_to_end(&mut bytes)?;
    limits.check(limit, bytes.len(), "it").map_err(io::Error::other)?;
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    BuiltIn(PathBuf),
    File(PathBuf),
    /// A path in a set of in-memory files.
    Given(PathBuf, Arc<BTreeMap<PathBuf, String>>),
}

impl Source {
    /// What `reference` means on the command line, or in the file `from`. A bare name is a file beside `from`
    /// if there is one, then a file in one of `folders`, and else a built-in mode.
    pub(crate) fn find(reference: &str, from: Option<&Self>, folders: &[PathBuf]) -> Option<Self> {
        let place = |name: &str| from.map_or_else(|| Self::File(name.into()), |from| from.beside(name));
        if reference.contains(['/', '.']) {
            return Some(place(reference));
        }
        let file_name = format!("{reference}.toml");
        let mut candidates: Vec<Self> = from.map(|_| place(&file_name)).into_iter().collect();
        candidates.extend(folders.iter().map(|folder| Self::File(folder.join(&file_name))));
        candidates.extend([
            Self::BuiltIn(file_name.as_str().into()),
            place(&file_name),
            place(reference),
        ]);
        candidates.into_iter().find(Self::exists)
    }

    pub(crate) fn beside(&self, name: &str) -> Self {
        match self {
            Self::BuiltIn(path) => Self::BuiltIn(path.with_file_name("").join(name)),
            Self::File(path) => Self::File(path.with_file_name("").join(name)),
            Self::Given(path, files) => Self::Given(path.with_file_name("").join(name), files.clone()),
        }
    }

    fn exists(&self) -> bool {
        match self {
            Self::BuiltIn(path) => BUILT_IN.get_file(path).is_some(),
            Self::File(path) => path.is_file(),
            Self::Given(path, files) => files.contains_key(path),
        }
    }

    /// A canonical form, equal for all paths to one file.
    pub(crate) fn identity(&self) -> Self {
        match self {
            Self::File(path) => Self::File(path.canonicalize().unwrap_or_else(|_| path.clone())),
            other => other.clone(),
        }
    }

    pub(crate) fn read(&self, limits: &Limits) -> io::Result<String> {
        match self {
            Self::BuiltIn(path) => {
                let file = BUILT_IN.get_file(path).ok_or(io::ErrorKind::NotFound)?;
                read_text(file.contents(), &Limits::default(), Limit::ModeFile)
            }
            Self::File(path) => read_text(File::open(path)?, limits, Limit::ModeFile),
            Self::Given(path, files) => read_text(
                files.get(path).ok_or(io::ErrorKind::NotFound)?.as_bytes(),
                limits,
                Limit::ModeFile,
            ),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(path) => Path::new("(built in)").join(path).display().fmt(f),
            Self::File(path) | Self::Given(path, _) => path.display().fmt(f),
        }
    }
}
