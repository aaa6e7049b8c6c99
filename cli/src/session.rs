//! What every command starts from: the project, its store, and finding a run in it.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use gatefold::Engine;
use gatefold_adapters::hosts::Bindings;
use gatefold_adapters::{CALL_VARIABLE, Project, RunWorkspace, tools};
use gatefold_core::{Hash, RunId, Stage, State};
use gatefold_store::{LocalStore, MemoryStore};

use crate::config::Config;
use crate::failure::Failure;
pub(crate) use crate::location::command;
use crate::location::{self, Database};
use crate::setup::Setup;
use crate::{Options, output};

pub(crate) fn see_status(run: &RunId) -> String {
    format!("see where the run stands with `{}`", command(&format!("status {run}")))
}

pub(crate) fn shell_word(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}

/// A guard rail, not a boundary: a program that runs as the same user can unset the variable.
pub(crate) fn refuse_inside_call() -> Result<(), Failure> {
    match std::env::var_os(CALL_VARIABLE) {
        None => Ok(()),
        Some(_) => Err(Failure::refused(
            "only a person may do this, and this command was started by an agent or a command of a run",
            "finish the call; the run will ask a person when it needs one",
        )),
    }
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) project: Project,
    /// The store's folder, or the one that this machine keeps for a database.
    pub(crate) store_path: PathBuf,
    pub(crate) database: Option<Database>,
    pub(crate) engine: Engine,
    pub(crate) has_store: bool,
    /// The exported file that stands in for the store, if one does.
    pub(crate) file: Option<String>,
}

impl Session {
    /// Where there is no store yet it finds no runs, and creates nothing.
    pub(crate) async fn open(options: &Options) -> Result<Self, Failure> {
        Self::locate(options)?.with_store_if_any().await
    }

    pub(crate) async fn with_store_if_any(self) -> Result<Self, Failure> {
        if self.file.is_none() && (self.database.is_some() || LocalStore::exists(&self.store_path)) {
            self.with_store().await
        } else {
            Ok(self)
        }
    }

    /// A session whose store is not open yet.
    pub(crate) fn locate(options: &Options) -> Result<Self, Failure> {
        Self::at(Project::discover(Path::new("."))?, options)
    }

    pub(crate) fn at(project: Project, options: &Options) -> Result<Self, Failure> {
        let (store_path, database) =
            match options.store.as_ref().filter(|path| **path != project.default_store()) {
                Some(given) => location::named(given)?,
                None => (project.default_store(), None),
            };
        let engine = Engine::new(Arc::new(MemoryStore::new())).with_limits(options.limits());
        Ok(Self { project, store_path, database, engine, has_store: false, file: None })
    }

    /// Opens the store, and creates it if need be.
    pub(crate) async fn with_store(self) -> Result<Self, Failure> {
        if self.has_store {
            return Ok(self);
        }
        let engine = Engine::open(self.store_location()).await?.with_limits(*self.engine.limits());
        if self.database.is_some() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.store_path)?;
        }
        for damage in engine.store().damage().await? {
            output::remark(&format!(
                "warning: {damage}; `{}` shows the runs that it is known to touch",
                command("runs")
            ));
        }
        Ok(Self { store_path: self.store_path.canonicalize()?, engine, has_store: true, ..self })
    }

    /// The run with this id, or else the only one whose id begins with it.
    pub(crate) async fn find(&self, given: &str) -> Result<RunId, Failure> {
        if let Ok(id) = given.parse::<RunId>()
            && self.engine.store().head(&id).await.map_or(true, |head| head.seq > 0)
        {
            return Ok(id);
        }
        let mut runs = self.engine.store().list().await?;
        runs.retain(|run| !given.is_empty() && run.as_str().starts_with(given));
        let list = format!("list the runs with `{}`", command("runs"));
        match &runs[..] {
            [only] => Ok(only.clone()),
            [] => Err(Failure::refused(format!("there is no run {given:?} in {}", self.store_name()), list)),
            [first, second, ..] => {
                let cause = format!("{} runs begin with {given:?}, such as {first} and {second}", runs.len());
                Err(Failure::usage(cause, format!("type more of the id, or {list}")))
            }
        }
    }

    fn store_name(&self) -> String {
        self.database
            .as_ref()
            .map_or(self.store_path.display().to_string(), |database| database.address.clone())
    }

    /// What to type for the run.
    pub(crate) fn name_of(&self, run: &RunId) -> String {
        self.file.as_ref().map_or_else(|| run.to_string(), |file| shell_word(Path::new(file)))
    }

    pub(crate) fn config(&self) -> Result<Config, Failure> {
        Ok(Config::load(self.project.root(), self.engine.limits())?)
    }

    pub(crate) fn workspace(&self, project: Project, run: &RunId) -> RunWorkspace {
        RunWorkspace::new(project, run, &self.store_path)
    }

    /// The run that was added to last.
    pub(crate) async fn latest(&self) -> Result<RunId, Failure> {
        let none = || {
            Failure::refused(
                format!("there are no runs in {} yet", self.store_name()),
                "start one with `gatefold run MODE GOAL`",
            )
        };
        self.engine.store().latest().await?.ok_or_else(none)
    }

    /// One that is preferred, if there is one, and never one that is still as it was imported.
    /// If all have ended, the latest: a crash may have come just after its last commit.
    pub(crate) async fn latest_unfinished(
        &self,
        is_preferred: impl Fn(&State) -> bool,
    ) -> Result<RunId, Failure> {
        let (mut another, mut imported) = (None, None);
        for id in self.engine.store().list().await?.into_iter().rev() {
            match self.engine.load(&id).await {
                Ok(run) if matches!(run.state.stage, Stage::Ended(_)) => {}
                Ok(_) if self.engine.is_inert(&id).await? => imported = imported.or(Some(id)),
                Ok(run) if is_preferred(&run.state) => return Ok(id),
                Ok(_) => another = another.or(Some(id)),
                Err(error) => output::remark(&format!("warning: {error}")),
            }
        }
        match (another, imported) {
            (Some(id), _) => Ok(id),
            (None, Some(id)) => Err(Failure::refused(
                format!("run {id} was imported, so it goes on only if you name it"),
                format!("if you trust its commands, type `{}`", command(&format!("resume {id}"))),
            )),
            (None, None) => self.latest().await,
        }
    }

    /// Whether the store is where some project keeps its own, and so moves with that project.
    pub(crate) fn is_projects_store(&self) -> bool {
        [".git/gatefold", ".gatefold/store"].iter().any(|place| self.store_path.ends_with(place))
    }

    /// The store's path, unless it is the project's usual one.
    pub(crate) fn named_store(&self) -> Option<PathBuf> {
        let usual = self.project.default_store().canonicalize();
        Some(self.store_path.clone()).filter(|path| usual.ok().as_ref() != Some(path))
    }

    /// The store's path or URL.
    pub(crate) fn store_location(&self) -> &OsStr {
        self.database.as_ref().map_or(self.store_path.as_os_str(), |database| database.url.as_ref())
    }

    /// Another `gatefold` that uses this store.
    pub(crate) fn another_process(&self) -> std::io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--store", location::HANDED_ON]).env(tools::STORE_VARIABLE, self.store_location());
        Ok(command)
    }

    /// For a run that no conversation has any more.
    pub(crate) fn release_conversations(&self, setup: &Setup, run: &RunId) -> Result<(), Failure> {
        let Ok(project) = setup.project(self, run) else { return Ok(()) };
        let there = Self { project, ..self.clone() };
        Ok(Bindings::of(&there.project).release_run(run, there.named_store().as_ref())?)
    }

    pub(crate) async fn text(&self, run: &RunId, hash: Hash) -> Result<String, Failure> {
        Ok(self.engine.text(run, hash).await?.as_str().to_owned())
    }

    /// The name under which a person's decisions are recorded.
    pub(crate) fn person(&self, named: Option<&str>) -> String {
        let login = || std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).ok();
        let name = named.map(str::to_owned).or_else(|| self.project.user_name()).or_else(login);
        name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}
