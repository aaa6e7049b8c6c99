//! Landlock and macOS cannot give a call a copy of a settings file. So a call is stopped if the user adds a login to one that it can read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    /// Its size and change time when it was last read.
    checked: Option<(u64, i64, i64)>,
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
        let about = self.file.metadata().ok()?;
        let version = (about.len(), about.ctime(), about.ctime_nsec());
        (self.checked.replace(version) != Some(version) && (self.has_login)(&self.file))
            .then(|| self.file.clone())
    }
}
