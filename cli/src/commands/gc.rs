use gatefold_store::StoreError;

use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, command, refuse_inside_call};
use crate::{Options, output};

pub(super) async fn run(options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let freed = session.engine.store().compact().await.map_err(|error| match &error {
        StoreError::Damaged { run, .. } => {
            let next = format!(
                "restore the journal from a backup, or give the run up with `{}`",
                command(&format!("delete {run}"))
            );
            Failure::refused(format!("nothing was erased, since {error}"), next)
        }
        _ => error.into(),
    })?;
    crate::worktree::clear_killed_starts(&session).await?;
    let folders = output::counted(session.project.empty_trash()? as u64, "folder");
    output::result(&format!(
        "Freed {} in the store, and erased {folders} from the trash.",
        bytesize::ByteSize(freed)
    ))?;
    Ok(Exit::Done)
}
