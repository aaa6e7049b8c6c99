//! Keeping a program's output within a limit: its head and its tail.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const GAP: &str = "\n[output left out here]\n";
/// A pipe normally closes with its last writer. One that could not be stopped may hold it open for ever.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

/// Drains a pipe on a thread of its own.
pub(super) struct Capture {
    kept: Arc<Mutex<Kept>>,
    reader: JoinHandle<()>,
}

struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    limit: usize,
    /// Gets the head as it arrives.
    copy: Option<File>,
}

fn lock(kept: &Mutex<Kept>) -> MutexGuard<'_, Kept> {
    kept.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Capture {
    pub(super) fn start(mut pipe: impl Read + Send + 'static, limit: u64, copy: Option<File>) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let kept =
            Arc::new(Mutex::new(Kept { head: Vec::new(), tail: VecDeque::new(), total: 0, limit, copy }));
        let mut sink = Sink(kept.clone());
        Self { kept, reader: thread::spawn(move || drop(io::copy(&mut pipe, &mut sink))) }
    }

    /// All the bytes so far, kept or not.
    pub(super) fn total(&self) -> u64 {
        lock(&self.kept).total
    }

    pub(super) fn wait_for_end(&self) {
        let began = Instant::now();
        while !self.reader.is_finished() && began.elapsed() < DRAIN_PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// What was kept, in no more bytes than the limit.
    pub(super) fn text(&self) -> String {
        let kept = lock(&self.kept);
        let (older, newer) = kept.tail.as_slices();
        let text = String::from_utf8_lossy(&[&kept.head, older, newer].concat()).into_owned();
        if kept.total <= kept.limit as u64 && text.len() <= kept.limit {
            return text;
        }
        let half = kept.limit.saturating_sub(GAP.len()) / 2;
        [&text[..text.floor_char_boundary(half)], GAP, &text[text.ceil_char_boundary(text.len() - half)..]]
            .concat()
    }
}

struct Sink(Arc<Mutex<Kept>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let kept = &mut *lock(&self.0);
        let (head, tail) = bytes.split_at(bytes.len().min(kept.limit / 2 - kept.head.len()));
        kept.total += bytes.len() as u64;
        kept.head.extend(head);
        kept.tail.extend(tail);
        kept.tail.drain(..kept.tail.len().saturating_sub(kept.limit.div_ceil(2)));
        // The copy is for onlookers, and its failure must not stop the program.
        kept.copy.take_if(|copy| copy.write_all(head).is_err());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
