use gatefold::Run;
use gatefold_core::{Observation, Refusal, Response, RunId, Stage, Texts, WaitKind, Workflow, outcome};

use super::hosted;
use super::respond::record;
use crate::config::Config;
use crate::failure::{Exit, Failure, Ran};
use crate::foreground::{self, Shift};
use crate::hosting::person;
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::{AgentFlags, Setup};
use crate::summary::Summary;
use crate::{Options, detach, edits, machine, output, worktree};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// [default: the unfinished run that was active last]
    run: Option<String>,
    /// Do not drive it, but bind it to this conversation of a host
    #[arg(long, value_name = "ID", conflicts_with_all = ["agent", "agent_cmd", "role", "pause_after", "detach"])]
    session: Option<String>,
    /// Move it to this machine and this project, and go on with the files that are here
    #[arg(long, conflicts_with = "session")]
    here: bool,
    /// From now on, give its calls this shell's environment variables, and not those that it began with
    #[arg(long, conflicts_with = "session")]
    current_env: bool,
    #[command(flatten)]
    driving: Driving,
}

/// The flags that `run` and `resume` share.
#[derive(clap::Args)]
pub(super) struct Driving {
    #[command(flatten)]
    pub(super) agents: AgentFlags,
    /// Wait for you each time that this phase ends; may be repeated. On `resume` it replaces the earlier ones
    #[arg(long, value_name = "PHASE")]
    pause_after: Vec<String>,
    /// Go on in the background, and print the run's id
    #[arg(long)]
    detach: bool,
    /// Print the final status as JSON
    #[arg(long)]
    json: bool,
}

impl Driving {
    /// None if the flag is absent. An empty path names no phase, and so clears the list.
    pub(super) fn checkpoints(&self, workflow: &Workflow) -> Result<Option<Vec<String>>, Failure> {
        let paths: Vec<_> = self.pause_after.iter().filter(|path| !path.is_empty()).cloned().collect();
        let unknown = |refusal: Refusal| Failure::usage(refusal, "see the phases with `gatefold modes MODE`");
        paths.iter().try_for_each(|path| workflow.check_path(path)).map_err(unknown)?;
        Ok((!self.pause_after.is_empty()).then_some(paths))
    }

    pub(super) async fn print_enqueued(&self, session: &Session, id: &RunId) -> Ran {
        if self.json {
            Summary::load(session, id).await?.print(true)?;
        } else {
            output::remark(&format!("Run {id} is recorded. `{}` drives it.", command("worker")));
            output::result(id.as_str())?;
        }
        Ok(Exit::Done)
    }

    pub(super) async fn drive(&self, session: &Session, shift: Shift) -> Ran {
        match self.detach && shift.has_work(session) {
            true => detach::hand_over(session, shift, self.json).await,
            false => foreground::drive(session, shift, self.json).await,
        }
    }
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    if !arguments.driving.agents.modes().is_empty() {
        return Err(Failure::usage(
            "a run keeps the modes that it began with",
            "give mode:NAME to `gatefold run`",
        ));
    }
    let session = Session::open(options).await?;
    let id = match &arguments.run {
        Some(given) => session.find(given).await?,
        None => session.latest_unfinished(|state| arguments.session.is_some() || !state.is_hosted()).await?,
    };
    if let Some(conversation) = arguments.session {
        let seat = person::resume(session, &id, hosted::conversation(conversation, None)).await?;
        return hosted::print_briefing(&seat, arguments.driving.json).await;
    }
    let run = session.engine.load(&id).await?;
    let is_programs = machine::of(&run.state).is_none() && !run.state.queue.is_empty();
    if is_programs && session.engine.is_inert(&id).await? {
        session.engine.run(id.as_str())?.resume().await?;
        return Summary::load(&session, &id).await?.print(arguments.driving.json).map(|()| Exit::Done);
    }
    if !arguments.here {
        machine::check_is_here(&session, &run)?;
    }
    if arguments.run.is_none() && run.state.is_hosted() && !matches!(run.state.stage, Stage::Ended(_)) {
        return Err(Failure::refused(
            format!("run {id} is led by a conversation in a host"),
            format!("go on there, or take it over with `{}`", command(&format!("resume {id} --agent NAME"))),
        ));
    }
    // A run that has ended or still waits is driven too, but only to restore its artifacts and to say so.
    if matches!(run.state.stage, Stage::Ended(_)) {
        return arguments.driving.drive(&session, Shift::take(&session, &id).await?).await;
    }
    let (workflow, recorded) = (session.engine.workflow(&run).await?, Setup::of(&session, &run).await?);
    let mut setup = recorded.clone();
    if arguments.here || setup.is_adrift(&session) {
        setup.place(&session);
    }
    if setup.worktree && setup.project(&session, &id).is_err() {
        let _lease = session.engine.take_over(&id).await?;
        worktree::restore(&session, &setup, &run)?;
    }
    let config = if arguments.driving.agents.names_agents() { session.config()? } else { Config::default() };
    arguments.driving.agents.recast(&mut setup.agents, &workflow, &config)?;
    let saved = if arguments.current_env { None } else { setup.saved_environment(&session, &id)? };
    if run.state.stage == Stage::Active {
        match &saved {
            Some(saved) => setup.remark_on_differences(&id, saved),
            None if arguments.current_env => {}
            None => setup.check_environment(&session, &id)?,
        }
        let environment = saved.clone().unwrap_or_else(|| setup.present_environment());
        setup.agents.check(workflow.roles(), setup.project(&session, &id)?.root(), &environment)?;
    }
    setup.limits = options.limits_over(setup.limits);
    setup.check_secrets([])?;
    if let Some(after) = arguments.driving.checkpoints(&workflow)? {
        session.engine.submit(&id, &Observation::CheckpointsSet { after }, Texts::default()).await?;
    }
    edits::adopt(&session, &setup, &run, &session.person(None)).await?;
    pass_checkpoints(&session, &session.engine.load(&id).await?).await?;

    if saved.is_none() {
        if setup.environment.is_some() && !arguments.current_env {
            output::remark(
                "The variables that the run began with are not on this machine, so it gets the present ones.",
            );
        }
        setup.save_environment(&session, &id, [workflow.pinned().as_str()])?;
    }
    let mut shift = Shift::take_with(&session, &id, setup.clone()).await?;
    let is_moved = arguments.here || run.state.queue != machine::queue();
    if is_moved || shift.has_work(&session) || setup != recorded || session.engine.is_inert(&id).await? {
        match is_moved {
            true => {
                shift.driver.note_moved(session.person(None), machine::queue(), &setup.to_json()?).await?
            }
            false => shift.driver.note_resumed(&setup.to_json()?).await?,
        }
        session.release_conversations(&setup, &id)?;
    }
    arguments.driving.drive(&session, shift).await
}

/// A checkpoint is no gate: the person who asked for the pause now says to go on.
async fn pass_checkpoints(session: &Session, run: &Run) -> Result<(), Failure> {
    for (id, _) in run.state.waits.iter().filter(|(_, wait)| wait.kind == WaitKind::Checkpoint) {
        let go_on = Response::Decide { outcome: outcome::APPROVED.into() };
        record(session, run, &[*id], session.person(None), go_on, None).await?;
    }
    Ok(())
}
