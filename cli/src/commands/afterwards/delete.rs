use gatefold_project::Error;
use gatefold_project::context::Person;
use gatefold_project::ops::delete::delete;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's full id. A prefix is not accepted, since it could match the wrong run
    run: String,
    /// Delete the run even if somebody has edited its worktree
    #[arg(long)]
    force: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let project = options.open().await?;
    let id = project.find(&arguments.run).await?;
    if id.as_str() != arguments.run {
        let cause = format!(
            "there is no run {:?}, and `delete` takes no prefix",
            arguments.run
        );
        return Err(Error::refused(
            cause,
            format!(
                "if you mean {id}, type `{}`",
                project.command(&format!("delete {id}"))
            ),
        ));
    }
    let trash = delete(&project, &person, &id, arguments.force).await?;
    let gc = project.command("gc");
    output::result(&match trash {
        Some(path) => format!(
            "Run {id} is deleted. Its files are in the trash, {}. `{gc}` erases them, and its texts in the store.",
            path.display()
        ),
        None => format!("Run {id} is deleted. `{gc}` erases its texts from the store."),
    })?;
    Ok(Exit::Done)
}
