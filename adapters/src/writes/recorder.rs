//! Follows each file that a call writes, from the beginning of a write to its end.
//!
//! A stopped system call says that a write will begin, and inotify says that one has ended. An end that no beginning explains is
//! somebody else's.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::inotify::ReadFlags;

use super::WriteLog;
use super::changed_files::ChangedFiles;
use super::file_locks::FileLocks;
use super::fingerprints::Stamp;
use super::links::Links;
use super::log::Record;
use super::pending_write::{SETTLING, UNSEEN_CLOSE, Write, processes};
use super::system_calls::{Effect, Intent, link_to};
use super::versions::{Versions, is_over};
use super::watches::{ENDS_OF_EDITS, Watches};
use crate::spool::Tracing;
use crate::walk::entries_below;

/// A larger file is copied only when the call has stopped writing it for a moment, or appending would take quadratic time.
const SMALL_BYTES: u64 = 64 << 10;

pub(super) struct Recorder {
    /// Keeps `root` valid.
    _checkout: File,
    root: PathBuf,
    mark: PathBuf,
    pub(super) versions: Versions,
    watches: Watches,
    /// None in a worktree, which has no private file of the user's that a call could copy.
    changed_files: Option<ChangedFiles>,
    /// The files that the call is changing, with the writes that have not ended.
    changing: HashMap<PathBuf, Vec<Write>>,
    /// The files in a folder that the call is renaming, by their old names, with their inodes. No watch sees a new file of that name.
    leaving: HashMap<PathBuf, u64>,
    links: Links,
    locks: FileLocks,
    checked: Instant,
}

impl Recorder {
    pub(super) fn new(
        checkout: File,
        mark: &Path,
        tracing: &Tracing,
        log: WriteLog,
        watches: Watches,
    ) -> io::Result<Self> {
        let root = link_to(&checkout).join("");
        let versions = Versions::new(root.clone(), tracing, log)?;
        Ok(Self {
            changed_files: (!tracing.is_in_worktree)
                .then(|| ChangedFiles::new(root.clone(), versions.saves.began)),
            links: Links::new(root.clone()),
            locks: FileLocks::open(&Path::new(&tracing.kept).with_file_name("locks"))?,
            root,
            _checkout: checkout,
            mark: mark.to_owned(),
            versions,
            watches,
            changing: HashMap::new(),
            leaving: HashMap::new(),
            checked: Instant::now(),
        })
    }

    /// See [`FileLocks::acquire`].
    pub(super) fn may_begin(&mut self, intent: &Intent) -> bool {
        let Some(path) = self
            .file_to_lock(intent)
            .filter(|path| !self.changing.contains_key(*path))
        else {
            return true;
        };
        // The other supervisor may have had its event of the closing while ours is still to come.
        let file = self.root.join(path);
        self.locks.acquire(path, || {
            self.versions.concurrent.have_left(&file) && has_writer(&file)
        })
    }

    fn file_to_lock<'i>(&self, intent: &'i Intent) -> Option<&'i Path> {
        match intent {
            // Taking turns at a large log would copy it each time.
            Intent::Change {
                path,
                effect: Effect::Appends,
                ..
            } if is_over(&self.root.join(path), SMALL_BYTES) => None,
            Intent::Change { path, done, .. } if done.intersects(ENDS_OF_EDITS) => Some(path),
            Intent::Rename { to, .. } => Some(to),
            _ => None,
        }
    }

    /// Notes what a thread of the call will do once it may go on. After an error it must not, since it would destroy a save.
    pub(super) fn expect(&mut self, thread: u32, intent: Intent) -> io::Result<()> {
        self.read_events();
        self.note_outside_versions();
        let start = Instant::now();
        let noted = self.begin_all(thread, &intent);
        if let Some(path) = self
            .file_to_lock(&intent)
            .filter(|path| !self.changing.contains_key(*path))
        {
            self.locks.release(path);
        }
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

    fn begin_all(&mut self, thread: u32, intent: &Intent) -> io::Result<()> {
        let effect = match intent {
            Intent::Change { effect, .. } => *effect,
            _ => Effect::Replaces,
        };
        let write = |ends_with| Write {
            thread,
            since: Instant::now(),
            ends_with,
            is_held: false,
            effect,
        };
        match intent {
            Intent::Change { path, done, .. } => {
                if !done.intersects(ReadFlags::CREATE | ReadFlags::DELETE) {
                    let ends_with = if *done == ReadFlags::CLOSE_WRITE {
                        UNSEEN_CLOSE
                    } else {
                        ReadFlags::empty()
                    };
                    for other in self.links.other_names(path) {
                        self.begin(&other, write(ends_with))?;
                    }
                }
                self.begin(path, write(*done))
            }
            Intent::Link { from, to } => {
                let mut may_be_open = true;
                if let Some(from) = from
                    .as_ref()
                    .filter(|from| self.root.join(from).symlink_metadata().is_ok())
                {
                    may_be_open = self.is_open(from);
                    self.links.add(from, to);
                    self.begin(from, write(ReadFlags::empty()))?;
                    self.note_new_name(from, to, true);
                }
                if may_be_open {
                    self.begin(to, write(UNSEEN_CLOSE))?;
                }
                self.begin(to, write(ReadFlags::CREATE))
            }
            Intent::Rename { from, to, swaps } => {
                for (from, to) in [(from, to), (to, from)]
                    .into_iter()
                    .take(if *swaps { 2 } else { 1 })
                {
                    self.begin(from, write(ReadFlags::MOVED_FROM))?;
                    self.begin(to, write(ReadFlags::MOVED_TO))?;
                    self.carry_over(from, to, *swaps, &write(ReadFlags::empty()))?;
                }
                Ok(())
            }
            Intent::Nothing => Ok(()),
        }
    }

    fn is_open(&self, path: &Path) -> bool {
        self.changing
            .get(path)
            .is_some_and(|writes| writes.iter().any(Write::is_opening))
    }

    fn note_new_name(&mut self, from: &Path, to: &Path, is_link: bool) {
        if self.versions.generated.around(to).is_none() {
            self.versions.writer.append(Record::Moved {
                from: from.into(),
                to: to.into(),
                is_link,
            });
        }
    }

    /// Renaming also moves the files in a folder, which makes no event, and a file that is still open.
    fn carry_over(&mut self, from: &Path, to: &Path, swaps: bool, silent: &Write) -> io::Result<()> {
        let folder = self
            .root
            .join(from)
            .symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_dir);
        let is_folder = folder.is_some();
        if let Some((files, about)) = self.changed_files.as_mut().zip(folder) {
            files.note_own_rename(&about);
        }
        let mut moved = vec![PathBuf::new()];
        if is_folder
            && (self.versions.generated.around(from).is_some() || self.versions.generated.is_folder(from))
        {
            self.versions.rename_generated_folder(from, to)?;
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
            if is_folder
                && !swaps
                && self.changing.contains_key(&old)
                && let Some(stamp) = Stamp::of(&self.root.join(&old))
            {
                self.leaving.insert(old, stamp.inode);
            }
        }
        self.watches.rename(from, to);
        Ok(())
    }

    fn begin(&mut self, path: &Path, write: Write) -> io::Result<()> {
        if self.has_left(path) {
            self.hand_back(path);
        }
        self.leaving.remove(path);
        self.versions.saves.note_links(path);
        if !self.versions.follows(path)? {
            return Ok(());
        }
        self.watches.add(&self.root, path.parent().unwrap_or(path));
        let is_old = |open: &Write| open.is_opening() && open.since.elapsed() >= SETTLING;
        // What looks like the call's last version may have been read only after somebody else had begun to write.
        let may_be_mixed = self
            .changing
            .get(path)
            .map_or(self.versions.has_written(path), |writes| {
                writes.iter().any(is_old)
            });
        if write.effect == Effect::Replaces && may_be_mixed {
            self.look_for_other_writers(path);
        }
        self.versions
            .before_write(path, self.changing.contains_key(path), write.effect)?;
        self.changing.entry(path.to_owned()).or_default().push(write);
        Ok(())
    }

    /// Somebody else's write to a file that they keep open makes no event. So it may be among the call's, if those took a while.
    fn look_for_other_writers(&mut self, path: &Path) {
        let file = self.root.join(path);
        let Some(about) = file.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
            return;
        };
        if !self.versions.has_other_writer(path)
            && has_writer(&file)
            && processes(&self.mark).is_written_elsewhere(about.ino())
        {
            self.versions.note_other_writer(path);
        }
    }

    /// Whether the file has been renamed with its folder. Whatever has its name now is somebody else's.
    fn has_left(&self, path: &Path) -> bool {
        // A link in the folder's place may lead to the same file.
        let is_behind_link = || {
            path.ancestors()
                .skip(1)
                .any(|folder| folder.file_name().is_some() && self.root.join(folder).is_symlink())
        };
        self.leaving.get(path).is_some_and(|inode| {
            Stamp::of(&self.root.join(path)).is_none_or(|now| now.inode != *inode) || is_behind_link()
        })
    }

    fn hand_back(&mut self, path: &Path) {
        self.changing.remove(path);
        if self.has_left(path) && self.versions.generated.built_at(path).is_none() {
            self.versions.after_removal(path);
        } else {
            self.versions.after_write(path);
        }
        self.leaving.remove(path);
        self.locks.release(path);
    }

    /// Call before each write, so that what it may copy is in the log first.
    fn note_outside_versions(&mut self) {
        let is_own = |path: &Path, stamp| {
            self.versions
                .is_own(path, stamp, self.changing.contains_key(path))
        };
        let saves = self.changed_files.as_mut().map(|files| files.look(is_own));
        for saved in saves.into_iter().flatten() {
            self.versions.writer.append(saved);
        }
    }

    fn read_events(&mut self) {
        let Ok(events) = self.watches.read() else {
            return self.versions.writer.give_up();
        };
        let numbered = || events.iter().enumerate();
        let edits = numbered().filter(|(_, (_, event))| event.intersects(ENDS_OF_EDITS));
        let last_edits = HashMap::<_, _>::from_iter(edits.map(|(number, (path, _))| (path, number)));
        for (number, (path, event)) in numbered() {
            self.note(path, *event, last_edits.get(path) > Some(&number));
        }
    }

    /// If the file `is_edited_later`, it is no longer as this event has left it.
    fn note(&mut self, path: &Path, event: ReadFlags, is_edited_later: bool) {
        if event.contains(ReadFlags::QUEUE_OVERFLOW) {
            // Only an event shows an edit of a file that the call is changing.
            return self
                .changing
                .keys()
                .for_each(|path| self.versions.note_outside_edit(path, true));
        }
        let file = self.root.join(path);
        if let Some(writes) = self.changing.get_mut(path) {
            // If the call still has the file open, somebody else has closed it.
            let is_still_open = event.contains(ReadFlags::CLOSE_WRITE)
                && matches!(&writes[..], [write] if write.has_open(&file, &self.mark));
            writes.iter_mut().for_each(|write| write.is_held = false);
            let ended = writes.iter().position(|write| event.intersects(write.ends_with));
            if let Some(index) = ended.filter(|_| !is_still_open) {
                let took = writes.remove(index).since.elapsed();
                if writes.is_empty()
                    && !is_edited_later
                    && (!is_over(&file, SMALL_BYTES) || self.locks.is_wanted(path))
                {
                    if took >= SETTLING {
                        self.look_for_other_writers(path);
                    }
                    self.hand_back(path);
                }
                return;
            }
        }
        if !event.intersects(ENDS_OF_EDITS) || event.contains(ReadFlags::ISDIR) {
            return;
        }
        let writes = self.changing.get(path);
        self.versions.note_outside_edit(path, writes.is_some());
        // A write to an open file is not stopped, so the save is kept now. If that fails, the next stopped one tries again.
        if writes.is_some_and(|writes| {
            writes
                .iter()
                .any(|write| write.is_opening() && write.effect != Effect::Appends)
        }) {
            _ = self.versions.before_write(path, true, Effect::MayKeep);
        }
    }

    /// Call often.
    pub(super) fn catch_up(&mut self) {
        self.read_events();
        if self.checked.elapsed() >= SETTLING {
            self.note_outside_versions();
            self.drop_ended_writes();
            // The call's own files are seldom synced, so this record of them is durable first.
            self.versions.writer.sync();
            self.checked = Instant::now();
        }
    }

    /// A system call that fails makes no event, and inotify joins two equal events into one.
    fn drop_ended_writes(&mut self) {
        let mut open = None::<BTreeSet<u64>>;
        let mut ended = Vec::new();
        for (path, writes) in &mut self.changing {
            if self.versions.generated.built_at(path).is_some() {
                self.versions
                    .generated
                    .note_write(path, &mut self.versions.writer);
            }
            for write in writes
                .iter_mut()
                .filter(|write| (!write.is_held || write.ends_with == UNSEEN_CLOSE) && write.has_returned())
            {
                write.is_held = write.is_opening()
                    && Stamp::of(&self.root.join(path)).is_some_and(|Stamp { inode, .. }| {
                        open.get_or_insert_with(|| processes(&self.mark).open_for_writing())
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
        self.hand_back_late(&idle);
    }

    fn hand_back_late(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.look_for_other_writers(path);
            self.hand_back(path);
        }
    }

    pub(super) fn finish(&mut self) {
        self.read_events();
        self.hand_back_late(&Vec::from_iter(self.changing.keys().cloned()));
        if self
            .changed_files
            .as_mut()
            .is_some_and(ChangedFiles::prepare_last_look)
        {
            self.note_outside_versions();
        }
        self.versions.finish();
    }
}

/// Whether any process has the file open for writing, or is just closing it.
fn has_writer(file: &Path) -> bool {
    // Opening a pipe would wait.
    file.is_file() && File::open(file).is_ok_and(|file| gatefold_seccomp::has_writer(file.into()))
}
