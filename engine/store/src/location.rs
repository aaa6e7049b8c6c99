//! Telling which kind of store a path or a URL names.

use std::path::Path;

pub enum Location<'a> {
    Folder(&'a Path),
    Postgres(&'a str),
    Unknown { scheme: &'a str },
}

impl<'a> Location<'a> {
    pub fn of(given: &'a Path) -> Self {
        let text = given.to_str().unwrap_or_default();
        match text.split_once("://") {
            None => Self::Folder(given),
            Some(("postgres" | "postgresql", _)) => Self::Postgres(text),
            Some((scheme, _)) => Self::Unknown { scheme },
        }
    }
}
