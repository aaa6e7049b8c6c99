use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gatefold::machine::{Limit, Limits, RunId, Texts};
use gatefold::modes::read_text;
use gatefold::{Error, NewRun, Run};
use gatefold_adapters::Cast;

use crate::Options;
use crate::failure::{Failure, Ran};
use crate::foreground::{self, Turn};
use crate::session::Session;
use crate::setup::{AgentFlags, Setup, pair};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A built-in mode's name, or a mode file
    mode: String,
    /// What to do, in plain words
    #[arg(required_unless_present = "goal_file", conflicts_with = "goal_file")]
    goal: Option<String>,
    /// Read the goal from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    goal_file: Option<PathBuf>,
    #[command(flatten)]
    agents: AgentFlags,
    /// A value for one of the mode's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String>)]
    input: Vec<(String, String)>,
    /// A name for the run [default: a random one]
    #[arg(long)]
    id: Option<RunId>,
    /// Print the final status as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    // All that can be wrong with the command is found before anything is created.
    let limits = options.limits.unwrap_or_default();
    let workflow = Arc::new(gatefold::modes::load(&arguments.mode, &limits)?);
    let goal = match &arguments.goal_file {
        Some(path) => read_goal(path, &limits)?,
        None => arguments.goal.unwrap_or_default(),
    };
    if goal.trim().is_empty() {
        return Err(Failure::usage("the goal is empty", "say what the run is for"));
    }
    let id = arguments.id.unwrap_or_else(random_id);
    let mut new = NewRun::new(id.clone(), workflow.clone(), goal);
    new.inputs = arguments.input.into_iter().collect();
    if let Err(error) = workflow.resolve_inputs(&new.inputs, &mut Texts::default()) {
        let mode = crate::session::shell_word(Path::new(&arguments.mode));
        return Err(Failure::usage(
            error,
            format!("see the inputs with `gatefold modes {mode}`, and set them with --input"),
        ));
    }
    let mut cast = Cast::default();
    arguments.agents.recast(&mut cast, &workflow)?;

    let session = Session::locate(options)?.with_store().await?;
    if session.engine.store().head(&id).await?.seq > 0 {
        return Err(Error::RunExists(id).into());
    }
    let checkout = foreground::reserve(&session.project, &workflow, &id)?;
    let setup = Setup::new(&session, cast);
    new.setup = setup.to_json()?;
    let driver = session.engine.start(new).await?;
    foreground::drive(&session, Turn { driver, setup, checkout, told: Run::unread(id) }, arguments.json).await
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
