use gatefold::Run;
use gatefold::machine::Want;

use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::Setup;
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let id = session.find(&arguments.run).await?;
    let _lease = session.engine.store().lease(&id).await?;
    // A run that cannot be read can be deleted all the same. Its files are most likely in this project.
    let mut checkout = Some(session.project.clone());
    if let Ok(run) = session.engine.load(&id).await {
        refuse_with_call_under_way(&run)?;
        checkout = Setup::of(&session, &run).await.and_then(|setup| setup.checkout(&session)).ok();
    }
    // The record goes last, so that a crash in between leaves a run that can be deleted again.
    match checkout {
        Some(checkout) => session.workspace(checkout, &id).remove_files()?,
        None => session.workspace(session.project.clone(), &id).clear_spool(),
    }
    session.engine.store().delete(&id).await?;
    output::result(&format!("Run {id} is deleted. `{}` erases its texts from the store.", command("gc")))?;
    Ok(Exit::Done)
}

/// A call goes on without its driver, so the lease alone does not show that the run is at rest.
pub(super) fn refuse_with_call_under_way(run: &Run) -> Result<(), Failure> {
    if !run.state.wants().iter().any(|want| matches!(want, Want::Call(_) | Want::Stop(_))) {
        return Ok(());
    }
    let [resume, cancel] = ["resume", "cancel"].map(|verb| command(&format!("{verb} {}", run.id)));
    Err(Failure::refused(
        format!("run {} has a call that may still be running", run.id),
        format!("first `{resume}` or `{cancel}`"),
    ))
}
