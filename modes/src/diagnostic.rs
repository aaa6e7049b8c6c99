//! Load errors that point at a line of a file.

use std::fmt;
use std::path::Path;

use gatefold_core::{Limits, suggest};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::source::Source;

const EXCERPT_CHARS: usize = 120;

/// Why a mode cannot be loaded. `Display` includes the location, and `help` says what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub struct LoadError {
    pub message: String,
    pub help: String,
    /// The file, the line's number from 1, and the line.
    place: Option<(String, usize, String)>,
}

impl LoadError {
    pub(crate) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: help.into(),
            place: None,
        }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((file, line, text)) => write!(f, "{file}:{line}: {}\n{line:>5} | {text}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A file that has been read, and that an error can point into.
pub struct Document {
    pub(crate) source: Source,
    pub(crate) text: String,
}

impl Document {
    /// Reads a file under the same rules and limit as a mode file.
    pub fn open(path: &Path, limits: &Limits) -> Result<Self, LoadError> {
        Self::read(Source::File(path.to_owned()), limits)
    }

    pub(crate) fn read(source: Source, limits: &Limits) -> Result<Self, LoadError> {
        match source.read(limits) {
            Ok(text) => Ok(Self { source, text }),
            Err(error) => {
                let help = "check the path, and that the file is UTF-8 text within the limit, which --limits can raise";
                Err(LoadError::new(format!("cannot read {source}: {error}"), help))
            }
        }
    }

    /// Parses the file as TOML.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, LoadError> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    /// An error about the TOML value that these keys lead to.
    pub fn blame(&self, keys: &[&str], message: impl Into<String>, help: impl Into<String>) -> LoadError {
        self.at_path(
            &keys.iter().map(|key| (*key).to_owned()).collect::<Vec<_>>(),
            None,
            LoadError::new(message, help),
        )
    }

    pub(crate) fn at_line(&self, line: usize, error: LoadError) -> LoadError {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let excerpt = text.trim_end().chars().take(EXCERPT_CHARS).collect();
        LoadError {
            place: Some((self.source.to_string(), line, excerpt)),
            ..error
        }
    }

    fn line_of(&self, offset: usize) -> usize {
        self.text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1
    }

    /// Points at the value that `path` leads to, or at as much of the path as the file has. `inner_line` counts
    /// within that value, if it is a string of several lines.
    pub(crate) fn at_path(&self, path: &[String], inner_line: Option<usize>, error: LoadError) -> LoadError {
        let root = DeTable::parse(&self.text).map(|table| DeValue::Table(table.into_inner()));
        let mut value = root.as_ref().ok();
        let mut span = 0..0;
        for step in path {
            let inner = value.and_then(|outer| match (outer, step.parse::<usize>()) {
                (DeValue::Array(_), Ok(position)) => outer.get(position),
                _ => outer.get(step.as_str()),
            });
            span = inner.map_or(span, |inner| inner.span());
            value = inner.map(|inner| inner.get_ref());
        }
        let written = self.text.get(span.clone()).unwrap_or_default();
        // TOML drops a line break right after the opening quotes.
        let opening_break = usize::from(written.starts_with("\"\"\"\n") || written.starts_with("'''\n"));
        let within = inner_line.map_or(0, |line| line.saturating_sub(1) + opening_break);
        self.at_line(
            (self.line_of(span.start) + within).min(self.line_of(span.end)),
            error,
        )
    }

    fn explain(&self, error: &toml::de::Error) -> LoadError {
        // Serde quotes the unknown word first, then the known ones.
        let message = error.message().trim();
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let explained = match quoted.split_first() {
            Some((key, known)) if message.starts_with("unknown field") => {
                LoadError::new(format!("unknown key `{key}`"), suggest(key, known))
            }
            Some((value, known)) if message.starts_with("unknown variant") => {
                LoadError::new(format!("unknown value `{value}`"), suggest(value, known))
            }
            Some((&"format", _)) if message.starts_with("missing field") => {
                LoadError::new("the key `format` is missing", "begin the file with `format = 1`")
            }
            Some((key, _)) if message.starts_with("missing field") => {
                LoadError::new(format!("the key `{key}` is missing"), "add it to this table")
            }
            _ => LoadError::new(message, "fix this line; the file is TOML"),
        };
        self.at_line(self.line_of(error.span().map_or(0, |span| span.start)), explained)
    }
}
