//! What a new run is made from, whether it will be driven or hosted.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gatefold::NewRun;
use gatefold_core::{Budget, Limit, Limits, RunId, Texts, Workflow};
use gatefold_modes::{load_recast, read_text};

use crate::config::Config;
use crate::failure::Failure;
use crate::output;
use crate::session::{Session, shell_word};
use crate::setup::{Setup, pair};
use crate::worktree::Claim;

#[derive(clap::Parser)]
pub(crate) struct Starting {
    /// A mode's name, or a mode file
    mode: String,
    /// What to do, in plain words
    #[arg(required_unless_present = "goal_file", conflicts_with = "goal_file")]
    goal: Option<String>,
    /// Read the goal from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    goal_file: Option<PathBuf>,
    /// A value for one of the mode's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    input: Vec<(String, String)>,
    /// Pause at any of these limits
    #[arg(long, value_name = "usd=5,tokens=2M,time=8h")]
    budget: Option<Budget>,
    /// An environment variable whose value is masked in all that is stored; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// A name for the run [default: a random one]
    #[arg(long)]
    id: Option<RunId>,
}

/// A run that has been checked, and of which nothing exists yet.
pub(crate) struct Draft {
    pub(crate) new: NewRun,
    pub(crate) setup: Setup,
    /// The path and the cap of each phase whose cap is known already.
    pub(crate) caps: Vec<(String, u32)>,
}

impl Starting {
    /// `recast` is the roles that modes play.
    pub(crate) fn draft(
        &self,
        session: &Session,
        config: &Config,
        recast: &[(&str, &str)],
    ) -> Result<Draft, Failure> {
        let limits = session.engine.limits();
        let workflow = Arc::new(load_recast(&config.mode_folders, &self.mode, recast, limits)?);
        let setup = self.setup(session, config, &workflow)?;
        let id = self.id.clone().unwrap_or_else(random_id);
        let mut new = NewRun::new(id, workflow.clone(), setup.secrets().mask(&self.goal(limits)?));
        new.inputs = self.input.iter().cloned().collect();
        new.queue = crate::machine::queue();
        new.budget = self.budget.unwrap_or_default().or(workflow.root().budget).or(config.budget);
        let mut texts = Texts::default();
        let inputs = workflow.resolve_inputs(&new.inputs, &mut texts).map_err(|error| {
            let mode = shell_word(Path::new(&self.mode));
            Failure::usage(
                error,
                format!("see the inputs with `gatefold modes {mode}`, and set them with --input"),
            )
        })?;
        Ok(Draft { new, setup, caps: workflow.caps(&inputs, &texts) })
    }

    fn goal(&self, limits: &Limits) -> Result<String, Failure> {
        let goal = match &self.goal_file {
            Some(path) => read_file_or_stdin(path, limits)?.trim_end().to_owned(),
            None => self.goal.clone().unwrap_or_default(),
        };
        if goal.trim().is_empty() {
            Err(Failure::usage("the goal is empty", "say what the run is for"))
        } else {
            Ok(goal)
        }
    }

    fn setup(&self, session: &Session, config: &Config, workflow: &Workflow) -> Result<Setup, Failure> {
        if workflow.commits() && !session.project.is_under_git() {
            return Err(Failure::refused(
                "the mode makes commits, and so it needs a git repository",
                "run `git init` first",
            ));
        }
        if session.project.is_runs_worktree() {
            return Err(Failure::refused(
                "this is another run's worktree, which goes when that run is deleted",
                "start the run from your own checkout",
            ));
        }
        let mut setup = Setup::new(session, config.cast(workflow, session.engine.limits())?);
        setup.notify.clone_from(&config.notify);
        // The settings serve every run, so a secret that only they name need not be set.
        let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let named = self.secret.iter().map(|name| (name.clone(), true));
        setup.secret_names =
            config.secrets.iter().map(|name| (name.clone(), is_set(name))).chain(named).collect();
        setup.require_secrets_of(workflow);
        setup.check_secrets(
            self.input.iter().map(|(_, value)| value.as_str()).chain([workflow.pinned().as_str()]),
        )?;
        Ok(setup)
    }
}

impl Draft {
    /// Opens the store, which may create it, and makes sure that the id is free.
    pub(crate) async fn place(&mut self, session: Session) -> Result<(Session, Claim), Failure> {
        self.setup.check_secrets([])?;
        if self.new.workflow.commits() && !self.setup.worktree {
            refuse_uncommitted_work(&session)?;
        }
        let session = session.with_store().await?;
        let claim = Claim::take(&session, &self.new.id, self.setup.worktree).await?;
        self.setup.place(&session);
        Ok((session, claim))
    }

    /// The last step before the run is recorded, so that a refusal leaves no file behind.
    pub(crate) fn save_setup(&mut self, session: &Session) -> Result<(), Failure> {
        let inputs = self.new.inputs.values().map(String::as_str);
        self.setup.save_environment(
            session,
            &self.new.id,
            inputs.chain([self.new.workflow.pinned().as_str()]),
        )?;
        self.new.setup = self.setup.to_json()?;
        Ok(())
    }
}

/// The run might change the same lines, and what it commits would not be what passed.
fn refuse_uncommitted_work(session: &Session) -> Result<(), Failure> {
    match &session.project.modified_files()?[..] {
        [] => Ok(()),
        files => Err(Failure::refused(
            format!("the mode makes commits, and you have uncommitted changes in {}", output::paths(files)),
            "commit or stash them, or add --worktree to begin at HEAD and leave them alone",
        )),
    }
}

pub(crate) fn read_file_or_stdin(path: &Path, limits: &Limits) -> Result<String, Failure> {
    let (text, name) = match path.to_str() {
        Some("-") => (read_text(std::io::stdin(), limits, Limit::Text), "stdin".into()),
        _ => (
            File::open(path).and_then(|file| read_text(file, limits, Limit::Text)),
            path.display().to_string(),
        ),
    };
    text.map_err(|error| {
        Failure::usage(
            format!("cannot read {name}: {error}"),
            "give UTF-8 text within the limit, which --limits can raise",
        )
    })
}

pub(crate) fn random_id() -> RunId {
    format!("{:08x}", fastrand::u32(..)).parse().expect("hexadecimal digits make a valid id")
}
