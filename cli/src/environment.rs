//! Saving a run's environment variables beside its store, and finding them again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gatefold::credentials::is_credential_name;
use gatefold_adapters::Environment;
use gatefold_core::RunId;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::output::{self, gist};
use crate::session::{Session, command};
use crate::setup::Setup;

/// All that the log says of them. It has no value.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedEnvironment {
    /// Names the file. It is random, so that no other run of the same id can find or replace it.
    file: u64,
    /// Those that the run's commands read by name, which it cannot do without.
    needed: BTreeSet<String>,
}

fn folder(session: &Session, run: &RunId) -> PathBuf {
    session.store_path.join("environments").join(run.as_str())
}

pub(crate) fn remove(session: &Session, run: &RunId) -> Result<(), Failure> {
    let folder = folder(session, run);
    Ok(if folder.exists() { std::fs::remove_dir_all(folder) } else { Ok(()) }?)
}

/// The names after `$` or `${`.
fn variables_read(command: &str) -> impl Iterator<Item = &str> {
    let after_dollar = command.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
    after_dollar.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next())
}

impl Setup {
    pub(crate) fn environment_file(&self, session: &Session, run: &RunId) -> Option<PathBuf> {
        self.environment.as_ref().map(|saved| folder(session, run).join(format!("{:016x}", saved.file)))
    }

    /// None if the run began elsewhere, or before variables were saved.
    pub(crate) fn saved_environment(
        &self,
        session: &Session,
        run: &RunId,
    ) -> Result<Option<Environment>, Failure> {
        let Some(file) = self.environment_file(session, run) else { return Ok(None) };
        Environment::load(&file).map_err(|error| Failure::refused(error, take_present(run)))
    }

    pub(crate) fn present_environment(&self) -> Environment {
        Environment::present(&self.secret_set())
    }

    /// Makes the present variables the run's. `commands` is all of the mode's text that a shell may be given.
    pub(crate) fn save_environment<'a>(
        &mut self,
        session: &Session,
        run: &RunId,
        commands: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Failure> {
        let (environment, own) = (self.present_environment(), self.to_json()?);
        let read: BTreeSet<_> = commands.into_iter().flat_map(variables_read).collect();
        let read: BTreeSet<_> = variables_read(&own).chain(read).collect();
        let is_set_credential = |name: &str| is_credential_name(name) && std::env::var_os(name).is_some();
        let needed = read.into_iter().filter(|name| environment.has(name) || is_set_credential(name));
        let needed = needed.map(str::to_owned).collect();
        self.environment = Some(SavedEnvironment { file: fastrand::u64(..), needed });
        self.write_environment(session, run, &environment)
    }

    /// A fork has its parent's variables, and keeps them when the parent is deleted.
    pub(crate) fn copy_environment(
        &mut self,
        session: &Session,
        from: &RunId,
        to: &RunId,
    ) -> Result<(), Failure> {
        let Some(environment) = self.saved_environment(session, from)? else { return Ok(()) };
        self.environment.iter_mut().for_each(|saved| saved.file = fastrand::u64(..));
        self.write_environment(session, to, &environment)
    }

    fn write_environment(
        &self,
        session: &Session,
        run: &RunId,
        environment: &Environment,
    ) -> Result<(), Failure> {
        Ok(self.environment_file(session, run).map_or(Ok(()), |file| environment.save(&file))?)
    }

    /// Refuses if a variable that the run reads was set at its start, and is now neither saved nor set.
    pub(crate) fn check_environment(&self, session: &Session, run: &RunId) -> Result<(), Failure> {
        let mut needed = self.environment.iter().flat_map(|saved| &saved.needed);
        let saved = self.saved_environment(session, run)?;
        let is_saved = |name: &str| saved.as_ref().is_some_and(|saved| saved.has(name));
        let Some(name) = needed.find(|name| std::env::var_os(name).is_none() && !is_saved(name)) else {
            return Ok(());
        };
        let why =
            if saved.is_some() { "a credential is never saved" } else { "its value is not on this machine" };
        Err(Failure::refused(
            format!("run {run} began with the variable {} set, and {why}", gist(name, 60)),
            format!("export it, or {}", take_present(run)),
        ))
    }

    /// Somebody who has just mended a variable would otherwise wonder why nothing changes.
    pub(crate) fn remark_on_differences(&self, run: &RunId, saved: &Environment) {
        let present = self.present_environment();
        let names = Vec::from_iter(saved.differences(&present)).join(", ");
        if !names.is_empty() {
            output::remark(&format!(
                "The run keeps the variables that it began with. These differ here: {}. To change that, {}.",
                gist(&names, 200),
                take_present(run)
            ));
        }
    }
}

fn take_present(run: &RunId) -> String {
    format!("take the present variables with `{}`", command(&format!("resume {run} --current-env")))
}
