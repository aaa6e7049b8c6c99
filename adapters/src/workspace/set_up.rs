//! Running `worktree_setup`, in a new worktree and again before a check.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use gatefold_core::Baseline;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::layout::refuse_links;
use crate::trash::remove_all;
use crate::walk::{changed_at, has_packages};

const MOST_OUTPUT_BYTES: u64 = 16 << 10;
const NOW: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: UTIME_NOW,
};

type Prepare = dyn Fn(&Path, Option<&File>) -> std::result::Result<(), String> + Send;

/// It runs for one worktree at a time, since package managers share their caches.
#[derive(Clone)]
pub(super) struct SetUp(Arc<Mutex<Prepare>>);

impl std::fmt::Debug for SetUp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SetUp")
    }
}

impl RunWorkspace {
    /// `set_up` gets a worktree, and the file for its output if that is not for stderr.
    #[must_use]
    pub fn setting_up(
        self,
        set_up: impl Fn(&Path, Option<&File>) -> std::result::Result<(), String> + Send + 'static,
    ) -> Self {
        Self {
            set_up: Some(SetUp(Arc::new(Mutex::new(set_up)))),
            ..self
        }
    }

    pub(super) fn run_set_up(
        &self,
        worktree: &Path,
        output: Option<&File>,
    ) -> std::result::Result<(), String> {
        let Some(SetUp(set_up)) = &self.set_up else {
            return Ok(());
        };
        set_up.lock().unwrap_or_else(PoisonError::into_inner)(worktree, output)
    }

    /// Makes the set-up's files anew from the present ones, as a fresh clone would, if an agent has been at work since they
    /// were made. Returns the set-up's output if it fails.
    pub(crate) fn set_up_again(&self, baseline: &Baseline) -> Result<Option<String>> {
        let (snapshots, root) = (self.snapshots()?, self.checkout.root());
        let set_up_at = snapshots.set_up_at();
        let is_stale = baseline
            .agent_calls
            .iter()
            .any(|call| Some(*call.end()) > set_up_at);
        if self.set_up.is_none() || !is_stale || snapshots.made_by_set_up().is_empty() {
            return Ok(None);
        }
        let (tree, trash) = (
            self.tree()?,
            TrashFolder::new(&self.users_checkout()?, &self.run, "set-up"),
        );
        // An agent may have put a link in a folder's place.
        let is_inside = |path: &Path| refuse_links(root, path.parent().unwrap_or(Path::new(""))).is_ok();
        for path in snapshots
            .replaceable_by_set_up()?
            .iter()
            .filter(|path| is_inside(path))
        {
            let made = root.join(path);
            match made.symlink_metadata() {
                Err(_) => {}
                Ok(about) if about.is_dir() && (has_packages(&made) || path.ends_with(".git")) => {
                    remove_all(&made)?
                }
                // This fails if the run has put files of its own there.
                Ok(about) if about.is_dir() => _ = fs::remove_dir(&made),
                Ok(_) if changed_at(&made) > set_up_at => trash.take(&made, path)?,
                Ok(_) => fs::remove_file(&made).at(&made)?,
            }
        }
        snapshots.note_before_set_up()?;
        let mut output = tempfile::tempfile().at(root)?;
        let ran = self.run_set_up(root, Some(&output));
        snapshots.note_set_up(ran.is_ok())?;
        // Build tools go by these times, and the set-up may have copied what was built from older sources.
        for path in snapshots
            .undo_edits_of_set_up(&tree, &trash)?
            .iter()
            .filter(|path| is_inside(path))
        {
            let times = Timestamps {
                last_access: NOW,
                last_modification: NOW,
            };
            _ = rustix::fs::utimensat(CWD, root.join(path), &times, AtFlags::SYMLINK_NOFOLLOW);
        }
        let Err(why) = ran else { return Ok(None) };
        let (length, mut last_words) = (output.metadata().at(root)?.len(), Vec::new());
        let start = std::io::SeekFrom::Start(length.saturating_sub(MOST_OUTPUT_BYTES));
        output
            .seek(start)
            .and_then(|_| output.read_to_end(&mut last_words))
            .at(root)?;
        Ok(Some(format!(
            "{}gatefold: this command was not run, since a fresh clone of these files could not be set up: {why}\n",
            String::from_utf8_lossy(&last_words)
        )))
    }
}
