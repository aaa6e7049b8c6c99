//! Follows each file that a call writes, and copies it whenever it passes between the call and somebody else.
//!
//! A stopped system call says that a write will begin, and inotify says that one has ended. An end that no beginning explains is
//! somebody else's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;
use rustix::fs::inotify::ReadFlags;

use super::WriteLog;
use super::concurrent::ConcurrentCalls;
use super::generated::Generated;
use super::links::Links;
use super::log::{Record, hash_of, is_modified_after};
use super::log_writer::LogWriter;
use super::saves::Saves;
use super::system_calls::{Intent, link_to};
use super::watches::{ENDS_OF_EDITS, Watches, renamed};
use crate::process::ProcessTree;
use crate::spool::Tracing;
use crate::walk::{changed_at, entries_below, is_same_to_git};

/// After this time, a write that has made no event is checked for having failed.
pub(super) const SETTLING: Duration = Duration::from_millis(50);
/// A thread that is still running after this time has left its system call.
const BUSY: Duration = Duration::from_secs(2);
/// The kernel's clock for files is behind by up to one of its ticks.
const CLOCK_TICK_MILLIS: u64 = 10;
/// A larger file is copied only when the call has stopped writing it for a moment, or appending would take quadratic time.
const SMALL_BYTES: u64 = 64 << 10;
/// Of a larger file, only what somebody else has saved is copied.
const MOST_BYTES: u64 = 16 << 20;
/// Ends a write whose event will come under another name of the file. No watch asks for this one, so it never comes.
const UNSEEN_CLOSE: ReadFlags = ReadFlags::OPEN;

pub(super) struct Recorder {
    /// Keeps `root` valid.
    _checkout: File,
    root: PathBuf,
    mark: PathBuf,
    /// See [`Tracing::since`].
    since: Option<Time>,
    pub(super) writer: LogWriter,
    watches: Watches,
    generated: Generated,
    saves: Saves,
    concurrent: ConcurrentCalls,
    /// The files that somebody else was seen to write, where no copy of the call's version would show that.
    touched: BTreeMap<PathBuf, ()>,
    /// The files that the call is changing, with the writes that have not ended.
    changing: HashMap<PathBuf, Vec<Write>>,
    left: HashMap<PathBuf, Left>,
    links: Links,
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
    /// None if the file could not be copied.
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
        watches: Watches,
    ) -> io::Result<Self> {
        let root = link_to(&checkout).join("");
        Ok(Self {
            saves: Saves::new(root.clone(), tracing),
            generated: Generated::new(root.clone(), tracing.source_folders.clone()),
            links: Links::new(root.clone()),
            root,
            _checkout: checkout,
            mark: mark.to_owned(),
            since: tracing.since,
            concurrent: ConcurrentCalls::new(log.concurrent()),
            touched: BTreeMap::new(),
            writer: LogWriter::new(log)?,
            watches,
            changing: HashMap::new(),
            left: HashMap::new(),
            checked: Instant::now(),
        })
    }

    /// Notes what a thread of the call will do once it may go on. After an error it must not, since it would destroy a save.
    pub(super) fn expect(&mut self, thread: u32, intent: Intent) -> io::Result<()> {
        self.read_events();
        let start = Instant::now();
        let noted = self.begin_all(thread, intent);
        // The time for copying is no part of the system call's.
        let delay = start.elapsed();
        if delay >= SETTLING {
            let writes = self.changing.values_mut().flatten();
            writes
                .filter(|write| write.since >= start)
                .for_each(|write| write.since += delay);
        }
        noted
    }

    fn begin_all(&mut self, thread: u32, intent: Intent) -> io::Result<()> {
        let write = |ends_with| Write {
            thread,
            since: Instant::now(),
            ends_with,
            is_held: false,
        };
        match intent {
            Intent::Change(path, done) => {
                if !done.intersects(ReadFlags::CREATE | ReadFlags::DELETE) {
                    let ends_with = if done == ReadFlags::CLOSE_WRITE {
                        UNSEEN_CLOSE
                    } else {
                        ReadFlags::empty()
                    };
                    for other in self.links.other_names(&path) {
                        self.begin(&other, write(ends_with))?;
                    }
                }
                self.begin(&path, write(done))
            }
            Intent::Link { from, to } => {
                let mut may_be_open = true;
                if let Some(from) = from.filter(|from| self.root.join(from).symlink_metadata().is_ok()) {
                    may_be_open = self.is_open(&from);
                    self.links.add(&from, &to);
                    self.begin(&from, write(ReadFlags::empty()))?;
                    self.note_new_name(&from, &to, true);
                }
                if may_be_open {
                    self.begin(&to, write(UNSEEN_CLOSE))?;
                }
                self.begin(&to, write(ReadFlags::CREATE))
            }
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

    fn is_open(&self, path: &Path) -> bool {
        self.changing
            .get(path)
            .is_some_and(|writes| writes.iter().any(Write::is_opening))
    }

    fn note_new_name(&mut self, from: &Path, to: &Path, is_link: bool) {
        if self.generated.around(to).is_none() {
            self.writer.append(Record::Moved {
                from: from.into(),
                to: to.into(),
                is_link,
            });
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
        if is_folder && (self.generated.around(from).is_some() || self.generated.is_folder(from)) {
            self.generated.rename_folder(from, to, &mut self.writer);
            self.touched.extend(renamed(&self.touched, from, to));
            self.watches.rename(from, to);
            return Ok(());
        } else if is_folder {
            moved
                .extend(entries_below(&self.root.join(from), PathBuf::new(), |_| true).map(|(path, _)| path));
        }
        for inner in moved {
            let [old, new] = [from, to].map(|top| PathBuf::from_iter(top.iter().chain(&inner)));
            self.links.rename(&old, &new);
            if is_folder {
                self.begin(&old, silent.clone())?;
                self.begin(&new, silent.clone())?;
            }
            self.note_new_name(&old, &new, false);
            if !self.changing.contains_key(&old) || self.is_open(&old) {
                self.begin(
                    &new,
                    Write {
                        ends_with: ReadFlags::CLOSE_WRITE,
                        ..silent.clone()
                    },
                )?;
            }
        }
        self.watches.rename(from, to);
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
        }
        let generated = self.generated.around(path);
        if let Some(folder) = generated {
            self.generated.add_folder(folder, &mut self.writer);
            if !self.generated.may_have_saves(folder) {
                return Ok(());
            }
        }
        self.watches.add(&self.root, path.parent().unwrap_or(path));
        let is_touched = self.touched.contains_key(path) && !self.concurrent.share(path);
        if self.changing.contains_key(path) {
            self.keep(path, is_touched, false)?;
        } else if generated.is_some() {
            let is_saved = self.saves.include(path, self.generated.built_at(path));
            self.keep(path, is_saved || is_touched, false)?;
            self.generated.note_write(path, &mut self.writer);
        } else {
            self.take_over(path, is_touched)?;
            self.writer.append(Record::Writing(path.into()));
        }
        self.touched.remove(path);
        self.changing.entry(path.to_owned()).or_default().push(write);
        Ok(())
    }

    /// Copies the file if somebody else may have changed it, since the call is about to write over that.
    fn take_over(&mut self, path: &Path, is_touched: bool) -> io::Result<()> {
        let file = self.root.join(path);
        let Some(left) = self.left.get(path) else {
            return self.take_over_first(path, &file);
        };
        let own = left.copy.flatten().map(|number| self.writer.log.copy(number));
        let is_edited =
            left.stamp != stamp_of(&file) && !own.as_ref().is_some_and(|own| is_same_to_git(own, &file));
        // An edit is the difference from the call's version, so it needs a copy of that.
        self.keep(path, is_edited || is_touched, is_edited && left.copy.is_some())?;
        _ = own.filter(|_| !is_edited).map(fs::remove_file);
        self.left.remove(path);
        Ok(())
    }

    fn take_over_first(&mut self, path: &Path, file: &Path) -> io::Result<()> {
        let changed = changed_at(file);
        let is_recent = changed.is_none_or(|Time(time)| Some(Time(time + CLOCK_TICK_MILLIS)) >= self.since);
        let is_saved = self.saves.include(path, None);
        let may_be_edited = (is_recent && !is_over(file, MOST_BYTES))
            || ((is_recent || is_saved) && self.saves.is_only_version(path));
        self.keep(path, is_saved, may_be_edited)?;
        // The call can change a folder, or a file's links, without a write that is stopped.
        let is_written = |since: Time| changed > Some(since) && is_modified_after(file, Time(since.0 + 1));
        if self.since.is_some_and(is_written) {
            self.writer.append(Record::Touched {
                path: path.into(),
                is_mixed: false,
            });
        }
        Ok(())
    }

    /// One copy serves the trash and the file's history.
    fn keep(&mut self, path: &Path, is_saved: bool, for_history: bool) -> io::Result<()> {
        let file = self.root.join(path);
        let for_trash = is_saved && self.saves.is_only_version(path) && !self.concurrent.explain(path, &file);
        let copy = match (for_trash, for_history) {
            (true, _) => self.writer.keep_save(path, &file)?,
            (_, true) => self.writer.copy(&file)?,
            _ => None,
        };
        if for_history {
            self.writer.append(Record::Found(path.into(), copy));
        }
        Ok(())
    }

    fn hand_back(&mut self, path: &Path) {
        self.changing.remove(path);
        if self.generated.built_at(path).is_some() {
            return self.generated.note_write(path, &mut self.writer);
        }
        let file = self.root.join(path);
        let copy = (!is_over(&file, MOST_BYTES))
            .then(|| self.writer.copy(&file))
            .and_then(Result::ok);
        let left = Left {
            at: Instant::now(),
            stamp: stamp_of(&file),
            copy,
        };
        self.left.insert(path.to_owned(), left);
        if let Some(copy) = copy {
            let hash = copy.and_then(|number| hash_of(&self.writer.log.copy(number)));
            self.writer
                .append(Record::Left(path.into(), copy, hash, SystemClock.now()));
        }
    }

    fn read_events(&mut self) {
        match self.watches.read() {
            Ok(events) => events.iter().for_each(|(path, event)| self.note(path, *event)),
            Err(_) => self.writer.give_up(),
        }
    }

    fn note(&mut self, path: &Path, event: ReadFlags) {
        let file = self.root.join(path);
        if let Some(writes) = self.changing.get_mut(path) {
            // If the call still has the file open, somebody else has closed it.
            let is_still_open = event.contains(ReadFlags::CLOSE_WRITE)
                && matches!(writes[..], [Write { is_held: true, .. }])
                && stamp_of(&file).is_some_and(|(inode, ..)| open_files(&self.mark).contains(&inode));
            writes.iter_mut().for_each(|write| write.is_held = false);
            let ended = writes.iter().position(|write| event.intersects(write.ends_with));
            if let Some(index) = ended.filter(|_| !is_still_open) {
                writes.remove(index);
                if writes.is_empty() && !is_over(&file, SMALL_BYTES) {
                    self.hand_back(path);
                }
                return;
            }
        }
        if !event.intersects(ENDS_OF_EDITS) || event.contains(ReadFlags::ISDIR) {
            return;
        }
        if self.generated.built_at(path).is_some() {
            self.touched.insert(path.to_owned(), ());
            return;
        }
        let is_mixed = match self.left.get(path) {
            _ if self.changing.contains_key(path) => true,
            // If the file is as it was copied, the copy came too late and has the edit.
            Some(left) => {
                left.copy.is_none() || (left.at.elapsed() < SETTLING && left.stamp == stamp_of(&file))
            }
            None => return,
        };
        self.touched.extend(is_mixed.then(|| (path.to_owned(), ())));
        if self.generated.around(path).is_none() {
            self.writer.append(Record::Touched {
                path: path.into(),
                is_mixed,
            });
        }
    }

    /// Call often.
    pub(super) fn catch_up(&mut self) {
        self.read_events();
        if self.checked.elapsed() >= SETTLING {
            self.drop_ended_writes();
            // The call's own files are seldom synced, so this record of them is durable first.
            self.writer.sync();
            self.checked = Instant::now();
        }
    }

    /// A system call that fails makes no event, and inotify joins two equal events into one.
    fn drop_ended_writes(&mut self) {
        let mut open = None::<BTreeSet<u64>>;
        let mut ended = Vec::new();
        for (path, writes) in &mut self.changing {
            if self.generated.built_at(path).is_some() {
                self.generated.note_write(path, &mut self.writer);
            }
            for write in writes
                .iter_mut()
                .filter(|write| (!write.is_held || write.ends_with == UNSEEN_CLOSE) && write.has_returned())
            {
                write.is_held = write.is_opening()
                    && stamp_of(&self.root.join(path)).is_some_and(|(inode, ..)| {
                        open.get_or_insert_with(|| open_files(&self.mark))
                            .contains(&inode)
                    });
                if !write.is_held {
                    ended.push((path.clone(), (write.since, write.ends_with)));
                }
            }
        }
        // Their events may have come meanwhile.
        self.read_events();
        for (path, own) in ended {
            self.changing
                .entry(path)
                .and_modify(|writes| writes.retain(|write| (write.since, write.ends_with) != own));
        }
        let idle = Vec::from_iter(
            self.changing
                .iter()
                .filter(|(_, writes)| writes.is_empty())
                .map(|(path, _)| path.clone()),
        );
        idle.iter().for_each(|path| self.hand_back(path));
    }

    pub(super) fn finish(&mut self) {
        self.read_events();
        Vec::from_iter(self.changing.keys().cloned())
            .iter()
            .for_each(|path| self.hand_back(path));
        for path in self.touched.keys() {
            self.generated.disown(path, &mut self.writer);
        }
    }
}

impl Write {
    fn is_opening(&self) -> bool {
        self.ends_with.intersects(ReadFlags::CLOSE_WRITE | UNSEEN_CLOSE)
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

/// The inodes that the call with this mark has open for writing.
fn open_files(mark: &Path) -> BTreeSet<u64> {
    ProcessTree::of(mark, Some(std::process::id())).open_for_writing()
}

fn stamp_of(file: &Path) -> Option<Stamp> {
    let about = file.symlink_metadata().ok()?;
    Some((about.ino(), about.len(), about.ctime(), about.ctime_nsec()))
}

fn is_over(file: &Path, bytes: u64) -> bool {
    file.symlink_metadata().is_ok_and(|about| about.len() > bytes)
}
