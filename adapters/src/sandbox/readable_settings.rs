//! Landlock and macOS cannot give a call a copy of a settings file. So a call is stopped if the user adds a login to one that it can read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Tells whether a file has a login.
pub(super) type LoginTest = Box<dyn Fn(&Path) -> bool + Send>;

#[derive(Default)]
pub(super) struct ReadableSettings(Vec<Watched>);

struct Watched {
    file: PathBuf,
    has_login: LoginTest,
    /// Landlock allows this inode, and so no file that replaces it.
    inode: Option<u64>,
    checked: Option<(SystemTime, u64)>,
}

impl ReadableSettings {
    pub(super) fn add(&mut self, file: PathBuf, inode: Option<u64>, has_login: LoginTest) {
        self.0.push(Watched {
            file,
            has_login,
            inode,
            checked: None,
        });
    }

    pub(super) fn with_new_login(&mut self) -> Option<PathBuf> {
        self.0.iter_mut().find_map(|own| {
            let about = own
                .file
                .metadata()
                .ok()
                .filter(|about| own.inode.is_none_or(|inode| inode == about.ino()))?;
            let version = (about.modified().ok()?, about.len());
            (own.checked.replace(version) != Some(version) && (own.has_login)(&own.file))
                .then(|| own.file.clone())
        })
    }
}
