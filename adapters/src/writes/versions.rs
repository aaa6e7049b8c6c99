//! Copies a file whenever it passes between the call and somebody else: for the trash, and to tell their changes apart.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use gatefold_core::Time;

use super::WriteLog;
use super::concurrent::ConcurrentCalls;
use super::fingerprints::Stamp;
use super::generated::Generated;
use super::log::{Record, hash_of, is_modified_after};
use super::log_writer::LogWriter;
use super::recorder::SETTLING;
use super::saves::Saves;
use super::watches::renamed;
use crate::spool::Tracing;
use crate::walk::{changed_at, is_same_to_git};

/// The kernel's clock for files is behind by up to one of its ticks.
pub(super) const CLOCK_TICK_MILLIS: u64 = 10;
/// Of a larger file, only what somebody else has saved is copied.
const MOST_BYTES: u64 = 16 << 20;

pub(super) struct Versions {
    root: PathBuf,
    /// See [`Tracing::since`].
    since: Option<Time>,
    pub(super) writer: LogWriter,
    pub(super) generated: Generated,
    pub(super) saves: Saves,
    concurrent: ConcurrentCalls,
    /// The files that may have a save which is not kept yet, and which no copy of the call's version would show.
    touched: BTreeSet<PathBuf>,
    left: HashMap<PathBuf, Left>,
}

/// How the call has left a file.
struct Left {
    at: Instant,
    stamp: Option<Stamp>,
    /// None if the file could not be copied.
    copy: Option<Option<u64>>,
}

impl Versions {
    pub(super) fn new(root: PathBuf, tracing: &Tracing, log: WriteLog) -> io::Result<Self> {
        Ok(Self {
            saves: Saves::new(root.clone(), tracing),
            generated: Generated::new(root.clone(), tracing.source_folders.clone()),
            root,
            since: tracing.since,
            concurrent: ConcurrentCalls::new(log.concurrent()),
            writer: LogWriter::new(log)?,
            touched: BTreeSet::new(),
            left: HashMap::new(),
        })
    }

    /// Copies the file if somebody else may have changed it. `is_changing` if an earlier write of the call's has not ended.
    pub(super) fn before_write(&mut self, path: &Path, is_changing: bool, appends: bool) -> io::Result<()> {
        let is_generated = self.generated.around(path).is_some();
        let (is_saved, for_history) = match (is_changing, is_generated) {
            (true, _) => (false, false),
            (_, true) => (self.saves.include(path, self.generated.built_at(path)), false),
            _ => self.changes_by_others(path),
        };
        let file = self.root.join(path);
        let may_be_saved = is_saved || self.touched.contains(path);
        let is_runs_own = may_be_saved && self.concurrent.have_left(&file);
        let for_history = for_history && !is_runs_own;
        let is_unkept = may_be_saved && !is_runs_own && self.saves.is_only_version(path);
        // Calls that append to one log would copy it again and again. Appending destroys nothing, so the copy can wait.
        let can_wait = is_unkept && appends && self.concurrent.have_written(path);
        // One copy serves the trash and the file's history.
        let copy = match (is_unkept && !can_wait, for_history) {
            (true, _) => self.writer.keep_save(path, &file)?,
            (_, true) => self.writer.copy(&file)?,
            _ => None,
        };
        if for_history {
            self.writer.append(Record::Found(path.into(), copy));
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
            Stamp::of(&file)
        } else {
            self.hand_back(path, &file)
        };
        if let Some(stamp) = stamp.filter(|_| !self.touched.contains(path)) {
            self.writer.append(Record::Own(stamp));
        }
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
                .is_some_and(|folder| !self.generated.may_have_saves(folder))
        };
        !self.touched.contains(path)
            && (is_changing || self.generated.built_at(path).is_some() || is_left() || is_not_followed())
    }

    pub(super) fn rename_generated_folder(&mut self, from: &Path, to: &Path) {
        self.generated.rename_folder(from, to, &mut self.writer);
        let inside = self.touched.range(from.to_owned()..).map(|path| (path, &()));
        let moved = renamed(inside, from, to);
        self.touched.extend(moved.into_iter().map(|(path, ())| path));
    }

    pub(super) fn finish(&mut self) {
        for path in &self.touched {
            self.generated.disown(path, &mut self.writer);
        }
    }
}

pub(super) fn is_over(file: &Path, bytes: u64) -> bool {
    file.symlink_metadata().is_ok_and(|about| about.len() > bytes)
}
