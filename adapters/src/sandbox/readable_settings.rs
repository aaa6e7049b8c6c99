//! Landlock and macOS cannot give a call a copy of a settings file. So a call is stopped if the user adds a login to one that it can read.

use std::path::{Path, PathBuf};

use crate::writes::Stamp;

/// Tells whether a file has a login.
pub(super) type LoginTest = Box<dyn Fn(&Path) -> bool + Send>;

#[derive(Default)]
pub(super) struct ReadableSettings {
    files: Vec<Watched>,
    exposed: Option<PathBuf>,
}

struct Watched {
    file: PathBuf,
    has_login: LoginTest,
    checked: Option<Stamp>,
}

impl ReadableSettings {
    pub(super) fn add(&mut self, file: PathBuf, has_login: LoginTest) {
        self.files.push(Watched {
            file,
            has_login,
            checked: None,
        });
    }

    /// The first that has had a login at any time that this was called.
    pub(super) fn with_new_login(&mut self) -> Option<PathBuf> {
        self.exposed = self
            .exposed
            .take()
            .or_else(|| self.files.iter_mut().find_map(Watched::with_new_login));
        self.exposed.clone()
    }
}

impl Watched {
    fn with_new_login(&mut self) -> Option<PathBuf> {
        let version = Stamp::from(&self.file.metadata().ok()?);
        (self.checked.replace(version) != Some(version) && (self.has_login)(&self.file))
            .then(|| self.file.clone())
    }
}
