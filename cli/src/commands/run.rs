use std::path::Path;

use gatefold::Run;

use super::resume::Driving;
use crate::announce::announce;
use crate::failure::{Failure, Ran};
use crate::foreground::{self, Shift};
use crate::session::Session;
use crate::starting::{Draft, Starting};
use crate::{Options, worktree};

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
    let config = session.config()?;
    let mut draft = arguments.starting.draft(&session, &config, &arguments.driving.agents.modes())?;
    let (id, workflow) = (draft.new.id.clone(), draft.new.workflow.clone());
    arguments.driving.agents.recast(&mut draft.setup.agents, &workflow, &config)?;
    let (agents, environment) = (draft.setup.agents.clone(), draft.setup.present_environment());
    let check_agents = |root: &Path| Ok::<_, Failure>(agents.check(workflow.roles(), root, &environment)?);
    check_agents(session.project.root())?;
    draft.setup.worktree = arguments.worktree;
    draft.new.checkpoints = arguments.driving.checkpoints(&workflow)?.unwrap_or_default();

    let (session, claim) = draft.place(session).await?;
    let project = if arguments.worktree {
        // Only without the user's uncommitted work is a commit the very files that passed.
        let files = (!workflow.commits()).then(|| session.workspace(session.project.clone(), &id).tree());
        worktree::make(&session, &id, files.transpose()?.as_deref(), check_agents)?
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
    announce(&workflow, &setup, &caps, new.budget);
    let driver = session.engine.start(new).await?;
    drop(claim);
    arguments.driving.drive(&session, Shift { driver, setup, checkout, told: Run::unread(id) }).await
}
