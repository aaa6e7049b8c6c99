use std::io::{BufWriter, IsTerminal};

use gatefold_project::context::source;
use gatefold_project::ops::export::{ExportRequest, export};

use crate::commands::args::{Options, SignFlag};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;
use crate::web;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// Write a self-contained web page, which cannot be imported or verified
    #[arg(long, conflicts_with_all = ["files", "sign"])]
    html: bool,
    /// Include the run's files, so that another clone can diff, apply or resume it
    #[arg(long)]
    files: bool,
    #[command(flatten)]
    sign: SignFlag,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, id) = source::open(&options.open().await?, &arguments.run).await?;
    if arguments.html {
        output::exact(web::standalone(&project, &id).await?.as_bytes())?;
        return Ok(Exit::Done);
    }
    let request = ExportRequest {
        sign: arguments.sign.key(),
        with_files: arguments.files,
    };
    let head = if std::io::stdout().is_terminal() {
        let mut lines = Vec::new();
        let head = export(&project, &id, &request, &mut lines).await?;
        output::exact(&lines)?;
        head
    } else {
        export(&project, &id, &request, &mut BufWriter::new(std::io::stdout())).await?
    };
    if request.sign.is_some() {
        return Ok(Exit::Done);
    }
    output::remark(&format!(
        "Send this hash separately, so that the recipient can check the file: gatefold verify FILE --head {}",
        head.hash
    ));
    Ok(Exit::Done)
}
