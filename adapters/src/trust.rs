//! Settings that appear while a call is at work.
//!
//! A sandbox can keep a file read-only, but cannot keep one from being created. So a call leaves a mark for each settings
//! file that is missing when it starts. The mark stays if the file is there afterwards.

use std::fs;
use std::path::PathBuf;

use gatefold_core::RunId;

use crate::Checkout;
use crate::error::{At, Result};
use crate::layout::{RUNS, SETTINGS_FILE};

const MARKS: &str = "untrusted-settings";
/// In a plain folder, a call can run `git init` and name a filter, which later runs would start.
const GIT_SETTINGS: &str = ".git/config";
/// Each file, and how the names of its marks begin.
const WATCHED: [(&str, &str); 2] = [(SETTINGS_FILE, "gatefold"), (GIT_SETTINGS, "git")];

impl Checkout {
    /// The marks of a plain folder stay where they are when it becomes a repository.
    fn mark_folders(&self) -> [PathBuf; 2] {
        [
            self.own_path(MARKS),
            self.root().join(RUNS).join(format!(".{MARKS}")),
        ]
    }

    fn missing_settings(&self) -> impl Iterator<Item = &'static str> {
        let missing = WATCHED.into_iter().filter(|(file, _)| {
            self.root().join(file).symlink_metadata().is_err()
                && (*file != GIT_SETTINGS || !self.is_under_git())
        });
        missing.map(|(_, prefix)| prefix)
    }

    pub(crate) fn watch_for_new_settings(&self, run: &RunId, call: &str) -> Result<()> {
        let marks = self.own_path(MARKS);
        for prefix in self.missing_settings().filter(|_| !self.is_runs_worktree()) {
            let mark = marks.join(format!("{prefix}.{call}-{run}"));
            fs::create_dir_all(&marks)
                .and_then(|()| fs::write(mark, ""))
                .at(&marks)?;
        }
        Ok(())
    }

    pub(crate) fn stop_watching_settings(&self, run: &RunId, call: &str) {
        for prefix in self.missing_settings() {
            let _ = fs::remove_file(self.own_path(MARKS).join(format!("{prefix}.{call}-{run}")));
        }
    }

    /// A settings file that a call may have created and that no person has trusted since, and that call's run.
    pub fn untrusted_settings(&self) -> Result<Option<(&'static str, String)>> {
        let marks = self
            .mark_folders()
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let marks = Vec::from_iter(marks.map(|mark| mark.file_name().to_string_lossy().into_owned()));
        for (file, prefix) in WATCHED {
            let run = marks
                .iter()
                .find_map(|mark| Some(mark.strip_prefix(prefix)?.strip_prefix('.')?.split_once('-')?.1));
            let Some(run) = run else { continue };
            let can_run_commands = match self.repository() {
                Some(repository) if file == GIT_SETTINGS => repository.has_own_filters()?,
                _ => self.root().join(file).exists(),
            };
            if can_run_commands {
                return Ok(Some((file, run.to_owned())));
            }
        }
        Ok(None)
    }

    pub fn trust_settings(&self) -> Result<()> {
        for marks in self.mark_folders().iter().filter(|marks| marks.exists()) {
            fs::remove_dir_all(marks).at(marks)?;
        }
        Ok(())
    }
}
