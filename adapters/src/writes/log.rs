//! What a call has written, as its supervisor saw it. The log is in the call's spool, so it outlasts a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gatefold_core::{Hash, Time};
use serde::{Deserialize, Serialize};

use super::authors::Authors;
use super::fingerprints::{Fingerprint, Stamp, hash_of};
use crate::spool::Spool;

const LOG: &str = "log";
/// Has a link to the path of each copy that is for the trash, named by the copy's number. It outlasts a log that is given up.
const SAVES: &str = "saves";
/// Has a hard link to the log of each call that overlaps this one. A link outlasts that call's spool.
const CONCURRENT: &str = "concurrent";
/// Has the name of the worktree, if the call is a part's.
const PART: &str = "part";
const MERGES: &str = "merges";

/// Where the end of a write cannot be seen, a change within this time is taken for part of it.
pub(super) const WRITING: Duration = Duration::from_secs(1);

/// One line of the log. Paths are relative to the checkout, and a copy is known by its number.
#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    /// The first line. A log without it is incomplete.
    Begun,
    /// The call is about to change the file.
    Writing(OsString),
    /// The call has left the file like this. Without a copy, there is no file. The hash is for concurrent calls.
    Left(OsString, Option<u64>, Option<Hash>, Option<Stamp>),
    /// As `Left`, for a file that could not be copied.
    LeftUncopied(OsString, Option<Stamp>),
    /// The call has left a file with no save in it that is not kept. So a concurrent call may write over that.
    Own(Stamp),
    /// Takes that back, for this inode.
    NotOwn(u64),
    /// Somebody else has written this version of a file.
    Saved(OsString, Fingerprint, Stamp),
    /// The call was about to change the file, and found it like this.
    Found(OsString, Option<u64>),
    /// The call is about to rename or link a file.
    Moved {
        from: OsString,
        to: OsString,
        is_link: bool,
    },
    /// Somebody else has written a file that the call writes too. `is_mixed` if they did so at the same moment.
    Touched { path: OsString, is_mixed: bool },
    /// The call writes in this folder of packages or build output, whose files are not listed.
    Folder(OsString),
    /// The call is changing a file of build output at this time. The time 0 says that somebody else has done so last.
    Built(OsString, Time),
}

/// A file's content at some moment.
#[derive(Clone, PartialEq)]
pub(crate) enum Version {
    /// As in the tree that the call began on.
    AtStart,
    Missing,
    Copy(PathBuf),
}

/// What happened to a file that the call has written.
#[derive(Default)]
pub(crate) struct History {
    /// The versions before and after each outside edit that the call then wrote over.
    pub(crate) edits: Vec<[Version; 2]>,
    /// How the call left the file. None if it was still writing, or the file is too large to copy.
    pub(crate) left: Option<Version>,
    pub(crate) is_touched: bool,
    pub(crate) is_mixed: bool,
}

impl History {
    fn mixed() -> Self {
        Self {
            is_touched: true,
            is_mixed: true,
            ..Self::default()
        }
    }
}

/// The call has given a file a new name.
pub(crate) struct Move {
    pub(crate) from: PathBuf,
    pub(crate) to: PathBuf,
    /// It keeps its old name too.
    pub(crate) is_link: bool,
}

/// What the logs of a call and its concurrent calls say.
#[derive(Default)]
pub(crate) struct Writes {
    pub(crate) histories: BTreeMap<PathBuf, History>,
    /// In order.
    pub(crate) moves: Vec<Move>,
    /// See [`WriteLog::saves`].
    pub(crate) saved: Vec<(PathBuf, PathBuf)>,
    pub(crate) authors: Authors,
    /// How this call has left each file that has or had a history. None if there is no file, or the call was still writing.
    pub(crate) left: BTreeMap<PathBuf, Option<(Option<Hash>, Stamp)>>,
    /// When the call last changed each file of build output.
    built: BTreeMap<PathBuf, Time>,
    /// The files and folders that are the run's, and have no history.
    others: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

impl Writes {
    pub(crate) fn mixed_in(paths: impl Iterator<Item = PathBuf>) -> Self {
        Self {
            histories: paths.map(|path| (path, History::mixed())).collect(),
            ..Self::default()
        }
    }

    /// The files that the call has written, and the folders whose files are not listed.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.histories.keys().chain(&self.others).chain(&self.folders)
    }

    /// Whether `copy` is a version in the file's history.
    pub(crate) fn has_version(&self, path: &Path, copy: &Path) -> bool {
        let mut edits = self
            .histories
            .get(path)
            .into_iter()
            .flat_map(|history| &history.edits);
        edits.any(|[_, found]| matches!(found, Version::Copy(own) if own == copy))
    }

    /// Whether somebody else may have saved this file of build output after the call's last write.
    pub(crate) fn may_be_saved(&self, root: &Path, path: &Path) -> bool {
        self.built
            .get(path)
            .is_some_and(|began| is_put_after(&root.join(path), began.after(WRITING)))
    }

    /// Whether `path` is in a folder whose files are not listed.
    pub(crate) fn is_unlisted(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.folders.contains(folder))
    }

    /// Whether the run has changed `path`.
    pub(crate) fn include(&self, path: &Path) -> bool {
        self.histories.contains_key(path) || self.others.contains(path) || self.is_unlisted(path)
    }

    /// Whether somebody else has certainly written `path`, given that somebody has.
    pub(crate) fn is_from_outside(&self, path: &Path) -> bool {
        !self.include(path) || self.histories.get(path).is_some_and(|history| history.is_touched)
    }
}

#[derive(Clone)]
pub(crate) struct WriteLog(PathBuf);

impl WriteLog {
    pub(crate) fn of(spool: &Spool) -> Self {
        Self(spool.0.join("writes"))
    }

    /// Starts the log, and links it with those of the run's other calls in the same files. `part` names a part's worktree.
    pub(crate) fn create(spool: &Spool, part: Option<&str>) -> io::Result<()> {
        let own = Self::of(spool);
        fs::create_dir_all(own.concurrent())?;
        part.map_or(Ok(()), |part| fs::write(own.0.join(PART), part))?;
        let draft = own.0.join("draft");
        append(&mut File::create(&draft)?, &Record::Begun)?;
        fs::rename(draft, own.0.join(LOG))?;
        let others = fs::read_dir(spool.0.with_file_name(""))?
            .flatten()
            .map(|entry| Spool(entry.path()));
        let is_beside = |other: &Self| {
            other.0.join(LOG).exists() && fs::read_to_string(other.0.join(PART)).ok().as_deref() == part
        };
        for other in others.filter(|other| other.0 != spool.0 && is_beside(&Self::of(other))) {
            for (from, to) in [(spool, &other), (&other, spool)] {
                // It fails if the other call has ended, or has made this link itself.
                _ = fs::hard_link(
                    Self::of(from).0.join(LOG),
                    Self::of(to).concurrent().join(from.name()),
                );
            }
        }
        Ok(())
    }

    #[cfg(any(target_os = "linux", feature = "testing"))]
    pub(crate) fn open(&self) -> io::Result<File> {
        File::options().append(true).open(self.0.join(LOG))
    }

    /// Says that some of the call's writes are unknown. It works on a full disk.
    #[cfg(target_os = "linux")]
    pub(super) fn give_up(&self) {
        _ = File::options().write(true).truncate(true).open(self.0.join(LOG));
    }

    pub(super) fn concurrent(&self) -> PathBuf {
        self.0.join(CONCURRENT)
    }

    pub(super) fn copy(&self, number: u64) -> PathBuf {
        self.0.join(number.to_string())
    }

    #[cfg(target_os = "linux")]
    pub(super) fn note_save(&self, path: &Path, number: u64) -> io::Result<()> {
        fs::create_dir_all(self.0.join(SAVES))?;
        std::os::unix::fs::symlink(path, self.0.join(SAVES).join(number.to_string()))
    }

    /// The files that somebody else may have saved before the call changed them, each with its copy, oldest first.
    pub(crate) fn saves(&self) -> Vec<(PathBuf, PathBuf)> {
        let links = fs::read_dir(self.0.join(SAVES)).into_iter().flatten().flatten();
        let numbered = links.filter_map(|link| {
            Some((
                link.file_name().to_str()?.parse().ok()?,
                fs::read_link(link.path()).ok()?,
            ))
        });
        let saves = BTreeMap::<u64, _>::from_iter(numbered).into_iter();
        saves
            .map(|(number, path)| (path, self.copy(number)))
            .filter(|(_, copy)| copy.exists())
            .collect()
    }

    /// Gatefold has merged a part into this `tree` during the call. It fails if the call has no log.
    pub(crate) fn note_merge(&self, tree: &str) -> io::Result<()> {
        writeln!(
            File::options()
                .create(true)
                .append(true)
                .open(self.0.join(MERGES))?,
            "{tree}"
        )
    }

    pub(crate) fn merges(&self) -> Vec<String> {
        let trees = fs::read_to_string(self.0.join(MERGES)).unwrap_or_default();
        trees.lines().map(str::to_owned).collect()
    }

    /// None if the call has no log, or one of the logs is incomplete.
    pub(crate) fn read(&self, root: &Path) -> Option<Writes> {
        let mut writes = Writes {
            saved: self.saves(),
            ..Writes::default()
        };
        let version =
            |copy: Option<u64>| copy.map_or(Version::Missing, |number| Version::Copy(self.copy(number)));
        let mut latest = BTreeMap::new();
        for record in records(&self.0.join(LOG))? {
            writes.authors.note(&record, false);
            match record {
                Record::Begun | Record::Own(_) | Record::NotOwn(_) | Record::Saved(..) => {}
                Record::Writing(path) => {
                    writes.left.insert(path.clone().into(), None);
                    writes.histories.entry(path.into()).or_default().left = None;
                }
                Record::LeftUncopied(path, stamp) => {
                    _ = writes.left.insert(path.into(), stamp.map(|stamp| (None, stamp)))
                }
                Record::Left(path, copy, hash, stamp) => {
                    latest.insert(path.clone(), version(copy));
                    writes
                        .left
                        .insert(path.clone().into(), stamp.map(|stamp| (hash, stamp)));
                    writes.histories.entry(path.into()).or_default().left = Some(version(copy));
                }
                Record::Found(path, copy) => {
                    let before = latest
                        .insert(path.clone(), version(copy))
                        .unwrap_or(Version::AtStart);
                    writes
                        .histories
                        .entry(path.into())
                        .or_default()
                        .edits
                        .push([before, version(copy)]);
                }
                Record::Moved { from, to, is_link } => writes.moves.push(Move {
                    from: from.into(),
                    to: to.into(),
                    is_link,
                }),
                Record::Touched { path, is_mixed } => {
                    let history = writes.histories.entry(path.into()).or_default();
                    history.is_touched = true;
                    history.is_mixed |= is_mixed;
                }
                Record::Folder(path) => _ = writes.folders.insert(path.into()),
                Record::Built(path, time) => {
                    writes.built.insert(path.clone().into(), time);
                    writes.others.insert(path.into());
                }
            }
        }
        let mut concurrent = BTreeMap::<PathBuf, Concurrent>::new();
        for other in fs::read_dir(self.concurrent()).ok()?.flatten() {
            for record in records(&other.path())? {
                writes.authors.note(&record, true);
                match record {
                    Record::Writing(path) => concurrent.entry(path.into()).or_default().writes += 1,
                    Record::Left(path, _, hash, _) => {
                        concurrent.entry(path.into()).or_default().left.push(hash)
                    }
                    Record::Folder(path) => _ = writes.folders.insert(path.into()),
                    _ => {}
                }
            }
        }
        // Such a file may have changed without a record under its own name.
        let mut histories = std::mem::take(&mut writes.histories);
        histories.retain(|path, _| !writes.include(path));
        writes.histories = histories;
        for (path, others) in concurrent {
            let own = writes.histories.remove(&path);
            if own.is_some_and(|own| own.is_mixed || others.fail_to_explain(&own, &root.join(&path))) {
                writes.histories.insert(path, History::mixed());
            } else {
                writes.others.insert(path);
            }
        }
        Some(writes)
    }
}

/// What concurrent calls have done to one file.
#[derive(Default)]
struct Concurrent {
    writes: usize,
    /// How each of those writes has left it, once it ended.
    left: Vec<Option<Hash>>,
}

impl Concurrent {
    /// Whether the call has met a version of `file` that no call has left. Such an edit cannot be told from theirs.
    fn fail_to_explain(&self, own: &History, file: &Path) -> bool {
        let hash = |version: &Version| match version {
            Version::Copy(copy) => hash_of(copy),
            _ => None,
        };
        let edits = own
            .edits
            .iter()
            .filter(|[from, _]| *from != Version::AtStart || own.is_touched);
        let mut met = Vec::from_iter(edits.map(|[_, found]| hash(found)));
        // A call that is still writing will find out itself.
        if let Some(left) = own.left.as_ref().filter(|_| self.left.len() == self.writes) {
            met.extend(Some(hash_of(file)).filter(|now| *now != hash(left)));
        }
        met.iter().any(|version| !self.left.contains(version))
    }
}

pub(super) fn is_modified_after(file: &Path, time: Time) -> bool {
    let about = file.symlink_metadata().ok().filter(fs::Metadata::is_file);
    about.and_then(|about| about.modified().ok()) > Some(SystemTime::from(time))
}

/// Whether the file has been written, moved or copied there since. A new hard link to it does not count.
pub(super) fn is_put_after(file: &Path, time: Time) -> bool {
    let is_alone = file
        .symlink_metadata()
        .is_ok_and(|about| about.is_file() && about.nlink() == 1);
    is_modified_after(file, time) || (is_alone && crate::walk::changed_at(file) > Some(time))
}

pub(super) fn append(log: &mut File, record: &Record) -> io::Result<()> {
    log.write_all(format!("{}\n", serde_json::json!(record)).as_bytes())
}

/// A power cut may have torn the last line.
fn records(log: &Path) -> Option<Vec<Record>> {
    let bytes = fs::read(log).ok()?;
    let records = Vec::from_iter(
        serde_json::Deserializer::from_slice(&bytes)
            .into_iter()
            .map_while(Result::ok),
    );
    matches!(records.first(), Some(Record::Begun)).then_some(records)
}
