//! A simulated disk's synced and unsynced data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const SECTOR: usize = 512;

pub(super) struct DiskImage {
    rng: fastrand::Rng,
    files: Vec<Synced<Vec<u8>, Change>>,
    /// The disk's only directory. One change may set several names atomically, as a rename does.
    names: Synced<BTreeMap<PathBuf, usize>, Names>,
}

type Names = Vec<(PathBuf, Option<usize>)>;

struct Synced<T, C> {
    seen: T,
    durable: T,
    unsynced: Vec<C>,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

trait Apply<T> {
    fn apply(&self, to: &mut T);
}

impl Apply<Vec<u8>> for Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write(offset, bytes) => {
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(size) => file.resize(*size, 0),
        }
    }
}

impl Apply<BTreeMap<PathBuf, usize>> for Names {
    fn apply(&self, folder: &mut BTreeMap<PathBuf, usize>) {
        for (name, file) in self {
            folder.remove(name);
            if let Some(file) = file {
                folder.insert(name.clone(), *file);
            }
        }
    }
}

impl<T: Default, C: Apply<T>> Synced<T, C> {
    fn new() -> Self {
        Self {
            seen: T::default(),
            durable: T::default(),
            unsynced: Vec::new(),
        }
    }

    fn change(&mut self, change: C) {
        change.apply(&mut self.seen);
        self.unsynced.push(change);
    }

    /// Makes the unsynced changes that `select` returns durable, and discards the others.
    fn save(&mut self, select: impl FnOnce(Vec<C>) -> Vec<C>) {
        for change in select(std::mem::take(&mut self.unsynced)) {
            change.apply(&mut self.durable);
        }
    }
}

impl DiskImage {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            files: Vec::new(),
            names: Synced::new(),
        }
    }

    pub(super) fn find(&self, path: &Path) -> Option<usize> {
        self.names.seen.get(path).copied()
    }

    pub(super) fn bytes(&self, file: usize) -> &[u8] {
        &self.files[file].seen
    }

    pub(super) fn create(&mut self, path: &Path) {
        self.name(vec![(path.into(), Some(self.files.len()))]);
        self.files.push(Synced::new());
    }

    pub(super) fn name(&mut self, names: Names) {
        self.names.change(names);
    }

    pub(super) fn sync_names(&mut self) {
        self.names.save(|all| all);
    }

    pub(super) fn write(&mut self, file: usize, offset: usize, bytes: &[u8], whole: bool) {
        let length = if whole {
            bytes.len()
        } else {
            self.rng.usize(..=bytes.len())
        };
        self.files[file].change(Change::Write(offset, bytes[..length].to_vec()));
    }

    pub(super) fn resize(&mut self, file: usize, size: usize) {
        self.files[file].change(Change::Resize(size));
    }

    pub(super) fn sync(&mut self, file: usize, whole: bool) {
        let file = &mut self.files[file];
        file.save(|all| if whole { all } else { survivors(&mut self.rng, all) });
        if whole {
            file.durable.resize(file.seen.len(), 0);
        }
    }

    pub(super) fn cut_power(&mut self) {
        self.names
            .save(|all| all.into_iter().filter(|_| self.rng.bool()).collect());
        self.names.seen.clone_from(&self.names.durable);
        for file in &mut self.files {
            file.save(|all| survivors(&mut self.rng, all));
            file.seen.clone_from(&file.durable);
        }
    }

    pub(super) fn damage(&mut self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let Some(file) = self.find(path).map(|file| &mut self.files[file]) else {
            return;
        };
        change(&mut file.seen);
        file.durable = file.seen.clone();
        file.unsynced = Vec::new();
    }
}

/// The changes that survive a power cut. Each sector of each write may be kept, lost or torn, in any order.
fn survivors(rng: &mut fastrand::Rng, changes: Vec<Change>) -> Vec<Change> {
    let share = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
    let mut pieces = Vec::new();
    for change in changes {
        let Change::Write(mut offset, bytes) = change else {
            if rng.f64() < share {
                pieces.push(change);
            }
            continue;
        };
        let (first, rest) = bytes.split_at((SECTOR - offset % SECTOR).min(bytes.len()));
        for sector in [first].into_iter().chain(rest.chunks(SECTOR)) {
            let length = if rng.f64() < share {
                sector.len()
            } else {
                rng.usize(..=sector.len())
            };
            if rng.f64() < share {
                pieces.push(Change::Write(offset, sector[..length].to_vec()));
            }
            offset += sector.len();
        }
    }
    rng.shuffle(&mut pieces);
    pieces
}
