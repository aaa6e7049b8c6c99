//! The temporary folder of one call.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use gatefold_core::Hash;

use crate::trash::remove_all;

/// It is outside the workspace, where a test's temporary project would find the repository above it.
#[derive(Debug)]
pub(crate) struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    /// `owner` is any path that only this call has.
    pub(crate) fn path_for(owner: &Path) -> PathBuf {
        let name = format!("{:.12}", Hash::of(owner.as_os_str().as_encoded_bytes()));
        let user = rustix::process::getuid().as_raw();
        std::env::temp_dir().join(format!("gatefold-{user}")).join(name)
    }

    pub(crate) fn create(owner: &Path) -> io::Result<Self> {
        let path = Self::path_for(owner);
        let all_calls = path.parent().unwrap_or(&path);
        DirBuilder::new().recursive(true).mode(0o700).create(all_calls)?;
        let about = all_calls.symlink_metadata()?;
        if about.uid() != rustix::process::geteuid().as_raw() || about.mode() & 0o077 != 0 {
            let cause = format!(
                "{} is not private to you; remove it, or set TMPDIR",
                all_calls.display()
            );
            return Err(io::Error::other(cause));
        }
        Self::remove_left_by(owner);
        fs::create_dir_all(path.join("tmp"))?;
        Ok(Self(path.canonicalize()?))
    }

    /// Removes the folder of a call whose supervisor has died.
    pub(crate) fn remove_left_by(owner: &Path) {
        let _ = remove_all(&Self::path_for(owner));
    }

    /// Leaves the folder until [`remove_left_by`](Self::remove_left_by).
    pub(crate) fn keep(self) -> PathBuf {
        std::mem::ManuallyDrop::new(self).0.clone()
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// The folder that has every call's.
    pub(super) fn parent(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    /// What the program sees as `TMPDIR`.
    pub(super) fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = remove_all(&self.0);
    }
}
