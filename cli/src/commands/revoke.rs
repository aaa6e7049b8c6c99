use gatefold_core::{Observation, Texts};

use super::respond::Person;
use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, refuse_inside_call, see_status};
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// As `status` shows it, such as host:crates.io or secret:NPM_TOKEN
    grant: String,
    #[command(flatten)]
    person: Person,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let run = session.engine.load(&session.find(&arguments.run).await?).await?;
    let (id, given) = (&run.id, &arguments.grant);
    let grant = run.state.grants().find(|grant| grant.to_string() == *given).cloned();
    let grant =
        grant.ok_or_else(|| Failure::refused(format!("run {id} has no grant {given:?}"), see_status(id)))?;
    let revoked = Observation::GrantRevoked { by: session.person(arguments.person.name.as_deref()), grant };
    session
        .engine
        .submit(id, &revoked, Texts::default())
        .await
        .map_err(|error| Failure::from(error).or_next(see_status(id)))?;
    output::result(&format!(
        "Revoked. No further call of run {id} has it; one that is at work keeps it until it ends."
    ))?;
    Ok(Exit::Done)
}
