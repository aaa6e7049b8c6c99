//! A read-only store backed by an export file, so that any code that reads a run can also read an export.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use gatefold_core::{DecodeError, Event, Hash, Limit, Limits, RunId};
use gatefold_store::{Claim, ClaimRequest, Commit, Head, Holder, Lease, Record, Store, StoreError};
use serde::Deserialize;
use serde_json::Value;

use super::export::{Attachment, EventLine, FORMAT, NonEventLine};
use crate::{Entry, Error, Result};

const PAGE: usize = 1024;
/// The most bytes that JSON escaping turns one byte into (`\u0000`).
const LONGEST_ESCAPE: u64 = 6;

/// One exported run. Its events are in memory, and its texts stay in the file.
///
/// Opening the file checks every line. The events before the first bad line are readable; reading past them
/// returns [`StoreError::Altered`].
pub struct ExportFile {
    file: File,
    run: RunId,
    records: Vec<Record>,
    /// The offset and the length of each text's line.
    texts: HashMap<Hash, (u64, usize)>,
    attachments: Vec<(u64, usize)>,
    problem: Option<String>,
}

impl ExportFile {
    /// Reads the whole file. Fails only if the file is not an export at all.
    pub fn open(mut file: File, limits: &Limits) -> Result<Self> {
        let unusable = |why: &dyn ToString| Error::NotAnExport(why.to_string());
        file.rewind().map_err(|error| unusable(&error))?;
        let longest = limits.get(Limit::Text).saturating_mul(LONGEST_ESCAPE) + 1024;
        let reader = BufReader::with_capacity(1 << 16, file.try_clone().map_err(|error| unusable(&error))?);
        let mut lines = Lines {
            reader,
            longest,
            line: Vec::new(),
            number: 0,
            end: 0,
        };
        lines.advance().map_err(|why| unusable(&why))?;
        let (run, end) = match serde_json::from_slice(lines.text()) {
            Ok(NonEventLine::Export {
                format: FORMAT,
                run,
                events,
                head,
            }) => (
                run,
                Head {
                    seq: events,
                    hash: head,
                },
            ),
            Ok(NonEventLine::Export { format, .. }) => {
                return Err(unusable(&format!(
                    "it has format {format}, which this version does not read"
                )));
            }
            _ if str::from_utf8(lines.text()).is_err() => return Err(unusable(&"it is not UTF-8")),
            _ => {
                return Err(unusable(
                    &"its first line is not the header that comes before event 1",
                ));
            }
        };
        let mut export = Self {
            file,
            run,
            records: Vec::new(),
            texts: HashMap::new(),
            attachments: Vec::new(),
            problem: None,
        };
        export.problem = export.scan(&mut lines, end).err();
        Ok(export)
    }

    /// The id of the exported run.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// What follows the events, in order.
    pub fn attachments(&self) -> impl Iterator<Item = std::io::Result<Attachment>> {
        self.attachments.iter().map(|(offset, length)| {
            let mut line = vec![0; *length];
            self.file.read_exact_at(&mut line, *offset)?;
            Ok(serde_json::from_slice(&line)?)
        })
    }

    fn last(&self) -> Head {
        self.records.last().map(|record| record.head).unwrap_or_default()
    }

    fn scan(&mut self, lines: &mut Lines, end: Head) -> std::result::Result<(), String> {
        let mut unclaimed = VecDeque::new();
        let mut expected = Vec::new();
        while lines.advance()? {
            let checked = match serde_json::from_slice(lines.text()) {
                _ if str::from_utf8(lines.text()).is_err() => Err("is not UTF-8".to_owned()),
                Err(_) => Err("is not a line of an export".to_owned()),
                Ok(_)
                    if self.last().seq >= end.seq
                        && serde_json::from_slice::<Attachment>(lines.text()).is_ok() =>
                {
                    self.attachments
                        .push((lines.end - lines.line.len() as u64, lines.line.len()));
                    Ok(())
                }
                Ok(_) if self.last().seq >= end.seq => Err(format!(
                    "comes after the {} events that the header counts",
                    end.seq
                )),
                Ok(LineProbe { bytes: None }) => {
                    lines.locate_text().map(|placed| unclaimed.push_back(placed))
                }
                Ok(LineProbe { bytes: Some(bytes) }) => {
                    self.add_event(lines.text(), &bytes, &mut unclaimed, &mut expected)
                }
            };
            checked.map_err(|problem| format!("line {} {problem}", lines.number))?;
        }
        match self.last() {
            last if last.seq < end.seq => Err(format!(
                "the file ends before it, but its header counts {} events",
                end.seq
            )),
            last if last != end || last.seq == 0 => {
                self.records.pop();
                Err("its hash is not the head that the header gives".into())
            }
            _ => Ok(()),
        }
    }

    /// `unclaimed` holds the texts read since the previous event. `expected` is a reusable buffer.
    fn add_event(
        &mut self,
        line: &[u8],
        encoded: &str,
        unclaimed: &mut VecDeque<(Hash, (u64, usize))>,
        expected: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        let bytes = BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| "has `bytes` that are not Base64")?;
        let head = self.last().then(&self.run, &bytes);
        match Event::decode(&bytes) {
            Ok(event) => {
                let entry = Entry { head, event };
                expected.clear();
                serde_json::to_writer(
                    &mut *expected,
                    &EventLine {
                        entry: &entry,
                        bytes: encoded,
                    },
                )
                .map_err(|error| error.to_string())?;
                if line != expected {
                    compare(line, expected)?;
                }
                for hash in entry.event.fact.texts() {
                    if let std::collections::hash_map::Entry::Vacant(e) = self.texts.entry(hash) {
                        let text = unclaimed.pop_front().filter(|(found, _)| *found == hash);
                        let (_, location) =
                            text.ok_or(format!("lacks its text {hash:.12}, which belongs just before it"))?;
                        e.insert(location);
                    }
                }
            }
            // A newer version wrote this event, so only its number and hash can be checked.
            Err(DecodeError::Unknown { .. }) => {
                let read: Value = serde_json::from_slice(line).unwrap_or_default();
                if read["seq"] != head.seq || read["hash"] != head.hash.to_string() {
                    return Err("does not follow from the events before it".into());
                }
                self.texts.extend(unclaimed.drain(..));
            }
            Err(error) => return Err(format!("has `bytes` that are no event: {error}")),
        }
        if !unclaimed.is_empty() {
            return Err("comes after a text that it does not name".into());
        }
        self.records.push(Record { head, bytes });
        Ok(())
    }

    fn refuse<T>(&self) -> gatefold_store::Result<T> {
        Err(StoreError::Unsupported(
            "an exported run can only be read; import it first".into(),
        ))
    }
}

/// Just enough of a line to tell an event from a text.
#[derive(Deserialize)]
struct LineProbe<'a> {
    #[serde(borrow)]
    bytes: Option<Cow<'a, str>>,
}

/// Compares two lines as JSON values, since another program may have changed spaces, escapes or key order.
fn compare(line: &[u8], expected: &[u8]) -> std::result::Result<(), String> {
    let [read, derived] =
        [line, expected].map(|json| serde_json::from_slice::<Value>(json).unwrap_or_default());
    if read["seq"] != derived["seq"] {
        return Err(format!("is out of place: it has the number {}", read["seq"]));
    }
    let keys = [&derived, &read]
        .into_iter()
        .flat_map(|line| line.as_object().into_iter().flatten());
    let differs = |(key, _): &(&String, &Value)| read.get(key) != derived.get(key);
    if let Some((key, _)) = keys.filter(differs).min_by_key(|(key, _)| *key == "hash") {
        return Err(match key.as_str() {
            "hash" => "has a hash that does not follow from the events before it".to_owned(),
            key => format!("has a `{key:.40}` that is not what its `bytes` say"),
        });
    }
    // Count colons to detect a duplicate key, which could show a reader one value and this comparison
    // another.
    let colons = |json: &[u8]| {
        String::from_utf8_lossy(json)
            .to_lowercase()
            .replace("\\u003a", ":")
            .matches(':')
            .count()
    };
    if colons(line) == colons(expected) {
        Ok(())
    } else {
        Err("has a key twice".into())
    }
}

struct Lines {
    reader: BufReader<File>,
    longest: u64,
    line: Vec<u8>,
    number: u64,
    end: u64,
}

impl Lines {
    /// Moves on to the next line that is not blank, if there is one.
    fn advance(&mut self) -> std::result::Result<bool, String> {
        loop {
            self.line.clear();
            let read = (&mut self.reader)
                .take(self.longest)
                .read_until(b'\n', &mut self.line)
                .map_err(|error| error.to_string())?;
            self.number += 1;
            self.end += read as u64;
            if read as u64 == self.longest {
                return Err(format!(
                    "line {} is longer than the limit `text` allows",
                    self.number
                ));
            }
            if read == 0 || !self.text().is_empty() {
                return Ok(read > 0);
            }
        }
    }

    fn text(&self) -> &[u8] {
        if self.number == 1
            && let Some(rest) = self.line.strip_prefix("\u{feff}".as_bytes())
        {
            return rest.trim_ascii();
        }
        self.line.trim_ascii()
    }

    fn locate_text(&self) -> std::result::Result<(Hash, (u64, usize)), String> {
        match serde_json::from_slice(self.text()) {
            Ok(NonEventLine::Text { hash, text }) if Hash::of(text.as_bytes()) == hash => {
                Ok((hash, (self.end - self.line.len() as u64, self.line.len())))
            }
            Ok(NonEventLine::Text { .. }) => Err("has a text that does not match its hash".into()),
            _ => Err("is neither an event nor a text".into()),
        }
    }
}

#[async_trait]
impl Store for ExportFile {
    async fn read(&self, run: &RunId, after: u64) -> gatefold_store::Result<Vec<Record>> {
        if *run != self.run {
            return Ok(Vec::new());
        }
        let rest = self
            .records
            .iter()
            .skip(usize::try_from(after).unwrap_or(usize::MAX));
        let page = Vec::from_iter(rest.take(PAGE).cloned());
        if page.is_empty() {
            // Fails if a bad line follows the last record.
            self.head(run).await?;
        }
        Ok(page)
    }

    async fn head(&self, run: &RunId) -> gatefold_store::Result<Head> {
        match &self.problem {
            _ if *run != self.run => Ok(Head::default()),
            Some(problem) => Err(StoreError::Altered {
                run: run.clone(),
                seq: self.last().seq + 1,
                problem: problem.clone(),
            }),
            None => Ok(self.last()),
        }
    }

    async fn blob(&self, run: &RunId, hash: Hash) -> gatefold_store::Result<Option<Vec<u8>>> {
        if *run != self.run {
            return Ok(None);
        }
        let Some((offset, length)) = self.texts.get(&hash) else {
            return Ok(None);
        };
        let mut line = vec![0; *length];
        let failed = |error: std::io::Error| StoreError::Io {
            path: "the export".into(),
            cause: error.to_string(),
        };
        self.file.read_exact_at(&mut line, *offset).map_err(failed)?;
        Ok(
            if let Ok(NonEventLine::Text { text, .. }) = serde_json::from_slice(&line) {
                Some(text.into_owned().into())
            } else {
                None
            },
        )
    }

    async fn search(&self, _: gatefold_store::Search) -> gatefold_store::Result<Vec<gatefold_store::Hit>> {
        Ok(self.list().await?.into_iter().map(|run| (run, None)).collect())
    }

    async fn occupancy(
        &self,
        _: &str,
        _: gatefold_core::Time,
    ) -> gatefold_store::Result<gatefold_core::Occupancy> {
        Ok(Default::default())
    }

    async fn list(&self) -> gatefold_store::Result<Vec<RunId>> {
        Ok(vec![self.run.clone()])
    }

    async fn snapshot(&self, _: &RunId) -> gatefold_store::Result<Option<(Head, Vec<u8>)>> {
        Ok(None)
    }

    async fn find(&self, _: Hash) -> gatefold_store::Result<Option<(RunId, u64)>> {
        Ok(None)
    }

    async fn driver(&self, _: &RunId) -> gatefold_store::Result<Option<Holder>> {
        Ok(None)
    }

    async fn append(&self, _: Commit) -> gatefold_store::Result<Head> {
        self.refuse()
    }

    async fn watch(&self, _: &RunId, _: u64) -> gatefold_store::Result<Head> {
        self.refuse()
    }

    async fn lease(&self, _: &RunId) -> gatefold_store::Result<Lease> {
        self.refuse()
    }

    async fn claim(&self, _: ClaimRequest) -> gatefold_store::Result<Claim> {
        self.refuse()
    }

    async fn watch_queues(&self, _: u64) -> gatefold_store::Result<()> {
        self.refuse()
    }

    async fn delete(&self, _: &RunId) -> gatefold_store::Result<()> {
        self.refuse()
    }
}
