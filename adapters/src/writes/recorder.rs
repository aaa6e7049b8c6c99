//! Follows each file that a call writes, and copies it whenever it passes between the call and somebody else.
//!
//! A stopped system call says that a write will begin, and inotify says that one has ended. An end that no beginning explains is
//! somebody else's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::WriteLog;
use super::log::{Record, WRITING, append, hash_of, is_modified_after};
use super::saves::Saves;
use super::system_calls::{Intent, link_to};
use crate::layout::OWN_FOLDER;
use crate::process::ProcessTree;
use crate::spool::Tracing;
use crate::walk::{
    changed_at, entries_below, has_packages, is_named_like_output, is_only_for_tools, is_same_to_git,
};

/// After this time, a write that has made no event is checked for having failed.
pub(super) const SETTLING: Duration = Duration::from_millis(50);
/// A thread that is still running after this time has left its system call.
const BUSY: Duration = Duration::from_secs(2);
/// The kernel's clock for files is behind by up to one of its ticks.
const CLOCK_TICK_MILLIS: u64 = 10;
/// A larger file is copied only when the call has stopped writing it for a moment, or appending would take quadratic time.
const SMALL_BYTES: u64 = 64 << 10;
const MOST_BYTES: u64 = 16 << 20;
const ENDS_OF_EDITS: ReadFlags = ReadFlags::CLOSE_WRITE
    .union(ReadFlags::DELETE)
    .union(ReadFlags::MOVED_FROM)
    .union(ReadFlags::MOVED_TO);
const WATCHED: WatchFlags = WatchFlags::from_bits_retain(ENDS_OF_EDITS.bits())
    .union(WatchFlags::CREATE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::EXCL_UNLINK);

pub(super) struct Recorder {
    /// Keeps `root` valid.
    _checkout: File,
    root: PathBuf,
    mark: PathBuf,
    tracing: Tracing,
    log: WriteLog,
    appending: File,
    is_synced: bool,
    copies: u64,
    events: Option<Arc<OwnedFd>>,
    watched: HashMap<i32, PathBuf>,
    /// See [`Record::Folder`].
    folders: HashSet<PathBuf>,
    /// See [`Record::Built`].
    built: BTreeMap<PathBuf, Time>,
    saves: Saves,
    /// The files that the call is changing, with the writes that have not ended.
    changing: HashMap<PathBuf, Vec<Write>>,
    left: HashMap<PathBuf, Left>,
    checked: Instant,
}

#[derive(Clone)]
struct Write {
    thread: u32,
    since: Instant,
    /// Empty if no event will end it.
    ends_with: ReadFlags,
    /// The call was seen to have the file open, so there is no need to look again before the next event.
    is_held: bool,
}

/// How the call has left a file.
struct Left {
    at: Instant,
    stamp: Option<Stamp>,
    /// None if the file is too large.
    copy: Option<Option<u64>>,
}

/// It changes whenever the file does.
type Stamp = (u64, u64, i64, i64);

impl Recorder {
    pub(super) fn new(
        checkout: File,
        mark: &Path,
        tracing: &Tracing,
        log: WriteLog,
        events: Option<Arc<OwnedFd>>,
    ) -> io::Result<Self> {
        let root = link_to(&checkout).join("");
        let began = tracing
            .since
            .map_or(SystemClock.now(), |Time(since)| Time(since + 1));
        Ok(Self {
            saves: Saves::new(
                root.clone(),
                began,
                tracing.kept.iter().map(PathBuf::from).collect(),
            ),
            root,
            _checkout: checkout,
            mark: mark.to_owned(),
            tracing: tracing.clone(),
            appending: log.open()?,
            log,
            is_synced: false,
            copies: 0,
            events,
            watched: HashMap::new(),
            folders: HashSet::new(),
            built: BTreeMap::new(),
            changing: HashMap::new(),
            left: HashMap::new(),
            checked: Instant::now(),
        })
    }

    /// Notes what a thread of the call will do once it may go on.
    pub(super) fn expect(&mut self, thread: u32, intent: Intent) -> io::Result<()> {
        self.read_events()?;
        let write = |ends_with| Write {
            thread,
            since: Instant::now(),
            ends_with,
            is_held: false,
        };
        match intent {
            Intent::Change(path, done) => self.begin(&path, write(done)),
            Intent::Rename { from, to, swaps } => {
                for (from, to) in [(&from, &to), (&to, &from)]
                    .into_iter()
                    .take(if swaps { 2 } else { 1 })
                {
                    self.begin(from, write(ReadFlags::MOVED_FROM))?;
                    self.begin(to, write(ReadFlags::MOVED_TO))?;
                    self.carry_over(from, to, &write(ReadFlags::empty()))?;
                }
                Ok(())
            }
            Intent::Nothing | Intent::PolledRing => Ok(()),
        }
    }

    /// Renaming also moves the files in a folder, which makes no event, and a file that is still open.
    fn carry_over(&mut self, from: &Path, to: &Path, silent: &Write) -> io::Result<()> {
        let is_folder = self
            .root
            .join(from)
            .symlink_metadata()
            .is_ok_and(|about| about.is_dir());
        let mut moved = vec![PathBuf::new()];
        if is_folder && (self.generated_around(from).is_some() || self.is_generated(from)) {
            let own = self
                .built
                .range(from.to_owned()..)
                .map_while(|(path, time)| Some((to.join(path.strip_prefix(from).ok()?), *time)));
            for (path, time) in Vec::from_iter(own) {
                self.built.insert(path.clone(), time);
                self.append(Record::Built(path.into(), time))?;
            }
            return [from, to]
                .into_iter()
                .try_for_each(|folder| self.add_folder(folder));
        } else if is_folder {
            moved
                .extend(entries_below(&self.root.join(from), PathBuf::new(), |_| true).map(|(path, _)| path));
        }
        for inner in moved {
            let [old, new] = [from, to].map(|top| PathBuf::from_iter(top.iter().chain(&inner)));
            if is_folder {
                self.begin(&old, silent.clone())?;
                self.begin(&new, silent.clone())?;
            }
            if self.generated_around(&new).is_none() {
                self.append(Record::Moved {
                    from: old.clone().into(),
                    to: new.clone().into(),
                })?;
            }
            let may_be_open = self
                .changing
                .get(&old)
                .is_none_or(|writes| writes.iter().any(Write::is_opening));
            if may_be_open {
                self.begin(
                    &new,
                    Write {
                        ends_with: ReadFlags::CLOSE_WRITE,
                        ..silent.clone()
                    },
                )?;
            }
        }
        Ok(())
    }

    fn is_generated(&self, folder: &Path) -> bool {
        [".git", OWN_FOLDER].iter().any(|name| folder.ends_with(name))
            || (is_named_like_output(folder)
                && !self
                    .tracing
                    .source_folders
                    .iter()
                    .any(|source| Path::new(source) == folder))
            || has_packages(&self.root.join(folder))
    }

    /// The outermost folder of packages or build output that `path` is in.
    fn generated_around<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let around = Vec::from_iter(
            path.ancestors()
                .skip(1)
                .filter(|folder| folder.file_name().is_some()),
        );
        around
            .into_iter()
            .rev()
            .find(|folder| self.folders.contains(*folder) || self.is_generated(folder))
    }

    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        if self.folders.insert(folder.to_owned()) {
            self.append(Record::Folder(folder.into()))?;
        }
        Ok(())
    }

    fn begin(&mut self, path: &Path, write: Write) -> io::Result<()> {
        let file = self.root.join(path);
        if let Some(about) = file
            .symlink_metadata()
            .ok()
            .filter(|about| about.is_file() && about.nlink() > 1)
        {
            self.saves.linked.insert(about.ino());
            if write.is_opening() {
                self.append(Record::Inode(about.ino()))?;
            }
        }
        if let Some(folder) = self.generated_around(path) {
            self.begin_in_output(folder, path)?;
            return self.add_folder(folder);
        }
        let folder = path.parent().unwrap_or(path);
        if let Some(Ok(watch)) = self
            .events
            .as_ref()
            .map(|events| inotify::add_watch(events, self.root.join(folder), WATCHED))
        {
            self.watched.insert(watch, folder.to_owned());
        }
        if !self.changing.contains_key(path) {
            self.take_over(path)?;
        }
        self.changing.entry(path.to_owned()).or_default().push(write);
        Ok(())
    }

    /// People also save files in folders such as `build`.
    fn begin_in_output(&mut self, folder: &Path, path: &Path) -> io::Result<()> {
        let folder = self.root.join(folder);
        let is_for_tools = path.starts_with(OWN_FOLDER)
            || folder.ends_with(".git")
            || is_only_for_tools(&folder)
            || has_packages(&folder);
        if is_for_tools {
            return Ok(());
        }
        let (now, last) = (SystemClock.now(), self.built.get(path).copied());
        if self.saves.include(path, last) {
            self.keep_save(path)?;
        }
        // A file that is appended to again and again needs few records.
        if last.is_some_and(|last| now < last.after(WRITING / 2)) {
            return Ok(());
        }
        self.built.insert(path.to_owned(), now);
        self.append(Record::Built(path.into(), now))
    }

    fn keep_save(&mut self, path: &Path) -> io::Result<()> {
        self.copies += 1;
        if self.saves.copy(path, self.log.copy(self.copies)) {
            self.append(Record::Saved(path.into(), self.copies))?;
        }
        Ok(())
    }

    /// Saves the file if somebody else may have changed it, since the call is about to write over that.
    fn take_over(&mut self, path: &Path) -> io::Result<()> {
        let file = self.root.join(path);
        let left = self.left.remove(path);
        let is_large = file.metadata().is_ok_and(|about| about.len() > MOST_BYTES);
        if left
            .as_ref()
            .is_some_and(|left| (is_large || left.copy.is_none()) && left.stamp != stamp_of(&file))
        {
            self.keep_save(path)?;
        }
        let may_be_edited = match left {
            None => {
                let changed = changed_at(&file);
                // The call can change a folder, or a file's links, without a write that is stopped.
                let is_written =
                    |since: Time| changed > Some(since) && is_modified_after(&file, Time(since.0 + 1));
                if self.tracing.since.is_some_and(is_written) {
                    self.append(Record::Touched {
                        path: path.into(),
                        is_mixed: false,
                    })?;
                }
                if self.saves.include(path, None) {
                    self.keep_save(path)?;
                }
                changed.is_none_or(|Time(time)| Some(Time(time + CLOCK_TICK_MILLIS)) >= self.tracing.since)
            }
            Some(Left {
                stamp,
                copy: Some(copy),
                ..
            }) => {
                let copy = copy.map(|number| self.log.copy(number));
                let is_edited = stamp != stamp_of(&file)
                    && !copy.as_ref().is_some_and(|copy| is_same_to_git(copy, &file));
                copy.filter(|_| !is_edited).map_or(Ok(()), fs::remove_file)?;
                is_edited
            }
            Some(_) => false,
        };
        if may_be_edited && let Some(copy) = self.copy(&file) {
            self.append(Record::Found(path.into(), copy))?;
        }
        self.append(Record::Writing(path.into()))
    }

    fn hand_back(&mut self, path: &Path) -> io::Result<()> {
        self.changing.remove(path);
        let file = self.root.join(path);
        let (copy, stamp) = (self.copy(&file), stamp_of(&file));
        self.left.insert(
            path.to_owned(),
            Left {
                at: Instant::now(),
                stamp,
                copy,
            },
        );
        let Some(copy) = copy else {
            return Ok(());
        };
        let hash = copy.and_then(|number| hash_of(&self.log.copy(number)));
        self.append(Record::Left(path.into(), copy, hash))
    }

    /// The copy's number, if a snapshot could have the file. The outer None is a failure.
    fn copy(&mut self, file: &Path) -> Option<Option<u64>> {
        let Some(about) = file
            .symlink_metadata()
            .ok()
            .filter(|about| about.is_file() || about.is_symlink())
        else {
            return Some(None);
        };
        self.copies += 1;
        let copy = self.log.copy(self.copies);
        match fs::read_link(file) {
            Ok(target) => std::os::unix::fs::symlink(target, copy).ok()?,
            Err(_) => _ = (about.len() <= MOST_BYTES).then(|| fs::copy(file, copy))?.ok()?,
        }
        Some(Some(self.copies))
    }

    fn append(&mut self, record: Record) -> io::Result<()> {
        self.is_synced = false;
        append(&mut self.appending, &record)
    }

    fn read_events(&mut self) -> io::Result<()> {
        let Some(events) = self.events.clone() else {
            return Ok(());
        };
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut reader = inotify::Reader::new(&*events, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) => {
                    if let Some((folder, name)) = self.watched.get(&event.wd()).zip(event.file_name()) {
                        self.note(&folder.join(OsStr::from_bytes(name.to_bytes())), event.events())?;
                    }
                }
                Err(Errno::AGAIN) => return Ok(()),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn note(&mut self, path: &Path, event: ReadFlags) -> io::Result<()> {
        let file = self.root.join(path);
        let is_edit = event.intersects(ENDS_OF_EDITS) && !event.contains(ReadFlags::ISDIR);
        let is_mixed = match (self.changing.get_mut(path), self.left.get(path)) {
            (Some(writes), _) => {
                writes.iter_mut().for_each(|write| write.is_held = false);
                if let Some(index) = writes.iter().position(|write| event.intersects(write.ends_with)) {
                    writes.remove(index);
                    let is_small = !file
                        .symlink_metadata()
                        .is_ok_and(|about| about.len() > SMALL_BYTES);
                    return if writes.is_empty() && is_small {
                        self.hand_back(path)
                    } else {
                        Ok(())
                    };
                }
                true
            }
            // If the file is as it was copied, the copy came too late and has the edit.
            (None, Some(left)) => {
                left.copy.is_none() || (left.at.elapsed() < SETTLING && left.stamp == stamp_of(&file))
            }
            (None, None) => return Ok(()),
        };
        if is_edit && self.generated_around(path).is_none() {
            self.append(Record::Touched {
                path: path.into(),
                is_mixed,
            })?;
        }
        Ok(())
    }

    /// Call often.
    pub(super) fn catch_up(&mut self) -> io::Result<()> {
        self.read_events()?;
        if self.checked.elapsed() >= SETTLING {
            self.drop_ended_writes()?;
            // The call's own files are seldom synced, so this record of them is durable first.
            if !std::mem::replace(&mut self.is_synced, true) {
                self.appending.sync_data()?;
            }
            self.checked = Instant::now();
        }
        Ok(())
    }

    /// A system call that fails makes no event, and inotify joins two equal events into one.
    fn drop_ended_writes(&mut self) -> io::Result<()> {
        let mut open = None::<BTreeSet<u64>>;
        let mut ended = Vec::new();
        for (path, writes) in &mut self.changing {
            for write in writes
                .iter_mut()
                .filter(|write| !write.is_held && write.has_returned())
            {
                write.is_held = write.is_opening()
                    && stamp_of(&self.root.join(path)).is_some_and(|(inode, ..)| {
                        open.get_or_insert_with(|| {
                            ProcessTree::of(&self.mark, Some(std::process::id())).open_for_writing()
                        })
                        .contains(&inode)
                    });
                if !write.is_held {
                    ended.push((path.clone(), write.since));
                }
            }
        }
        // Their events may have come meanwhile.
        self.read_events()?;
        for (path, since) in ended {
            self.changing
                .entry(path)
                .and_modify(|writes| writes.retain(|write| write.since != since));
        }
        let idle = Vec::from_iter(
            self.changing
                .iter()
                .filter(|(_, writes)| writes.is_empty())
                .map(|(path, _)| path.clone()),
        );
        idle.iter().try_for_each(|path| self.hand_back(path))
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.read_events()?;
        Vec::from_iter(self.changing.keys().cloned())
            .iter()
            .try_for_each(|path| self.hand_back(path))
    }
}

impl Write {
    fn is_opening(&self) -> bool {
        self.ends_with == ReadFlags::CLOSE_WRITE
    }

    /// Whether its system call is over.
    fn has_returned(&self) -> bool {
        let age = self.since.elapsed();
        age >= SETTLING && {
            let status = fs::read(format!("/proc/{}/stat", self.thread)).unwrap_or_default();
            match status
                .rsplit(|byte| *byte == b')')
                .next()
                .and_then(|after_name| after_name.get(1))
            {
                Some(b'D') => false,
                Some(b'R') => age >= BUSY,
                _ => true,
            }
        }
    }
}

fn stamp_of(file: &Path) -> Option<Stamp> {
    let about = file.symlink_metadata().ok()?;
    Some((about.ino(), about.len(), about.ctime(), about.ctime_nsec()))
}
