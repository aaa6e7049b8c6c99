//! Watches the files during a call, to find those that are different for a while.
//!
//! A file's times also change when a tool writes it again with the same content, as many do. They say nothing of a file
//! that is gone again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use gatefold_core::Hash;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::{Errno, retry_on_intr};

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
    thread: JoinHandle<io::Result<Histories>>,
}

/// By path. That of a folder ends in `/`.
#[derive(Default)]
struct Histories {
    of_paths: BTreeMap<PathBuf, History>,
    /// A new file that has just been renamed, and the cookie of that event.
    renamed: Option<(u32, PathBuf)>,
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
    pub(super) fn start(root: &Path, folders: &[OsString]) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watches = HashMap::new();
        for folder in folders {
            match inotify::add_watch(&events, root.join(folder), WATCHED) {
                Ok(watch) => _ = watches.insert(watch, PathBuf::from(folder)),
                // A sparse checkout lacks some.
                Err(Errno::NOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let (stopped, stop) = io::pipe()?;
        let root = root.to_owned();
        let thread = thread::spawn(move || watch(&events, &stopped, &root, &watches));
        Ok(Self { stop, thread })
    }

    /// The paths that have had more than one state. None if events were lost.
    pub(super) fn finish(self) -> Option<BTreeSet<PathBuf>> {
        drop(self.stop);
        let histories = self.thread.join().ok()?.ok()?.of_paths.into_iter();
        Some(
            histories
                .filter_map(|(path, history)| history.has_varied.then_some(path))
                .collect(),
        )
    }
}

fn watch(
    events: &OwnedFd,
    stopped: &PipeReader,
    root: &Path,
    watches: &HashMap<i32, PathBuf>,
) -> io::Result<Histories> {
    let mut histories = Histories::default();
    let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
    let mut reader = inotify::Reader::new(events, &mut buffer);
    let mut is_stopped = false;
    loop {
        match reader.next() {
            Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                return Err(io::Error::other("too many events"));
            }
            Ok(event) => {
                if let Some((folder, name)) = watches.get(&event.wd()).zip(event.file_name()) {
                    let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                    histories.note(root, path, event.events(), event.cookie());
                }
            }
            Err(Errno::AGAIN) if is_stopped => return Ok(histories),
            Err(Errno::AGAIN | Errno::INTR) => {
                let mut either = [
                    PollFd::new(events, PollFlags::IN),
                    PollFd::new(stopped, PollFlags::IN),
                ];
                retry_on_intr(|| poll(&mut either, None))?;
                is_stopped = !either[1].revents().is_empty();
            }
            Err(error) => return Err(error.into()),
        }
    }
}

impl Histories {
    fn note(&mut self, root: &Path, mut path: PathBuf, event: ReadFlags, cookie: u32) {
        let is_folder = event.contains(ReadFlags::ISDIR);
        if is_folder {
            path.push("");
        }
        // A draft that is renamed into its place was never meant to be read.
        if let Some((_, draft)) = self
            .renamed
            .take_if(|(own, _)| event.contains(ReadFlags::MOVED_TO) && *own == cookie)
            && !root.join(&draft).exists()
        {
            self.of_paths.remove(&draft);
        }
        let history = self.of_paths.entry(path.clone()).or_default();
        if event.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
            history.has_varied = true;
            if history.is_new && event.contains(ReadFlags::MOVED_FROM) {
                self.renamed = Some((cookie, path));
            }
        } else if event.contains(ReadFlags::CREATE) {
            history.is_new = !history.has_varied;
        } else if event.contains(ReadFlags::MODIFY) {
            history.is_being_written = true;
        } else if !is_folder && !history.has_varied {
            history.has_varied = history.look_again(&root.join(path), event) != Some(true);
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
