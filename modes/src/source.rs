//! Where a mode's text comes from.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gatefold_core::{Limit, Limits};
use include_dir::{Dir, include_dir};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/builtin");

/// The names of the built-in modes.
pub fn built_in_modes() -> Vec<&'static str> {
    let mut names: Vec<_> =
        BUILT_IN.files().filter_map(|file| file.path().to_str()?.strip_suffix(".toml")).collect();
    names.sort_unstable();
    names
}

/// Reads text that a person saved. A byte-order mark and CRLF line ends make no difference to the result.
pub fn read_text(source: impl Read, limits: &Limits, limit: Limit) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(limits.get(limit) + 1).read_to_end(&mut bytes)?;
    limits.check(limit, bytes.len(), "it").map_err(io::Error::other)?;
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    BuiltIn(PathBuf),
    File(PathBuf),
}

impl Source {
    /// What `reference` means on the command line, or in the file `from`. A bare name is a file beside `from`
    /// if there is one, and else a built-in mode.
    pub(crate) fn find(reference: &str, from: Option<&Self>) -> Option<Self> {
        let place = |name: &str| from.map_or_else(|| Self::File(name.into()), |from| from.beside(name));
        if reference.contains(['/', '.']) {
            return Some(place(reference));
        }
        let file_name = format!("{reference}.toml");
        let (near, built_in) = (place(&file_name), Self::BuiltIn(file_name.into()));
        let candidates =
            if from.is_some() { vec![near, built_in] } else { vec![built_in, near, place(reference)] };
        candidates.into_iter().find(Self::exists)
    }

    pub(crate) fn beside(&self, name: &str) -> Self {
        match self {
            Self::BuiltIn(path) => Self::BuiltIn(path.with_file_name("").join(name)),
            Self::File(path) => Self::File(path.with_file_name("").join(name)),
        }
    }

    fn exists(&self) -> bool {
        match self {
            Self::BuiltIn(path) => BUILT_IN.get_file(path).is_some(),
            Self::File(path) => path.is_file(),
        }
    }

    /// The same for every way of naming one file.
    pub(crate) fn identity(&self) -> Self {
        match self {
            Self::File(path) => Self::File(path.canonicalize().unwrap_or_else(|_| path.clone())),
            built_in => built_in.clone(),
        }
    }

    pub(crate) fn read(&self, limits: &Limits) -> io::Result<String> {
        match self {
            Self::BuiltIn(path) => {
                let file = BUILT_IN.get_file(path).ok_or(io::ErrorKind::NotFound)?;
                read_text(file.contents(), &Limits::default(), Limit::ModeFile)
            }
            Self::File(path) => read_text(File::open(path)?, limits, Limit::ModeFile),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(path) => Path::new("(built in)").join(path).display().fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
