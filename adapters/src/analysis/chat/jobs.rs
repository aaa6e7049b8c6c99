//! Following a chat's `job=` references to the chats behind them: a job's result, its logs and its dependencies.

use std::fs::File;
use std::path::{Path, PathBuf};

use gatefold_core::{Limit, Limits};
use gatefold_modes::read_text;
use serde_json::Value;

use crate::analysis::Analyzer;
use crate::json::items;

/// A job is named `WORKFLOW/TASK/NAME`, wherever it was kept when it was recorded.
const NAME_PARTS: usize = 3;

fn with_suffix(job: &Path, suffix: &str) -> PathBuf {
    let mut path = job.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Analyzer {
    /// Lets references be followed to the jobs in this folder.
    pub fn allow_jobs_in(&mut self, folder: &Path) -> std::io::Result<()> {
        self.job_folders.push(folder.canonicalize()?);
        Ok(())
    }

    /// Links are followed first, so that nothing outside the given folders is read.
    fn is_given(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|real| self.job_folders.iter().any(|folder| real.starts_with(folder)))
    }

    fn find_job(&self, reference: &str, chat: &Path) -> Option<PathBuf> {
        let parts = Vec::from_iter(reference.split('/'));
        let name = parts[parts.len().saturating_sub(NAME_PARTS)..].join("/");
        let chat = chat.canonicalize().unwrap_or_default();
        let folders = chat
            .ancestors()
            .chain(self.job_folders.iter().map(PathBuf::as_path));
        let mut places = [PathBuf::from(reference)]
            .into_iter()
            .filter(|path| path.is_absolute())
            .chain(folders.map(|folder| folder.join(&name)));
        places.find(|job| {
            ["", ".chat", ".info", ".files"]
                .iter()
                .any(|suffix| self.is_given(&with_suffix(job, suffix)))
        })
    }

    pub(in crate::analysis) fn follow_jobs(&mut self, limits: &Limits) {
        while let Some((reference, chat)) = self.jobs.pop_front() {
            let Some(job) = self.find_job(&reference, &chat) else {
                let missing = format!(
                    "{}: the job {reference:.200} is in no folder that was given, so its inferences are left out",
                    chat.display()
                );
                self.missing_jobs.insert(missing);
                continue;
            };
            if !self.read.insert(with_suffix(&job, ".info")) {
                continue;
            }
            let info = self.read_given(&with_suffix(&job, ".info"), limits);
            let info: Value = info
                .and_then(|text| serde_json::from_str(&text).ok())
                .unwrap_or_default();
            for dependency in items(&info["dependencies"]).filter_map(Value::as_str) {
                self.origin(format!("job {reference}"), format!("job {dependency}"));
                self.jobs.push_back((dependency.to_owned(), job.clone()));
            }
            let is_chat = |path: &PathBuf| {
                path.extension().is_some_and(|kind| kind == "chat")
                    || (*path == job && info["type"] == "chat")
            };
            let logs = Self::files_in(&with_suffix(&job, ".files/log"));
            for path in logs
                .into_iter()
                .chain([with_suffix(&job, ".chat"), job.clone()])
                .filter(is_chat)
            {
                if let Some(text) = self.read_given(&path, limits)
                    && self.read.insert(path.canonicalize().unwrap_or_default())
                {
                    super::read(self.begin(path.display(), "chat"), &path, &text);
                }
            }
        }
    }

    fn read_given(&mut self, path: &Path, limits: &Limits) -> Option<String> {
        if !path.is_file() || !self.is_given(path) {
            return None;
        }
        let text = File::open(path).and_then(|file| read_text(file, limits, Limit::Text));
        text.map_err(|error| self.warn(format!("{} is left out: {error}", path.display())))
            .ok()
    }
}
