//! Copies a file whenever it passes between the call and somebody else: for the trash, and to tell their changes apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;

use super::WriteLog;
use super::concurrent::ConcurrentCalls;
use super::fingerprints::{Stamp, hash_of};
use super::generated::Generated;
use super::hand_edits::HandEdits;
use super::log::{Record, is_modified_after};
use super::log_writer::LogWriter;
use super::pending_write::SETTLING;
use super::saves::Saves;
use super::system_calls::Effect;
use super::watches::renamed;
use crate::spool::Tracing;
use crate::walk::{changed_at, files_below, is_package_cache, is_same_to_git};

/// The kernel's clock for files is behind by up to one of its ticks.
const CLOCK_TICK_MILLIS: u64 = 10;
/// Of a larger file, only what somebody else has saved is copied.
const MOST_BYTES: u64 = 16 << 20;
/// A file that passes back and forth more often, and that the call appends to, is a log. Its history would take quadratic space.
const MOST_EDITS: usize = 20;

pub(super) struct Versions {
    root: PathBuf,
    /// See [`Tracing::since`].
    since: Option<Time>,
    is_in_worktree: bool,
    pub(super) writer: LogWriter,
    pub(super) generated: Generated,
    pub(super) saves: Saves,
    hand_edits: HandEdits,
    pub(super) concurrent: ConcurrentCalls,
    /// The files that may have a save which is not kept yet, and which no copy of the call's version would show.
    touched: BTreeSet<PathBuf>,
    /// The files that somebody else has had open for writing during a write of the call's.
    with_other_writer: BTreeSet<PathBuf>,
    /// How often each file has been copied as somebody else's.
    taken_over: HashMap<PathBuf, usize>,
    left: BTreeMap<PathBuf, Left>,
}

/// How the call has left a file.
#[derive(Clone, Copy)]
struct Left {
    at: Instant,
    stamp: Option<Stamp>,
    /// None if the file could not be copied.
    copy: Option<Option<u64>>,
}

impl Versions {
    pub(super) fn new(root: PathBuf, tracing: &Tracing, log: WriteLog) -> io::Result<Self> {
        let saves = Saves::new(root.clone(), tracing);
        Ok(Self {
            hand_edits: HandEdits::new(root.clone(), saves.began),
            saves,
            generated: Generated::new(root.clone(), tracing.source_folders.clone()),
            root,
            since: tracing.since,
            is_in_worktree: tracing.is_in_worktree,
            concurrent: ConcurrentCalls::new(log.concurrent()),
            writer: LogWriter::new(log)?,
            touched: BTreeSet::new(),
            with_other_writer: BTreeSet::new(),
            taken_over: HashMap::new(),
            left: BTreeMap::new(),
        })
    }

    /// Call before each change. Among packages and in caches, writes are too many to follow, so a hand edit there is kept at once.
    pub(super) fn follows(&mut self, path: &Path) -> io::Result<bool> {
        let Some(folder) = self.generated.around(path) else {
            return Ok(true);
        };
        self.generated.add_folder(folder, &mut self.writer);
        if self.generated.may_have_saves(folder, path) {
            return Ok(true);
        }
        self.keep_hand_edit(folder, path).map(|()| false)
    }

    fn keep_hand_edit(&mut self, folder: &Path, path: &Path) -> io::Result<()> {
        let is_endangered = if self.generated.is_cache(folder) {
            self.hand_edits.is_endangered_in_cache(folder, path)
        } else {
            self.generated.has_packages(folder) && self.hand_edits.is_endangered(folder, path)
        };
        let is_runs_own =
            || self.is_in_worktree && changed_at(&self.root.join(path)) <= Some(self.saves.began);
        if is_endangered && !is_runs_own() {
            self.writer
                .keep_save(path, &self.root.join(path))
                .inspect_err(|_| self.hand_edits.forget_write(path))?;
        }
        Ok(())
    }

    /// Copies the file if somebody else may have changed it. `is_changing` if an earlier write of the call's has not ended.
    pub(super) fn before_write(&mut self, path: &Path, is_changing: bool, effect: Effect) -> io::Result<()> {
        let (file, is_generated) = (self.root.join(path), self.generated.around(path).is_some());
        let (is_saved, for_history) = match (is_changing, is_generated) {
            (true, _) => (false, false),
            (_, true) => (
                self.saves.include(path, self.generated.built_at(path)) || self.has_other_size(path),
                false,
            ),
            _ => self.changes_by_others(path),
        };
        // A server may keep a database open that the call opens again and again.
        let has_other_writer = effect == Effect::Replaces && self.has_other_writer(path);
        let may_be_saved = is_saved || has_other_writer || self.touched.contains(path);
        let is_runs_own = may_be_saved && !has_other_writer && self.concurrent.have_left(&file);
        let is_unkept = may_be_saved && !is_runs_own && self.saves.is_only_version(path);
        let times = self.taken_over.get(path).copied().unwrap_or(0);
        // Appending destroys nothing, so a log that several write need not be copied each time.
        let can_wait =
            is_unkept && effect == Effect::Appends && (times > 0 || self.concurrent.have_written(path));
        let mut for_history = for_history && !is_runs_own;
        if for_history && can_wait && times >= MOST_EDITS {
            for_history = false;
            self.note_touch(path, true);
        }
        // One copy serves the trash and the file's history.
        let copy = match (is_unkept && !can_wait, for_history) {
            (true, _) => self.writer.keep_save(path, &file)?,
            (_, true) => self.writer.copy(&file)?,
            _ => None,
        };
        if for_history {
            self.writer.append(Record::Found(path.into(), copy));
        }
        if has_other_writer {
            self.with_other_writer.remove(path);
        }
        if is_unkept {
            self.taken_over.insert(path.to_owned(), times + 1);
        }
        if can_wait {
            self.touched.insert(path.to_owned());
        } else {
            self.touched.remove(path);
        }
        match (is_changing, is_generated) {
            (true, _) => {}
            (_, true) => self.generated.note_write(path, &mut self.writer),
            _ => self.take_over(path, for_history),
        }
        Ok(())
    }

    /// Times cannot tell a write that follows the call's closely.
    fn has_other_size(&self, path: &Path) -> bool {
        let stamps = self
            .left
            .get(path)
            .and_then(|left| left.stamp)
            .zip(Stamp::of(&self.root.join(path)));
        stamps.is_some_and(|(left, now)| left.inode == now.inode && left.bytes != now.bytes)
    }

    /// Whether somebody else may have saved the file, and whether its history needs that version.
    fn changes_by_others(&mut self, path: &Path) -> (bool, bool) {
        let file = self.root.join(path);
        if let Some(left) = self.left.get(path) {
            let own = left.copy.flatten().map(|number| self.writer.log.copy(number));
            let is_edited =
                left.stamp != Stamp::of(&file) && !own.is_some_and(|own| is_same_to_git(&own, &file));
            // An edit is the difference from the call's version, so it needs a copy of that.
            return (is_edited, is_edited && left.copy.is_some());
        }
        let is_recent =
            changed_at(&file).is_none_or(|Time(time)| Some(Time(time + CLOCK_TICK_MILLIS)) >= self.since);
        let is_saved = self.saves.include(path, None);
        let may_be_edited = (is_recent && !is_over(&file, MOST_BYTES))
            || ((is_recent || is_saved) && self.saves.is_only_version(path));
        (is_saved, may_be_edited)
    }

    fn take_over(&mut self, path: &Path, is_edited: bool) {
        let file = self.root.join(path);
        // The call can change a folder, or a file's links, without a write that is stopped.
        let is_written =
            |since: Time| changed_at(&file) > Some(since) && is_modified_after(&file, Time(since.0 + 1));
        match self.left.remove(path) {
            Some(left) => {
                if let Some(number) = left.copy.flatten().filter(|_| !is_edited) {
                    _ = fs::remove_file(self.writer.log.copy(number));
                }
            }
            None if self.since.is_some_and(is_written) => self.note_touch(path, false),
            None => {}
        }
        self.writer.append(Record::Writing(path.into()));
    }

    /// Call once all of the call's writes of the file have ended.
    pub(super) fn after_write(&mut self, path: &Path) {
        let file = self.root.join(path);
        let stamp = if self.generated.built_at(path).is_some() {
            self.generated.note_write(path, &mut self.writer);
            let (at, stamp) = (Instant::now(), Stamp::of(&file));
            self.left.insert(
                path.to_owned(),
                Left {
                    at,
                    stamp,
                    copy: None,
                },
            );
            stamp
        } else {
            self.hand_back(path, &file)
        };
        if let Some(stamp) = stamp.filter(|_| !self.touched.contains(path) && !self.has_other_writer(path)) {
            self.writer.append(Record::Own(stamp));
        }
    }

    /// As [`Self::after_write`], if the call is known to have left no file there.
    pub(super) fn after_removal(&mut self, path: &Path) {
        let left = Left {
            at: Instant::now(),
            stamp: None,
            copy: Some(None),
        };
        self.left.insert(path.to_owned(), left);
        self.writer.append(Record::Left(path.into(), None, None, None));
    }

    fn hand_back(&mut self, path: &Path, file: &Path) -> Option<Stamp> {
        let copy = (!is_over(file, MOST_BYTES))
            .then(|| self.writer.copy(file))
            .and_then(Result::ok);
        let (at, stamp) = (Instant::now(), Stamp::of(file));
        self.left.insert(path.to_owned(), Left { at, stamp, copy });
        if let Some(copy) = copy {
            let hash = copy.and_then(|number| hash_of(&self.writer.log.copy(number)));
            self.writer.append(Record::Left(path.into(), copy, hash, stamp));
        } else {
            self.writer.append(Record::LeftUncopied(path.into(), stamp));
        }
        stamp
    }

    /// Call when a write has ended that is not the call's.
    pub(super) fn note_outside_edit(&mut self, path: &Path, is_changing: bool) {
        let stamp = || Stamp::of(&self.root.join(path));
        let is_built = self.generated.built_at(path).is_some();
        let is_mixed = match self.left.get(path) {
            _ if is_changing || is_built => true,
            // If the file is as it was copied, the copy came too late and has the edit.
            Some(left) => left.copy.is_none() || (left.at.elapsed() < SETTLING && left.stamp == stamp()),
            None => return,
        };
        if is_mixed
            && self.touched.insert(path.to_owned())
            && let Some(stamp) = stamp()
        {
            self.writer.append(Record::NotOwn(stamp.inode));
        }
        if !is_built && self.generated.around(path).is_none() {
            self.note_touch(path, is_mixed);
        }
    }

    /// Whether the call has written the file before.
    pub(super) fn has_written(&self, path: &Path) -> bool {
        self.left.contains_key(path)
    }

    pub(super) fn has_other_writer(&self, path: &Path) -> bool {
        self.with_other_writer.contains(path)
    }

    pub(super) fn note_other_writer(&mut self, path: &Path) {
        self.with_other_writer.insert(path.to_owned());
        if self.generated.around(path).is_none() {
            self.note_touch(path, true);
        }
    }

    fn note_touch(&mut self, path: &Path, is_mixed: bool) {
        self.writer.append(Record::Touched {
            path: path.into(),
            is_mixed,
        });
    }

    /// Whether only the call has written this version of the file.
    pub(super) fn is_own(&self, path: &Path, stamp: Stamp, is_changing: bool) -> bool {
        let is_left = || self.left.get(path).is_some_and(|left| left.stamp == Some(stamp));
        let is_not_followed = || {
            self.generated
                .around(path)
                .is_some_and(|folder| !self.generated.may_have_saves(folder, path))
        };
        !self.touched.contains(path)
            && (is_changing || self.generated.built_at(path).is_some() || is_left() || is_not_followed())
    }

    pub(super) fn rename_generated_folder(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let packages = self.generated.around(from).unwrap_or(from);
        // Under their new names, the files may no longer look like a person's, or be known to be among packages.
        let leaves_packages = !to.starts_with(packages) || to.ancestors().any(is_package_cache);
        if self.generated.is_cache(packages) || (self.generated.has_packages(packages) && leaves_packages) {
            for inner in files_below(&self.root.join(from), |_| true) {
                self.keep_hand_edit(packages, &from.join(&inner))?;
                self.hand_edits.note_write(&to.join(inner));
            }
        }
        self.generated.rename_folder(from, to, &mut self.writer);
        for paths in [&mut self.touched, &mut self.with_other_writer] {
            let moved = renamed(paths.range(from.to_owned()..).map(|path| (path, &())), from, to);
            paths.extend(moved.into_iter().map(|(path, ())| path));
        }
        self.left
            .extend(renamed(self.left.range(from.to_owned()..), from, to));
        Ok(())
    }

    pub(super) fn finish(&mut self) {
        for path in self.touched.iter().chain(&self.with_other_writer) {
            self.generated.disown(path, &mut self.writer);
        }
    }
}

/// Any later change of a file has a later time than this.
pub(super) fn now_for_files() -> Time {
    Time(SystemClock.now().0.saturating_sub(CLOCK_TICK_MILLIS))
}

pub(super) fn is_over(file: &Path, bytes: u64) -> bool {
    file.symlink_metadata().is_ok_and(|about| about.len() > bytes)
}
