//! Turning the files from one tree into another without ever leaving one of them lost.
//!
//! Git's own commands will not do: `apply` removes every file before it writes any, and `read-tree` overwrites
//! ignored ones.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Repository;
use crate::error::{AdapterError, At, Result};

#[derive(Default)]
struct Changes {
    added: BTreeSet<PathBuf>,
    modified: BTreeSet<PathBuf>,
    deleted: BTreeSet<PathBuf>,
    submodules: Vec<String>,
}

impl Repository {
    /// All new content is written aside first and then renamed into place, so a full disk changes nothing, and after
    /// a kill each file is whole. Returns the submodules that it left alone.
    pub(super) fn change_files(&self, from: &str, to: &str, scratch: &Path) -> Result<Vec<String>> {
        let changes = self.changes(from, to)?;
        if let Some(obstacle) = changes.added.iter().find_map(|path| self.obstacle(path, &changes.deleted)) {
            return Err(AdapterError::InTheWay(obstacle));
        }
        let aside = tempfile::Builder::new().prefix(".apply").tempdir_in(scratch).at(scratch)?;
        let (index, files) = (aside.path().join("index"), aside.path().join("files"));
        let written = || changes.added.iter().chain(&changes.modified);
        let mut prefix = std::ffi::OsString::from("--prefix=");
        prefix.push(files.join(""));
        self.git(&["read-tree", to]).env("GIT_INDEX_FILE", &index).run()?;
        let paths: Vec<u8> =
            written().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        self.git(&["checkout-index", "-z", "--stdin"])
            .argument(prefix)
            .env("GIT_INDEX_FILE", &index)
            .input(&paths)?
            .run()?;
        for path in &changes.modified {
            keep_permissions(&self.root.join(path), &files.join(path)).at(path)?;
        }

        for path in &changes.deleted {
            fs::remove_file(self.root.join(path)).at(path)?;
            let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
            let _ = folders.try_for_each(|folder| fs::remove_dir(self.root.join(folder)));
        }
        for path in written() {
            let place = self.root.join(path);
            fs::create_dir_all(place.with_file_name(""))
                .and_then(|()| fs::rename(files.join(path), &place))
                .at(path)?;
        }
        Ok(changes.submodules)
    }

    fn changes(&self, from: &str, to: &str) -> Result<Changes> {
        let listing = self.diff(from, to, &["--no-renames", "--raw", "-z"])?;
        let (mut fields, mut changes) = (listing.split(|byte| *byte == 0), Changes::default());
        // Each is ":OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS", and then its path.
        while let (Some(about), Some(path)) = (fields.next(), fields.next()) {
            let path = PathBuf::from(OsStr::from_bytes(path));
            match about.last() {
                _ if about.starts_with(b":160000") || about.get(8..14) == Some(b"160000") => {
                    changes.submodules.push(path.display().to_string())
                }
                Some(b'A') => drop(changes.added.insert(path)),
                Some(b'D') => drop(changes.deleted.insert(path)),
                _ => drop(changes.modified.insert(path)),
            }
        }
        Ok(changes)
    }

    /// Something on disk that no tree knows of, such as an ignored file, where `path` is to go.
    fn obstacle(&self, path: &Path, deleted: &BTreeSet<PathBuf>) -> Option<PathBuf> {
        let is_file =
            |path: &Path| self.root.join(path).symlink_metadata().is_ok_and(|about| !about.is_dir());
        if let Some(file) = path.ancestors().filter(|above| is_file(above)).last() {
            return (!deleted.contains(file)).then(|| file.to_owned());
        }
        let inside: Vec<_> = fs::read_dir(self.root.join(path))
            .ok()?
            .flatten()
            .map(|entry| path.join(entry.file_name()))
            .collect();
        if inside.is_empty() {
            Some(path.to_owned())
        } else {
            inside.iter().find_map(|inner| self.obstacle(inner, deleted))
        }
    }
}

/// Git knows only whether a file is executable, and a private file must stay private.
fn keep_permissions(old: &Path, new: &Path) -> std::io::Result<()> {
    let (old, wanted) = (old.symlink_metadata()?, new.symlink_metadata()?);
    if !old.is_file() || !wanted.is_file() {
        return Ok(());
    }
    let mode = old.permissions().mode();
    let mode = match (mode & 0o100 != 0, wanted.permissions().mode() & 0o100 != 0) {
        (false, true) => mode | (mode & 0o444) >> 2,
        (true, false) => mode & !0o111,
        _ => mode,
    };
    fs::set_permissions(new, fs::Permissions::from_mode(mode))
}
