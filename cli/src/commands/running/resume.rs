use gatefold_core::Stage;
use gatefold_project::context::Person;
use gatefold_project::ops::resume::{ModeEdit, ResumeRequest, Resumed, resume};
use gatefold_project::views::status::StatusView;
use gatefold_project::{Error, hosting};

use crate::commands::args::{DriveFlags, Options, conversation_of};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it [default: the unfinished run that was active last]
    run: Option<String>,
    /// Bind the run to this conversation of a host, instead of driving it
    #[arg(long, value_name = "ID", conflicts_with_all = ["agent", "agent_cmd", "role", "pause_after", "detach", "sandbox"])]
    session: Option<String>,
    /// Move the run to this machine and project, and continue with the files here
    #[arg(long, conflicts_with = "session")]
    here: bool,
    /// Replace the run's saved environment variables with this shell's
    #[arg(long, conflicts_with = "session")]
    current_env: bool,
    /// Go on under this edited mode, by name or file
    #[arg(long, value_name = "FILE", conflicts_with = "session")]
    mode: Option<String>,
    /// Take the edited mode although it may weaken a gate
    #[arg(long, requires = "mode")]
    accept_weaker: bool,
    /// Only say what the edited mode would change and keep
    #[arg(long, requires = "mode")]
    dry_run: bool,
    #[command(flatten)]
    driving: DriveFlags,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let agents = arguments.driving.agents.choice();
    if !agents.modes().is_empty() {
        return Err(Error::usage(
            "a run keeps the modes that it began with",
            "give mode:NAME to `gatefold run`",
        ));
    }
    let project = options.open().await?;
    let as_json = arguments.driving.json;
    let id = match &arguments.run {
        Some(given) => project.find(given).await?,
        None => {
            project
                .latest_unfinished(|state| arguments.session.is_some() || !state.is_hosted())
                .await?
        }
    };
    if let Some(conversation) = arguments.session {
        let hosted = hosting::resume(project, &person, &id, conversation_of(conversation, None)).await?;
        return output::briefing(&hosted, as_json).await;
    }
    let run = project.engine.load(&id).await?;
    if arguments.run.is_none() && run.state.is_hosted() && !matches!(run.state.stage, Stage::Ended(_)) {
        let take_over = project.command(&format!("resume {id} --agent NAME"));
        return Err(Error::refused(
            format!("run {id} is led by a conversation in a host"),
            format!("go on there, or take it over with `{take_over}`"),
        ));
    }
    let request = ResumeRequest {
        keeps_checkpoints: false,
        here: arguments.here,
        current_environment: arguments.current_env,
        agents,
        sandbox: arguments.driving.sandbox,
        checkpoints: arguments.driving.pause_after.clone(),
        limits: options.limits.clone(),
        mode: arguments.mode.map(|mode| ModeEdit {
            mode,
            accepts_weaker: arguments.accept_weaker,
            is_dry_run: arguments.dry_run,
        }),
    };
    match resume(&project, &person, &run, &request).await? {
        Resumed::Leased(leased) => arguments.driving.drive(&project, *leased).await,
        Resumed::Unchanged => Ok(Exit::Done),
        Resumed::Released => {
            output::status(&StatusView::load(&project, &id).await?, as_json)?;
            Ok(Exit::Done)
        }
    }
}
