//! Who first wrote each content that the logs have. The user's watcher copies the run's files, and the run may copy the user's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;

use super::fingerprints::Fingerprint;
use super::log::Record;

/// A change time. The number of the record decides within one tick of the kernel's clock.
type Moment = ((i64, i64), usize);

#[derive(Default)]
pub(super) struct Authors {
    records: usize,
    first_of_run: HashMap<Fingerprint, Moment>,
    of_others: Vec<(OsString, Fingerprint, Moment)>,
    /// To one call, another's writes look like saves.
    written_concurrently: HashSet<OsString>,
}

impl Authors {
    pub(super) fn note(&mut self, record: &Record, is_concurrent: bool) {
        self.records += 1;
        match record {
            Record::Left(_, _, hash, Some(stamp)) => {
                if let Some(content) = Fingerprint::new(stamp.bytes, || *hash) {
                    let moment = (stamp.changed, self.records);
                    let first = self.first_of_run.entry(content).or_insert(moment);
                    *first = moment.min(*first);
                }
            }
            Record::Saved(path, content, stamp) if !is_concurrent => {
                self.of_others
                    .push((path.clone(), *content, (stamp.changed, self.records)));
            }
            Record::Writing(path) | Record::Built(path, _) if is_concurrent => {
                self.written_concurrently.insert(path.clone());
            }
            _ => {}
        }
    }

    /// Each such content, with the files that had it.
    pub(super) fn written_outside_first(self) -> HashMap<Fingerprint, BTreeSet<PathBuf>> {
        let mut files = HashMap::<_, BTreeSet<_>>::new();
        for (path, content, moment) in self.of_others {
            if !self.written_concurrently.contains(&path)
                && self.first_of_run.get(&content).is_none_or(|own| moment < *own)
            {
                files.entry(content).or_default().insert(path.into());
            }
        }
        files
    }
}
