use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use gatefold::machine::{Budget, Limit, Limits, RunId, Texts, Workflow};
use gatefold::modes::{load_from, read_text};
use gatefold::{Error, NewRun, Run};
use gatefold_adapters::Project;

use super::resume::Driving;
use crate::Options;
use crate::announce::announce;
use crate::config::Config;
use crate::failure::{Failure, Ran};
use crate::foreground::{self, Shift};
use crate::session::{Session, shell_word};
use crate::setup::{Setup, pair};

#[derive(clap::Args)]
pub(crate) struct Arguments {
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
    /// Work in a checkout of the run's own, which starts as a copy of yours
    #[arg(long)]
    worktree: bool,
    /// An environment variable whose value is masked in all that is stored; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// A name for the run [default: a random one]
    #[arg(long)]
    id: Option<RunId>,
    #[command(flatten)]
    driving: Driving,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    // All that can be wrong with the command is found before anything is created.
    let session = Session::locate(options)?;
    let (config, limits) = (session.config()?, *session.engine.limits());
    let workflow = Arc::new(load_from(&config.mode_folders, &arguments.mode, &limits)?);
    let mut setup = arguments.setup(&session, &config, &workflow)?;
    let id = arguments.id.clone().unwrap_or_else(random_id);
    let mut new = NewRun::new(id.clone(), workflow.clone(), setup.secrets().mask(&arguments.goal(&limits)?));
    new.inputs = arguments.input.iter().cloned().collect();
    new.budget = arguments.budget.unwrap_or_default().or(workflow.root().budget).or(config.budget);
    new.checkpoints = arguments.driving.checkpoints(&workflow)?.unwrap_or_default();
    let mut texts = Texts::default();
    let inputs = workflow.resolve_inputs(&new.inputs, &mut texts).map_err(|error| {
        let mode = shell_word(Path::new(&arguments.mode));
        Failure::usage(
            error,
            format!("see the inputs with `gatefold modes {mode}`, and set them with --input"),
        )
    })?;

    let session = session.with_store().await?;
    if session.engine.store().head(&id).await?.seq > 0 {
        return Err(Error::RunExists(id).into());
    }
    setup.place(&session);
    new.setup = setup.to_json()?;
    let project = if setup.worktree {
        make_worktree(&session, &config, &id, |root| Ok(setup.agents.check(workflow.roles(), root)?))?
    } else {
        session.project.clone()
    };
    let checkout = foreground::reserve(&project, &workflow, &id)?;
    announce(&workflow, &setup, &project, &workflow.caps(&inputs, &texts), new.budget);
    let driver = session.engine.start(new).await?;
    arguments.driving.drive(&session, Shift { driver, setup, checkout, told: Run::unread(id) }).await
}

impl Arguments {
    fn goal(&self, limits: &Limits) -> Result<String, Failure> {
        let goal = match &self.goal_file {
            Some(path) => read_goal(path, limits)?.trim_end().to_owned(),
            None => self.goal.clone().unwrap_or_default(),
        };
        if goal.trim().is_empty() {
            Err(Failure::usage("the goal is empty", "say what the run is for"))
        } else {
            Ok(goal)
        }
    }

    fn setup(&self, session: &Session, config: &Config, workflow: &Workflow) -> Result<Setup, Failure> {
        if (self.worktree || workflow.commits()) && !session.project.is_under_git() {
            let what = if self.worktree { "--worktree" } else { "the mode makes commits, and so it" };
            return Err(Failure::refused(format!("{what} needs a git repository"), "run `git init` first"));
        }
        if session.project.is_runs_worktree() {
            return Err(Failure::refused(
                "this is another run's worktree, which goes when that run is deleted",
                "start the run from your own checkout",
            ));
        }
        let mut setup = Setup::new(session, config.cast(workflow, session.engine.limits())?);
        self.driving.agents.recast(&mut setup.agents, workflow, config)?;
        setup.agents.check(workflow.roles(), session.project.root())?;
        (setup.worktree, setup.notify) = (self.worktree, config.notify.clone());
        // The settings serve every run, so a secret that only they name need not be set.
        let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let needed = workflow
            .secrets()
            .into_iter()
            .map(str::to_owned)
            .chain(self.secret.clone())
            .map(|name| (name, true));
        setup.secret_names =
            config.secrets.iter().map(|name| (name.clone(), is_set(name))).chain(needed).collect();
        setup.check_secrets(
            self.input.iter().map(|(_, value)| value.as_str()).chain([workflow.pinned().as_str()]),
        )?;
        Ok(setup)
    }
}

/// What the set-up command does is there before the run begins, so it is no part of the run's changes.
fn make_worktree(
    session: &Session,
    config: &Config,
    id: &RunId,
    check: impl FnOnce(&Path) -> Result<(), Failure>,
) -> Result<Project, Failure> {
    let checkout = session.workspace(session.project.clone(), id);
    let worktree = checkout.add_worktree()?;
    crate::output::remark(&format!("worktree: {}", worktree.root().display()));
    let set_up = |command: &String| {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", command])
            .current_dir(worktree.root())
            .env("GATEFOLD_CHECKOUT", session.project.root());
        match shell.stdin(Stdio::null()).stdout(std::io::stderr()).status()? {
            status if status.success() => Ok(()),
            status => Err(Failure::refused(
                format!("`worktree_setup` failed ({status}), so no run was started"),
                "mend it in gatefold.toml",
            )),
        }
    };
    // A program that git ignores is in the checkout, but not here.
    let not_there = |failure: Failure| {
        Failure::usage(
            format!("in the worktree, {}", failure.cause),
            "name it by its whole path, or copy it in `worktree_setup`",
        )
    };
    if let Err(failure) = config
        .worktree_setup
        .iter()
        .try_for_each(set_up)
        .and_then(|()| check(worktree.root()).map_err(not_there))
    {
        checkout.remove_worktree().and_then(|()| checkout.remove_files())?;
        return Err(failure);
    }
    Ok(worktree)
}

fn read_goal(path: &Path, limits: &Limits) -> Result<String, Failure> {
    let goal = match path.to_str() {
        Some("-") => read_text(std::io::stdin(), limits, Limit::Text),
        _ => File::open(path).and_then(|file| read_text(file, limits, Limit::Text)),
    };
    let help = "give --goal-file a UTF-8 text file within the limit";
    goal.map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display()), help))
}

fn random_id() -> RunId {
    format!("{:08x}", fastrand::u32(..)).parse().expect("hexadecimal digits make a valid id")
}
