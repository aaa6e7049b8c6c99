//! Runs [modes](gatefold::modes) inside your own program as the command line does: with real agent programs, under
//! supervisors, in the sandbox and in git worktrees. The items documented here keep working in later releases.
//!
//! ```no_run
//! use gatefold::{BoxError, Engine, Worker};
//! use gatefold_agents::Agents;
//!
//! fn main() -> Result<(), BoxError> {
//!     gatefold_agents::act_as_helper().unwrap_or_else(serve)
//! }
//!
//! #[tokio::main]
//! async fn serve() -> Result<(), BoxError> {
//!     let worker = Worker::new(Engine::open("jobs").await?);
//!     let agents = Agents::in_project(".").agent("claude").role("reviewer", "codex");
//!     let task = agents.register(&worker, "task@1", "task")?;
//!     worker.recover().await?;
//!     let ended = task.start("flag", "add a --verbose flag", &[("check", "cargo test")]).await?.ended().await?;
//!     println!("{}, in {}", ended.outcome, agents.worktree_of(&ended.run).display());
//!     Ok(())
//! }
//! ```

#![warn(missing_docs)]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gatefold::{BoxError, RegisteredMode, RunId, Worker};
use gatefold_adapters::Checkout;
use gatefold_project::context::ProjectOptions;
use gatefold_project::ops::drive::embedded;
use gatefold_project::ops::start::DrivenRequest;

static CAN_HELP: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, before any thread or runtime is started, and return its result if it has one.
///
/// Each call of an agent has a supervisor and a sandbox, which are your own program, started again. In those
/// processes this does their work. Otherwise it returns None at once.
pub fn act_as_helper() -> Option<Result<(), BoxError>> {
    CAN_HELP.store(true, Ordering::Relaxed);
    gatefold_adapters::program::act_as_helper().map(|helped| Ok(helped?))
}

/// A project, and the agents that work in it. What is not said here comes from the project's and the user's
/// `gatefold.toml`.
#[derive(Clone)]
pub struct Agents {
    folder: PathBuf,
    driven: DrivenRequest,
}

impl Agents {
    /// The project that `folder` is in. Each run gets its own worktree of it.
    pub fn in_project(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            driven: DrivenRequest {
                worktree: true,
                ..DrivenRequest::default()
            },
        }
    }

    /// The agent of every role, as with `--agent`: a preset, an agent of the settings, or several with commas.
    #[must_use]
    pub fn agent(mut self, name: &str) -> Self {
        self.driven.agents.agent = Some(name.to_owned());
        self
    }

    /// The agent of one role, as with `--role`.
    #[must_use]
    pub fn role(mut self, role: &str, agent: &str) -> Self {
        self.driven.agents.roles.push((role.to_owned(), agent.to_owned()));
        self
    }

    /// Registers a mode as `name@version`. `mode` is a mode's name, or a mode file.
    ///
    /// Fails if a role has no agent, a program is missing, or this machine cannot confine the runs.
    pub fn register(&self, worker: &Worker, name: &str, mode: &str) -> Result<RegisteredMode, BoxError> {
        if !CAN_HELP.load(Ordering::Relaxed) {
            return Err("call `gatefold_agents::act_as_helper` first in `main`".into());
        }
        let engine = worker.engine();
        let options = ProjectOptions {
            store: Some(
                engine
                    .location()
                    .ok_or("agents need a store on disk or in PostgreSQL; use `Engine::open`")?
                    .to_owned(),
            ),
            limits: *engine.limits(),
            remarks: Arc::new(|remark| tracing::info!("{remark}")),
        };
        let project = options
            .locate_at(Checkout::discover(&self.folder)?)
            .and_then(|project| project.with_open_store(engine.clone()));
        let registered =
            project.and_then(|project| embedded::register(project, worker, name, mode, self.driven.clone()));
        Ok(registered.map_err(|error| error.describe())?)
    }

    /// The folder that has the run's files, on the machine that has driven it.
    pub fn worktree_of(&self, run: &RunId) -> PathBuf {
        let root = Checkout::discover(&self.folder)
            .map_or(self.folder.clone(), |checkout| checkout.root().to_owned());
        Checkout::worktree_in(&root, run)
    }
}
