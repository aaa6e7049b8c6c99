//! The local store on a disk that exists only in memory, and that can fail and lose power.
//!
//! The journal, its recovery and its group commits are the real code. The index is kept in memory, since it
//! is rebuilt after any real power cut. Everything runs on the caller's thread, so a seed determines the
//! outcome.

mod disk_image;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use disk_image::DiskImage;
use tokio::sync::oneshot;

use super::access::handle::stopped;
use super::access::protocol::{Reply, Request};
use super::access::worker::{Job, Worker};
use super::disk::{Disk, DiskFile};
use super::journal::Journal;
use super::storage::Storage;
use super::{Backend, LocalStore};
use crate::Result;

const JOURNAL: &str = "journal";

/// A disk that outlives the stores that are opened on it. Clones share it.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<DiskImage>>);

/// What the store is about to do to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Changes a file, or a folder.
    Write,
    Sync,
}

/// The simulated result of an [`Action`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Works,
    /// Returns an error, and may be partly done. Data that a failed sync did not save is not saved by a later
    /// one.
    Fails,
    /// Returns an error and does nothing, as if the process were dead.
    Refused,
    /// Reports success but does nothing.
    Ignored,
}

impl SimulatedDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(DiskImage::new(seed))))
    }

    /// Opens the store, as a new process would. `fate` is called before each disk action to decide its
    /// result.
    pub fn open(&self, fate: impl Fn(Action) -> Fate + Send + Sync + 'static) -> Result<LocalStore> {
        let process = Process {
            disk: self.clone(),
            fate: Arc::new(fate),
        };
        let worker = Worker::new(Storage::with_journal(
            Journal::open(Arc::new(process), JOURNAL.into())?,
            None,
        )?);
        Ok(LocalStore::at(Backend::Simulated(Box::new(Inline {
            worker: Mutex::new(worker),
            waiting: Mutex::default(),
        }))))
    }

    /// Simulates a power cut: arbitrary pieces of the unsynced data survive, in any order.
    pub fn cut_power(&self) {
        lock(&self.0).cut_power();
    }

    /// Permanently changes the journal's bytes, as a failing disk or a careless person might.
    pub fn damage(&self, change: impl FnOnce(&mut Vec<u8>)) {
        lock(&self.0).damage(Path::new(JOURNAL), change);
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Serves storage requests on the caller's thread.
pub(super) struct Inline {
    worker: Mutex<Worker>,
    waiting: Mutex<Vec<Job>>,
}

impl Inline {
    pub(super) async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        let (replier, reply) = oneshot::channel();
        lock(&self.waiting).push((request, replier));
        // Yield, so that other tasks' requests can join the same frame.
        tokio::task::yield_now().await;
        lock(&self.worker).serve(std::mem::take(&mut *lock(&self.waiting)));
        reply.await.map_err(|_| stopped())?
    }
}

/// The disk as one process sees it.
#[derive(Clone)]
struct Process {
    disk: SimulatedDisk,
    fate: Arc<dyn Fn(Action) -> Fate + Send + Sync>,
}

impl Process {
    fn image(&self) -> MutexGuard<'_, DiskImage> {
        lock(&self.disk.0)
    }

    /// Performs an action according to its fate. `act` gets true to complete the action, or false to do part
    /// of it.
    fn act(&self, action: Action, act: impl FnOnce(&mut DiskImage, bool)) -> io::Result<()> {
        let fate = (self.fate)(action);
        if matches!(fate, Fate::Works | Fate::Fails) {
            act(&mut self.image(), fate == Fate::Works);
        }
        if matches!(fate, Fate::Works | Fate::Ignored) {
            Ok(())
        } else {
            Err(io::Error::other("a simulated fault"))
        }
    }

    /// Performs an atomic action, which is done completely or not at all.
    fn act_atomically(&self, action: Action, act: impl FnOnce(&mut DiskImage)) -> io::Result<()> {
        self.act(action, |image, whole| {
            if whole {
                act(image)
            }
        })
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        Ok(self.image().find(path).ok_or(ErrorKind::NotFound)?)
    }
}

impl Disk for Process {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.find(path).is_ok())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.act_atomically(Action::Write, |image| image.create(path))?;
        self.open(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new((self.clone(), self.find(path)?)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let names = vec![(PathBuf::from(from), None), (to.into(), Some(self.find(from)?))];
        self.act_atomically(Action::Write, |image| image.name(names))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.find(path)?;
        self.act_atomically(Action::Write, |image| image.name(vec![(path.into(), None)]))
    }

    fn sync_folder_of(&self, _: &Path) -> io::Result<()> {
        self.act_atomically(Action::Sync, DiskImage::sync_names)
    }
}

impl DiskFile for (Process, usize) {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.image().bytes(self.1).len() as u64)
    }

    fn read(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        io::Read::read_exact(
            &mut self
                .0
                .image()
                .bytes(self.1)
                .get(offset as usize..)
                .unwrap_or_default(),
            bytes,
        )
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.act(Action::Write, |image, whole| {
            image.write(self.1, offset as usize, bytes, whole)
        })
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0
            .act_atomically(Action::Write, |image| image.resize(self.1, size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        self.0.act(Action::Sync, |image, whole| image.sync(self.1, whole))
    }
}
