//! Git's answers about trees and blobs. An object never changes, and a run asks about the same ones again and again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Snapshots;
use crate::error::Result;

/// The cache is emptied when it would outgrow this.
const MOST_BYTES: usize = 16 << 20;

/// A repository's folder, and git's arguments.
type Question = (PathBuf, Vec<String>);

/// Clones share their answers.
#[derive(Clone, Debug, Default)]
pub(crate) struct ObjectCache(Arc<Mutex<Answers>>);

#[derive(Debug, Default)]
struct Answers {
    printed: HashMap<Question, Arc<[u8]>>,
    bytes: usize,
}

impl ObjectCache {
    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Snapshots {
    /// What git prints for `arguments`, which must name each object by its id. A failure is not cached.
    pub(super) fn ask_about_objects(&self, arguments: &[&str]) -> Result<Arc<[u8]>> {
        let question = (
            self.root.clone(),
            Vec::from_iter(arguments.iter().copied().map(str::to_owned)),
        );
        if let Some(printed) = self.cache.answers().printed.get(&question) {
            return Ok(printed.clone());
        }
        let printed = Arc::<[u8]>::from(self.git(arguments).run()?);
        let bytes = printed.len() + arguments.iter().map(|argument| argument.len()).sum::<usize>();
        let mut answers = self.cache.answers();
        if answers.bytes + bytes > MOST_BYTES {
            *answers = Answers::default();
        }
        if bytes <= MOST_BYTES {
            answers.bytes += bytes;
            answers.printed.insert(question, printed.clone());
        }
        Ok(printed)
    }
}
