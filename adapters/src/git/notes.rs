//! Files beside a run's snapshots with what the run must remember. They are unrelated to `git notes`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use gatefold_core::Hash;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Snapshots;
use crate::error::{At, Result};

const PARTS: &str = "parts";

impl Snapshots {
    /// The same store, with the notes of the whole run instead of a part's.
    pub(super) fn of_run(&self) -> Self {
        Self {
            part: None,
            ..self.clone()
        }
    }

    /// The name of a note that is about `subject`.
    pub(crate) fn note_name(kind: &str, subject: impl std::fmt::Debug) -> String {
        format!("{kind}-{:.24}", Hash::of(format!("{subject:?}").as_bytes()))
    }

    pub(crate) fn notes(&self) -> PathBuf {
        self.part
            .as_ref()
            .map_or_else(|| self.folder.clone(), |name| self.folder.join(PARTS).join(name))
    }

    pub(crate) fn note(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.notes().join(name)).ok()
    }

    pub(crate) fn set_note(&self, name: &str, value: &str) -> Result<()> {
        if self.note(name).as_deref() == Some(value) {
            Ok(())
        } else {
            write_durably(&self.notes().join(name), value)
        }
    }

    /// Returns the note `name`, computing and saving it first if it is missing.
    pub(super) fn remember(&self, name: &str, work_out: impl FnOnce() -> Result<String>) -> Result<String> {
        match self.note(name) {
            Some(value) => Ok(value),
            None => {
                let value = work_out()?;
                self.set_note(name, &value)?;
                Ok(value)
            }
        }
    }

    pub(super) fn json_note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(&self.note(name)?).ok()
    }

    pub(super) fn set_json_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.set_note(name, &serde_json::json!(value).to_string())
    }

    /// Calls that end at once take turns, so `change` must update no note itself.
    pub(super) fn update_note<T: Default + Serialize + DeserializeOwned, R>(
        &self,
        name: &str,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R> {
        let lock = File::open(&self.folder).at(&self.folder)?;
        lock.lock().at(&self.folder)?;
        let mut value = self.json_note(name).unwrap_or_default();
        let (earlier, result) = (serde_json::to_string(&value).ok(), change(&mut value));
        if serde_json::to_string(&value).ok() != earlier {
            self.set_json_note(name, &value)?;
        }
        Ok(result)
    }

    pub(super) fn set_paths(&self, note: &str, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let texts = paths
            .into_iter()
            .map(|path| path.as_ref().to_string_lossy().into_owned());
        self.set_note(note, &Vec::from_iter(texts).join("\0"))
    }

    pub(super) fn paths_in(&self, note: &str) -> BTreeSet<String> {
        self.note(note)
            .unwrap_or_default()
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }
}

/// Writes atomically: after a power cut, the file has either the old content or the new.
pub(super) fn write_durably(path: &Path, text: &str) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name("")).at(path)?;
    draft
        .write_all(text.as_bytes())
        .and_then(|()| draft.as_file().sync_data())
        .at(path)?;
    draft
        .persist(path)
        .map(drop)
        .map_err(|failed| failed.error)
        .at(path)
}
