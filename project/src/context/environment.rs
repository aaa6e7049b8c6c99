//! Saving a run's environment variables beside its store, and finding them again.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use gatefold::internal::is_credential_name;
use gatefold_adapters::Environment;
use gatefold_core::{Hash, RunId};

use crate::config::{RunConfig, SavedEnvironment};
use crate::context::Project;
use crate::text::truncate;
use crate::{Error, Result};

fn folder(project: &Project, run: &RunId) -> PathBuf {
    project.store.path.join("environments").join(run.as_str())
}

pub(crate) fn remove(project: &Project, run: &RunId) -> Result<()> {
    let folder = folder(project, run);
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    Ok(())
}

/// The names after `$` or `${`.
fn variables_read(command: &str) -> impl Iterator<Item = &str> {
    let after_dollar = command
        .split('$')
        .skip(1)
        .map(|rest| rest.trim_start_matches('{'));
    after_dollar.filter_map(|rest| {
        rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()
    })
}

impl RunConfig {
    pub(crate) fn environment_file(&self, project: &Project, run: &RunId) -> Option<PathBuf> {
        self.environment
            .as_ref()
            .map(|saved| folder(project, run).join(format!("{:016x}", saved.file)))
    }

    /// `None` if the run started on another machine, or under a version that did not save variables.
    pub(crate) fn saved_environment(&self, project: &Project, run: &RunId) -> Result<Option<Environment>> {
        let Some(file) = self.environment_file(project, run) else {
            return Ok(None);
        };
        Environment::load(&file).map_err(|error| Error::refused(error, take_present(project, run)))
    }

    pub(crate) fn present_environment(&self) -> Environment {
        Environment::present(&self.secret_set())
    }

    /// Saves this process's variables as the run's. `commands` is all the text that may reach a shell.
    pub(crate) fn save_environment<'a>(
        &mut self,
        project: &Project,
        run: &RunId,
        commands: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let environment = self.present_environment();
        let own = self.to_json()?;
        let read: BTreeSet<_> = commands.into_iter().flat_map(variables_read).collect();
        let read: BTreeSet<_> = variables_read(&own).chain(read).collect();
        let is_set_credential = |name: &str| is_credential_name(name) && std::env::var_os(name).is_some();
        let needed = read
            .into_iter()
            .filter(|name| environment.has(name) || is_set_credential(name));
        let needed = needed.map(str::to_owned).collect();
        self.environment = Some(SavedEnvironment {
            file: fastrand::u64(..),
            needed,
        });
        self.write_environment(project, run, &environment)
    }

    /// Copies the parent's variables to a fork, so that they survive the parent's deletion.
    pub(crate) fn copy_environment(&mut self, project: &Project, from: &RunId, to: &RunId) -> Result<()> {
        let Some(environment) = self.saved_environment(project, from)? else {
            return Ok(());
        };
        if let Some(saved) = &mut self.environment {
            saved.file = fastrand::u64(..);
        }
        self.write_environment(project, to, &environment)
    }

    fn write_environment(&self, project: &Project, run: &RunId, environment: &Environment) -> Result<()> {
        if let Some(file) = self.environment_file(project, run) {
            environment.save(&file)?;
        }
        Ok(())
    }

    /// Refuses if a variable that the run reads was set at its start, and is now neither saved nor set.
    pub(crate) fn check_environment(&self, project: &Project, run: &RunId) -> Result<()> {
        let mut needed = self.environment.iter().flat_map(|saved| &saved.needed);
        let saved = self.saved_environment(project, run)?;
        let is_saved = |name: &str| saved.as_ref().is_some_and(|saved| saved.has(name));
        let Some(name) = needed.find(|name| std::env::var_os(name).is_none() && !is_saved(name)) else {
            return Ok(());
        };
        let why = if saved.is_some() {
            "a credential is never saved"
        } else {
            "its value is not on this machine"
        };
        Err(Error::refused(
            format!(
                "run {run} began with the variable {} set, and {why}",
                truncate(name, 60)
            ),
            format!("export it, or {}", take_present(project, run)),
        ))
    }

    /// Lists the variables that differ from the saved ones, so that a user who just fixed one sees why it has
    /// no effect.
    pub(crate) fn remark_on_differences(&self, project: &Project, run: &RunId, saved: &Environment) {
        let present = self.present_environment();
        let names = Vec::from_iter(saved.differences(&present)).join(", ");
        if !names.is_empty() {
            project.remark(&format!(
                "The run keeps the variables that it began with. These differ here: {}. To change that, {}.",
                truncate(&names, 200),
                take_present(project, run)
            ));
        }
    }
}

fn take_present(project: &Project, run: &RunId) -> String {
    format!(
        "take the present variables with `{}`",
        project.command(&format!("resume {run} --current-env"))
    )
}

impl RunConfig {
    /// For each secret that the run needs, the name of a file that stands for its present value. The hash is too short
    /// to find the value from.
    fn secret_marks(&self) -> impl Iterator<Item = (&String, String)> {
        self.secret_names
            .iter()
            .filter(|(_, needed)| **needed)
            .map(|(name, _)| {
                let value = std::env::var_os(name).unwrap_or_default();
                (
                    name,
                    format!(
                        "secret-{:.16}-{:.5}",
                        Hash::of(name.as_bytes()),
                        Hash::of(value.as_encoded_bytes())
                    ),
                )
            })
    }

    /// Notes which values the run's calls are about to get.
    pub(crate) fn mark_secrets(&self, project: &Project, run: &RunId) -> Result<()> {
        for (_, mark) in self
            .secret_marks()
            .filter(|(name, _)| std::env::var_os(name).is_some())
        {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder(project, run))?;
            File::create(folder(project, run).join(mark))?.sync_all()?;
        }
        Ok(())
    }

    /// Refuses unless this process knows every value that the run's files may hold. Unlike the log, those are not masked.
    pub(crate) fn check_can_mask_files(&self, project: &Project, run: &RunId) -> Result<()> {
        self.check_secrets(&project.store, [])?;
        let files = std::fs::read_dir(folder(project, run))
            .into_iter()
            .flatten()
            .flatten();
        let marks = Vec::from_iter(files.filter_map(|file| file.file_name().into_string().ok()));
        let name_of = |mark: &str| mark.rsplit_once('-').map(|(name, _)| name.to_owned());
        for (name, present) in self.secret_marks() {
            if marks
                .iter()
                .any(|mark| name_of(mark) == name_of(&present) && *mark != present)
            {
                return Err(Error::refused(
                    format!(
                        "the secret {name} had another value in run {run}, which cannot be masked in its files"
                    ),
                    "set it to that value, or go without the files",
                ));
            }
        }
        Ok(())
    }
}
