use std::path::Path;
use std::process::{Command, Stdio};

use gatefold::Run;
use gatefold_adapters::Project;
use gatefold_core::RunId;

use super::resume::Driving;
use crate::Options;
use crate::announce::announce;
use crate::config::Config;
use crate::failure::{Failure, Ran};
use crate::foreground::{self, Shift};
use crate::session::Session;
use crate::starting::{Draft, Starting};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    starting: Starting,
    /// Work in a checkout of the run's own, which starts as a copy of yours
    #[arg(long)]
    worktree: bool,
    /// Only record it and print its id, for a `gatefold worker` on this machine to drive
    #[arg(long, conflicts_with = "detach")]
    enqueue: bool,
    #[command(flatten)]
    driving: Driving,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    // All that can be wrong with the command is found before anything is created.
    let session = Session::locate(options)?;
    if arguments.worktree && !session.project.is_under_git() {
        return Err(Failure::refused("--worktree needs a git repository", "run `git init` first"));
    }
    let config = session.config()?;
    let mut draft = arguments.starting.draft(&session, &config, &arguments.driving.agents.modes())?;
    let (id, workflow) = (draft.new.id.clone(), draft.new.workflow.clone());
    arguments.driving.agents.recast(&mut draft.setup.agents, &workflow, &config)?;
    let (agents, environment) = (draft.setup.agents.clone(), draft.setup.present_environment());
    let check_agents = |root: &Path| Ok::<_, Failure>(agents.check(workflow.roles(), root, &environment)?);
    check_agents(session.project.root())?;
    draft.setup.worktree = arguments.worktree;
    draft.new.checkpoints = arguments.driving.checkpoints(&workflow)?.unwrap_or_default();

    let session = draft.place(session).await?;
    let project = if arguments.worktree {
        make_worktree(&session, &config, &id, None, check_agents)?
    } else {
        session.project.clone()
    };
    let checkout = if arguments.enqueue { None } else { foreground::reserve(&project, &workflow, &id)? };
    draft.save_setup(&session)?;
    let Draft { new, setup, caps } = draft;
    if arguments.enqueue {
        session.engine.enqueue(new).await?;
        return arguments.driving.print_enqueued(&session, &id).await;
    }
    announce(&workflow, &setup, &project, &caps, new.budget);
    let driver = session.engine.start(new).await?;
    arguments.driving.drive(&session, Shift { driver, setup, checkout, told: Run::unread(id) }).await
}

/// It has the files of `tree`, or else the present ones. What the set-up command does is there before the run
/// begins, so it is no part of the run's changes.
pub(super) fn make_worktree(
    session: &Session,
    config: &Config,
    id: &RunId,
    tree: Option<&str>,
    check: impl FnOnce(&Path) -> Result<(), Failure>,
) -> Result<Project, Failure> {
    let checkout = session.workspace(session.project.clone(), id);
    let worktree = checkout.add_worktree(tree)?;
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
