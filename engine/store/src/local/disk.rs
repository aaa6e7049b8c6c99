//! The file system operations that the journal needs, as traits so that tests can simulate a disk.

use std::fs::{self, File};
use std::io::Result;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

pub(super) trait Disk: Send + Sync {
    fn exists(&self, path: &Path) -> Result<bool>;
    /// Creates an empty file that only its owner can read.
    fn create(&self, path: &Path) -> Result<Box<dyn DiskFile>>;
    fn open(&self, path: &Path) -> Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;
    fn remove(&self, path: &Path) -> Result<()>;
    /// Makes the names in the folder of `path` durable.
    fn sync_folder_of(&self, path: &Path) -> Result<()>;
}

pub(super) trait DiskFile: Send {
    fn size(&self) -> Result<u64>;
    fn read(&self, bytes: &mut [u8], offset: u64) -> Result<()>;
    fn write(&self, bytes: &[u8], offset: u64) -> Result<()>;
    fn resize(&self, size: u64) -> Result<()>;
    /// Makes the file's contents and size durable.
    fn sync(&self) -> Result<()>;
}

pub(super) struct RealDisk;

impl Disk for RealDisk {
    fn exists(&self, path: &Path) -> Result<bool> {
        path.try_exists()
    }

    fn create(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        Ok(Box::new(
            File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(path)?,
        ))
    }

    fn open(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder_of(&self, path: &Path) -> Result<()> {
        File::open(path.with_file_name("."))?.sync_all()
    }
}

impl DiskFile for File {
    fn size(&self) -> Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.read_exact_at(bytes, offset)
    }

    fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> Result<()> {
        self.sync_data()
    }
}
