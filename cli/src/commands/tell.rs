use gatefold_core::{Observation, Texts};

use super::respond::{Person, checked_text, masked};
use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, refuse_inside_call, see_status};
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// It is added to the prompt of every agent that is called from now on
    #[arg(value_parser = checked_text)]
    text: String,
    #[command(flatten)]
    person: Person,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let run = session.engine.load(&session.find(&arguments.run).await?).await?;
    let mut texts = Texts::default();
    let text = texts.add(masked(&session, &run, &arguments.text).await?);
    let told = Observation::Told { by: session.person(arguments.person.name.as_deref()), text };
    session
        .engine
        .submit(&run.id, &told, texts)
        .await
        .map_err(|error| Failure::from(error).or_next(see_status(&run.id)))?;
    output::result(&format!(
        "Recorded. The next agents of run {} will be told; one that is at work now will not.",
        run.id
    ))?;
    Ok(Exit::Done)
}
