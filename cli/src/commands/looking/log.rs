use gatefold::internal::Run;
use gatefold_core::Stage;
use gatefold_project::context::keeper::WhenSuspended;
use gatefold_project::context::source;
use gatefold_project::views::timeline::EventFormatter;
use gatefold_store::StoreError;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Print every event as JSON, one per line
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let project = options.locate()?;
    let project = if arguments.follow {
        project.with_keeper(WhenSuspended::Leave)
    } else {
        project
    };
    let (project, id) = source::open_unverified(&project.open().await?, &arguments.run).await?;
    // Only warn, since `log` is how a user inspects a flawed export.
    if let Err(error) = source::check_file(&project, &id).await {
        output::remark(&format!("warning: {}", error.cause));
    }
    let mut run = Run::unread(id);
    let mut formatter = EventFormatter::new(&project, run.id.clone());
    loop {
        let entries = project.engine.advance(&mut run).await?;
        for entry in &entries {
            if arguments.json {
                output::json(entry)?;
            } else if let Some(line) = formatter.line(entry).await? {
                output::result(&format!("{:>4}  {line}", entry.head.seq))?;
            }
        }
        if output::reader_has_left() {
            return Ok(Exit::Done);
        }
        if entries.is_empty() {
            if !arguments.follow || project.file.is_some() || matches!(run.state.stage, Stage::Ended(_)) {
                return Ok(Exit::Done);
            }
            // Keep waiting: a driver that was suspended with Ctrl-Z may be continued.
            while let Err(error) = project.engine.appended(&run.id, run.head.seq).await {
                let gatefold::Error::Store(StoreError::Unresponsive { .. }) = error else {
                    return Err(error.into());
                };
                output::remark(&format!("warning: {error}"));
            }
        }
    }
}
