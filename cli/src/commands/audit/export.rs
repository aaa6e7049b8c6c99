use std::io::{BufWriter, IsTerminal};

use gatefold_project::context::source;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;
use crate::web;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// Write a self-contained web page, which cannot be imported or verified
    #[arg(long)]
    html: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, id) = source::open(&options.open().await?, &arguments.run).await?;
    if arguments.html {
        output::exact(web::standalone(&project, &id).await?.as_bytes())?;
        return Ok(Exit::Done);
    }
    let head = if std::io::stdout().is_terminal() {
        let mut lines = Vec::new();
        let head = project.engine.export(&id, &mut lines).await?;
        output::exact(&lines)?;
        head
    } else {
        project
            .engine
            .export(&id, &mut BufWriter::new(std::io::stdout()))
            .await?
    };
    output::remark(&format!(
        "Send this hash separately, so that the recipient can check the file: gatefold verify FILE --head {}",
        head.hash
    ));
    Ok(Exit::Done)
}
