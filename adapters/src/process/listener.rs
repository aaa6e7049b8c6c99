//! Captures a program's output. Secrets are masked before any of it is kept or shown.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gatefold::internal::Secrets;

use crate::agents::Transcript;
use crate::sandbox::Suspects;

const GAP: &str = "\n[output left out here]\n";
/// How long to wait for a pipe to close. A process that could not be stopped may hold it open forever.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);
/// Room for JSON's escapes, and the fields around a reply, in one line of a stream.
const LINE_SLACK: usize = 4 << 20;
const ACTIVITY_CHARS: usize = 200;
const ACTIVITY_LINES_AT_ONCE: usize = 20;
const ACTIVITY_FILE_BYTES: u64 = 4 << 20;

/// Drains a pipe on a thread of its own.
pub(super) struct Listener {
    heard: Arc<Mutex<Heard>>,
    reader: JoinHandle<()>,
}

pub(super) struct Heard {
    /// Set if the output is a stream of JSON lines. It is then not kept as text.
    pub(super) transcript: Option<Transcript>,
    /// All the bytes so far, kept or not.
    pub(super) total: u64,
    pub(super) suspects: Suspects,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: bool,
    limit: usize,
    /// Bytes that may end in the middle of a line, a character or a secret.
    pending: Vec<u8>,
    cuts: [bool; 256],
    secrets: Secrets,
    activity: File,
}

fn lock(heard: &Mutex<Heard>) -> MutexGuard<'_, Heard> {
    heard.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Listener {
    /// `activity` gets a line for each thing that the program is seen to do.
    pub(super) fn start(
        mut pipe: impl Read + Send + 'static,
        transcript: Option<Transcript>,
        limit: u64,
        secrets: Secrets,
        activity: File,
    ) -> Self {
        let cuts = if transcript.is_some() {
            std::array::from_fn(|byte| byte == usize::from(b'\n'))
        } else {
            secrets.safe_cuts()
        };
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let (head, tail, pending) = Default::default();
        let heard = Heard {
            transcript,
            total: 0,
            suspects: Suspects::default(),
            head,
            tail,
            dropped: false,
            limit,
            pending,
            cuts,
            secrets,
            activity,
        };
        let heard = Arc::new(Mutex::new(heard));
        let mut sink = Sink(heard.clone());
        let reader = thread::spawn(move || {
            let _ = io::copy(&mut pipe, &mut sink);
            lock(&sink.0).take_pending();
        });
        Self { heard, reader }
    }

    pub(super) fn heard(&self) -> MutexGuard<'_, Heard> {
        lock(&self.heard)
    }

    pub(super) fn wait_for_end(&self) {
        let began = Instant::now();
        while !self.reader.is_finished() && began.elapsed() < DRAIN_PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Heard {
    /// The output's head and tail, in no more bytes than the limit.
    pub(super) fn text(&self) -> String {
        let (older, newer) = self.tail.as_slices();
        let text = String::from_utf8_lossy(&[&self.head, older, newer].concat()).into_owned();
        if !self.dropped && text.len() <= self.limit {
            return text;
        }
        let half = self.limit.saturating_sub(GAP.len()) / 2;
        [
            &text[..text.floor_char_boundary(half)],
            GAP,
            &text[text.ceil_char_boundary(text.len() - half)..],
        ]
        .concat()
    }

    fn take_pending(&mut self) {
        let bytes = std::mem::take(&mut self.pending);
        // Mask before truncating, which could otherwise leave half a secret.
        let text = self.secrets.mask(&String::from_utf8_lossy(&bytes)).into_owned();
        self.suspects.scan(&text);
        if let Some(transcript) = &mut self.transcript {
            let doings: Vec<String> = text.lines().filter_map(|line| transcript.hear(line)).collect();
            doings
                .iter()
                .for_each(|doing| self.show(&self.secrets.mask(doing)));
            return;
        }
        let latest: Vec<&str> = text.lines().rev().take(ACTIVITY_LINES_AT_ONCE).collect();
        latest.into_iter().rev().for_each(|line| self.show(line));
        let (head, tail) = text
            .as_bytes()
            .split_at(text.len().min(self.limit / 2 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.limit.div_ceil(2));
        self.dropped |= self.tail.drain(..excess).len() > 0;
    }

    /// Appends a line to the activity file. Errors are ignored, since the file is only for progress displays.
    fn show(&self, doing: &str) {
        let line: String = doing
            .trim()
            .chars()
            .take(ACTIVITY_CHARS)
            .map(|c| if c == '\n' { ' ' } else { c })
            .collect();
        if self
            .activity
            .metadata()
            .is_ok_and(|about| about.len() > ACTIVITY_FILE_BYTES)
        {
            let _ = self.activity.set_len(0);
        }
        if !line.is_empty() {
            let _ = (&self.activity).write_all((line + "\n").as_bytes());
        }
    }
}

struct Sink(Arc<Mutex<Heard>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let heard = &mut *lock(&self.0);
        heard.total += bytes.len() as u64;
        // Prefer to cut at a line end, which reads best.
        let cut = bytes
            .iter()
            .rposition(|byte| *byte == b'\n')
            .or_else(|| bytes.iter().rposition(|byte| heard.cuts[usize::from(*byte)]));
        let (whole, rest) = bytes.split_at(cut.map_or(0, |cut| cut + 1));
        heard.pending.extend(whole);
        if cut.is_some() || heard.pending.len() > heard.limit.saturating_mul(2).saturating_add(LINE_SLACK) {
            heard.take_pending();
        }
        heard.pending.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
