//! Watches the files during a call, to find those that are different for a while.
//!
//! A file's times also change when a tool writes it again with the same content, as many do. They say nothing of a file
//! that is gone again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use gatefold_core::Hash;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::{Errno, retry_on_intr};

use super::tree::ProcessTree;
use crate::git::{TreePaths, is_editors, is_generated};

/// A file that stays half written for this long counts as changed, unless the call itself is writing it.
const BRIEFLY: Duration = Duration::from_millis(50);
/// A larger file counts as changed whenever it is written.
const MOST_BYTES: u64 = 64 << 20;
const WATCHED: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::EXCL_UNLINK);

pub(super) struct Watcher {
    stop: PipeWriter,
    thread: JoinHandle<io::Result<Watching>>,
}

struct Watching {
    root: PathBuf,
    /// The path that marks the call's processes.
    mark: PathBuf,
    tree: TreePaths,
    began: SystemTime,
    folders: HashMap<i32, PathBuf>,
    /// By path. That of a folder ends in `/`.
    histories: BTreeMap<PathBuf, History>,
    /// The files of the tree that are open for writing and whose writer is not known yet, with the time of the first write.
    half_written: BTreeMap<PathBuf, Instant>,
    /// The cookie of the latest renaming, the old path, and whether that had varied before.
    renamed: Option<(u32, PathBuf, bool)>,
}

#[derive(Default)]
struct History {
    is_new: bool,
    has_varied: bool,
    is_being_written: bool,
    is_executable: Option<bool>,
    /// The latest version's hash, and its change time.
    version: Option<(Hash, (i64, i64))>,
}

impl Watcher {
    /// `folders` are relative to `root`. It fails if the user has too few inotify watches left.
    pub(super) fn start(
        root: &Path,
        mark: &Path,
        tree: TreePaths,
        folders: BTreeSet<PathBuf>,
    ) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watching = Watching {
            root: root.to_owned(),
            mark: mark.to_owned(),
            tree,
            began: SystemTime::now(),
            folders: HashMap::new(),
            histories: BTreeMap::new(),
            half_written: BTreeMap::new(),
            renamed: None,
        };
        folders
            .into_iter()
            .try_for_each(|folder| watching.add(&events, folder))?;
        let (stopped, stop) = io::pipe()?;
        let thread = thread::spawn(move || watching.until_stopped(&events, &stopped).map(|()| watching));
        Ok(Self { stop, thread })
    }

    /// The paths that have had more than one state. None if events were lost.
    pub(super) fn finish(self) -> Option<BTreeSet<PathBuf>> {
        drop(self.stop);
        let Watching {
            root,
            tree,
            began,
            histories,
            ..
        } = self.thread.join().ok()?.ok()?;
        // A write through a hard link elsewhere, or through a memory map, makes no event.
        let is_written_unseen = |file: &&Path| {
            let modified = root
                .join(file)
                .symlink_metadata()
                .and_then(|about| about.modified());
            modified.is_ok_and(|time| (began..=SystemTime::now()).contains(&time))
                && !histories.contains_key(*file)
        };
        let varied = histories
            .iter()
            .filter(|(_, history)| history.has_varied)
            .map(|(path, _)| path.as_path());
        Some(
            varied
                .chain(tree.files().filter(is_written_unseen))
                .map(Path::to_owned)
                .collect(),
        )
    }
}

impl Watching {
    fn add(&mut self, events: &OwnedFd, folder: PathBuf) -> io::Result<()> {
        match inotify::add_watch(events, self.root.join(&folder), WATCHED) {
            Ok(watch) => _ = self.folders.insert(watch, folder),
            // A sparse checkout lacks some folders, and a new one may be gone again.
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn until_stopped(&mut self, events: &OwnedFd, stopped: &PipeReader) -> io::Result<()> {
        let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        let mut is_stopped = false;
        // Their last writes may still be among the events to come, so these are judged once those have been read.
        let mut of_others = Vec::new();
        loop {
            match reader.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    return Err(io::Error::other("too many events"));
                }
                Ok(event) => {
                    let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) else {
                        continue;
                    };
                    let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                    if event.events().contains(ReadFlags::CREATE | ReadFlags::ISDIR)
                        && !is_generated(&self.root.join(&path))
                    {
                        self.add(events, path.clone())?;
                    }
                    self.note(path, event.events(), event.cookie());
                }
                Err(Errno::AGAIN | Errno::INTR) => {
                    for (path, since) in of_others.drain(..) {
                        if self.half_written.get(&path) == Some(&since) {
                            self.half_written.remove(&path);
                            self.histories.entry(path).or_default().has_varied = true;
                        }
                    }
                    if is_stopped {
                        return Ok(());
                    }
                    let mut either = [
                        PollFd::new(events, PollFlags::IN),
                        PollFd::new(stopped, PollFlags::IN),
                    ];
                    let timeout = Timespec::try_from(BRIEFLY)
                        .ok()
                        .filter(|_| !self.half_written.is_empty());
                    retry_on_intr(|| poll(&mut either, timeout.as_ref()))?;
                    is_stopped = !either[1].revents().is_empty();
                    of_others = self.left_open_by_others();
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn left_open_by_others(&mut self) -> Vec<(PathBuf, Instant)> {
        if self.half_written.values().all(|since| since.elapsed() < BRIEFLY) {
            return Vec::new();
        }
        let open = ProcessTree::of(&self.mark, Some(std::process::id())).open_for_writing();
        let is_own = |path: &PathBuf| {
            self.root
                .join(path)
                .metadata()
                .is_ok_and(|about| open.contains(&about.ino()))
        };
        self.half_written.retain(|path, _| !is_own(path));
        let late = self
            .half_written
            .iter()
            .filter(|(_, since)| since.elapsed() >= BRIEFLY);
        late.map(|(path, since)| (path.clone(), *since)).collect()
    }

    fn note(&mut self, mut path: PathBuf, event: ReadFlags, cookie: u32) {
        let is_folder = event.contains(ReadFlags::ISDIR);
        if is_folder {
            path.push("");
        }
        if let Some((_, old, had_varied)) = self
            .renamed
            .take_if(|(own, ..)| event.contains(ReadFlags::MOVED_TO) && *own == cookie)
        {
            for folder in self.folders.values_mut().filter(|_| is_folder) {
                if let Ok(inner) = folder.strip_prefix(&old) {
                    *folder = path.join(inner);
                }
            }
            let history = self.histories.entry(old.clone()).or_default();
            if history.is_new && !self.root.join(&old).exists() {
                // A draft that is renamed into its place was never meant to be read.
                self.histories.remove(&old);
            } else if !is_folder && is_editors(&path) {
                // An editor moves a file aside to save it, so it counts only if it stays away.
                history.has_varied = had_varied;
                self.half_written.insert(old, Instant::now());
            }
        }
        if event.intersects(
            ReadFlags::CLOSE_WRITE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO,
        ) {
            self.half_written.remove(&path);
        }
        let history = self.histories.entry(path.clone()).or_default();
        if event.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
            let had_varied = std::mem::replace(&mut history.has_varied, true);
            if event.contains(ReadFlags::MOVED_FROM) {
                self.renamed = Some((cookie, path, had_varied));
            }
        } else if event.contains(ReadFlags::CREATE) {
            history.is_new = !self.tree.has(&path);
        } else if event.contains(ReadFlags::MODIFY) {
            if !std::mem::replace(&mut history.is_being_written, true) && self.tree.has(&path) {
                self.half_written.insert(path, Instant::now());
            }
        } else if !is_folder && !history.has_varied {
            history.has_varied = history.look_again(&self.root.join(path), event) != Some(true);
        }
    }
}

impl History {
    /// Whether the file is certainly as it was each time before.
    fn look_again(&mut self, file: &Path, event: ReadFlags) -> Option<bool> {
        let about = file.symlink_metadata().ok()?;
        let is_executable = about.mode() & 0o100 != 0;
        let has_same_mode = self
            .is_executable
            .replace(is_executable)
            .is_none_or(|was| was == is_executable);
        let is_written = event.contains(ReadFlags::CLOSE_WRITE) && std::mem::take(&mut self.is_being_written);
        if !is_written && !event.contains(ReadFlags::MOVED_TO) {
            return Some(has_same_mode);
        }
        let content = match about.is_symlink() {
            true => std::fs::read_link(file)
                .ok()?
                .into_os_string()
                .into_encoded_bytes(),
            false => (about.is_file() && about.len() <= MOST_BYTES).then(|| std::fs::read(file).ok())??,
        };
        // Taken after the reading, in case a write has come in between.
        let about = file.symlink_metadata().ok()?;
        let (hash, time) = (Hash::of(&content), (about.ctime(), about.ctime_nsec()));
        // If the time is the same, the last look came too late for the version that it was meant for.
        let earlier = self.version.replace((hash, time));
        Some(has_same_mode && earlier.is_none_or(|(was, then)| was == hash && then != time))
    }
}
