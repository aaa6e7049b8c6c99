//! What every operation starts from: a checkout, its store, and finding a run in it.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use gatefold::Engine;
use gatefold::internal::Run;
use gatefold_adapters::hosts::Bindings;
use gatefold_adapters::{Checkout, Repository, RunWorkspace};
use gatefold_core::{Hash, Limits, RunId, Stage, State, Workflow};
use gatefold_store::{LocalStore, MemoryStore};

use super::keeper::WhenSuspended;
use crate::config::{RunConfig, STORE_FROM_PARENT, Settings, StoreLocation};
use crate::text::shell_word;
use crate::{Error, Result};

/// Receives the warnings and remarks that an operation has for the user while it works.
pub type Remarks = Arc<dyn Fn(&str) + Send + Sync>;

/// The caller's options for opening a project.
#[derive(Clone)]
pub struct ProjectOptions {
    /// A folder or a URL, in place of the checkout's own store.
    pub store: Option<PathBuf>,
    pub limits: Limits,
    pub remarks: Remarks,
}

/// A project whose store has not been opened or created, which is enough to validate a request.
#[derive(Clone)]
pub struct UnopenedProject {
    pub checkout: Checkout,
    pub store: StoreLocation,
    pub limits: Limits,
    pub remarks: Remarks,
    pub(crate) keeper: Option<WhenSuspended>,
}

/// A checkout with its store open.
#[derive(Clone)]
pub struct Project {
    pub checkout: Checkout,
    pub store: StoreLocation,
    pub engine: Engine,
    /// The exported file that is read in place of the store, if any.
    pub file: Option<String>,
    pub(crate) export: Option<Arc<gatefold::internal::ExportFile>>,
    /// False if the store does not exist yet. The engine then uses an empty in-memory store.
    pub(super) has_store: bool,
    pub(crate) keeper: Option<WhenSuspended>,
    pub(super) remarks: Remarks,
}

impl ProjectOptions {
    /// The project that the working folder is in.
    pub fn locate(&self) -> Result<UnopenedProject> {
        self.locate_at(Checkout::discover(Path::new("."))?)
    }

    pub fn locate_at(&self, checkout: Checkout) -> Result<UnopenedProject> {
        let store = StoreLocation::of(&checkout, self.store.as_deref())?;
        Ok(UnopenedProject {
            checkout,
            store,
            limits: self.limits,
            keeper: None,
            remarks: self.remarks.clone(),
        })
    }
}

impl UnopenedProject {
    /// For a command that runs for long, and may be suspended meanwhile. See [`keeper`](super::keeper).
    #[must_use]
    pub fn with_keeper(self, when_suspended: WhenSuspended) -> Self {
        Self {
            keeper: Some(when_suspended),
            ..self
        }
    }

    /// Accepts a settings file that appeared while an agent was at work.
    pub fn trust_settings(&self, _: &super::Person) -> Result<()> {
        Ok(self.checkout.trust_settings()?)
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::load(&self.checkout, &self.limits)
    }

    /// `reference` is a mode's name, or a mode file.
    pub fn load_mode(&self, reference: &str) -> Result<Workflow> {
        Ok(gatefold_modes::load_from(
            &self.settings()?.mode_folders,
            reference,
            &self.limits,
        )?)
    }

    /// Opens the store. If there is none, creates nothing and returns a project with no runs.
    pub async fn open(self) -> Result<Project> {
        if self.store.database.is_some() || LocalStore::exists(&self.store.path) {
            return self.open_or_create().await;
        }
        Ok(self.with_engine(Engine::new(Arc::new(MemoryStore::new()))))
    }

    pub async fn open_or_create(self) -> Result<Project> {
        let engine = if let Some(when_suspended) = self.keeper
            && self.store.database.is_none()
        {
            super::keeper::open_with_keeper(&self.store.path, when_suspended).await?
        } else {
            Engine::open(self.store.as_os_str()).await?
        };
        let project = self.with_open_store(engine)?;
        for damage in project.engine.store().damage().await? {
            let runs = project.command("runs");
            project.remark(&format!(
                "warning: {damage}; `{runs}` shows the runs that it is known to touch"
            ));
        }
        Ok(project)
    }

    /// `engine` must have this project's store open.
    pub fn with_open_store(mut self, engine: Engine) -> Result<Project> {
        if self.store.database.is_some() {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.store.path)?;
        }
        self.store.path = self.store.path.canonicalize()?;
        Ok(Project {
            has_store: true,
            ..self.with_engine(engine)
        })
    }

    pub(super) fn with_engine(self, engine: Engine) -> Project {
        let Self {
            checkout,
            store,
            limits,
            remarks,
            keeper,
        } = self;
        Project {
            checkout,
            store,
            engine: engine.with_limits(limits),
            file: None,
            export: None,
            has_store: false,
            keeper,
            remarks,
        }
    }
}

impl Project {
    pub fn unopened(&self) -> UnopenedProject {
        UnopenedProject {
            checkout: self.checkout.clone(),
            store: self.store.clone(),
            limits: *self.engine.limits(),
            keeper: self.keeper,
            remarks: self.remarks.clone(),
        }
    }

    /// Opens the store if it has been created since.
    pub async fn refreshed(self) -> Result<Self> {
        if self.has_store || self.file.is_some() {
            Ok(self)
        } else {
            self.unopened().open().await
        }
    }

    /// Creates the store if it does not exist.
    pub(crate) async fn with_store(self) -> Result<Self> {
        if self.has_store {
            Ok(self)
        } else {
            self.unopened().open_or_create().await
        }
    }

    /// The same store, seen from another checkout.
    pub fn at(&self, checkout: Checkout) -> Self {
        Self {
            checkout,
            ..self.clone()
        }
    }

    #[must_use]
    pub fn with_remarks(self, remarks: Remarks) -> Self {
        Self { remarks, ..self }
    }

    /// Refuses a folder that is not under git.
    pub(crate) fn repository(&self) -> Result<&Repository> {
        repository_of(&self.checkout)
    }

    pub fn remark(&self, text: &str) {
        (self.remarks)(text);
    }

    /// Formats a command to suggest, with `--store` if needed. A database's password and parameters are
    /// omitted.
    pub fn command(&self, words: &str) -> String {
        match &self.store.flag {
            Some(store) => format!("gatefold --store {store} {words}"),
            None => format!("gatefold {words}"),
        }
    }

    pub fn see_status(&self, run: &RunId) -> String {
        format!(
            "see where the run stands with `{}`",
            self.command(&format!("status {run}"))
        )
    }

    /// [Finds](Self::find) a run and loads it.
    pub async fn load(&self, given: &str) -> Result<Run> {
        Ok(self.engine.load(&self.find(given).await?).await?)
    }

    /// The run with this id, or else the only one whose id begins with it.
    pub async fn find(&self, given: &str) -> Result<RunId> {
        if let Ok(id) = given.parse::<RunId>()
            && !id.is_registry()
            && self
                .engine
                .store()
                .head(&id)
                .await
                .map_or(true, |head| head.seq > 0)
        {
            return Ok(id);
        }
        let mut runs = self.engine.runs().await?;
        runs.retain(|run| !given.is_empty() && run.as_str().starts_with(given));
        let list = format!("list the runs with `{}`", self.command("runs"));
        match &runs[..] {
            [only] => Ok(only.clone()),
            [] => Err(Error::refused(
                format!("there is no run {given:?} in {}", self.store.name()),
                list,
            )),
            [first, second, ..] => {
                let cause = format!(
                    "{} runs begin with {given:?}, such as {first} and {second}",
                    runs.len()
                );
                Err(Error::usage(cause, format!("type more of the id, or {list}")))
            }
        }
    }

    /// The argument that names the run in a command: its id, or its exported file.
    pub fn name_of(&self, run: &RunId) -> String {
        self.file
            .as_ref()
            .map_or_else(|| run.to_string(), |file| shell_word(Path::new(file)))
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::load(&self.checkout, self.engine.limits())
    }

    pub(crate) fn workspace(&self, checkout: Checkout, run: &RunId) -> RunWorkspace {
        RunWorkspace::new(checkout, run, &self.store.path)
    }

    /// The most recently updated run.
    pub async fn latest(&self) -> Result<RunId> {
        let none = || {
            Error::refused(
                format!("there are no runs in {} yet", self.store.name()),
                "start one with `gatefold run MODE GOAL`",
            )
        };
        self.engine.latest().await?.ok_or_else(none)
    }

    /// The latest unfinished run, favouring those that satisfy `is_preferred` and skipping imported runs that
    /// were never resumed. If all runs have ended, returns the latest, since a crash may have followed its
    /// last commit.
    pub async fn latest_unfinished(&self, is_preferred: impl Fn(&State) -> bool) -> Result<RunId> {
        let mut another = None;
        let mut imported = None;
        for id in self.engine.runs().await?.into_iter().rev() {
            match self.engine.load(&id).await {
                Ok(run) if matches!(run.state.stage, Stage::Ended(_)) => {}
                Ok(_) if self.engine.is_inert(&id).await? => imported = imported.or(Some(id)),
                Ok(run) if is_preferred(&run.state) => return Ok(id),
                Ok(_) => another = another.or(Some(id)),
                Err(error) => self.remark(&format!("warning: {error}")),
            }
        }
        match (another, imported) {
            (Some(id), _) => Ok(id),
            (None, Some(id)) => Err(Error::refused(
                format!("run {id} was imported, so it goes on only if you name it"),
                format!(
                    "if you trust its commands, type `{}`",
                    self.command(&format!("resume {id}"))
                ),
            )),
            (None, None) => self.latest().await,
        }
    }

    /// The store's path, unless it is the project's usual one.
    pub(crate) fn named_store(&self) -> Option<PathBuf> {
        let usual = self.checkout.default_store().canonicalize();
        Some(self.store.path.clone()).filter(|path| usual.ok().as_ref() != Some(path))
    }

    /// A command that starts another `gatefold` process on this store.
    pub(crate) fn another_process(&self) -> std::io::Result<Command> {
        let mut command = gatefold_adapters::program::command()?;
        command.args(["--store", STORE_FROM_PARENT]).env(
            gatefold_adapters::variables::STORE_VARIABLE,
            self.store.as_os_str(),
        );
        Ok(command)
    }

    /// Removes the run's conversation bindings.
    pub(crate) fn release_conversations(&self, config: &RunConfig, run: &RunId) -> Result<()> {
        let Ok(checkout) = config.workdir(self, run) else {
            return Ok(());
        };
        let there = self.at(checkout);
        Ok(Bindings::of(&there.checkout).release_run(run, there.named_store().as_ref())?)
    }

    pub async fn text(&self, run: &RunId, hash: Hash) -> Result<String> {
        Ok(self.engine.text(run, hash).await?.as_str().to_owned())
    }
}

pub(crate) fn repository_of(checkout: &Checkout) -> Result<&Repository> {
    let cause = || {
        format!(
            "this needs git, and {} is not in a repository",
            checkout.root().display()
        )
    };
    checkout.repository().ok_or_else(|| {
        Error::refused(
            cause(),
            "go to a clone of the project, or run `git init` and commit",
        )
    })
}
