//! Who first wrote each content that the logs have. The user's watcher copies the run's files, and the run may copy the user's.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::fingerprints::{Fingerprint, Stamp};
use super::log::Record;

/// A file's time. The number of the record decides within one tick of the kernel's clock.
type Moment = ((i64, i64), usize);

#[derive(Default)]
pub(crate) struct Authors {
    records: usize,
    first_of_run: HashMap<Fingerprint, Moment>,
    of_others: Vec<(PathBuf, Fingerprint, Stamp, usize)>,
    /// The inodes and sizes that concurrent calls have left, each with its last change time. To one call, another's writes look like saves.
    left_concurrently: HashMap<(u64, u64), (i64, i64)>,
}

impl Authors {
    pub(super) fn note(&mut self, record: &Record, is_concurrent: bool) {
        self.records += 1;
        match record {
            Record::Left(_, _, hash @ Some(_), Some(stamp)) => {
                let (content, moment) = (
                    Fingerprint {
                        bytes: stamp.bytes,
                        hash: *hash,
                    },
                    (stamp.changed, self.records),
                );
                let first = self.first_of_run.entry(content).or_insert(moment);
                *first = moment.min(*first);
            }
            Record::Saved(path, content, stamp) if !is_concurrent => {
                self.of_others.push((path.into(), *content, *stamp, self.records));
            }
            Record::Own(stamp) if is_concurrent => {
                self.left_concurrently
                    .insert((stamp.inode, stamp.bytes), stamp.changed);
            }
            _ => {}
        }
    }

    /// What somebody else has written before the run wrote the same, oldest first.
    pub(crate) fn saved_first(&self) -> impl Iterator<Item = (&PathBuf, Fingerprint, Stamp)> {
        self.of_others
            .iter()
            .filter_map(|(path, content, stamp, number)| {
                let is_concurrents =
                    self.left_concurrently.get(&(stamp.inode, stamp.bytes)) >= Some(&stamp.changed);
                let is_first = self
                    .first_of_run
                    .get(content)
                    .is_none_or(|own| (stamp.changed, *number) < *own);
                (is_first && !is_concurrents).then_some((path, *content, *stamp))
            })
    }

    /// Whether the run had written its file `own` before somebody wrote the same at the time `written`.
    pub(crate) fn was_first(&self, (own, content): (&Metadata, Fingerprint), written: (i64, i64)) -> bool {
        let changed = (own.ctime(), own.ctime_nsec());
        self.first_of_run
            .get(&content)
            .map_or(changed, |(first, _)| changed.min(*first))
            < written
    }
}
