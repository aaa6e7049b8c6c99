//! State that a conversation's hooks share, and that does not belong in the log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The hooks' shared state. Its file is locked until the value is dropped, and saved then.
#[derive(Debug)]
pub struct Turn {
    file: File,
    found: Memory,
    memory: Memory,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Memory {
    open: BTreeMap<String, OpenCall>,
    /// The step at which the parent last tried to stop, and how often it has.
    stops: (String, u32),
    noticed: BTreeSet<String>,
}

/// A call of the parent that has begun and not ended, in a host that does not show a turn's calls together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OpenCall {
    Plain,
    /// No other call may start while this one is open.
    Sole,
    /// The call outlives its turn.
    Background,
}

impl Turn {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        file.lock()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A torn file means a crash, which also ended the turn, so start empty.
        let memory: Memory = serde_json::from_slice(&bytes).unwrap_or_default();
        Ok(Self {
            file,
            found: memory.clone(),
            memory,
        })
    }

    /// The calls that are open, other than this one.
    pub fn beside(&self, call: &str) -> impl Iterator<Item = OpenCall> {
        self.memory
            .open
            .iter()
            .filter(move |(id, _)| *id != call)
            .map(|(_, open)| *open)
    }

    pub fn begin(&mut self, call: &str, open: OpenCall) {
        self.memory.open.insert(call.to_owned(), open);
    }

    pub fn end(&mut self, call: &str) {
        self.memory.open.remove(call);
    }

    /// Closes the open calls. The host sends no end event for a denied call.
    pub fn end_all(&mut self, keep_background: bool) {
        self.memory
            .open
            .retain(|_, open| keep_background && *open == OpenCall::Background);
    }

    /// Counts a try at stopping, and returns how many there have been at this step.
    pub fn count_stop(&mut self, step: String) -> u32 {
        let earlier = if self.memory.stops.0 == step {
            self.memory.stops.1
        } else {
            0
        };
        self.memory.stops = (step, earlier.saturating_add(1));
        self.memory.stops.1
    }

    /// True only the first time for each `subject`.
    pub fn is_news(&mut self, subject: String) -> bool {
        self.memory.noticed.insert(subject)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.memory != self.found
            && let Ok(bytes) = serde_json::to_vec(&self.memory)
            && let Err(error) = self
                .file
                .write_all_at(&bytes, 0)
                .and_then(|()| self.file.set_len(bytes.len() as u64))
        {
            tracing::warn!(%error, "the turn's open calls could not be saved");
        }
    }
}
