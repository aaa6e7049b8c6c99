//! Running `worktree_setup`: in a new worktree, and again so that a command sees what a fresh clone would have.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use gatefold_core::Baseline;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::layout::refuse_links;
use crate::process::MARK;

const MOST_OUTPUT_BYTES: u64 = 16 << 10;
const NOW: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: UTIME_NOW,
};

type Prepare = dyn Fn(&Path, Option<&ForCall>) -> std::result::Result<(), String> + Send;

/// It runs for one worktree at a time, since package managers share their caches.
#[derive(Clone)]
pub(super) struct SetUp(Arc<Mutex<Prepare>>);

impl std::fmt::Debug for SetUp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SetUp")
    }
}

/// A set-up that runs as part of a call.
pub struct ForCall<'a> {
    output: File,
    spool: &'a Path,
}

impl ForCall<'_> {
    /// Marks the shell as one of the call's processes, so that it can be stopped. Returns the file for its output.
    pub fn adopt(&self, shell: &mut Command) -> std::io::Result<File> {
        shell.env(MARK, self.spool);
        self.output.try_clone()
    }
}

/// What has been done to a worktree for a command.
#[derive(Default)]
pub(crate) struct Freshened {
    /// What the command's output is to begin with.
    pub(crate) notice: String,
    pub(crate) has_failed: bool,
    /// Why the command cannot be made until a person acts.
    pub(crate) obstacle: Option<String>,
}

impl RunWorkspace {
    #[must_use]
    pub fn setting_up(
        self,
        set_up: impl Fn(&Path, Option<&ForCall>) -> std::result::Result<(), String> + Send + 'static,
    ) -> Self {
        Self {
            set_up: Some(SetUp(Arc::new(Mutex::new(set_up)))),
            ..self
        }
    }

    /// Call before a worktree is driven. `command` is empty if there is no set-up.
    pub fn note_set_up_command(&self, command: &str) -> Result<()> {
        self.snapshots()?.note_set_up_command(command)
    }

    pub(super) fn run_set_up(
        &self,
        worktree: &Path,
        call: Option<&ForCall>,
    ) -> std::result::Result<(), String> {
        let Some(SetUp(set_up)) = &self.set_up else {
            return Ok(());
        };
        set_up.lock().unwrap_or_else(PoisonError::into_inner)(worktree, call)
    }

    /// Makes the files what they would be in a clone of their commit on `parent`, once that is set up.
    /// [`swap_back`](Self::swap_back) must follow.
    pub(crate) fn freshen(
        &self,
        baseline: &Baseline,
        parent: &str,
        tree: &str,
        (call, spool): (&str, &Path),
    ) -> Result<Freshened> {
        let (snapshots, root, trash) = (self.snapshots()?, self.checkout.root(), self.swap_trash()?);
        // Git may have pruned what was staged.
        if snapshots.is_fresh(tree) && snapshots.stage_again().is_ok() {
            return snapshots.swap_again(call, &trash).map(|()| Freshened::default());
        }
        snapshots.unstage()?;
        let own = snapshots.begin_swap(call)?;
        // If this is refused, the commit will be too, and says why.
        let (committable, left_out) = self
            .with_committer(|committer| {
                committer.stage_commit(
                    &snapshots.baseline_of_commit(self.baseline(baseline)),
                    parent,
                    &own,
                )
            })
            .unwrap_or_else(|_| (own.clone(), Vec::new()));
        let mut of_agents = self.remove_ignored(baseline, &own, left_out)?;
        if committable != own {
            snapshots.replace_files(&committable, &trash)?;
        }
        of_agents.splice(..0, self.remove_leftover_folders(baseline, &committable)?);
        let mut notice = super::uncommittable::notice(&of_agents);
        if self
            .paths_of(&committable)?
            .files()
            .any(|file| file.ends_with(".gitattributes"))
        {
            snapshots.check_out_again(&committable, &snapshots.changed_since_start(&committable)?)?;
        }
        if self.set_up.is_none() {
            snapshots.note_fresh(call, [&own, &committable], true)?;
            return Ok(Freshened {
                notice,
                ..Freshened::default()
            });
        }
        snapshots.note_before_set_up()?;
        let mut for_call = ForCall {
            output: tempfile::tempfile().at(root)?,
            spool,
        };
        let ran = self.run_set_up(root, Some(&for_call));
        snapshots.note_set_up()?;
        // Build tools go by these times, and the set-up may have copied what was built from older sources.
        if !snapshots.made_by_set_up().is_empty() {
            let mut changed = snapshots.changed_since_start(&committable)?;
            changed.retain(|path| refuse_links(root, &path.with_file_name("")).is_ok());
            let times = Timestamps {
                last_access: NOW,
                last_modification: NOW,
            };
            for path in changed {
                _ = rustix::fs::utimensat(CWD, root.join(path), &times, AtFlags::SYMLINK_NOFOLLOW);
            }
        }
        snapshots.note_fresh(call, [&own, &snapshots.take_unnoted()?], ran.is_ok())?;
        if let Err(why) = &ran {
            notice += &last_words(&mut for_call.output).at(root)?;
            notice += &format!(
                "gatefold: this command was not run, since a fresh clone of these files could not be set up: {why}\n"
            );
        }
        Ok(Freshened {
            notice,
            has_failed: ran.is_err(),
            obstacle: None,
        })
    }

    /// Returns the run's own tree, if the command has run on another.
    pub(crate) fn swap_back(&self, call: &str) -> Result<Option<String>> {
        self.snapshots()?.swap_back(call, &self.swap_trash()?)
    }

    fn swap_trash(&self) -> Result<TrashFolder> {
        Ok(TrashFolder::new(&self.users_checkout()?, &self.run, "set-up"))
    }
}

fn last_words(output: &mut File) -> std::io::Result<String> {
    let (length, mut bytes) = (output.metadata()?.len(), Vec::new());
    output.seek(SeekFrom::Start(length.saturating_sub(MOST_OUTPUT_BYTES)))?;
    output.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
