//! Exports a run as JSON Lines: a header, then the events. Each text precedes the first event that refers to
//! it.
//!
//! An event's line has its stored bytes, which the chain covers, and its fields in readable form, which follow from
//! those bytes. So nothing in the file can change unnoticed.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use gatefold_core::{Event, Hash, RunId};
use gatefold_store::{Head, Record};
use serde::{Deserialize, Serialize};

use crate::{Engine, Entry, Error, Result};

pub(super) const FORMAT: u32 = 1;

/// The header and text lines of an export.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum NonEventLine<'a> {
    Export {
        format: u32,
        run: RunId,
        events: u64,
        head: Hash,
    },
    Text {
        hash: Hash,
        text: Cow<'a, str>,
    },
}

/// A line after the last event. The chain does not cover it, so each kind has its own check.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Attachment {
    /// An SSH signature of the run's id and head.
    Signature {
        /// As `ssh-keygen -Y sign` prints it.
        signature: String,
    },
    /// Where the run's snapshots began.
    Files {
        /// Object ids, by their purpose.
        notes: std::collections::BTreeMap<String, String>,
    },
    /// The next piece of a git pack with the run's snapshots.
    Pack {
        /// The piece's bytes.
        base64: String,
    },
}

impl Attachment {
    /// Appends it to an export.
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        write_line(out, self)
    }
}

#[derive(Serialize)]
pub(super) struct EventLine<'a> {
    #[serde(flatten)]
    pub(super) entry: &'a Entry,
    /// The event's stored bytes, in Base64.
    pub(super) bytes: &'a str,
}

#[doc(hidden)]
impl Engine {
    /// Writes the run, as far as it has got, with all its texts. [`ExportFile`](crate::ExportFile) reads it back.
    pub async fn export(&self, id: &RunId, out: &mut (impl Write + Send)) -> Result<Head> {
        let end = self.store().head(id).await?;
        if end.seq == 0 {
            return Err(Error::UnknownRun(id.clone()));
        }
        write_line(
            out,
            &NonEventLine::Export {
                format: FORMAT,
                run: id.clone(),
                events: end.seq,
                head: end.hash,
            },
        )?;
        let mut written = 0;
        let mut seen = HashSet::new();
        while let page = self.store().read(id, written).await?
            && written < end.seq
            && !page.is_empty()
        {
            for Record { head, bytes } in page.into_iter().take_while(|record| record.head.seq <= end.seq) {
                // Fail on an unknown event: its texts cannot be listed, and an export must contain every
                // text.
                let event =
                    Event::decode(&bytes).map_err(|error| Error::Undecodable(id.clone(), head.seq, error))?;
                for hash in event.fact.texts().into_iter().filter(|hash| seen.insert(*hash)) {
                    write_line(
                        out,
                        &NonEventLine::Text {
                            hash,
                            text: self.text(id, hash).await?.as_str().into(),
                        },
                    )?;
                }
                write_line(
                    out,
                    &EventLine {
                        entry: &Entry { head, event },
                        bytes: &BASE64_STANDARD.encode(bytes),
                    },
                )?;
                written = head.seq;
            }
        }
        out.flush().map_err(Error::Output)?;
        Ok(end)
    }
}

fn write_line(out: &mut impl Write, line: &impl Serialize) -> Result<()> {
    let written = serde_json::to_writer(&mut *out, line).map_err(std::io::Error::from);
    written.and_then(|()| out.write_all(b"\n")).map_err(Error::Output)
}
