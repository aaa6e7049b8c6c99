//! The append-only file of checksummed frames.
//!
//! ```text
//! file:   "GATEFOLD" | format u32 | store id, 16 bytes | CRC-32 of these | frames…
//! frame:  magic, 4 bytes | body length u32 | CRC-32 of the body | CRC-32 of these | body
//! ```
//!
//! A frame's checksums are salted with the store's id and the frame's offset, so that a frame inside an agent's
//! text, or a stale one in a reused block, is never taken for a real one.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Disk, DiskFile};
use crate::error::At;
use crate::{Damage, Result, StoreError};

const FILE_MAGIC: &[u8; 8] = b"GATEFOLD";
const FORMAT: u32 = 1;
/// The offset of the first frame.
pub(super) const START: u64 = 32;
const FRAME_MAGIC: [u8; 4] = *b"\xffGF\xfe";
const FRAME_HEADER: usize = 16;

/// A sync is faster if the file's size does not change, so a busy writer preallocates this many zero bytes.
const ZEROES_AHEAD: usize = 256 << 10;
const FRAMES_BEFORE_BUSY: u64 = 32;

pub(super) struct Journal {
    disk: Arc<dyn Disk>,
    file: Box<dyn DiskFile>,
    path: PathBuf,
    id: [u8; 16],
    len: u64,
    frames_written: u64,
    /// Where the frames end, once this process has appended.
    written_to: Option<u64>,
    failure: Option<StoreError>,
}

/// A frame whose checksums are valid.
pub(super) struct Intact {
    pub(super) body: Vec<u8>,
    pub(super) mark: Mark,
}

/// Identifies one frame of one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Mark {
    pub(super) offset: u64,
    pub(super) end: u64,
    checksum: u32,
}

/// Part of a frame's body, which can be read and checked without the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Span {
    /// The frame's offset.
    pub(super) frame: u64,
    start: u32,
    len: u32,
    checksum: u32,
}

impl Intact {
    pub(super) fn into_part(self, span: Span) -> Option<Vec<u8>> {
        self.body
            .get(span.start as usize..)?
            .get(..span.len as usize)
            .map(<[u8]>::to_vec)
    }
}

impl Mark {
    pub(super) fn span(&self, body: &[u8], bytes: Range<usize>) -> Span {
        let start = bytes.start as u32;
        let len = bytes.len() as u32;
        Span {
            frame: self.offset,
            start,
            len,
            checksum: crc32fast::hash(&body[bytes]),
        }
    }
}

impl Journal {
    pub(super) fn open(disk: Arc<dyn Disk>, path: PathBuf) -> Result<Self> {
        let _ = disk.remove(&draft_path(&path));
        if !disk.exists(&path).at(&path)? {
            create(&*disk, &path).map_err(|error| write_failed(&path, &error))?;
        }
        Self::open_existing(disk, path)
    }

    fn open_existing(disk: Arc<dyn Disk>, path: PathBuf) -> Result<Self> {
        let file = disk.open(&path).at(&path)?;
        let len = file.size().at(&path)?;
        let mut header = [0; START as usize];
        if len >= START {
            file.read(&mut header, 0).at(&path)?;
        }
        let id = std::array::from_fn(|index| header[12 + index]);
        let journal = Self {
            disk,
            file,
            path,
            id,
            len,
            frames_written: 0,
            written_to: None,
            failure: None,
        };
        let is_header_valid =
            header.starts_with(FILE_MAGIC) && crc32fast::hash(&header[..28]) == u32_at(&header, 28);
        let problem = match u32_at(&header, 8) {
            FORMAT if is_header_valid => return Ok(journal),
            format if is_header_valid => format!("has format {format}; upgrade Gatefold to open it"),
            // The header is damaged, but only its id is needed. A valid first frame confirms the id, which
            // salts its checksums.
            _ if journal.frame_at(START)?.is_some() => return Ok(journal),
            _ => "is not a journal, or its first 32 bytes are damaged; restore it from a backup".to_owned(),
        };
        Err(StoreError::Unsupported(format!(
            "{} {problem}",
            journal.path.display()
        )))
    }

    pub(super) fn damage_at(&self, offset: u64) -> Damage {
        Damage {
            path: self.path.display().to_string(),
            offset,
        }
    }

    fn checksum(&self, offset: u64, bytes: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.id);
        hasher.update(&offset.to_le_bytes());
        hasher.update(bytes);
        hasher.finalize()
    }

    pub(super) fn frame_at(&self, offset: u64) -> Result<Option<Intact>> {
        let mut header = [0; FRAME_HEADER];
        let body_start = offset.saturating_add(FRAME_HEADER as u64);
        if body_start > self.len {
            return Ok(None);
        }
        self.file.read(&mut header, offset).at(&self.path)?;
        let mark = Mark {
            offset,
            end: body_start + u64::from(u32_at(&header, 4)),
            checksum: u32_at(&header, 8),
        };
        let is_header_valid =
            header.starts_with(&FRAME_MAGIC) && self.checksum(offset, &header[..12]) == u32_at(&header, 12);
        if !is_header_valid || mark.end > self.len {
            return Ok(None);
        }
        let mut body = vec![0; u32_at(&header, 4) as usize];
        self.file.read(&mut body, body_start).at(&self.path)?;
        Ok((self.checksum(offset, &body) == mark.checksum).then_some(Intact { body, mark }))
    }

    /// Reads a span. None if its checksum does not match.
    pub(super) fn read(&self, span: Span) -> Result<Option<Vec<u8>>> {
        let start = span
            .frame
            .saturating_add(FRAME_HEADER as u64 + u64::from(span.start));
        if start.saturating_add(span.len.into()) > self.len {
            return Ok(None);
        }
        let mut bytes = vec![0; span.len as usize];
        self.file.read(&mut bytes, start).at(&self.path)?;
        Ok((crc32fast::hash(&bytes) == span.checksum).then_some(bytes))
    }

    /// The first intact frame at or after `offset`. Any gap before it is damage. If there is no such frame,
    /// the remaining bytes are a torn write.
    pub(super) fn next_frame(&self, mut offset: u64) -> Result<Option<Intact>> {
        if let Some(frame) = self.frame_at(offset)? {
            return Ok(Some(frame));
        }
        while offset + FRAME_HEADER as u64 <= self.len {
            let mut window = vec![0; (self.len - offset).min(1 << 20) as usize];
            self.file.read(&mut window, offset).at(&self.path)?;
            for found in memchr::memmem::find_iter(&window, &FRAME_MAGIC) {
                if let Some(frame) = self.frame_at(offset + found as u64)? {
                    return Ok(Some(frame));
                }
            }
            // Overlap, in case the magic straddles two windows.
            offset += (window.len() - (FRAME_MAGIC.len() - 1)) as u64;
        }
        Ok(None)
    }

    /// Syncs what a killed process may have left unsynced: its last frame, and the file's directory entry.
    ///
    /// The frame is rewritten first. After a failed fsync the kernel marks the pages clean, so they stay
    /// readable but a later fsync succeeds without saving them.
    pub(super) fn resync_last_frame(&mut self, last: &Intact) -> Result<()> {
        let saved = (self.framed(last.mark.offset, &last.body))
            .and_then(|(frame, _)| self.file.write(&frame, last.mark.offset))
            .and_then(|()| self.file.sync());
        self.sync_directory_entry(saved)
    }

    fn sync_directory_entry(&mut self, saved: io::Result<()>) -> Result<()> {
        if let Err(error) = saved.and_then(|()| self.disk.sync_folder_of(&self.path)) {
            self.refuse_appends(write_failed(&self.path, &error));
        }
        self.check_writable()
    }

    /// Fails once a write or a sync has failed. From then on nothing may be acknowledged.
    pub(super) fn check_writable(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Creates an empty journal with a new id beside this one, to replace it later.
    pub(super) fn draft(&self) -> Result<Self> {
        self.check_writable()?;
        let path = draft_path(&self.path);
        write_header(&*self.disk, &path).map_err(|error| write_failed(&path, &error))?;
        Self::open_existing(self.disk.clone(), path)
    }

    pub(super) fn append_unsynced(&mut self, offset: u64, body: &[u8]) -> Result<Mark> {
        self.write_frame(offset, body)
            .map_err(|error| write_failed(&self.path, &error))
    }

    pub(super) fn replace_with(&mut self, mut draft: Self) -> Result<()> {
        let renamed = draft
            .file
            .sync()
            .and_then(|()| self.disk.rename(&draft.path, &self.path));
        renamed.map_err(|error| write_failed(&draft.path, &error))?;
        draft.path.clone_from(&self.path);
        *self = draft;
        self.sync_directory_entry(Ok(()))
    }

    pub(super) fn refuse_appends(&mut self, reason: StoreError) {
        self.failure = Some(reason);
    }

    /// Writes a frame at `offset`, where the intact frames end, and syncs it.
    pub(super) fn append(&mut self, offset: u64, body: &[u8]) -> Result<Mark> {
        self.check_writable()?;
        self.write_frame(offset, body)
            .and_then(|mark| self.sync_frame(mark))
            .map_err(|error| {
                // The page cache may now hold bytes that are not on disk, so refuse all further appends.
                let _ = self.cut(offset);
                self.failure.insert(write_failed(&self.path, &error)).clone()
            })
    }

    fn framed(&self, offset: u64, body: &[u8]) -> io::Result<(Vec<u8>, Mark)> {
        let checksum = self.checksum(offset, body);
        let length = u32::try_from(body.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let mut frame = Vec::with_capacity(FRAME_HEADER + body.len());
        frame.extend([FRAME_MAGIC, length.to_le_bytes(), checksum.to_le_bytes()].as_flattened());
        frame.extend(self.checksum(offset, &frame).to_le_bytes());
        frame.extend(body);
        let end = offset + frame.len() as u64;
        Ok((
            frame,
            Mark {
                offset,
                end,
                checksum,
            },
        ))
    }

    fn write_frame(&mut self, offset: u64, body: &[u8]) -> io::Result<Mark> {
        if self.written_to.is_none() && self.len > offset {
            self.cut(offset)?;
        }
        let (frame, mark) = self.framed(offset, body)?;
        self.file.write(&frame, offset)?;
        self.len = self.len.max(mark.end);
        self.written_to = Some(mark.end);
        Ok(mark)
    }

    fn sync_frame(&mut self, mark: Mark) -> io::Result<Mark> {
        let end = mark.end;
        if mark.offset == START {
            self.disk.sync_folder_of(&self.path)?;
        }
        if end == self.len {
            // Preallocation is only an optimisation, so a failure to write the zeroes is ignored.
            if self.frames_written >= FRAMES_BEFORE_BUSY
                && self.file.write(&vec![0; ZEROES_AHEAD], end).is_ok()
            {
                self.len += ZEROES_AHEAD as u64;
            }
        }
        self.file.sync()?;
        self.frames_written += 1;
        Ok(mark)
    }

    fn cut(&mut self, len: u64) -> io::Result<()> {
        self.len = len;
        self.file.resize(len)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.path.extension().is_some_and(|extension| extension == DRAFT) {
            let _ = self.disk.remove(&self.path);
        } else if let Some(end) = self.written_to.filter(|end| *end < self.len) {
            let _ = self.cut(end);
        }
    }
}

const DRAFT: &str = "new";

fn draft_path(path: &Path) -> PathBuf {
    path.with_extension(DRAFT)
}

fn write_header(disk: &dyn Disk, path: &Path) -> io::Result<Box<dyn DiskFile>> {
    let mut header = [
        &FILE_MAGIC[..],
        &FORMAT.to_le_bytes(),
        &fastrand::u128(..).to_le_bytes(),
    ]
    .concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    let file = disk.create(path)?;
    file.write(&header, 0)?;
    Ok(file)
}

/// Creates the journal atomically, by renaming a draft.
fn create(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    let draft = draft_path(path);
    write_header(disk, &draft)?.sync()?;
    // Keep the store out of git, in case its folder is inside a work tree.
    disk.create(&path.with_file_name(".gitignore"))?
        .write(b"*\n", 0)?;
    disk.rename(&draft, path)?;
    // The store's folder may be new too, and so may those above it.
    for folder in path.ancestors().skip(1) {
        let _ = disk.sync_folder_of(folder);
    }
    Ok(())
}

fn write_failed(path: &Path, error: &io::Error) -> StoreError {
    StoreError::WriteFailed {
        path: path.display().to_string(),
        cause: error.to_string(),
    }
}

fn u32_at(bytes: &[u8], start: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[start + index]))
}
