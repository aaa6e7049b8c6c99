use gatefold_project::context::Person;
use gatefold_project::ops::delete::{Collected, collect_garbage};
use gatefold_project::text::counted;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

pub(crate) async fn run(options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let Collected { freed, trash_folders } = collect_garbage(&options.open().await?, &person).await?;
    let folders = counted(trash_folders as u64, "folder");
    output::result(&format!(
        "Freed {} in the store, and erased {folders} from the trash.",
        bytesize::ByteSize(freed)
    ))?;
    Ok(Exit::Done)
}
